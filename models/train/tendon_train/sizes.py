"""The demo model's dimensions: about 1.5 million parameters in Emma-X's architecture."""

from dataclasses import dataclass

IMAGE_SIDE = 160
PATCH_SIDE = 20
GRID = IMAGE_SIDE // PATCH_SIDE
PATCHES = GRID * GRID

# Small enough to train on one CPU core.
WIDTH = 128
MLP_WIDTH = 256
LAYERS = 4
HEADS = WIDTH // 32
VOCABULARY = 1024
RMS_EPS = 1e-5
ROPE_THETA = 10_000.0
CONTEXT = 512

# Prompt and answer are padded to this many tokens in training, BOS included.
TEXT_LENGTH = 96
# The prompt and the first words of the answer fit in this many.
OPENING_LENGTH = 32


@dataclass(frozen=True)
class TowerSize:
    width: int
    heads: int
    blocks: int
    # As in DINOv2: a class token, registers and LayerScale.
    dino: bool
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


# The means and deviations are exact in bf16, so no reader can round them differently.
TOWERS = (
    TowerSize(
        96, 3, 3, True, (0.484375, 0.455078125, 0.40625), (0.228515625, 0.2236328125, 0.224609375)
    ),
    TowerSize(32, 1, 1, False, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
)
