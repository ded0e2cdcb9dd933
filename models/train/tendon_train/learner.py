"""The demo model, trained from scratch.

Next-token loss alone takes very long to discover where things are. On simulated frames two extra
heads, dropped at export, ask for that directly: one of every patch, one of every position in the
answer.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batches import GEOMETRY_VALUES, GIVEN, UNIT_METRES, Batch
from .language import Language
from .losses import Figures, mean_where, token_errors, token_losses
from .sizes import VISION, WIDTH
from .vision import Vision
from .vocabulary import FIRST_ACTION_ID

# A patch answers for the things within this many patches of its centre.
_NEAR_PATCHES = 0.8


def _distance_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    wanted = wanted.expand_as(predicted)
    return functional.smooth_l1_loss(predicted, wanted, reduction="none", beta=0.02).mean(-1)


class Learner(nn.Module):
    patch_centres: Tensor

    def __init__(self, kinds_of_object: int) -> None:
        super().__init__()
        self.vision = Vision(VISION)
        self.language = Language()
        self.patch_head = nn.Linear(WIDTH, (kinds_of_object + 1) * 6 + 2)
        self.geometry_head = nn.Linear(WIDTH, GEOMETRY_VALUES)
        side = torch.arange(VISION.grid) + 0.5
        centres = torch.cartesian_prod(side, side).flip(-1)
        self.register_buffer("patch_centres", centres, persistent=False)

    def forward(self, batch: Batch) -> Figures:
        """`loss`, and figures to watch. A batch without text trains the towers alone."""
        image_rows = self.vision(batch["pixels"])
        with torch.autocast(image_rows.device.type, enabled=False):
            patches = self._patch_loss(image_rows.float(), batch)
        if "tokens" not in batch:
            return {"loss": patches}
        tokens, roles = batch["tokens"], batch["roles"][:, 2:]
        states = self.language(image_rows, tokens[:, :-1])
        logits = functional.linear(states, self.language.outputs())
        figures = token_losses(logits, tokens[:, 2:], roles, FIRST_ACTION_ID)
        if not self.training:
            return figures | token_errors(logits, batch, FIRST_ACTION_ID)
        with torch.autocast(states.device.type, enabled=False):
            predicted = self.geometry_head(states.float())
        wanted, has_truth = batch["geometry"][:, None], batch["has_truth"][:, None].bool()
        answers = (roles != GIVEN) & has_truth
        geometry = mean_where(_distance_loss(predicted, wanted), answers)

        # Later positions have read the plan, so only the first shows what the model sees.
        miss = (predicted - wanted)[..., :3].detach().norm(dim=-1)
        is_first = answers & answers.cumsum(1).eq(1)
        return figures | {
            "loss": figures["loss"] + patches + 3 * geometry,
            "patches": patches,
            "waypoint_mm": 1000 * UNIT_METRES * mean_where(miss, is_first),
        }

    def _patch_loss(self, image_rows: Tensor, batch: Batch) -> Tensor:
        outputs = self.patch_head(image_rows)
        of_things, of_hand = outputs[..., :-2].unflatten(-1, (-1, 6)), outputs[..., -2:]
        offsets = batch["thing_shares"][:, None] * VISION.grid - self.patch_centres[:, None]
        is_near = offsets.abs().amax(-1) < _NEAR_PATCHES
        presence = functional.binary_cross_entropy_with_logits(
            of_things[..., 0], is_near.float(), reduction="none"
        )
        presence = mean_where(presence.mean((1, 2)), batch["has_truth"])
        places = _distance_loss(of_things[..., 1:3], offsets)
        places = places + _distance_loss(of_things[..., 3:], batch["things"][:, None])
        hand = _distance_loss(of_hand, batch["hand"][:, None])
        gripper = mean_where(hand + places[..., -1], is_near[..., -1])
        return 20 * presence + mean_where(places, is_near) + gripper
