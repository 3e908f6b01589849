"""What the dock works out from a project, without changing it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.editing.corrections import current_result
from napari_iastaple.editing.patches import dilated
from napari_iastaple.errors import OptionError
from napari_iastaple.evaluation.coincidences import AnnotatedImage
from napari_iastaple.evaluation.differences import edited_membranes, paint_agreement, paint_changes
from napari_iastaple.evaluation.filtering import filtered_result, left_out
from napari_iastaple.evaluation.ranking import confusions
from napari_iastaple.fusion.prepare.scales import Scales, estimate_scales
from napari_iastaple.fusion.prepare.target import TargetChoice
from napari_iastaple.geometry.labels import measure
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.outline_index import OutlineIndex
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.geometry.votes import cast_votes
from napari_iastaple.io.inputs import as_images
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.job import ImageSource, ImageWork, Job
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
from napari_iastaple.project.sides import Reader, Sides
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

    def placed_tracks(self) -> dict[int, pd.DataFrame]:
        """Each frame's rows of `Project.tracks`, by its index, with the cells' centres."""
        by_name, frames = dict(tuple(job_tracks(self.job, self.links).groupby("image"))), {}
        for index, work in enumerate(self.job.images):
            if work.cells is not None and work.image.name in by_name:
                found = measure(work.cells.copy())  # The user may be painting in the original.
                centres = pd.DataFrame(found.centroid, found.ids, list("zyx"[-work.cells.ndim :]))
                rows = by_name[work.image.name].join(centres, on="cell", how="inner")
                frames[index] = rows.reset_index(drop=True)
        return frames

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
        work = self._work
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

    def difference(self, first: str, second: str) -> Array:
        """See `AnnotatedImage.difference`."""
        return self._annotations.difference(first, second)

    def disagreement(self) -> Array:
        """See `AnnotatedImage.disagreement`."""
        return self._annotations.disagreement()

    def sides(
        self,
        result: Reader | None,
        reference: Reader | None,
        worker: str | None,
        target: Target | None,
    ) -> Sides:
        """What is to be compared on the current image."""
        return Sides(self.job, result, reference, worker, target)

    def kept_cells(self) -> tuple[pd.DataFrame, int]:
        """The rows of all images' cells that an export would hold, and how many it leaves out."""
        tables, gone = [], 0
        for whole in (current_result(work) for work in self.job.images if work.result):
            tables.append(filtered_result(whole, self.job.cell_filter).cell_table)
            gone += len(whole.cell_table) - len(tables[-1])
        return pd.concat(tables), gone

    def left_out_picture(self) -> Array:
        """1 in the cells that the filter leaves out, and on walls that no kept cell shares."""
        cells = np.array(self._work.cells)  # The user may be painting in the original.
        gone = np.isin(cells, left_out(cells, self.job.cell_filter))
        return (gone | (dilated(gone) & ~dilated((cells > 0) & ~gone))).astype(np.uint8)

    def worker_picture(self, tasks: list[Task]) -> Array:
        """Some tasks against the corrected cells: 1 is agreed, 2 is false and 3 is missed."""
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
    def _work(self) -> ImageWork:
        return self.job.images[self.job.current]

    @property
    def _result(self) -> Result:
        assert self._work.result is not None
        return self._work.result

    @cached_property
    def _annotations(self) -> AnnotatedImage:
        return image_annotations(self.job, self.job.current)

    @cached_property
    def _membranes(self) -> Mask:
        return edited_membranes(self._result, np.asarray(self._work.cells))


def _sheet(index: OutlineIndex) -> Shape:
    width, height = np.clip(index.highest.max(axis=0, initial=0), 1, 8191).astype(int) + 1
    return int(height), int(width)
