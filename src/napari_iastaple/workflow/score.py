"""Scores any result against any reference."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from napari_iastaple.formats.images import read_labels
from napari_iastaple.formats.placement import crowd_for_image
from napari_iastaple.metrics.comparison import USUAL_MEMBRANE_WIDTH, compare
from napari_iastaple.metrics.layout import Segmentation, guess_target
from napari_iastaple.metrics.reference import as_cells, as_region, as_result, check_shapes
from napari_iastaple.metrics.scores import Scores
from napari_iastaple.metrics.true_ranks import (
    mean_rank_difference,
    true_task_table,
    with_true_ranks,
)
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.image import ArrayImage
from napari_iastaple.model.parameters import Parameters, Target
from napari_iastaple.model.result import Result
from napari_iastaple.ranking.tasks import task_table
from napari_iastaple.ranking.workers import worker_table
from napari_iastaple.votes.rasterize import cast_votes

Picture = Array | str | PathLike[str]


def score(
    result: Result | Picture,
    reference: Picture,
    *,
    target: Target | None = None,
    region: Picture | None = None,
    membrane_width: float | None = None,
    crowd: Crowd | None = None,
) -> Scores:
    """Measure how well a result fits a reference.

    Each is a (height, width) array or a file, and holds labels, a mask or a skeleton; the result
    may also be what `fuse` returned. A reference of packed cells may cover a part of the image.

    `target` and `membrane_width` default to those of the fusion. For a plain image, the target is
    told from how the cells lie, and the width is 3. Only the non-zero pixels of `region` count.
    With the `crowd`, the scores include the annotated area's and the mean rank difference.

    >>> import numpy as np
    >>> score(np.array([[1, 1, 0, 0]]), np.array([[1, 0, 0, 0]]), target="objects").jaccard
    0.5
    """
    Parameters(target=target or "cells", membrane_width=membrane_width)  # Checks both.
    fused = result if isinstance(result, Result) else None
    if isinstance(result, Result):
        target = target or result.parameters.target
        membrane_width = membrane_width or result.model.membrane_width
        result = result.cells
    width = membrane_width or USUAL_MEMBRANE_WIDTH

    (pixels, name), (true_pixels, true_name) = (
        _load(result, "result"),
        _load(reference, "reference"),
    )
    found = Segmentation(pixels if fused else as_result(pixels, target, name))
    truth = Segmentation(as_cells(true_pixels, target, true_name))
    shapes = {name: found.labels.shape, true_name: truth.labels.shape}
    within = None
    if region is not None:
        mask, mask_name = _load(region, "region")
        within = as_region(mask, mask_name)
        shapes[mask_name] = within.shape
    check_shapes(shapes)

    target = target or guess_target(found, truth)
    scores = compare(found, truth, target, width, within).scores
    coverage = fused.coverage if fused else None
    if crowd is not None:
        # Whatever one image the crowd names, the result stands for it.
        image = ArrayImage(crowd.images[0] if len(crowd.images) == 1 else name, found.labels > 0)
        crowd = crowd_for_image(crowd, image, [image])
        if fused is None:
            coverage = cast_votes(crowd, image.shape, target, width).coverage()
        workers = (
            fused.workers if fused else worker_table(task_table(crowd, found.labels, target, width))
        )
        ranked = with_true_ranks(
            workers, true_task_table(crowd, truth.labels, target, width, within)
        )
        scores = replace(scores, rank_difference=mean_rank_difference(ranked))
    if coverage is None:
        return scores
    annotated = coverage > 0 if within is None else (coverage > 0) & within
    return replace(scores, annotated=compare(found, truth, target, width, annotated).scores)


def _load(picture: Picture, role: str) -> tuple[Array, str]:
    """The pixels, and what to call them in a message."""
    if isinstance(picture, str | PathLike):
        return read_labels(Path(picture)), f"The {role} {picture}"
    return picture, f"The {role}"
