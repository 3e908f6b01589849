"""The one coordinator that every page of a viewer's dock follows."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QCoreApplication, QObject, Signal
from superqt.utils import ensure_main_thread

from napari_iastaple.errors import InputError, Remedy
from napari_iastaple.io.images.sources import Slide, movies_in
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import Parameters, Target
from napari_iastaple.model.result import Result
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.plugin.styles import CELLS, IMAGE, INNER, PROBABILITY
from napari_iastaple.project.analysis import PlacedCrowd
from napari_iastaple.project.live_ranking import Ranking
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.canvas.class_layers import ClassLayers
from napari_iastaple.widgets.canvas.display import CoverageLayer, Display, WorkerLayers
from napari_iastaple.widgets.canvas.layers import Layers
from napari_iastaple.widgets.canvas.left_out import LeftOutLayer
from napari_iastaple.widgets.canvas.movie import Slider, Tracks
from napari_iastaple.widgets.canvas.slide import SlideLayers
from napari_iastaple.widgets.state.background import Background, explain
from napari_iastaple.widgets.state.files import AnnotationFiles
from napari_iastaple.widgets.state.review import ReviewSession
from napari_iastaple.widgets.state.runner import Runner
from napari_iastaple.widgets.state.saving import ProjectSaver
from napari_iastaple.widgets.timers import delayed

_PLACING = "place the crowd"
_RANKING = "rank the workers"
_OBJECT = {"cell": "object", "Cell": "Object"}
_TIDY_DELAY_MS = 100
"""Long enough for a page or a result to be painted, and to take up the layers that it needs."""


class Workspace(QObject):
    """Shows one `Project` in a viewer. Pages change the project, and redraw on the signals here.

    The signals stay connected when the project is replaced, and always fire on the main thread.
    """

    project_closing = Signal()
    """The project is about to be replaced, or its last dock has closed: the time to save it."""
    project_replaced = Signal()
    images_added = Signal()
    image_changed = Signal()
    """Another image is current. Also follows `project_replaced`."""
    image_loaded = Signal(object)
    """The current image's pixels have been read."""
    crowd_changed = Signal()
    """`crowd` or `job.crowd` is new. The first is worked out in the background."""
    exclusions_changed = Signal()
    parameters_changed = Signal()
    pixel_size_changed = Signal()
    cell_filter_changed = Signal()
    flags_changed = Signal()
    tissue_changed = Signal()
    reference_changed = Signal()
    result_changed = Signal()
    """`work.result` and `work.cells` are other objects. Also follows `image_changed`."""
    cells_edited = Signal()
    """The cells may have been edited in place, by any tool, undo or redo."""
    inner_selected = Signal()
    worker_selected = Signal()
    cell_selected = Signal()
    modified = Signal()
    """Something that a project file holds has changed."""
    message = Signal(str, str)
    """Text for the user, and "info", "warning" or "error". Empty text clears the line."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.project = Project()
        self.placed: PlacedCrowd | None = None
        self.remedies: tuple[Remedy, ...] = ()
        """What would help, while the crowd cannot be laid over the current image."""
        self.worker: str | None = None
        self.flagged: frozenset[str] | None = None
        """By the latest ranking over all images, less the excluded. None until there is one."""
        self.cell = 0
        self.movies: list[range] = []
        """The indices of each movie's frames."""
        self._inner: str | None = None
        self._pixels: Array | None = None
        self._placed_shift: Array | None = None
        self._unreadable = False
        self._docks = 0
        self._image_pending = False
        self._unused: set[str] = set()
        self.action_waits = False
        """The user asked for something that begins once the input is read."""
        self._tidy_timer = delayed(self, self._remove_unused, _TIDY_DELAY_MS)
        self.background = Background(self.report_error)
        self.layers = Layers(viewer)
        self.fusion = Runner(self.background)
        self.fusion.failed.connect(self.report_error)
        self.layers.deleted.connect(self._on_layer_deleted)
        self.layers.added.connect(self._on_layer_added)
        self.files = AnnotationFiles(self)
        self.slider = Slider(self)
        self.tracks = Tracks(self)
        self.display = Display(self)
        self.image_loaded.connect(self.tracks.follow_movie)  # Once the display has drawn it.
        self.class_layers = ClassLayers(self)
        self._left_out = LeftOutLayer(self)
        self._slide = SlideLayers(self)
        self.coverage = CoverageLayer(self)
        self.worker_layers = WorkerLayers(self)
        self.fusion.finished.connect(self.tidy_layers)
        # napari holds a plain function strongly, so the workspace lives as long as its viewer.
        viewer.dims.events.point.connect(lambda _: self.slider.follow())
        self._follow_project()
        if (application := QCoreApplication.instance()) is not None:
            application.aboutToQuit.connect(self.fusion.abandon)

    @cached_property
    def saver(self) -> ProjectSaver:
        return ProjectSaver(self)

    @cached_property
    def review(self) -> ReviewSession:
        return ReviewSession(self)

    @property
    def idle(self) -> bool:
        drawn = self.display.idle and self.worker_layers.idle and not self._tidy_timer.isActive()
        return self.background.idle and drawn and not self.action_waits

    @property
    def job(self) -> Job:
        """The project's state, for reading only."""
        return self.project.job

    @property
    def work(self) -> ImageWork | None:
        """The state of the current image, for reading only."""
        return self.project.work

    @property
    def result(self) -> Result | None:
        """The current image's, as it was fused."""
        return self.work.result if self.work else None

    @property
    def movie(self) -> range | None:
        """The movie of which the current image is a frame."""
        return next((each for each in self.movies if self.job.current in each), None)

    @property
    def inner(self) -> str | None:
        """The inner class that is being corrected in place of the cells, and that `cell` is of."""
        return self._inner if self.result and self._inner in self.result.inner else None

    @property
    def edited_work(self) -> ImageWork | None:
        """`work`, or that on `inner`."""
        return self.work if self.inner is None else self.project.editor(self.inner).work

    @property
    def edited_role(self) -> str:
        """The role of the layer that shows `edited_work`."""
        return CELLS if self.inner is None else INNER + self.inner

    @property
    def crowd(self) -> Crowd:
        """The tasks on the current image, excluded ones too. Empty until `crowd_changed`."""
        return Crowd() if self.placed is None else self.placed.crowd

    @property
    def included(self) -> Crowd:
        """`crowd` without the tasks that are excluded."""
        return self.crowd.without(self.job.exclusions, self.work.image.name if self.work else None)

    @property
    def target(self) -> Target:
        """The target of the next fusion. It stays "auto" until there is a crowd to tell by."""
        asked = self.job.parameters.target
        return asked if self.placed is None else self.placed.choice.settle(asked)

    @property
    def placing(self) -> bool:
        """The crowd is still being laid over the current image."""
        return self.background.awaits(_PLACING) or (self._image_pending and self._has_crowd)

    @property
    def _has_crowd(self) -> bool:
        return bool(self.job.crowd.tasks or self.job.crowd.drafts)

    @property
    def unanswered(self) -> bool:
        """A question about the files or the crowd must be answered before a fusion."""
        return bool(self.files.question or (self.placed and self.placed.question))

    @property
    def pixels(self) -> Array | None:
        """The current image, which is read now if the background has not yet done so."""
        if self._pixels is None and self.work is not None:
            self._pixels = self.work.image.load()
        return self._pixels

    def dock_opened(self) -> None:
        self._docks += 1

    def dock_closed(self) -> None:
        self._docks -= 1
        if self._docks == 0:
            self.fusion.abandon()
            self.project_closing.emit()

    def tidy_layers(self) -> None:
        """Remove the helper layers that are not on show. Those that made way for a run stay.

        They go a moment later, since napari stops to collect garbage whenever a layer is removed.
        """
        self._unused = self.layers.hidden_helpers()
        if self._unused:
            self._tidy_timer.start()

    def _remove_unused(self) -> None:
        if self.background.held:
            self._tidy_timer.start()
        elif not self.fusion.running:
            self.layers.remove(*self._unused & self.layers.hidden_helpers())

    def set_project(
        self, project: Project, image_layer: Image | None = None, *, same_crowd: bool = False
    ) -> None:
        """Show another project. `image_layer` is the user's layer that shows its images.

        With `same_crowd`, the files and layers that gave the last crowd go on giving this one.
        """
        self.fusion.abandon()
        self.project_closing.emit()
        for signal, slot in self._relays:
            signal.disconnect(slot)
        self.project, self.worker, self.placed = project, None, None
        self.flagged, self.movies = None, movies_in(project.images)
        self._rank()
        self._follow_project()
        self.layers.reset(image_layer)
        if image_layer is None:
            self._show_whole_image()
        self.report("")
        self.project_replaced.emit()
        if same_crowd:
            self.files.read_again()
        else:
            self.files.forget()
        self._enter_image()

    def polygons(self, tasks: Iterable[Task]) -> list[Outline]:
        """The outlines of some tasks of `crowd`, with the painted ones traced."""
        return [] if self.placed is None else self.placed.index.of_tasks(tasks)

    def select_worker(self, worker: str | None) -> None:
        self.worker = worker
        self.worker_selected.emit()

    def note_ranking(self, ranking: Ranking) -> None:
        """Take the flags from a new ranking, so that every part of the dock tells the same."""
        self.background.cancel(_RANKING)
        workers = ranking.workers
        flagged = workers.worker[workers.flag.fillna("") != ""] if "flag" in workers else ()
        self.flagged = frozenset(flagged) - self.job.exclusions.workers
        self.flags_changed.emit()

    def select_inner(self, name: str | None) -> None:
        if name != self._inner:
            self._inner = name
            self.select_cell(0)
            self.inner_selected.emit()

    def select_cell(self, cell: int) -> None:
        """Show the outlines that were drawn at a cell; 0 shows none."""
        self.cell = int(cell)
        self.cell_selected.emit()

    def fuse(self) -> None:
        """Fuse every image in the background."""
        if self.fusion.running:
            return
        self.report("")
        if self.layers.image is None and self._pixels is not None:
            self.image_loaded.emit(self._pixels)
        self.fusion.start(self.project)

    def worded(self, text: str) -> str:
        """Our own words on cells, as words on objects if the result is of those.

        It is not for text that holds a name, since a class may well be called "T cell".
        """
        if self.result is None or self.result.noun == "cell":
            return text
        text = re.sub(r"\b([Aa]) cell\b", r"\1n cell", text)
        return re.sub(r"\b[Cc]ell(?=s?\b)", lambda found: _OBJECT[found[0]], text)

    def report(self, text: str, level: str = "info") -> None:
        self.message.emit(text, level)

    def report_error(self, text: str) -> None:
        self.report(text, "error")

    def _follow_project(self) -> None:
        project = self.project
        self._relays: list[tuple[Any, Callable[..., object]]] = [
            (project.image_changed, self._enter_image),
            (project.images_added, self._on_images),
            (project.crowd_changed, self._on_crowd),
            (project.parameters_changed, self._on_parameters),
            (project.result_changed, self._on_result),
            (project.cells_edited, self._on_edit),
            (project.exclusions_changed, self._on_exclusions),
            (project.pixel_size_changed, self.pixel_size_changed.emit),
            (project.cell_filter_changed, self.cell_filter_changed.emit),
            (project.tissue_changed, self.tissue_changed.emit),
            (project.reference_changed, self.reference_changed.emit),
            (project.modified, self.modified.emit),
        ]
        for signal, slot in self._relays:
            signal.connect(slot)

    @ensure_main_thread
    def _on_images(self) -> None:
        self.movies = movies_in(self.project.images)
        if any(map(on_slide_of, self.project.images)):
            self.fusion.abandon()  # Its results would be those of other regions.
        if (layer := self.layers.borrowed) is not None:
            # The user's layer cannot show the new images, so one of ours shows them all.
            layer.visible = False
            self.layers.reset(None)
        self.images_added.emit()
        self._enter_image()

    @ensure_main_thread
    def _on_crowd(self) -> None:
        self.report("")
        if self.worker not in self.job.crowd.workers:
            self.worker = None
        self._place_crowd()

    @ensure_main_thread
    def _on_exclusions(self) -> None:
        def follow(choice: object) -> None:
            if self.placed is not None and (choice != self.placed.choice or self.placed.question):
                self._place_crowd()

        self.background.run("choose the target", self.project.analysis().target_choice, follow)
        self._rank()
        self.exclusions_changed.emit()

    @ensure_main_thread
    def _on_parameters(self, earlier: Parameters) -> None:
        now = self.job.parameters
        if (now.target, now.complete) != (earlier.target, earlier.complete):
            self._place_crowd()
        self.parameters_changed.emit()

    @ensure_main_thread
    def _on_result(self) -> None:
        self.cell = 0
        if not np.array_equal(np.asarray(self._crowd_shift()), np.asarray(self._placed_shift)):
            self._place_crowd()
        self.result_changed.emit()
        self._rank()  # Last, since it would slow napari down while that draws the cells.

    def _rank(self) -> None:
        self.background.cancel(_RANKING)
        if self.job.fused and self.job.crowd.tasks:
            self.background.run(_RANKING, self.project.start_ranking(), self.note_ranking)

    @ensure_main_thread
    def _on_edit(self) -> None:
        self.display.show_edit()

    @ensure_main_thread
    def _enter_image(self) -> None:
        self._pixels, self.cell = None, 0
        self._image_pending = self.work is not None
        self.background.cancel("image")
        with suppress(InputError):  # Loading an unreadable image says why.
            self.layers.set_image(self.work.image if self.work else None)
        if self._unreadable:
            self._unreadable = False
            self.report("")
        if self.work is not None and isinstance(self.work.image, Slide):
            self.layers.remove(IMAGE)
            self.report("This image is fused only where it is annotated. Add its annotations.")
        elif self.work is not None:
            self.fusion.watch(self.work.image.name)
            self.background.run("image", self.work.image.load, self._on_loaded, self._on_unreadable)
        self._place_crowd()
        self.image_changed.emit()
        self.result_changed.emit()

    def _on_loaded(self, pixels: Array) -> None:
        self._pixels = pixels
        self.image_loaded.emit(pixels)
        self._image_pending = False
        self._start_placing()

    def _on_unreadable(self, reason: str) -> None:
        self._unreadable = True
        if self.slider.axis is None:
            self.layers.remove(IMAGE)  # It still shows the image before.
        self.report_error(reason)
        self._image_pending = False
        self._start_placing()

    def _crowd_shift(self) -> Array | None:
        return None if self.work is None else self.work.crowd_shift

    def _place_crowd(self) -> None:
        self._start_placing()
        self._set_placed(None)

    def _start_placing(self) -> None:
        self._placed_shift = self._crowd_shift()
        self.background.cancel(_PLACING)
        # Placing holds Python's lock, and would slow napari down while it draws the image.
        if self._has_crowd and not self._image_pending:
            self.background.run(
                _PLACING,
                self.project.analysis().placed_crowd,
                self._set_placed,
                self._on_misfit,
                on_question=lambda error: self._on_misfit(explain(error), error.remedies),
            )

    def _on_misfit(self, reason: str, remedies: tuple[Remedy, ...] = ()) -> None:
        self._set_placed(None, remedies)
        self.report_error(reason)

    def _set_placed(self, placed: PlacedCrowd | None, remedies: tuple[Remedy, ...] = ()) -> None:
        self.placed, self.remedies = placed, remedies
        self.crowd_changed.emit()

    def _show_whole_image(self) -> None:
        if self.work is not None:
            self.layers.show_whole(self.work.image)

    def _on_layer_added(self) -> None:
        # napari fits the view to its first layer, which may be a few lines or empty.
        if len(self.viewer.layers) == 1:
            self._show_whole_image()

    def _on_layer_deleted(self, role: str) -> None:
        if self.fusion.running and role in (IMAGE, PROBABILITY, CELLS):
            self.fusion.abandon()
            self.report(f"The run ended because its {role} layer was deleted.", "warning")


_WORKSPACES: WeakValueDictionary[int, Workspace] = WeakValueDictionary()


def workspace_for(viewer: ViewerModel) -> Workspace:
    """The viewer's workspace, which is made on first use."""
    key = id(inspect.unwrap(viewer))  # Each dock gets its own proxy of the one viewer.
    workspace = _WORKSPACES.get(key)
    if workspace is None:
        workspace = _WORKSPACES[key] = Workspace(viewer)
    return workspace
