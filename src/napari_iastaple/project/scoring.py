"""Scores any result against any reference, and a job's workers against its references."""

from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from os import PathLike
from typing import Any

import pandas as pd

from napari_iastaple.errors import InputError, NotFusedError, OptionError, Remedy, size_text
from napari_iastaple.evaluation.comparison import (
    USUAL_MEMBRANE_WIDTH,
    Comparison,
    compare,
    with_class_scores,
)
from napari_iastaple.evaluation.ranking import (
    join_tasks,
    mean_rank_difference,
    task_table,
    true_task_table,
    with_true_ranks,
    worker_table,
)
from napari_iastaple.evaluation.reference import (
    Segmentation,
    as_cells,
    as_region,
    as_result,
    check_shapes,
    common_region,
    guess_target,
)
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.votes import cast_votes
from napari_iastaple.io.annotations.mask_values import MaskReader
from napari_iastaple.io.annotations.options import MaskKind, ReadingOptions, Value, Values
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.images.sources import FileImage, open_mask
from napari_iastaple.io.inputs import Annotations, Picture, as_classes, as_crowd, as_paint, as_plane
from napari_iastaple.io.limits import as_path
from napari_iastaple.model.arrays import Array, Mask, Spacing
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.grid import check_grids
from napari_iastaple.model.job import ArrayImage, ImageWork, Job, as_spacing
from napari_iastaple.model.parameters import Parameters, Target
from napari_iastaple.model.result import ClassImage, Result
from napari_iastaple.project.live_ranking import true_scores
from napari_iastaple.runtime.parallel import each


@dataclass(frozen=True, eq=False)
class Criteria:
    """What a result is compared with, and how."""

    reference: Segmentation
    region: Mask | None
    """Where the reference holds."""
    classes: ClassImage | None
    """The reference's."""
    target: Target | None
    membrane_width: float | None
    spacing: Spacing | None
    tolerance: float | None = None
    area: Mask | None = None
    """The part of the region that the user looks at. Workers are ranked on all of it."""

    def compare(
        self, found: Segmentation, classes: ClassImage | None = None, coverage: Array | None = None
    ) -> Comparison:
        """Lay a result over the reference. A `coverage` adds the annotated area's scores."""
        comparison = self.compare_within(found, classes)
        if coverage is None:
            return comparison
        annotated = self.compare_within(found, classes, coverage > 0).scores
        return replace(comparison, scores=replace(comparison.scores, annotated=annotated))

    def compare_within(
        self, found: Segmentation, classes: ClassImage | None = None, part: Mask | None = None
    ) -> Comparison:
        """As `compare`, on one part of the image alone."""
        comparison = compare(
            found,
            self.reference,
            self.target or guess_target(found, self.reference),
            self.membrane_width or USUAL_MEMBRANE_WIDTH,
            common_region(self.region, self.area, part),
            spacing=self.spacing,
            tolerance=self.tolerance,
        )
        return replace(comparison, scores=with_class_scores(comparison, classes, self.classes))


