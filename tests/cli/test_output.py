"""What a slip in a file's name, or a full disk, may cost: nothing."""

import subprocess

import pytest


@pytest.mark.parametrize(
    "option, name, words",
    [
        ("--animation", "model.gguf", "is not a GIF"),
        ("--animation", "film.mp4", "end the name with .gif"),
        ("--animation", "model.gguf/film.gif", "cannot write"),
        ("--record", "run.mp4", "end the name with .mcap"),
    ],
)
def test_a_wrong_destination_is_refused_before_the_run(tendon, tmp_path, option, name, words):
    (tmp_path / "model.gguf").write_bytes(b"GGUF weights")
    refused = tendon("run", "--sim", option, tmp_path / name, status=1)
    assert words in refused["error"] and "Model:" not in refused["stderr"]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"GGUF weights"]


def test_a_report_replaces_only_a_report_and_a_tilde_is_home(tendon, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = tendon("run", "--sim", "--max-steps", 0, "--record=~/run.mcap")
    assert run["recording"] == str(tmp_path / "run.mcap")
    (page := tmp_path / "run.html").write_text("<!doctype html><title>My notes</title>")
    assert "is not a report" in tendon("report", "~/run.mcap", status=1)["error"]
    assert "My notes" in page.read_text()
    assert ".html" in tendon("report", "~/run.mcap", "--out=~/x.pdf", status=1)["error"]
    page.unlink()
    for _ in range(2):
        assert tendon("report", "~/run.mcap")["page"] == str(page)


def test_a_result_that_cannot_be_written_fails_the_command(tendon):
    with open("/dev/full", "w") as full:
        done = subprocess.run([tendon.binary, "--json", "arm", "fk", *"000000"], stdout=full)
    assert done.returncode == 1


def test_json_may_follow_numbers_however_they_are_written(tendon):
    command = [tendon.binary, "arm", "fk", "0", "-1e-05", "-.2", "0", "1", "0", "--json"]
    assert subprocess.check_output(command).startswith(b'{"')


def test_an_animation_never_replaces_its_own_runs_recording(tendon, tmp_path):
    path = tmp_path / "run"
    tendon("run", "--sim", "--max-steps", 1, "--record", path, "--animation", path, status=1)
    assert path.read_bytes().startswith(b"\x89MCAP")
