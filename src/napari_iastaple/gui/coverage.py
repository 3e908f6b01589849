"""The coverage layer, and the scales that a fusion would use."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.image import ImageSource
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.plugin.styles import COVERAGE, OUTLINES

if TYPE_CHECKING:
    from napari_iastaple.gui.workspace import Workspace
    from napari_iastaple.votes.scales import Scales


@dataclass(frozen=True, eq=False)
class Measures:
    scales: "Scales | LearnedModel"
    counts: Array
    """How many tasks voted on each pixel."""
    share: float
    """The share of the pixels with a vote."""
    depth: float
    """The mean number of votes on those pixels."""
    apart: bool
    """The outlines lie scattered like nuclei, although the target is packed cells."""


def _measure(
    image: ImageSource, crowd: Crowd, parameters: Parameters, result: Result | None
) -> Measures:
    from napari_iastaple.votes.rasterize import cast_votes
    from napari_iastaple.votes.scales import estimate_scales

    scales: Scales | LearnedModel
    apart = False
    if result is None:
        pixels = image.load()
        scales = estimate_scales(pixels, crowd, parameters)
        if parameters.target == "cells":
            apart = _lie_apart(pixels, crowd, parameters, scales.cell_width)
        counts = cast_votes(crowd, image.shape, parameters.target, scales.membrane_width).coverage()
    else:
        scales, counts = result.model, result.coverage
    covered = int(np.count_nonzero(counts))
    share, depth = covered / counts.size, float(counts.sum()) / max(covered, 1)
    return Measures(scales, counts, share, depth, apart)


def _lie_apart(pixels: Array, crowd: Crowd, parameters: Parameters, cell_width: float) -> bool:
    from napari_iastaple.votes.probes import outline_separate_objects
    from napari_iastaple.votes.rasterize import crowd_polygons
    from napari_iastaple.votes.scales import channel_weights, to_gray

    polygons = crowd_polygons(crowd, pixels.shape[:2], parameters.target)
    gray = to_gray(pixels, channel_weights(pixels, polygons, parameters))
    return len(polygons) > 0 and outline_separate_objects(gray, polygons, cell_width)


class Coverage(QObject):
    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self.measures: Measures | None = None
        workspace.crowd_changed.connect(self._refresh)
        workspace.result_changed.connect(self._refresh)
        workspace.parameters_changed.connect(self._refresh)

    def _refresh(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        if work is None or not workspace.crowd.tasks:
            workspace.background.cancel(COVERAGE)
            self.measures = None
            if not workspace.background.awaits("survey"):
                workspace.layers.remove(COVERAGE)
            self.changed.emit()
            return
        # A result knows its own coverage, unless the crowd has changed since.
        result = None if workspace.outdated else work.result
        given = work.image, workspace.crowd, workspace.job.parameters, result
        workspace.background.run(COVERAGE, lambda: _measure(*given), self._show)

    def _show(self, measures: Measures) -> None:
        self.measures = measures
        layers = self._workspace.layers
        outlines = layers.get(OUTLINES)
        layers.show(
            COVERAGE,
            "image",
            measures.counts,
            contrast_limits=(0, max(2, round(2 * measures.depth))),
            visible=outlines is not None and outlines.visible,
        )
        self.changed.emit()
