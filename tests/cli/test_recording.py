"""Recordings, read by an independent reader, and what is made of them."""

import base64
import io
import json
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import jsonschema
import pexpect
import pytest
from mcap.reader import make_reader
from parrot import make_parrot
from PIL import Image
from recordings import HOSTILE, HOSTILE_SHOWN, on_terminal, read, seconds, wait_for


def goals(path):
    ticks = read(path)["/arm/servos"]
    return b"".join(struct.pack("<7i", *tick["goals"], tick["gripper_pwm"]) for tick in ticks)


def strict(schema):
    if "properties" in schema:
        fields = {name: strict(field) for name, field in schema["properties"].items()}
        return {**schema, "properties": fields, "additionalProperties": False}
    return {**schema, "items": strict(schema["items"])} if "items" in schema else schema


def test_a_run_is_recorded_by_default_with_everything_in_it(tendon, tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text("version = 1\n[limits]\ntool_speed = 0.2  # slow\n")
    run = tendon("run", "--sim", "--max-steps", 3, "--rig", rig, "--speed", 0.5)
    assert Path(run["recording"]).parent == tmp_path / "data/tendon/recordings"

    with open(run["recording"], "rb") as file:
        reader = make_reader(file)
        assert set(reader.get_summary().statistics.channel_message_counts.values()) >= {1, 3}
        for schema, _, message in reader.iter_messages():
            if message.sequence < 10:
                jsonschema.validate(json.loads(message.data), strict(json.loads(schema.data)))

    topics = read(run["recording"])
    (setup,) = topics["/run/setup"]
    assert (setup["rig_text"], setup["limits"]["tool_speed"]) == (rig.read_text(), 0.1)
    assert "demo" in setup["model"]["description"]
    frames = [Image.open(io.BytesIO(base64.b64decode(m["data"]))) for m in topics["/camera/image"]]
    assert [frame.size for frame in frames] == [(480, 360)] * 4
    for seen, prompt in zip(topics["/camera/detection"], topics["/policy/prompt"], strict=True):
        assert prompt["gripper"][0] == int(seen["pixel"][0] * 224 / 480)
        assert f"{run['instruction']}\nCURRENT GRIPPER: {prompt['gripper']}" in prompt["text"]
    asked = [action for answer in topics["/policy/answer"] for action in answer["actions"]]
    assert asked and asked == [done["action"] for done in topics["/arm/action_done"]]

    ticks = topics["/arm/servos"]
    assert len(ticks) == len(topics["/arm/joints"]) == len(topics["/arm/tool"])
    periods = [seconds(b) - seconds(a) for a, b in zip(ticks, ticks[1:], strict=False)]
    assert periods == pytest.approx([0.01] * len(periods), abs=1e-5)
    assert ticks[0]["intended"][1] < -1.7, "it begins in the sleep pose"
    assert ticks[-1]["state"] == run["state"]


def test_nothing_is_overwritten_and_a_refused_run_leaves_no_file(tendon, tmp_path):
    path = tmp_path / "run.mcap"
    tendon("run", "", "--sim", "--record", path, status=1)
    assert not path.exists()
    tendon("run", "--sim", "--max-steps", 1, "--record", path)
    before = path.read_bytes()
    assert "never overwrites" in tendon("run", "--sim", "--record", path, status=1)["error"]
    assert "is not a report" in tendon("report", path, "--out", path, status=1)["error"]
    assert "is not a GIF" in tendon("report", path, "--animation", path, status=1)["error"]
    assert path.read_bytes() == before


def test_a_data_folder_that_cannot_be_written_does_not_stop_a_run(tendon, tmp_path):
    (tmp_path / "data").write_text("in the way")
    run = tendon("run", "--sim", "--max-steps", 1)
    assert (run["steps"], run["recording"]) == (1, None) and "not recorded" in run["stderr"]


def test_a_disk_that_fills_up_changes_nothing_but_the_recording(tendon, tmp_path):
    path, arguments = tmp_path / "run.mcap", ["run", "--sim", "--max-steps", 4, "--step"]
    run = tendon.start(*arguments, "--record", path, stdin=subprocess.PIPE)
    wait_for(lambda: path.exists() and path.stat().st_size > 200_000)
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 100_000,) * 2)
    output, errors = run.communicate("y\n" * 4, timeout=120)
    assert (run.returncode, json.loads(output)["steps"]) == (0, 4) and "ends early" in errors
    assert 1 <= len(read(path)["/camera/image"]) < 4
    report = tendon("report", path)
    assert report["cut"] and "cut short" in report["stderr"]
    assert tendon("replay", path, "--sim")["cut"]


def test_after_kill_9_all_but_the_last_second_opens(tendon, server, tmp_path):
    arm, path = server(), tmp_path / "run.mcap"
    source = ["--camera", arm.camera, "--model", tendon.demo_model]
    # On a terminal it goes on recording whatever becomes of the episode.
    run = on_terminal(tendon, "run", arm.task, *arm.arm, *source, "--record", path)
    assert run.expect_exact(["Task: ", pexpect.EOF]) == 0, run.before
    time.sleep(6)
    killed_at = time.time()
    run.kill(signal.SIGKILL)
    run.close()
    assert run.signalstatus == signal.SIGKILL

    ticks = read(path)["/arm/servos"]
    assert [tick["tick"] for tick in ticks] == list(range(1, len(ticks) + 1))
    print(f"lost {killed_at - seconds(ticks[-1]):.2f} s")
    assert killed_at - seconds(ticks[-1]) < 1
    assert '"is_closed":false' in Path(tendon("report", path)["page"]).read_text()


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--seed 3 --max-steps 30 --park", None),
        ("--seed 4 --max-steps 6 --overlap --think-ms 70 --rotation compose --speed 0.6", None),
        ("--max-steps 4 --fault heavy_sag@0 --fault stale_action@2 --fault noisy_link@1", None),
        ("--fault collision@3", "collision"),
        ("--overlap --fault stop_key@3", "stop_key"),
        ("--fault control_panic@2", "control_panic"),
    ],
)
def test_a_replay_gives_the_same_servo_goals_byte_for_byte(tendon, options, cause):
    status = 3 if cause else 0
    run = tendon("run", "--sim", *options.split(), status=status)
    replay = tendon("replay", run["recording"], "--sim", status=status)
    assert replay["cause"] == run["cause"] == cause
    assert replay["targets"] == [d["target"] for d in read(run["recording"])["/arm/action_done"]]
    assert replay["targets"] and goals(replay["recording"]) == goals(run["recording"])


