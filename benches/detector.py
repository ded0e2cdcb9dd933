"""Measures the appearance detector on real Bridge frames and videos, and fails below its targets.

Usage: python benches/detector.py BRIDGE_FOLDER

Hidden and untouched frames are judged with the default settings. For the error, and for hiding
again, each scene is judged by an exemplar learnt from the other scenes alone.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageFilter

BINARY = os.environ.get("TENDON", str(Path(__file__).parents[1] / "target/release/tendon"))
# Episodes 01 and 08 share a table and a camera.
SCENES = {"01": "01", "02": "02", "03": "03", "08": "01", "11": "11"}
BARE_TABLE = {
    "01": (60, 240, 130, 290),
    "02": (60, 150, 110, 175),
    "03": (300, 200, 400, 260),
    "11": (420, 340, 600, 460),
}
COVERS = ("table", "grey", "black", "blur", "crop")
FRAMES_TO_STOP = 3


def tendon(*arguments: object) -> dict[str, Any]:
    command = [BINARY, "--json", "camera", *map(str, arguments)]
    fields: dict[str, Any] = json.loads(subprocess.check_output(command))
    return fields


def hide(frame: Image.Image, pixel: list[float], scene: str, cover: str) -> Image.Image:
    """Hides the fingers and their rail. But for a crop, the rest of the arm stays in view."""
    x, y = map(round, pixel)
    if cover == "crop":
        rest = (0, y + 40, 640, 480) if y < 250 else (0, 0, x - 110, 480)
        return frame.crop(rest).resize(frame.size)
    box = (x - 110, y - 150, x + 110, y + 40)
    patch = frame.crop(box)
    if cover == "table":
        patch = frame.crop(BARE_TABLE[scene]).resize(patch.size)
    elif cover == "blur":
        patch = frame.filter(ImageFilter.GaussianBlur(40)).crop(box)
    else:
        patch = Image.new("RGB", patch.size, cover)
    hidden = frame.copy()
    hidden.paste(patch, box)
    return hidden


class Detector:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.seconds: list[float] = []

    def find(self, frame: Image.Image, *flags: object) -> list[float] | None:
        frame.save(self.scratch / "frame.png", compress_level=0)
        found = tendon("detect", self.scratch / "frame.png", *flags)
        self.seconds.append(found["seconds"])
        pixel: list[float] | None = found["pixel"]
        return pixel


def held_out_error(labels: list[dict[str, Any]], scratch: Path) -> bool:
    errors, stops = [], []
    find, exemplar = Detector(scratch).find, ("--exemplar", scratch / "exemplar")
    for scene in BARE_TABLE:
        others = {"frames": [label for label in labels if label["scene"] != scene]}
        (scratch / "labels.json").write_text(json.dumps(others))
        tendon("learn", scratch / "labels.json", "--out", scratch / "exemplar")
        for label in (label for label in labels if label["scene"] == scene):
            pixel = tendon("detect", label["file"], *exemplar)["pixel"]
            frame = Image.open(label["file"]).convert("RGB")
            stops += [not find(hide(frame, label["pixel"], scene, c), *exemplar) for c in COVERS]
            errors.append(math.dist(pixel, label["pixel"]) if pixel else math.inf)
    print(f"Error in pixels: median {statistics.median(errors):.0f}, worst {max(errors):.0f}")
    print(f"Hidden and not found, with the scene left out: {sum(stops)} of {len(stops)}")
    return statistics.median(errors) <= 45


def losses(bridge: Path, labels: list[dict[str, Any]], detector: Detector) -> bool:
    # The arm holds while it looks again, so a frame that is missed once is missed three times.
    stops = {cover: list[bool]() for cover in COVERS}
    false_stops = 0
    for scene in ("01", "02"):
        with av.open(str(bridge / f"videos/ep{scene}.mp4")) as video:
            frames = [frame.to_image() for frame in video.decode(video=0)]
        pixels = [detector.find(frame) for frame in frames]
        misses = "".join("." if pixel else "x" for pixel in pixels)
        false_stops += "x" * FRAMES_TO_STOP in misses
        print(f"Video {scene}, untouched: {misses.count('x')} of {len(frames)} missed: {misses}")
        # These frames have no labels, so the cover goes where the gripper was found.
        seen = [(frame, pixel) for frame, pixel in zip(frames, pixels, strict=True) if pixel]
        for (frame, pixel), cover in zip(seen[1::2], itertools.cycle(COVERS)):
            stops[cover].append(not detector.find(hide(frame, pixel, scene, cover)))
    for label, cover in itertools.product(labels, COVERS):
        frame = Image.open(label["file"]).convert("RGB")
        stops[cover].append(not detector.find(hide(frame, label["pixel"], label["scene"], cover)))

    trials = [stop for each in stops.values() for stop in each]
    by_cover = ", ".join(f"{cover} {sum(each)}/{len(each)}" for cover, each in stops.items())
    print(f"Hidden and not found: {sum(trials)} of {len(trials)} ({by_cover})")
    print(f"Seconds a frame: median {statistics.median(detector.seconds):.2f}")
    return not false_stops and statistics.mean(trials) >= 0.9


def read_labels(bridge: Path) -> list[dict[str, Any]]:
    return [
        label
        | {"scene": SCENES[label["file"][2:4]], "file": str(bridge / "frames" / label["file"])}
        for label in json.loads((bridge / "frames/gripper.json").read_text())["frames"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", type=Path)
    bridge = parser.parse_args().bridge.resolve()
    labels = read_labels(bridge)
    with tempfile.TemporaryDirectory() as folder:
        # Keeps the user's own exemplar out of it.
        os.environ["XDG_CONFIG_HOME"] = folder
        scratch = Path(folder)
        passed = [losses(bridge, labels, Detector(scratch)), held_out_error(labels, scratch)]
    raise SystemExit(0 if all(passed) else "The detector missed a target.")


if __name__ == "__main__":
    main()
