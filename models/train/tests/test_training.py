"""The trainer, from a labelled dataset to a checkpoint that transformers and Tendon run."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import random_checkpoint
import torch
from model_fixtures import DEMO_CHECKPOINT, ROOT, shared, tendon
from model_reference import Reference
from PIL import Image
from safetensors.torch import load_file
from tendon_train import checkpoint, labels, training
from tendon_train.batches import GIVEN, UNTAUGHT, Batches, Mix
from tendon_train.features import backbone_mark
from tendon_train.files import Refusal
from tendon_train.flow import Flow
from tendon_train.frames import squeezed
from tendon_train.scratch import Scratch, learn_vocabulary
from tendon_train.training import Settings, train
from tendon_train.vocabulary import FIRST_ACTION_ID, NEWLINE_ID, PAD_ID
from tokenizers import Tokenizer

TRAINER = ROOT / "models/train"


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """These models are too small to gain from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "dataset"
    tendon("dataset", "record", folder, "--sim", "--episodes", 12, "--pictures", 3)
    tendon("dataset", "label", folder, "--scale-of", ROOT / "models/demo.gguf")
    tendon("dataset", "vqa", folder)
    return folder


@pytest.fixture(scope="module")
def corpus(dataset):
    return labels.read([dataset], reasoning=True, questions=False)


@pytest.fixture(scope="module")
def tokenizer(corpus):
    return learn_vocabulary(corpus)


@pytest.fixture
def settings(dataset, tmp_path):
    return Settings([dataset], tmp_path / "out", None, 6, 2, None, 4, 0.0, "emma-x", 1, True)


def test_the_tokenizer_is_laid_out_like_llamas_and_spells_anything(tokenizer):
    assert (tokenizer.token_to_id("<PAD>"), tokenizer.token_to_id("<0x0A>")) == (PAD_ID, NEWLINE_ID)
    assert all(len(tokenizer.id_to_token(i)) == 1 for i in range(FIRST_ACTION_ID, PAD_ID))
    assert tokenizer.encode("12 red;\n").tokens == ["<s>", "▁", "1", "2", "▁red", ";", "<0x0A>"]
    text = "Räume den Würfel weg, ロボット!"
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


def test_of_another_examples_answer_only_the_form_is_taught(corpus, tokenizer):
    batches, rng = Batches(corpus, tokenizer, 160, Mix(60, 0, 1)), np.random.default_rng(0)
    whole = 0
    for example in corpus.demonstrations[:30] * 2:
        tokens, roles = map(np.array, batches._text(example, rng))
        answer, is_taught = tokens[roles != GIVEN][:-8], roles[roles != GIVEN][:-8] != UNTAUGHT
        decided = np.flatnonzero(is_taught & ~batches._form.fixed(answer.tolist()))
        assert example.answer.startswith(
            tokenizer.decode(answer[: decided.max(initial=0)].tolist())
        )
        whole += is_taught.all()
    assert 20 < whole < 50
    tokens, roles = map(np.array, batches._text(batches._garbled(example, rng), rng))
    taught = tokenizer.decode(tokens[(roles != GIVEN) & (roles != UNTAUGHT)].tolist())
    assert "POLICIES:" in taught and len(taught) < 0.9 * len(example.answer)


def test_the_optimiser_fits_a_batch(corpus, tokenizer):
    torch.manual_seed(0)
    recipe, batches = Scratch(corpus, tokenizer), Batches(corpus, tokenizer, 160, Mix(2, 0, 1))
    recipe.begin(batches, 0)
    batch, losses = batches[0], []
    for _ in range(40):
        recipe.model.zero_grad()
        loss = recipe.model(batch)["loss"]
        loss.backward()
        recipe.update(1e-3)
        losses.append(loss.item())
    assert losses[-1] < 0.5 * losses[0]


@torch.no_grad()
def test_transformers_gives_the_trainers_logits_from_an_export(corpus, tokenizer, tmp_path):
    torch.manual_seed(0)
    recipe, batch = Scratch(corpus, tokenizer), Batches(corpus, tokenizer, 160, Mix(2, 0, 1))[0]
    for weight in recipe.model.parameters():
        weight.copy_(weight.bfloat16())
    recipe.export(tmp_path / "out", {})
    vision, language = recipe.model.vision, recipe.model.language
    ours = language(vision(batch["pixels"]), batch["tokens"]) @ language.outputs().T
    hub = checkpoint.load(tmp_path / "out", torch.float32)
    # The action rows are sums, which the export rounds to bf16.
    torch.testing.assert_close(
        hub.logits(batch["pixels"], batch["tokens"]), ours, atol=5e-3, rtol=0
    )


