"""A user's work, and the only thing that changes it."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from psygnal import Signal

from napari_iastaple import pipeline
from napari_iastaple.arrays import Labels, Mask, Window
from napari_iastaple.crowd import Crowd, Exclusions
from napari_iastaple.editing.corrections import adopt_result, current_result
from napari_iastaple.editing.editor import Editor
from napari_iastaple.errors import InputError
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.io.export_kinds import KINDS
from napari_iastaple.job import ImageSource, ImageWork, Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Result
from napari_iastaple.scoring import job_workers
from napari_iastaple.storage.export import export_job
from napari_iastaple.storage.project_file import save_project
from napari_iastaple.storage.results import open_work


@dataclass(eq=False)
class PendingFusion:
    """A fusion of a project as it was at one moment. It may run on any thread."""

    job: Job
    cache: FusionCache

    def run(
        self, on_progress: pipeline.OnProgress | None = None, stop: threading.Event | None = None
    ) -> dict[int, Result]:
        """The results by image index, for `Project.adopt`."""
        store, plan = pipeline.MemoryStore(self.job), pipeline.plan_job(self.job)
        _, failures = pipeline.run(
            plan, store, on_progress=on_progress, stop=stop, cache=self.cache
        )
        notes = tuple(failures.values())
        return {
            index: replace(result, messages=result.messages + notes)
            for index, result in store.results.items()
        }


class Project:
    """Images, their crowd, the settings, the results and the corrections.

    It needs no Qt. Its signals fire on the thread that made the change.
    """

    image_changed = Signal()
    """Another image is current."""
    crowd_changed = Signal()
    exclusions_changed = Signal()
    parameters_changed = Signal(Parameters)
    """Carries the parameters as they were before."""
    tissue_changed = Signal()
    reference_changed = Signal()
    result_changed = Signal()
    """A fusion was adopted: each fused image has another result, and another array of cells."""
    cells_edited = Signal(tuple)
    """Carries the window of the current image in which cells were changed or accepted."""
    modified = Signal()
    """Follows every change to what a project file holds."""

    def __init__(self, images: Iterable[ImageSource] = (), crowd: Crowd | None = None) -> None:
        self._begin(Job([ImageWork(image) for image in images], crowd or Crowd()))

    def _begin(self, job: Job) -> None:
        self._job, self._cache = job, FusionCache()
        self._fused_from = _inputs(job)
        self._editor: Editor | None = None
        self.revision = self._saved_revision = 0
        """Counts the changes."""
        self.earlier_cells: dict[int, Labels] = {}
        """Each image's cells as they were before the latest fusion."""

    @classmethod
    def from_job(cls, job: Job, *, unsaved: bool = False) -> "Project":
        """Take over a job that was read or put together elsewhere."""
        project = cls()
        project._begin(job)
        project.revision = int(unsaved)
        return project

    @classmethod
    def open(cls, path: str | PathLike[str]) -> "Project":
        """Open a project file, or a folder that `iastaple fuse` wrote."""
        return cls.from_job(open_work(Path(path)))

    @property
    def job(self) -> Job:
        """The state, for reading only."""
        return self._job

    @property
    def work(self) -> ImageWork | None:
        """The state of the current image, for reading only."""
        return self._job.images[self._job.current] if self._job.images else None

    @property
    def images(self) -> list[ImageSource]:
        return [work.image for work in self._job.images]

    @property
    def crowd(self) -> Crowd:
        """Every task, the excluded ones too."""
        return self._job.crowd

    @property
    def exclusions(self) -> Exclusions:
        return self._job.exclusions

    @property
    def parameters(self) -> Parameters:
        return self._job.parameters

    @property
    def result(self) -> Result:
        """The current image's result, with the corrections made since."""
        return current_result(self._current())

    @property
    def results(self) -> dict[str, Result]:
        """Each fused image's result, by the image's name."""
        return {work.image.name: current_result(work) for work in self._job.images if work.result}

    @property
    def workers(self) -> pd.DataFrame:
        """One ranking over all images."""
        return job_workers(self._job)

    @property
    def unsaved(self) -> bool:
        return self.revision != self._saved_revision

    @property
    def outdated(self) -> bool:
        """The crowd, exclusions, parameters or tissue differ from those of the last fusion."""
        return _inputs(self._job) != self._fused_from

    def snapshot(self) -> Job:
        """A copy that another thread can read while the user goes on editing."""
        job = self._job.copy()
        if job.images and (cells := job.images[job.current].cells) is not None:
            job.images[job.current].cells = cells.copy()
        return job

    def set_current(self, image: int | str) -> None:
        """Make an image current, by its index or its name."""
        index = self._index(image)
        if index != self._job.current:
            self._close_editor()
            self._job.current = index
            self.image_changed.emit()

    def set_crowd(self, crowd: Crowd) -> None:
        self._job.crowd = crowd
        self._announce(self.crowd_changed)

    def set_parameters(self, **changes: Any) -> None:
        """Change some fields of `Parameters`."""
        earlier = self._job.parameters
        self._job.parameters = replace(earlier, **changes)
        if self._job.parameters != earlier:
            self._announce(self.parameters_changed, earlier)

    def set_tissue(self, masks: Mapping[int, Mask]) -> None:
        """Say where there may be cells, by image index. The other images have no such limit."""
        for index, work in enumerate(self._job.images):
            work.tissue = masks.get(index)
        self._announce(self.tissue_changed)

    def set_reference(self, reference: Labels | None, region: Mask | None = None) -> None:
        """Give the current image its true cells, and the region in which they apply."""
        work = self._current()
        work.reference, work.region = reference, region
        self._announce(self.reference_changed)

    def exclude(self, *workers: str) -> None:
        """Leave workers out of every later fusion."""
        for name in sorted(set(workers) - set(self.crowd.workers)):
            nearest = ", ".join(map(repr, get_close_matches(name, self.crowd.workers, cutoff=0)))
            raise InputError(
                f"There is no worker {name!r} to exclude. The nearest names: {nearest}."
            )
        self._set_exclusions(workers=self.exclusions.workers.union(workers))

    def include(self, *workers: str) -> None:
        """Take excluded workers back."""
        self._set_exclusions(workers=self.exclusions.workers.difference(workers))

    def exclude_task(self, worker: str, task: str, image: int | str | None = None) -> None:
        """Leave out one task on one image, which is the current one by default."""
        self._set_exclusions(tasks=self.exclusions.tasks | {(self._name(image), worker, task)})

    def include_task(self, worker: str, task: str, image: int | str | None = None) -> None:
        """Take an excluded task back."""
        self._set_exclusions(tasks=self.exclusions.tasks - {(self._name(image), worker, task)})

    def include_all(self) -> None:
        self._set_exclusions(workers=frozenset(), tasks=frozenset())

    def fuse(self, progress: pipeline.OnProgress | None = None) -> Result:
        """Fuse every image, keeping the corrections, and return the current image's result."""
        pending = self.start_fusion()
        self.adopt(pending, pending.run(progress))
        return self.result

    def start_fusion(self) -> PendingFusion:
        """The first half of `fuse`, for a caller that runs it on another thread."""
        if not self._job.images:
            raise InputError("Choose an image first.")
        if not self.crowd.tasks:
            raise InputError("Add the workers' annotations first.")
        return PendingFusion(self._job.copy(), self._cache)

    def adopt(self, pending: PendingFusion, results: dict[int, Result]) -> None:
        """The second half of `fuse`. Corrections that were made in between are kept too."""
        self._close_editor()
        self.earlier_cells, self._fused_from = {}, _inputs(pending.job)
        for index, result in results.items():
            work = self._job.images[index]
            if work.cells is not None:
                self.earlier_cells[index] = work.cells
            adopt_result(work, result)
        self._announce(self.result_changed)

    def editor(self) -> Editor:
        """The one editor of the current image's cells, until the next fusion or image."""
        work = self._current()
        if self._editor is None or self._editor.cells is not work.cells:
            self._editor = Editor(work)
            self._editor.changed.connect(self.note_edit)
        return self._editor

    def note_edit(self, window: Window) -> None:
        """Announce a change to the cells, such as napari's brush makes in place."""
        self._announce(self.cells_edited, window)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that holds everything, the images too."""
        save_project(self._job, path)
        self.mark_saved(self.revision)

    def mark_saved(self, revision: int) -> None:
        """Note that the snapshot taken at a revision has been saved."""
        self._saved_revision = revision

    def export(
        self,
        folder: str | PathLike[str],
        formats: Collection[str] = tuple(KINDS),
        *,
        pixel_size: float | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the corrected cells for other programs, and return the files."""
        return export_job(
            self._job, Path(folder), formats, pixel_size=pixel_size, overwrite=overwrite
        )

    def _current(self) -> ImageWork:
        if self.work is None:
            raise InputError("Choose an image first.")
        return self.work

    def _close_editor(self) -> None:
        if self._editor is not None:
            self._editor.close()
            self._editor = None

    def _index(self, image: int | str) -> int:
        names = [each.name for each in self.images]
        if image not in (*names, *range(len(names))):
            raise InputError(f"The project has no image {image!r}.")
        return names.index(image) if isinstance(image, str) else image

    def _name(self, image: int | str | None) -> str:
        return (self._current().image if image is None else self.images[self._index(image)]).name

    def _set_exclusions(self, **changes: Any) -> None:
        earlier = self.exclusions
        self._job.exclusions = replace(earlier, **changes)
        if self.exclusions != earlier:
            self._announce(self.exclusions_changed)

    def _announce(self, signal: Callable[..., object], *arguments: object) -> None:
        self.revision += 1
        signal(*arguments)
        self.modified.emit()


def _inputs(job: Job) -> tuple[object, ...]:
    return job.crowd, job.exclusions, job.parameters, [id(work.tissue) for work in job.images]
