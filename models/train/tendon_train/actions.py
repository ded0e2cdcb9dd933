"""Emma-X's action tokens: 256 bins between Bridge's 1st and 99th percentiles."""

from collections.abc import Sequence

import numpy as np

BINS = 256
DIMENSIONS = 7

# BridgeData V2's statistics, as OpenVLA publishes them under `bridge_orig`.
Q01 = [
    -0.02872725307941437,
    -0.04170349963009357,
    -0.026093858778476715,
    -0.08092105075716972,
    -0.09288699507713317,
    -0.20718276381492615,
    0.0,
]
Q99 = [
    0.028309678435325586,
    0.040855254605412394,
    0.040161586627364146,
    0.08192047759890528,
    0.07792850524187081,
    0.20382574498653397,
    1.0,
]
MASK = [True, True, True, True, True, True, False]

_LOW = np.where(MASK, Q01, -1.0)
_HIGH = np.where(MASK, Q99, 1.0)
_EDGES = np.linspace(-1.0, 1.0, BINS)


def encode(action: Sequence[float], pad_id: int) -> list[int]:
    """The ids of one action. They lie directly below `pad_id`, and a higher id means less."""
    normalised = np.clip(2 * (np.asarray(action) - _LOW) / (_HIGH - _LOW) - 1, -1.0, 1.0)
    return [pad_id - int(count) for count in np.digitize(normalised, _EDGES)]


def decode(ids: Sequence[int], pad_id: int) -> list[float]:
    """The centres of the bins that `ids` name."""
    bins = np.minimum(pad_id - 1 - np.asarray(ids), BINS - 2)
    return [float(value) for value in _LOW + (bins + 0.5) / (BINS - 1) * (_HIGH - _LOW)]
