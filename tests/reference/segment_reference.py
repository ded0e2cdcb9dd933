"""Emma-X's segmentation, on scikit-learn's HDBSCAN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import HDBSCAN

Array = NDArray[np.float64]


def code_distance(a: Array, b: Array) -> Any:
    """Rows are six pose values and a frame number."""
    gap = a - b
    return np.linalg.norm(gap[..., :6], axis=-1) + abs(gap[..., 6]) / 30


def paper_distance(a: Array, b: Array) -> Any:
    gap = a - b
    lengths = (np.linalg.norm(gap[..., axes], axis=-1) for axes in (slice(0, 3), slice(3, 6)))
    return sum(lengths) + 0.03 * abs(gap[..., 6])


def starts(
    episode: dict[str, Any],
    distance: Callable[[Array, Array], Any] = code_distance,
    *,
    precomputed: bool = False,
) -> list[int]:
    """Emma-X gives scikit-learn a function. A `precomputed` matrix is faster."""
    count = len(episode["actions"])
    points = np.column_stack([np.array(episode["states"])[:count, :6], np.arange(count)])
    clusterer = HDBSCAN(3, metric="precomputed" if precomputed else distance, copy=True)
    clusters = clusterer.fit_predict(distance(points[:, None], points) if precomputed else points)
    label, keys = 0, []
    for cluster, action in zip(clusters, episode["actions"], strict=True):
        label = label if cluster < 0 else cluster
        keys.append((label, round(action[6])))
    return [step for step in range(count) if step == 0 or keys[step] != keys[step - 1]]
