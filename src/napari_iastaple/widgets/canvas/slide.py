"""The slide under the region on show, with a frame round each of its regions."""

from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from qtpy.QtCore import QObject

from napari_iastaple.io.images.sources import Slide, whole_images
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.plugin.drawing import box_outline
from napari_iastaple.plugin.styles import REGIONS, SKY_BLUE, SLIDE, contrast_limits

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

_OVERVIEW = 4096**2
"""napari reads a pyramid's smallest level whole, so that may have no more pixels than this."""
_CHUNK = 2048
"""Dask's bookkeeping for each of a slide's small tiles would take longer than reading them."""


class SlideLayers(QObject):
    """Both lie in the slide's coordinates. A slide with no pyramid shows only the frames."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        workspace.image_changed.connect(self._follow)

    def _follow(self) -> None:
        workspace, layers = self._workspace, self._workspace.layers
        workspace.background.cancel(SLIDE)
        image = workspace.work.image if workspace.work else None
        if image is None or not isinstance(slide := whole_images([image])[0], Slide):
            if layers.get(SLIDE) is not None or layers.get(REGIONS) is not None:
                layers.remove(SLIDE, REGIONS)
            return
        if (shown := layers.get(SLIDE)) is None or shown.metadata[SLIDE] != slide:
            layers.remove(SLIDE)
            if slide.layout.tiled:
                workspace.background.run(SLIDE, partial(_pyramid, slide), self._show)
        frames = [
            box_outline((place.x, place.y, each.shape[1], each.shape[0]))
            for each in workspace.project.images
            if (place := on_slide_of(each)) and place.slide == slide.name
        ]
        layers.show_outlines(REGIONS, frames, SKY_BLUE, 4)
        layers.show_whole(image)

    def _show(self, pyramid: tuple[list[Any], dict[str, Any]] | None) -> None:
        if pyramid is not None:
            self._workspace.layers.show(SLIDE, "image", pyramid[0], **pyramid[1])


def _pyramid(slide: Slide) -> tuple[list[Any], dict[str, Any]] | None:
    """Its lazy levels, in colour if it has 8-bit RGB and else in its first channel; their style."""
    axes, levels = slide.layout.axes, []
    for stored in slide.levels():
        level = da.from_array(stored, [_CHUNK if axis in "YX" else -1 for axis in axes], name=False)
        level = da.moveaxis(level, [axes.index("Y"), axes.index("X")], [0, 1])
        level = level.reshape(*level.shape[:2], -1)
        rgb = level.shape[-1] in (3, 4) and level.dtype == np.uint8
        levels.append(level[..., :3] if rgb else level[..., 0])
    if np.prod(levels[-1].shape[:2]) > _OVERVIEW:
        return None
    limits = (0, 255) if rgb else contrast_limits(np.asarray(levels[-1]))
    style = {"multiscale": True, "rgb": rgb, "contrast_limits": limits, "opacity": 0.6}
    return levels, style | {"metadata": {SLIDE: slide}}
