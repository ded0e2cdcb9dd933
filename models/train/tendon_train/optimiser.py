"""Muon for the hidden matrices and AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def fast_type(device: torch.device) -> torch.dtype:
    """A processor without bf16 instructions would emulate them, many times slower."""
    has_bf16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bf16 else torch.float32


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.to(fast_type(x.device)).contiguous()
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Optimiser:
    def __init__(self, model: nn.Module, longest_gradient: float = 1.0) -> None:
        self._model, self._longest_gradient = model, longest_gradient
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: list[Tensor] = []
        for name, weight in model.named_parameters():
            is_hidden_matrix = weight.ndim >= 2 and name.endswith("weight") and "_head" not in name
            (by_shape[weight.shape] if is_hidden_matrix else others).append(weight)
        # Matrices of one shape are updated as a batch, which saves hundreds of small kernels.
        self._groups = list(by_shape.values())
        self._momenta = [torch.zeros_like(torch.stack(group)) for group in self._groups]
        self._adam = torch.optim.AdamW(others, 0, (0.9, 0.98), weight_decay=0.01, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._model.parameters(), self._longest_gradient)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            if all(weight.grad is None for weight in group):
                continue
            gradients = torch.stack(
                [torch.zeros_like(w) if w.grad is None else w.grad for w in group]
            )
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            directions = gradients.lerp(momentum, _MOMENTUM).flatten(2)
            # Scaled to the size of an AdamW update, so that one rate serves both.
            scale = 0.2 * max(directions.shape[1:]) ** 0.5
            updates = scale * _orthogonalise(directions).reshape(gradients.shape)
            updates = rate * (updates + _WEIGHT_DECAY * torch.stack(group))
            for weight, update in zip(group, updates, strict=True):
                weight.sub_(update)

    def state(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adam": self._adam.state_dict()["state"]}

    def restore(self, state: dict[str, Any]) -> None:
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
        self._adam.load_state_dict({**self._adam.state_dict(), "state": state["adam"]})


class Optimised:
    """The part of a recipe whose weights all move by one `Optimiser`."""

    _optimiser: Optimiser

    def update(self, rate: float) -> None:
        self._optimiser.step(rate)

    def optimiser_state(self) -> dict[str, Any]:
        return self._optimiser.state()

    def restore_optimiser(self, state: dict[str, Any]) -> None:
        self._optimiser.restore(state)
