"""The two papers' comparisons at the demo model's scale, on held-out simulated episodes.

    PYTHONPATH=models/train python benches/heads.py DATASET CHECKPOINT

DATASET needs labels, questions, and the features of CHECKPOINT. Each head is trained afresh, once.
Brackets hold 95% intervals from resampling the held-out episodes.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from tendon_train import checkpoint, labels
from tendon_train.batches import Batch, Batches, Mix, chunk_targets
from tendon_train.features import FeatureBatches
from tendon_train.flow import Flow, FlowLosses
from tendon_train.heads import GAP_TOKENS, PLAN_ROWS, FlowHead
from tendon_train.labels import INSTRUCTION, Corpus, Example
from tendon_train.optimiser import fast_type
from tendon_train.query import Query, QueryLosses
from tokenizers import Tokenizer
from torch import Tensor
from torch.utils.data import Dataset

HELD_OUT_EPISODES = 150
BATCH = 32


def episodes(corpus: Corpus) -> list[list[Example]]:
    by_episode = defaultdict[str, list[Example]](list)
    for example in corpus.demonstrations:
        by_episode[example.pictures].append(example)
    return list(by_episode.values())


def only(corpus: Corpus, kept: list[list[Example]]) -> Corpus:
    names = {episode[0].pictures for episode in kept}
    questions = [question for question in corpus.questions if question.pictures in names]
    return replace(corpus, demonstrations=sum(kept, []), questions=questions)


def interval(values: Tensor, examples: list[Example]) -> str:
    _, episode = np.unique([example.pictures for example in examples], return_inverse=True)
    sums, counts = np.bincount(episode, values.numpy()), np.bincount(episode)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.quantile(sums[draws].sum(1) / counts[draws].sum(1), [0.025, 0.975])
    return f"{values.mean():.1f} ({low:.1f}–{high:.1f})"


def millimetres(chunks: Tensor, examples: list[Example], corpus: Corpus) -> str:
    wanted = chunk_targets(examples, corpus)
    misses = (chunks.clamp(-1, 1) - wanted["chunk"])[..., :3] * wanted["mm_per_unit"][0]
    return interval(misses.norm(dim=-1).mean(1), examples)


def fit(recipe: Query | Flow, batches: Dataset[Batch], steps: int) -> None:
    torch.manual_seed(0)
    recipe.begin(batches, steps)
    for step in range(steps):
        recipe.model.zero_grad()
        batch = batches[step]
        with torch.autocast("cpu", enabled=fast_type(torch.device("cpu")) == torch.bfloat16):
            loss = recipe.model(batch)["loss"]
        loss.backward()
        recipe.update(recipe.peak_rate * min(1, (step + 1) / 30, 2.5 * (1 - step / steps)))
    recipe.model.eval()


def compare_query(taught: Corpus, unseen: Corpus, base: Path, steps: int) -> None:
    language = checkpoint.load(base, torch.float32).language_model.model
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))

    @torch.no_grad()
    def read_alone(example: Example) -> Tensor:
        ids = tokenizer.encode(INSTRUCTION.findall(example.prompt)[0]).ids
        states = language(torch.tensor([ids])).last_hidden_state
        return torch.nn.functional.adaptive_avg_pool1d(states.mT, PLAN_ROWS).mT[0]

    def frames(corpus: Corpus, is_alone: bool) -> FeatureBatches:
        batches = FeatureBatches(corpus, base, Mix(BATCH, 0, 1))
        if is_alone:
            batches.frames = [(e, rows, [(read_alone(e), 0)]) for e, rows, _ in batches.frames]
        return batches

    @torch.no_grad()
    def error(recipe: Query, judged: FeatureBatches, shift: int = 0) -> str:
        examples, pictures, met = zip(*judged.frames, strict=True)
        plans, ages = zip(*(plans[-1] for plans in met), strict=True)
        assert isinstance(recipe.model, QueryLosses)
        chunks = recipe.model.head(
            torch.stack(pictures).float(),
            torch.stack(plans).float().roll(shift, 0),
            torch.tensor([example.gripper for example in examples]).float(),
            torch.tensor(ages).float(),
        )
        return millimetres(chunks, list(examples), taught)

    print("query: action error in mm, with the plan | the instruction alone | a wrong plan")
    for count in (10, 25, len(episodes(taught))):
        recipes = []
        for is_alone in (False, True):
            batches = frames(only(taught, episodes(taught)[:count]), is_alone)
            recipes.append(Query(base, batches[0]))
            fit(recipes[-1], batches, min(steps, 20 * count))
        planned, alone = frames(unseen, False), frames(unseen, True)
        errors = (
            error(recipes[0], planned),
            error(recipes[1], alone),
            error(recipes[0], planned, 50),
        )
        print(f"  {count} demonstrations: {' | '.join(errors)}", flush=True)


class Pooled(FlowLosses):
    """The mean of the backbone's states, in the GAP tokens' place."""

    @torch.no_grad()
    def _after(self, pixels: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        rows = self.text.hub.rows(pixels, tokens[:, : int(lengths.max())])
        states = self.text.hub.language_model.model(inputs_embeds=rows).last_hidden_state.float()
        ends = lengths[:, None] + rows.shape[1] - lengths.max()
        is_real = (torch.arange(rows.shape[1]) < ends)[..., None]
        mean = (states * is_real).sum(1, keepdim=True) / ends[..., None]
        return mean.expand(-1, GAP_TOKENS, -1)


class InOrder(Batches):
    def every(self) -> Iterator[Batch]:
        self._next = 0
        for step in range(len(self._corpus.demonstrations) // BATCH):
            yield self[step]

    def _choose(self, rng: np.random.Generator) -> int:
        self._next += 1
        return self._next - 1


def compare_flow(taught: Corpus, unseen: Corpus, base: Path, steps: int) -> None:
    print("flow: action error in mm | linear probes in %, for gripper | direction | size of motion")
    for name, questions in [("GAP", 0.2), ("GAP", 0.0), ("pooled", 0.2)]:
        recipe = Flow(base, 32, torch.float32)
        model = recipe.model
        assert isinstance(model, FlowLosses)
        fresh = FlowLosses(model.text, recipe.tokenizer.encode("Out:").ids[-1])
        model.start_from(FlowHead(fresh.gap.shape[1]).state_dict() | {"gap": fresh.gap_rows()})
        model.__class__ = Pooled if name == "pooled" else FlowLosses
        make = recipe.tokenizer, recipe.image_side
        fit(recipe, Batches(taught, *make, Mix(BATCH, questions, 1)), steps)

        found = []
        for part in (only(taught, episodes(taught)[: 3 * HELD_OUT_EPISODES]), unseen):
            with torch.no_grad():
                batches = InOrder(part, *make, Mix(BATCH, 0, 0, is_varied=False)).every()
                states = torch.cat([model.states(batch) for batch in batches])
            examples = part.demonstrations[: len(states)]
            first = chunk_targets(examples, taught)["chunk"][:, 0]
            move = first[:, :3]
            direction, size = torch.cat([move, -move], 1).argmax(1), move.norm(dim=1)
            classes = [first[:, 6] > 0, direction, torch.bucketize(size, torch.tensor([0.4, 1.0]))]
            found.append((states.flatten(1), classes))
        with torch.no_grad():
            figures = [millimetres(model.head(states), examples, taught)]
        (seen, answers), (new, wanted) = found
        for known, right in zip(answers, wanted, strict=True):
            guessed = RidgeClassifierCV([1, 10, 100]).fit(seen, known.long()).predict(new)
            figures.append(interval(100.0 * (torch.tensor(guessed) == right), examples))
        print(f"  {name}, {questions:.0%} questions: {' | '.join(figures)}", flush=True)


def main(dataset: Path, base: Path, query_steps: int, flow_steps: int) -> None:
    corpus = labels.read([dataset], reasoning=True, questions=True)
    corpus.lower_instructions()
    every = episodes(corpus)
    unseen, taught = (
        only(corpus, every[:HELD_OUT_EPISODES]),
        only(corpus, every[HELD_OUT_EPISODES:]),
    )
    compare_query(taught, unseen, base, query_steps)
    compare_flow(taught, unseen, base, flow_steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("base", type=Path)
    parser.add_argument("--query-steps", type=int, default=1500)
    parser.add_argument("--flow-steps", type=int, default=300)
    main(**vars(parser.parse_args()))