def score(
    result: Result | Picture,
    reference: Result | Picture,
    *,
    target: Target | None = None,
    axes: str | None = None,
    region: Picture | None = None,
    result_classes: Picture | ClassImage | None = None,
    reference_classes: Picture | ClassImage | None = None,
    membrane_width: float | None = None,
    pixel_size: float | tuple[float, ...] | None = None,
    tolerance: float | None = None,
    crowd: Annotations | None = None,
    mask_kind: MaskKind = "auto",
    background: Value | None = None,
    ignore: Values = (),
) -> Scores:
    """Measure how well a result fits a reference.

    Parameters
    ----------
    result
        What `fuse` returned, or a label image, a mask or a skeleton, as an array or a file.
        In a volume, the instances are matched in 3D.
    reference
        The true cells, in any of those forms. For packed cells it may cover a part of the image.
    target
        "cells", "objects" or "classes". By default that of the fusion, or told from how the cells
        lie. With "classes", the values or colours of both pictures are classes.
    axes
        "ZYX" for files that hold volumes and do not say so.
    region
        A mask of the pixels that count.
    result_classes, reference_classes
        Pictures of the cells' classes, for scores `by_class`. A `Result` brings its own.
    membrane_width
        The width in pixels at which both sides' membranes are drawn: the fusion's, or else 3.
    pixel_size
        In micrometres: one number, height and width, or a voxel's depth, height and width. By
        default it is read from the result's file, or else the reference's.
        Without it, distances are in pixels.
    tolerance
        How far apart outlines may lie for the surface Dice, in the unit of the distances. By
        default, two pixels.
    crowd
        The annotations, as `fuse` takes them. The scores then include those of the annotated
        area, and the mean difference between the workers' estimated and true ranks.
    mask_kind
        What a mask's values are: "labels", "binary" or "classes". "auto" asks if that is unclear.
    background, ignore
        The value or colour of a mask's background, and those that mean "not annotated".

    Returns
    -------
    Every measure as a field. Print it for a table.

    Examples
    --------
    >>> import numpy as np
    >>> score(np.array([[1, 1, 0, 0]]), np.array([[1, 0, 0, 0]]), target="objects").jaccard
    0.5
    """
    Parameters(target=target or "cells", membrane_width=membrane_width)  # Checks both.
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < inf):
        raise InputError(f"The tolerance must be a distance of 0 or more, not {tolerance!r}.")
    target = None if target == "auto" else target
    fused = result if isinstance(result, Result) else None
    if isinstance(result, Result):
        target = target or result.parameters.target
        membrane_width = membrane_width or result.model.membrane_width
        result = result.cells
    width = membrane_width or USUAL_MEMBRANE_WIDTH

    options = ReadingOptions(mask_kind=mask_kind, background=background, ignore=ignore)
    options = options.for_target(target)
    masks = MaskReader(options)
    name, true_name = _name(result, "result"), _name(reference, "reference")
    own = fused or _opened(result, axes)
    pixels, _ = _labels(own, name, masks)
    volume = pixels.ndim > 2
    stack = "Z" if volume else None
    other = _opened(reference, axes, stack)
    true_pixels, seen = _labels(other, true_name, masks)
    if isinstance(own, FileImage) and isinstance(other, FileImage) and own.shape == other.shape:
        check_grids({str(own.path): own.grid, str(other.path): other.grid}, own.shape)
    masks.check()
    sides = [
        lambda: pixels if fused else as_result(pixels, target, name),
        lambda: (
            true_pixels if isinstance(other, Result) else as_cells(true_pixels, target, true_name)
        ),
    ]
    found, truth = each(lambda cells: Segmentation(cells()), sides)
    shapes = {name: found.labels.shape, true_name: truth.labels.shape}
    within = None
    if region is not None:
        mask_name = _name(region, "region")
        within = as_region(as_plane(_opened(region, axes, stack), mask_name), mask_name)
        shapes[mask_name] = within.shape
    found_classes = _classes(result_classes, fused or result, name, options)
    true_classes = _classes(reference_classes, reference, true_name, options)
    for side, each_classes in (("result", found_classes), ("reference", true_classes)):
        if each_classes is not None:
            shapes[f"The picture of the {side}'s classes"] = each_classes.values.shape
        elif result_classes is not None or reference_classes is not None:
            remedy = Remedy("To give them as a picture,", f"{side}_classes", "classes.tif")
            raise OptionError(f"The {side} has no classes to compare.", remedy)
    check_shapes(shapes)
    within = common_region(within, seen)

    target = target or guess_target(found, truth)
    spacing = as_spacing(pixel_size) or _stored_spacing(own) or _stored_spacing(other)
    if spacing and len(spacing) != pixels.ndim:
        if pixel_size is not None:
            wanted = "three numbers: the depth, height and width of a voxel"
            raise InputError(
                f"{true_name} is {size_text(truth.labels.shape)}, so the pixel size needs "
                f"{wanted if volume else 'one number or two'}."
            )
        spacing = None
    coverage, difference = fused.coverage if fused else None, None
    if crowd is not None:
        image = ArrayImage("the result", found.labels > 0, volume=volume)
        crowd = as_crowd(crowd, [image], options)
        # Whatever one image the crowd names, the result stands for it.
        image = replace(image, name=crowd.images[0] if len(crowd.images) == 1 else name)
        crowd = crowd_for_image(crowd, image, [image])
        crowd = shifted_crowd(crowd, fused.model.crowd_shift if fused else None)
        if fused is None:
            coverage = cast_votes(crowd, image.shape, target, width).coverage().reshape(image.shape)
        workers = (
            fused.workers
            if fused
            else worker_table(task_table(crowd, found.labels, target, width, classes=found_classes))
        )
        ranked = with_true_ranks(
            workers, true_task_table(crowd, truth.labels, target, width, within, true_classes)
        )
        difference = mean_rank_difference(ranked)
    criteria = Criteria(truth, within, true_classes, target, width, spacing, tolerance)
    scores = criteria.compare(found, found_classes, coverage).scores
    return scores if difference is None else replace(scores, rank_difference=difference)


