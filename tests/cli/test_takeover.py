"""The operator steps in, and what they and the model did becomes training data."""

import json
import math

import numpy as np
import pytest
from chat_server import chat_server
from conftest import ROOT
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from parrot import make_parrot
from PIL import Image
from recordings import read

from terminal import Terminal

FRAME = ["--image", ROOT / "tests/data/tabletop.jpg", "--gripper", "122,50"]


def episodes_in(dataset):
    return [json.loads(path.read_text()) for path in sorted(dataset.glob("*/*/episode.json"))]


def test_a_takeover_is_marked_and_imported_with_the_wrist_view(tendon, server, tmp_path):
    arm, recording = server(), tmp_path / "run.mcap"
    cameras = ["--camera", arm.camera, "--wrist-camera", arm.camera]
    model = ["--model", make_parrot(tendon, tmp_path, "Going"), "--detector", "marker"]
    run = Terminal(tendon, "run", "go on", *arm.arm, *cameras, *model, "--record", recording)
    run.wait_for("  2  ")
    run.press(" ")
    run.wait_for("[r] reset")
    run.answer("r", until="[j] jog by hand")
    run.answer("j", until="wrist_rotate")
    low = arm.state()["tool"][2]
    run.hold("r", until=lambda: arm.state()["tool"][2] > low + 0.02)
    run.press("q", 1)
    placed = arm.state()["tool"]
    run.answer("n", until="The new instruction:")
    run.press("go further\r", 1)
    run.press("c")
    run.wait_for("Task: go further")
    run.wait_for("move:")
    run.watch(0.5)
    run.press(" ", 1.5)
    run.answer("r", until="[j] jog by hand")
    run.press("q")
    assert run.status() in (0, 3)

    topics = read(recording)
    assert len(topics["/wrist_camera/image"]) == len(topics["/camera/image"])
    assert {"takeover", "hand_back"} <= {note["name"] for note in topics["/log"]}
    assert tendon("dataset", "import", recording, "--out", tmp_path / "all")["skipped"] == []
    first, second = sorted(episodes_in(tmp_path / "all"), key=lambda e: len(e["instruction"]))
    assert len(first["takeovers"]) == 1 and len(first["joints"]) == len(first["states"])
    assert second["instruction"] == "go further"
    assert math.dist(second["states"][0][:3], placed) < 0.005
    tendon("dataset", "import", recording, "--only-takeovers", "--out", tmp_path / "by-hand")
    (by_hand,) = episodes_in(tmp_path / "by-hand")
    assert by_hand["states"][-1][2] > by_hand["states"][0][2] + 0.015
    assert list((tmp_path / "by-hand").glob("*/*/wrist*"))


def test_a_planners_frames_have_a_wrist_view_too(tendon, server, tmp_path):
    arm, recording = server(), tmp_path / "run.mcap"
    cameras = ["--camera", arm.camera, "--wrist-camera", arm.camera, "--detector", "marker"]
    with chat_server(lambda _: "1. wave()") as chat:
        plan = [
            "--model",
            tendon.demo_model,
            "--planner",
            chat.url,
            "--yes",
            "--answers-per-step",
            1,
            "--replans",
            0,
        ]
        tendon("run", "wave", *arm.arm, *cameras, *plan, "--record", recording, status=None)
    topics = read(recording)
    assert len(topics["/wrist_camera/image"]) == len(topics["/camera/image"]) > 0


def test_an_evaluations_successes_become_labelled_episodes(tendon, tmp_path):
    folder, dataset = tmp_path / "trials", tmp_path / "set"
    tendon("eval", "--sim", "--trials", 4, "--max-steps", 24, "--out", folder)
    scores = [t["score"] for t in json.loads((folder / "results.json").read_text())["trials"]]
    assert 0 < scores.count(1) < 4
    assert tendon("dataset", "import", folder, "--out", dataset)["done"] == scores.count(1)
    assert tendon("dataset", "import", folder, "--out", dataset)["done"] == 0
    assert "model-labelled" in episodes_in(dataset)[0]["notes"]["labelled_by"]
    labelled = tendon("dataset", "label", dataset, "--scale-of", tendon.demo_model)
    assert (labelled["done"], labelled["skipped"]) == (scores.count(1), [])


def test_the_model_goes_on_from_a_dictated_subtask_or_pixel(tendon, peers):
    ask = ["model", "ask", *FRAME, "pick up the red block"]
    plan = tendon(*ask, "--subtask", "Reaching for the blue block")["plan"]
    assert plan["subtask"] == "Reaching for the blue block"
    assert (asked := tendon(*ask, "--target", "100,70"))["plan"]["next_gripper"] == [100, 70]
    request = {"image": np.array(Image.open(FRAME[1])), "instruction": ask[-1]}
    request |= {"gripper": [122, 50], "target": [100, 70]}
    reply = WebsocketClientPolicy(*peers.serve().endpoint).infer(request | {"prompt": ask[-1]})
    assert reply["text"] == asked["text"]


@pytest.mark.parametrize("seed", [1, 3, 6])  # Scenes with both blocks.
def test_a_dictated_subtask_sends_the_demo_model_to_another_block(tendon, seed):
    def end(*words):
        command = ["run", "--sim", "--seed", seed, "--no-record", "--max-steps", 11, *words]
        return tendon(*command, status=None)["state"][:2]

    own, other = (end(f"pick up the {colour} block") for colour in ("red", "blue"))
    sent = end("pick up the red block", "--subtask", "Reaching for the blue block")
    assert math.dist(sent, other) < 0.02 < math.dist(sent, own)


def test_ecots_answer_is_read(tendon, tmp_path):
    words = (
        " Move the pot. PLAN: 1. Reach. VISIBLE OBJECTS: the pot [1, 2, 30, 40]"
        " SUBTASK REASONING: It is far. SUBTASK: Reach it. MOVE REASONING: It is left."
        " MOVE: move left GRIPPER POSITION: [10, 20] ACTION: "
    )
    model = make_parrot(tendon, tmp_path, words, ecot=True)
    answer = tendon("model", "ask", "--model", model, *FRAME[:2], "move the pot")
    assert (answer["plan"]["reasoning"], answer["plan"]["subtask"]) == ("It is far.", "Reach it.")
    assert len(answer["actions"]) == 1 and answer["actions"][0][6] > 0.9
