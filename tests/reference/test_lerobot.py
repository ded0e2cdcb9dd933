"""Datasets exchanged with the `lerobot` package."""

import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from model_fixtures import ROOT, tendon
from PIL import Image

# As root, LeRobot's AV1 encoder takes a real-time priority above the control loop's.
pytestmark = pytest.mark.alone

AXES = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]


def stored(dataset):
    for folder in sorted((dataset / "episodes").iterdir()):
        episode = json.loads((folder / "episode.json").read_text())
        yield episode, (folder / "pictures").read_bytes(), folder


def picture(episode, pictures, state):
    return np.asarray(Image.open(io.BytesIO(pictures[sum(episode["picture_bytes"][:state]) :])))


def refusal(*arguments):
    command = [ROOT / "target/release/tendon", "dataset", "import", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchange")
    tendon("dataset", "record", folder / "ours", "--sim", "--episodes", 3, "--vary")
    tendon("dataset", "label", folder / "ours")
    assert tendon("dataset", "export", folder / "ours", "--out", folder / "lerobot")["done"] == 3
    return folder / "ours", folder / "lerobot"


def test_lerobot_loads_an_export(exported):
    ours, out = exported
    theirs = LeRobotDataset("tendon/test", out, delta_timestamps={"action": [0, 0.2]})
    assert (theirs.num_episodes, theirs.fps) == (3, 5)
    first = 0
    for number, (episode, pictures, _) in enumerate(stored(ours)):
        for state in (0, 7, len(episode["actions"]) - 2):
            row = theirs[first + state]
            assert (row["task"], row["episode_index"]) == (episode["instruction"], number)
            padded = np.insert(episode["states"][state], 6, 0)
            np.testing.assert_allclose(row["observation.state"], padded, 1e-6)
            np.testing.assert_allclose(row["action"], episode["actions"][state : state + 2], 1e-6)
            image = (255 * row["observation.images.image"]).round().permute(1, 2, 0)
            np.testing.assert_array_equal(image, picture(episode, pictures, state))
        assert theirs[first]["subtask"] == episode["notes"]["segments"][0]["subtask"]
        first += len(episode["states"])
    assert len(theirs) == first
    states = np.concatenate([episode["states"] for episode, *_ in stored(ours)])
    states = np.insert(states, 6, 0, axis=1)
    assert theirs.meta.features["observation.state"]["names"] == [*AXES[:6], "pad", "gripper"]
    for name, value in (("mean", states.mean(0)), ("std", states.std(0)), ("max", states.max(0))):
        np.testing.assert_allclose(theirs.meta.stats["observation.state"][name], value, atol=1e-6)
    assert theirs.meta.stats["observation.images.image"]["mean"].shape == (3, 1, 1)


def test_importing_an_export_gives_the_same_data_and_labels(exported, tmp_path):
    ours, out = exported
    assert tendon("dataset", "import", out, "--out", tmp_path / "back")["done"] == 3
    assert tendon("dataset", "import", out, "--out", tmp_path / "back")["unchanged"] == 3
    tendon("dataset", "label", tmp_path / "back")
    for before, after in zip(stored(ours), stored(tmp_path / "back"), strict=True):
        assert before[1] == after[1]
        for key in ("instruction", "source", "states", "actions", "gripper_pixels", "times"):
            assert before[0][key] == after[0][key], key
        old, new = (json.loads((each[2] / "labels.json").read_text()) for each in (before, after))
        for step in old["steps"]:
            step.get("sample", {}).pop("truth", None)
        unchecked = {"checksum": 0, "file_checksum": 0}
        assert old | unchecked == new | unchecked


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Written by LeRobot at 10 frames a second, with both episodes in one video."""
    root = tmp_path_factory.mktemp("filmed") / "dataset"
    vector = {"dtype": "float32", "shape": (7,), "names": AXES}
    camera = {"dtype": "video", "shape": (64, 96, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector, "observation.images.top": camera}
    dataset = LeRobotDataset.create("tendon/filmed", 10, features, root)
    for episode in range(2):
        for row in range(9):
            state = np.float32([0.2 + 0.01 * row, 0.1 * episode, 0.1, 0, 0, 0, 1])
            frame = np.full((64, 96, 3), 20 + 120 * episode + 10 * row, np.uint8)
            values = (state, np.float32([0.01, 0, 0, 0, 0, 0, row < 4]), frame)
            dataset.add_frame(dict(zip(features, values, strict=True), task=f"task {episode}"))
        dataset.save_episode()
    dataset.finalize()
    # The encoder leaves this thread at its priority, which later tests' processes would inherit.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return root


def test_lerobots_own_video_dataset_is_imported_at_five_steps_a_second(filmed, tmp_path):
    assert tendon("dataset", "import", filmed, "--out", tmp_path / "in")["done"] == 2
    for number, (episode, pictures, _) in enumerate(stored(tmp_path / "in")):
        assert episode["instruction"] == f"task {number}"
        assert episode["actions"] == [[0.02, 0, 0, 0, 0, 0, grip] for grip in (1, 1, 0, 0)]
        greys = [picture(episode, pictures, state).mean() for state in range(5)]
        assert greys == pytest.approx([20 + 120 * number + 20 * s for s in range(5)], abs=4)


def test_actions_in_other_units_are_not_trusted_and_a_copy_adds_nothing(tmp_path):
    vector = {"dtype": "float32", "shape": (7,), "names": AXES}
    root = tmp_path / "speeds"
    dataset = LeRobotDataset.create("t/s", 5, {"observation.state": vector, "action": vector}, root)
    for row in range(4):
        state = np.float32([0.2 + 0.004 * row, 0, 0.1, 0, 0, 0, 1])
        speed = np.float32([0.02, 0, 0, 0, 0, 0, 1]) * (row > 0)
        dataset.add_frame({"observation.state": state, "action": speed, "task": "go"})
    dataset.save_episode()
    dataset.finalize()
    tendon("dataset", "import", root, "--out", tmp_path / "in")
    ((episode, *_),) = stored(tmp_path / "in")
    assert episode["actions"] == [[0.004, 0, 0, 0, 0, 0, 1]] * 3
    moved = root.rename(tmp_path / "moved")
    assert tendon("dataset", "import", moved, "--out", tmp_path / "in")["unchanged"] == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("v3.0", "v1.6", "convert it to v2.0, v2.1 or v3.0"),
        ('"roll"', '"ee.wx"', "rotation vector"),
        ('"roll"', '"elbow_flex"', "joint angles"),
        ('"data/chunk', '"../chunk', "outside its folder"),
    ],
)
def test_a_dataset_of_another_kind_is_refused(filmed, tmp_path, old, new, cause):
    info = shutil.copytree(filmed, tmp_path / "other") / "meta/info.json"
    info.write_text(info.read_text().replace(old, new))
    assert cause in refusal(tmp_path / "other", "--out", tmp_path / "in")
    assert not (tmp_path / "in").exists()
