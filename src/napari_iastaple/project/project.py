"""A user's work, and the only thing that changes it."""

import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from psygnal import Signal

from napari_iastaple.editing.corrections import adopt_result, begin_inner, current_result
from napari_iastaple.errors import InputError, NotFusedError, OptionError, count, some_of
from napari_iastaple.evaluation.reference import as_cells, common_region
from napari_iastaple.fusion.engine import warm_up
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.io.annotations.amendments import reassigned, renamed
from napari_iastaple.io.annotations.options import MaskKind, Pages, ReadingOptions, Value, Values
from napari_iastaple.io.annotations.placement import assign_image, with_draft
from napari_iastaple.io.annotations.samples import SampleImage
from napari_iastaple.io.exports.kinds import TrainingCells
from napari_iastaple.io.images.sources import whole_images
from napari_iastaple.io.inputs import (
    Annotations,
    File,
    Picture,
    Pictures,
    as_classes,
    as_crowd,
    as_draft,
    as_further_images,
    as_images,
    as_mask,
    as_reference,
    as_tissue,
    collected,
    image_index,
)
from napari_iastaple.io.limits import as_path
from napari_iastaple.model.arrays import Labels, Mask, Spacing, Window
from napari_iastaple.model.crowd import Crowd, Exclusions, Task
from napari_iastaple.model.job import ImageSource, ImageWork, Job, as_spacing
from napari_iastaple.model.parameters import SETTINGS, MethodName, Parameters, Target
from napari_iastaple.model.preview import preview_html
from napari_iastaple.model.result import ClassImage, Result
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.project import pipeline
from napari_iastaple.project.lineage import LinkEditor, carry_links, job_tracks, linked_ids
from napari_iastaple.project.live_ranking import Ranking, RankingCache
from napari_iastaple.project.placed_crowd import crowd_to_review
from napari_iastaple.project.plan import Plan, check_room, job_target, plan_again
from napari_iastaple.project.slides import with_regions
from napari_iastaple.project.storage.export import export_job, job_measurements
from napari_iastaple.project.storage.job_files import find_masks
from napari_iastaple.project.storage.learned import learned_by
from napari_iastaple.project.storage.project_file import SUFFIX, Seen, save_project
from napari_iastaple.project.storage.saved_results import open_work
from napari_iastaple.runtime.progress import progress_bar
from napari_iastaple.tracking.cache import LinkCache

# Editing and scoring load scikit-image and SciPy, which `iastaple fuse` does without.
if TYPE_CHECKING:
    from napari_iastaple.editing.editor import Editor, History
    from napari_iastaple.project.agreement import Agreement
    from napari_iastaple.project.analysis import Analysis

UNDO_BYTES = 256 * 2**20
"""For the undo of all other images than the current one. The longest unseen lose theirs first."""


