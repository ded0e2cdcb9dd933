"""Measures the gripper locator on real videos, through the command, and fails below its targets.

Usage: python benches/detector.py VIDEO... [--labels FILE] [--baseline OLD_TENDON]

Each video is followed as it is, and as altered copies. Then the hand is covered in every fourth
frame with a piece of the same picture. Labels have the form of calibration/hand/fingertips.json,
with a video's name less its extension as the key, and null for a frame with no hand in it.
"""

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import av
from PIL import Image, ImageOps

ROOT = Path(__file__).parents[1]
BINARY = os.environ.get("TENDON", str(ROOT / "target/release/tendon"))
WIDTH, HEIGHT = 640, 480
NEAR = 45
# From the fingertips to a cover's left, top, right and bottom. Both leave the arm in view.
COVERS = [(-110, -150, 110, 40), (-85, -100, 85, 30)]
COVER_EVERY = 4
TIMED_FRAMES = 8

Pixel = list[float] | None


@dataclass
class Copy:
    """A way to alter a video."""

    alter: Callable[[Image.Image], Image.Image] = lambda frame: frame
    # Takes a pixel of the copy back to the original.
    restore: Callable[[float, float], list[float]] = lambda x, y: [x, y]
    stride: int = 1


COPIES = {
    "untouched": Copy(),
    "reversed": Copy(stride=-1),
    "halved": Copy(stride=2),
    "mirrored": Copy(ImageOps.mirror, lambda x, y: [WIDTH - x, y]),
    "small": Copy(lambda frame: frame.resize((256, 256)), lambda x, y: [x * 2.5, y * 1.875]),
    "dimmed": Copy(lambda frame: frame.point(lambda level: level // 2)),
}


def detect(source: Path, *flags: object, binary: str = BINARY) -> dict[str, Any]:
    command = [binary, "--json", "camera", "detect", source, *flags]
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    fields: dict[str, Any] = json.loads(done.stdout)
    return fields


def save(frames: list[Image.Image], folder: Path) -> Path:
    for index, frame in enumerate(frames):
        frame.save(folder / f"{index}.png", compress_level=0)
    return folder


def follow(frames: list[Image.Image], flags: list[object]) -> list[Pixel]:
    with tempfile.TemporaryDirectory() as folder:
        return [frame["pixel"] for frame in detect(save(frames, Path(folder)), *flags)["frames"]]


def cover(frame: Image.Image, pixel: list[float], random: Random) -> Image.Image:
    left, top, right, bottom = random.choice(COVERS)
    x, y, width, height = round(pixel[0]), round(pixel[1]), right - left, bottom - top
    while True:
        across, down = random.randrange(WIDTH - width), random.randrange(HEIGHT - height)
        if down > y + 15 or across > x + 100 or across + width < x - 100:
            break
    covered = frame.copy()
    covered.paste(frame.crop((across, down, across + width, down + height)), (x + left, y + top))
    return covered


class Tally:
    def __init__(self) -> None:
        self.lost: list[bool] = []
        self.errors: list[float] = []
        self.imagined = 0

    def add(self, pixels: dict[int, Pixel], labels: dict[int, Pixel]) -> None:
        for index, pixel in pixels.items():
            label = labels.get(index)
            if index in labels and label is None:
                self.imagined += pixel is not None
                continue
            self.lost.append(pixel is None)
            if label:
                self.errors.append(math.dist(pixel, label) if pixel else math.inf)

    def report(self, name: str) -> bool:
        near = sum(error <= NEAR for error in self.errors)
        words = f"{name}: {sum(self.lost)} of {len(self.lost)} lost, {self.imagined} imagined"
        if self.errors:
            words += f"; {near} of {len(self.errors)} within {NEAR} pixels"
            words += f" (median {statistics.median(self.errors):.0f}, worst {max(self.errors):.0f})"
        print(words)
        return not any(self.lost) and not self.imagined and near >= 0.95 * len(self.errors)


def processor_seconds(source: Path, *flags: object, binary: str = BINARY) -> float:
    """With those of its children. Unlike the wall's, they hardly grow on a busy machine."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    detect(source, *flags, binary=binary)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_ratio(frames: list[Image.Image], baseline: str) -> float:
    """Each figure is a difference between two runs, so that loading does not count."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        many = save(frames[: TIMED_FRAMES + 1], Path(folder))
        one, features = many / "0.png", Path(scratch) / "features"
        for _ in range(5):
            ours.append((processor_seconds(many) - processor_seconds(one)) / TIMED_FRAMES)
            # Saving the features makes the old detector work through the frame twice.
            twice = processor_seconds(one, "--features", features, binary=baseline)
            theirs.append(twice - processor_seconds(one, binary=baseline))
    new, old = statistics.median(ours), statistics.median(theirs)
    print(f"Processor seconds a frame: {new:.2f}, against {old:.2f}: a ratio of {new / old:.2f}")
    return new / old


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, default=ROOT / "calibration/hand/fingertips.json")
    parser.add_argument("--hand-model", type=Path, help="one trained without the videos' scene")
    parser.add_argument("--copies", nargs="*", choices=COPIES, default=list(COPIES))
    parser.add_argument("--baseline", help="Tendon 0.1.0, to compare the time for a frame with")
    args = parser.parse_args()
    flags = ["--hand-model", args.hand_model] if args.hand_model else []
    all_labels = json.loads(args.labels.read_text())["videos"]

    tallies = {name: Tally() for name in ["untouched", *args.copies]}
    covered_and_lost, beside_covers = [], Tally()
    for path in args.videos:
        with av.open(str(path)) as video:
            frames = [frame.to_image().resize((WIDTH, HEIGHT)) for frame in video.decode(video=0)]
        labels = {int(index): pixel for index, pixel in all_labels.get(path.stem, {}).items()}
        in_view = [index for index in range(len(frames)) if labels.get(index, True)]
        found = {}
        for name, tally in tallies.items():
            copy = COPIES[name]
            order = range(len(frames))[:: copy.stride]
            pixels = follow([copy.alter(frames[index]) for index in order], flags)
            found[name] = {i: p and copy.restore(*p) for i, p in zip(order, pixels, strict=True)}
            tally.add(found[name], labels)

        # Most frames have no label, so the cover goes where the hand was found.
        places = {i: found["untouched"][i] for i in in_view[2::COVER_EVERY]}
        random, covered = Random(path.name), list(frames)
        for index, place in places.items():
            covered[index] = cover(frames[index], place, random) if place else frames[index]
        results = dict(enumerate(follow(covered, flags)))
        covered_and_lost += [results.pop(index) is None for index, at in places.items() if at]
        beside_covers.add(results, labels)

    passed = [tally.report(name) for name, tally in tallies.items()]
    print(f"covered: {sum(covered_and_lost)} of {len(covered_and_lost)} lost")
    passed += [statistics.mean(covered_and_lost) >= 0.9, beside_covers.report("between covers")]
    if args.baseline:
        passed.append(time_ratio(frames, args.baseline) <= 0.5)
    raise SystemExit(0 if all(passed) else "The locator missed a target.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings:
        # Keeps the user's own exemplar out of it.
        os.environ["XDG_CONFIG_HOME"] = settings
        main()
