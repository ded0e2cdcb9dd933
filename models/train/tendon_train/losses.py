"""The loss on an answer's tokens."""

import torch
from torch import Tensor

from .batches import GIVEN, TRANSLATION, WORD, Batch
from .labels import ACTION_BINS
from .vocabulary import EOS_ID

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
    # Spread over many bins, an action's token can lose to one stray word.
    is_action = (wanted >= first_action_id) & (wanted <= bins[-1]) & (roles != GIVEN)
    stray = -mean_where(
        log_odds[..., first_action_id : first_action_id + ACTION_BINS].logsumexp(-1), is_action
    )
    loss = 4 * (words + stray) + 0.5 * translations
    return {"loss": loss, "words": words, "translations": translations}


def token_errors(logits: Tensor, batch: Batch, first_action_id: int) -> Figures:
    """How the likeliest tokens differ from whole answers, each given the right ones before it."""
    wanted, roles, chosen = batch["tokens"][:, 2:], batch["roles"][:, 2:], logits.argmax(-1)

    def kind(tokens: Tensor) -> Tensor:
        is_action = (tokens >= first_action_id) & (tokens < first_action_id + ACTION_BINS)
        return is_action + 2 * (tokens == EOS_ID)

    bins = logits[..., first_action_id : first_action_id + ACTION_BINS].argmax(-1)
    misses = (bins + first_action_id - wanted)[roles == TRANSLATION].view(-1, 3)
    return {
        "token_mm": (misses * batch["mm_per_unit"] * 2 / (ACTION_BINS - 1)).norm(dim=-1).mean(),
        "broken": ((kind(chosen) != kind(wanted)) & (roles != GIVEN)).any(1).float().mean(),
        "wrong_words": mean_where(chosen != wanted, (roles == WORD) & (kind(wanted) == 0)),
    }