@dataclass(eq=False)
class PendingFusion:
    """A fusion of a project as it was at one moment. It may run on any thread."""

    job: Job
    cache: FusionCache
    plan: Plan | None = None
    """That of the fusion before, until this one has made its own."""

    def run(
        self, on_progress: pipeline.OnProgress | None = None, stop: threading.Event | None = None
    ) -> dict[int, Result]:
        """The results by image index, for `Project.adopt`."""
        store = pipeline.MemoryStore(self.job)
        plan = self.plan = plan_again(self.job, self.plan)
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

    The dock, the commands and a notebook all change a user's work through this class. It needs
    no Qt. Its signals fire on the thread that made the change.

    Parameters
    ----------
    images
        One image as `fuse` takes it, a movie, a folder, or a list or dict of images. With none,
        the project is empty. A folder with a folder for each sample, which holds the image and
        its annotations, needs no `crowd`.
    crowd
        The annotations, as `fuse` takes them. With many images, give each worker a list or stack
        with a mask for each image, or give a dict of crowds by the images' names.
    axes
        The axes of each array or file, such as "TYX" for a movie or "ZYX" for a volume.
    exclude
        Workers to leave out.
    tissue
        Where there may be cells; see `set_tissue`.
    draft
        A machine's segmentation to start from; see `set_draft`.

    The other keywords are the reading options and the settings that `fuse` explains.

    Examples
    --------
    >>> import numpy as np
    >>> mask = np.zeros((40, 60), bool)
    >>> mask[10:20, 10:20] = True
    >>> crowd = {"first": mask, "second": mask, "third": ~mask}
    >>> project = Project(mask * 200, crowd, method="vote", target="objects")
    >>> project.exclude("third")
    >>> project.fuse(progress=False)
    <Result: 1 object ...from 2 workers, 60 × 40 px, by vote>
    """

    SUFFIX = SUFFIX
    """That of a project file."""

    image_changed = Signal()
    """Another image is current."""
    images_added = Signal()
    """Also when a slide has other regions."""
    crowd_changed = Signal()
    exclusions_changed = Signal()
    parameters_changed = Signal(Parameters)
    """Carries the parameters as they were before."""
    pixel_size_changed = Signal()
    cell_filter_changed = Signal()
    tissue_changed = Signal()
    reference_changed = Signal()
    result_changed = Signal()
    """A fusion was adopted: each fused image has another result, and another array of cells."""
    cells_edited = Signal(tuple)
    """Carries the window of the current image in which cells were changed or accepted."""
    links_changed = Signal()
    """The user mended a link between frames, or undid or redid that."""
    modified = Signal()
    """Follows every change to what a project file holds."""

    def __init__(
        self,
        images: Pictures = (),
        crowd: Annotations | None = None,
        *,
        axes: str | None = None,
        exclude: str | Collection[str] = (),
        tissue: Pictures | None = None,
        draft: Annotations | None = None,
        label: str | None = None,
        pattern: str | None = None,
        mask_kind: MaskKind = "auto",
        background: Value | None = None,
        ignore: Values = (),
        pages: Pages | None = None,
        method: MethodName = Parameters.method,
        target: Target = Parameters.target,
        complete: bool | None = None,
        channel: int | None = None,
        membrane_width: float | None = None,
        cell_width: float | None = None,
        shading_scale: float | None = None,
        learning_sweeps: int = Parameters.learning_sweeps,
        averaging_sweeps: int = Parameters.averaging_sweeps,
        seed: int = Parameters.seed,
        threads: int | None = None,
    ) -> None:
        parameters = Parameters(
            method=method,
            target=target,
            complete=complete,
            channel=channel,
            membrane_width=membrane_width,
            cell_width=cell_width,
            shading_scale=shading_scale,
            learning_sweeps=learning_sweeps,
            averaging_sweeps=averaging_sweeps,
            seed=seed,
            threads=threads,
        )
        crowd = collected(crowd)
        sources = as_images(images, axes, crowd, partial(check_room, parameters))
        masks = _tissue_masks(tissue, sources)
        options = ReadingOptions(pattern, mask_kind, background, ignore, label, pages=pages)
        options = options.for_target(target)
        if crowd is None:
            folders = {each.root for each in sources if isinstance(each, SampleImage)}
            crowd = sorted(folders) or None
        skip = [_path(each) for each in (tissue, draft) if isinstance(each, str | PathLike)]
        tasks = Crowd() if crowd is None else as_crowd(crowd, sources, options, skip)
        if draft is not None:
            tasks = with_draft(tasks, as_draft(draft, sources, options))
        works = [ImageWork(image, tissue=masks.get(at)) for at, image in enumerate(sources)]
        works = with_regions(works, tasks)
        excluded = Exclusions(_worker_names([exclude], tasks.workers))
        self._begin(Job(works, tasks, excluded, parameters, reading_options=asdict(options)))

    def _begin(self, job: Job) -> None:
        self._job, self._cache = job, FusionCache()
        self._fused_from = _without_results(job)
        self._plan: Plan | None = None
        self._editors: dict[str | None, Editor] = {}
        self._histories: dict[tuple[int, str | None], History] = {}
        self.revision = self._saved_revision = 0
        """Counts the changes."""
        self.seen: Seen = {}
        """The project files that this work was opened from or saved to, as they were then."""
        self._earlier: dict[int, ImageWork] = {}
        self._rankings = RankingCache()
        self._link_cache, self._link_editor = LinkCache(), LinkEditor(job)
        self._edits: dict[int, object] = {}

    @classmethod
    def from_job(cls, job: Job, *, unsaved: bool = False) -> "Project":
        """Take over a job that was read or put together elsewhere."""
        project = cls()
        project._begin(job)
        project.revision = int(unsaved)
        return project

    @classmethod
    def open(cls, path: File) -> "Project":
        """Open a project file, or a folder that `iastaple fuse` wrote."""
        seen: Seen = {}
        project = cls.from_job(open_work(_path(path), seen))
        project.seen = seen
        return project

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
        """Each image or frame, with its `name` and `shape`; `load()` gives its pixels."""
        return [work.image for work in self._job.images]

    @property
    def crowd(self) -> Crowd:
        """Every task, the excluded ones too."""
        return self._job.crowd

    @property
    def exclusions(self) -> Exclusions:
        """The workers and single tasks that a fusion leaves out."""
        return self._job.exclusions

    @property
    def parameters(self) -> Parameters:
        """The settings of the next fusion."""
        return self._job.parameters

    @property
    def reading_options(self) -> ReadingOptions:
        """How annotations, drafts and references are read. They are saved with the project."""
        return ReadingOptions(**self._job.reading_options)

    @reading_options.setter
    def reading_options(self, options: ReadingOptions) -> None:
        if options != self.reading_options:
            self._job.reading_options = asdict(options)
            # They may settle a question about the crowd that is there.
            self._announce(self.crowd_changed)

    @property
    def result(self) -> Result:
        """The current image's result, with the corrections made since."""
        work = self._current()
        if work.result is None:
            raise NotFusedError(f"{work.image.name} has not been fused yet.")
        return current_result(work)

    @property
    def results(self) -> dict[str, Result]:
        """Each fused image's result, by the image's name."""
        return {work.image.name: current_result(work) for work in self._job.images if work.result}

    @property
    def earlier_cells(self) -> Labels | None:
        """The current image's cells as they were before the latest fusion."""
        earlier = self._earlier.get(self._job.current)
        return None if earlier is None else earlier.cells

    @property
    def workers(self) -> pd.DataFrame:
        """One ranking over all images."""
        from napari_iastaple.project.scoring import job_workers

        return job_workers(self._job)

    @property
    def unsaved(self) -> bool:
        """Something has changed since the project was made, opened or saved."""
        return self.revision != self._saved_revision

    @property
    def outdated(self) -> bool:
        """The images, crowd, draft, exclusions, settings or tissue changed since the fusion."""
        now, then = self._job, self._fused_from
        return (
            len(now.images) != len(then.images)
            or (now.crowd.tasks, now.crowd.drafts) != (then.crowd.tasks, then.crowd.drafts)
            # A project may have been saved between a change and the next fusion.
            or any(_has_other_settings(work, now.parameters) for work in now.images)
            or any(_holds_excluded_work(work, now.exclusions) for work in now.images)
            or (now.exclusions, now.parameters) != (then.exclusions, then.parameters)
            or any(a.tissue is not b.tissue for a, b in zip(now.images, then.images, strict=True))
        )

    def snapshot(self) -> Job:
        """A copy that another thread can read while the user goes on editing."""
        job = self._job.copy()
        if job.images:
            job.images[job.current] = job.images[job.current].snapshot()
        return job

    def frozen(self) -> "Project":
        """A project of the `snapshot`, whose methods another thread can call."""
        project = Project.from_job(self.snapshot())
        project._link_cache = self._link_cache
        return project

    def for_images(
        self,
        images: Sequence[ImageSource],
        crowd: Crowd | None = None,
        *,
        reference: Labels | None = None,
        unsaved: bool = False,
    ) -> "Project":
        """A new project of other images, with these settings and reading options.

        Without a `crowd` it takes this one and its exclusions. A draft stays with its image. The
        `reference` is the first image's.
        """
        # A channel's number means nothing in another image.
        parameters = replace(self.parameters, channel=None) if self.images else self.parameters
        exclusions = self.exclusions if crowd is None else Exclusions()
        crowd = with_draft(self.crowd if crowd is None else crowd, Crowd())
        works = with_regions([ImageWork(image) for image in images], crowd)
        job = Job(works, crowd, exclusions, parameters)
        job.images[0].reference = reference
        job.reading_options = self._job.reading_options
        return Project.from_job(job, unsaved=unsaved and bool(crowd.tasks))

    def analysis(self) -> "Analysis":
        """What can be worked out from the project as it is now, on any thread."""
        from napari_iastaple.project.analysis import Analysis

        return Analysis(self._job.copy(), self._link_cache)

    def start_ranking(self) -> Callable[[], Ranking]:
        """A function, for any thread, that ranks the workers against the cells as they stand."""
        return partial(self._rankings.rank, self._job.copy(), dict(self._edits))

    def set_current(self, image: int | str) -> None:
        """Make an image current, by its index or its name."""
        index = image_index(image, self.images)
        if index != self._job.current:
            self._close_editor()
            self._job.current = index
            self.image_changed.emit()

    def add_images(self, images: Pictures, *, axes: str | None = None) -> list[str]:
        """Add images. The next fusion segments them with what the crowd and corrections teach.

        Parameters
        ----------
        images, axes
            As `Project` takes them.

        Returns
        -------
        The names of the new images. One whose name was taken has gained a number.
        """
        earlier, added = self.images, as_further_images(self.images, images, axes)
        if added:
            if len(whole := whole_images(earlier)) == 1:
                # With one image, the tasks had no need to name it.
                regions = [image.name for image in earlier if on_slide_of(image)]
                self._job.crowd = assign_image(self.crowd, whole[0].name, but=regions)
            self._job.images += map(ImageWork, added)
            self._announce(self.images_added)
            if not earlier:
                self.image_changed.emit()
        return [image.name for image in added]

    def apply(
        self,
        images: Pictures,
        *,
        axes: str | None = None,
        progress: bool | pipeline.OnProgress | None = True,
    ) -> "Project":
        """Segment new images with what the crowd and the corrections teach. This project stays.

        Parameters
        ----------
        images, axes
            As `Project` takes them.
        progress
            As `fuse` takes it.

        Returns
        -------
        A project of the new images, with their `results`. Each result's `unlike` says how its
        image differs from those learned from, if it plainly does.
        """
        works = [ImageWork(image) for image in as_images(images, axes)]
        with reporting(progress) as report:
            job = learned_by(self.start_fusion().job, report)
        job.images, job.parameters = works, replace(job.parameters, threads=self.parameters.threads)
        applied = Project.from_job(replace(job, cell_filter=self._job.cell_filter))
        applied.fuse(progress)
        return applied

    def set_crowd(self, crowd: Annotations) -> None:
        """Replace the annotations, in any form that `fuse` takes. Exclusions and draft stay."""
        given, draft = as_crowd(crowd, self.images, self.reading_options), self.crowd.draft
        if given.drafts:
            given, draft = replace(given, drafts=()), given.draft
        self._set_crowd(with_draft(given, draft))

    def rename_worker(self, worker: str, name: str) -> None:
        """Give a worker another name. If somebody has it already, the two become one worker."""
        _worker_names([worker], self.crowd.workers)
        if not (name := name.strip()):
            raise InputError("A worker needs a name.")
        if name != worker:
            self._job.crowd, exclusions = renamed(self.crowd, self.exclusions, worker, name)
            self._announce(self.crowd_changed)
            self._set_exclusions(workers=exclusions.workers, tasks=exclusions.tasks)

    def remove_workers(self, *workers: str | Iterable[str]) -> None:
        """Take workers' tasks out of the project for good. `exclude` can be undone instead."""
        gone = _worker_names(workers, self.crowd.workers)
        self._job.crowd = self.crowd.by(set(self.crowd.workers) - gone)
        self._announce(self.crowd_changed)
        tasks = frozenset(each for each in self.exclusions.tasks if each[1] not in gone)
        self._set_exclusions(workers=self.exclusions.workers - gone, tasks=tasks)

    def move_tasks(self, tasks: Iterable[Task], image: int | str) -> None:
        """Say on which image some of `crowd.tasks` were drawn."""
        (whole,) = whole_images([self.images[image_index(image, self.images)]])
        self._set_crowd(reassigned(self.crowd, list(tasks), whole.name))

    def set_draft(self, draft: Annotations | None) -> None:
        """Give the fusion a machine's segmentation, as a starting point that workers overrule.

        With no annotations, its cells come back as they are, ranked for review.

        Parameters
        ----------
        draft
            A label image, or a file in any annotation format. For many images: a movie, a folder
            of files that are named after their images, or a stack, list or dict. None removes it.
        """
        self._set_crowd(with_draft(self.crowd, as_draft(draft, self.images, self.reading_options)))

    def set_parameters(self, **changes: Any) -> None:
        """Change some fields of `Parameters`, as in `set_parameters(method="staple")`."""
        for name in changes.keys() - SETTINGS.keys():
            raise InputError(f"There is no setting {name!r}. Choose from {', '.join(SETTINGS)}.")
        earlier = self._job.parameters
        self._job.parameters = replace(earlier, **changes)
        if self._job.parameters != earlier:
            self._announce(self.parameters_changed, earlier)

    def set_pixel_size(self, pixel_size: float | Spacing | None) -> None:
        """Give every later export a pixel size, in place of what the images say.

        Parameters
        ----------
        pixel_size
            In micrometres: one number, (height, width), or (depth, height, width) for a volume.
            None goes back to the images' own.
        """
        if (spacing := as_spacing(pixel_size)) != self._job.spacing:
            self._job.spacing = spacing
            self._announce(self.pixel_size_changed)

    def set_cell_filter(self, *, edge: bool | None = None, min_pixels: int | None = None) -> None:
        """Leave cells out of the measurements, the review, the report and every export.

        They stay in `result`, with their corrections, and no new fusion is needed. What is not
        given stays as it is.

        Parameters
        ----------
        edge
            Whether to leave out the cells that the image's edge cuts.
        min_pixels
            Leave out cells with fewer pixels, or voxels, than this. 0 keeps them all.
        """
        if (wanted := self._job.cell_filter.changed(edge, min_pixels)) != self._job.cell_filter:
            self._job.cell_filter = wanted
            for work in self._job.images:
                work.queue_position = 0
            self._announce(self.cell_filter_changed)

    def set_tissue(self, masks: Pictures | None) -> None:
        """Say where there may be cells.

        Parameters
        ----------
        masks
            One mask or file for all images, a list or stack with one for each, a dict by the
            images' names or indices, or a folder of files that are named after their images. An
            image without a mask has no such limit.
        """
        by_index = _tissue_masks(masks, self.images)
        for index, work in enumerate(self._job.images):
            work.tissue = by_index.get(index)
        self._announce(self.tissue_changed)

    def set_reference(
        self,
        reference: Picture | None,
        region: Picture | None = None,
        *,
        options: ReadingOptions | None = None,
    ) -> None:
        """Give the current image its true cells, against which results and workers are scored.

        Parameters
        ----------
        reference
            A label image, a mask or a skeleton, as an array or a file. None removes it.
        region
            A mask of where the reference applies; everywhere by default.
        options
            What its values mean, if not what they do in the project's other masks.
        """
        work = self._current()
        cells = seen = classes = None
        if reference is not None:
            if work.result is None or self.outdated:
                target = job_target(self._job)
            else:
                target = work.result.parameters.target
            options = (options or self.reading_options).for_target(target)
            plane, seen = as_reference(reference, "The reference", options, work.image)
            cells = as_cells(plane, target)
            if options.mask_kind == "classes":
                classes = as_classes(reference, "The reference", options, work.image)
        within = None if region is None else as_mask(region, "The region", work.image)
        work.reference, work.region = cells, common_region(within, seen)
        work.reference_classes = classes
        self._announce(self.reference_changed)

    def set_reference_classes(self, classes: Picture | ClassImage) -> None:
        """Give the reference's cells their true classes, as a picture of values or colours."""
        work, what = self._current(), "The picture of the true classes"
        work.reference_classes = as_classes(classes, what, self.reading_options, work.image)
        self._announce(self.reference_changed)

    def exclude(self, *workers: str | Iterable[str]) -> None:
        """Leave workers out of every later fusion. Name each, or give a list."""
        names = _worker_names(workers, self.crowd.workers)
        self._set_exclusions(workers=self.exclusions.workers | names)

    def include(self, *workers: str | Iterable[str]) -> None:
        """Take excluded workers back."""
        names = _worker_names(workers, self.exclusions.workers.union(self.crowd.workers))
        self._set_exclusions(workers=self.exclusions.workers - names)

    def exclude_task(self, worker: str, task: str, image: int | str | None = None) -> None:
        """Leave out one task on one image, which is the current one by default.

        The `worker` and `task` columns of `result.tasks` give the names.
        """
        worker, task = str(worker), str(task)
        if (worker, task) not in (each.key for each in self.crowd.tasks):
            raise InputError(f"There is no task {task!r} by {worker!r}.")
        self._set_exclusions(tasks=self.exclusions.tasks | {(self._name(image), worker, task)})

    def include_task(self, worker: str, task: str, image: int | str | None = None) -> None:
        """Take an excluded task back."""
        key = self._name(image), str(worker), str(task)
        self._set_exclusions(tasks=self.exclusions.tasks - {key})

    def include_all(self) -> None:
        """Take back every excluded worker and task."""
        self._set_exclusions(workers=frozenset(), tasks=frozenset())

    def fuse(self, progress: bool | pipeline.OnProgress | None = True) -> Result:
        """Fuse every image, keeping the corrections, and return the current image's result.

        Images without annotations are segmented with what the others taught. If one of several
        images fails, the others go on, and their results' `messages` say why.

        Parameters
        ----------
        progress
            Whether to show a progress bar, or a function to call with each `Progress`.
        """
        pending = self.start_fusion()
        with reporting(progress) as report:
            results = pending.run(report)
        self.adopt(pending, results)
        if self._current().result is None:
            self.set_current(min(results))
        return self.result

    def load_kernels(self, target: Target) -> None:
        """Load the next fusion's kernels, which a first run compiles. Any thread may call it."""
        _load_kernels(self.parameters.method, "cells" if target == "auto" else target)

    def start_fusion(self) -> PendingFusion:
        """The first half of `fuse`, for a caller that runs it on another thread."""
        if not self._job.images:
            raise InputError("Choose an image first.")
        if not self.crowd.tasks and not self.crowd.drafts and self._job.learned is None:
            raise InputError("Add the workers' annotations first, or a draft.")
        return PendingFusion(self._job.copy(), self._cache, self._plan)

    def adopt(self, pending: PendingFusion, results: dict[int, Result]) -> None:
        """The second half of `fuse`. Corrections that were made in between are kept too."""
        if any(
            a.image is not b.image
            for a, b in zip(pending.job.images, self._job.images, strict=False)
        ):
            raise InputError("The slide's regions changed during the fusion. Fuse again.")
        self._close_editor()
        self._histories.clear()
        self._earlier, self._fused_from, scratch = {}, _without_results(pending.job), Scratch()
        self._plan = pending.plan and replace(pending.plan, job=self._fused_from)
        for index, result in results.items():
            work = self._job.images[index]
            self._earlier[index] = ImageWork(work.image, cells=work.cells)
            adopt_result(work, result)
            if len(self._job.images) > 1:
                # `outdated` tells by the tissue's identity whether it has changed.
                scratch.stow(work, but="tissue")
        carry_links(self._job.images, self._earlier.items())
        self._link_editor = LinkEditor(self._job)
        self._announce(self.result_changed)

    def agreement(self, image: int | str | None = None) -> "Agreement":
        """How far the workers who are not excluded agree, on all images or on one."""
        return self.analysis().agreement(None if image is None else image_index(image, self.images))

    def editor(self, inner: str | None = None) -> "Editor":
        """The one editor of the current image's cells, until the next fusion or image.

        Each image keeps its undo until the next fusion.
        With `inner`, a key of `result.inner` such as "nucleus", it edits those objects instead.
        """
        work = self._current() if inner is None else begin_inner(self._current(), inner)
        editor = self._editors.get(inner)
        if editor is None or editor.cells is not work.cells:
            from napari_iastaple.editing.editor import Editor

            history = self._histories.pop((self._job.current, inner), None)
            editor = self._editors[inner] = Editor(work, crowd_to_review(self._job, inner), history)
            editor.changed.connect(self.note_edit)
            if inner is None:
                editor.cell_filter = lambda: self._job.cell_filter
                editor.linked_ids = partial(linked_ids, self._job, self._job.current)
        return editor

    def corrections_teach(self, crowd: Crowd) -> bool:
        """Whether fusing again would learn from the reviewed cells, beside this image's crowd."""
        from napari_iastaple.fusion.plus.teaching import would_teach

        result, parameters = self._current().result, self._job.parameters
        if (
            result is None
            or parameters.method != "iastaple-plus"
            or result.parameters.kind.by_pixel
        ):
            return False
        tasks = crowd.declared(parameters.complete).tasks
        outlines = sum(len(task.outlines) for task in tasks)
        settled = all(task.is_complete for task in tasks) and bool(result.coverage.all())
        return would_teach(len(self.editor().reviewed), outlines, settled)

    def note_edit(self, window: Window) -> None:
        """Announce a change to the cells, such as napari's brush makes in place."""
        self._edits[self._job.current] = object()
        self._announce(self.cells_edited, window)

    def tracks(self) -> pd.DataFrame:
        """Follow the corrected cells through every movie.

        Returns
        -------
        A row for each `image`, `frame` and `cell`, with its `track`, which is unique in the
        project, and its `parent`: the track that divided into it, or 0. Stills have no rows.
        """
        return job_tracks(self._job, self._link_cache)

    def set_link(self, image: int | str, cell: int, origin: int | None) -> None:
        """Say which cell of the frame before a cell comes from.

        That replaces the links that were found for both. For a division, link both daughters.

        Parameters
        ----------
        image, cell
            A frame, by its index or name, and a cell's id there.
        origin
            A cell's id in the frame before; 0 if the cell is new; None to have it found again.
        """
        if self._link_editor.set(image_index(image, self.images), cell, origin):
            self._announce(self.links_changed)

    def undo_link(self) -> bool:
        """Take back the latest `set_link` since the fusion, and tell whether there was one."""
        if done := self._link_editor.undo():
            self._announce(self.links_changed)
        return done

    def redo_link(self) -> bool:
        """Take back the latest `undo_link`, and tell whether there was one."""
        if done := self._link_editor.redo():
            self._announce(self.links_changed)
        return done

    def save(self, path: File, *, overwrite: bool = False) -> list[str]:
        """Write one file that holds everything, the images too.

        If the file has changed on disk since this project opened or saved it, an `InputError`
        says so and nothing is written, unless `overwrite` is set.

        Returns
        -------
        The names of any images that could not be read, and so are saved without their pixels. A
        warning names them too.
        """
        if _path(path).is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as wing.iastaple.")
        unread = self.save_snapshot(self._job, path, overwrite=overwrite)
        self.mark_saved(self.revision)
        if unread:
            message = f"{path} lacks the pixels of {some_of(unread)}, which could not be read."
            warnings.warn(message, stacklevel=2)
        return unread

    def save_snapshot(self, snapshot: Job, path: File, *, overwrite: bool = False) -> list[str]:
        """The part of `save` that may run on another thread. `mark_saved` follows it."""
        if overwrite:
            self.seen.pop(_path(path).resolve(), None)
        return save_project(snapshot, path, self.seen)

    def mark_saved(self, revision: int) -> None:
        """Note that the snapshot taken at a revision has been saved."""
        self._saved_revision = revision

    def measurements(self) -> pd.DataFrame:
        """A row for each of the current image's corrected cells: size, shape and intensities.

        Areas and perimeters reach to the middle of the wall. `export` writes the same table, for
        all images. A movie's cells have their `track` and `parent`, as in `tracks`. Those of a
        slide's region have the slide's coordinates and ids.
        """
        self._current()
        return job_measurements(self._job, self._link_cache)

    def export(
        self,
        folder: File,
        formats: str | Collection[str] | None = None,
        *,
        pixel_size: float | Spacing | None = None,
        training_cells: TrainingCells = "all",
        overwrite: bool = False,
        on_note: Callable[[str], object] | None = None,
    ) -> list[Path]:
        """Write the corrected cells for other programs, and return the files.

        A warning says what they lack, such as the intensities of an image that cannot be read.

        Parameters
        ----------
        folder
            Where to write. It is made if need be.
        formats
            Any of "labels", "tissue-analyzer", "rois", "geojson" and "table", which are the
            default, and "counts", "workers", "tracks", "junctions", "training", "coco" and "yolo".
            A volume has neither the last four nor "tissue-analyzer". "tracks" needs a movie.
        pixel_size
            For this export alone; see `set_pixel_size`.
        training_cells
            Which cells "training", "coco" and "yolo" teach: "all", "supported" or "reviewed".
        overwrite
            Whether to replace files that are there already.
        on_note
            A function that is told what the files lack, in place of the warning.
        """
        several = isinstance(formats, Iterable) and not isinstance(formats, str)
        if formats is not None:
            formats = list(map(str, formats)) if several else [str(formats)]
        notes: list[str] = []
        files = export_job(
            self._job,
            _path(folder),
            formats,
            spacing=as_spacing(pixel_size),
            training_cells=training_cells,
            overwrite=overwrite,
            on_note=on_note or notes.append,
            links=self._link_cache,
        )
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return files

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        work = self.work
        if work is None or work.result is None:
            return preview_html(self._summary())
        cells = work.result.cells if work.cells is None else work.cells
        pixels = None
        # A result outlives its image's file.
        with suppress(InputError):
            pixels = work.image.load()
        return preview_html(
            self._summary(), cells, pixels, self.workers, work.result.messages, work.image.name
        )

    def _summary(self) -> str:
        works, workers = self._job.images, count(len(self.crowd.workers), "worker")
        if self.exclusions.workers:
            workers += f" ({len(self.exclusions.workers)} excluded)"
        fused = sum(work.result is not None for work in works)
        state = "not fused" if not fused else "fused" if fused == len(works) else f"{fused} fused"
        if fused and self.outdated:
            state += " before the last change"
        images, tasks = count(len(works), "image"), count(len(self.crowd.tasks), "task")
        return f"Project: {images}, {workers}, {tasks}, {state}"

    def _current(self) -> ImageWork:
        if self.work is None:
            raise InputError("Choose an image first.")
        return self.work

    def _close_editor(self) -> None:
        while self._editors:
            inner, editor = self._editors.popitem()
            if history := editor.close():
                self._histories[self._job.current, inner] = history
        while sum(history.nbytes for history in self._histories.values()) > UNDO_BYTES:
            del self._histories[next(iter(self._histories))]

    def _name(self, image: int | str | None) -> str:
        if image is None:
            return self._current().image.name
        return self.images[image_index(image, self.images)].name

    def _set_crowd(self, crowd: Crowd) -> None:
        """The regions of a slide follow its annotations."""
        job, shown = self._job, self.work.image.name if self.work else None
        works, job.crowd = with_regions(job.images, crowd), crowd
        if works != job.images:
            self._close_editor()
            # These go by the images' indices.
            self._histories, self._earlier, self._edits = {}, {}, {}
            self._rankings, job.images = RankingCache(), works
            job.current = next((at for at, w in enumerate(works) if w.image.name == shown), 0)
            self._announce(self.images_added)
        self._announce(self.crowd_changed)

    def _set_exclusions(self, **changes: Any) -> None:
        earlier = self.exclusions
        self._job.exclusions = replace(earlier, **changes)
        if self.exclusions != earlier:
            self._announce(self.exclusions_changed)

    def _announce(self, signal: Callable[..., object], *arguments: object) -> None:
        self.revision += 1
        if signal in (self.crowd_changed, self.exclusions_changed):
            for inner, editor in self._editors.items():
                editor.set_crowd(crowd_to_review(self._job, inner))
        signal(*arguments)
        self.modified.emit()


