"""Segments and labels of real episodes, judged by scikit-learn and NumPy."""

import json
import re

import numpy as np
import pytest
from model_fixtures import shared, tendon
from segment_reference import code_distance, paper_distance, starts

POSITIVE = ["forward", "left", "upward", "upward", "upward", "counterclockwise"]
NEGATIVE = ["backward", "right", "downward", "downward", "downward", "clockwise"]
VERBS = ["move", "move", "move", "roll", "pitch", "yaw"]


@pytest.fixture(scope="module")
def files():
    files = sorted(shared("bridge/episodes").glob("*.json"))
    assert len(files) == 12
    return files


@pytest.fixture(scope="module")
def labelled(files, tmp_path_factory):
    """Each real episode with its labels."""
    dataset = tmp_path_factory.mktemp("bridge") / "dataset"
    tendon("dataset", "import", files[0].parent, "--out", dataset)
    assert tendon("dataset", "label", dataset)["done"] == 12
    folders = sorted((dataset / "episodes").iterdir())
    return [
        (json.loads(file.read_text()), json.loads((folder / "labels.json").read_text()))
        for file, folder in zip(files, folders, strict=True)
    ]


@pytest.mark.parametrize(("name", "distance"), [("code", code_distance), ("paper", paper_distance)])
def test_real_episodes_are_cut_where_scikit_learn_cuts_them(files, name, distance):
    for file in files:
        ours = tendon("dataset", "segment", file, "--distance", name)["starts"]
        assert ours == starts(json.loads(file.read_text()), distance), file.name


def test_every_movement_parses_back_to_its_displacement(labelled):
    clauses = zip(VERBS, POSITIVE, NEGATIVE, strict=True)
    pattern = "".join(rf"{verb} ({up}|{down}) (\d+) steps; " for verb, up, down in clauses)
    for episode, labels in labelled:
        states, actions = np.array(episode["states"]), episode["actions"]
        assert len(labels["steps"]) == len(actions)
        for now, step in enumerate(labels["steps"]):
            ahead = min(start for start in [*starts(episode), len(actions)] if start > now)
            *parts, grip = re.fullmatch(
                pattern + "(open|close) gripper;", step["movement"]
            ).groups()
            said = zip(parts[::2], parts[1::2], POSITIVE, strict=True)
            values = [int(size) * (1 if word == up else -1) for word, size, up in said]
            true = [*1000 * (states[ahead] - states[now])[:3], *np.degrees(states[ahead, 3:6])]
            assert step["look_ahead"] == ahead
            assert values == pytest.approx(true, abs=0.5 + 1e-9)
            assert (grip == "open") == (actions[min(ahead, len(actions) - 1)][6] > 0.5)


def test_statistics_and_tokens_are_openvlas(labelled):
    every = np.concatenate([episode["actions"] for episode, _ in labelled])
    statistics = labelled[0][1]["statistics"]
    low, high = (np.array(statistics[key]) for key in ("q01", "q99"))
    np.testing.assert_allclose([low, high], np.quantile(every, [0.01, 0.99], axis=0), atol=1e-5)
    for episode, labels in labelled:
        actions = np.array(episode["actions"])
        scaled = np.where(statistics["mask"], 2 * (actions - low) / (high - low) - 1, actions)
        ids = 32000 - np.digitize(scaled.clip(-1, 1), np.linspace(-1, 1, 256))
        assert [step["action_tokens"] for step in labels["steps"]] == (ids - 31744).tolist()


def test_a_real_videos_gripper_is_tracked(files, tmp_path):
    video, dataset = shared("bridge/videos/ep02.mp4"), tmp_path / "dataset"
    tendon("dataset", "import", files[1], "--frames", video, "--out", dataset)
    assert tendon("dataset", "label", dataset)["samples"] > 20
    (labels,) = dataset.glob("episodes/*/labels.json")
    pixels = json.loads(labels.read_text())["gripper_pixels"]
    frames = json.loads(shared("bridge/frames/gripper.json").read_text())["frames"]
    known = {frame["file"]: frame["pixel"] for frame in frames}
    for name, state in (("ep02_step00.png", 0), ("ep02_step14.jpg", 14)):
        miss = np.multiply(pixels[state], [640 / 224, 480 / 224]) - known[name]
        assert np.hypot(*miss) < 45
