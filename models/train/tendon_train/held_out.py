"""Judges a trained model on episodes that it has not seen."""

import zlib
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import Dataset

from .batches import Batch
from .labels import Corpus, Example

_ONE_IN, _MOST_EPISODES = 10, 200
# Past these, a model has not learnt the form of an answer.
_BROKEN_SHARE, _WRONG_WORDS_SHARE = 0.5, 0.4
# A head must miss by less than this share of what a blind one would.
_BLIND_SHARE = 0.9


def split(corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """What to train on, and what to hold out, if there are episodes to spare."""
    episodes = {example.pictures for example in corpus.demonstrations}
    shuffled = sorted(episodes, key=lambda path: (_luck(path), path))
    held = set(shuffled[: min(len(episodes) // _ONE_IN, _MOST_EPISODES)])

    def part(examples: list[Example], is_held: bool) -> list[Example]:
        return [example for example in examples if (example.pictures in held) == is_held]

    taught = replace(
        corpus,
        demonstrations=part(corpus.demonstrations, False),
        questions=part(corpus.questions, False),
    )
    unseen = replace(corpus, demonstrations=part(corpus.demonstrations, True), questions=[])
    return taught, unseen if held else None


def _luck(pictures: str) -> int:
    return zlib.crc32(Path(pictures).parent.name.encode())


@torch.no_grad()
def measure(model: nn.Module, batches: Dataset[Batch], count: int) -> dict[str, float]:
    device = next(model.parameters()).device
    model.eval()
    # Not through a call, which would compile it again.
    each = [
        model.forward({key: rows.to(device) for key, rows in batches[step].items()})
        for step in range(count)
    ]
    model.train()
    return {name: sum(figures[name].item() for figures in each) / count for name in each[0]}


def describe(figures: dict[str, float], is_unseen: bool) -> str:
    where = "Held out" if is_unseen else "On its own data, as there is too little to hold out"
    lines = [f"{where}: loss {figures['loss']:.3f}."]
    if "broken" in figures:
        lines.append(f"After the right words, its actions miss by {figures['token_mm']:.1f} mm.")
        if figures["broken"] > _BROKEN_SHARE or figures["wrong_words"] > _WRONG_WORDS_SHARE:
            lines.append(
                f"This model cannot answer yet: {figures['broken']:.0%} of its answers lose their "
                f"form, and {figures['wrong_words']:.0%} of its words are wrong. Raise --steps."
            )
    if "head_mm" in figures:
        lines.append(
            f"The head's actions miss by {figures['head_mm']:.1f} mm, where a blind guess gives "
            f"{figures['blind_mm']:.1f}. It sets the gripper wrongly in "
            f"{figures['gripper_misses']:.1%} of them."
        )
        if figures["head_mm"] > _BLIND_SHARE * figures["blind_mm"]:
            lines.append("This head cannot act yet. Raise --steps, or give it more episodes.")
    return "\n".join(lines)
