"""The demo model's dimensions: about 3 million parameters in Emma-X's architecture."""

from dataclasses import dataclass

IMAGE_SIDE = 140
PATCH_SIDE = 14
GRID = IMAGE_SIDE // PATCH_SIDE
PATCHES = GRID * GRID

# Rows of 256 let llama.cpp's K-quants apply to every matrix of the language model.
WIDTH = 256
MLP_WIDTH = 256
LAYERS = 4
HEADS = WIDTH // 32
VOCABULARY = 896
RMS_EPS = 1e-5
ROPE_THETA = 10_000.0
CONTEXT = 512

# Prompt and answer are padded to this many tokens in training, BOS included.
TEXT_LENGTH = 165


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
    TowerSize(64, 2, 1, False, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
)
