"""Episodes, kinematics and rig files, from the command line."""

import json
import math
from pathlib import Path

import pytest

EXAMPLE_RIG = Path(__file__).resolve().parents[2] / "calibration/example-rig.toml"
START = [0.3, 0.0, 0.1, 0.0, 0.0, 0.0, 1.0]
LEFT = [0.0, 0.06, 0.0, 0.0, 0.0, 0.0, 1.0]


@pytest.fixture
def episode(tmp_path):
    def write(actions, start=START):
        path = tmp_path / "episode.json"
        path.write_text(json.dumps({"states": [start], "actions": actions}, indent=1))
        return path

    return write


def test_every_real_episode_is_followed(tendon, shared):
    paths = sorted((shared / "bridge/episodes").glob("*.json"))
    assert len(paths) == 12
    for path in paths:
        states = json.loads(path.read_text())["states"][1:]
        played = tendon("replay", path, "--sim")
        assert (played["outcome"], played["limited"]) == ("finished", [])
        for state, target, reached in zip(
            states, played["targets"], played["reached"], strict=True
        ):
            assert target[:6] == pytest.approx(state[:6], abs=1e-4)
            assert math.dist(state[:3], reached[:3]) < 0.003
            assert math.dist(state[3:6], reached[3:6]) < math.radians(2)


def test_leaving_the_workspace_is_held_at_the_boundary_and_said(tendon, episode):
    played = tendon("replay", episode([LEFT] * 6), "--sim")
    assert [step["step"] for step in played["limited"]] == [5, 6]
    assert played["targets"][-1][1] == 0.25 and abs(played["reached"][-1][1] - 0.25) < 0.002
    assert "Held at the workspace boundary" in played["stderr"]


def test_a_long_continuous_replay_passes_through_every_target(tendon, episode):
    actions = [[0.0, 0.01 * math.cos(step / 5), 0.0, 0.0, 0.0, 0.0, 1.0] for step in range(700)]
    played = tendon("replay", episode(actions), "--sim", "--continuous")
    assert len(played["targets"]) == len(played["reached"]) == 700
    pairs = zip(played["targets"], played["reached"], strict=True)
    assert max(math.dist(target[:3], reached[:3]) for target, reached in pairs) < 0.003


@pytest.mark.parametrize("flags, played", [([], 2), (["--continuous"], 0)])
def test_a_vector_of_minus_100_is_a_stop(tendon, episode, flags, played):
    result = tendon("replay", episode([LEFT, LEFT, [-100] * 7]), "--sim", *flags, status=3)
    assert (result["cause"], len(result["targets"])) == ("parse_failure", played)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_read_the_same_as_windows_saves_them(tendon, episode, tmp_path, encoding):
    path, rig = episode([LEFT] * 3), tmp_path / "rig.toml"
    text = "version = 1\n[workspace]\nlow = [0.1, -0.2, 0]\nhigh = [0.4, 0.1, 0.3]\n"
    rig.write_text(text)
    clean = tendon("replay", path, "--sim", "--rig", rig)
    for file in (path, rig):
        file.write_text(file.read_text().upper(), encoding=encoding, newline="\r\n")
    saved = tendon("replay", path, "--sim", "--rig", rig)
    assert saved["targets"] == clean["targets"] and clean["targets"][-1][1] == 0.1


