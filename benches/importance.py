"""Checks Tendon's importance matrix against llama.cpp's own tool, on the same text.

    python benches/importance.py MODEL TEXT

MODEL is any Llama GGUF. `llama-imatrix` and `llama-tokenize` must be on the PATH.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np

TOKENS = 256
EXAMPLE = Path(__file__).resolve().parents[1] / "target/release/examples/importance"


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def main(model: Path, text: Path) -> bool:
    ids = json.loads(output("llama-tokenize", "-m", model, "-f", text, "--ids"))[:TOKENS]
    lines = (line.split(" ", 1) for line in output(EXAMPLE, model, *ids).splitlines())
    ours = {name: np.array(json.loads(values)) for name, values in lines}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "imatrix.gguf"
        options = ["-o", path, "-c", TOKENS, "--chunks", 1, "--parse-special", "-t", 1]
        output("llama-imatrix", "-m", model, "-f", text, *options)
        tensors = gguf.GGUFReader(path).tensors
        theirs = {
            tensor.name.removesuffix(".in_sum2"): np.array(tensor.data).ravel() / TOKENS
            for tensor in tensors
            if tensor.name.endswith(".in_sum2")
        }
    errors = {
        name: np.linalg.norm(ours[name] - values) / np.linalg.norm(values)
        for name, values in theirs.items()
    }
    worst = max(errors, key=lambda name: errors[name])
    print(f"{len(errors)} matrices. Relative error: median {np.median(list(errors.values())):.4f},")
    print(f"worst {errors[worst]:.4f} in {worst}.")
    return bool(errors[worst] < 0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    sys.exit(0 if main(**vars(parser.parse_args())) else 1)
