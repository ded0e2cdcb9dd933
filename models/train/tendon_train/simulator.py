"""Talks to `tendon-samples`, the Rust program that draws the tabletop."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .sizes import IMAGE_SIDE

Record = dict[str, Any]


@dataclass
class Simulator:
    requests: IO[bytes]
    replies: IO[bytes]

    def read(self) -> tuple[Record, Image.Image]:
        header = self.replies.readline()
        if not header:
            raise RuntimeError("tendon-samples ended early; its own message is above")
        record: Record = json.loads(header)
        width, height = record["size"]
        return record, Image.frombytes(
            "RGB", (width, height), self.replies.read(3 * width * height)
        )

    def send(self, actions: list[list[float] | None]) -> None:
        self.requests.write(json.dumps(actions).encode() + b"\n")
        self.requests.flush()


@contextmanager
def start(sampler: Path, *arguments: str) -> Iterator[Simulator]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sampler, *arguments], stdin=pipe, stdout=pipe, pipesize=1 << 20
    ) as process:
        assert process.stdin and process.stdout
        try:
            yield Simulator(process.stdin, process.stdout)
        finally:
            process.kill()


def squeeze(frame: Image.Image) -> NDArray[np.uint8]:
    """The whole frame as the model's square, rows by columns by colours."""
    return np.asarray(frame.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BICUBIC))
