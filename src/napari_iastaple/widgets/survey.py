"""All that is worked out about one image and its crowd before any fusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.crowd import Crowd
from napari_iastaple.io.placement import crowd_for_image
from napari_iastaple.job import ImageSource
from napari_iastaple.parameters import Target
from napari_iastaple.widgets.outline_index import OutlineIndex


@dataclass(frozen=True, eq=False)
class Survey:
    crowd: Crowd
    """The tasks on this image, excluded ones too, with masks turned into outlines."""
    index: OutlineIndex
    picture: Array
    picture_step: float


def survey(
    crowd: Crowd, image: ImageSource | None, images: Sequence[ImageSource], target: Target
) -> Survey:
    """Without an image, the outlines are drawn on a sheet that just holds them."""
    from napari_iastaple.geometry.masks import interpret_masks
    from napari_iastaple.plugin.drawing import outline_raster

    if image is not None and crowd.tasks:
        crowd = interpret_masks(crowd_for_image(crowd, image, images), image.shape, target)
    index = OutlineIndex(crowd)
    shape = _sheet(index) if image is None else image.shape
    return Survey(crowd, index, *outline_raster(index.outlines, shape))


def _sheet(index: OutlineIndex) -> Shape:
    width, height = np.clip(index.highest.max(axis=0, initial=0), 1, 8191).astype(int) + 1
    return int(height), int(width)
