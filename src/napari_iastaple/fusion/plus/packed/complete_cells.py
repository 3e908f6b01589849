"""Holds packed cells to the laws of a consensus, wherever somebody annotated them completely.

The model of walls answers for the whole image. Where a complete annotation looked, that answer
becomes one more voter in the vote on pieces, so it decides only what workers dispute.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from napari_iastaple.fusion.plus.background import unframed
from napari_iastaple.fusion.plus.packed.sections import link_sections
from napari_iastaple.fusion.plus.separate.machines import Machine
from napari_iastaple.fusion.plus.separate.objects import with_machines
from napari_iastaple.fusion.plus.separate.workers import weigh
from napari_iastaple.fusion.problem import Estimate, Problem, Step, Steps
from napari_iastaple.geometry.labels import areas, draw_membranes, fill_walls, part_cells, relabel
from napari_iastaple.geometry.masks import as_drawn_cells
from napari_iastaple.geometry.outlines import from_labels
from napari_iastaple.geometry.slices import sections
from napari_iastaple.geometry.votes import crowd_outlines
from napari_iastaple.model.arrays import Array, Labels, Mask, widened
from napari_iastaple.model.crowd import Crowd, Task, Tile

_SURE = 0.9
"""How often a cell of the model of walls is taken to be right."""


@dataclass(frozen=True, eq=False)
class _Voted:
    estimate: Estimate


def fuse_complete_cells(walls: Callable[[Problem], Steps], problem: Problem) -> Steps:
    """Corrections change nothing but their own cells, which are pasted in later."""
    done = None if problem.witnesses else problem.stages.get(_Voted)
    if done is None:
        proposed = yield from walls(replace(problem, corrected=None))
        yield Step("Counting votes", 1.0)
        done = _Voted(_voted(problem, proposed))
        if not problem.stop.is_set() and not problem.witnesses:
            problem.stages.put(done)
    # The result's probability is written to.
    return replace(done.estimate, probability=done.estimate.probability.copy())


def _voted(problem: Problem, proposed: Estimate) -> Estimate:
    assert proposed.cells is not None
    assert proposed.background is not None
    shape, width = problem.image_shape, problem.scales.membrane_width
    crowd = _cells_within_frame(problem)
    drawn = replace(problem, as_drawn=crowd, outlines=crowd_outlines(crowd, shape, "objects"))
    found = relabel(proposed.cells, np.arange(len(proposed.background)) * ~proposed.background)
    reliability = weigh(drawn, drawn.pieces())
    posterior = with_machines(drawn, reliability, [_as_machine(drawn, found, reliability.trust)])
    label, share, chance = posterior.shapes(posterior.mode)
    label *= (share >= 0.5) & (chance > 0.5)

    pieces, complete = posterior.pieces, np.append(problem.complete, False)
    unseen = pieces.seen_by(1.0 * complete) == 0
    own = pieces.said[:, [pieces.worker_tasks]].toarray().reshape(-1)
    label[unseen] = np.append(0, posterior.objects.home + 1)[own[unseen]]
    cells = relabel(pieces.of_pixel, label)
    if not any(task.painted and task.outlines for task in crowd.tasks):
        # Polygons that run along one membrane leave gaps between them, which mean nothing.
        cells = fill_walls(cells) * _closed(cells, round(width))
    cells = _with_walls(cells)
    probability = (proposed.probability + draw_membranes(cells, width).reshape(problem.shape)) / 2
    return replace(
        proposed,
        probability=probability,
        cells=cells.reshape(problem.shape),
        background=None,
        missed=proposed.missed * bool(unseen.any()),
        read_as=drawn.outlines,
        messages=proposed.messages if unseen.any() else (),
        beliefs=posterior.beliefs(posterior.mode) if problem.volume else None,
    )


def _cells_within_frame(problem: Problem) -> Crowd:
    """Membranes end at a blank border round the image, so that is where their rooms end too."""
    crowd = problem.as_drawn
    if problem.volume or (window := unframed(problem.gray)) == widened(window, 1, problem.shape):
        return as_drawn_cells(crowd, problem.image_shape)
    rows, columns = window
    frame = Tile(
        "", columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
    )

    def framed(task: Task) -> Task:
        corners = np.reshape([each.bounds for each in task.outlines], (-1, 2)) - (frame.x, frame.y)
        inside = ((corners >= 0) & (corners <= (frame.width, frame.height))).all()
        return replace(task, tile=frame) if inside and task.tile is None else task

    read = as_drawn_cells(replace(crowd, tasks=tuple(map(framed, crowd.tasks))), problem.shape)
    # The frame is no limit to what anybody saw.
    pairs = zip(read.tasks, crowd.tasks, strict=True)
    return replace(read, tasks=tuple(replace(new, tile=old.tile) for new, old in pairs))


def _as_machine(problem: Problem, cells: Labels, trust: Array) -> Machine:
    """The cells of the model of walls, which lie on the sheet, as instances."""
    body = None
    if problem.volume:
        parts = sections(cells.reshape(problem.image_shape))
        linked = link_sections(parts, np.arange(len(parts)), problem.as_drawn, trust)
        cells, body = parts.reshape(cells.shape), linked.region[1:] - 1
    found = from_labels(cells)
    body = np.arange(len(found)) if body is None else body
    return Machine("image", found, body, np.full(body.max(initial=-1) + 1, _SURE), 1.0)


def _closed(cells: Labels, reach: int) -> Mask:
    """The cells, and the gaps between them that are at most twice `reach` wide."""
    size = (1, 2 * reach + 1, 2 * reach + 1)[-cells.ndim :]
    return np.asarray(scipy.ndimage.grey_closing(cells > 0, size))


def _with_walls(cells: Labels) -> Labels:
    """Of two pixels across a border, the first becomes wall, unless a thin cell would lose most."""
    size = areas(cells)
    # The rim is a wall too. Like the others, it takes half a pixel from the cell on average.
    walled = part_cells(np.where(_closed(cells, 1), cells, len(size))) * (cells > 0)
    thin = 2 * areas(walled, len(size)) < size
    thin[0] = False
    if not thin.any():
        return walled
    kept = cells * thin[cells]
    cross = scipy.ndimage.generate_binary_structure(2, 1)[(None,) * (cells.ndim - 2)]
    walled[scipy.ndimage.binary_dilation(kept > 0, cross)] = 0
    return walled + part_cells(kept)
