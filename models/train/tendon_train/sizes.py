"""The demo model's dimensions: about 1.5 million parameters in Emma-X's architecture."""

from dataclasses import dataclass

# Small enough to train on one CPU core.
WIDTH = 128
MLP_WIDTH = 256
LAYERS = 4
HEADS = WIDTH // 32
VOCABULARY = 1024
RMS_EPS = 1e-5
ROPE_THETA = 10_000.0
CONTEXT = 512


@dataclass(frozen=True)
class TowerSize:
    width: int
    mlp_width: int
    heads: int
    blocks: int
    # As in DINOv2: a class token, registers and LayerScale.
    dino: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class VisionSize:
    image_side: int
    patch_side: int
    towers: tuple[TowerSize, ...]
    projector_widths: tuple[int, ...]

    @property
    def grid(self) -> int:
        return self.image_side // self.patch_side


# The means and deviations are exact in bf16, so no reader can round them differently.
_DINO_PIXELS = (0.484375, 0.455078125, 0.40625), (0.228515625, 0.2236328125, 0.224609375)
_TOWERS = (
    TowerSize(96, 384, 3, 3, True, *_DINO_PIXELS),
    TowerSize(32, 128, 1, 1, False, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
)
VISION = VisionSize(160, 20, _TOWERS, (WIDTH, WIDTH, WIDTH))
