"""Examples' pictures as the model sees them. As many as fit in memory are decoded only once."""

import io
import mmap

import numpy as np
import psutil
from numpy.typing import NDArray
from PIL import Image

from .files import Refusal
from .labels import Example

_MEMORY_SHARE = 0.5


def squeezed(example: Example, side: int) -> NDArray[np.uint8]:
    """The whole frame as a square, rows by columns by colours."""
    try:
        with open(example.pictures, "rb") as pictures:
            pictures.seek(example.offset)
            frame = Image.open(io.BytesIO(pictures.read(example.length))).convert("RGB")
    except OSError as cause:
        raise Refusal(f"{example.pictures} is damaged; remove that episode's folder") from cause
    return np.asarray(frame.resize((side, side), Image.Resampling.BICUBIC))


class Frames:
    def __init__(self, examples: list[Example], side: int, processes: int) -> None:
        self._examples, self._side = examples, side
        frame_bytes = 3 * side * side
        room = int(_MEMORY_SHARE * psutil.virtual_memory().available) // processes
        count = max(1, min(len(examples), room // frame_bytes))
        # Anonymous maps are shared with the loader's forked workers.
        self._is_kept = np.frombuffer(mmap.mmap(-1, count), np.uint8)
        kept = np.frombuffer(mmap.mmap(-1, count * frame_bytes), np.uint8)
        self._kept = kept.reshape(count, side, side, 3)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        if index >= len(self._kept):
            return squeezed(self._examples[index], self._side)
        if not self._is_kept[index]:
            self._kept[index] = squeezed(self._examples[index], self._side)
            self._is_kept[index] = True
        return self._kept[index]
