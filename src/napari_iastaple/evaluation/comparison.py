"""Lays a result over a reference once, and derives every measure from that."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_iastaple.errors import InputError, some_of
from napari_iastaple.evaluation.matching import (
    IOU_THRESHOLDS,
    Matching,
    Overlap,
    match_by_overlap,
    match_close_cells,
    overlap_iou,
    with_walls,
)
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.evaluation.scores import ClassScore, Scores, ratio
from napari_iastaple.geometry.labels import (
    Geometry,
    components,
    draw_lines,
    fill_walls,
    measure,
    most_overlapped,
    overlaps,
    part_cells,
    totals,
    wall_pixels,
)
from napari_iastaple.model.arrays import Array, Labels, Mask, Spacing, Window, as_slices, box_of
from napari_iastaple.model.parameters import TARGET_KINDS, Target
from napari_iastaple.model.result import ClassImage, class_values
from napari_iastaple.runtime.parallel import each

USUAL_MEMBRANE_WIDTH = 3.0
USUAL_TOLERANCE = 2
"""For the surface Dice, in pixels along their shortest side."""
SPECK_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Side:
    """The result or the reference, within the window of a comparison."""

    segments: Labels
    """Cells with their share of the walls. For packed cells, each empty area has a high id."""
    marked: Mask
    """Membrane, or foreground."""
    outlines: Mask
    """The centre lines of the membranes, or the objects' outermost pixels."""
    cells: Geometry
    """The id, area, centroid and box of each cell."""
    counted: Mask
    """For each of `cells`: enough of it lies in the compared area to judge it."""

    def index_of(self, ids: Array) -> Array:
        """The place of each id in `cells`, or -1 for background and empty areas."""
        return np.where(np.isin(ids, self.cells.ids), np.searchsorted(self.cells.ids, ids), -1)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A result laid over a reference: the scores, and what is needed to show each error."""

    scores: Scores
    window: Window
    """The part of the image that the arrays here cover."""
    judged: Mask
    """The pixels that lie in the region, and that the reference covers."""
    scored: Mask
    """The part of `judged` that the pixel scores are taken on."""
    reference: Side
    result: Side
    overlap: tuple[Array, Array, Array]
    """Index of the reference cell, index of the result cell (-1 for none), and pixels shared."""
    matching: Matching
    """Its cells without a partner are the wrong cells."""


def compare(
    result: Segmentation,
    reference: Segmentation,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
    *,
    spacing: Spacing | None = None,
    tolerance: float | None = None,
) -> Comparison:
    """Match the cells of two label images of one shape, and take every measure.

    Parameters
    ----------
    result, reference
        The cells that were found, and the true ones.
    target
        With "cells", walls are shared out among their cells and membranes are compared. With
        "objects", the foregrounds are compared.
    membrane_width
        The width in pixels at which both sides' membranes are drawn.
    region
        The pixels that count; all of them by default.
    spacing
        The size of a pixel in micrometres. Without it, distances are in pixels.
    tolerance
        For the surface Dice, in the unit of the distances.
    """
    everywhere = np.ones(reference.labels.shape, np.bool_)
    seen = judged = scored = everywhere if region is None else region
    images, packed = (reference, result), TARGET_KINDS[target].packed
    if packed:
        extent, _ = each(lambda image: image.extent, images)
        judged = scored = seen & extent
        # The rim of a partial mesh may be only where its author stopped. A lone cell's is a wall.
        if reference.packed:
            seen = judged
            inset = 2 * math.ceil(membrane_width) + 1
            scored = judged & ndimage.minimum_filter(extent, inset, axes=(-2, -1))
    window = box_of(seen) or (slice(0, 1),) * seen.ndim
    seen, judged, scored = seen[window], judged[window], scored[window]
    alike = [labels[window] for labels in _with_like_walls(*images)]

    def side(index: int) -> Side:
        if not packed:
            return _side_of_objects(images[index].labels[window], alike[index], seen)
        return _side_of_cells(images[index], alike[index], window, seen, judged, membrane_width)

    truth, found = each(side, range(2))
    steps = spacing or (1.0,) * seen.ndim
    tolerance = USUAL_TOLERANCE * min(steps) if tolerance is None else tolerance
    hausdorff, surface_dice = surface_scores(
        truth.outlines, found.outlines, steps, tolerance, scored
    )
    under, over = _unmatched_centres(truth, found, steps)
    truth_ids, found_ids, shared = overlaps(truth.segments[seen], found.segments[seen])
    overlap = truth.index_of(truth_ids), found.index_of(found_ids), shared
    of_cells = truth_ids * (overlap[0] >= 0), found_ids * (overlap[1] >= 0), shared
    # The pixel scores of objects take the masks as they are, so only the matching sees the walls.
    rewalled = not packed and reference.touching != result.touching
    matching = match_by_overlap(
        overlaps(alike[0][seen], alike[1][seen]) if rewalled else of_cells,
        (truth.cells.ids[truth.counted], found.cells.ids[found.counted]),
    )
    by_iou = tuple(map(matching.at, IOU_THRESHOLDS))
    rows = overlap[0] >= 0 if packed else slice(None)
    split = _conditional_entropy(truth_ids[rows], shared[rows])
    merge = _conditional_entropy(found_ids[rows], shared[rows])
    pixels, cells = _count(scored), _count(truth.counted)
    both = _count(truth.marked & found.marked & scored)
    only_one = _count((truth.marked ^ found.marked) & scored)
    scores = Scores(
        wrong=ratio(100 * (len(matching.missed) + len(matching.extra)), cells),
        precision=by_iou[0].precision,
        recall=by_iou[0].recall,
        object_f1=by_iou[0].object_f1,
        average_precision=by_iou[0].average_precision,
        mean_average_precision=float(np.mean([at.average_precision for at in by_iou])),
        panoptic_quality=matching.panoptic_quality,
        hausdorff_95=hausdorff,
        surface_dice=surface_dice,
        under=under,
        over=over,
        under_percent=ratio(100 * under, cells),
        over_percent=ratio(100 * over, cells),
        jaccard_sparse=ratio(_best_iou(truth, of_cells).sum(), cells),
        jaccard=ratio(both, both + only_one),
        f1=ratio(2 * both, 2 * both + only_one),
        voi=split + merge,
        voi_split=split,
        voi_merge=merge,
        accuracy=ratio(pixels - only_one, pixels),
        reference_cells=cells,
        result_cells=_count(found.counted),
        unjudged_cells=len(result.whole.ids) - _count(found.counted),
        pixels=_count(judged),
        volume=judged.ndim > 2,
        target=target,
        membrane_width=float(membrane_width) if packed else None,
        distance_unit="µm" if spacing else "px",
        tolerance=float(tolerance),
        by_iou=by_iou,
    )
    return Comparison(scores, window, judged, scored, truth, found, overlap, matching)


def _with_like_walls(first: Segmentation, second: Segmentation) -> tuple[Labels, Labels]:
    """Both label images. If cells touch in only one, it gets the other's walls."""
    if first.touching == second.touching:
        return first.labels, second.labels
    if first.touching:
        return with_walls(first.labels, second.walls), second.labels
    return first.labels, with_walls(second.labels, first.walls)


