"""Trains the demo model, or tries a trained one on the simulated tabletop."""

import argparse
import os
import statistics
from pathlib import Path

import torch

from .training import Settings, train

_ROOT = Path(__file__).resolve().parents[3]


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tendon_train",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("command", choices=["train", "evaluate"])
    add(
        "--checkpoint",
        type=Path,
        default=_ROOT / "models/demo-checkpoint",
        help="the model's folder",
    )
    add(
        "--sampler",
        type=Path,
        default=_ROOT / "target/release/tendon-samples",
        help="draws the table",
    )
    add("--device", choices=["cpu", "cuda"], help="where to compute; a GPU if there is one")
    add = parser.add_argument_group("train").add_argument
    add("--state", type=Path, default=_ROOT / "out/training.pt", help="resumed if it exists")
    add("--minutes", type=_positive, help="in all, resumed time included; 10 on a GPU, 45 on a CPU")
    add("--batch", type=_count, help="examples per step; 192 on a GPU, 32 on a CPU")
    add = parser.add_argument_group("evaluate").add_argument
    add("--seed", type=int, default=0, help="the first trial's seed")
    add("--trials", type=_count, default=50, help="how many seeds")
    return parser


def _train(arguments: argparse.Namespace, device: torch.device) -> None:
    cores = len(os.sched_getaffinity(0))
    on_gpu = device.type == "cuda"
    settings = Settings(
        sampler=arguments.sampler,
        state=arguments.state,
        out=arguments.checkpoint,
        minutes=arguments.minutes or (10 if on_gpu else 45),
        batch=arguments.batch or (192 if on_gpu else 32),
        # A frame takes 77 kB: 15 GB on a GPU, 4.6 GB on a CPU.
        pool_frames=200_000 if on_gpu else 60_000,
        workers=max(1, cores - 1 if on_gpu else cores // 8),
        device=device,
        compiled=not on_gpu,
    )
    train(settings)
    print(f"Wrote {arguments.checkpoint}")


def _evaluate(arguments: argparse.Namespace, device: torch.device) -> None:
    # transformers takes seconds to import, and training does not need it.
    from .evaluation import evaluate
    from .policy import Policy

    policy = Policy(arguments.checkpoint, device)
    trials = evaluate(policy, arguments.sampler, arguments.seed, arguments.trials)
    for trial in trials:
        if trial.outcome != "success":
            print(f"seed {trial.seed}: {trial.outcome}, score {trial.score}: {trial.instruction}")
    successes = sum(trial.outcome == "success" for trial in trials)
    steps = statistics.median(trial.steps for trial in trials)
    print(f"{successes} of {len(trials)} simulated trials succeeded; median {steps:g} steps")


def main() -> None:
    # The drawing processes fork, which the tokenizer's own threads do not survive.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # Asked this way, "is there a GPU" does not start CUDA before that fork.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    parser = _parser()
    arguments = parser.parse_args()
    if not arguments.sampler.is_file():
        parser.error(f"no {arguments.sampler}; run `cargo build --release -p tendon-samples`")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; use `--device cpu`")
    device = torch.device(arguments.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if arguments.command == "train":
        _train(arguments, device)
    elif (arguments.checkpoint / "model.safetensors").is_file():
        _evaluate(arguments, device)
    else:
        parser.error(f"{arguments.checkpoint} holds no model.safetensors; run `train` first")


if __name__ == "__main__":
    main()
