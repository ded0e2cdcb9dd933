"""The training loop: in one process or several, saving as it goes."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from tokenizers import Tokenizer
from torch.utils.data import DataLoader, Dataset

from . import checkpoint, held_out, labels
from .batches import Batch, Batches, Mix
from .export import DEMO_TOWERS
from .features import FeatureBatches
from .files import Refusal, replacing
from .flow import Flow
from .lora import Lora
from .optimiser import fast_type
from .query import Query
from .recipe import Recipe
from .scratch import Scratch, learn_vocabulary
from .words import Words

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.4
_REPORT_SECONDS = 15
_SAVE_SECONDS = 120
_GPU_LOADERS = 4
_JUDGED_EXAMPLES = 1000
# Below this many steps, compiling takes longer than it saves.
_COMPILED_STEPS = 2000


@dataclass(frozen=True)
class Settings:
    datasets: list[Path]
    out: Path
    base: Path | None
    steps: int
    batch: int
    rate: float | None
    rank: int
    questions: float
    format: str
    seed: int
    cpu: bool
    head: str | None = None
    rare_words: bool = False

    @property
    def state(self) -> Path:
        return self.out.with_name(f"{self.out.name}.state")

    @property
    def schedule(self) -> tuple[int, float | None]:
        return self.steps, self.rate


def train(settings: Settings) -> None:
    if settings.out.exists():
        raise Refusal(f"{settings.out} exists; name a new folder with --out")
    # The early stages of training from scratch leave some weights without gradients.
    unused = DistributedDataParallelKwargs(find_unused_parameters=settings.base is None)
    accelerator = Accelerator(cpu=settings.cpu, kwargs_handlers=[unused])
    corpus = labels.read(
        settings.datasets, reasoning=settings.format == "emma-x", questions=settings.questions > 0
    )
    config = checkpoint.read_config(settings.base) if settings.base else None
    # The demo model is too small to learn every letter case of a word.
    lower_case = config is None or config.get("vision_backbone_id") == DEMO_TOWERS
    if lower_case:
        corpus.lower_instructions()
    taught, unseen = held_out.split(corpus)
    saved = torch.load(settings.state, "cpu") if settings.state.exists() else None
    identity = _identity(settings, corpus, accelerator.num_processes)
    if saved and saved["run"] != identity:
        raise Refusal(f"{settings.state} is of other data or options; delete it to start afresh")
    if saved and saved["step"] >= settings.steps and saved["schedule"] != settings.schedule:
        raise Refusal(
            f"{settings.state} has had {saved['step']} steps, with other --steps or --rate; "
            "raise --steps, or delete it to start afresh"
        )

    torch.manual_seed(settings.seed)
    torch.set_flush_denormal(True)
    rank, processes = accelerator.process_index, accelerator.num_processes
    mix = Mix(settings.batch, settings.questions, settings.seed, rank, processes)
    recipe, make_batches = _recipe(settings, taught, saved, accelerator)
    batches = make_batches(taught, mix)
    recipe.model.to(accelerator.device)
    recipe.begin(batches, settings.steps)
    if saved:
        recipe.model.load_state_dict(saved["weights"], strict=False)
        recipe.restore_optimiser(saved["optimiser"])
    first = saved["step"] if saved else 0
    accelerator.print(
        f"{len(taught.demonstrations)} samples and {len(taught.questions)} questions, "
        f"in {processes} processes on {accelerator.device.type}, from step {first}"
    )
    _Run(settings, recipe, accelerator, identity).take_steps(batches, first)
    if accelerator.is_main_process:
        card = {
            "norm_stats": {"tendon": {"action": corpus.statistics}},
            "prompt_format": settings.format,
            "answer_layout": "pred_all",
            "gripper_point": corpus.gripper_point(),
            "center_crop": False,
            "lower_case": lower_case,
        }
        with replacing(settings.out) as partial:
            recipe.export(partial, card)
        print(f"Wrote {settings.out}")
        plain = make_batches(unseen or taught, Mix(settings.batch, 0, 0, is_varied=False))
        count = -(-min(_JUDGED_EXAMPLES, len((unseen or taught).demonstrations)) // settings.batch)
        print(held_out.describe(held_out.measure(recipe.model, plain, count), unseen is not None))
    accelerator.end_training()


def _identity(settings: Settings, corpus: labels.Corpus, processes: int) -> str:
    """What a resumed run must share with the one that was saved."""
    free = ["out", "steps", "rate", "cpu"] + ["rare_words"] * (not settings.rare_words)
    fixed = {key: value for key, value in asdict(settings).items() if key not in free}
    return repr((fixed, processes, corpus.checksum(), corpus.statistics))


def _recipe(
    settings: Settings,
    corpus: labels.Corpus,
    saved: dict[str, Any] | None,
    accelerator: Accelerator,
) -> tuple[Recipe, Callable[[labels.Corpus, Mix], Dataset[Batch]]]:
    """The way to train, and what makes its batches."""
    base = settings.base
    if base and settings.head == "query":
        first = corpus.demonstrations[:_JUDGED_EXAMPLES]
        sample = FeatureBatches(replace(corpus, demonstrations=first), base, Mix(1, 0, 0))[0]
        query = Query(base, sample)
        query.start_from_base()
        return query, lambda part, mix: FeatureBatches(part, base, mix)
    recipe: Scratch | Lora | Words
    dtype = torch.bfloat16 if accelerator.device.type == "cuda" else torch.float32
    if base and settings.rare_words:
        recipe = Words(base, corpus, dtype)
    elif base:
        recipe = (Flow if settings.head else Lora)(base, settings.rank, dtype)
    else:
        texts = [saved["tokenizer"] if saved else learn_vocabulary(corpus).to_str()]
        if accelerator.num_processes > 1:
            torch.distributed.broadcast_object_list(texts)
        recipe = Scratch(corpus, Tokenizer.from_str(texts[0]))
        if settings.steps >= _COMPILED_STEPS:
            recipe.model.compile(dynamic=False)
    return recipe, lambda part, mix: Batches(part, recipe.tokenizer, recipe.image_side, mix)


@dataclass
class _Run:
    settings: Settings
    recipe: Recipe
    accelerator: Accelerator
    identity: str

    def take_steps(self, batches: Dataset[Batch], first: int) -> None:
        device, steps = self.accelerator.device, range(first, self.settings.steps)
        model = self.accelerator.prepare_model(self.recipe.model)
        workers = _GPU_LOADERS if device.type == "cuda" else 0
        loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers)
        use_bf16 = fast_type(device) == torch.bfloat16
        began = reported = saved = time.monotonic()
        recent = []
        for step, batch in zip(steps, loader, strict=True):
            batch = {key: rows.to(device) for key, rows in self.recipe.shape(batch, step).items()}
            model.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=use_bf16):
                figures = model(batch)
            self.accelerator.backward(figures["loss"])
            recent.append({name: value.item() for name, value in figures.items()})
            if not figures["loss"].isfinite():
                raise Refusal(f"training diverged at step {step}; give a lower --rate")
            self.recipe.update(self._rate(step))
            now, is_last = time.monotonic(), step == steps[-1]
            if now - reported >= _REPORT_SECONDS or is_last:
                self._report(f"{now - began:5.0f} s  step {step + 1}", recent)
                reported, recent = now, []
            if now - saved >= _SAVE_SECONDS or is_last:
                self._save(step + 1)
                saved = now

    def _rate(self, step: int) -> float:
        steps = self.settings.steps
        rising = (step + 1) / min(_WARM_UP_STEPS, 1 + steps // 10)
        falling = (1 - step / steps) / _DECAY_SHARE
        return (self.settings.rate or self.recipe.peak_rate) * min(1, rising, falling)

    def _report(self, heading: str, recent: list[dict[str, float]]) -> None:
        alike = [figures for figures in recent if figures.keys() == recent[-1].keys()]
        means = {name: sum(each[name] for each in alike) / len(alike) for name in alike[0]}
        shown = "  ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        self.accelerator.print(f"{heading}  {shown}", flush=True)

    def _save(self, step: int) -> None:
        if not self.accelerator.is_main_process:
            return
        weights = self.recipe.model.named_parameters()
        state = {
            "run": self.identity,
            "step": step,
            "schedule": self.settings.schedule,
            "tokenizer": isinstance(self.recipe, Scratch) and self.recipe.tokenizer.to_str(),
            "weights": {name: weight for name, weight in weights if weight.requires_grad},
            "optimiser": self.recipe.optimiser_state(),
        }
        with replacing(self.settings.state) as partial:
            torch.save(state, partial)
