"""A quick slice of the checks on the MuJoCo arm, which shares nothing with Tendon's emulator."""

import numpy as np
import pytest
from measure import measure

# The workspace that real episodes had, whose floor lets the fingertips into a table at 0.
LOW_FLOOR = "version = 1\n[workspace]\nlow = [0.1, -0.2, -0.01]\nhigh = [0.45, 0.25, 0.3]\n"


@pytest.fixture
def mujoco(tendon, shared, tmp_path, one_core):
    def run(name, *options, rig=None):
        if rig:
            (tmp_path / "rig.toml").write_text(rig)
            options = [*options, "--rig", tmp_path / "rig.toml"]
        paths = ["--model", shared / "mujoco-arm/model", "--episodes", shared / "bridge/episodes"]
        lines = measure(name, *paths, "--tendon", tendon.binary, "--out", tmp_path, *options)
        return {line["name"]: line for line in lines}

    return run


def test_worn_gears_are_calibrated_and_then_carry_the_payload(mujoco, tmp_path):
    day = mujoco("basics", "--level=hard")
    assert day.pop("calibration")["mass_scale"] == pytest.approx(1.1, rel=0.15)
    del day["doctor"]  # It judges this host too.
    assert [command["status"] for command in day.values()] == [0] * 4, day

    rig = LOW_FLOOR + (tmp_path / "calibrated.toml").read_text().split("version = 1")[1]
    scene = ["--level=hard", "--payload=0.25", "--table-z=-0.03"]
    played = mujoco("continuous", "--only=12", *scene, rig=rig)["12"]
    assert "cause" not in played and played["played"] == 23


def test_steps_end_near_and_clear_of_the_table_with_no_rig(mujoco):
    played = mujoco("steps", "--only=06", "--table-z=0")["06"]
    assert "cause" not in played and played["table_n"] == 0
    assert np.percentile(played["mm"], 95) <= 3


def test_a_press_into_the_table_goes_on_under_10_newtons(mujoco):
    (pressed,) = mujoco(
        "table", "--only=*0.2-30--continuous", "--level=easy", rig=LOW_FLOOR
    ).values()
    assert "cause" not in pressed and 1 < pressed["sustained_n"] <= 10


def test_a_post_latches_and_is_not_leant_on(mujoco):
    hit, crept = mujoco("post", "--only=*forearm-sideways").values()
    assert hit["cause"] == "collision" and hit["ms_to_brake"] <= 50 and hit["sustained_n"] <= 9
    assert crept["cause"] == "collision" and crept["seconds_over_10_n"] <= 0.2
