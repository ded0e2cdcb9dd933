"""How a remote policy's chunks are played and joined, judged from recordings."""

import random
import time

import numpy as np
import pytest
import recordings
from openpi_client import msgpack_numpy
from peers import STILL, chunk

TICK = 0.01
CENTRE, RADIUS, SPEED = np.array([0.3, -0.05]), 0.04, 0.06


def circling(kind, rate_hz):
    """A two-armed policy that steers the second arm round a circle, 150 to 300 ms late."""
    jitter = random.Random(0)

    def policy(observation, _):
        time.sleep(0.2 + jitter.uniform(-0.05, 0.1))
        x, y = observation["observation/state"][:2] - CENTRE
        angles = np.arctan2(y, x) + np.arange(31) * SPEED / RADIUS / rate_hz
        poses = chunk([0, 0, 0.26, 0, -0.27, 0, 1], 31)
        poses[:, :2] = CENTRE + RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        actions = np.zeros((30, 32), np.float32)
        actions[:, :7] = 0.5
        actions[:, 7:14] = poses[1:] if kind == "pose" else np.diff(poses, axis=0) + STILL
        return {"actions": actions}

    return policy


def repeating(step, steps=30):
    return lambda *_: {"actions": chunk(step, steps)}


@pytest.fixture
def play(tendon, peers, tmp_path):
    def play(policy, actions, answers, *options, status=0):
        path = tmp_path / f"run{len(peers.requests)}.mcap"
        options = [*options, *peers.policy_file(f"[actions]\n{actions}"), "--record", path]
        options += ["--policy", peers.openpi(policy), "--max-steps", answers]
        return tendon("run", "go", "--sim", *options, status=status), recordings.read(path)

    return play


def done(topics, field):
    return np.array([step["action"][field] for step in topics["/arm/action_done"]])


def finish_times(topics):
    return np.array([recordings.seconds(step) for step in topics["/arm/action_done"]])


def slowest_speed(topics):
    """Of the measured tool over any 0.1 s, between getting going and the last step."""
    first, last = finish_times(topics)[[0, -1]]
    ticks = [
        tick for tick in topics["/arm/servos"] if first + 0.3 < recordings.seconds(tick) < last
    ]
    positions = np.array([tick["state"][:3] for tick in ticks])
    return np.linalg.norm(positions[10:] - positions[:-10], axis=1).min() / (10 * TICK)


def test_without_prefetch_the_arm_rests_and_every_step_runs(play):
    layout = "rate_hz = 30\nwidth = 32\nfirst_column = 7\nprefetch = false"
    _, topics = play(circling("displacement", 30), layout, 2)
    assert len(finish_times(topics)) == 60 and slowest_speed(topics) < SPEED / 10


def test_the_simulated_clock_counts_the_time_that_an_answer_took(play):
    _, topics = play(lambda *_: time.sleep(0.7) or {"actions": chunk(STILL, 1)}, "", 1)
    (asked,), (answered,) = topics["/policy/prompt"], topics["/policy/answer"]
    waited = recordings.seconds(answered) - recordings.seconds(asked)
    assert waited >= 0.69 and waited == pytest.approx(answered["decode_s"], abs=2 * TICK)


def test_past_steps_are_dropped_and_the_join_is_blended(play, peers):
    def policy(*_):
        # Each step carries its number in dz, and its chunk's in the sign of dy.
        actions = chunk([0, 0.001 if len(peers.observations) == 1 else -0.001, *STILL[2:]])
        actions[:, 2] = -1e-6 * np.arange(30)
        time.sleep(0.4)
        return {"actions": actions}

    _, topics = play(policy, "rate_hz = 5\nblend_steps = 3", 2)
    dy, numbers = done(topics, "dy") * 1e3, (done(topics, "dz") * -1e6).round()
    join = np.flatnonzero(dy < 0.99)[0]
    assert dy[join:] == pytest.approx([0.5, 0, -0.5] + [-1] * (len(dy) - join - 3))
    assert list(numbers[:join]) == list(range(join))
    assert list(numbers[join + 3 :]) == list(range(int(numbers[join + 3]), 30))
    # The second chunk ends as many steps after its frame as it has, less the arm's 0.16 s behind.
    frame = recordings.seconds(topics["/policy/prompt"][1])
    assert finish_times(topics)[-1] + 0.16 - frame == pytest.approx(30 * 0.2, abs=0.11)
    assert len(dy) <= 30 + 15


def test_no_answer_is_wasted_when_answers_outlast_chunks(play):
    def policy(*_):
        time.sleep(0.4)
        return {"actions": chunk([0.001, *STILL[1:]], 10)}

    assert len(finish_times(play(policy, "rate_hz = 30", 3)[1])) == 30


