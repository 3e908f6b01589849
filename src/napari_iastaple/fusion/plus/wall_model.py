"""How likely a wall is to be real, judged by the image and the shapes on its two sides alone."""

import numpy as np

from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.model.arrays import Array

WALL_WEIGHTS = np.array([0.9, 0.5, 1.1, 2.4, -1.2, -0.9, 2.9, 1.1, 1.9, -0.9, 0.7, 0.4, -0.6, 1.2])
"""One for each feature, as fitted and printed by `benchmarks/fit_walls.py`."""


def wall_features(graph: Graph, cell_width: float) -> Array:
    """(walls, features), each near 0 for a doubtful wall between cells of the usual size."""
    length = graph.sums[:, 0]
    mean, mean_log, mean_odds = (graph.sums[:, 1:] / length[:, None]).T
    area = graph.moments[:, 0].clip(min=1)
    flip = area[graph.lower] > area[graph.higher]
    small, large = (
        np.where(flip, graph.higher, graph.lower),
        np.where(flip, graph.lower, graph.higher),
    )
    log_area = np.log(area / cell_width**2).clip(-5, 2)
    ends = np.concatenate([small, large])
    around = np.bincount(ends, np.r_[log_area[large] * length, log_area[small] * length], len(area))
    around = around / np.bincount(ends, np.r_[length, length], len(area)).clip(min=1)
    stretch, hollow = _shape(graph.moments)
    joined_stretch, joined_hollow = _shape(graph.moments[small] + graph.moments[large])
    contact = np.log(length / np.sqrt(area[small])).clip(-2, 1)
    return np.stack(
        [
            np.ones(len(length)),
            mean - 0.7,
            mean_log - np.log(mean),
            mean_odds - 1,
            contact,
            log_area[small].clip(max=0) + 1,
            (log_area[small] + 2).clip(max=0),
            (log_area[small] - around[small]).clip(-3, 0),
            np.logaddexp(log_area[small], log_area[large]).clip(-2, 1),
            joined_stretch - stretch[large],
            stretch[small],
            10 * (joined_hollow - np.maximum(hollow[small], hollow[large])).clip(-0.2, 0.2),
            graph.moments[small, 6] / area[small] - 0.3,
            np.bincount(ends, minlength=len(area))[small].clip(max=5) - 4.0,
        ],
        axis=1,
    )


def _shape(moments: Array) -> tuple[Array, Array]:
    """Log of the axes' ratio, and log of how much an ellipse of the same moments is larger."""
    area = moments[:, 0].clip(min=1)
    y, x, yy, xx, xy = (moments[:, 1:6] / area[:, None]).T
    yy, xx, xy = yy - y * y + 1 / 12, xx - x * x + 1 / 12, xy - x * y
    spread = np.sqrt((yy * xx - xy * xy).clip(min=1e-3))
    return np.arccosh(((yy + xx) / (2 * spread)).clip(1, 8)), np.log(4 * np.pi * spread / area)
