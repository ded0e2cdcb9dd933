"""The loss on an answer's tokens."""

import torch
from torch import Tensor

from .batches import TRANSLATION, WORD
from .labels import ACTION_BINS

Figures = dict[str, Tensor]

# A near miss of a translation's bin is nearly right. Five bins are about 1.3 mm.
_TARGET_SPREAD_BINS = 5.0


def mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def token_losses(logits: Tensor, wanted: Tensor, roles: Tensor, first_action_id: int) -> Figures:
    log_odds = logits.float().log_softmax(-1)
    exact = -log_odds.gather(-1, wanted[..., None])[..., 0]
    bins = torch.arange(first_action_id, first_action_id + ACTION_BINS, device=logits.device)
    spread = (-0.5 * ((bins - wanted[..., None]) / _TARGET_SPREAD_BINS) ** 2).softmax(-1)
    near = -(spread * log_odds[..., first_action_id : first_action_id + ACTION_BINS]).sum(-1)
    words, translations = mean_where(exact, roles == WORD), mean_where(near, roles == TRANSLATION)
    return {"loss": 4 * words + 0.5 * translations, "words": words, "translations": translations}
