"""Teaching only the embeddings of words that plain instructions and answers do not use.

A small model meets such words too seldom, and one of them can throw its answer out of form. What it
does with a plain instruction cannot change, so its heads are kept.
"""

import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from . import checkpoint
from .batches import GIVEN, Batch, Batches
from .files import Refusal
from .form import Followers
from .labels import Corpus
from .lora import TextLosses, load_to_tune
from .losses import Figures
from .optimiser import Optimised, Optimiser
from .vocabulary import NEWLINE_ID

_TABLE = "language_model.model.embed_tokens.weight"
# An instruction that this many episodes share is a plain one.
_PLAIN_EPISODES = 4
_SAMPLED_ANSWERS = 6000
_SCRAMBLED_SHARE = 0.7
# A slip of form is rare, and ends a run.
_FORM_WEIGHT = 10


class Embedding(nn.Module):
    """A table in which only some rows learn."""

    table: Tensor
    is_rare: Tensor

    def __init__(self, table: Tensor, is_rare: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)
        self.register_buffer("is_rare", is_rare[:, None], persistent=False)
        self.change = nn.Parameter(torch.zeros(table.shape))

    def rows(self) -> Tensor:
        return self.table + (self.is_rare * self.change).to(self.table.dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.rows())


class FormLosses(TextLosses):
    """Mends slips of form, and otherwise keeps to what the base would answer."""

    def __init__(self, hub: checkpoint.HubModel, embedding: Embedding) -> None:
        super().__init__(hub)
        hub.language_model.set_input_embeddings(embedding)

    def forward(self, batch: Batch) -> Figures:
        if not self.training:
            return super().forward(batch)
        embedding = cast(Embedding, self.hub.language_model.get_input_embeddings())
        with torch.no_grad():
            image = self.hub(batch["pixels"])
            before = self._log_odds(batch, image, embedding.table)
        now = self._log_odds(batch, image, embedding.rows())
        drift = functional.kl_div(now, before, reduction="sum", log_target=True) / len(image)
        slips = -now.masked_fill(~batch["allowed"], -torch.inf).logsumexp(-1).sum() / len(image)
        return {"loss": drift + _FORM_WEIGHT * slips, "drift": drift, "slips": slips}

    def _log_odds(self, batch: Batch, image: Tensor, table: Tensor) -> Tensor:
        """At each token of the answers."""
        text = functional.embedding(batch["tokens"][:, :-1], table)
        rows = torch.cat([text[:, :1], image.to(text.dtype), text[:, 1:]], dim=1)
        kept = text.shape[1] - 1
        output = self.hub.language_model(inputs_embeds=rows, use_cache=False, logits_to_keep=kept)
        return output.logits[batch["roles"][:, 2:] != GIVEN].float().log_softmax(-1)


class Words(Optimised):
    peak_rate = 3e-3

    def __init__(self, base: Path, corpus: Corpus, dtype: torch.dtype) -> None:
        self._base = base
        hub = load_to_tune(base, dtype).requires_grad_(False)
        self.tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
        self.image_side = hub.image_side
        table = hub.get_parameter(_TABLE).detach()
        answers = dict.fromkeys(each.answer for each in corpus.demonstrations)
        self._answers = [each.ids[1:] for each in self.tokenizer.encode_batch(list(answers))]
        prompts = {each.pictures: each.prompt for each in corpus.demonstrations}.values()
        instructions, wording = Counter[tuple[int, ...]](), set[int]()
        for prompt in self.tokenizer.encode_batch(list(prompts)):
            tokens = torch.tensor(prompt.ids)
            instructions[tuple(tokens[_is_instruction(tokens)].tolist())] += 1
            wording.update(tokens[~_is_instruction(tokens)].tolist())
        plain = [words for words, count in instructions.items() if count >= _PLAIN_EPISODES]
        used = _counts(instructions, len(table))
        self._is_rare = (used > 0) & (_counts([wording, *plain, *self._answers], len(table)) == 0)
        if not self._is_rare.any():
            raise Refusal("these instructions have no rare word; add episodes with other wordings")
        self._chances = used.sqrt()
        self._embedding = Embedding(table, self._is_rare)
        self._losses = FormLosses(hub, self._embedding).train()
        self.model: nn.Module = self._losses

    def begin(self, batches: Batches, steps: int) -> None:
        self._losses.first_action_id = batches.first_action_id
        ids = self.tokenizer.get_vocab()
        digits = {ids[str(digit)] for digit in range(10)}
        sample = self._answers[:: max(1, len(self._answers) // _SAMPLED_ANSWERS)]
        self._followers = Followers(sample, digits, batches.first_action_id)
        self._optimiser = Optimiser(self._embedding)

    def shape(self, batch: Batch, step: int) -> Batch:
        """Most instructions have tokens swapped for any others."""
        luck = torch.Generator().manual_seed(int(batch["seed"]))
        tokens, roles = batch["tokens"], batch["roles"]
        draws = torch.rand(2, len(tokens), 1, generator=luck)
        is_scrambled, shares = draws[0] < _SCRAMBLED_SHARE, draws[1].square()
        is_swapped = torch.rand(tokens.shape, generator=luck) < is_scrambled * shares
        strays = self._chances.multinomial(tokens.numel(), True, generator=luck).view_as(tokens)
        answers = [row[own != GIVEN].tolist() for row, own in zip(tokens, roles, strict=True)]
        allowed = [self._followers.allowed(answer, len(self._chances)) for answer in answers]
        return batch | {
            "tokens": strays.where(is_swapped & _is_instruction(tokens), tokens),
            "allowed": torch.cat([torch.from_numpy(each) for each in allowed]),
        }

    @torch.no_grad()
    def export(self, folder: Path, config: dict[str, Any]) -> None:
        """The base, with its own card and its heads."""
        checkpoint.copy(self._base, folder, shutil.ignore_patterns(".*"))
        for shard in checkpoint.shards(self._base):
            weights = load_file(shard)
            if _TABLE in weights:
                taught = self._embedding.rows().cpu().to(weights[_TABLE].dtype)
                weights[_TABLE] = taught.where(self._is_rare[:, None], weights[_TABLE])
                save_file(weights, folder / shard.name, {"format": "pt"})


def _is_instruction(tokens: Tensor) -> Tensor:
    """Which tokens are on the third line of Emma-X's prompt."""
    return ((tokens == NEWLINE_ID).cumsum(-1) == 2) & (tokens != NEWLINE_ID)


def _counts(texts: Iterable[Iterable[int]], vocabulary: int) -> Tensor:
    tokens = torch.tensor([token for text in texts for token in text])
    return tokens.bincount(minlength=vocabulary).float()
