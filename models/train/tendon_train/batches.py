"""Each step's batch. It depends only on the seed and the step, so a resumed run is the same run."""

import json
import zlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor
from torch.utils.data import Dataset

from .chunks import ACTION_VALUES, CHUNK_LENGTH, millimetres_per_unit
from .form import Form, blotted, garbled
from .frames import Frames
from .labels import ACTION_BINS, INSTRUCTION, Corpus, Example, Fields
from .vocabulary import EOS_ID, NEWLINE_ID

Batch = dict[str, Tensor]

# What a token is to the loss.
GIVEN, WORD, TRANSLATION, UNTAUGHT = 0, 1, 2, 3
# Lengths that the extra losses regress are in this unit, and pixels in about the same.
UNIT_METRES = 0.05
_LANDMARK_MIDDLE, _LANDMARK_UNIT = np.array([112, 112, 0.05]), np.array([16, 20, UNIT_METRES])
GEOMETRY_VALUES = 15

# The model must act on what it sees, not copy its own words. So some examples carry an outdated
# answer, or another example's plan, which the model reads but is not taught to write.
_STALE_SHARE, _FOREIGN_SHARE = 0.15, 0.25
# An operator may dictate a subtask, which then counts for more than the instruction.
_DICTATED_SHARE = 0.1
# Some have a garbled instruction, a blotted picture and any answer. They teach form alone.
_GARBLED_SHARE = 0.25
_SNAPPED_SHARE = 0.3
_FORM_EXAMPLES = 3000
# An answer's lines before its plan: reasoning, subtask and a blank one.
_THOUGHT_LINES = 3
# Most pictures are moved by a few of the model's pixels, so that none is learnt by heart. The
# prompt's pixel stays, as a detector's is a little off too.
_SHIFTED_SHARE, _MAX_SHIFT = 0.75, 3


@dataclass(frozen=True)
class Mix:
    size: int
    question_share: float
    seed: int
    # This process's number among several, and how many there are.
    rank: int = 0
    processes: int = 1
    # Whether pictures are shifted and answers muddled, as they are not when a model is judged.
    is_varied: bool = True


def chunk_targets(examples: list[Example], corpus: Corpus) -> Batch:
    absent = np.zeros((CHUNK_LENGTH, ACTION_VALUES), np.float32)
    chunks = [absent if example.chunk is None else example.chunk for example in examples]
    return {
        "chunk": torch.from_numpy(np.stack(chunks)),
        "has_chunk": torch.tensor([example.chunk is not None for example in examples]).float(),
        "usual_chunk": torch.tensor(corpus.usual_chunk)[None],
        "mm_per_unit": torch.tensor(millimetres_per_unit(corpus.statistics))[None],
    }