def _side_of_objects(labels: Labels, walled: Labels, seen: Mask) -> Side:
    segments = labels * seen
    cells = measure(segments)
    counted = np.ones(len(cells.ids), np.bool_)
    return Side(segments, segments > 0, outline_pixels(walled * seen), cells, counted)


def _side_of_cells(
    image: Segmentation, walled: Labels, window: Window, seen: Mask, judged: Mask, width: float
) -> Side:
    """One side of a comparison of packed cells. A cell counts if most of it is judged."""
    segments = walled * seen
    empty = seen & ~image.extent[window]
    highest = int(segments.max())
    if has_empty := empty.any():
        segments[empty] = highest + components(empty)[empty]
    # Filling the unseen pixels too keeps the edge of the region from looking like a wall.
    segments, spare = fill_walls(segments), segments
    in_cells = seen & (segments <= highest) if has_empty else seen
    cells = measure(np.multiply(segments, in_cells, out=spare))
    walls = wall_pixels(segments)
    membranes = draw_lines(walls.view(np.uint8), width) > 0
    counted = ~np.isin(cells.ids, _mostly_outside(image, window, judged))
    slices = as_slices(segments)
    as_slices(walls)[:-1] |= (slices[:-1] != slices[1:]) & as_slices(seen)[1:]
    return Side(segments, membranes, walls & seen, cells, counted)