@pytest.mark.parametrize(
    "text, words",
    [
        ("{", "line 1"),
        ('{"states": [], "actions": []}', "`states` is empty"),
        (f'{{"states": [{START}]}}', "`actions` is missing"),
        (f'{{"states": [{START}], "actions": [{LEFT}, [1, 2]]}}', "row 2 of `actions`"),
        ('{"states": [[300, 0, 100, 0, 0, 0, 1]], "actions": []}', "in metres"),
        (f'{{"states": [{START}], "actions": [], "rate_hz": 30}}', "resample"),
        ("[" * 100000, "JSON object"),
    ],
    ids=range(7),
)
def test_a_bad_episode_is_named(tendon, tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    assert words in tendon("replay", tmp_path / "bad.json", "--sim", status=1)["error"]


@pytest.mark.parametrize(
    "text, words",
    [
        ("[limits]\ntool_sped = 0.1", "line 3 (`tool_sped = 0.1`): unknown field"),
        ("[limits]\n\ntool_speed = 250", "line 4 (`tool_speed = 250`): 250 is out of range"),
        ("[limits]\npayload = nan", "line 3"),
        ("[limits]\npayload = 0.1\nPayload = 0.2", "letter case"),
        ("[workspace]\nlow = [0, 0, 0]\nhigh = [1, 0, 1]", "line 4 (`high = [1, 0, 1]`)"),
        ("[workspace]\nlow = [0, 0, 0, 5]\nhigh = [1, 1, 1]", "line 3"),
        ("[joint_range_deg]\nwrist = [0, 1]", "unknown joint"),
        ("[joint_range_deg]\nshoulder = [-45, 45]", "parking needs"),
        ("[[keep_out]]\nname = 'wall'\nlow = [-1, -1, -1]\nhigh = [-0.2, 1, 1]", '"wall"'),
        ("[limit]", "line 2"),
    ],
)
def test_a_bad_rig_is_refused_with_its_line(tendon, tmp_path, text, words):
    (tmp_path / "rig.toml").write_text(f"version = 1\n{text}\n")
    assert words in tendon("park", "--sim", "--rig", tmp_path / "rig.toml", status=1)["error"]


@pytest.mark.parametrize("text", ["", "version = 2\n[future]"])
def test_a_rig_needs_a_version_that_is_known(tendon, tmp_path, text):
    (tmp_path / "rig.toml").write_text(text)
    assert (
        "version = 1" in tendon("park", "--sim", "--rig", tmp_path / "rig.toml", status=1)["error"]
    )


def test_the_example_rig_holds_the_defaults(tendon, episode):
    path = episode([LEFT] * 6)
    with_rig = tendon("replay", path, "--sim", "--rig", EXAMPLE_RIG)
    assert with_rig["reached"] == tendon("replay", path, "--sim")["reached"]


def test_ik_then_fk_returns_the_state(tendon):
    joints = tendon("arm", "ik", 0.3, "-.09", 0.26, 0, "-2.7e-01", 0)["joints"]
    pose = tendon("arm", "fk", *joints)
    assert pose["position"] + pose["angles"] == pytest.approx(
        [0.3, -0.09, 0.26, 0, -0.27, 0], abs=1e-9
    )
    assert pose["rotation"][2][0] == pytest.approx(-math.cos(0.27))
    assert "reach" in tendon("arm", "ik", 2, 0, 0, 0, 0, 0, status=1)["error"]
    tendon("arm", "fk", 0, 0, 0, 0, 0, "nan", status=2)


def test_a_touch_is_a_limit_and_the_replay_goes_on(tendon, episode, server, tmp_path):
    arm, rig = server(), tmp_path / "rig.toml"
    rig.write_text("version = 1\n[workspace]\nlow = [0.1, -0.2, -0.01]\nhigh = [0.45, 0.25, 0.3]\n")
    down, up = [0, 0, -0.01, 0, 0, 0, 1], [0, 0, 0.02, 0, 0, 0, 1]
    path = episode([down] * 4 + [up], start=[0.2, -0.19, 0.035, 0, 0, 0, 1])
    for flags, words in [(["--rig", rig], "touched"), ([], "the table")]:
        played = tendon("replay", path, *arm.arm, *flags)
        assert played["outcome"] == "finished" and played["limited"][-1]["step"] == 4
        assert words in played["limited"][-1]["limit"] and words in played["stderr"]
    assert "plane of the arm's base" in played["stderr"]
    assert min(state[2] for state in played["reached"]) > 0.0156


def test_a_rigs_own_start_pose_is_where_a_run_begins(tendon, tmp_path):
    rig = tmp_path / "rig.toml"
    joints = tendon("arm", "ik", 0.25, 0.05, 0.2, 0, 0, 0)["joints"]
    rig.write_text(f"version = 1\n[poses]\nStart = {joints}\n")
    for command in (["run", "--max-steps", 0], ["jog", "--pose", "start"]):
        state = tendon(*command, "--sim", "--rig", rig)["state"]
        assert state[:3] == pytest.approx([0.25, 0.05, 0.2], abs=0.003)
