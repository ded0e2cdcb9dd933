"""Turns the simulator's labelled frames into arrays to train on."""

import io
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from . import actions, wording
from .simulator import Record, squeeze
from .sizes import GRID, TEXT_LENGTH
from .vocabulary import EOS_ID, NEWLINE_ID, PAD_ID

Arrays = dict[str, NDArray[Any]]

# What a token is to the loss.
GIVEN, WORD, TRANSLATION = 0, 1, 2

# The eight colours of object, then the gripper.
THINGS = 9
# Lengths that the extra losses regress are in this unit, about this point.
UNIT_METRES = 0.05
_MIDDLE = np.array([0.30, 0.0, 0.05])

_JPEG_SHARE = 0.4
# The model must act on what it sees, not copy its own words. So some examples carry an outdated
# thought or a wild plan, which the model reads but is not taught to write.
_STALE_SHARE = 0.2
_WILD_SHARE = 0.25
_PLAN_NOISE_METRES, _WILD_NOISE_METRES = 0.003, 0.03
_PIXELS_PER_METRE = 500


def build(record: Record, frame: Image.Image, tokenizer: Tokenizer, rng: Generator) -> Arrays:
    """One frame with its several tasks."""
    texts = [_tokens(record, label, tokenizer, rng) for label in record["labels"]]
    return {
        "pixels": squeeze(_maybe_compress(frame, rng)),
        "things": _things(record),
        "hand": np.array([(record["finger_offset"] - 0.025) * 100, record["holding"]], np.float32),
        "tokens": np.stack([tokens for tokens, _ in texts]),
        "roles": np.stack([roles for _, roles in texts]),
        "geometry": np.stack([_geometry(record, label) for label in record["labels"]]),
    }


def texts(record: Record, rng: Generator) -> list[str]:
    """The prompts and answers of one frame, to learn a vocabulary from."""
    return [
        f"{_prompt(record, label, rng)} {_answer(record, label, label['thought'], 0.01, rng)}"
        for label in record["labels"]
    ]


def _maybe_compress(frame: Image.Image, rng: Generator) -> Image.Image:
    if rng.random() >= _JPEG_SHARE:
        return frame
    jpeg = io.BytesIO()
    frame.save(jpeg, "JPEG", quality=int(rng.integers(70, 96)), subsampling=int(rng.choice([0, 2])))
    return Image.open(jpeg)


def _prompt(record: Record, label: Record, rng: Generator) -> str:
    instruction = label["instruction"]
    if rng.random() < 0.25:
        instruction = instruction.capitalize()
    if rng.random() < 0.25:
        instruction += "."
    return wording.prompt(instruction, record["gripper"])


def _answer(record: Record, label: Record, thought: list[str], noise: float, rng: Generator) -> str:
    to_go = np.subtract(label["waypoint"], record["tool"]) + rng.normal(0, noise, 3)
    pixel = label["next_gripper"] + rng.normal(0, noise * _PIXELS_PER_METRE, 2)
    plan = wording.movement(to_go.tolist(), label["angles"], label["open"])
    return wording.answer(thought, pixel.round().clip(0, 223).astype(int).tolist(), plan)


def _tokens(
    record: Record, label: Record, tokenizer: Tokenizer, rng: Generator
) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    is_stale, is_wild = rng.random() < _STALE_SHARE, rng.random() < _WILD_SHARE
    thought = label["stale_thought" if is_stale else "thought"]
    noise = _WILD_NOISE_METRES if is_wild else _PLAN_NOISE_METRES
    prompt = tokenizer.encode(_prompt(record, label, rng)).ids
    words = tokenizer.encode(
        _answer(record, label, thought, noise, rng), add_special_tokens=False
    ).ids
    action = actions.encode([*label["step"], 0, 0, 0, float(label["open"])], PAD_ID)

    untaught = wording.THOUGHT_LINES * is_stale + wording.PLAN_LINES * is_wild
    lines = np.cumsum(np.equal(words, NEWLINE_ID))
    word_roles = np.where(np.isin(lines, untaught), GIVEN, WORD).tolist()
    tokens = [*prompt, *words, *action, EOS_ID]
    roles = [GIVEN] * len(prompt) + word_roles + [TRANSLATION] * 3 + [WORD] * 5
    # The rare example that is too long loses its end.
    return (
        np.array((tokens + [PAD_ID] * TEXT_LENGTH)[:TEXT_LENGTH], np.int16),
        np.array((roles + [GIVEN] * TEXT_LENGTH)[:TEXT_LENGTH], np.int8),
    )


def _things(record: Record) -> NDArray[np.float32]:
    """For each thing: its column and row in patches, and its position. Absent ones lie far off."""
    things = np.full((THINGS, 5), -10.0, np.float32)
    for seen in record["objects"]:
        things[seen["colour"], :2] = np.divide(seen["pixel"], record["size"]) * GRID
        things[seen["colour"], 2:] = (seen["position"] - _MIDDLE) / UNIT_METRES
    things[-1, :2] = np.divide(record["gripper"], 224) * GRID
    things[-1, 2:] = (record["tool"] - _MIDDLE) / UNIT_METRES
    return things


def _geometry(record: Record, label: Record) -> NDArray[np.float32]:
    """The way to the waypoint, the next step (magnified), and three positions."""
    places = [place - _MIDDLE for place in (record["tool"], label["block"], label["destination"])]
    to_go = np.subtract(label["waypoint"], record["tool"])
    lengths = np.concatenate([to_go, np.multiply(label["step"], 3), *places])
    return (lengths / UNIT_METRES).astype(np.float32)
