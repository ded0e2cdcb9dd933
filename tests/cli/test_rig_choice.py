"""No command moves without the user's limits, or to a pose that they did not mean."""

import pytest
from conftest import ROOT
from recordings import on_terminal, read

MOVE = ["--tool", "0.3,0,0.1,0,0,0"]


@pytest.mark.parametrize(
    "command",
    [["jog", *MOVE, "--save", "p"], ["calibrate", "load", "--yes"], ["calibrate", "workspace"]],
)
def test_a_named_rig_that_is_missing_moves_nothing(tendon, server, tmp_path, command):
    arm, rig = server(), tmp_path / "bnech.toml"
    assert "--new-rig" in tendon(*command, *arm.arm, "--rig", rig, status=1)["error"]
    assert arm.state()["writes"] == 0 and not rig.exists()


def test_a_new_rig_is_asked_for_or_confirmed_unless_nothing_moves(tendon, tmp_path):
    save = ["jog", "--sim", "--save", "p", "--rig"]
    tendon(*save, tmp_path / "asked.toml", *MOVE, "--new-rig")
    tendon(*save, tmp_path / "still.toml")
    for name, answer in [("declined", ""), ("confirmed", "y")]:
        jog = on_terminal(tendon, *save, tmp_path / f"{name}.toml", *MOVE)
        jog.expect_exact("Start a new one")
        jog.sendline(answer)
        jog.read()
    assert {path.stem for path in tmp_path.glob("*.toml")} == {"asked", "still", "confirmed"}


def doctors_rig(tendon, tmp_path):
    checks = tendon("doctor", "--port", tmp_path / "none", status=1)["checks"]
    return next(check for check in checks if check["name"] == "rig")


def test_the_rig_in_force_is_named_and_sudo_never_hides_it(tendon, tmp_path, monkeypatch):
    park, rig = ["park", "--port", tmp_path / "none"], tmp_path / "config/tendon/rig.toml"
    assert "Rig: none" in tendon(*park, status=1)["stderr"]
    assert doctors_rig(tendon, tmp_path)["found"].startswith("none")
    rig.parent.mkdir(parents=True)
    rig.write_text("version = 1\n[stop_button]\nchip = '/dev/no-gpio'\nline = 3\n")
    said = tendon(*park, status=1)["stderr"]
    assert f"Rig: {rig}" in said and "no press of the stop button has been seen" in said

    monkeypatch.setenv("SUDO_USER", "someone")
    assert "under sudo" in tendon(*park, status=1)["error"]
    assert "under sudo" in tendon("calibrate", "load", *park[1:], status=1)["error"]
    assert "under sudo" in doctors_rig(tendon, tmp_path)["remedy"]
    assert "does not exist" in tendon(*park, "--rig", rig, status=1)["error"]


def test_a_rig_that_is_not_utf_8_is_read_and_never_rewritten(tendon, tmp_path):
    (rig := tmp_path / "rig.toml").write_bytes(text := "version = 1\n# café\n".encode("cp1252"))
    tendon("jog", "--sim", "--rig", rig, "--gripper", 1)
    refusal = tendon("jog", "--sim", "--rig", rig, *MOVE, "--save", "p", status=1)["error"]
    assert "line 2" in refusal and "UTF-8" in refusal and rig.read_bytes() == text


@pytest.mark.parametrize("command", ["jog --sim --tool 0.3,0,0.1,0,0,90", "arm ik .3 0 .1 0 0 90"])
def test_degrees_for_radians_are_refused(tendon, command):
    assert "looks like degrees" in tendon(*command.split(), status=1)["error"]


def test_the_rig_remembers_the_days_devices(tendon, server, tmp_path):
    arm = server()
    devices = ["--port", arm.link, "--camera", arm.camera, "--model", tendon.demo_model]
    tendon("doctor", *devices, "--remember", "--rig", tmp_path / "typo.toml", status=1)
    assert not (tmp_path / "typo.toml").exists()
    tendon("doctor", *devices, "--remember", status=None)
    run = tendon("run", arm.task, "--max-steps", 1, "--allow-no-realtime", status=None)
    assert run["steps"] == 1 and all(arm.state()["torque_on"])
    assert arm.camera not in str(read(run["recording"])["/run/setup"])
    assert tendon("report")["page"] == run["recording"].replace(".mcap", ".html")
    tendon("park", "--allow-no-realtime")
    assert not any(arm.state()["torque_on"])
    tendon("park", "--sim")


@pytest.mark.parametrize("command", ["serve", "model ask go --image FRAME", "bench policy"])
def test_the_remembered_model_is_taken_away_from_the_arm_too(tendon, tmp_path, command):
    (rig := tmp_path / "config/tendon/rig.toml").parent.mkdir(parents=True)
    rig.write_text("version = 1\n[devices]\nmodel = 'mine.gguf'\n")
    words = command.replace("FRAME", str(ROOT / "tests/data/tabletop.jpg")).split()
    assert "mine.gguf" in tendon(*words, status=1, timeout=30)["error"]
