"""The two action heads: `flow`, after CometVLA, and `query`, after EmbodiedGPT.

Attribute names are the tensors' names in a checkpoint, which `tendon model convert` reads.
"""

import json
import math
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from .attention import attend
from .chunks import ACTION_VALUES, CHUNK_LENGTH

WIDTH, HEADS, BLOCKS = 128, 4, 3
GAP_TOKENS = 8
EULER_STEPS = 8
_TIME_WAVES = 8
# The noise that acting starts from is this narrow, so that it ends on a typical chunk.
_NOISE_SCALE = 0.3
# Tendon pools a plan's states to this many rows, and lets it grow this many frames old.
PLAN_ROWS, OLDEST_PLAN = 16, 16


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def _attention(queries: Tensor, keys_and_values: Tensor) -> Tensor:
    q, k, v = (
        rows.unflatten(-1, (HEADS, -1)).transpose(1, 2)
        for rows in (queries, *keys_and_values.chunk(2, -1))
    )
    return attend(q, k, v, causal=False).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A row for each action attends to the other actions, and then to the backbone's rows."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (_norm(WIDTH) for _ in range(3))
        self.q1, self.proj1, self.q2, self.proj2 = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.kv1, self.kv2 = (nn.Linear(WIDTH, 2 * WIDTH) for _ in range(2))
        self.fc1, self.fc2 = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(3 * WIDTH, WIDTH)

    def forward(self, rows: Tensor, context: Tensor) -> Tensor:
        normed = self.norm1(rows)
        rows = rows + self.proj1(_attention(self.q1(normed), self.kv1(normed)))
        rows = rows + self.proj2(_attention(self.q2(self.norm2(rows)), self.kv2(context)))
        return rows + self.fc2(functional.gelu(self.fc1(self.norm3(rows))))


class Context(nn.Module):
    """Brings some of the backbone's rows to the head's width."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.norm, self.fc = _norm(width), nn.Linear(width, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(rows, WIDTH))

    def forward(self, rows: Tensor) -> Tensor:
        return self.fc(self.norm(rows)) + self.positions


class Decoder(nn.Module):
    """From a few numbers for each action, and a context, to seven numbers for each action."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, WIDTH)
        self.positions = nn.Parameter(0.5 * torch.randn(CHUNK_LENGTH, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.norm, self.fc = _norm(WIDTH), nn.Linear(WIDTH, WIDTH)
        self.output_head = nn.Linear(WIDTH, ACTION_VALUES)

    def forward(self, inputs: Tensor, context: Tensor, pooled: Tensor | float = 0) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            rows = self.input(inputs) + self.positions
        for block in self.blocks:
            rows = block(rows, context)
        with torch.autocast(inputs.device.type, enabled=False):
            return self.output_head(functional.gelu(self.fc(self.norm(rows)) + pooled))


class FlowHead(nn.Module):
    noise: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.states = Context(GAP_TOKENS, width)
        self.decoder = Decoder(ACTION_VALUES + _TIME_WAVES)
        self.register_buffer("noise", _NOISE_SCALE * torch.randn(CHUNK_LENGTH, ACTION_VALUES))

    def velocity(self, noisy: Tensor, time: Tensor, states: Tensor) -> Tensor:
        waves = (math.pi * time * torch.arange(1, _TIME_WAVES + 1, device=time.device)).cos()
        inputs = torch.cat([noisy, waves.expand(-1, CHUNK_LENGTH, -1)], -1)
        return self.decoder(inputs, self.states(states))

    def forward(self, states: Tensor) -> Tensor:
        """A chunk, from the GAP tokens' last hidden states."""
        chunk = self.noise.expand(len(states), -1, -1)
        for step in range(EULER_STEPS):
            time = chunk.new_full((len(states), 1, 1), step / EULER_STEPS)
            chunk = chunk + self.velocity(chunk, time, states) / EULER_STEPS
        return chunk


class QueryHead(nn.Module):
    def __init__(self, patches: int, width: int) -> None:
        super().__init__()
        self.picture, self.plan = Context(patches, width), Context(PLAN_ROWS, width)
        self.pooled = Context(1, width)
        self.decoder = Decoder(3)

    def forward(self, picture: Tensor, plan: Tensor, gripper: Tensor, age: Tensor) -> Tensor:
        """A chunk, from a frame's rows and prompt pixel, and a plan that is `age` frames old."""
        inputs = torch.cat([(gripper - 112) / 28, age[:, None] / OLDEST_PLAN], -1)
        context = torch.cat([self.picture(picture), self.plan(plan)], 1)
        pooled = self.pooled(picture.mean(1, keepdim=True))
        return self.decoder(inputs[:, None].expand(-1, CHUNK_LENGTH, -1), context, pooled)


def errors(predicted: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """How far a chunk's actions miss, and how far those of a head that ignored its input would."""
    wanted = batch["chunk"][batch["has_chunk"].bool()]
    predicted = predicted[batch["has_chunk"].bool()].clamp(-1, 1)

    def millimetres(chunks: Tensor) -> Tensor:
        return ((chunks - wanted)[..., :3] * batch["mm_per_unit"][0]).norm(dim=-1).mean()

    return {
        "head_mm": millimetres(predicted),
        "blind_mm": millimetres(batch["usual_chunk"][0]),
        "gripper_misses": ((predicted[..., 6] > 0) != (wanted[..., 6] > 0)).float().mean(),
    }


def add_to(folder: Path, name: str, tensors: dict[str, Tensor], statistics: Any) -> None:
    """Writes a head beside a checkpoint's weights, and lists it in the config."""
    weights = {key: weight.detach().cpu().half().contiguous() for key, weight in tensors.items()}
    save_file(weights, folder / f"{name}_head.safetensors")
    config = json.loads((folder / "config.json").read_bytes())
    config.setdefault("action_heads", {})[name] = {"heads": HEADS, "statistics": statistics}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
