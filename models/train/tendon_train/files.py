"""Whole files and folders, or none: an interrupted run never leaves half of one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Refusal(Exception):
    """Bad input. The message names the cause and the remedy."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write a file or a folder at, which then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    partial.replace(path)
