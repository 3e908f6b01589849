"""Joins the sections that a method found on the slices of a volume into instances.

Two sections that touch are one instance if the workers' label volumes say so. Where those are
silent, as outlines on slices are, two sections are one if each is the other's best match.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from napari_iastaple import parallel
from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.crowd import Crowd
from napari_iastaple.evaluation.ranking import on_slices
from napari_iastaple.fusion.doubt import count_interval
from napari_iastaple.fusion.instances import from_runs
from napari_iastaple.fusion.outcome import final_ids, with_corrected
from napari_iastaple.fusion.plus.agglomeration import Partition, agglomerate
from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.fusion.plus.trust import credibility
from napari_iastaple.geometry.labels import (
    areas,
    measure,
    overlaps,
    relabel,
    unique_pairs,
    wall_contacts,
)
from napari_iastaple.geometry.outlines import cover, starts_of
from napari_iastaple.geometry.slices import (
    annotated_slices,
    as_sheet,
    section_matches,
    sections,
    sheet_runs,
)
from napari_iastaple.result import JOINED_BY_SOME, Corrections, Result

_SHAPE_SAY = 0.3
"""How two sections overlap counts as this share of one worker's word."""
_CUT_BY_SOME = "Workers disagree: some cut it in two."


@dataclass(frozen=True, eq=False)
class _Links:
    """Pairs of sections that lie one over the other, or side by side."""

    lower: Array
    higher: Array
    contact: Array
    alike: Array
    """What their shapes say, from -1 for two instances to 1 for one."""


@dataclass(frozen=True, eq=False)
class _Bodies:
    """One task's label volume, as it lies over the sections."""

    owner: Array
    """For each section, the task's instance that holds most of it, or -1."""
    touched: Mask
    slices: Mask
    """Those that the task annotated."""
    say: float


def stacked(
    flat: Result,
    shape: Shape,
    crowd: Crowd,
    previous: Labels | None,
    corrections: Corrections | None,
    *,
    reads_image: bool,
) -> Result:
    """The result of a volume from that of its sheet.

    After a method that `reads_image`, an instance goes on through slices that nobody annotated.
    """
    cells, probability = flat.cells.reshape(shape), flat.probability.reshape(shape)
    mask, coverage = flat.mask.reshape(shape), flat.coverage.reshape(shape)
    packed = flat.parameters.target == "cells"
    locked = None if corrections is None else corrections.cells > 0
    if locked is not None:
        cells[locked] = 0
    _mend_seams(cells, probability, packed)
    answered = np.flatnonzero(coverage.any(axis=(1, 2)))
    if reads_image:
        closed = None if corrections is None else (corrections.cells > 0) | corrections.erased
        _interpolate(cells, probability, answered, closed, packed)
        answered = np.arange(len(cells))
    parts = sections(cells)
    beside = parallel.each(wall_contacts, list(parts))
    links = _links(parts, answered, beside)
    area = areas(parts)
    workers = _bodies(parts, area, crowd, flat.tasks)
    linked = _agglomerated(links, _votes(links, workers), area)
    part, origin, _ = overlaps(parts, cells)
    region = linked.region.astype(np.int32)
    if reads_image and not packed:
        last = np.maximum.accumulate(parts.max(axis=(1, 2)))
        depth = np.searchsorted(last, np.arange(len(area)))
        outvoted = _outvoted(region, depth, workers)
        region[outvoted], area[outvoted] = 0, 0
        for z in np.unique(depth[outvoted]):
            probability[z][outvoted[parts[z]]] = 0.49
    joined = relabel(parts, region, out=parts)
    for plane, (first, second, pixel) in zip(joined, beside, strict=True):
        _drop_walls(plane, region[first], region[second], pixel)
    ids, final = np.zeros(len(linked.hidden), np.int64), final_ids(joined, previous, corrections)
    ids[: len(final)] = final
    numbered = with_corrected(relabel(joined, ids, out=joined), corrections)
    origins = np.zeros(len(linked.region), np.int64)
    origins[part] = origin
    table, walls = _tables(flat.cell_table, numbered, linked, ids, origins, area)
    doubt = float(table.suspicion.sum())
    return replace(
        flat,
        probability=probability,
        mask=mask if packed or not reads_image else numbered > 0,
        cells=numbered,
        coverage=coverage,
        tasks=on_slices(flat.tasks, shape),
        cell_table=table,
        walls=walls,
        count_interval=count_interval(len(table), doubt / 2, doubt / 2),
    )


