"""Training the demo model from nothing.

Finding the goal is the slow thing to learn, and needs few of an example's tokens. So the towers
first train alone, then with only the opening of each answer, and last with all of it.
"""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional

from . import vocabulary
from .batches import Batch, Batches
from .export import export
from .labels import Corpus
from .learner import Learner
from .optimiser import Optimised, Optimiser
from .sizes import VISION

# As shares of the steps.
_STAGE_ENDS = (0.3, 0.72)
_OPENING_TOKENS = 2
_VOCABULARY_EXAMPLES = 1000


def learn_vocabulary(corpus: Corpus) -> Tokenizer:
    every = corpus.demonstrations + corpus.questions
    examples = every[:: max(1, len(every) // _VOCABULARY_EXAMPLES)]
    return vocabulary.train(text for each in examples for text in (each.prompt, each.answer))


class Scratch(Optimised):
    image_side = VISION.image_side
    peak_rate = 3e-3

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._learner = Learner(len(corpus.object_names))
        self.model: nn.Module = self._learner
        # The early stages learn from the simulator's truth, which real frames lack.
        self._stage_ends = _STAGE_ENDS if corpus.object_names else (0, 0)

    def begin(self, batches: Batches, steps: int) -> None:
        self._optimiser = Optimiser(self.model, longest_gradient=2.0)
        batches.first_text_step, self._first_whole_step = (int(steps * e) for e in self._stage_ends)
        prompt, self._whole_length = batches.usual_lengths()
        self._opening_length = prompt + _OPENING_TOKENS

    def shape(self, batch: Batch, step: int) -> Batch:
        """Text of one length, so that each stage compiles once. A rare example loses its end."""
        if "tokens" not in batch:
            return batch
        length = self._opening_length if step < self._first_whole_step else self._whole_length
        padding = (0, length - batch["tokens"].shape[1])
        return batch | {key: functional.pad(batch[key], padding) for key in ("tokens", "roles")}

    def export(self, folder: Path, config: dict[str, Any]) -> None:
        export(self._learner, self.tokenizer, folder, config)