def _mostly_outside(image: Segmentation, window: Window, judged: Mask) -> Array:
    """The ids of the cells of which half or more is not judged."""
    beyond = image.labels != 0
    beyond[window] &= ~judged
    if not beyond.any():
        return np.empty(0, np.intp)
    outside = measure(image.labels[beyond][None])
    whole = image.whole.area[np.searchsorted(image.whole.ids, outside.ids)]
    return outside.ids[2 * outside.area >= whole]


def _unmatched_centres(truth: Side, found: Side, spacing: Spacing) -> tuple[int, int]:
    """How many of the reference's cells, and of the result's, the paper's matching leaves over."""
    steps = np.divide(spacing, min(spacing))
    unit_ball = np.pi ** (len(steps) / 2) / math.gamma(len(steps) / 2 + 1)
    radii = (truth.cells.area * steps.prod() / unit_ball) ** (1 / len(steps))
    true, cells = match_close_cells(
        truth.cells.centroid * steps, radii, found.cells.centroid * steps
    )
    return _count(np.delete(truth.counted, true)), _count(np.delete(found.counted, cells))


def _best_iou(truth: Side, overlap: Overlap) -> Array:
    """For each counted reference cell, its highest IoU with a result cell."""
    real = overlap[0] > 0
    best = np.zeros(len(truth.counted))
    np.maximum.at(best, truth.index_of(overlap[0][real]), overlap_iou(overlap)[real])
    return best[truth.counted]


def _conditional_entropy(given: Array, shared: Array) -> float:
    """The bits of uncertainty left about a pixel's other label, once its `given` label is known."""
    return ratio((shared * np.log2(totals(given, shared) / shared)).sum(), shared.sum())


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def without_specks(cells: Labels, target: Target, cell_width: float) -> Labels:
    """Remove what is under a tenth of a typical cell's area. Packed cells close the gaps."""
    shapes = measure(cells)
    specks = shapes.ids[shapes.area < SPECK_SHARE * np.pi * cell_width**2 / 4]
    kept = np.where(np.isin(cells, specks), 0, cells)
    if not TARGET_KINDS[target].packed or not specks.size:
        return kept
    # The reach keeps a speck in an unanswered area from going to a cell far away.
    grown = part_cells(fill_walls(kept, cell_width / 2))
    freed = ndimage.maximum_filter(kept != cells, 3) & Segmentation(cells).extent
    return part_cells(np.where(freed, grown, kept))


def outline_pixels(labels: Labels) -> Mask:
    """The pixels of an object that face another object, the background or the array's edge."""
    inner = labels != 0
    for axis in range(labels.ndim):
        values, kept = np.moveaxis(labels, axis, 0), np.moveaxis(inner, axis, 0)
        same = values[1:] == values[:-1]
        kept[1:] &= same
        kept[:-1] &= same
        kept[[0, -1]] = False
    return (labels != 0) & ~inner


