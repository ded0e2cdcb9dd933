"""Calibration commands: what they write to the rig file, and what they refuse."""

import tomllib

import pytest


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
