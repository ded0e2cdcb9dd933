"""What the training loop needs of a way to train."""

from pathlib import Path
from typing import Any, Protocol

from torch import nn

from .batches import Batch


class Recipe(Protocol):
    # Takes a batch, and returns `loss` and figures to watch.
    model: nn.Module
    peak_rate: float

    def begin(self, batches: Any, steps: int) -> None:
        """Called once, with the model on its device."""

    def shape(self, batch: Batch, step: int) -> Batch:
        """What the model is given of a step's batch."""

    def update(self, rate: float) -> None:
        """Moves the weights along their gradients."""

    def optimiser_state(self) -> dict[str, Any]: ...

    def restore_optimiser(self, state: dict[str, Any]) -> None: ...

    def export(self, folder: Path, config: dict[str, Any]) -> None:
        """Writes a checkpoint in the hub's layout, with these further fields in its config."""
