"""A draft as a label image."""

import numpy as np

from napari_iastaple.geometry.bodies import bodies
from napari_iastaple.geometry.labels import part_cells, relabel
from napari_iastaple.geometry.masks import as_drawn_cells
from napari_iastaple.geometry.outlines import pack, paint_outlines
from napari_iastaple.geometry.slices import sheet_runs, sheet_shape, unrolled
from napari_iastaple.model.arrays import Labels, Shape
from napari_iastaple.model.crowd import Crowd, Outline

_HIGHEST_KEPT_ID = 2**24
"""Tables are indexed by id, so higher ones would take too much memory."""


def draft_labels(draft: Crowd, shape: Shape, packed: bool) -> Labels:
    """The cells under the ids that they came with, or else numbered. Packed ones gain walls."""
    if packed and not any(each.label for task in draft.tasks for each in task.outlines):
        draft = as_drawn_cells(draft, shape)
    outlines, sheet = [each for task in draft.tasks for each in task.outlines], sheet_shape(shape)
    ids = np.array([0, *(each.label for each in outlines)])
    if len(np.unique(ids)) < len(ids) or ids.min() < 0 or ids.max() > _HIGHEST_KEPT_ID:
        ids = np.arange(len(ids))
    if len(shape) == 2:
        painted = paint_outlines(outlines, shape)
    elif all(each.runs is not None for each in outlines):
        flat = [Outline(runs=sheet_runs(o.runs, shape)) for o in outlines if o.runs is not None]
        painted = paint_outlines(flat, sheet)
    else:
        sections = pack(unrolled(draft, shape), sheet)
        painted, ids = sections.painted(), np.r_[0, bodies(draft, sections, shape) + 1]
    cells = relabel(painted, ids).reshape(shape)
    return part_cells(cells) if packed else cells
