"""Adding a `query` head. The backbone is never loaded: Tendon has computed its features."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from . import checkpoint, heads
from .batches import Batch
from .heads import QueryHead
from .losses import Figures
from .optimiser import Optimised, Optimiser

# The head is asked again at each frame, so mostly a chunk's first actions are played. Each counts
# this much of the one before it.
_LATER_WEIGHT = 0.6


class QueryLosses(nn.Module):
    def __init__(self, head: QueryHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, batch: Batch) -> Figures:
        chunk = self.head(batch["picture"], batch["plan"], batch["gripper"], batch["age"])
        misses = functional.smooth_l1_loss(chunk, batch["chunk"], reduction="none", beta=0.05)
        weights = _LATER_WEIGHT ** torch.arange(chunk.shape[1], device=chunk.device)
        figures = {"loss": (misses.mean((0, 2)) * weights).sum() / weights.sum()}
        return figures if self.training else figures | heads.errors(chunk, batch)


class Query(Optimised):
    peak_rate = 3e-3

    def __init__(self, base: Path, sample: Batch) -> None:
        self._base = base
        self._head = QueryHead(*sample["picture"].shape[1:])
        self.model: nn.Module = QueryLosses(self._head)

    def start_from_base(self) -> None:
        """Goes on from the base's own head, if it has one."""
        if (earlier := self._base / "query_head.safetensors").is_file():
            self._head.load_state_dict(load_file(earlier))

    def begin(self, batches: Any, steps: int) -> None:
        self._optimiser = Optimiser(self.model)

    def shape(self, batch: Batch, step: int) -> Batch:
        return batch

    def export(self, folder: Path, config: dict[str, Any]) -> None:
        """The base as it is, with its own card and its other head."""
        checkpoint.copy(self._base, folder, shutil.ignore_patterns(".*"))
        statistics = config["norm_stats"]["tendon"]["action"]
        heads.add_to(folder, "query", self._head.state_dict(), statistics)
