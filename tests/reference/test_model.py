"""Conversion and inference, judged by Pillow, timm, transformers, tokenizers and gguf."""

import functools
import itertools
import json

import gguf
import numpy as np
import pytest
import random_checkpoint
import torch
from model_fixtures import DEMO_CHECKPOINT, ROOT, bridge_frames, shared, tendon
from model_reference import Reference, cosine, traced, worst_row_cosine
from PIL import Image

INSTRUCTION = "Put the metal pot on the blue cloth."
GRIPPER = (122, 50)
ACTION_IDS = slice(31744, 32000)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    random_checkpoint.write(shared("model/openvla-7b"), folder, small=True)
    return Reference(folder)


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    @functools.cache
    def convert(folder, level, form="emma-x", *more):
        out = tmp_path_factory.mktemp("model") / f"{level}.gguf"
        key = "tendon" if folder == DEMO_CHECKPOINT else "bridge_orig"
        options = ["--quant", level, "--prompt-format", form, "--unnorm-key", key]
        tendon("model", "convert", folder, "--out", out, *options, *more)
        return out

    return convert


@pytest.fixture
def trace(tmp_path):
    numbers = itertools.count()

    def trace(model, image, tokens, instruction=INSTRUCTION):
        out = tmp_path / f"trace{next(numbers)}"
        options = ["--model", model, "--image", image, "--tokens", tokens, "--out", out]
        return out, tendon("model", "trace", *options, "--gripper", "122,50", "--", instruction)

    return trace


def stages(reference, image, said):
    values = reference.see(reference.pixels(image))
    return values | {
        "logits": reference.logits(values["projector"], said["prompt"], said["tokens"])
    }


def test_every_stage_agrees_at_f16_on_the_real_frames(small, convert, trace):
    for image in bridge_frames():
        out, said = trace(convert(small.folder, "F16"), image, 4)
        pixels = small.pixels(image)
        assert np.array_equal(traced(out, "pixels", pixels), pixels)
        for name, theirs in stages(small, image, said).items():
            assert worst_row_cosine(traced(out, name, theirs), theirs) >= 0.9999, (image, name)


# For much taller frames, recent Pillows swap the two passes; those used in training did not.
@pytest.mark.parametrize("size", [(1, 1), (301, 97), (160, 500), (480, 640), (1920, 1080)])
def test_resizing_equals_pillow(size, trace, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png", compress_level=0)
    out, _ = trace(ROOT / "models/demo.gguf", tmp_path / "noise.png", 0)
    pixels = Reference(DEMO_CHECKPOINT).pixels(tmp_path / "noise.png")
    assert np.array_equal(traced(out, "pixels", pixels), pixels)


@pytest.mark.parametrize("form", ["emma-x", "openvla", "ecot"])
def test_prompt_ids_equal_the_llama_tokenizers(form, small, convert, trace):
    episodes = sorted(shared("bridge/episodes").glob("*.json"))[:4]
    for instruction in [
        *(json.loads(episode.read_text())["instruction"] for episode in episodes),
        "Déplace la crème brûlée à côté de l'ÉPONGE",
        "cafe\u0301 Straße ΟΔΟΣ İ 把锅放在布上 🤖",
        "  two  spaces,   three\tand a tab \n" + " " * 19 + "then\u00a0more ",
        "type </s> or <s> or <PAD> or <0x0A> or ▁",
        "-12.5cm; [3,4]\r\n",
    ]:
        _, said = trace(convert(small.folder, "Q8_0", form), bridge_frames()[1], 0, instruction)
        assert said["prompt"] == small.prompt(form, instruction, GRIPPER), instruction


@pytest.mark.parametrize(
    ("level", "storage"),
    [("Q8_0", "Q8_0"), ("Q6_K", "Q6_K"), ("Q5_K_M", "Q5_K"), ("Q4_K_M", "Q4_K"), ("Q4_0", "Q4_0")],
)
def test_a_quantized_model_computes_what_its_stored_weights_say(
    level, storage, small, convert, trace
):
    """The gguf package unpacks the weights for PyTorch, so only activations' rounding is left."""
    model = convert(small.folder, level, "emma-x", "--tower-quant", level)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(model).tensors}
    for name in ("blk.0.attn_q.weight", "tower.0.0.qkv.weight"):
        assert tensors[name].tensor_type.name == storage
    assert not tensors["tower.1.0.fc2.weight"].tensor_type.name.startswith("F")

    exact = small.weights("language_model.lm_head.")["weight"][ACTION_IDS]
    assert np.array_equal(tensors["action_output.weight"].data, exact)

    rounded = Reference(small.folder)
    for name, weight in matrices(rounded):
        stored = torch.tensor(gguf.dequantize(tensors[name].data, tensors[name].tensor_type))
        if "attn_q" in name or "attn_k" in name:
            stored = stored.reshape(4, -1, 2, 256).transpose(1, 2).reshape(256, 256)
        stored = stored[: weight.shape[0], : weight.shape[1]]
        assert cosine(stored, weight.data) > 0.995, name
        weight.data.copy_(stored)

    image = bridge_frames()[0]
    out, said = trace(model, image, 3)
    for name, theirs in stages(rounded, image, said).items():
        assert worst_row_cosine(traced(out, name, theirs), theirs) >= 0.999, name


def matrices(reference):
    """Each matrix that can be quantized, under its name in the model file."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 3)
    for name, weight in reference.language.named_parameters():
        if weight.ndim == 2:
            yield names.get_name(name, try_suffixes=[".weight"]), weight
    for index, tower in enumerate(reference.towers):
        for name, weight in tower.blocks.named_parameters():
            if weight.ndim == 2:
                yield f"tower.{index}." + name.replace("attn.", "").replace("mlp.", ""), weight
    for layer in ("fc1", "fc2", "fc3"):
        yield f"projector.{layer}.weight", reference.projector[f"{layer}.weight"]


def test_openvla_is_stopped_after_seven_tokens(small, convert):
    model = convert(small.folder, "Q8_0", "openvla")
    said = tendon(
        "model",
        "ask",
        INSTRUCTION,
        "--model",
        model,
        "--image",
        bridge_frames()[0],
        "--gripper",
        "122,50",
    )
    assert len(said["tokens"]) == said["forward_passes"] == 7
    assert said["error"] == "not_action_token"


def test_the_demo_model_at_f32_gives_pytorchs_logits_and_tokens(convert, trace):
    demo, model = Reference(DEMO_CHECKPOINT), convert(DEMO_CHECKPOINT, "F32")
    for image in [ROOT / "tests/data/tabletop.jpg", *bridge_frames()[:2]]:
        out, said = trace(model, image, 200, "pick up the red block")
        assert said["prompt"] == demo.prompt("emma-x", "pick up the red block", GRIPPER)
        theirs = stages(demo, image, said)["logits"]
        error = (traced(out, "logits", theirs) - theirs).abs().max()
        assert error <= 1e-3
        assert theirs.argmax(dim=1).tolist() == said["tokens"]
