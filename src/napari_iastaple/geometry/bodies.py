"""Which sections of a volume one worker meant as one instance."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_iastaple.geometry.outlines import Outlines, cover, paint_outlines, starts_of
from napari_iastaple.geometry.runs import PaintIndex, pixel_count
from napari_iastaple.geometry.slices import section_matches, sheet_runs
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Crowd, Outline
from napari_iastaple.runtime.parallel import each


def bodies_by_task(crowd: Crowd, sections: Outlines, shape: Shape) -> Array:
    """For each outline of all tasks, the number of its instance. In an image, each is its own."""
    if len(shape) == 2:
        return np.arange(len(sections))
    own = each(
        lambda at: bodies(Crowd((crowd.tasks[at],)), sections.where(sections.task == at), shape),
        range(len(crowd.tasks)),
    )
    before = starts_of([numbers.max(initial=-1) + 1 for numbers in own])
    return np.concatenate([np.zeros(0, np.int64), *own]) + before[sections.task]


def bodies(crowd: Crowd, sections: Outlines, shape: Shape) -> Array:
    """For each of the `sections` of one worker's tasks, the number of its instance, from 0.

    A label volume says so itself. Outlines on single slices are one instance where each is the
    other's best match on the next slice that the worker drew on.
    """
    if len(shape) == 2:
        return np.arange(len(sections))
    painted = [o.runs for task in crowd.tasks for o in task.outlines if o.runs is not None]
    size, links = len(sections), [np.zeros((2, 0), np.int64)]
    if any(runs[0, 0] != runs[-1, 0] for runs in painted):
        links.append(_holders(painted, sections, shape) + np.array([[0], [size]]))
    else:
        for below, above in pairwise(filter(np.any, sections.painted().reshape(shape))):
            first, second, _, alike = section_matches(below, above)
            links.append(np.stack([first, second])[:, alike > 0] - 1)
    ends, nodes = np.concatenate(links, axis=1), size + len(painted) + 1
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(nodes, nodes))
    return np.unique(connected_components(graph, directed=False)[1][:size], return_inverse=True)[1]


def _holders(painted: Sequence[Array], sections: Outlines, shape: Shape) -> Array:
    """Each section that lies in a painted instance, and in a second row that instance from 1."""
    starts, spans = sections.spans
    filled = np.flatnonzero(np.diff(starts))
    row, column = spans[starts[filled], :2].T
    holder = PaintIndex(painted).at(np.c_[*np.divmod(row, shape[1]), column])
    # Sections that were cut from the paint need no more than one pixel to tell.
    if (holder >= 0).all() and sections.area.sum() == pixel_count(np.concatenate(painted)):
        return np.stack([filled, holder + 1])
    flat = [Outline(runs=sheet_runs(runs, shape)) for runs in painted]
    under = cover(sections, paint_outlines(flat, sections.shape))
    held = 2 * under.pixels > sections.area[under.outline]
    return np.stack([under.outline[held], under.cell[held]])
