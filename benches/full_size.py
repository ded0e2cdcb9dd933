"""Checks full-size models' towers and projector against PyTorch, for agreement and for speed.

    python benches/full_size.py CHECKPOINT FRAMES MODEL...

Each MODEL is a conversion of CHECKPOINT. It fails if an F16 model's cosine is under 0.9999.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/reference"))

import torch
from model_fixtures import tendon
from model_reference import Reference, cosine, traced, worst_row_cosine


def time_pytorch(reference: Reference, frame: Path) -> tuple[float, dict[str, torch.Tensor]]:
    started = time.perf_counter()
    stages = reference.see(reference.pixels(frame))
    return time.perf_counter() - started, stages


def main(checkpoint: Path, frames: list[Path], models: list[Path]) -> bool:
    exact, fast = Reference(checkpoint), Reference(checkpoint)
    for tower in fast.towers:
        tower.bfloat16()
    fast.projector.update({name: weight.bfloat16() for name, weight in fast.projector.items()})
    for reference in (exact, fast):
        time_pytorch(reference, frames[0])

    levels = {model: tendon("model", "inspect", model)["tower_quant"] for model in models}
    seconds: dict[str, list[float]] = defaultdict(list)
    cosines: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    # The contenders take turns, so that a busy spell falls on all of them.
    for frame in frames:
        took, theirs = time_pytorch(exact, frame)
        seconds["PyTorch F32"].append(took)
        results = {"PyTorch BF16": time_pytorch(fast, frame)}
        for model, level in levels.items():
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder) / "trace"
                options = ["--model", model, "--image", frame, "--tokens", 0, "--out", out]
                took = tendon("model", "trace", "look", "--gripper", "1,1", *options)["towers_s"]
                ours = {stage: traced(out, stage, like) for stage, like in theirs.items()}
            results[f"Tendon {level}"] = (took, ours)
        for name, (took, ours) in results.items():
            seconds[name].append(took)
            for stage, like in theirs.items():
                both = (cosine(ours[stage], like), worst_row_cosine(ours[stage], like))
                cosines[name, stage].append(both)

    print(f"{len(frames)} frames, {torch.get_num_threads()} threads. Median seconds:")
    for name, times in seconds.items():
        ratio = statistics.median(seconds["PyTorch F32"]) / statistics.median(times)
        print(f"  {name:<14} {statistics.median(times):.3f}  {ratio:.2f} times PyTorch F32's speed")
    print("Cosine to PyTorch F32, in the worst frame and in the worst patch:")
    passed = True
    for (name, stage), pairs in cosines.items():
        whole, patch = map(min, zip(*pairs, strict=True))
        print(f"  {name:<14} {stage:<10} {whole:.7f}  {patch:.7f}")
        passed &= name != "Tendon F16" or patch >= 0.9999
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    images = sorted(path for path in arguments.frames.iterdir() if path.suffix in (".png", ".jpg"))
    sys.exit(0 if main(arguments.checkpoint, images, arguments.models) else 1)
