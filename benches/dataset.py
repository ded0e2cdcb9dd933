"""Segmenting beside scikit-learn, the memory that labelling takes, and importing LeRobot v2.

    python benches/dataset.py EPISODES [--only-import]

EPISODES is a folder of Bridge episodes. They are repeated with noise, so that no two are the same.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/reference"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/cli"))

import lerobot_v2
import numpy as np
from model_fixtures import ROOT, tendon
from segment_reference import starts

TENDON = ROOT / "target/release/tendon"


def noisy(originals: list[Path], number: int) -> dict[str, Any]:
    episode: dict[str, Any] = json.loads(originals[number % len(originals)].read_text())
    states = np.array(episode["states"])
    states[:, :6] += np.random.default_rng(number).normal(0, 0.002, states[:, :6].shape)
    actions = np.array(episode["actions"])
    actions[:, :6] = np.diff(states, axis=0)[:, :6]
    return episode | {"states": states.round(6).tolist(), "actions": actions.round(6).tolist()}


def grow(dataset: Path, originals: list[Path], numbers: range) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number in numbers:
            Path(folder, f"{number:05}.json").write_text(json.dumps(noisy(originals, number)))
        tendon("dataset", "import", folder, "--out", dataset)


def race(dataset: Path) -> None:
    """Both sides read the files, and both have one core."""
    command = ["taskset", "-c", "0", TENDON, "--json", "dataset", "segment", dataset]
    began = time.perf_counter()
    ours = json.loads(subprocess.check_output(list(map(str, command))))["episodes"]
    our_seconds = time.perf_counter() - began
    print(f"Tendon: {len(ours)} episodes in {our_seconds:.3f} s")
    for name, precomputed in (("a distance function", False), ("a distance matrix", True)):
        began = time.perf_counter()
        theirs = {
            path.parent.name: starts(json.loads(path.read_text()), precomputed=precomputed)
            for path in dataset.glob("episodes/*/episode.json")
        }
        seconds = time.perf_counter() - began
        same = sum(ours[episode] == cuts for episode, cuts in theirs.items())
        print(f"scikit-learn with {name}: {seconds:.2f} s, ", end="")
        print(f"{seconds / our_seconds:.0f} times as long; {same} are cut the same")


def timed(*arguments: object) -> tuple[float, float, list[str]]:
    """A `dataset` command's CPU seconds, its peak megabytes, and the lines that it prints."""
    command = ["/usr/bin/time", "-f", "%U %S %M", TENDON, "dataset", *arguments]
    shown = subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT, text=True)
    *lines, usage = shown.splitlines()
    user, system, kilobytes = map(float, usage.split())
    return user + system, kilobytes / 1000, lines


def labelling_megabytes(dataset: Path, *options: str) -> float:
    return timed("label", dataset, *options)[1]


def importing(originals: list[Path], count: int) -> None:
    """With no videos. As in Bridge, about a quarter have no instruction."""

    def episode(number: int) -> dict[str, Any]:
        return noisy(originals, number) | ({"instruction": ""} if number % 11 < 3 else {})

    with tempfile.TemporaryDirectory() as scratch:
        lerobot_v2.write(Path(scratch, "v2"), map(episode, range(count)))
        seconds, peak, lines = timed("import", Path(scratch, "v2"), "--out", Path(scratch, "set"))
    print(f"Importing {count} takes {seconds:.2f} s of CPU time, and peaks at {peak:.1f} MB:")
    print(*(f"    {line}" for line in lines), sep="\n")


def labelling(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        count = 0
        for wanted in (100, 1000, 4000):
            grow(Path(scratch, "set"), files, range(count, wanted))
            count = wanted
            if count == 1000:
                race(Path(scratch, "set"))
            print(f"Labelling {count} peaks at {labelling_megabytes(Path(scratch, 'set')):.1f} MB")
        for count in (100, 1000):
            drawn = Path(scratch, "drawn")
            tendon("dataset", "record", drawn, "--sim", "--episodes", count, "--pictures", 4)
            peak = labelling_megabytes(drawn, "--detector", "marker")
            print(f"Labelling {count} simulated ones, with pictures, peaks at {peak:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=Path)
    parser.add_argument("--only-import", action="store_true")
    options = parser.parse_args()
    files = sorted(options.episodes.glob("*.json"))
    for count in (1000, 10_000):
        importing(files, count)
    if not options.only_import:
        labelling(files)