def surface_scores(
    first: Mask, second: Mask, spacing: Spacing, tolerance: float, within: Mask
) -> tuple[float, float]:
    """Measure from each pixel of either outline to the nearest pixel of the other.

    Parameters
    ----------
    first, second
        The pixels of the outlines.
    spacing
        The distance between pixels along each axis.
    tolerance
        The greatest distance at which outlines agree, in the unit of `spacing`.
    within
        The pixels to measure from. The nearest pixel may lie beyond them.

    Returns
    -------
    The 95% Hausdorff distance, which is the larger of the two directions' 95th percentiles, and
    the surface Dice, which is the share of all distances within the tolerance. If one outline is
    empty they are NaN and 0, and if both are, both are NaN.
    """

    def distances(pair: tuple[Mask, Mask]) -> Array:
        source, target = pair
        tree = KDTree(np.argwhere(target) * spacing, balanced_tree=False, compact_nodes=False)
        apart = tree.query(np.argwhere(source & ~target) * spacing)[0]
        return np.r_[apart, np.zeros(np.count_nonzero(source & target))]

    both = each(distances, [(first & within, second), (second & within, first)])
    # Three steps of 0.1 must be within 0.3.
    close = np.concatenate(both) <= tolerance * (1 + 1e-9)
    hausdorff = max(np.percentile(one, 95) for one in both) if all(map(len, both)) else math.nan
    return float(hausdorff), ratio(_count(close), len(close))


def with_class_scores(
    comparison: Comparison, result: ClassImage | None, reference: ClassImage | None
) -> Scores:
    """The comparison's scores, with those of each class if both sides have classes."""
    if result is None or reference is None:
        return comparison.scores
    ours, theirs = _named_after(result, reference), _named_after(reference, result)
    if ours and theirs and not set(ours.values()) & set(theirs.values()):
        raise InputError(
            f"The result has the classes {some_of(result.names, 6)}, and the reference has "
            f"{some_of(reference.names, 6)}. None is in both, so they cannot be compared."
        )
    names = list(dict.fromkeys([*ours.values(), *theirs.values()]))
    scores, window, matching = comparison.scores, comparison.window, comparison.matching
    true, called = reference.values[window], result.values[window]
    by_pixel = TARGET_KINDS[scores.target].by_pixel
    if by_pixel:
        true, called, amounts = overlaps(true[comparison.judged], called[comparison.judged])
    else:
        true_ids = np.r_[matching.pairs[:, 0], matching.missed, np.zeros_like(matching.extra)]
        found_ids = np.r_[matching.pairs[:, 1], np.zeros_like(matching.missed), matching.extra]
        true = _looked_up(most_overlapped(comparison.reference.segments, true), true_ids)
        called = _looked_up(most_overlapped(comparison.result.segments, called), found_ids)
        amounts = np.ones_like(true)
    # Row and column 0 are for no class.
    confusion = np.zeros((len(names) + 1,) * 2, np.int64)
    places = tuple(
        _looked_up({value: names.index(name) + 1 for value, name in named.items()}, values)
        for named, values in ((theirs, true), (ours, called))
    )
    np.add.at(confusion, places, amounts)
    paired = confusion if by_pixel else confusion[1:, 1:]
    accuracy = ratio(np.trace(paired), paired.sum())
    rows = zip(
        names, confusion.diagonal()[1:], confusion.sum(1)[1:], confusion.sum(0)[1:], strict=True
    )
    return replace(
        scores,
        by_class=tuple(_class_score(*row) for row in rows),
        accuracy=accuracy if by_pixel else scores.accuracy,
        class_accuracy=accuracy,
        class_kappa=_kappa(paired.astype(float)),
    )


def _class_score(name: str, right: int, true: int, found: int) -> ClassScore:
    return ClassScore(
        name=name,
        f1=ratio(2 * right, true + found),
        jaccard=ratio(right, true + found - right),
        precision=ratio(right, found),
        recall=ratio(right, true),
        reference=int(true),
        result=int(found),
    )


def _kappa(confusion: Array) -> float:
    total, by_chance = confusion.sum(), confusion.sum(axis=0) @ confusion.sum(axis=1)
    return ratio(total * np.trace(confusion) - by_chance, total**2 - by_chance)


def _looked_up(table: dict[int, int], keys: Array) -> Array:
    return np.array([table.get(key, 0) for key in keys.tolist()], int)


def _named_after(image: ClassImage, other: ClassImage) -> dict[int, str]:
    """The class of each value. A bare number stands for the other side's class of that value."""
    own, others = ({v: n for n, v in class_values(each.names).items()} for each in (image, other))
    if all(name == str(value) for value, name in own.items()):
        return {value: others.get(value, name) for value, name in own.items()}
    return own
