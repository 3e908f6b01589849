"""Choosing the images, and the mask outside which they have no cells."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from napari.layers import Image, Layer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_iastaple.arrays import Mask
from napari_iastaple.crowd import Crowd
from napari_iastaple.errors import InputError, count
from napari_iastaple.io.annotations import without
from napari_iastaple.io.images import open_images
from napari_iastaple.io.placement import with_draft
from napari_iastaple.job import ImageSource, ImageWork, Job
from napari_iastaple.plugin.layers import (
    Drawing,
    UnknownAxisError,
    layer_images,
    read_mask,
    turned_file,
)
from napari_iastaple.project import Project
from napari_iastaple.storage.job_files import find_masks, with_masks
from napari_iastaple.widgets.common.controls import Drops, PlainLabel, button, row, stack, tooltip
from napari_iastaple.widgets.common.dialogs import ask_file, ask_folder, may_replace_job
from napari_iastaple.widgets.common.layer_picker import LayerPicker, LayerWatch, is_drawing
from napari_iastaple.widgets.workspace import Workspace

_KINDS = (
    "Images (*.tif *.tiff *.png *.jpg *.jpeg *.bmp *.nii *.nii.gz *.nrrd *.czi *.nd2 *.lif)"
    ";;All files (*)"
)
_CROWD, _REFERENCE = "iastaple_crowd", "iastaple_reference"


class ImageChoice(QWidget):
    """Takes up the first image that is opened in napari, and the sample at any time.

    The sample in turn makes way for the next image.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._asked: Image | None = None
        self._arrivals: list[Layer] = []
        self.picker = LayerPicker(workspace.viewer, self._is_offered)
        self.picker.picked.connect(self._on_picked)
        self.file = button("File…", self._ask_file, "Open an image or a movie.")
        self.folder = button("Folder…", self._ask_folder, "Open many images, or an OME-Zarr.")
        self.question = PlainLabel()
        self.as_frames = button("Frames of a movie", lambda: self.use_layer(self._asked, "T"))
        self.as_channels = button("Channels", lambda: self.use_layer(self._asked, "C"))
        self._answers = row(self.as_frames, self.as_channels)
        stack(
            self,
            row(self.picker, self.file, self.folder, stretch=self.picker),
            self.question,
            self._answers,
        )
        Drops(self).dropped.connect(self._on_drop)

        # Layers are taken up after napari has finished adding them.
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._take_arrivals)
        inserted, note = workspace.viewer.layers.events.inserted, self._note_arrival
        inserted.connect(note)
        self.destroyed.connect(lambda: inserted.disconnect(note))
        workspace.project_replaced.connect(self._follow_job)
        workspace.project_replaced.connect(self._note_sample)
        self._follow_job()
        self._note_sample()
        if workspace.work is None:
            self._arrivals = list(workspace.viewer.layers)
            self._take_arrivals()

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._workspace.background.awaits("open image")

    def open(self, path: Path, add_annotations: Callable[[], object] | None = None) -> None:
        """`add_annotations` brings the image's own, in place of those of the last image."""

        def read() -> list[ImageSource]:

            return open_images(path)

        def start(images: list[ImageSource]) -> None:
            afresh = add_annotations is not None and self._workspace.work is not None
            if self._start_job(images, afresh=afresh) and add_annotations is not None:
                add_annotations()

        self._workspace.background.run("open image", read, start, owner=self)

    def use_layer(self, layer: Any, unknown: str | None = None) -> None:
        self._follow_job()
        if path := turned_file(layer):
            layer.visible = False
            self.open(path)
            return
        try:
            images = layer_images(layer, unknown)
        except UnknownAxisError as error:
            self._ask(layer, f"{error} What are they?")
        except InputError as error:
            self._workspace.report_error(str(error))
        else:
            self._start_job(images, layer)

    def _start_job(
        self, images: list[ImageSource], layer: Image | None = None, *, afresh: bool = False
    ) -> bool:
        workspace, earlier = self._workspace, self._workspace.job
        if not may_replace_job(self, workspace):
            return False
        job = Job([ImageWork(image) for image in images], parameters=earlier.parameters)
        if layer is not None and isinstance(layer.metadata.get(_CROWD), Crowd):
            job.crowd = layer.metadata[_CROWD]
            for other in workspace.viewer.layers:
                if other.metadata.get(_REFERENCE) and other.data.shape == images[0].shape:
                    job.images[0].reference = other.data
        elif self._sample is not None:
            job.crowd = without(earlier.crowd, self._sample)
        elif not afresh and not any(work.result for work in earlier.images):
            # Annotations may come before their image, but those of a finished job belong to it.
            job.crowd, job.exclusions = earlier.crowd, earlier.exclusions
        job.crowd = with_draft(job.crowd, Crowd())  # A draft belongs to its image.
        workspace.set_project(Project.from_job(job), layer)
        if self._sample is None:
            marks, layers = {_CROWD, _REFERENCE}, workspace.viewer.layers
            workspace.layers.discard([each for each in layers if marks.intersection(each.metadata)])
        workspace.layers.centre_on((0, 0, *images[0].shape), context=1.05)
        return True

    def _is_offered(self, layer: Layer) -> bool:
        return isinstance(layer, Image) and self._workspace.layers.role_of(layer) is None

    def _on_picked(self) -> None:
        layer = self.picker.layer
        if layer is None or layer == self._workspace.layers.borrowed:
            self._follow_job()
        else:
            self.use_layer(layer)

    def _note_sample(self) -> None:
        layer = self._workspace.layers.borrowed
        self._sample: Crowd | None = None if layer is None else layer.metadata.get(_CROWD)

    def _follow_job(self) -> None:
        images = self._workspace.job.images
        name = images[0].image.name if len(images) == 1 else count(len(images), "image")
        self.picker.set_nothing(name if images else "Pick or drop an image")
        self.picker.set_layer(self._workspace.layers.borrowed)
        self._ask(None, "")

    def _ask(self, layer: Image | None, question: str) -> None:
        self._asked = layer
        self.question.setText(question)
        self.question.setVisible(layer is not None)
        self._answers.setVisible(layer is not None)

    def _note_arrival(self, event: Any) -> None:
        if self._is_offered(event.value):
            self._arrivals.append(event.value)
            self._timer.start()

    def _take_arrivals(self) -> None:
        workspace = self._workspace
        present = [layer for layer in self._arrivals if layer in workspace.viewer.layers]
        images, self._arrivals = list(filter(self._is_offered, present)), []
        samples = [layer for layer in images if _CROWD in layer.metadata]
        own = [layer for layer in images if layer not in samples]
        vacant = workspace.layers.image is None and not workspace.background.awaits("image")
        if samples and samples[-1] != workspace.layers.borrowed:
            self.use_layer(samples[-1])
        elif own and (vacant or self._sample is not None):
            self.use_layer(own[0])

    def _on_drop(self, paths: list[Path]) -> None:
        if len(paths) == 1:
            self.open(paths[0])
        else:
            self._workspace.report_error("Drop one image here, or a folder that holds several.")

    def _ask_file(self) -> None:
        if path := ask_file(self, "Open an image or a movie", _KINDS):
            self.open(path)

    def _ask_folder(self) -> None:
        if path := ask_folder(self, "Open a folder of images, or an OME-Zarr"):
            self.open(path)