def _mend_seams(cells: Labels, probability: Array, packed: bool) -> None:
    """On the sheet, a wall parts the last row of each slice from the first row of the next."""
    if cells.shape[1] < 5:
        return
    if packed:
        # That wall also cuts crumbs off the cells beside it.
        cells[1:, :2], cells[:-1, -2:] = cells[1:, 2:3], cells[:-1, -3:-2]
        return
    for edge, inner in ((np.s_[1:, 0], np.s_[1:, 1]), (np.s_[:-1, -1], np.s_[:-1, -2])):
        own, within = cells[edge], cells[inner]
        filled = np.where((own == 0) & (probability[edge] > 0.5), within, own)
        clash = (filled[:, 1:] != filled[:, :-1]) & (filled[:, 1:] > 0) & (filled[:, :-1] > 0)
        free = ~(np.pad(clash, [(0, 0), (1, 0)]) | np.pad(clash, [(0, 0), (0, 1)]))
        own[free] = filled[free]


def _interpolate(
    cells: Labels, probability: Array, annotated: Array, closed: Mask | None, packed: bool
) -> None:
    """Blend matching sections across each gap, wherever the image gave nothing."""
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
                blend &= ~ndimage.binary_dilation(there > 0)
                if closed is not None:
                    blend &= ~ndimage.binary_dilation(closed[z][window])
                there[blend] = a
                if not packed:
                    probability[z][window][blend] = np.fmin(
                        np.nanmean(probability[low][window][start > 0]), 0.75
                    )


def _links(parts: Labels, answered: Array, beside: list[tuple[Array, Array, Array]]) -> _Links:
    first, second, _ = map(np.concatenate, zip(*beside, strict=True))
    lower, higher, index = unique_pairs(first, second)
    sideways = lower, higher, np.bincount(index, minlength=len(lower)), -np.ones(len(lower))
    upward = parallel.each(
        lambda z: section_matches(parts[z[0]], parts[z[1]]), [*pairwise(answered)]
    )
    return _Links(*map(np.concatenate, zip(sideways, *upward, strict=True)))


def _bodies(parts: Labels, area: Array, crowd: Crowd, tasks: pd.DataFrame) -> list[_Bodies]:
    sheet, found = as_sheet(parts, parts.shape), []
    says = [*credibility(tasks.cells_matched.fillna(0).to_numpy()), *[0.5] * len(crowd.drafts)]
    for task, say in zip((*crowd.tasks, *crowd.drafts), says, strict=True):
        runs = [each.runs for each in task.outlines if each.runs is not None]
        # Whoever painted single slices says nothing on what belongs together.
        if any(each[0, 0] != each[-1, 0] for each in runs):
            flat = sheet_runs(np.concatenate(runs), parts.shape)
            under = cover(from_runs(sheet.shape, starts_of([*map(len, runs)]), flat), sheet)
            held = under.pixels > area[under.cell] / 2
            owner = np.full(len(area), -1)
            owner[under.cell[held]] = under.polygon[held]
            touched = np.bincount(under.cell, under.pixels, len(area)) > area / 4
            found.append(_Bodies(owner, touched, annotated_slices(task, len(parts)), say))
    return found


def _votes(links: _Links, workers: list[_Bodies]) -> Array:
    """For each link, from -1 if all part its sections to 1 if all join them."""
    total, weight = _SHAPE_SAY * links.alike, np.full(len(links.alike), _SHAPE_SAY)
    for worker in workers:
        a, b = worker.owner[links.lower], worker.owner[links.higher]
        heard = worker.say * ((a >= 0) & (b >= 0))
        total += heard * np.where(a == b, 1, -1)
        weight += heard
    return total / weight


def _outvoted(region: Array, depth: Array, workers: list[_Bodies]) -> Mask:
    """The sections beyond where most of those who drew their object let it end.

    On a slice alone, that silence looks like an object that they overlooked.
    """
    margin = np.zeros(len(region))
    for worker in workers:
        drew = (np.bincount(region, worker.owner >= 0) > 0)[region] & worker.slices[depth]
        margin += drew * np.where(worker.touched, 1, -1) * max(worker.say, 0.5)
    outvoted = margin < 0
    # An object that each saw on other slices must not vanish.
    return outvoted & (np.bincount(region, ~outvoted) > 0)[region]


def _agglomerated(links: _Links, votes: Array, area: Array) -> Partition:
    sums = np.c_[links.contact, np.zeros((len(votes), 4))]
    graph = Graph(1.0 * area[:, None], links.lower, links.higher, sums).carrying(-votes)
    return agglomerate(graph, lambda graph, _: graph.carried())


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
    own = own.assign(doubt=own.suspicion * own.area).reset_index(drop=True)[1:]
    by_cell = own.groupby("cell")
    worst = own.sort_values("doubt", na_position="first").groupby("cell").last()
    drawn = own.assign(by=own.support != "workers").sort_values(["by", "area"], ascending=[1, 0])

    table = _places(cells)
    table["suspicion"] = (by_cell.doubt.sum() / by_cell.area.sum()).reindex(table.index).fillna(0)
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


def _places(cells: Labels) -> pd.DataFrame:
    """By id, each instance's voxels and centre."""
    found = measure(cells)
    z, y, x = found.centroid.T + 0.5
    columns = {"volume": found.area, "x": x, "y": y, "z": z}
    return pd.DataFrame(columns, pd.Index(found.ids, name="cell"))
