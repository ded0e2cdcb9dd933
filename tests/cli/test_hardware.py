"""Hardware in the loop. With TENDON_PORT set, these MOVE the real arm on that port.

Clear the table and empty the gripper first. They trust only what the arm itself reports.
"""

import json
import math
import os
import signal
import time

import pytest


@pytest.fixture
def arm(tendon, server, monkeypatch):
    if port := os.environ.get("TENDON_PORT"):
        # A real arm keeps its own rig file's limits.
        monkeypatch.undo()
    flags = ["--port", port] if port else server().arm
    yield flags
    assert tendon("park", *flags)["torque_on"] is False


def test_the_tool_follows_a_square_and_the_gripper_spans_its_range(tendon, arm, tmp_path):
    sides = [(0.05, 0, 0), (0, 0.05, 0), (-0.05, 0, 1), (0, -0.05, 1)]
    actions = [[x, y, 0, 0, 0, 0, gripper] for x, y, gripper in sides]
    episode = tmp_path / "square.json"
    episode.write_text(json.dumps({"states": [[0.25, 0, 0.2, 0, 0, 0, 1]], "actions": actions}))
    played = tendon("replay", episode, *arm)
    for target, reached in zip(played["targets"], played["reached"], strict=True):
        assert math.dist(target[:3], reached[:3]) < 0.003 and abs(target[6] - reached[6]) < 0.1
    assert len(played["reached"]) == 4


def test_a_stop_holds_and_the_next_start_does_not_jump(tendon, arm):
    tendon("jog", *arm, "--pose", "start")
    move = tendon.start("jog", *arm, "--by=0,0.2,0", "--speed", 0.1)
    time.sleep(4)
    move.send_signal(signal.SIGINT)
    stopped = json.loads(move.communicate(timeout=30)[0])
    assert (stopped["cause"], stopped["torque_on"]) == ("interrupt", True)
    again = tendon("jog", *arm, "--by=0,0,0")
    assert again["joints"] == pytest.approx(stopped["joints"], abs=0.005)
