"""`tendon arm serve`, through the Python package and through Gymnasium's own checker."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time

import gymnasium
import msgpack
import numpy as np
import pytest
from conftest import ROOT
from gymnasium.utils.env_checker import check_env
from recordings import on_terminal, read, wait_for
from tendon import Arm, ArmError, ArmStopped
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

LEFT = [0, 0.002, 0, 0, 0, 0, 1]


def test_the_environment_passes_gymnasiums_checker(peers):
    address = peers.serve_arm("--sim", "--no-record")
    env = gymnasium.make("Tendon/WidowX-v0", address=address, render_mode="rgb_array")
    with contextlib.closing(env):
        check_env(env.unwrapped)


def test_the_manuals_script_does_the_task(peers, tendon, tmp_path):
    address = peers.serve_arm("--sim", "--record", recording := tmp_path / "arm.mcap")
    manual = (ROOT / "docs/tasks/python.md").read_text()
    script = re.search(r"```python\n(.*?)```", manual, re.S)[1]
    assert len(script.splitlines()) <= 20
    script = script.replace("Arm()", f"Arm({address!r})")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split()[-1:] == ["True"], done.stdout + done.stderr
    with Arm(address) as arm:
        arm.reset()
    # Its go_to leaves two halves, of which neither shows how the task is done.
    imported = tendon(
        "dataset", "import", recording, "--min-score=1", "--out", tmp_path / "set", status=None
    )
    assert imported["passed_over"] == 2


def test_every_kind_of_target_is_reached_and_each_episode_is_recorded(peers, tendon, tmp_path):
    with Arm(peers.serve_arm("--sim", "--record", tmp_path / "arm.mcap")) as arm:
        start = arm.reset(seed=3, instruction="wave")
        assert start.image.shape == (360, 480, 3) and start.simulated
        moved = arm.step([0.02, -0.03, 0.01, 0, 0, 0.1, 0])
        np.testing.assert_allclose(
            moved.state[:6] - start.state[:6], [0.02, -0.03, 0.01, 0, 0, 0.1], atol=0.008
        )
        assert moved.state[6] < 0.1 and moved.limited == []
        np.testing.assert_allclose(arm.step(pose=start.state).state, start.state, atol=0.02)
        np.testing.assert_allclose(
            arm.step(joints=[*moved.joints, 1]).joints, moved.joints, atol=0.02
        )
        far = [0.3, 0.2, 0.2, 0, 0, 0, 1]
        np.testing.assert_allclose(arm.go_to(far).state[:3], far[:3], atol=0.005)
        told = [words for _ in range(9) for words in arm.step([0, 0, -0.05, 0, 0, 0, 1]).limited]
        assert told and arm.observe().stopped is None
        outside = arm.go_to([0.3, 0, 0.6, 0, 0, 0, 1])
        assert outside.limited and outside.state[2] < 0.31
        arm.park()
        with pytest.raises(ArmStopped, match="reset it"):
            arm.step(LEFT)
        np.testing.assert_array_equal(arm.reset(seed=3).image, start.image)
    # The first reset follows no move, so its episode takes the first name.
    assert read(tmp_path / "arm.mcap")["/run/episode"][0]["instruction"] == "wave"
    # A go_to is nobody's demonstration, so it parts the steps before it from those after.
    imported = tendon("dataset", "import", tmp_path / "arm.mcap", "--out", tmp_path / "set")
    assert imported["done"] == 2


def test_bad_requests_move_nothing(peers):
    with Arm(address := peers.serve_arm("--sim", "--no-record")) as arm:
        start = arm.reset()
        for request, words in [
            ({"by": [np.nan] + LEFT[1:]}, "finite"),
            ({"pose": [np.inf] + LEFT[1:]}, "finite"),
            ({"by": [20, 0, 0, 0, 0, 0, 1]}, "check the units"),
            ({"by": [1e308] * 6 + [1]}, "check the units"),
            ({"pose": [0.3, 0.3, 0.3, 0, 0, 0, 1]}, "use go_to"),
            ({"joints": [9] * 6 + [1]}, "range"),
            ({"by": LEFT[:6] + [100]}, "gripper"),
            ({"by": LEFT[:6]}, "seven"),
            ({"by": LEFT, "pose": LEFT}, "one of"),
            ({"by": LEFT, "rate": 0}, "rate"),
        ]:
            with pytest.raises(ArmError, match=words):
                arm.step(**request)
        with pytest.raises(ArmError, match="another client"):
            Arm(address)
        np.testing.assert_allclose(arm.observe().joints, start.joints, atol=0.002)


def test_it_has_serves_guards(peers, tendon, server, monkeypatch):
    refusal = tendon("arm", "serve", *server().arm, "--listen=0.0.0.0:0", status=1)["error"]
    assert "without a key" in refusal
    monkeypatch.setenv("TENDON_API_KEY", key := "a-key-of-some-length")
    address = peers.serve_arm("--sim", "--no-record")
    with pytest.raises(ArmError, match="key is missing or wrong"):
        Arm(address, "another")
    keyed = dict(additional_headers={"Authorization": f"Api-Key {key}"}, proxy=None)
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address}", origin="http://example.org", **keyed)
    with connect(f"ws://{address}", **keyed) as socket, pytest.raises(ConnectionClosed):
        socket.send(bytes(1 << 20))
        for _ in range(3):
            socket.recv(timeout=10)
    with Arm(address) as arm:
        assert arm.observe().stopped is None


def test_a_flood_and_a_killed_client_leave_the_arm_holding(peers, server):
    bench = server()
    address = peers.serve_arm(*bench.arm, "--no-record")
    with Arm(address) as arm:
        start = arm.reset().state
    with connect(f"ws://{address}", proxy=None, max_queue=None) as socket:
        for _ in range(500):
            socket.send(msgpack.packb({"do": "step", "by": [0, 0.05, 0, 0, 0, 0, 1], "rate": 50}))
        replies = [socket.recv(timeout=10) for _ in range(501)]
    assert all(msgpack.unpackb(reply)["stopped"] is None for reply in replies[1:])

    def at_rest():
        with Arm(address) as arm:
            time.sleep(1)
            arrived = arm.observe()
            # Up to four trims, of about 0.3 s each, may still close the last millimetres.
            time.sleep(1.5)
            first = arm.observe()
            assert np.linalg.norm(first.state[:3] - arrived.state[:3]) < 0.004
            time.sleep(0.5)
            np.testing.assert_allclose(arm.observe().joints, first.joints, atol=0.004)
            assert first.stopped is None
            return first.state

    # Steps are not queued, so 25 m of them have left it near.
    flooded = at_rest()
    assert flooded[1] - start[1] < 0.2
    script = f"""import tendon, time
