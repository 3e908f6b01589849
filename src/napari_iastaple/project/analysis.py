"""What the dock works out from a project, without changing it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.evaluation.coincidences import AnnotatedImage
from napari_iastaple.evaluation.differences import edited_membranes, paint_agreement, paint_changes
from napari_iastaple.evaluation.ranking import confusions
from napari_iastaple.fusion.prepare.scales import Scales, estimate_scales
from napari_iastaple.fusion.prepare.target import TargetChoice
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.outline_index import OutlineIndex
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.geometry.votes import cast_votes
from napari_iastaple.io.inputs import as_images
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.job import ImageSource, Job
from napari_iastaple.model.parameters import Target
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.project.agreement import (
    FIGURES,
    TABLES,
    Agreement,
    image_annotations,
    planned_agreement,
)
from napari_iastaple.project.lineage import job_tracks
from napari_iastaple.project.placed_crowd import crowd_on
from napari_iastaple.project.plan import job_choice, job_question, plan_job
from napari_iastaple.project.storage.export import existing_exports
from napari_iastaple.project.storage.learned import check_method
from napari_iastaple.tracking.cache import LinkCache


@dataclass(frozen=True, eq=False)
class PlacedCrowd:
    """The crowd as it lies on one image, ready to be drawn."""

    crowd: Crowd
    """The tasks on this image, excluded ones too, with one outline for each cell of a mask."""
    index: OutlineIndex
    shape: Shape
    choice: TargetChoice
    """What the outlines of the whole job look like."""
    question: OptionError | None = None
    """What the user must settle before a fusion."""


@dataclass(frozen=True, eq=False)
class Coverage:
    scales: Scales | LearnedModel
    counts: Array
    """How many tasks voted on each pixel."""
    share: float
    """The share of the pixels with a vote."""
    depth: float
    """The mean number of votes on those pixels."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """A project as it was at one moment. Its methods may run on any thread."""

    job: Job
    links: LinkCache = field(default_factory=LinkCache)

    def tracks(self) -> pd.DataFrame:
        """See `Project.tracks`."""
        return job_tracks(self.job, self.links)

    def target_choice(self) -> TargetChoice:
        """What the outlines that are not excluded look like: packed cells, objects or classes."""
        return job_choice(self.job)

    def placed_crowd(self) -> PlacedCrowd:
        """Lay the crowd on the current image, or else on a sheet that just holds its outlines."""
        job, crowd, choice = self.job, self.job.crowd, self.target_choice()
        image = job.images[job.current].image if job.images else None
        if image is not None and (crowd.tasks or crowd.drafts):
            crowd = crowd_on(job, job.images[job.current])
            if len(image.shape) == 2:
                crowd = interpret_masks(crowd, image.shape, choice.settle(job.parameters.target))
        index = OutlineIndex(crowd)
        shape = _sheet(index) if image is None else image.shape
        return PlacedCrowd(crowd, index, shape, choice, job_question(job, choice))

    def coverage(self, crowd: Crowd, target: Target, outdated: bool) -> Coverage:
        """Measure tasks on the current image. A result knows its own, unless it is outdated."""
        work = self.job.images[self.job.current]
        scales: Scales | LearnedModel
        if outdated or work.result is None:
            shape, parameters = work.image.shape, replace(self.job.parameters, target=target)
            sheet = as_sheet(work.image.load(), shape), unrolled(crowd, shape)
            scales = estimate_scales(*sheet, parameters)
            votes = cast_votes(crowd, shape, target, scales.membrane_width)
            counts = votes.coverage().reshape(shape)
        else:
            scales, counts = work.result.model, work.result.coverage
        covered = int(np.count_nonzero(counts))
        share, depth = covered / counts.size, float(counts.sum()) / max(covered, 1)
        return Coverage(scales, counts, share, depth)

    def agreement(self, index: int | None = None) -> Agreement:
        return planned_agreement(plan_job(self.job), index)

    def annotations(self) -> AnnotatedImage:
        return image_annotations(self.job, self.job.current)

    def worker_annotation(self, worker: str) -> tuple[Labels, Mask]:
        """See `AnnotatedImage.annotation`. The worker may be an excluded one."""
        exclusions = replace(self.job.exclusions, workers=self.job.exclusions.workers - {worker})
        image = Analysis(replace(self.job, exclusions=exclusions)).annotations()
        if worker not in image.crowd.workers:
            raise InputError(f"{worker} has no task on this image that is not excluded.")
        return image.annotation(worker)

    def worker_picture(self, tasks: list[Task]) -> Array:
        """Where some tasks agree with the current image's corrected cells."""
        return paint_agreement(Crowd(tuple(tasks)), self._result, self._membranes)

    def changes_since(self, cells: Labels) -> tuple[pd.DataFrame, Array]:
        return paint_changes(cells, self._result.cells)

    def confusions(self) -> pd.DataFrame | None:
        """Who took one class for another, on all images. None without classes."""
        tables = [work.result.class_confusion for work in self.job.images if work.result]
        tables = [table for table in tables if table is not None]
        return confusions(pd.concat(tables)) if tables else None

    def read_new_images(self, paths: list[Path], axes: str | None) -> list[ImageSource]:
        """Images to segment without annotations, unless the method cannot do that."""
        check_method(self.job.parameters)
        return as_images(paths, axes)

    def existing_exports(self, folder: Path, formats: list[str]) -> list[Path]:
        return existing_exports(self.job, folder, formats)

    @staticmethod
    def holds_agreement(folder: Path) -> bool:
        return any((folder / name).exists() for name in (*TABLES, *FIGURES))

    @property
    def _result(self) -> Result:
        result = self.job.images[self.job.current].result
        assert result is not None
        return result

    @cached_property
    def _membranes(self) -> Mask:
        return edited_membranes(self._result, np.asarray(self.job.images[self.job.current].cells))


def _sheet(index: OutlineIndex) -> Shape:
    width, height = np.clip(index.highest.max(axis=0, initial=0), 1, 8191).astype(int) + 1
    return int(height), int(width)
