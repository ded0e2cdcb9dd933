"""The demo model's success at each level in the simulator, and what drafts change.

python benches/demo_levels.py [--trials N] [--draft-trials N] [LEVEL...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/reference"))

from model_fixtures import DEMO_CHECKPOINT, tendon

LEVELS = ["F32", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]


def measure(model: Path, trials: int, draft_trials: int) -> str:
    evaluate = ["eval", "--sim", "--answers", "--model", model, "--trials"]
    drafted = tendon(*evaluate, trials)
    plain = tendon(*evaluate, draft_trials, "--draft", "off")
    compared = differing = tokens = passes = 0
    for on, off in zip(drafted["results"], plain["results"], strict=False):
        tokens += sum(map(len, on["answers"]))
        passes += on["forward_passes"]
        for ours, theirs in zip(on["answers"], off["answers"], strict=False):
            compared += 1
            if ours != theirs:
                # From here on the two episodes see different frames.
                differing += 1
                break
    return (
        f"{drafted['successes']} of {trials} succeed, mean score {drafted['mean_score']:.2f}; "
        f"drafts change {differing} of {compared} answers and take {tokens / passes:.1f} times "
        "fewer passes"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="*", default=LEVELS)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--draft-trials", type=int, default=5)
    arguments = parser.parse_args()
    for level in arguments.levels:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "demo.gguf"
            tendon("model", "convert", DEMO_CHECKPOINT, "--out", model, "--quant", level)
            print(
                f"{level}: {measure(model, arguments.trials, arguments.draft_trials)}", flush=True
            )
