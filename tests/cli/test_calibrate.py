"""Calibration, with a script in the place of the person who holds the level and the ruler."""

import json
import math
import random
import tomllib

import numpy as np
import pytest

PLANTED = [2.0, 2.5, -1.5, 3.0, -2.0, 1.5]
# Each question's words, and the link and axis whose slope answers it.
LEVELS = {
    "upper arm": (1, 0),
    "forearm": (2, 0),
    "bracket": (3, 1),
    "along the hand": (4, 0),
    "rail": (5, 1),
}


def slope(joints, link, axis):
    rotation = np.eye(3)
    for about, angle in list(zip([2, 1, 1, 0, 1, 0], joints, strict=True))[: link + 1]:
        a, b, turn = (about + 1) % 3, (about + 2) % 3, np.eye(3)
        turn[[a, a, b, b], [a, b, a, b]] = (
            math.cos(angle),
            -math.sin(angle),
            math.sin(angle),
            math.cos(angle),
        )
        rotation = rotation @ turn
    return math.degrees(math.asin(rotation[2, axis]))


def measure(question, state, noise):
    """A level good to 0.2° and a ruler good to 1 mm; calipers for the fingers."""
    if "centre line" in question:
        return state["tool"][1] * 1e3 + noise.gauss(0, 1)
    if "pads" in question:
        return 2e3 * (state["finger_offset"] - 0.01) + noise.gauss(0, 0.1)
    link, axis = next(place for words, place in LEVELS.items() if words in question)
    return slope(state["joints"], link, axis) * (-1 if link == 1 else 1) + noise.gauss(0, 0.2)


def calibrate(tendon, arm, routine):
    process, noise = (
        tendon.start("calibrate", routine, *arm.arm, "--yes", stdin=-1),
        random.Random(1),
    )
    for line in process.stderr:
        if line.endswith(":\n"):
            print(f"{measure(line, arm.state(), noise):.2f}", file=process.stdin, flush=True)
    fields = json.loads(process.stdout.read())
    assert process.wait() == 0, fields
    return fields


def test_planted_offsets_are_recovered_and_then_used(tendon, server):
    arm = server("--fault", "horn_offsets@0")
    joints = calibrate(tendon, arm, "joints")
    assert joints["joint_offsets_deg"] == pytest.approx(PLANTED, abs=0.5)
    assert calibrate(tendon, arm, "gripper")["gripper_offset_deg"] == pytest.approx(6, abs=1.5)

    tendon("jog", *arm.arm, "--tool", "0.35,0,0.2,0,0,0", "--gripper", 0.5)
    assert math.dist(arm.state()["tool"], [0.35, 0, 0.2]) < 0.005
    assert arm.state()["finger_offset"] == pytest.approx(0.0225, abs=0.0006)
    tendon("park", *arm.arm)


def test_the_load_follows_the_masses_and_comments_survive(tendon, tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text("# my bench\nversion = 1\n[Calibration]\nMass_Scale = 1.0\n")
    fit = tendon("calibrate", "load", "--sim", "--yes", "--rig", rig, "--fault", "heavy_links@0")
    assert fit["mass_scale"] == pytest.approx(1.2, abs=0.03) and fit["residual"] < 0.1
    assert rig.read_text().startswith("# my bench") and "residual" in rig.read_text()
    assert tomllib.loads(rig.read_text())["Calibration"] == {
        "Mass_Scale": fit["mass_scale"],
        "friction": fit["friction"],
    }
    # The emulator's gears take 0.35 of the load each way, and 0.1 N·m.
    assert fit["friction"] == pytest.approx([0.65, 0.1], abs=0.05)


@pytest.mark.parametrize(
    "args, answers, words",
    [
        (["joints"], "0\n" * 12, "disagree"),
        (["joints"], "0\nlevel\n", "one number"),
        (["joints"], "0\n", "input ended"),
        (["gripper"], "5\n3.7\n2.5\n1.2\n0.4\n", "in millimetres"),
        (["workspace", "--point=.2,0,0", "--point=.4,.1,0", "--point=.3,.2,.05"], "", "height"),
        (["workspace", "--point=.2,0,0"], "", "three corners"),
    ],
)
def test_a_bad_fit_is_refused_and_the_old_one_kept(tendon, tmp_path, args, answers, words):
    rig, old = tmp_path / "rig.toml", "version = 1\n[calibration]\nmass_scale = 1.1\n"
    rig.write_text(old)
    assert (
        words in tendon("calibrate", *args, "--sim", "--rig", rig, input=answers, status=1)["error"]
    )
    assert rig.read_text() == old


def test_a_taught_workspace_and_a_saved_pose_are_enforced(tendon, tmp_path):
    rig = ["--sim", "--rig", tmp_path / "rig.toml"]
    corners = [
        f"--point={x},{y},0.02{index}"
        for index, (x, y) in enumerate([(0.2, -0.1), (0.4, -0.1), (0.4, 0.1)])
    ]
    taught = tendon("calibrate", "workspace", *rig, *corners)
    assert (taught["low"], taught["table"]) == ([0.2, -0.1, 0.025], 0.022)
    assert "the table" in tendon("jog", *rig, "--tool", "0.3,0,0.04,0,0,0", status=1)["error"]
    assert "floor" in tendon("jog", *rig, "--tool", "0.3,0,0.02,0,0,0", status=1)["error"]
    tendon("jog", *rig, "--tool", "0.3,0,0.05,0,0,0", "--save", "Low")
    assert tendon("jog", *rig, "--pose", "LOW")["state"][:3] == pytest.approx(
        [0.3, 0, 0.05], abs=0.002
    )
    assert "--rig" in tendon("calibrate", "load", "--sim", status=1)["error"]
