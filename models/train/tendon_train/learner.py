"""The model with its losses.

Next-token loss alone takes very long to discover where things are. Two extra heads, dropped at
export, ask for that directly: one of every patch, one of every position in the answer.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .actions import BINS
from .examples import GIVEN, THINGS, TRANSLATION, UNIT_METRES, WORD
from .language import Language
from .pool import Batch
from .sizes import GRID, OPENING_LENGTH, WIDTH
from .vision import Vision
from .vocabulary import FIRST_ACTION_ID

# A near miss of a translation's bin is nearly right. Five bins are about 1.3 mm.
_TARGET_SPREAD_BINS = 5.0
# A patch answers for the things within this many patches of its centre.
_NEAR_PATCHES = 0.8
_GEOMETRY_VALUES = 15


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def _distance_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    wanted = wanted.expand_as(predicted)
    return functional.smooth_l1_loss(predicted, wanted, reduction="none", beta=0.02).mean(-1)


class Learner(nn.Module):
    patch_centres: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.vision = Vision()
        self.language = Language()
        self.patch_head = nn.Linear(WIDTH, THINGS * 6 + 2)
        self.geometry_head = nn.Linear(WIDTH, _GEOMETRY_VALUES)
        side = torch.arange(GRID) + 0.5
        centres = torch.cartesian_prod(side, side).flip(-1)
        self.register_buffer("patch_centres", centres, persistent=False)

    def look(self, batch: Batch) -> dict[str, Tensor]:
        """The patches' loss alone, which costs a small part of the whole."""
        image_rows = self.vision(batch["pixels"])
        with torch.autocast(image_rows.device.type, enabled=False):
            return {"loss": self._patch_loss(image_rows.float(), batch)}

    def aim(self, batch: Batch) -> dict[str, Tensor]:
        """Every loss, but on the answer's opening alone: where to go is the slow thing to learn."""
        return self.forward(batch | {k: batch[k][:, :OPENING_LENGTH] for k in ("tokens", "roles")})

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """`loss`, and figures to watch."""
        tokens, roles = batch["tokens"].long(), batch["roles"][:, 2:]
        image_rows = self.vision(batch["pixels"])
        states = self.language(image_rows, tokens[:, :-1])
        logits = functional.linear(states, self.language.outputs())
        words, translations = self._token_losses(logits, tokens[:, 2:], roles)
        with torch.autocast(states.device.type, enabled=False):
            patches = self._patch_loss(image_rows.float(), batch)
            predicted = self.geometry_head(states.float())
        wanted = batch["geometry"][:, None]
        geometry = _mean_where(_distance_loss(predicted, wanted), roles != GIVEN)

        # Later positions have read the plan, so only the first shows what the model sees.
        is_first = (roles != GIVEN).cumsum(1).eq(1) & (roles == WORD)
        miss = (predicted - wanted)[..., :3].detach().norm(dim=-1)
        return {
            "loss": 4 * words + 0.5 * translations + patches + 3 * geometry,
            "words": words,
            "translations": translations,
            "patches": patches,
            "waypoint_mm": 1000 * UNIT_METRES * _mean_where(miss, is_first),
        }

    @staticmethod
    def _token_losses(logits: Tensor, wanted: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        log_odds = logits.float().log_softmax(-1)
        exact = -log_odds.gather(-1, wanted[..., None])[..., 0]
        bins = torch.arange(FIRST_ACTION_ID, FIRST_ACTION_ID + BINS, device=logits.device)
        spread = (-0.5 * ((bins - wanted[..., None]) / _TARGET_SPREAD_BINS) ** 2).softmax(-1)
        near = -(spread * log_odds[..., FIRST_ACTION_ID : FIRST_ACTION_ID + BINS]).sum(-1)
        return _mean_where(exact, roles == WORD), _mean_where(near, roles == TRANSLATION)

    def _patch_loss(self, image_rows: Tensor, batch: Batch) -> Tensor:
        outputs = self.patch_head(image_rows)
        of_things, of_hand = outputs[..., :-2].unflatten(-1, (THINGS, 6)), outputs[..., -2:]
        things = batch["things"][:, None]
        offsets = things[..., :2] - self.patch_centres[:, None]
        is_near = offsets.abs().amax(-1) < _NEAR_PATCHES
        presence = functional.binary_cross_entropy_with_logits(of_things[..., 0], is_near.float())
        places = _distance_loss(of_things[..., 1:3], offsets)
        places = places + _distance_loss(of_things[..., 3:], things[..., 2:])
        hand = _distance_loss(of_hand, batch["hand"][:, None])
        gripper = _mean_where(hand + places[..., -1], is_near[..., -1])
        return 20 * presence + _mean_where(places, is_near) + gripper
