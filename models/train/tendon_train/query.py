"""Adding a `query` head. The backbone is never loaded: Tendon has computed its features."""

import shutil
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from . import checkpoint, heads
from .batches import Batch
from .heads import QueryHead
from .losses import Figures
from .optimiser import Optimiser


class QueryLosses(nn.Module):
    def __init__(self, head: QueryHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, batch: Batch) -> Figures:
        chunk = self.head(batch["picture"], batch["plan"], batch["gripper"], batch["age"])
        figures = {"loss": functional.smooth_l1_loss(chunk, batch["chunk"], beta=0.05)}
        return figures if self.training else figures | heads.errors(chunk, batch)


class Query:
    peak_rate = 3e-3

    def __init__(self, base: Path, sample: Batch) -> None:
        self._base = base
        self._head = QueryHead(*sample["picture"].shape[1:])
        self.model: nn.Module = QueryLosses(self._head)

    def begin(self, batches: Any, steps: int) -> None:
        self._optimiser = Optimiser(self.model)

    def shape(self, batch: Batch, step: int) -> Batch:
        return batch

    def update(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self._optimiser.step(rate)

    def optimiser_state(self) -> dict[str, Any]:
        return self._optimiser.state()

    def restore_optimiser(self, state: dict[str, Any]) -> None:
        self._optimiser.restore(state)

    def export(self, folder: Path, config: dict[str, Any]) -> None:
        """The base as it is, with its own card and its other head."""
        checkpoint.copy(self._base, folder, shutil.ignore_patterns(".*"))
        statistics = config["norm_stats"]["tendon"]["action"]
        heads.add_to(folder, "query", self._head.state_dict(), statistics)
