"""Fuses the classes that lie inside the cells, such as nuclei, and links each to its cell."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import numpy as np

from napari_iastaple.geometry.crowd_classes import Classes, inner_name
from napari_iastaple.geometry.labels import areas, components, fill_walls, overlaps
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Progress, Result
from napari_iastaple.runtime.progress import relayed


def with_inner(
    outer: Result,
    crowd: Crowd,
    classes: Classes,
    fuse: Callable[[Crowd, Parameters, Classes], Generator[Progress, None, Result]],
) -> Generator[Progress, None, Result]:
    """The result with its `inner` ones. `fuse` fuses other outlines on the same image."""
    # The user's target, channel and sizes describe the cells.
    parameters = replace(
        outer.parameters,
        target="auto",
        channel=None,
        membrane_width=None,
        cell_width=None,
        shading_scale=None,
    )
    # They move with their cells. By themselves, faint nuclei would be drawn to the cells' edges.
    inner, shift = {}, outer.model.crowd_shift
    crowd = shifted_crowd(crowd, shift)
    for group in classes.inner:
        name, own = inner_name(group), Classes(group).crowd_of(crowd)
        if not own.polygon_count:
            continue
        steps = fuse(own, parameters, Classes(group))
        result = yield from relayed(steps, partial(_in_passing, name))
        result = replace(result, model=replace(result.model, crowd_shift=shift))
        painted = any(task.painted and task.outlines for task in own.tasks)
        inner[name] = _with_parents(result, outer.cells, painted=painted)
    return replace(
        outer, inner=inner, stopped=outer.stopped or any(r.stopped for r in inner.values())
    )


def _in_passing(name: str, report: Progress) -> Progress:
    """The live layer goes on showing the cells."""
    return Progress(f"{report.phase} ({name})", 0.97)


def _with_parents(inner: Result, cells: Labels, *, painted: bool) -> Result:
    """Say which cell holds most of each inner object, if one holds a third of it.

    In a `painted` mask the inner object has made a hole in its cell.
    """
    sheet = as_sheet(cells, cells.shape)
    if painted:
        gaps = components(sheet == 0)
        size = areas(gaps)
        hole = (
            2 * areas(np.where(as_sheet(inner.cells, cells.shape) > 0, gaps, 0), len(size)) > size
        )
        sheet = np.where(hole[gaps], fill_walls(sheet), sheet)
    own, holder, shared = overlaps(inner.cells, sheet)
    held = np.flatnonzero((holder > 0) & (3 * shared > np.bincount(own, shared)[own]))
    held = held[np.argsort(shared[held], kind="stable")]
    parent = np.zeros(own.max() + 1, np.int64)
    parent[own[held]] = holder[held]
    table = inner.cell_table
    return replace(inner, cell_table=table.assign(parent=parent[table["cell"]]))
