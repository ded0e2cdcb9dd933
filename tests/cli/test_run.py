"""The main job on the simulated clock, with the demo model."""

import json
import math
import re

import pytest

STOPS = {
    "parse_failure": "parse_failure",
    "failure_vector": "parse_failure",
    "absurd_action": "absurd_action",
    "nan_action": "absurd_action",
    "gripper_lost": "gripper_lost",
    "look_alike": "gripper_lost",
    "camera_frozen": "camera_frozen",
    "policy_timeout": "policy_timeout",
    "policy_crashed": "policy_crashed",
    "stop_key": "stop_key",
    "stop_button": "stop_button",
    "late_cycles": "late_cycles",
    "control_panic": "control_panic",
    "link_lost": "link_lost",
    "servo_silent": "servo_silent",
    "chain_break": "servo_silent",
    "garbled_replies": "servo_silent",
    "overheat": "overheat",
    "twins_disagree": "twins_disagree",
    "voltage": "voltage",
    "collision": "collision",
}


def test_the_demo_succeeds_and_shows_each_step(tendon, tmp_path):
    run = tendon("run", "--sim", "--animation", tmp_path / "demo.gif")
    assert (run["outcome"], run["cause"], run["torque_on"]) == ("success", None, True)
    assert len(re.findall(r"\d+ ms, .*\n +plan: .*\n +move: ", run["stderr"])) == run["steps"]
    assert (tmp_path / "demo.gif").read_bytes().startswith(b"GIF89a")


def test_the_same_seed_gives_the_same_run(tendon):
    runs = [tendon("run", "--sim", "--seed", 3) for _ in range(2)]
    facts = [(run["steps"], run["state"], re.findall("move: .*", run["stderr"])) for run in runs]
    assert facts[0] == facts[1] and facts[0][0] > 3


def test_the_model_succeeds_on_four_in_five_unseen_seeds(tendon):
    assert tendon("eval", "--sim", "--trials", 50, "--seed", 1000)["successes"] >= 40


def test_the_instruction_chooses_the_object(tendon):
    lifted = []
    for colour in ("red", "green", "blue", "yellow"):
        run = tendon("run", f"pick up the {colour} block", "--sim", "--max-steps", 40)
        if "judge does not know" not in run["stderr"]:
            assert run["outcome"] == "success", colour
            lifted.append(run["state"][:2])
    assert len(lifted) == 3
    assert all(math.dist(a, b) > 0.03 for a, b in zip(lifted, lifted[1:], strict=False))


@pytest.mark.parametrize("fault", STOPS)
def test_a_fault_stops_the_arm_with_its_cause_and_torque_on(tendon, fault):
    run = tendon("run", "--sim", "--fault", f"{fault}@2", status=3)
    assert (run["outcome"], run["cause"], run["torque_on"]) == ("stopped", STOPS[fault], True)
    assert run["steps"] <= 2
    with open(re.search(r"ten seconds are in (.*)", run["stderr"])[1]) as file:
        saved = json.load(file)
    assert (saved["version"], saved["cause"]) == (1, STOPS[fault])
    assert len(saved["ticks"]) > 300


@pytest.mark.parametrize(
    "fault, cause, words",
    [
        (
            "servo_error",
            "servo_error",
            "servo 6 (forearm_roll) reports a hardware error (overload)",
        ),
        ("twin_shutdown", "servo_error", "servo 3 (shoulder_shadow)"),
        ("torque_lost", "torque_lost", "servo 7 (wrist_angle) has restarted"),
    ],
)
def test_a_limp_servo_is_named_and_shows_in_torque_on(tendon, fault, cause, words):
    run = tendon("run", "--sim", "--fault", f"{fault}@2", status=3)
    assert (run["cause"], run["torque_on"]) == (cause, False) and words in run["stderr"]


@pytest.mark.parametrize(
    "fault", ["noisy_link@0", "lost_read@2", "heavy_sag@0", "leftover_profile@0", "stale_action@2"]
)
def test_the_task_finishes_through_a_fault_that_is_no_reason_to_stop(tendon, fault):
    assert tendon("run", "--sim", "--fault", fault)["outcome"] == "success"


def test_a_slow_policy_is_no_fault(tendon):
    assert tendon("run", "--sim", "--think-ms", 60000, "--max-steps", 2)["outcome"] == "step_limit"


def test_step_asks_before_each_move(tendon):
    run = tendon("run", "--sim", "--step", input="y\n\nn\n")
    assert (run["steps"], run["ended_by"], run["stderr"].count("Make this move?")) == (2, "key", 3)
    assert run["outcome"] == "quit"
    assert tendon("run", "--sim", "--step", input="")["steps"] == 0


@pytest.mark.parametrize(
    "args, words",
    [
        ([""], "empty"),
        (["  \t"], "empty"),
        (["go " * 20000], "too long"),
        (["go", "--model", "/no/such.gguf"], "/no/such.gguf"),
        (["go", "--model", __file__], "GGUF"),
        (["go"], "--model"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tendon, server, args, words):
    arm = server()
    if words in ("empty", "too long"):
        args = [*args, "--model", tendon.demo_model]
    assert words in tendon("run", *args, *arm.arm, "--camera", arm.camera, status=1)["error"]
    assert arm.state()["writes"] == 0


def test_a_wrong_port_is_named(tendon):
    assert "does not exist" in tendon("run", "go", "--port", "/dev/ttyNONE", status=1)["error"]
    assert "not a serial port" in tendon("run", "go", "--port", "/dev/null", status=1)["error"]


def test_an_instruction_cannot_drive_the_terminal(tendon):
    run = tendon("run", "pick\x1b[2J up\u202e", "--sim", "--max-steps", 0)
    assert "\x1b" not in run["stderr"] and "pick\\u{1b}[2J up\\u{202e}" in run["stderr"]
