"""Recent examples, kept on the training device and topped up by drawing processes.

A GPU trains far faster than the simulator draws, so each frame is used several times.
"""

import multiprocessing
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from . import examples, simulator
from .examples import Arrays

Batch = dict[str, Tensor]

_CHUNK_FRAMES = 32
_PER_TASK = ("tokens", "roles", "geometry")


def _draw(
    sampler: Path, stream: int, tokenizer: Tokenizer, output: Connection, readers: list[Connection]
) -> None:
    # With these inherited ends shut, the pipe breaks if the trainer is killed, and we end too.
    for reader in readers:
        reader.close()
    # The trainer must never wait for a core.
    os.nice(10)
    # Unwinding stops the sampler too. Ctrl-C is the trainer's to handle.
    os.setpgrp()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    rng = np.random.default_rng(stream)
    with simulator.start(sampler, "draw", f"--stream={stream}") as source:
        while True:
            chunk = [examples.build(*source.read(), tokenizer, rng) for _ in range(_CHUNK_FRAMES)]
            output.send({key: np.stack([frame[key] for frame in chunk]) for key in chunk[0]})


class Pool:
    def __init__(
        self, sampler: Path, streams: range, tokenizer: Tokenizer, frames: int, device: torch.device
    ) -> None:
        self.drawn = 0
        self._capacity = frames - frames % _CHUNK_FRAMES
        self._device = device
        self._store: Batch = {}
        self._chunks: queue.Queue[Arrays | None] = queue.Queue(maxsize=2 * len(streams))
        context = multiprocessing.get_context("fork")
        self._workers = []
        readers = []
        for stream in streams:
            reader, writer = context.Pipe(duplex=False)
            readers.append(reader)
            arguments = (sampler, stream, tokenizer, writer, readers)
            worker = context.Process(target=_draw, args=arguments, daemon=True)
            worker.start()
            writer.close()
            self._workers.append(worker)
        self._receivers = [
            threading.Thread(target=self._receive, args=(r,), daemon=True) for r in readers
        ]
        for receiver in self._receivers:
            receiver.start()

    def _receive(self, reader: Connection) -> None:
        try:
            while True:
                self._chunks.put(reader.recv())
        except (EOFError, OSError):
            self._chunks.put(None)

    def top_up(self, at_least: int = 0) -> None:
        """Waits until `at_least` frames have been drawn. Beside a GPU, more cost nothing."""
        for _ in range(self._chunks.qsize() if self._device.type == "cuda" else 0):
            self._take_chunk()
        while self.drawn < at_least:
            self._take_chunk()

    def _take_chunk(self) -> None:
        chunk = self._chunks.get()
        if chunk is None:
            raise RuntimeError("a drawing process failed; its own message is above")
        start = self.drawn % self._capacity
        for key, array in chunk.items():
            rows = torch.from_numpy(array)
            if key not in self._store:
                shape = (self._capacity, *rows.shape[1:])
                self._store[key] = torch.empty(shape, dtype=rows.dtype, device=self._device)
            self._store[key][start : start + _CHUNK_FRAMES] = rows
        self.drawn += _CHUNK_FRAMES

    def sample(self, size: int) -> Batch:
        """Random frames, each with one of its tasks."""
        frames = torch.randint(min(self.drawn, self._capacity), (size,), device=self._device)
        tasks = torch.randint(self._store["tokens"].shape[1], (size,), device=self._device)
        return {
            key: rows[frames, tasks] if key in _PER_TASK else rows[frames]
            for key, rows in self._store.items()
        }

    def close(self) -> None:
        for worker in self._workers:
            worker.terminate()
        while any(receiver.is_alive() for receiver in self._receivers):
            with suppress(queue.Empty):
                self._chunks.get(timeout=0.05)
