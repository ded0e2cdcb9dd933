"""What keeps an answer in good form, even where the model is at a loss."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .labels import ACTION_BINS
from .vocabulary import EOS_ID, NEWLINE_ID

_CONTEXT_TOKENS = 4
_TIMES_SEEN = 3
_REPLACED_SHARE = 0.35
# Few enough bins that a translation's target still covers the true one.
_SNAP_BINS = 5


def _contexts(words: list[int]) -> Iterator[tuple[int, ...]]:
    line = 0
    for index, word in enumerate(words):
        yield line, *words[max(0, index - _CONTEXT_TOKENS) : index]
        line += word == NEWLINE_ID


class Form:
    """Learnt from a sample of answers, and of their actions."""

    def __init__(self, answers: Iterable[list[int]], actions: Iterable[int]) -> None:
        followers = defaultdict[tuple[int, ...], list[int]](list)
        for words in answers:
            for context, word in zip(_contexts(words), words, strict=True):
                followers[context].append(word)
        self._fixed = {
            context
            for context, seen in followers.items()
            if len(seen) >= _TIMES_SEEN and len(set(seen)) == 1
        }
        self._commonest_bin = Counter(actions).most_common(1)[0][0]

    def fixed(self, words: list[int]) -> NDArray[np.bool_]:
        """Which tokens follow from the few before them, whatever the picture and the task."""
        return np.array([context in self._fixed for context in _contexts(words)], dtype=bool)

    def snapped(self, bins: list[int]) -> list[int]:
        """A model often picks the very bin of a still axis, which a noisy label seldom has."""
        usual = self._commonest_bin
        return [usual if abs(own - usual) <= _SNAP_BINS else own for own in bins]


class Followers:
    """Which tokens keep an answer in form, after each few of its tokens."""

    def __init__(self, answers: Iterable[list[int]], digits: set[int], first_action: int) -> None:
        self._digits = digits
        self._actions = slice(first_action, first_action + ACTION_BINS)
        self._seen = defaultdict[tuple[int, ...], set[int]](set)
        for words in answers:
            for context, word in zip(self._contexts(words), words, strict=True):
                self._seen[context] |= digits if word in digits else {word}

    def allowed(self, answer: list[int], vocabulary: int) -> NDArray[np.bool_]:
        """A row for each of its tokens. Anything may follow words that no answer had."""
        allowed = np.zeros((len(answer), vocabulary), bool)
        for row, context, token in zip(allowed, self._contexts(answer), answer, strict=True):
            if self._actions.start <= token < self._actions.stop:
                row[self._actions] = True
            elif token != EOS_ID:
                row[list(self._seen[context]) if context in self._seen else slice(None)] = True
            row[token] = True
        return allowed

    def _contexts(self, words: list[int]) -> Iterator[tuple[int, ...]]:
        return _contexts([-1 if word in self._digits else word for word in words])


def garbled(instruction: str, other: str, rng: Generator) -> str:
    """With some words swapped for nonsense, for words of the `other`, or for both run together."""

    def stray() -> str:
        nonsense = "".join(rng.choice(list(string.ascii_lowercase), rng.integers(2, 8)))
        known = str(rng.choice(other.split() or [""]))
        return str(rng.choice([nonsense, known, known, known + nonsense[:4]]))

    def swapped(word: str) -> str:
        if rng.random() >= _REPLACED_SHARE:
            return word
        return " ".join(stray() for _ in range(rng.choice([1, 1, 1, 2, 4])))

    return " ".join(map(swapped, instruction.split()))


def blotted(frame: NDArray[np.uint8], rng: Generator) -> NDArray[np.uint8]:
    """With squares of any colour, for things that the model has never seen."""
    frame, side = frame.copy(), len(frame)
    for _ in range(rng.integers(3)):
        top, left = rng.integers(side // 4, 3 * side // 4, 2)
        size = rng.integers(side // 25, side // 7)
        frame[top : top + size, left : left + size] = rng.choice([25, 120, 215], 3)
    return frame