@contextmanager
def reporting(progress: bool | pipeline.OnProgress | None) -> Iterator[pipeline.OnProgress | None]:
    if not (callable(progress) or progress is None or isinstance(progress, bool)):
        raise InputError(f"progress must be True, False or a function, not {progress!r}.")
    if progress is True:
        with progress_bar() as show:
            yield lambda report: show(report.phase, report.fraction)
    else:
        yield progress or None


@cache
def _load_kernels(method: MethodName, target: Target) -> None:
    # If the method does not suit the target, the user's own fusion will say so.
    with suppress(OptionError):
        warm_up((method,), target)


def _without_results(job: Job) -> Job:
    return replace(job, images=[ImageWork(work.image, tissue=work.tissue) for work in job.images])


def _tissue_masks(given: Pictures | None, images: list[ImageSource]) -> dict[int, Mask]:
    if isinstance(given, str | PathLike):
        files = find_masks(_path(given), images, "tissue")
        given = dict(files)
    return as_tissue(given, images)


def _has_other_settings(work: ImageWork, parameters: Parameters) -> bool:
    if work.result is None:
        return False
    return replace(work.result.asked_parameters, threads=parameters.threads) != parameters


def _holds_excluded_work(work: ImageWork, exclusions: Exclusions) -> bool:
    if work.result is None or exclusions == Exclusions():
        return False
    return any(
        worker in exclusions.workers or (work.image.name, worker, task) in exclusions.tasks
        for worker, task in zip(work.result.tasks.worker, work.result.tasks.task, strict=True)
    )


def _worker_names(given: Iterable[object], known: Collection[str]) -> frozenset[str]:
    """The names, each given alone or in a list, if all are known."""
    names: set[str] = set()
    for each in given:
        if isinstance(each, Iterable) and not isinstance(each, str):
            names.update(map(str, each))
        elif each is not None:
            names.add(str(each))
    for name in sorted(names.difference(known)):
        nearest = ", ".join(map(repr, get_close_matches(name, known, cutoff=0)))
        raise InputError(f"There is no worker {name!r}. The nearest names: {nearest or 'none'}.")
    return frozenset(names)


def _path(given: object) -> Path:
    if not isinstance(given, str | PathLike):
        raise InputError(f"A path is needed, not a value of type {type(given).__name__}.")
    return as_path(given)