class Batches(Dataset[Batch]):
    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, image_side: int, mix: Mix) -> None:
        self._corpus, self._tokenizer, self._mix = corpus, tokenizer, mix
        # A `</s>` in an instruction is text.
        tokenizer.encode_special_tokens = True
        self.first_action_id = tokenizer.get_vocab_size(with_added_tokens=False) - ACTION_BINS
        self._examples = corpus.demonstrations + corpus.questions
        self._frames = Frames(self._examples, image_side, mix.processes)
        self._names = sorted(corpus.object_names)
        sample = corpus.demonstrations[:: max(1, len(corpus.demonstrations) // _FORM_EXAMPLES)]
        bins = (token for example in sample for token in example.action[:6])
        self._form = Form((self._words(example.answer) for example in sample), bins)
        # Steps before this one train on pictures alone.
        self.first_text_step = 0

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._mix.seed, self._mix.rank, step])
        chosen = [self._choose(rng) for _ in range(self._mix.size)]
        examples = [self._perhaps_dictated(self._examples[index], rng) for index in chosen]
        is_shifted = rng.random((len(chosen), 1)) < _SHIFTED_SHARE * self._mix.is_varied
        shifts = is_shifted * rng.integers(-_MAX_SHIFT, _MAX_SHIFT + 1, (len(chosen), 2))
        frames = [_shifted(self._frames[i], *by) for i, by in zip(chosen, shifts, strict=True)]
        is_garbled = rng.random(len(chosen)) < _GARBLED_SHARE * self._mix.is_varied
        for index in np.flatnonzero(is_garbled & (step >= self.first_text_step)):
            if examples[index].action:
                examples[index] = self._garbled(examples[index], rng)
                frames[index] = blotted(frames[index], rng)
        shares = shifts / len(frames[0])
        truths = [self._truth(each, by) for each, by in zip(examples, shares, strict=True)]
        batch = {key: torch.from_numpy(np.stack([t[key] for t in truths])) for key in truths[0]}
        batch["pixels"] = torch.from_numpy(np.stack(frames))
        batch |= chunk_targets(examples, self._corpus)
        batch["seed"] = torch.tensor(zlib.crc32(repr((self._mix, step)).encode()))
        if step >= self.first_text_step:
            texts = [self._text(example, rng) for example in examples]
            for key, rows in zip(("tokens", "roles"), zip(*texts, strict=True), strict=True):
                batch[key] = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True)
        return batch

    def usual_lengths(self) -> tuple[int, int]:
        """The tokens that nearly every prompt fits in, and nearly every whole example."""
        rng = np.random.default_rng(0)
        examples = [self._examples[self._choose(rng)] for _ in range(2000)]
        prompts = [len(self._tokenizer.encode(example.prompt)) for example in examples]
        wholes = [len(self._text(example, rng)[0]) for example in examples]
        return int(np.quantile(prompts, 0.998)), int(np.quantile(wholes, 0.998))

    def _choose(self, rng: Generator) -> int:
        demonstrations = len(self._corpus.demonstrations)
        if rng.random() < self._mix.question_share:
            return int(rng.integers(demonstrations, len(self._examples)))
        return int(rng.integers(demonstrations))

    def _perhaps_dictated(self, example: Example, rng: Generator) -> Example:
        """With another example's instruction, and its own subtask worded as Tendon dictates one."""
        is_drawn = self._mix.is_varied and rng.random() < _DICTATED_SHARE
        if not (is_drawn and example.answer and example.approach):
            return example
        instruction = INSTRUCTION.findall(self._any(rng).prompt)[0]
        _, rest = example.answer.split("\n", 1)
        return replace(
            example,
            prompt=INSTRUCTION.sub(lambda _: instruction, example.prompt),
            answer=f"REASONING: {example.approach}.\n{rest}",
            chunk=None,
            lesson="plan",
        )

    def _garbled(self, example: Example, rng: Generator) -> Example:
        other, words = self._any(rng), "".join(INSTRUCTION.findall(self._any(rng).prompt))
        return replace(
            example,
            prompt=INSTRUCTION.sub(lambda found: garbled(found[0], words, rng), example.prompt),
            answer=other.answer,
            action=other.action,
            truth="",
            chunk=None,
            lesson="form",
        )

    def _any(self, rng: Generator) -> Example:
        return self._examples[rng.integers(len(self._corpus.demonstrations))]

    def _words(self, answer: str) -> list[int]:
        return self._tokenizer.encode(answer, add_special_tokens=False).ids

    def _text(self, example: Example, rng: Generator) -> tuple[list[int], list[int]]:
        answer, luck = example.answer, rng.random()
        # The first line that is taught, and the first after it that is not.
        first, end = {"all": (0, 1000), "plan": (_THOUGHT_LINES, 1000), "form": (0, 0)}[
            example.lesson
        ]
        may_muddle = example.action and answer and self._mix.is_varied and example.lesson == "all"
        if may_muddle and luck < _STALE_SHARE:
            answer, end = example.earlier_answer, 0
        elif may_muddle and luck < _STALE_SHARE + _FOREIGN_SHARE:
            other = self._any(rng).answer
            lines = answer.split("\n")[:_THOUGHT_LINES] + other.split("\n")[_THOUGHT_LINES:]
            answer, end = "\n".join(lines), _THOUGHT_LINES
        prompt, words = self._tokenizer.encode(example.prompt).ids, self._words(answer)
        line = np.cumsum(np.equal(words, NEWLINE_ID))
        is_taught = (first <= line) & (line < end) | self._form.fixed(words)
        bins = list(example.action)
        if rng.random() < _SNAPPED_SHARE * self._mix.is_varied:
            bins[:3] = self._form.snapped(bins[:3])
        of_action = [TRANSLATION] * 3 + [WORD] * 4 if example.lesson != "form" else [UNTAUGHT] * 7
        roles = [GIVEN] * len(prompt) + np.where(is_taught, WORD, UNTAUGHT).tolist()
        roles += [*of_action[: len(bins)], WORD]
        return [*prompt, *words, *(self.first_action_id + bin for bin in bins), EOS_ID], roles

    def _truth(
        self, example: Example, shift: NDArray[np.float64]
    ) -> dict[str, NDArray[np.float32]]:
        """Each object and then the tool, as a landmark. Absent ones lie far off."""
        things = np.full((len(self._names) + 1, 3), -1000.0)
        hand, geometry = np.zeros(2), np.zeros(GEOMETRY_VALUES)
        if example.truth:
            truth: Fields = json.loads(example.truth)
            moved = np.append(224 * shift, 0)
            for name, landmark in truth["objects"].items():
                things[self._names.index(name)] = moved + landmark
            things[-1] = moved + truth["tool"]
            hand[:] = 2.5 * truth["opening"] - 1.5, truth["holding"]
            places = _centred(moved + [truth[key] for key in ("tool", "block", "destination")])
            step = 1 - 2 * np.array(example.action[:3]) / (ACTION_BINS - 1)
            to_go = np.divide(truth["to_go"], UNIT_METRES)
            geometry = np.concatenate([to_go, 2 * step, *places])
        arrays = {
            "has_truth": np.array(bool(example.truth)),
            "thing_shares": things[:, :2] / 224,
            "things": _centred(things),
            "hand": hand,
            "geometry": geometry,
        }
        return {key: array.astype(np.float32) for key, array in arrays.items()}


def _centred(landmarks: NDArray[np.float64]) -> NDArray[np.float64]:
    return (landmarks - _LANDMARK_MIDDLE) / _LANDMARK_UNIT


def _shifted(frame: NDArray[np.uint8], right: int, down: int) -> NDArray[np.uint8]:
    """The strip that comes free keeps what it had."""

    def overlap(by: int) -> slice:
        return slice(max(by, 0), len(frame) + min(by, 0))

    moved = frame.copy()
    moved[overlap(down), overlap(right)] = frame[overlap(-down), overlap(-right)]
    return moved
