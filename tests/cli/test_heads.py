"""The demo model's action heads, in the simulator and behind `serve`."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from recordings import read, seconds

FRAME = ROOT / "tests/data/tabletop.jpg"
RUN = ["run", "--sim", "--think-ms", 1000]


def test_query_acts_at_5_hz_and_ends_three_times_sooner(tendon):
    def times(head):
        run = tendon(*RUN, "--seed", 1, "--head", head)
        assert run["outcome"] == "success"
        return [seconds(done) for done in read(run["recording"])["/arm/action_done"]]

    query, tokens = times("query"), times("tokens")
    assert np.median(np.diff(query)) < 0.21
    assert tokens[-1] - tokens[0] > 3 * (query[-1] - query[0])


def test_flow_does_a_task_without_writing(tendon):
    run = tendon(*RUN, "--seed", 1, "--head", "flow")
    assert run["outcome"] == "success"
    assert all(answer["text"] == "" for answer in read(run["recording"])["/policy/answer"])


@pytest.mark.parametrize("head", ["query", "flow"])
@pytest.mark.parametrize("cause", ["gripper_lost", "policy_timeout", "parse_failure"])
def test_a_head_is_stopped_as_tokens_are(tendon, head, cause):
    assert tendon(*RUN, "--head", head, "--fault", f"{cause}@2", status=3)["cause"] == cause


def test_a_broken_plan_stops_query(tendon):
    run = tendon(*RUN, "--head", "query", "--answer-layout", "no_movement", status=3)
    assert (run["cause"], run["steps"]) == ("parse_failure", 0)


@pytest.mark.parametrize("head", ["query", "flow"])
def test_serve_gives_a_heads_chunk(tendon, peers, tmp_path, head):
    (frame := Image.open(FRAME)).save(png := tmp_path / "frame.png")
    wanted = tendon("model", "ask", "--image", png, "--head", head, "pick up the red block")
    request = {"image": np.array(frame), "instruction": "pick up the red block"}
    status, action = peers.serve("--head", head).act(request)
    assert status == 200 and len(wanted["actions"]) == 8
    np.testing.assert_array_equal(np.reshape(action, (-1, 7))[0], wanted["actions"][0])


def test_a_released_model_says_that_it_has_no_head(tendon, shared):
    model = next((shared / "released").rglob("*.gguf"))
    assert "no flow head" in tendon(*RUN, "--head", "flow", "--model", model, status=1)["error"]


def test_a_head_in_other_units_is_not_converted(tendon, tmp_path):
    checkpoint = shutil.copytree(ROOT / "models/demo-checkpoint", tmp_path / "checkpoint")
    config = json.loads((checkpoint / "config.json").read_text())
    config["action_heads"]["query"]["statistics"]["q99"][0] = 28
    (checkpoint / "config.json").write_text(json.dumps(config))
    refusal = tendon("model", "convert", checkpoint, "--out", tmp_path / "mm.gguf", status=1)
    assert "query head's statistics are not steps in metres" in refusal["error"]


def test_calibration_lowers_the_action_error_on_unseen_frames(tendon, tmp_path):
    def convert(name, *options):
        out = tmp_path / f"{name}.gguf"
        tendon("model", "convert", ROOT / "models/demo-checkpoint", "--out", out, *options)
        return out

    tendon("dataset", "record", seen := tmp_path / "seen", "--sim", "--episodes", 12)
    tendon("dataset", "label", seen)
    fine, plain = convert("fine", "--quant=F32"), convert("plain", "--quant=Q4_0")
    calibrated = convert("calibrated", "--quant=Q4_0", "--calibrate-on", seen)
    runs = [tendon("run", "--sim", "--seed", seed, status=None)["recording"] for seed in range(8)]

    def error(model):
        found = [tendon("model", "compare", fine, model, "--frames", run) for run in runs]
        print(model.stem, mean := np.mean([each["mean_mm"] for each in found]))
        return mean

    assert error(calibrated) < error(plain)
