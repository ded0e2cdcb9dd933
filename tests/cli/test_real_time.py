"""The path that a real arm takes, against `sim serve`, judged from the server's side."""

import fcntl
import json
import math
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import dynamixel_sdk as sdk
import pexpect
import pytest


def start_run(tendon, arm, **options):
    source = ["--camera", arm.camera, "--model", tendon.demo_model, "--max-steps", 40]
    return tendon.start("run", arm.task, *arm.arm, *source, **options)


def is_moving(state):
    return max(map(abs, state["speeds"])) > 0.15


def assert_holds(arm):
    before = arm.wait_until(lambda state: max(map(abs, state["speeds"])) < 1e-3)
    time.sleep(1)
    after = arm.state()
    assert all(after["torque_on"]) and math.dist(before["tool"], after["tool"]) < 0.003
    return after


def test_the_robotis_sdk_pings_reads_and_moves_the_emulator(server):
    arm = server()
    port, packets = sdk.PortHandler(arm.link), sdk.PacketHandler(2.0)
    assert port.openPort() and port.setBaudRate(1_000_000)
    assert [packets.ping(port, id)[0] for id in range(1, 10)] == [1020] * 7 + [1060] * 2

    group = sdk.GroupSyncRead(port, packets, 132, 4)
    for id in range(1, 9):
        group.addParam(id)
    for read in (group.txRxPacket, group.fastSyncRead):
        assert read() == sdk.COMM_SUCCESS
        positions = [group.getData(id, 132, 4) for id in range(1, 9)]
        assert positions == [2048, 875, 875, 3058, 3058, 2048, 2570, 2048]

    assert packets.write4ByteTxRx(port, 8, 116, 2560) == (sdk.COMM_SUCCESS, 0)
    assert packets.write1ByteTxRx(port, 8, 64, 1) == (sdk.COMM_SUCCESS, 0)
    arm.wait_until(lambda state: abs(state["joints"][5] - math.pi / 4) < 0.01)
    port.closePort()


def test_a_task_is_completed_and_the_arm_is_parked(tendon, server):
    arm = server()
    run = start_run(tendon, arm)
    result = json.loads(run.communicate(timeout=300)[0])
    # Only the server's judge knows that the task is done, so the run ends for lack of more to do.
    assert (run.returncode, result["outcome"]) == (0, "step_limit")
    assert arm.state()["verdict"] == "success"
    assert tendon("park", *arm.arm)["torque_on"] is False
    assert not any(arm.state()["torque_on"]) and arm.state()["joints"][1] < -1.78


@pytest.mark.parametrize("victim", ["tendon", "policy"])
def test_after_kill_9_in_mid_move_the_arm_holds_and_keeps_its_grip(tendon, server, victim):
    arm = server()
    run = start_run(tendon, arm)
    arm.wait_until(lambda state: state["holding"] and state["tool"][2] > 0.02 and is_moving(state))
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    os.kill(run.pid if victim == "tendon" else int(children[0]), signal.SIGKILL)
    output = run.communicate(timeout=60)[0]
    if victim == "policy":
        assert (run.returncode, json.loads(output)["cause"]) == (3, "policy_crashed")
    held = assert_holds(arm)
    assert held["holding"] and held["gripper_pwm"] == -350

    assert tendon("jog", *arm.arm, "--by", "0,0,0.01")["outcome"] == "finished"
    assert arm.state()["holding"], "the next start keeps the grip"


@pytest.mark.parametrize(
    "number, cause",
    [
        (signal.SIGINT, "interrupt"),
        (signal.SIGTSTP, "interrupt"),
        (signal.SIGTERM, "terminate"),
        (signal.SIGHUP, "hangup"),
    ],
)
def test_a_signal_is_a_stop(tendon, server, number, cause):
    arm = server()
    move = tendon.start("jog", *arm.arm, "--pose", "home", "--speed", 0.5)
    arm.wait_until(lambda state: state["joints"][1] > -1.6)
    move.send_signal(number)
    output, words = move.communicate(timeout=60)
    assert (move.returncode, json.loads(output)["cause"]) == (3, cause) and "is holding" in words
    assert assert_holds(arm)["joints"][1] < -0.5