def test_a_recording_plays_on_a_port_within_that_arms_own_limits(tendon, server, tmp_path):
    run = tendon("run", "--sim", "--max-steps", 3)
    targets = [done["target"] for done in read(run["recording"])["/arm/action_done"]]
    arm = server()
    replay = tendon("replay", run["recording"], *arm.arm, "--speed", 0.9)
    assert replay["targets"][-1][:3] == pytest.approx(targets[-1][:3], abs=1e-4)
    assert arm.state()["tool"] == pytest.approx(targets[-1][:3], abs=0.01)
    assert read(replay["recording"])["/run/setup"][0]["limits"]["pace"] == 0.9


def test_compare_asks_a_recordings_frames_again(tendon):
    run = tendon("run", "--sim", "--max-steps", 3, "--draft", "off")
    model = tendon.demo_model
    compared = tendon("model", "compare", model, model, "--frames", run["recording"])
    recorded = [answer["actions"][0] for answer in read(run["recording"])["/policy/answer"]]
    assert len(compared["frames"]) == 3
    for frame, action in zip(compared["frames"], recorded, strict=True):
        assert frame["a"] == pytest.approx(list(action.values()), abs=0.005)


def test_a_file_that_is_no_recording_is_named(tendon, tmp_path):
    (path := tmp_path / "notes.mcap").write_text("notes")
    assert "not an MCAP" in tendon("report", path, status=1)["error"]
    assert "check the path" in tendon("report", tmp_path / "none.mcap", status=1)["error"]


def test_the_interactive_mode_loads_once_and_returns_to_the_start(tendon):
    script = "\ufeffpick up the blue block\r\n\n/start\n/AGAIN\nquit\nnever run\n"
    run = tendon("run", "--sim", "-i", "--max-steps", 2, input=script)
    assert [(e["instruction"], e["steps"]) for e in run["episodes"]] == [
        ("pick up the blue block", 2)
    ] * 2
    assert run["stderr"].count("Model:") == 1
    done = read(run["recording"])["/arm/action_done"]
    starts = [action["origin"][:3] for action in done if action["step"] == 1]
    assert starts == [pytest.approx([0.3, -0.09, 0.26])] * 2
    assert goals(tendon("replay", run["recording"], "--sim")["recording"]) == goals(
        run["recording"]
    )
    assert "too long" in tendon("run", "--sim", "-i", input="go " * 3000, status=1)["error"]


def test_after_a_stop_the_interactive_mode_asks_before_anything_moves(tendon):
    run = on_terminal(tendon, "run", "--sim", "-i", "--max-steps", 2, "--fault", "stop_key@2")
    run.expect_exact("> ")
    run.sendline("/nothing")
    run.expect("Type an instruction(?s:.*)> ")
    run.sendline("pick up the blue block")
    for question, key, result in [("[r] reset", "r", "Reset."), ("[c] continue", "c", "> ")]:
        run.expect_exact(question)
        # Keys in the first half second are taken for part of the stop.
        time.sleep(3)
        run.send(key)
        run.expect_exact(result)
    run.sendline("/again")
    run.expect("step limit, after 2 steps(?s:.*)> ")
    run.sendline("/quit")
    run.expect_exact("Ran 2 instructions")
    assert run.wait() == 0


def test_text_stays_text_in_the_terminal_and_is_recorded_as_given(tendon, tmp_path):
    model = make_parrot(tendon, tmp_path, HOSTILE)
    run = tendon("run", HOSTILE, "--sim", "--max-steps", 1, "--model", model)
    assert run["stderr"].replace("\\x1b", "\\u{1b}").count(HOSTILE_SHOWN) == 2
    assert "\x1b" not in run["stderr"] and "\u202e" not in run["stderr"]
    topics = read(run["recording"])
    assert topics["/run/episode"][0]["instruction"] == HOSTILE
    assert topics["/policy/answer"][0]["plan"]["subtask"] == HOSTILE


def test_a_limit_is_recorded_with_the_move_that_it_held_back(tendon, tmp_path):
    model = make_parrot(tendon, tmp_path, "Down")
    run = tendon("run", "--sim", "--max-steps", 30, "--model", model)
    topics = read(run["recording"])
    held = [done for done in topics["/arm/action_done"] if "limit" in done]
    notes = [line["message"] for line in topics["/log"] if line["message"].startswith("Held at")]
    # A touch can also come after its move has ended, and then only the log has it.
    assert len(notes) == run["limited"] and len(held) == 10
    assert held[0]["target"][2] > held[0]["origin"][2] + held[0]["action"]["dz"] + 1e-4
    assert f"Held at {held[0]['limit']}" in notes
