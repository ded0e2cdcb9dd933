"""An operator's stop counts whatever the program is doing, and wherever its output goes."""

import json
import os
import shlex
import subprocess

import pexpect
import pytest
from recordings import on_terminal, read

CTRL_C = "\x03"


def in_shell(tendon, *args, then):
    """Runs on a terminal, with `then` as the rest of the shell's command."""
    command = shlex.join([tendon.binary, *map(str, args)])
    script = f"set -o pipefail; {command} {then}"
    return pexpect.spawn("bash", ["-c", script], encoding="utf-8", timeout=60)


def status(child):
    child.expect(pexpect.EOF)
    return child.wait()


@pytest.mark.parametrize("then", ["2>&1 | cat", "</dev/null"])
def test_space_stops_the_arm_wherever_the_streams_lead(tendon, server, then):
    arm = server()
    source = ["--camera", arm.camera, "--model", tendon.demo_model]
    run = in_shell(tendon, "--json", "run", arm.task, *arm.arm, *source, then=then)
    run.expect_exact("Task: ")
    run.send(" ")
    assert status(run) == 3 and '"cause":"stop_key"' in run.before, run.before


@pytest.mark.parametrize("key, cause", [(" ", "stop_key"), (CTRL_C, "interrupt")])
def test_a_stop_at_a_question_is_a_stop_and_nothing_parks(tendon, tmp_path, key, cause):
    result = tmp_path / "result.json"
    arguments = ["--json", "run", "--sim", "--step", "--park"]
    run = in_shell(tendon, *arguments, then=f">{result} 2>/dev/null")
    run.expect_exact("Make this move?")
    run.send(key + "\r")
    assert status(run) == 3
    done = json.loads(result.read_text())
    assert (done["cause"], done["steps"], done["torque_on"]) == (cause, 0, True)


@pytest.mark.parametrize("key", [" ", CTRL_C])
def test_a_stop_while_loading_ends_the_program_before_anything_moves(tendon, tmp_path, key):
    # Reading it takes for ever.
    os.mkfifo(plan := tmp_path / "plan")
    run = on_terminal(tendon, "run", "--sim", "--plan", plan, "--record", tmp_path / "run.mcap")
    run.expect_exact("Rig: ")
    run.send(key)
    assert status(run) == 3 and "before anything moved" in run.before
    assert not (tmp_path / "run.mcap").exists()


@pytest.mark.parametrize("typed, expected", [(" ", 3), ("ls -l\r", 0)])
def test_a_space_typed_before_the_keys_are_watched_counts(tendon, tmp_path, typed, expected):
    os.mkfifo(rig := tmp_path / "rig.toml")
    park = on_terminal(tendon, "park", "--sim", "--rig", rig)
    park.expect_exact("Rig: ")
    park.send(typed)
    park.expect_exact(typed.strip("\r"))
    rig.write_text("version = 1\n")
    assert status(park) == expected


def test_calibrate_asks_through_a_pipe_and_no_operator_is_not_consent(tendon, server):
    arm = server()
    assert "--yes" in tendon("calibrate", "load", *arm.arm, status=1)["error"]
    calibrate = in_shell(tendon, "calibrate", "load", *arm.arm, then="2>&1 | cat")
    calibrate.expect_exact("press Enter")
    calibrate.send("n")
    assert status(calibrate) == 1 and arm.state()["writes"] == 0


@pytest.mark.parametrize("keys, cause", [("w ", "stop_key"), (CTRL_C, "interrupt")])
def test_jog_latches_for_ctrl_c_and_for_a_space_behind_another_key(tendon, keys, cause):
    jog = on_terminal(tendon, "--json", "jog", "--sim")
    jog.expect_exact("Jogging by")
    jog.send(keys)
    if cause == "stop_key":
        jog.expect_exact("STOPPED (stop_key)")
        jog.send("q")
    assert status(jog) == 3 and f'"cause":"{cause}"' in jog.before


def test_jog_parks_at_a_key_that_follows_a_stop(tendon):
    jog = on_terminal(tendon, "--json", "jog", "--sim")
    for words, key in ("Jogging by", " "), ("STOPPED (stop_key)", "P"):
        jog.expect_exact(words)
        jog.send(key)
    assert status(jog) == 3 and '"torque_on":false' in jog.before


def test_a_piped_line_that_is_not_utf_8_is_refused(tendon):
    run = tendon.start("run", "--sim", "-i", stdin=subprocess.PIPE, encoding="cp1252")
    error = json.loads(run.communicate("lift the crème\n", timeout=60)[0])["error"]
    assert run.returncode == 1 and "UTF-8" in error


def test_a_typed_instruction_keeps_its_accents(tendon, tmp_path):
    path = tmp_path / "run.mcap"
    run = on_terminal(tendon, "run", "--sim", "-i", "--max-steps", 0, "--record", path)
    run.expect_exact("> ")
    run.send("lift the crèmé\x7fe\r")
    run.expect_exact("> ")
    run.send("\x04")
    assert status(run) == 0
    assert read(path)["/run/episode"][0]["instruction"] == "lift the crème"


def test_a_stop_between_trials_must_be_reset_before_the_next(tendon, server, tmp_path):
    arm, folder = server(), tmp_path / "out"
    source = ["--camera", arm.camera, "--model", tendon.demo_model, "--out", folder]
    session = on_terminal(tendon, "eval", *arm.arm, *source)
    session.expect_exact("[s] go to the start pose")
    session.send("s")
    assert session.expect_exact(["[g] go", "Safety stop"]) == 0, session.read_nonblocking(200)
    session.send(" ")
    session.send("g")
    session.expect_exact("[s] reset, and go to the start pose")
    session.send(CTRL_C)
    assert status(session) == 3
    assert json.loads((folder / "results.json").read_text())["trials"] == []
