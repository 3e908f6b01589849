"""Carries a model over to an image that nobody annotated, which may have another pixel size."""

from dataclasses import replace

import numpy as np
import scipy

from napari_iastaple.fusion.prepare.likeness import differences, look_of
from napari_iastaple.fusion.prepare.scales import Scales
from napari_iastaple.fusion.problem import Estimate, Problem
from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import fill_walls, largest_pieces, part_cells
from napari_iastaple.geometry.slices import as_sheet, sections
from napari_iastaple.model.arrays import Array, Labels, Shape, Spacing
from napari_iastaple.model.result import Corrections, LearnedModel, Result

_SAME_SIZE, _MOST_ZOOM = 1.05, 8


def learned_shape(shape: Shape, spacing: Spacing | None, model: LearnedModel) -> Shape:
    """The shape that an image would have with the pixel size that the model was learned at."""
    if spacing is None or model.spacing is None:
        return shape
    zoom = np.divide(spacing[-2:], model.spacing[-2:])
    # Sizes that lie very far apart are more likely a printer's resolution than a microscope's.
    if not _SAME_SIZE < np.maximum(zoom, 1 / zoom).max() <= _MOST_ZOOM:
        return shape
    height, width = np.rint(zoom * shape).clip(min=1).astype(int).tolist()
    return height, width


def resized(image: Array, shape: Shape) -> Array:
    """A float32 plane of another shape, smoothed first if it shrinks."""
    zoom = np.divide(shape, image.shape)
    if zoom.max() < 1:
        image = blur(image, 0.3 / zoom.max())
    return scipy.ndimage.zoom(image, zoom, np.float32, order=1, mode="nearest", grid_mode=True)


def resized_corrections(corrections: Corrections, shape: Shape, packed: bool) -> Corrections:
    return Corrections(
        _resized_cells(corrections.cells, shape, packed), resized_labels(corrections.erased, shape)
    )


def resized_scales(scales: Scales, old: Shape, new: Shape) -> Scales:
    zoom = float(np.sqrt(np.divide(new, old).prod()))
    return Scales(*(max(1.0, round(zoom * each, 1)) for each in vars(scales).values()))


def resized_estimate(estimate: Estimate, problem: Problem) -> Estimate:
    """An estimate that was made at the learned pixel size, on the problem's own pixels."""
    shape, cells = problem.shape, estimate.cells
    zoom = estimate.probability.shape[1] / shape[1]
    note = f"Its pixel size is {zoom:.3g} times the one learned at, so the model was rescaled."
    if cells is not None:
        estimate = estimate.redrawn(_resized_cells(cells, shape, problem.packed))
    return replace(
        estimate,
        probability=resized(estimate.probability, shape).clip(0, 1),
        model=replace(estimate.model, **vars(problem.scales)),
        landscape=None if estimate.landscape is None else resized_labels(estimate.landscape, shape),
        messages=(*estimate.messages, note),
    )


def with_look(result: Result, problem: Problem, texture: Array, spacing: Spacing | None) -> Result:
    """Note in the model how the image looks, and mark an unannotated one that looks unfamiliar.

    `problem` is the one that the method solved, and so has the learned pixel size.
    """
    sheet = as_sheet(result.cells, result.cells.shape)
    cells = as_sheet(sections(result.cells), result.cells.shape) if problem.volume else sheet
    look = look_of(texture, resized_labels(cells, problem.shape), problem.scales.cell_width)
    result = replace(result, model=replace(result.model, looks=look, spacing=spacing))
    pooled = problem.pooled
    if problem.crowd.tasks or pooled is None or pooled.looks is None:
        return result
    reasons = differences(look, pooled.looks, problem.shape != sheet.shape)[:2]
    channels, learned = len(problem.channel_weights), np.size(pooled.channel_weights)  # type: ignore[arg-type]
    if problem.parameters.channel is None and channels != learned:
        reasons = [f"its number of channels is {channels} and not {learned}", *reasons[:1]]
    if not reasons:
        return result
    unlike = ", and ".join(reasons)
    warning = f"This image is unlike those learned from: {unlike}. Check its result."
    return replace(result, unlike=unlike, messages=(warning, *result.messages))


def _resized_cells(cells: Labels, shape: Shape, packed: bool) -> Labels:
    """Walls stay one pixel wide."""
    if not packed:
        return resized_labels(cells, shape)
    between = scipy.ndimage.binary_closing(np.pad(cells > 0, 1, "edge"), np.ones((2, 2)))
    filled = fill_walls(cells, 1.5) * between[1:-1, 1:-1]
    return largest_pieces(part_cells(resized_labels(filled, shape)))


def resized_labels(image: Array, shape: Shape) -> Array:
    if image.shape == shape:
        return image
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(np.intp)
        for old, new in zip(image.shape, shape, strict=True)
    )
    return image.take(rows, axis=0).take(columns, axis=1)