_TISSUE = "tissue"


class TissueChoice(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setToolTip(tooltip("No cell is made outside this Shapes layer, Labels layer or mask."))
        self.picker = LayerPicker(workspace.viewer, lambda layer: is_drawing(workspace, layer))
        self.picker.picked.connect(self._read_layer)
        self.watch = LayerWatch(self)
        self.watch.changed.connect(self._read_layer)
        self.file = button("File…", self._ask_file, "Open a mask that is 0 outside the tissue.")
        self.remove = button("Clear", lambda: self.picker.pick(None), "Use no tissue mask.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(QLabel("Tissue"))
        layout.addWidget(self.picker, 1)
        layout.addWidget(self.file)
        layout.addWidget(self.remove)
        self._applying = False
        workspace.project_replaced.connect(self._follow_job)
        workspace.tissue_changed.connect(self._on_changed)
        self._follow_job()

    @property
    def busy(self) -> bool:
        return self._workspace.background.awaits(_TISSUE)

    def _on_changed(self) -> None:
        if not self._applying:
            self._follow_job()

    def _follow_job(self) -> None:
        self._workspace.background.cancel(_TISSUE)
        self._let_go("the project's mask")

    def _let_go(self, name: str) -> None:
        masked = any(work.tissue is not None for work in self._workspace.job.images)
        self.picker.set_nothing(name if masked else "anywhere")
        self.picker.set_layer(None)
        self.watch.watch([])
        self.remove.setEnabled(masked)

    def _read_layer(self) -> None:
        workspace, layer = self._workspace, self.picker.layer
        images = workspace.project.images
        if layer is None or not images:
            workspace.background.cancel(_TISSUE)
            self._apply({})
            self._let_go("")
            return
        self.watch.watch([layer])
        self.picker.set_nothing("anywhere")
        drawing = Drawing.of(layer, workspace.layers.borrowed, images)
        workspace.background.run(
            _TISSUE, lambda: read_mask(drawing, images), self._apply, owner=self
        )

    def _ask_file(self) -> None:
        project = self._workspace.project
        images, target = project.images, project.parameters.target
        if not images:
            self._workspace.report_error("Choose an image first.")
        elif path := ask_file(self, "Open a tissue mask"):

            def read() -> dict[int, Mask]:
                files = {"tissue": find_masks(path, images, "tissue")}
                masks = (with_masks(ImageWork(image), files, target).tissue for image in images)
                return {index: mask for index, mask in enumerate(masks) if mask is not None}

            def done(masks: dict[int, Mask]) -> None:
                self._apply(masks)
                self._let_go(path.name)

            self._workspace.background.run(_TISSUE, read, done, owner=self)

    def _apply(self, masks: Mapping[int, Mask]) -> None:
        self.remove.setEnabled(bool(masks))
        self._applying = True
        self._workspace.project.set_tissue(masks)
        self._applying = False
