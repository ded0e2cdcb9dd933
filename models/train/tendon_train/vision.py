"""The two vision towers and the projector. Attribute names are those of Emma-X's checkpoint."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import attend
from .sizes import TowerSize, VisionSize

TOWER_NAMES = ("featurizer", "fused_featurizer")
_REGISTERS = 4


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale_factor = nn.Parameter(torch.full((width,), 0.5))

    def forward(self, rows: Tensor) -> Tensor:
        return rows * self.scale_factor


class Block(nn.Module):
    def __init__(self, size: TowerSize) -> None:
        super().__init__()
        width, self.heads = size.width, size.heads
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, size.mlp_width), "fc2": nn.Linear(size.mlp_width, width)}
        )
        self.ls1 = LayerScale(width) if size.dino else nn.Identity()
        self.ls2 = LayerScale(width) if size.dino else nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        qkv = self.attn["qkv"](self.norm1(rows)).unflatten(-1, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = attend(q, k, v, causal=False)
        rows = rows + self.ls1(self.attn["proj"](mixed.transpose(1, 2).flatten(2)))
        return rows + self.ls2(self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(rows)))))


def _position_waves(grid: int, width: int) -> Tensor:
    """Smooth waves of each patch's column and row, so that places compare from the start."""
    side = (torch.arange(grid) + 0.5) / grid - 0.5
    phases = (
        torch.cartesian_prod(side, side)[:, :, None] * torch.logspace(0, 1, width // 4) * math.pi
    )
    return 0.5 * torch.cat([phases.sin(), phases.cos()], dim=-1).reshape(1, grid * grid, width)


class Tower(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, size: TowerSize, grid: int, patch_side: int) -> None:
        super().__init__()
        self.dino, self.side, self.patches = size.dino, patch_side, grid * grid
        self.register_buffer("mean", torch.tensor(size.mean), persistent=False)
        self.register_buffer("std", torch.tensor(size.std), persistent=False)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, size.width, self.side, self.side)})
        self.pos_embed = nn.Parameter(_position_waves(grid, size.width))
        if size.dino:
            self.cls_token = nn.Parameter(0.5 * torch.randn(1, 1, size.width))
            self.reg_token = nn.Parameter(0.5 * torch.randn(1, _REGISTERS, size.width))
        self.blocks = nn.Sequential(*(Block(size) for _ in range(size.blocks)))

    def forward(self, pixels: Tensor) -> Tensor:
        # Patches do not overlap, so the convolution is one matrix product.
        patches = pixels.unfold(1, self.side, self.side).unfold(2, self.side, self.side)
        patches = patches.reshape(len(pixels), self.patches, -1).float()
        mean, std = (each.repeat_interleave(self.side**2) for each in (self.mean, self.std))
        kernel = dict(self.patch_embed["proj"].named_parameters())
        normalized = torch.addcmul(-mean / std, patches, 1 / (255 * std))
        rows = functional.linear(normalized, kernel["weight"].flatten(1), kernel["bias"])
        rows = rows + self.pos_embed
        if self.dino:
            prefix = torch.cat([self.cls_token, self.reg_token], dim=1)
            rows = torch.cat([prefix.expand(len(rows), -1, -1), rows], dim=1)
        return self.blocks(rows)[:, -self.patches :]


class Vision(nn.Module):
    """From bytes, batch by rows by columns by colours, to one language model row per patch."""

    def __init__(self, size: VisionSize) -> None:
        super().__init__()
        towers = (Tower(tower, size.grid, size.patch_side) for tower in size.towers)
        self.vision_backbone = nn.ModuleDict(dict(zip(TOWER_NAMES, towers, strict=True)))
        widths = (sum(tower.width for tower in size.towers), *size.projector_widths)
        self.projector = nn.ModuleDict(
            {f"fc{layer}": nn.Linear(widths[layer - 1], widths[layer]) for layer in (1, 2, 3)}
        )

    def forward(self, pixels: Tensor) -> Tensor:
        rows = torch.cat([tower(pixels) for tower in self.vision_backbone.values()], dim=-1)
        rows = functional.gelu(self.projector["fc1"](rows))
        return self.projector["fc3"](functional.gelu(self.projector["fc2"](rows)))
