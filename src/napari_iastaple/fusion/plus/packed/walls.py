"""The wall classifier: how likely a wall is, by the image and the shapes on its two sides.

A small fitted network reads features that are measured against the job's own outlines. A linear
term on top of it is learned from the job.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.logistic import Network, fit_logistic
from napari_iastaple.fusion.plus.packed.fragments import Graph, add_up
from napari_iastaple.geometry.outlines import Cover
from napari_iastaple.model.arrays import Array

IMAGE_LIMIT = 6.0
"""The most log odds that the image has, so that it cannot overrule several good workers."""
FEATURES = (
    *("membrane", "gaps", "membrane log odds", "beside the smaller's", "beside the larger's"),
    *("gray", "gray beside the smaller's", "gray inside", "gray step", "membrane inside"),
    *("contact", "share of the rim", "sides", "smaller size", "crumb", "size beside neighbours"),
    *("joined size", "smaller among outlines", "joined among outlines", "spread of sizes"),
    *("stretch", "joined stretch", "joined stretch among outlines"),
    *("joined hollowness", "joined hollowness among outlines", "hollowness of outlines"),
)
_USUAL_SHAPES = np.array([0.1, 0.45, 0.4, 0.04])
_PRIOR_OUTLINES = 3
_STIFFNESS = 100.0
"""The precision of the prior on the job's own weights. Walls under outlines look clearer than the
rest, since the pixel classifier was trained on them, so they must not teach too freely."""


@dataclass(frozen=True, eq=False)
class WallClassifier:
    network: Network | None
    """None if the image taught nothing. Then a wall stands only if someone votes for it."""
    cell_width: float
    shapes: Array
    """Of the job's cells: the mean and spread of log area, and the mean stretch and hollowness."""
    weights: Array
    """The job's own linear term: a weight for each feature, and a bias."""
    error_rate: float = 0.0
    """For each outlined cell, the walls that it misjudged before that cell taught it."""

    @classmethod
    def untaught(
        cls, network: Network | None, cell_width: float, shapes: Array
    ) -> "WallClassifier":
        weights = np.r_[np.zeros(len(FEATURES)), -0.5 * (network is None)]
        if network is None:
            weights[FEATURES.index("crumb")] = 3
        return cls(network, cell_width, shapes, weights)

    def features(self, graph: Graph) -> Array:
        """A row for each wall: the `FEATURES`, and 1 for the bias."""
        columns = wall_features(graph, self.cell_width, self.shapes)
        return np.stack([*columns, np.ones(len(graph.lower))]).T

    def log_odds(self, features: Array) -> Array:
        seen = self._fitted(features) + np.einsum("wf,f->w", features, self.weights)
        return IMAGE_LIMIT * np.tanh(seen / IMAGE_LIMIT)

    def taught(self, features: Array, real: Array, weight: Array) -> "WallClassifier":
        """After logistic regression on the job's walls, with a prior at the present weights."""
        fitted = self._fitted(features)
        weights = fit_logistic(features, real, self.weights, _STIFFNESS, weight, fitted)
        return replace(self, weights=weights)

    def _fitted(self, features: Array) -> Array | float:
        return 0.0 if self.network is None else self.network.log_odds(features[:, : len(FEATURES)])


def cell_shapes(graph: Graph, cover: Cover, weight: Array, cell_width: float) -> Array:
    """`WallClassifier.shapes`, from the regions that each weighted outline holds."""
    held = cover.pixels > graph.moments[cover.cell, 0] / 2
    moments = add_up(cover.outline[held], graph.moments[cover.cell[held]], len(weight))
    weight = weight * (moments[:, 0] > 0)
    size = np.log(moments[:, 0].clip(min=1) / cell_width**2)

    def mean(values: Array, usual: float) -> float:
        return (weight @ values + _PRIOR_OUTLINES * usual) / (weight.sum() + _PRIOR_OUTLINES)

    middle = mean(size, _USUAL_SHAPES[0])
    spread = np.sqrt(mean(((size - middle) ** 2).clip(max=6), _USUAL_SHAPES[1] ** 2))
    return np.array([middle, spread, *map(mean, _shape(moments), _USUAL_SHAPES[2:])])


def wall_features(graph: Graph, cell_width: float, shapes: Array) -> list[Array]:
    """The `FEATURES` of each wall, each of the order of 1."""
    length, area = graph.sums[:, 0], graph.moments[:, 0].clip(min=1)
    mean, mean_log, mean_odds, gray = (graph.sums[:, 1:5] / length[:, None]).T
    flip = area[graph.lower] > area[graph.higher]
    small = np.where(flip, graph.higher, graph.lower)
    large = np.where(flip, graph.lower, graph.higher)
    ends, lengths = np.concatenate([small, large]), np.concatenate([length, length])
    rim = np.bincount(ends, lengths, len(area)).clip(min=1)

    def around(of_small: Array, of_large: Array) -> Array:
        """For each region, a mean along its walls."""
        return np.bincount(ends, np.concatenate([of_small, of_large]) * lengths, len(area)) / rim

    size = np.log(area / cell_width**2).clip(-5, 3)
    joined = np.logaddexp(size[small], size[large])
    stretch, hollow = _shape(graph.moments)
    joined_stretch, joined_hollow = _shape(graph.moments[small] + graph.moments[large])
    rim_odds, inside = around(mean_odds, mean_odds), graph.moments[:, 7] / area
    usual_size, spread, usual_stretch, usual_hollow = shapes
    return [
        3 * (mean - 0.7),
        3 * (mean_log - np.log(mean)),
        mean_odds - 1,
        mean_odds - rim_odds[small],
        mean_odds - rim_odds[large],
        2 * gray - 1,
        2 * (gray - around(gray, gray)[small]),
        2 * (gray - np.maximum(inside[small], inside[large])),
        2 * abs(inside[small] - inside[large]),
        3 * (graph.moments[small, 6] / area[small] - 0.3),
        np.log(length / np.sqrt(area[small])).clip(-2, 1.5),
        3 * (length / rim[small] - 0.3),
        np.bincount(ends, minlength=len(area))[small].clip(max=6) - 4.0,
        size[small].clip(max=0) + 1,
        (size[small] + 2).clip(max=0),
        (size[small] - around(size[large], size[small])[small]).clip(-3, 0),
        joined.clip(-2, 1),
        ((size[small] - usual_size) / spread / 2).clip(-3, 1),
        ((joined - usual_size) / spread).clip(-3, 3),
        np.full(len(length), 2 * (spread - 0.6)).clip(-1, 1.2),
        stretch[small],
        joined_stretch - stretch[large],
        joined_stretch - usual_stretch,
        10 * (joined_hollow - np.maximum(hollow[small], hollow[large])).clip(-0.2, 0.2),
        10 * (joined_hollow - usual_hollow).clip(-0.2, 0.3),
        np.full(len(length), 10 * (usual_hollow - 0.04)).clip(-1, 1),
    ]


def _shape(moments: Array) -> tuple[Array, Array]:
    """Log of the axes' ratio, and log of how much an ellipse of the same moments is larger."""
    area = moments[:, 0].clip(min=1)
    y, x, yy, xx, xy = (moments[:, 1:6] / area[:, None]).T
    yy, xx, xy = yy - y * y + 1 / 12, xx - x * x + 1 / 12, xy - x * y
    spread = np.sqrt((yy * xx - xy * xy).clip(min=1e-3))
    return np.arccosh(((yy + xx) / (2 * spread)).clip(1, 8)), np.log(4 * np.pi * spread / area)
