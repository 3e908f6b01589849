"""The two sides of a comparison in the dock: a result, and a reference or a worker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from napari_iastaple.editing.corrections import current_result
from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.error_maps import ErrorMap, paint_errors
from napari_iastaple.evaluation.reference import Segmentation, as_cells, as_result
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.inputs import as_reference
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.job import ImageWork, Job, spacing_for
from napari_iastaple.model.parameters import Target
from napari_iastaple.model.result import ClassImage, Result
from napari_iastaple.project.agreement import image_annotations
from napari_iastaple.project.plan import job_target
from napari_iastaple.project.scoring import Criteria

Reader = Callable[[], Array]


@dataclass(frozen=True, eq=False)
class Sides:
    """Each is read and measured on first use, on any thread, and then serves every area."""

    job: Job
    result: Reader | None
    """By default the current image's corrected cells."""
    reference: Reader | None
    """For a job with no image. An image has its own."""
    worker: str | None
    """Stands in for the reference, and may be an excluded one."""
    target: Target | None
    """By default that of the fusion, or told from how the cells lie."""

    @property
    def has_result(self) -> bool:
        return bool(self.result or self._fused)

    @property
    def has_reference(self) -> bool:
        if self._work is None:
            return self.reference is not None
        return self.worker is not None or self._work.reference is not None

    @property
    def has_classes(self) -> bool:
        return bool(self._fused and self._fused.class_names and not self.result)

    @property
    def is_flattered(self) -> bool:
        """The result was fused from the outlines that it is compared with."""
        workers = set(self._fused.workers.worker) if self._fused and not self.result else ()
        return self.worker in workers

    def criteria(self, area: Reader | None) -> Criteria:
        """The reference, within the mask that `area` gives."""
        spacing = None
        with suppress(InputError):  # Distances stay in pixels until a voxel's depth is known.
            spacing = spacing_for(self._work.image, self.job.spacing) if self._work else None
        width = self._fused.model.membrane_width if self._fused else None
        return Criteria(*self._truth, self._target, width, spacing, area=area() if area else None)

    def errors(self, area: Reader | None) -> ErrorMap:
        """Score the result and paint its errors, within the mask that `area` gives."""
        criteria, classes = self.criteria(area), None
        if self._work and self.has_classes and criteria.classes:
            classes = current_result(self._work.snapshot()).class_image
        coverage = self._fused.coverage if self._fused else None
        comparison = criteria.compare(self._found, classes, coverage)
        return paint_errors(comparison, self._found.labels.shape)

    @property
    def _work(self) -> ImageWork | None:
        return self.job.images[self.job.current] if self.job.images else None

    @property
    def _fused(self) -> Result | None:
        return self._work.result if self._work else None

    @cached_property
    def _target(self) -> Target | None:
        if self.target:
            return self.target
        if self._fused:
            return self._fused.parameters.target
        return None if self.worker is None else job_target(self.job)

    @cached_property
    def _found(self) -> Segmentation:
        if self.result:
            return Segmentation(as_result(self.result(), self._target))
        assert self._work is not None
        assert self._work.cells is not None
        return Segmentation(self._work.cells.copy())  # The user may be painting in the original.

    @cached_property
    def _truth(self) -> tuple[Segmentation, Mask | None, ClassImage | None]:
        """The reference, where it holds, and its classes."""
        job, work = self.job, self._work
        if work is None:
            assert self.reference is not None
            options = ReadingOptions(**job.reading_options)
            values, _ = as_reference(self.reference(), "The reference", options)
            return Segmentation(as_cells(values, self._target)), None, None
        if self.worker is None:
            assert work.reference is not None
            cells = as_cells(work.reference, self._target)
            return Segmentation(cells), work.region, work.reference_classes
        exclusions = replace(job.exclusions, workers=job.exclusions.workers - {self.worker})
        image = image_annotations(replace(job, exclusions=exclusions), job.current)
        if self.worker not in image.crowd.workers:
            raise InputError(f"{self.worker} has no task on this image that is not excluded.")
        cells, annotated = image.annotation(self.worker)
        return Segmentation(cells), annotated, None
