"""Closed-loop trials with an ideal arm. `tendon eval --sim` adds the servos and quantization."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from . import actions, simulator, wording
from .policy import Policy
from .simulator import Record
from .vocabulary import EOS_ID, FIRST_ACTION_ID, PAD_ID

_MAX_STEPS = 40
_ANSWER = re.compile(
    r"REASONING: .+\nSUBTASK: .+\n\nNEXT GRIPPER: \[\d+, \d+\]\n\n"
    r"MOVEMENT:\n(\w+ \w+ \d+ steps; ){6}(open|close) gripper;\n\nPOLICIES:\n"
)


@dataclass(frozen=True)
class Trial:
    seed: int
    instruction: str
    outcome: str
    score: float
    steps: int


def evaluate(policy: Policy, sampler: Path, first_seed: int, count: int) -> list[Trial]:
    trials: list[Trial] = []
    with simulator.start(sampler, "play", f"--seed={first_seed}", f"--trials={count}") as table:
        for step in range(_MAX_STEPS + 1):
            seen = [table.read() for _ in range(count - len(trials))]
            pixels = torch.from_numpy(np.stack([simulator.squeeze(frame) for _, frame in seen]))
            prompts = [wording.prompt(r["instruction"], r["gripper"] or [0, 0]) for r, _ in seen]
            replies = []
            for (record, _), ids in zip(seen, policy.answer(pixels, prompts), strict=True):
                action = _parse(policy, ids)
                if outcome := _outcome(record, action, step):
                    trials.append(
                        Trial(record["seed"], record["instruction"], outcome, record["score"], step)
                    )
                replies.append(None if outcome else action)
            table.send(replies)
            if len(trials) == count:
                break
    return sorted(trials, key=lambda trial: trial.seed)


def _parse(policy: Policy, ids: list[int]) -> list[float] | None:
    words, action = ids[: -actions.DIMENSIONS - 1], ids[-actions.DIMENSIONS - 1 : -1]
    is_whole = ids[-1] == EOS_ID and all(FIRST_ACTION_ID <= token < PAD_ID for token in action)
    if is_whole and _ANSWER.fullmatch(policy.tokenizer.decode(words)):
        return actions.decode(action, PAD_ID)
    return None


def _outcome(record: Record, action: list[float] | None, step: int) -> str | None:
    if record["score"] == 1:
        return "success"
    if record["gripper"] is None:
        return "gripper_lost"
    if action is None:
        return "parse_failure"
    return "step_limit" if step == _MAX_STEPS else None
