"""What a method that reads one slice at a time leaves to do in a volume.

Packed cells that nobody annotated completely come as sections, which become cells here. And
instances go on through the slices that nobody annotated.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from napari_iastaple.fusion.finish.cell_table import cell_table
from napari_iastaple.fusion.finish.corrected import final_ids, make_room, with_corrected
from napari_iastaple.fusion.finish.suspicion import count_interval
from napari_iastaple.fusion.plus.packed.agglomeration import Partition
from napari_iastaple.fusion.plus.packed.sections import link_sections
from napari_iastaple.fusion.plus.trust import credibility
from napari_iastaple.fusion.problem import Method, Problem
from napari_iastaple.geometry.labels import (
    areas,
    overlaps,
    relabel,
    wall_contacts,
)
from napari_iastaple.geometry.slices import (
    section_matches,
    sections,
)
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.result import JOINED_BY_SOME, Result
from napari_iastaple.runtime import parallel

_BRIDGED = 0.75
"""The probability of a voxel between two sections of one object: likely, but seen by nobody."""
_CUT_BY_SOME = "Workers disagree: some cut it in two."


def joined_sections(flat: Result, problem: Problem, method: Method) -> Result:
    """The result of a volume of packed cells, from one in which each section is a cell."""
    cells, previous, corrections = flat.cells, problem.previous, problem.corrections
    if corrections is not None:
        cells[corrections.cells > 0] = 0
    _mend_seams(cells)
    answered = np.flatnonzero(flat.coverage.any(axis=(1, 2)))
    if method.reads_image:
        bridge_gaps(cells, flat.probability, problem)
        if corrections is not None:
            cells = make_room(cells, corrections, None, packed=True)
        answered = np.arange(len(cells))
    parts = sections(cells)
    says, area = credibility(flat.tasks.cells_matched.fillna(0).to_numpy()), areas(parts)
    linked = link_sections(parts, answered, problem.as_drawn, says)
    beside = parallel.each(wall_contacts, list(parts))
    part, origin, _ = overlaps(parts, cells)
    region = linked.region.astype(np.int32)
    joined = relabel(parts, region, out=parts)
    for plane, (first, second, pixel) in zip(joined, beside, strict=True):
        _drop_walls(plane, region[first], region[second], pixel)
    ids, final = np.zeros(len(linked.hidden), np.int64), final_ids(joined, previous, corrections)
    ids[: len(final)] = final
    numbered = with_corrected(relabel(joined, ids, out=joined), corrections)
    origins = np.zeros(len(linked.region), np.int64)
    origins[part] = origin
    table, walls = _tables(flat.cell_table, numbered, linked, ids, origins, area)
    errors = float(table.suspicion.sum())
    return replace(
        flat,
        cells=numbered,
        cell_table=table,
        walls=walls,
        count_interval=count_interval(len(table), errors / 2, errors / 2),
    )


def _mend_seams(cells: Labels) -> None:
    """On the sheet, a wall runs between slices, and cuts crumbs off the cells beside it."""
    if cells.shape[1] >= 5:
        cells[1:, :2], cells[:-1, -2:] = cells[1:, 2:3], cells[:-1, -3:-2]


def bridge_gaps(cells: Labels, probability: Array, problem: Problem) -> None:
    """Blend matching sections across slices that nobody annotated, where the image gave nothing."""
    annotated = np.flatnonzero(problem.coverage.reshape(len(cells), -1).any(axis=1))
    gaps = [(low, high) for low, high in pairwise(annotated) if high - low > 1]
    if not gaps:
        return
    from scipy import ndimage

    def depth(inside: Mask) -> Array:
        return ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)

    for low, high in gaps:
        first, second, _, alike = section_matches(cells[low], cells[high])
        boxes = ndimage.find_objects(cells[low]), ndimage.find_objects(cells[high])
        for a, b in zip(first[alike > 0], second[alike > 0], strict=True):
            window = tuple(
                slice(max(min(x.start, y.start) - 1, 0), max(x.stop, y.stop) + 1)
                for x, y in zip(boxes[0][a - 1], boxes[1][b - 1], strict=True)
            )
            start, end = depth(cells[low][window] == a), depth(cells[high][window] == b)
            for z in range(low + 1, high):
                blend = start + (end - start) * (z - low) / (high - low) > 0
                there = cells[z][window]
                if 2 * np.count_nonzero(there[blend]) > blend.sum():
                    continue
                blend &= ~ndimage.binary_dilation(there > 0) if problem.packed else there == 0
                there[blend] = a
                if not problem.packed:
                    probability[z][window][blend] = _BRIDGED


def _drop_walls(plane: Labels, first: Array, second: Array, pixel: Array) -> None:
    """Fill the walls that have the same instance on every side."""
    inner = (first == second) & ~np.isin(pixel, pixel[first != second])
    plane.reshape(-1)[pixel[inner]] = first[inner]


def _minority(margin: Array) -> Array:
    """The chance that a vote which was won by this margin went the wrong way."""
    return (1 - abs(margin).clip(max=1)) ** 3 / 2


def _tables(
    flat: pd.DataFrame, cells: Labels, linked: Partition, ids: Array, origins: Array, area: Array
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cell and wall tables. `ids` is by region, and `origins` the sheet's id by section."""
    own = flat.set_index("cell").reindex(origins)[["suspicion", "reason", "support", "outlines"]]
    own = own.assign(cell=ids[linked.region], area=area)
    own = own.assign(weighted=own.suspicion * own.area).reset_index(drop=True)[1:]
    by_cell = own.groupby("cell")
    worst = own.sort_values("weighted", na_position="first").groupby("cell").last()
    drawn = own.assign(by=own.support != "workers").sort_values(["by", "area"], ascending=[1, 0])

    table = cell_table(cells, True, 0.0, "", "").set_index("cell")
    table["suspicion"] = (
        (by_cell.weighted.sum() / by_cell.area.sum()).reindex(table.index).fillna(0)
    )
    # The user's own cells have no sections, and keep what the sheet says of them.
    given = flat.set_index("cell").reindex(table.index)
    table["reason"] = worst.reason.reindex(table.index).fillna(given.reason)
    table["support"] = drawn.groupby("cell").support.first().reindex(table.index).fillna("workers")
    table["outlines"] = by_cell.outlines.max().reindex(table.index).fillna(0).astype(np.int64)

    graph, size = linked.graph, int(table.index.to_numpy().max(initial=0)) + 1
    a, b, length = ids[graph.lower], ids[graph.higher], graph.sums[:, 0]
    # A link matters as far as it covers the smaller of its two instances.
    smaller = np.minimum(*graph.moments[[graph.lower, graph.higher], 0])
    false = _minority(linked.kept) * (length / smaller ** (2 / 3)).clip(max=1)
    order = np.argsort(np.tile(false, 2), kind="stable")
    merge, partner, split = np.zeros(size), np.zeros(size, np.int64), np.zeros(size)
    merge[np.r_[a, b][order]] = np.tile(false, 2)[order] / 2
    partner[np.r_[a, b][order]] = np.r_[b, a][order]
    split[ids] = _minority(linked.hidden.clip(min=-1))
    merge, partner, split = merge[table.index], partner[table.index], split[table.index]
    fixes = [merge > np.maximum(split, table.suspicion), split > table.suspicion]
    table["reason"] = np.select(fixes, [JOINED_BY_SOME, _CUT_BY_SOME], table.reason)
    table["fix"], table["fix_with"] = np.select(fixes, ["merge", "split"], ""), partner * fixes[0]
    table["suspicion"] = 1 - (1 - table.suspicion) * (1 - merge) * (1 - split)
    walls = {"a": np.minimum(a, b), "b": np.maximum(a, b), "length": length.astype(np.int64)}
    return (
        table.reset_index().astype(dict.fromkeys(("reason", "support", "fix"), "str")),
        pd.DataFrame(walls | {"probability": 1 - false}).sort_values(["a", "b"], ignore_index=True),
    )
