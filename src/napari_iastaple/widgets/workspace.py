"""The one coordinator that every dock of a viewer follows."""

import inspect
from dataclasses import fields
from weakref import WeakValueDictionary

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QCoreApplication, QObject, Signal

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.crowd import Crowd, Exclusions
from napari_iastaple.job import ImageWork, Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.plugin.styles import CELLS, IMAGE, PROBABILITY
from napari_iastaple.widgets.background import Background
from napari_iastaple.widgets.coverage import Coverage
from napari_iastaple.widgets.display import Display
from napari_iastaple.widgets.layers import Layers
from napari_iastaple.widgets.runner import Runner
from napari_iastaple.widgets.slider import Slider
from napari_iastaple.widgets.survey import Survey, survey
from napari_iastaple.widgets.worker_layers import WorkerLayers


class Workspace(QObject):
    """Holds the job. Docks change it through the methods here, and redraw on the signals."""

    job_closing = Signal()
    """The job is about to be replaced, or its last dock has closed: the time to save it."""
    job_replaced = Signal()
    image_changed = Signal()
    """Another image is current. Also follows `job_replaced`."""
    crowd_changed = Signal()
    """`crowd` or `job.crowd` is new. The first is worked out in the background."""
    exclusions_changed = Signal()
    parameters_changed = Signal()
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
        self.job = Job()
        self.unsaved = False
        self.survey: Survey | None = None
        self.misfit = ""
        """Why the crowd cannot be laid over the current image, if it cannot."""
        self.worker: str | None = None
        self.cell = 0
        self.earlier_cells: dict[int, Labels] = {}
        """Each image's cells as they were before the latest fusion."""
        self._pixels: Array | None = None
        self._unreadable = False
        self._docks = 0
        self._fused_from = self._fusing_from = self._inputs()
        self.background = Background(self.report_error)
        self.layers = Layers(viewer)
        self.fusion = Runner()
        self.display = Display(self)
        self.coverage = Coverage(self)
        self.worker_layers = WorkerLayers(self)
        self._slider = Slider(self)
        self.fusion.finished.connect(self._adopt)
        self.fusion.failed.connect(self.report_error)
        self.layers.deleted.connect(self._on_layer_deleted)
        self.cells_edited.connect(self.touch)
        # napari holds a plain function strongly, so the workspace lives as long as its viewer.
        viewer.dims.events.point.connect(lambda _: self._slider.follow())
        if (application := QCoreApplication.instance()) is not None:
            application.aboutToQuit.connect(self.fusion.abandon)

    @property
    def work(self) -> ImageWork | None:
        return self.job.images[self.job.current] if self.job.images else None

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

    @property
    def outdated(self) -> bool:
        """The crowd, exclusions, parameters or tissue differ from those of the last fusion."""
        return self._inputs() != self._fused_from

    def set_job(self, job: Job, image_layer: Image | None = None) -> None:
        """Replace everything. `image_layer` is the user's layer that shows the job's images."""
        self.fusion.abandon()
        self.job_closing.emit()
        self.job, self.unsaved, self.worker, self.earlier_cells = job, False, None, {}
        self.fusion.changes = []
        self.survey, self._fused_from = None, self._inputs()
        self.layers.reset(image_layer)
        self.report("")
        self.job_replaced.emit()
        self._enter_image()

    def set_current(self, index: int) -> None:
        if index != self.job.current and 0 <= index < len(self.job.images):
            self.job.current = index
            self._enter_image()

    def set_crowd(self, crowd: Crowd) -> None:
        self.job.crowd = crowd
        self.report("")
        if self.worker not in crowd.workers:
            self.worker = None
        self._survey()
        self.touch()

    def set_exclusions(self, exclusions: Exclusions) -> None:
        self.job.exclusions = exclusions
        self.exclusions_changed.emit()
        self.touch()

    def set_parameters(self, parameters: Parameters) -> None:
        earlier, self.job.parameters = self.job.parameters, parameters
        if parameters.target != earlier.target:
            self._survey()
        if parameters != earlier:
            self.parameters_changed.emit()
            self.touch()

    def set_reference(self, reference: Labels | None, region: Mask | None = None) -> None:
        if self.work is not None:
            self.work.reference, self.work.region = reference, region
            self.reference_changed.emit()
            self.touch()

    def select_worker(self, worker: str | None) -> None:
        self.worker = worker
        self.worker_selected.emit()

    def select_cell(self, cell: int) -> None:
        """Show the outlines that were drawn at a cell; 0 shows none."""
        self.cell = int(cell)
        self.cell_selected.emit()

    def fuse(self) -> None:
        """Fuse every image, from a warm start where there is a result."""
        if self.work is None:
            self.report_error("Choose an image first.")
        elif not self.job.crowd.tasks:
            self.report_error("Add the workers' annotations first.")
        elif not self.fusion.running:
            self.report("")
            if self.layers.image is None and self._pixels is not None:
                self.display.show_image(self._pixels)
            self._fusing_from = self._inputs()
            self.fusion.start(self.job.copy())

    def touch(self) -> None:
        """Note a change that was made to the job directly."""
        self.unsaved = True
        self.modified.emit()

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
            self.job_closing.emit()

    def _inputs(self) -> tuple[object, ...]:
        job = self.job
        return job.crowd, job.exclusions, job.parameters, [id(work.tissue) for work in job.images]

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

    def _adopt(self, fused: dict[int, ImageWork]) -> None:
        self.earlier_cells, self._fused_from = {}, self._fusing_from
        for index, copy in fused.items():
            work = self.job.images[index]
            if work.cells is not None:
                self.earlier_cells[index] = work.cells
            for each in fields(work):
                if each.name not in ("reference", "region", "tissue"):  # May be newer than the run.
                    setattr(work, each.name, getattr(copy, each.name))
        self.cell = 0
        self.result_changed.emit()
        self.touch()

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