def test_a_long_chunk_shows_each_grip_and_its_farthest_point(play):
    down, up, shut = [0, 0, -0.01, 0, 0, 0, 1], [0, 0, 0.01, 0, 0, 0, 1], [0] * 7
    run, _ = play(lambda *_: {"actions": np.array([down] * 5 + [up] * 5 + [shut] * 2)}, "", 1)
    there_and_back, closing = (line for line in run["stderr"].splitlines() if "in all" in line)
    assert "10 moves, in all: x +0 y +0 z +0 mm" in there_and_back
    assert there_and_back.endswith("gripper open, by way of x +0 y +0 z -50 mm")
    assert closing.endswith("gripper closed")


def test_a_quick_server_does_not_use_up_the_steps(play):
    run, topics = play(repeating([0.0005, *STILL[1:]], 12), "rate_hz = 30", 15)
    assert run["ended_by"] == "step_limit"
    assert np.diff([recordings.seconds(each) for each in topics["/policy/prompt"]]).min() > 0.18


def test_speed_slows_a_chunk_and_loses_no_step(play):
    run, topics = play(repeating([0.001, *STILL[1:]], 100), "rate_hz = 50", 1, "--speed", 0.5)
    assert np.diff(finish_times(topics)).mean() == pytest.approx(0.04, rel=0.01)
    assert run["state"][0] == pytest.approx(0.4, abs=0.002)


def test_poses_are_reached_exactly_after_a_wall_has_held_the_arm_back(play):
    def policy(*_):
        poses = chunk([0.3, -0.09, 0.26, 0, -0.27, 2 * np.pi, 1], 24)
        poses[:, 1] -= 0.16 * np.sin(np.linspace(0, np.pi, 24))
        return {"actions": poses}

    run, topics = play(policy, "kind = 'pose'\nrate_hz = 10", 1)
    wall = topics["/run/setup"][0]["limits"]["workspace_low"][1]
    assert (
        run["limited"] > 0 and min(tick["state"][1] for tick in topics["/arm/servos"]) > wall - 0.01
    )
    last = topics["/arm/action_done"][-1]["target"]
    assert last == pytest.approx([0.3, -0.09, 0.26, 0, -0.27, 0, 1], abs=1e-6)


@pytest.mark.parametrize("step", [0, 29])
@pytest.mark.parametrize("away, status", [(0.09, 0), (0.11, 3)])
def test_a_pose_far_from_the_arm_stops_it_before_any_step_runs(play, step, away, status):
    def policy(observation, _):
        poses = chunk(observation["observation/state"][:7])
        poses[step:, 1] += away
        return {"actions": poses}

    run, topics = play(policy, "kind = 'pose'", 1, status=status)
    assert run["cause"] == ("absurd_action" if status else None)
    assert len(topics["/arm/action_done"]) == (0 if status else 30)


@pytest.mark.parametrize("fault", ["gripper_lost", "camera_frozen", "stop_key", "collision"])
def test_the_usual_stops_cut_a_chunk_short(play, fault):
    policy = repeating([0, 0.004, *STILL[2:]])
    run, topics = play(policy, "rate_hz = 10", 9, "--fault", f"{fault}@2", status=3)
    assert (run["cause"], run["torque_on"]) == (fault, True)
    assert fault == "collision" or len(topics["/arm/action_done"]) < 22


def test_a_link_that_drops_with_no_question_open_cuts_the_chunk_short(play):
    def policy(_, socket):
        socket.send(msgpack_numpy.packb({"actions": chunk(STILL, 1000)}))
        socket.close()

    run, topics = play(policy, "rate_hz = 1\nprefetch = false", 1, status=3)
    assert run["cause"] == "policy_disconnected" and len(topics["/arm/action_done"]) < 1000


def test_a_stale_chunk_is_dropped_and_the_next_one_runs(play):
    run, topics = play(repeating([0.001, *STILL[1:]]), "", 2, "--fault", "stale_action@1")
    assert run["steps"] == 2 and len(topics["/arm/action_done"]) == 30


def test_its_recording_replays_tick_for_tick_and_makes_a_report(tendon, play, tmp_path):
    layout = "kind = 'pose'\nrate_hz = 30\nwidth = 32\nfirst_column = 7"
    run, topics = play(circling("pose", 30), layout, 3)
    tendon("replay", run["recording"], "--sim", "--record", tmp_path / "again.mcap")
    again = recordings.read(tmp_path / "again.mcap")
    goals = [[tick["goals"] for tick in each["/arm/servos"]] for each in (topics, again)]
    assert goals[0] == goals[1]
    tendon("report", run["recording"], "--out", tmp_path / "run.html")
    assert "poses at 30 Hz" in (tmp_path / "run.html").read_text()
