"""LeRobot's own recorder and player, unmodified, drive the emulated arm through the plugin."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
from tendon import Arm

# A teleoperator with a gamepad's actions, installed as LeRobot's plugins are.
HAND = """
from dataclasses import dataclass
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig

@TeleoperatorConfig.register_subclass("hand")
@dataclass
class HandConfig(TeleoperatorConfig):
    pass

class Hand(Teleoperator):
    config_class, name = HandConfig, "hand"
    action_features = feedback_features = {}
    is_connected = is_calibrated = True
    connect = disconnect = calibrate = configure = send_feedback = lambda *_: None

    def get_action(self):
        return {"delta_x": 0.0, "delta_y": 1.0, "delta_z": 0.0, "gripper": 0}
"""


def test_lerobot_records_and_replays_through_the_gate(peers, server, tmp_path):
    (tmp_path / "lerobot_teleoperator_hand.py").write_text(HAND)
    (info := tmp_path / "lerobot_teleoperator_hand-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lerobot_teleoperator_hand\nVersion: 1\n")
    # This LeRobot cannot be imported beside the newer transformers that the trainer uses.
    hidden = "import lerobot.utils.import_utils as found; found._transformers_available = False"
    (tmp_path / "sitecustomize.py").write_text(hidden)
    settings = {"PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    # LeRobot takes seconds of a core, which the emulator must not share.
    cores = set(range(os.cpu_count()))
    bench = server()
    address = peers.serve_arm(*bench.arm, "--camera", bench.camera, "--no-record")

    def lerobot(program, *options):
        command = [Path(sys.executable).with_name(program), *options, "--play_sounds=false"]
        command += ["--robot.type=tendon", f"--robot.address={address}", "--robot.fps=10"]
        command += ["--dataset.repo_id=lab/left", f"--dataset.root={tmp_path / 'set'}"]
        done = subprocess.run(
            command,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores - os.sched_getaffinity(0) or cores),
        )
        assert done.returncode == 0, done.stderr[-3000:]
        with Arm(address) as arm:
            return arm.observe().state

    recorded = lerobot(
        "lerobot-record",
        *("--teleop.type=hand", "--dataset.single_task=go left", "--dataset.fps=10"),
        *("--dataset.num_episodes=1", "--dataset.episode_time_s=1.5", "--dataset.vcodec=h264"),
        "--dataset.push_to_hub=false",
    )
    frames = pyarrow.parquet.read_table(next((tmp_path / "set/data").glob("*/*"))).to_pydict()
    assert list((tmp_path / "set/videos/observation.images.front").rglob("*.mp4"))
    assert frames["observation.state"][-1][0] > frames["observation.state"][0][0] + 0.05
    with Arm(address) as arm:
        start = arm.reset().state
    sent = 0.008 * len(frames["action"])
    assert sent / 2 < recorded[1] - start[1] < sent + 0.005 and recorded[6] < 0.1
    replayed = lerobot("lerobot-replay", "--dataset.episode=0")
    np.testing.assert_allclose(replayed[:3], recorded[:3], atol=0.02)
