"""Any checkpoint in the layout of Emma-X's hub repository, as a module whose names are its own."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors.torch import load_file
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

from .files import Refusal
from .sizes import TowerSize, VisionSize
from .vision import TOWER_NAMES, Vision

_NEEDED = ("config.json", "preprocessor_config.json", "tokenizer.json")


class HubModel(Vision):
    def __init__(self, size: VisionSize, text_config: dict[str, Any]) -> None:
        super().__init__(size)
        self.image_side = size.image_side
        # The hub's config leaves out the value that Emma-X was trained with.
        fields: dict[str, Any] = {"rms_norm_eps": 1e-5} | text_config
        self.language_model = LlamaForCausalLM(LlamaConfig(**fields))

    def rows(self, pixels: Tensor, tokens: Tensor) -> Tensor:
        """The language model's input: BOS, the image and the other tokens."""
        text = self.language_model.get_input_embeddings()(tokens)
        return torch.cat([text[:, :1], self(pixels).to(text.dtype), text[:, 1:]], dim=1)

    def logits(self, pixels: Tensor, tokens: Tensor) -> Tensor:
        """The logits after each token but BOS."""
        rows, kept = self.rows(pixels, tokens), tokens.shape[1] - 1
        return self.language_model(inputs_embeds=rows, use_cache=False, logits_to_keep=kept).logits


def shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors"))


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def copy(base: Path, folder: Path, left_out: Callable[[str, list[str]], set[str]]) -> None:
    shutil.copytree(base, folder, ignore=left_out, copy_function=shutil.copyfile)
    folder.chmod(folder.stat().st_mode | 0o700)


def read_config(folder: Path) -> dict[str, Any]:
    if not shards(folder) or not all((folder / name).is_file() for name in _NEEDED):
        raise Refusal(
            f"{folder} is not a checkpoint; give a folder with safetensors and {', '.join(_NEEDED)}"
        )
    return read_json(folder / "config.json")


def load(folder: Path, dtype: torch.dtype) -> HubModel:
    config = read_config(folder)
    weights = {n: w.to(dtype) for shard in shards(folder) for n, w in load_file(shard).items()}
    try:
        size = _vision_size(weights, config, read_json(folder / "preprocessor_config.json"))
        with init_empty_weights():
            model = HubModel(size, config["text_config"])
        model.load_state_dict({name: weights[name] for name in model.state_dict()}, assign=True)
    except KeyError as missing:
        raise Refusal(f"{folder} lacks {missing}; download every file of it again") from None
    return model


def _vision_size(
    weights: dict[str, Tensor], config: dict[str, Any], preprocessor: dict[str, Any]
) -> VisionSize:
    towers = []
    for index, name in enumerate(TOWER_NAMES):
        prefix = f"vision_backbone.{name}."
        own = {n.removeprefix(prefix): w for n, w in weights.items() if n.startswith(prefix)}
        depth = sum(n.endswith("norm1.weight") for n in own)
        # The published towers have 16 heads, and their last block is never run.
        entry = {"heads": 16, "blocks_used": depth - 1} | config.get("towers", [{}, {}])[index]
        width, _, patch_side, _ = own["patch_embed.proj.weight"].shape
        sizes = (width, len(own["blocks.0.mlp.fc1.bias"]), entry["heads"], entry["blocks_used"])
        pixels = (tuple(preprocessor[key][index]) for key in ("means", "stds"))
        towers.append(TowerSize(*sizes, "reg_token" in own, *pixels))
    widths = tuple(len(weights[f"projector.fc{layer}.bias"]) for layer in (1, 2, 3))
    return VisionSize(config["image_sizes"][0], patch_side, tuple(towers), widths)
