"""Trains the hand model, which finds the fingertips in DINOv2-small's features of a frame.

Usage: MUJOCO_GL=egl python calibration/hand/train.py BRIDGE_FOLDER ARM_XML --out FILE

It takes about fifteen minutes of one core. ARM_XML is MuJoCo Menagerie's wx250s.xml.
"""

import argparse
import functools
import math
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import torch
from drawn import DrawnArm
from lessons import HEIGHT, WIDTH, Lesson, at_top_edge, read_scenes, vary
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

HEADER = """\
# Finds a WidowX's fingertips in the features of DINOv2-small (Oquab et al., 2023, Apache-2.0).
# Made by train.py from BridgeData V2 (Walke et al., 2023, CC BY 4.0), with model-labelled
# fingertips, and from drawings of Trossen Robotics' model of the arm (BSD-3-Clause).
tendon-hand 1
"""
COLUMNS, ROWS, PATCH, FEATURES = 24, 18, 14, 384
PARTS, REACH = 32, 3
# In the top rows only the fingers can show, so those rows have a layout of their own.
EDGE_ROWS = 2
# How many pictures are made from each scene: of its own frames and with a drawn arm, and then
# both again with only the fingertips in view.
LESSONS = {
    "ep01": (600, 300, 170, 110),
    "ep02": (500, 300, 80, 110),
    "ep03": (150, 400, 60, 130),
    "ep11": (150, 300, 60, 110),
}
# In pixels: about the error of a label.
TARGET_SPREAD = 22
EPOCHS, BATCH, RATE, DECAY = 10, 32, 4e-3, 1.0
# These make a unit vector's weights, and the odds of one patch in hundreds, start near their scale.
GAIN, PRIOR = 12.0, -6.0

Lessons = tuple[NDArray[np.float16], NDArray[np.float64]]


class HandModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.parts = nn.Linear(FEATURES, PARTS)
        self.layout = nn.Conv2d(PARTS, 1, 2 * REACH + 1, padding=REACH)
        self.edge_layout = nn.Conv2d(PARTS, 1, 2 * REACH + 1, padding=REACH)

    def forward(self, features: Tensor) -> Tensor:
        """The logarithm of each patch's odds against there being no hand."""
        with torch.autocast("cpu", torch.bfloat16):
            parts = self.parts(features)
        parts = (GAIN * parts.float()).relu().transpose(1, 2)
        grid = functional.dropout1d(parts, 0.1, self.training).unflatten(2, (ROWS, COLUMNS))
        edge = self.edge_layout(grid[:, :, : EDGE_ROWS + REACH])[:, :, :EDGE_ROWS]
        return torch.cat([edge, self.layout(grid)[:, :, EDGE_ROWS:]], 2).flatten(1) + PRIOR

    def text(self) -> str:
        layouts = [self.layout.state_dict(), self.edge_layout.state_dict()]
        parts = GAIN * torch.cat([self.parts.bias[:, None], self.parts.weight], 1)
        rows = torch.cat([parts, *(each["weight"][0].flatten(1) for each in layouts)], 1).tolist()
        lines = [[each["bias"].item() + PRIOR for each in layouts], *rows]
        return HEADER + "".join(" ".join(f"{n:.3f}" for n in line) + "\n" for line in lines)


@functools.cache
def dino() -> nn.Module:
    return AutoModel.from_pretrained("facebook/dinov2-small", dtype=torch.bfloat16)


@torch.no_grad()
def features_of(picture: Image.Image) -> NDArray[np.float16]:
    small = picture.resize((COLUMNS * PATCH, ROWS * PATCH), Image.Resampling.BICUBIC)
    pixels = (np.array(small) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = dino()(torch.tensor(pixels).permute(2, 0, 1)[None].bfloat16()).last_hidden_state
    return functional.normalize(patches[0, 1:].float(), dim=-1).half().numpy()


def make_lessons(
    name: str,
    count: int,
    frames: list[Lesson],
    make: Callable[[Lesson, Random], Lesson],
    cache: Path | None,
) -> Lessons:
    """Each picture's features, and its fingertips, which are NaN if it shows no hand."""
    saved = cache / f"{name}.npz" if cache else None
    if saved and saved.exists():
        arrays = np.load(saved)
        return arrays["features"], arrays["tips"]
    random, features, tips = Random(name), [], []
    for _ in range(count):
        lesson = make(random.choice(frames), random)
        features.append(features_of(lesson.picture))
        tips.append(lesson.tip or (math.nan, math.nan))
    if saved:
        np.savez(saved, features=features, tips=tips)
    return np.array(features), np.array(tips)


def targets(tips: NDArray[np.float64]) -> Tensor:
    """A share for each patch, and a last one for there being no hand."""
    x, y = np.meshgrid(np.arange(COLUMNS) + 0.5, np.arange(ROWS) + 0.5)
    middles = np.stack([x.ravel() * WIDTH / COLUMNS, y.ravel() * HEIGHT / ROWS], 1)
    spreads = np.linalg.norm(middles - tips[:, None], axis=2) / TARGET_SPREAD
    shares = np.column_stack([np.nan_to_num(np.exp(-(spreads**2) / 2)), np.isnan(tips[:, 0])])
    return torch.tensor(shares / shares.sum(1, keepdims=True)).float()


def train(lessons: list[Lessons]) -> HandModel:
    features = torch.cat([torch.from_numpy(each).bfloat16() for each, _ in lessons])
    wanted = targets(np.concatenate([tips for _, tips in lessons]))
    torch.manual_seed(0)
    model = HandModel()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=DECAY)
    steps = EPOCHS * math.ceil(len(features) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(features)).split(BATCH):
            odds = functional.pad(model(features[batch]), (0, 1))
            optimizer.zero_grad()
            functional.cross_entropy(odds, wanted[batch]).backward()
            optimizer.step()
            schedule.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", type=Path)
    parser.add_argument("arm", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--without", choices=LESSONS, help="leave this scene out, to test on it")
    parser.add_argument("--cache", type=Path, help="a folder to keep the features in (1 GB)")
    args = parser.parse_args()

    # PyTorch must load its libraries first: after the renderer's, they crash.
    dino()
    arm = DrawnArm(args.arm)
    kinds = {"real": vary, "drawn": arm.lesson, "edge": at_top_edge, "drawn-edge": arm.at_top_edge}
    lessons = [
        make_lessons(f"{kind}-{scene}", count, frames, make, args.cache)
        for scene, frames in read_scenes(args.bridge).items()
        for (kind, make), count in zip(kinds.items(), LESSONS[scene], strict=True)
        if scene != args.without
    ]
    args.out.write_text(train(lessons).text())


if __name__ == "__main__":
    main()