def test_a_blocked_terminal_is_a_stop(tendon, server):
    arm = server()
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    run = start_run(tendon, arm, stderr=full)
    output = run.communicate(timeout=60)[0]
    assert (run.returncode, json.loads(output)["cause"]) == (3, "terminal_blocked")
    assert_holds(arm)
    os.close(unread)
    os.close(full)


def test_a_second_tendon_is_refused_and_a_lost_port_is_a_stop(tendon, server):
    arm = server()
    move = tendon.start("jog", *arm.arm, "--pose", "home", "--speed", 0.1)
    arm.wait_until(lambda state: state["joints"][1] > -1.78)
    assert "in use" in tendon("park", *arm.arm, status=1)["error"]
    arm.process.kill()
    output = move.communicate(timeout=60)[0]
    assert (move.returncode, json.loads(output)["cause"]) == (3, "link_lost")


@pytest.mark.parametrize(
    "limit, capability, words",
    [(resource.RLIMIT_RTPRIO, "sys_nice", "SCHED_FIFO"), (resource.RLIMIT_MEMLOCK, "ipc_lock", "")],
)
def test_a_real_arm_is_refused_without_real_time(tendon, server, limit, capability, words):
    arm = server()

    def park(*flags):
        drop = ["setpriv", f"--bounding-set=-{capability}"] if os.geteuid() == 0 else []
        return subprocess.run(
            [*drop, tendon.binary, "park", "--port", arm.link, *flags],
            preexec_fn=lambda: resource.setrlimit(limit, (0, 0)),
            capture_output=True,
            text=True,
        )

    refused = park()
    assert refused.returncode == 1 and arm.state()["writes"] == 0
    assert all(each in refused.stderr for each in (words, "limits.d", "--allow-no-realtime"))
    assert park("--allow-no-realtime").returncode == 0


def test_a_dry_run_thinks_and_writes_nothing(tendon, server):
    arm = server()
    tendon("jog", *arm.arm, "--pose", "start", "--gripper", 1)
    writes = arm.state()["writes"]
    source = ["--camera", arm.camera, "--model", tendon.demo_model]
    run = tendon("run", arm.task, *arm.arm, *source, "--dry-run", "--max-steps", 2)
    assert run["stderr"].count("move: ") == 2 and arm.state()["writes"] == writes


@pytest.mark.parametrize("command", [["park"], ["jog", "--gripper", 1]])
def test_a_signal_while_attaching_moves_nothing(tendon, server, command):
    arm = server()
    tendon("jog", *arm.arm, "--by=0,0,0.08", "--gripper", 0.3)
    before = arm.state()
    late = tendon.start(*command, *arm.arm)
    arm.wait_until(lambda state: state["writes"] > before["writes"])
    late.send_signal(signal.SIGINT)
    output = late.communicate(timeout=60)[0]
    assert (late.returncode, json.loads(output)["cause"]) == (3, "interrupt")
    after = assert_holds(arm)
    assert math.dist(before["tool"], after["tool"]) < 0.002
    assert after["finger_offset"] == pytest.approx(before["finger_offset"], abs=0.001)


def test_releasing_a_raised_arm_asks_first(tendon, server):
    arm = server()
    tendon("jog", *arm.arm, "--by=0,0,0.08")
    for answer, status in [("", 1), ("y", 0)]:
        release = pexpect.spawn(tendon.binary, ["park", "--release", "--port", arm.link])
        release.expect("Are you holding it")
        assert all(arm.state()["torque_on"])
        release.sendline(answer)
        release.expect(pexpect.EOF)
        assert release.wait() == status
    assert not any(arm.state()["torque_on"])


def test_late_replies_at_rest_are_ridden_out_and_the_host_is_named(tendon, server):
    arm = server()
    asking = tendon.start("calibrate", "gripper", "--yes", *arm.arm, stdin=subprocess.PIPE)
    next(line for line in asking.stderr if line.endswith(":\n"))
    arm.process.send_signal(signal.SIGSTOP)
    time.sleep(0.1)
    arm.process.send_signal(signal.SIGCONT)
    assert "too busy" in asking.stderr.readline()
    assert "input ended" in json.loads(asking.communicate(timeout=60)[0])["error"]
