"""The next few actions from a step, on the scale of -1 to 1: what a head is taught to give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_LENGTH = 8
ACTION_VALUES = 7


def chunk_at(episode: dict[str, Any], step: int) -> NDArray[np.float64]:
    """Each action leads from one commanded pose to the next, so that a chunk that is played blind
    ends where the demonstration did, however that arm lagged. After the end it holds still."""
    actions = np.array(episode["truth"].get(str(step), {}).get("chunk", []))
    if not len(actions):
        actions = np.array(episode["actions"][step : step + CHUNK_LENGTH])
        states = np.array(episode["states"][step : step + len(actions)])[:, :6]
        actions[:, :6] = np.diff(states + actions[:, :6], axis=0, prepend=states[:1])
        actions[:, 3:6] = (actions[:, 3:6] + np.pi) % (2 * np.pi) - np.pi
    rest = np.zeros((CHUNK_LENGTH - len(actions), ACTION_VALUES))
    rest[:, 6] = actions[-1, 6]
    return np.concatenate([actions, rest])


def scaled(chunk: NDArray[np.float64], statistics: dict[str, Any]) -> NDArray[np.float32]:
    low, high = np.array(statistics["q01"]), np.array(statistics["q99"])
    units = 2 * (chunk - low) / np.maximum(high - low, 1e-9) - 1
    units[:, 6] = np.where(chunk[:, 6] > 0.5, 1, -1)
    return units.clip(-1, 1).astype(np.float32)


def millimetres_per_unit(statistics: dict[str, Any]) -> NDArray[np.float32]:
    return 500 * np.subtract(statistics["q99"], statistics["q01"], dtype=np.float32)[:3]