arm = tendon.Arm({address!r})
arm.step([0, -0.04, 0, 0, 0, 0, 1], rate=3)
print(flush=True)
time.sleep(60)"""
    client = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    client.stdout.readline()
    client.kill()
    client.communicate()
    assert -0.045 < at_rest()[1] - flooded[1] < 0.005


def test_only_the_operator_resets_a_real_arm(tendon, server):
    bench = server()
    served = on_terminal(tendon, "arm", "serve", *bench.arm, "--listen=127.0.0.1:0", "--no-record")
    served.expect(r"Arm: (\S+)\r")
    with Arm(served.match[1]) as arm:
        arm.reset()
        served.send(" ")
        wait_for(lambda: arm.observe().stopped == "stop_key")
        served.expect_exact("[r] reset")
        for request in [arm.reset, arm.park, lambda: arm.step(LEFT)]:
            with pytest.raises(ArmStopped, match="operator"):
                request()
        served.send("r")
        served.expect_exact("[c] continue")
        served.send("c")
        wait_for(lambda: arm.observe().stopped is None)
        assert arm.step(LEFT).stopped is None
    served.kill(signal.SIGKILL)


def test_a_stop_ends_the_server_of_a_parked_arm(tendon, tmp_path):
    served = tendon.start("arm", "serve", "--sim", "--listen=127.0.0.1:0", "--no-record")
    with Arm(json.loads(served.stdout.readline())["address"]) as arm:
        arm.reset()
        arm.park()
        served.terminate()
        served.communicate(timeout=10)
        with pytest.raises(ArmError, match="closed"):
            arm.reset()
