"""Trains a model on labelled datasets: the demo model from scratch, or any checkpoint with LoRA.
It can also add an action head to a checkpoint.

For several GPUs, start it with `accelerate launch --multi_gpu -m tendon_train`, and for several
CPU processes with `torchrun --standalone --nproc-per-node 2 -m tendon_train --cpu`.
"""

import argparse
import os
import sys
from pathlib import Path

from .files import Refusal


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0 to 1")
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
    add("datasets", type=Path, nargs="+", help="folders that `tendon dataset label` has labelled")
    add("--out", type=Path, required=True, help="a new folder; OUT.state is resumed if it exists")
    add("--base", type=Path, help="a checkpoint's folder to fine-tune with LoRA")
    add("--head", type=str.lower, choices=["flow", "query"], help="add this action head to --base")
    add("--rare-words", action="store_true", help="teach --base only to bear unusual instructions")
    add("--steps", type=_count, default=1000, help="in all, resumed ones included")
    add("--batch", type=_count, default=32, help="examples per step in each process")
    add("--rate", type=_positive, help="the peak learning rate; by default it suits the model")
    add("--rank", type=_count, default=32, help="of the LoRA adapters")
    add("--questions", type=_share, default=0.0, help="the share of examples that are questions")
    add(
        "--format",
        type=str.lower,
        choices=["emma-x", "openvla"],
        default="emma-x",
        help="with reasoning, or actions alone",
    )
    add("--seed", type=_count, default=1, help="fixes the first weights and the batches")
    add("--cpu", action="store_true", help="use no GPU")
    return parser


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.questions and arguments.format == "openvla":
        parser.error("--questions needs a model that writes text; leave out --format openvla")
    if arguments.head and not arguments.base:
        parser.error("--head needs --base, the checkpoint that gets the head")
    if arguments.head == "query" and arguments.questions:
        parser.error("--head query leaves the backbone as it is; leave out --questions")
    is_plain = not (arguments.head or arguments.questions or arguments.format == "openvla")
    if arguments.rare_words and not (arguments.base and is_plain):
        parser.error("--rare-words needs --base, and takes no --head, --questions or --format")
    # The loader's workers fork, which the tokenizer's own threads do not survive.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # PyTorch takes seconds to import, and `--help` does not need it.
    from .training import Settings, train

    try:
        train(Settings(**vars(arguments)))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from the last save.")


if __name__ == "__main__":
    main()
