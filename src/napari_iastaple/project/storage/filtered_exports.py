"""What the filter of cells does to an export."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from napari_iastaple.evaluation.filtering import left_out
from napari_iastaple.io.exports.kinds import Finished
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.job import CellFilter


def filtered(image: Finished, cell_filter: CellFilter) -> Finished:
    """An image less the cells that a filter leaves out, and less the inner objects in those."""
    if not cell_filter:
        return image
    gone = cache(lambda: left_out(image.cells(), cell_filter))

    def inner_gone(part: Finished) -> Array:
        # The least size is that of a cell, and says nothing of a nucleus.
        cut = left_out(part.cells(), CellFilter(edge=cell_filter.edge))
        assert part.review is not None
        table = part.review()
        return np.union1d(cut, table["cell"][table["parent"].isin(gone())])

    inner = {
        name: _without(part, cache(partial(inner_gone, part))) for name, part in image.inner.items()
    }
    return replace(_without(image, gone), inner=inner)


def _without(image: Finished, gone: Callable[[], Array]) -> Finished:
    def cleared(values: Callable[[], Array]) -> Array:
        return np.where(np.isin(image.cells(), gone()), 0, values())

    return replace(
        image,
        cells=partial(cleared, image.cells),
        classes=image.classes and partial(cleared, image.classes),
        unfiltered=image.cells,
    )
