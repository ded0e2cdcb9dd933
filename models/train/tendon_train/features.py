"""Batches of what `tendon dataset features` computed: frames' rows, each with an earlier plan."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.utils.data import Dataset

from . import checkpoint
from .batches import Batch, Mix, chunk_targets
from .files import Refusal
from .heads import OLDEST_PLAN
from .labels import Corpus, Example

_VERSION = "1"
# A detector's pixel is off by about this much.
_PIXEL_NOISE = 0.7
_MARKED_ROWS = {
    "projector.fc3.weight": slice(8),
    "language_model.lm_head.weight": slice(8),
    "language_model.model.embed_tokens.weight": slice(None),
}


def backbone_mark(folder: Path) -> str:
    """Tells one training of a checkpoint from another, as `tendon model convert` does."""
    mark = 0
    for name, marked in _MARKED_ROWS.items():
        for shard in checkpoint.shards(folder):
            with safe_open(shard, "pt") as tensors:
                if name in tensors.keys():  # noqa: SIM118
                    rows = tensors.get_slice(name)[marked].contiguous()
                    mark = zlib.crc32(rows.view(torch.uint8).numpy().tobytes(), mark)
    return f"{mark:08x}"


class FeatureBatches(Dataset[Batch]):
    def __init__(self, corpus: Corpus, base: Path, mix: Mix) -> None:
        self._mix, self._corpus = mix, corpus
        by_episode = defaultdict[str, dict[int, Example]](dict)
        for example in corpus.demonstrations:
            by_episode[example.pictures][example.step] = example
        # Each frame's example and rows, and the plans that it may meet, with their ages.
        self.frames: list[tuple[Example, Tensor, list[tuple[Tensor, int]]]] = []
        mark = backbone_mark(base)
        for pictures, examples in by_episode.items():
            stored = _read(Path(pictures).parent, mark)
            steps = stored["steps"].tolist()
            plans = [(stored["plans"][i], at) for i, at in enumerate(steps) if stored["is_good"][i]]
            for step, rows in zip(steps, stored["pictures"], strict=True):
                met = [(plan, step - at) for plan, at in plans if 0 <= step - at <= OLDEST_PLAN]
                if met and step in examples:
                    self.frames.append((examples[step], rows, met))
        if not self.frames:
            raise Refusal(f"every plan of {base} for these frames is broken; fine-tune it first")

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._mix.seed, self._mix.rank, step])
        chosen = [self.frames[i] for i in rng.integers(len(self.frames), size=self._mix.size)]
        plans = [met[rng.integers(len(met))] for _, _, met in chosen]
        examples = [example for example, _, _ in chosen]
        noise = rng.normal(0, _PIXEL_NOISE * self._mix.is_varied, (len(chosen), 2))
        return chunk_targets(examples, self._corpus) | {
            "picture": torch.stack([rows for _, rows, _ in chosen]).float(),
            "plan": torch.stack([plan for plan, _ in plans]).float(),
            "age": torch.tensor([age for _, age in plans]).float(),
            "gripper": torch.tensor(noise + [example.gripper for example in examples]).float(),
        }


def _read(episode: Path, mark: str) -> dict[str, Tensor]:
    remedy = f"convert the base, and run `tendon dataset features {episode.parents[1]} --model` it"
    if not (episode / "features.safetensors").is_file():
        raise Refusal(f"{episode} has no features; {remedy}")
    checksum = zlib.crc32((episode / "labels.json").read_bytes())
    with safe_open(episode / "features.safetensors", "pt") as tensors:
        origin = tensors.metadata()
        if (origin["version"], origin["backbone"]) != (_VERSION, mark):
            raise Refusal(f"the features of {episode} are another model's; {remedy}")
        if int(origin["labels"]) != checksum:
            raise Refusal(f"{episode} has been labelled again since its features; {remedy}")
        return {name: tensors.get_tensor(name) for name in tensors.keys()}  # noqa: SIM118