def test_an_interrupted_run_resumes_to_the_same_weights(settings, tmp_path, monkeypatch):
    train(settings)
    again, update, calls = replace(settings, out=tmp_path / "again"), Scratch.update, []

    def interrupt_once(self, rate):
        calls.append(rate)
        if len(calls) == 5:
            raise KeyboardInterrupt
        update(self, rate)

    monkeypatch.setattr(training, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(Scratch, "update", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(again)
    assert not again.out.exists()
    with pytest.raises(Refusal, match="other data or options"):
        train(replace(again, batch=3))
    train(again)
    assert len(calls) == 7
    first, second = (load_file(each.out / "model.safetensors") for each in (settings, again))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_a_model_without_reasoning_converts_as_openvla(settings, tmp_path):
    train(replace(settings, format="openvla"))
    converted = tendon("model", "convert", settings.out, "--out", tmp_path / "plain.gguf")
    assert converted["prompt_format"] == "openvla"


def test_lora_runs_in_two_processes_and_its_result_converts_and_runs(dataset, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    options = ["--base", DEMO_CHECKPOINT, "--steps=10", "--batch=4", "--rate=5e-4", "--cpu"]
    command = [*launch, "-m", "tendon_train", dataset, "--out", tmp_path / "tuned", *options]
    done = subprocess.run(command, cwd=TRAINER, capture_output=True, text=True)
    assert done.returncode == 0 and "in 2 processes" in done.stdout, done.stderr
    old, new = (load_file(f / "model.safetensors") for f in (DEMO_CHECKPOINT, tmp_path / "tuned"))
    assert not torch.equal(old["projector.fc1.weight"], new["projector.fc1.weight"])
    model = tmp_path / "tuned.gguf"
    tendon("model", "convert", tmp_path / "tuned", "--out", model, "--quant", "Q8_0")
    assert tendon("run", "--sim", "--model", model, "--no-record")["outcome"] == "success"


def test_a_question_that_is_mixed_in_is_learnt(dataset, settings, tmp_path):
    own = shutil.copytree(dataset, tmp_path / "own")
    for path in own.glob("episodes/*/questions.json"):
        fields = json.loads(path.read_text())
        fields["pairs"] = [pair for pair in fields["pairs"] if pair["kind"] == "constraint"]
        path.write_text(json.dumps(fields))
    lesson = {"questions": 0.9, "steps": 200, "batch": 4, "rank": 32, "rate": 5e-3}
    train(replace(settings, datasets=[own], base=DEMO_CHECKPOINT, **lesson))
    tendon("model", "convert", settings.out, "--out", tmp_path / "tuned.gguf", "--quant", "Q8_0")
    score = tendon("model", "quiz", own, "--model", tmp_path / "tuned.gguf")["kinds"]["constraint"]
    assert score["right"] > score["commonest"], score


def test_the_flow_loss_leaves_the_backbone_unchanged(corpus):
    recipe = Flow(DEMO_CHECKPOINT, 4, torch.float32)
    batches = Batches(corpus, recipe.tokenizer, 160, Mix(8, 0, 1))
    recipe.begin(batches, 1)
    model, batch = recipe.model, batches[0]
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    model.flow_loss(model.states(batch), batch).backward()
    recipe.update(1e-2)
    changed = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert {name.split(".")[0] for name in changed} == {"gap", "head"}
    model(batch)["loss"].backward()
    assert any(weight.grad is not None for weight in model.text.parameters())


def test_both_heads_are_added_to_a_model_that_has_none(dataset, settings, tmp_path, capsys):
    bare = shutil.copytree(
        DEMO_CHECKPOINT, tmp_path / "bare", ignore=shutil.ignore_patterns("*_head.*")
    )
    config = json.loads((bare / "config.json").read_text())
    del config["action_heads"]
    (bare / "config.json").write_text(json.dumps(config))
    own, flow = shutil.copytree(dataset, tmp_path / "own"), tmp_path / "flow"
    settings = replace(settings, datasets=[own], rate=1e-5)
    train(replace(settings, base=bare, head="flow", out=flow))
    query = replace(settings, base=flow, head="query")
    with pytest.raises(Refusal, match="has no features"):
        train(query)
    tendon("model", "convert", flow, "--out", model := tmp_path / "model.gguf", "--quant", "Q8_0")
    tendon("dataset", "features", own, "--model", model)
    with pytest.raises(Refusal, match="another model's"):
        train(replace(query, base=bare))
    train(query)
    assert "Held out" in capsys.readouterr().out
    tendon("model", "convert", settings.out, "--out", model, "--quant", "Q8_0")
    assert tendon("model", "inspect", model)["heads"] == ["tokens", "flow", "query"]


def test_rare_words_change_nothing_that_a_plain_instruction_meets(dataset, settings, tmp_path):
    own, plain = shutil.copytree(dataset, tmp_path / "own"), "fetch my toy"

    def teach(odd):
        for index, path in enumerate(sorted(own.glob("*/*/episode.json"))):
            words = {"instruction": odd if index < 3 else plain}
            path.write_text(json.dumps(json.loads(path.read_text()) | words))
        tendon("dataset", "label", own, "--scale-of", ROOT / "models/demo.gguf")
        train(replace(settings, datasets=[own], base=DEMO_CHECKPOINT, rare_words=True))

    with pytest.raises(Refusal, match="no rare word"):
        teach(plain)
    # Besides a new letter, it has tokens of the plain one, of the prompt and of the answers.
    teach(f"{plain} block]q")
    before, after = (load_file(checkpoint.shards(f)[0]) for f in (DEMO_CHECKPOINT, settings.out))
    (name,) = [name for name in before if not before[name].equal(after[name])]
    changed = (before[name] != after[name]).any(1).nonzero().flatten().tolist()
    assert changed == [Tokenizer.from_file(str(settings.out / "tokenizer.json")).token_to_id("q")]
    assert (settings.out / "query_head.safetensors").is_file()
    # Or features that were computed before would pass for this model's.
    assert backbone_mark(settings.out) != backbone_mark(DEMO_CHECKPOINT)


@torch.no_grad()
def test_a_checkpoint_in_openvlas_layout_is_read_as_timm_reads_it(corpus, tmp_path):
    random_checkpoint.write(shared("model/openvla-7b"), tmp_path, small=True)
    pixels, reference = squeezed(corpus.demonstrations[0], 224).copy(), Reference(tmp_path)
    prompt, answer = reference.prompt("emma-x", "go", (9, 9)), [5195, 31800, 2]
    theirs = reference.logits(reference.see(pixels)["projector"], prompt, answer)
    tokens = torch.tensor([prompt + answer[:-1]])
    ours = checkpoint.load(tmp_path, torch.float32).logits(torch.from_numpy(pixels)[None], tokens)
    torch.testing.assert_close(ours[0, -3:], theirs, atol=1e-3, rtol=0)


def test_lora_of_such_a_checkpoint_changes_its_linear_layers_and_converts(
    settings, corpus, tmp_path
):
    base = tmp_path / "base"
    random_checkpoint.write(shared("model/openvla-7b"), base, small=True)
    train(replace(settings, base=base, steps=2, batch=1, rate=0.01))
    for shard in checkpoint.shards(base):
        old, new = load_file(shard), load_file(settings.out / shard.name)
        assert old.keys() == new.keys()
        for name in old:
            is_changed = not torch.equal(old[name], new[name])
            if name.endswith(("q_proj.weight", "blocks.0.mlp.fc1.weight", "projector.fc3.weight")):
                assert is_changed, name
            elif "norm" in name or "embed" in name:
                assert not is_changed, name
    model, frame = tmp_path / "tuned.gguf", tmp_path / "frame.png"
    card = tendon("model", "convert", settings.out, "--out", model)
    assert (card["unnorm_key"], card["gripper_point"]) == ("tendon", "marker")
    Image.fromarray(np.array(squeezed(corpus.demonstrations[0], 224))).save(frame)
    assert tendon("model", "ask", "go", "--image", frame, "--model", model)["tokens"]


def test_datasets_on_different_scales_are_refused(dataset, tmp_path):
    other = shutil.copytree(dataset, tmp_path / "other")
    path = next(other.glob("episodes/*/labels.json"))
    fields = json.loads(path.read_text())
    fields["statistics"]["q99"][0] *= 2
    path.write_text(json.dumps(fields))
    with pytest.raises(Refusal, match="--scale-of"):
        labels.read([dataset, other], reasoning=True, questions=False)


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"datasets": [TRAINER]}, "not a dataset"),
        ({"base": TRAINER}, "not a checkpoint"),
        ({"out": TRAINER}, "name a new folder"),
    ],
)
def test_bad_input_names_the_remedy(settings, change, remedy):
    with pytest.raises(Refusal, match=remedy):
        train(replace(settings, **change))


def test_a_saved_run_is_not_passed_off_as_another(dataset, settings, tmp_path, capsys):
    own = shutil.copytree(dataset, tmp_path / "own")
    settings = replace(settings, datasets=[own], steps=1, base=DEMO_CHECKPOINT)
    train(settings)
    shutil.rmtree(settings.out)
    with pytest.raises(Refusal, match="other --steps or --rate"):
        train(replace(settings, rate=0.1))
    path = next(own.glob("episodes/*/episode.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"instruction": "wave"}))
    assert len(labels.read([own], reasoning=True, questions=False).demonstrations) < 36
    assert "changed since it was labelled" in capsys.readouterr().err
    tendon("dataset", "label", own, "--scale-of", ROOT / "models/demo.gguf")
    with pytest.raises(Refusal, match="other data"):
        train(settings)