def score_work(work: ImageWork, result: Result, spacing: Spacing | None = None) -> Scores:
    """The scores of a result against the reference that its image has."""
    assert work.reference is not None
    truth, names = work.reference_classes, result.class_names
    return score(
        result,
        work.reference,
        region=work.region,
        reference_classes=truth if names and truth and not truth.numbers_objects(names) else None,
        pixel_size=spacing or work.image.spacing,
        mask_kind="labels",
    )


def _classes(
    given: Picture | ClassImage | None, side: Result | Picture, name: str, options: ReadingOptions
) -> ClassImage | None:
    if given is not None:
        return as_classes(given, _name(given, "picture of classes"), options)
    if isinstance(side, Result):
        return side.class_image
    return as_classes(side, name, options) if options.mask_kind == "classes" else None


def _name(picture: object, role: str) -> str:
    return f"The {role} {picture}" if isinstance(picture, str | PathLike) else f"The {role}"


def _opened(picture: Any, axes: str | None, stack: str | None = None) -> Any:
    """A file as a mask, and anything else as it is."""
    is_file = isinstance(picture, str | PathLike)
    return open_mask(as_path(picture), stack, axes) if is_file else picture


def _stored_spacing(opened: object) -> Spacing | None:
    return opened.spacing if isinstance(opened, FileImage) else None


def _labels(picture: Result | Picture, name: str, masks: MaskReader) -> tuple[Array, Mask | None]:
    """The labels, and where they were annotated if that is not everywhere."""
    if isinstance(picture, Result):
        return picture.cells, None
    paint = as_paint(picture, name, masks)
    if paint.unseen.all():
        raise InputError(f"{name} has no annotated pixel: all are NaN, masked or ignored.")
    return masks.instances(paint), paint.seen


def job_tasks(job: Job) -> pd.DataFrame:
    """The task tables of all fused images, joined, with an `image` column."""
    tables = [(work.image.name, work.result.tasks) for work in job.images if work.result]
    if not tables:
        raise NotFusedError("Nothing has been fused yet.")
    return join_tasks(tables)


def job_workers(job: Job) -> pd.DataFrame:
    """One ranking for the whole job."""
    if len(job.images) == 1 and (result := job.images[0].result):
        return result.workers
    return worker_table(job_tasks(job))


def fused_crowd(job: Job, work: ImageWork, result: Result) -> Crowd:
    """The tasks behind a result as they were fused, whatever has been excluded or added since."""
    crowd = crowd_for_image(job.crowd, work.image, [other.image for other in job.images])
    crowd = Classes.of(result).from_paint(crowd.declared(result.parameters.complete))
    keys = set(zip(result.tasks.worker, result.tasks.task, strict=True))
    tasks = tuple(task for task in crowd.tasks if task.key in keys)
    return shifted_crowd(replace(crowd, tasks=tasks), result.model.crowd_shift)


def ranked_workers(job: Job) -> pd.DataFrame:
    """The job's ranking, with true scores and ranks if any annotated image has a reference."""
    true_tasks = [
        true_scores(work, fused_crowd(job, work, result))
        for work in job.images
        if (result := work.result) and work.reference is not None and len(result.tasks)
    ]
    workers = job_workers(job)
    return with_true_ranks(workers, pd.concat(true_tasks)) if true_tasks else workers
