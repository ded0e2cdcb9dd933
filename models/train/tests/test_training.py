"""The trainer, from the simulator's frames to a checkpoint that transformers runs."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tendon_train import actions, examples, simulator, wording
from tendon_train.evaluation import evaluate
from tendon_train.export import export
from tendon_train.learner import Learner
from tendon_train.optimiser import Optimiser
from tendon_train.policy import Policy
from tendon_train.sizes import PATCHES
from tendon_train.training import Settings, learn_vocabulary, train
from tendon_train.vocabulary import FIRST_ACTION_ID, NEWLINE_ID, PAD_ID

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tokenizer(sampler):
    return learn_vocabulary(sampler)


@pytest.fixture(scope="module")
def batch(sampler, tokenizer):
    rng = np.random.default_rng(0)
    with simulator.start(sampler, "draw", "--stream=0") as source:
        frames = [examples.build(*source.read(), tokenizer, rng) for _ in range(2)]
    rows = {key: torch.from_numpy(np.stack([f[key] for f in frames])) for key in frames[0]}
    return rows | {key: rows[key][:, 0] for key in ("tokens", "roles", "geometry")}


def test_actions_use_the_ids_of_emma_x():
    ids = [31843, 31752, 31957, 31836, 31905, 31811, 31744]
    action = [0.006277766, 0.038427056, -0.015051285, 0.023489106, -0.02958478, 0.096641173, 1]
    assert actions.encode(action, 32000) == ids
    assert actions.decode(ids, 32000) == pytest.approx([*action[:6], 0.996078431], abs=1e-8)
    assert actions.encode([9, -9, 0, 0, 0, 0, 0], 32000)[::6] == [31744, 31872]


def test_a_movement_is_worded_as_in_emma_x():
    assert wording.movement([0.022, -0.032, -0.142], [0.035, -0.157, 0], True) == (
        "move forward 22 steps; move right 32 steps; move downward 142 steps; roll upward 2 steps; "
        "pitch downward 9 steps; yaw clockwise 0 steps; open gripper;"
    )


def test_the_tokenizer_is_laid_out_like_llamas_and_spells_anything(tokenizer):
    assert (tokenizer.token_to_id("<PAD>"), tokenizer.token_to_id("<0x0A>")) == (PAD_ID, NEWLINE_ID)
    assert all(len(tokenizer.id_to_token(i)) == 1 for i in range(FIRST_ACTION_ID, PAD_ID))
    assert tokenizer.encode("12 red;\n").tokens == ["<s>", "▁", "1", "2", "▁red", ";", "<0x0A>"]
    text = "Räume den Würfel weg, ロボット!"
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


def test_the_optimiser_fits_a_batch(batch):
    torch.manual_seed(0)
    model = Learner()
    optimiser = Optimiser(model, CPU)
    optimiser.rate.fill_(1e-3)
    losses = []
    for _ in range(40):
        model.zero_grad()
        loss = model(batch)["loss"]
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.5 * losses[0]


@torch.no_grad()
def test_transformers_gives_the_trainers_logits_from_an_export(batch, tokenizer, tmp_path):
    torch.manual_seed(0)
    model = Learner()
    for weight in model.parameters():
        weight.copy_(weight.bfloat16())
    export(model, tokenizer, tmp_path)
    tokens, language = batch["tokens"].long(), model.language
    ours = language(model.vision(batch["pixels"]), tokens) @ language.outputs().T
    policy = Policy(tmp_path, CPU)
    rows = torch.stack(policy.embed(batch["pixels"], tokens.tolist()))
    theirs = policy.llama(inputs_embeds=rows).logits[:, 1 + PATCHES :]
    # The action rows are sums, which the export rounds to bf16.
    torch.testing.assert_close(theirs, ours, atol=5e-3, rtol=0)


def test_a_second_run_resumes_the_first_on_new_scenes(sampler, tmp_path):
    settings = Settings(sampler, tmp_path / "state.pt", tmp_path / "out", 1e-9, 2, 64, 1, CPU)
    train(settings)
    first = torch.load(settings.state)
    train(replace(settings, minutes=first["progress"]["seconds"] / 60 + 1e-9))
    second = torch.load(settings.state)
    assert [state["progress"]["steps"] for state in (first, second)] == [1, 2]
    assert second["progress"]["next_stream"] > first["progress"]["next_stream"]
    assert second["optimiser"]["adam"][0]["step"] == 2
    assert (settings.out / "model.safetensors").is_file()


def test_an_untrained_model_fails_its_trials_by_name(sampler, tokenizer, tmp_path):
    torch.manual_seed(0)
    export(Learner(), tokenizer, tmp_path)
    trials = evaluate(Policy(tmp_path, CPU), sampler, first_seed=7, count=2)
    assert [(t.seed, t.outcome) for t in trials] == [(7, "parse_failure"), (8, "parse_failure")]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["train", "--sampler", "missing"], "cargo build"),
        (["train", "--minutes", "nan"], "above 0"),
        (["evaluate", "--checkpoint", "missing"], "run `train` first"),
    ],
)
def test_bad_arguments_name_the_remedy(arguments, remedy):
    command = [sys.executable, "-m", "tendon_train", *arguments]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 2 and remedy in result.stderr
