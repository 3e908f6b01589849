"""The coverage layer, and the scales that a fusion would use."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd
from napari_iastaple.job import ImageSource
from napari_iastaple.parameters import Parameters
from napari_iastaple.plugin.styles import COVERAGE, OUTLINES
from napari_iastaple.result import LearnedModel, Result

if TYPE_CHECKING:
    from napari_iastaple.fusion.scales import Scales
    from napari_iastaple.widgets.workspace import Workspace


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
    from napari_iastaple.fusion.scales import estimate_scales
    from napari_iastaple.geometry.votes import cast_votes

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
    from napari_iastaple.fusion.scales import channel_weights, outline_separate_objects, to_gray
    from napari_iastaple.geometry.votes import crowd_outlines

    polygons = crowd_outlines(crowd, pixels.shape[:2], parameters.target)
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
        result = None if workspace.project.outdated else work.result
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
