"""The training loop. Its schedule runs on the clock, so a run takes the time it is given."""

import io
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from . import examples, simulator, vocabulary
from .export import export
from .files import write_atomically
from .learner import Learner
from .optimiser import Optimiser, fast_type
from .pool import Batch, Pool

_PEAK_RATE = 3e-3
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.5
# On a CPU, the towers train alone until the first share of the time, and the answer's opening
# until the second. A GPU would only wait for frames.
_STAGE_ENDS = (0.14, 0.45)
_REPORT_SECONDS = 15
_SAVE_SECONDS = 120
_VOCABULARY_FRAMES = 200

Step = Callable[[Batch], dict[str, Tensor]]


@dataclass(frozen=True)
class Settings:
    sampler: Path
    state: Path
    out: Path
    minutes: float
    batch: int
    pool_frames: int
    workers: int
    device: torch.device
    compiled: bool = False


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    # Stream 0 gives the vocabulary. A resumed run takes new streams, and so new scenes.
    next_stream: int = 1


def train(settings: Settings) -> None:
    saved = torch.load(settings.state, "cpu") if settings.state.exists() else None
    progress = Progress(**saved["progress"]) if saved else Progress()
    tokenizer = (
        Tokenizer.from_str(saved["tokenizer"]) if saved else learn_vocabulary(settings.sampler)
    )
    streams = range(progress.next_stream, progress.next_stream + settings.workers)
    progress.next_stream = streams.stop
    # The workers fork, so they must start before CUDA does.
    pool = Pool(settings.sampler, streams, tokenizer, settings.pool_frames, settings.device)

    torch.manual_seed(streams.start)
    torch.set_flush_denormal(True)
    if settings.device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    model = Learner().to(settings.device)
    optimiser = Optimiser(model, settings.device)
    if saved:
        model.load_state_dict(saved["model"])
        optimiser.restore(saved["optimiser"])
        print(f"Resuming {settings.state} after {progress.seconds / 60:.1f} minutes", flush=True)

    def save() -> None:
        state = io.BytesIO()
        weights = {"model": model.state_dict(), "optimiser": optimiser.state()}
        torch.save(
            {**weights, "tokenizer": tokenizer.to_str(), "progress": asdict(progress)}, state
        )
        write_atomically(settings.state, state.getvalue())

    # A pool that starts small is learnt by heart.
    first_frames = min(settings.pool_frames, 64 * settings.batch)
    try:
        pool.top_up(at_least=first_frames)
        losses: list[Step] = [model.look, model.aim, model.forward]
        if settings.compiled:
            losses = [torch.compile(each, dynamic=False) for each in losses]
        stages = [_make_step(each, model, optimiser, settings.device) for each in losses]
        if settings.device.type == "cuda":
            stages = [_as_cuda_graph(stages[-1], pool.sample(settings.batch))] * len(stages)
        _run_schedule(settings, progress, pool, stages, optimiser.rate, save)
    finally:
        pool.close()
    save()
    export(model, tokenizer, settings.out)


def learn_vocabulary(sampler: Path) -> Tokenizer:
    rng = np.random.default_rng(0)
    with simulator.start(sampler, "draw", "--stream=0") as source:
        records = [source.read()[0] for _ in range(_VOCABULARY_FRAMES)]
    return vocabulary.train(text for record in records for text in examples.texts(record, rng))


def _run_schedule(
    settings: Settings,
    progress: Progress,
    pool: Pool,
    stages: list[Step],
    rate: Tensor,
    save: Callable[[], None],
) -> None:
    began = time.monotonic() - progress.seconds
    first = progress.steps
    # The drawing processes yield the cores to us, so wait for them rather than overfit.
    most_uses = 16 if settings.device.type == "cuda" else 8
    reported = saved = progress.seconds
    while (share_left := 1 - progress.seconds / (60 * settings.minutes)) > 0:
        progress.steps += 1
        rate.fill_(_PEAK_RATE * min(1, progress.steps / _WARM_UP_STEPS, share_left / _DECAY_SHARE))
        step = stages[sum(1 - share_left >= end for end in _STAGE_ENDS)]
        figures = step(pool.sample(settings.batch))
        pool.top_up(at_least=(progress.steps - first) * settings.batch // most_uses)
        if not figures["loss"].isfinite():
            raise RuntimeError(f"training diverged at step {progress.steps}; lower the peak rate")
        progress.seconds = time.monotonic() - began
        if progress.seconds - reported >= _REPORT_SECONDS:
            reported = progress.seconds
            shown = "  ".join(f"{name} {value.item():.3f}" for name, value in figures.items())
            print(
                f"{reported:5.0f} s  step {progress.steps}  frames {pool.drawn}  {shown}",
                flush=True,
            )
        if progress.seconds - saved >= _SAVE_SECONDS:
            saved = progress.seconds
            save()


def _make_step(losses: Step, model: Learner, optimiser: Optimiser, device: torch.device) -> Step:
    use_bf16 = fast_type(device) == torch.bfloat16

    def step(batch: Batch) -> dict[str, Tensor]:
        model.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bf16, cache_enabled=False):
            figures = losses(batch)
        figures["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimiser.step()
        return {name: value.detach() for name, value in figures.items()}

    return step


def _as_cuda_graph(step: Step, inputs: Batch) -> Step:
    """So small a model would spend most of its time launching kernels one by one."""
    # Capture needs a warm-up on a side stream. The rate is still 0, so no weight moves.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(inputs)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        figures = step(inputs)

    def replay(batch: Batch) -> dict[str, Tensor]:
        for key, rows in batch.items():
            inputs[key].copy_(rows)
        graph.replay()
        return figures

    return replay
