"""The one coordinator that every dock of a viewer follows."""

import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QCoreApplication, QObject, Signal
from superqt.utils import ensure_main_thread

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd
from napari_iastaple.job import ImageWork, Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.plugin.styles import CELLS, IMAGE, PROBABILITY
from napari_iastaple.project import Project
from napari_iastaple.widgets.background import Background
from napari_iastaple.widgets.coverage import Coverage
from napari_iastaple.widgets.display import Display
from napari_iastaple.widgets.layers import Layers
from napari_iastaple.widgets.runner import Runner
from napari_iastaple.widgets.slider import Slider
from napari_iastaple.widgets.survey import Survey, survey
from napari_iastaple.widgets.worker_layers import WorkerLayers


class Workspace(QObject):
    """Shows one `Project` in a viewer. Docks change the project, and redraw on the signals here.

    The signals stay connected when the project is replaced, and always fire on the main thread.
    """

    project_closing = Signal()
    """The project is about to be replaced, or its last dock has closed: the time to save it."""
    project_replaced = Signal()
    image_changed = Signal()
    """Another image is current. Also follows `project_replaced`."""
    crowd_changed = Signal()
    """`crowd` or `job.crowd` is new. The first is worked out in the background."""
    exclusions_changed = Signal()
    parameters_changed = Signal()
    tissue_changed = Signal()
    reference_changed = Signal()
    result_changed = Signal()
    """`work.result` and `work.cells` are other objects. Also follows `image_changed`."""
    cells_edited = Signal()
    """The cells may have been edited in place, by any tool, undo or redo."""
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
        self.survey: Survey | None = None
        self.misfit = ""
        """Why the crowd cannot be laid over the current image, if it cannot."""
        self.worker: str | None = None
        self.cell = 0
        self._pixels: Array | None = None
        self._unreadable = False
        self._docks = 0
        self.background = Background(self.report_error)
        self.layers = Layers(viewer)
        self.fusion = Runner()
        self.display = Display(self)
        self.coverage = Coverage(self)
        self.worker_layers = WorkerLayers(self)
        self._slider = Slider(self)
        self.fusion.failed.connect(self.report_error)
        self.layers.deleted.connect(self._on_layer_deleted)
        self._follow_project()
        # napari holds a plain function strongly, so the workspace lives as long as its viewer.
        viewer.dims.events.point.connect(lambda _: self._slider.follow())
        if (application := QCoreApplication.instance()) is not None:
            application.aboutToQuit.connect(self.fusion.abandon)

    @property
    def job(self) -> Job:
        """The project's state, for reading only."""
        return self.project.job

    @property
    def work(self) -> ImageWork | None:
        """The state of the current image, for reading only."""
        return self.project.work

    @property
    def crowd(self) -> Crowd:
        """The tasks on the current image, excluded ones too. Empty until `crowd_changed`."""
        return Crowd() if self.survey is None else self.survey.crowd

    @property
    def pixels(self) -> Array | None:
        """The current image, which is read now if the background has not yet done so."""
        if self._pixels is None and self.work is not None:
            self._pixels = self.work.image.load()
        return self._pixels

    @property
    def idle(self) -> bool:
        parts = self.background, self.fusion, self.display, self.worker_layers
        return all(part.idle for part in parts)

    def set_project(self, project: Project, image_layer: Image | None = None) -> None:
        """Show another project. `image_layer` is the user's layer that shows its images."""
        self.fusion.abandon()
        self.project_closing.emit()
        for signal, slot in self._relays:
            signal.disconnect(slot)
        self.project, self.worker, self.survey = project, None, None
        self._follow_project()
        self.fusion.changes = []
        self.layers.reset(image_layer)
        self.report("")
        self.project_replaced.emit()
        self._enter_image()

    def select_worker(self, worker: str | None) -> None:
        self.worker = worker
        self.worker_selected.emit()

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
            self.display.show_image(self._pixels)
        self.fusion.start(self.project)

    def report(self, text: str, level: str = "info") -> None:
        self.message.emit(text, level)

    def report_error(self, text: str) -> None:
        self.report(text, "error")

    def dock_opened(self) -> None:
        self._docks += 1

    def dock_closed(self) -> None:
        self._docks -= 1
        if self._docks == 0:
            self.fusion.abandon()
            self.project_closing.emit()

    def _follow_project(self) -> None:
        project = self.project
        self._relays: list[tuple[Any, Callable[..., object]]] = [
            (project.image_changed, self._enter_image),
            (project.crowd_changed, self._on_crowd),
            (project.parameters_changed, self._on_parameters),
            (project.result_changed, self._on_result),
            (project.cells_edited, self._on_edit),
            (project.exclusions_changed, self.exclusions_changed.emit),
            (project.tissue_changed, self.tissue_changed.emit),
            (project.reference_changed, self.reference_changed.emit),
            (project.modified, self.modified.emit),
        ]
        for signal, slot in self._relays:
            signal.connect(slot)

    @ensure_main_thread
    def _on_crowd(self) -> None:
        self.report("")
        if self.worker not in self.job.crowd.workers:
            self.worker = None
        self._survey()

    @ensure_main_thread
    def _on_parameters(self, earlier: Parameters) -> None:
        if self.job.parameters.target != earlier.target:
            self._survey()
        self.parameters_changed.emit()

    @ensure_main_thread
    def _on_result(self) -> None:
        self.cell = 0
        self.result_changed.emit()

    @ensure_main_thread
    def _on_edit(self) -> None:
        self.display.show_edit()

    @ensure_main_thread
    def _enter_image(self) -> None:
        self._pixels, self.cell = None, 0
        self.background.cancel("image")
        if self._unreadable:
            self._unreadable = False
            self.report("")
        if self.work is not None:
            self.fusion.watch(self.work.image.name)
            self.background.run("image", self.work.image.load, self._on_loaded, self._on_unreadable)
        self._survey()
        self.image_changed.emit()
        self.result_changed.emit()

    def _on_loaded(self, pixels: Array) -> None:
        self._pixels = pixels
        self.display.show_image(pixels)

    def _on_unreadable(self, reason: str) -> None:
        self._unreadable = True
        self.layers.remove(IMAGE)  # It still shows the image before.
        self.report_error(reason)

    def _survey(self) -> None:
        crowd, target = self.job.crowd, self.job.parameters.target
        image = None if self.work is None else self.work.image
        images = [work.image for work in self.job.images]
        self.background.cancel("survey")
        if crowd.tasks:
            self.background.run(
                "survey",
                lambda: survey(crowd, image, images, target),
                self._on_surveyed,
                self._on_misfit,
            )
        self._on_surveyed(None)

    def _on_misfit(self, reason: str) -> None:
        self._on_surveyed(None, reason)
        self.report_error(reason)

    def _on_surveyed(self, found: Survey | None, misfit: str = "") -> None:
        self.survey, self.misfit = found, misfit
        self.crowd_changed.emit()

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
