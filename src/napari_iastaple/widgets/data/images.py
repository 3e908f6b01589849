"""Choosing the images, from a file or from the layers that hold their channels."""

from collections.abc import Callable
from functools import partial
from inspect import unwrap
from pathlib import Path
from typing import Any

from napari.layers import Image, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QSizePolicy, QWidget

from napari_iastaple.errors import InputError, count
from napari_iastaple.io.annotations.files import without
from napari_iastaple.io.annotations.samples import SampleImage, open_samples
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource
from napari_iastaple.plugin.layers import (
    UnknownAxisError,
    could_be_channels,
    from_same_image,
    full_size,
    has_slices_apart,
    holds_mask,
    layer_images,
    share_a_file,
    slide_file,
    time_axis,
    turned_file,
)
from napari_iastaple.widgets.common.controls import (
    PlainLabel,
    button,
    disconnect_on_close,
    row,
    stack,
)
from napari_iastaple.widgets.common.dialogs import (
    IMAGE_FILTER,
    ask_file,
    ask_folder,
    may_replace_job,
)
from napari_iastaple.widgets.common.layer_picker import LayerPicker, follow_layer_list, is_users
from napari_iastaple.widgets.data.question import Choice, Question
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.timers import delayed

_CROWD, _REFERENCE = "iastaple_crowd", "iastaple_reference"
_AXES = {"Z": "Slices of a volume", "T": "Frames of a movie", "C": "Channels"}


class ChannelList(QWidget):
    """A tick for each layer that could be a channel of the image. Hidden if there is only one."""

    changed = Signal(list)
    """Carries the layers that are ticked now."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._offered: list[Image] = []
        self.boxes: list[QCheckBox] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self._grid.addWidget(QLabel("Channels that are used together:"), 0, 0)
        follow_layer_list(workspace.viewer, self, self.refresh)

    @property
    def used(self) -> list[Image]:
        image, work = self._workspace.layers.borrowed, self._workspace.work
        if image is None or work is None:
            return []
        held = [id(unwrap(data)) for data in getattr(work.image, "others", ())]
        return [
            image,
            *(each for each in self.beside(image) if id(unwrap(full_size(each))) in held),
        ]

    def beside(self, image: Image) -> list[Image]:
        """The other layers that could be channels of this one."""
        return [
            layer
            for layer in self._workspace.viewer.layers
            if isinstance(layer, Image)
            and layer != image
            and is_users(self._workspace, layer)
            and could_be_channels(image, layer)
            and (share_a_file(image, layer) or not holds_mask(layer))
        ]

    def refresh(self) -> None:
        used = self.used
        layers = [used[0], *self.beside(used[0])] if used else []
        self._offered = [layer for layer in self._workspace.viewer.layers if layer in layers]
        for box in self.boxes:
            box.hide()
            box.deleteLater()
        self.boxes = [QCheckBox(layer.name.replace("&", "&&")) for layer in self._offered]
        for place, (box, layer) in enumerate(zip(self.boxes, self._offered, strict=True), 1):
            box.setChecked(layer in used)
            box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            box.clicked.connect(self._announce)
            self._grid.addWidget(box, place, 0)
        self.setHidden(len(self.boxes) < 2)

    def _announce(self) -> None:
        ticks = zip(self._offered, self.boxes, strict=True)
        self.changed.emit([layer for layer, box in ticks if box.isChecked()])


class ImageChoice(QWidget):
    """Takes up the first image that is opened in napari, and the sample at any time.

    The sample in turn makes way for the next image, and so does a mask that was opened first.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._arrivals: list[Layer] = []
        self._axis: str | None = None
        self._taken_mask: Image | None = None
        self.channels = ChannelList(workspace)
        self.channels.changed.connect(self._on_channels)
        self.kept = PlainLabel("The outlines were kept. Press Clear if they are the last image's.")
        self.picker = LayerPicker(workspace.viewer, self._is_offered)
        self.picker.picked.connect(self._on_picked)
        self.file = button("File…", self._ask_file, "Open an image, a movie or a volume.")
        self.folder = button("Folder…", self._ask_folder, "Open many images, or an OME-Zarr.")
        self.question = Question()
        stack(
            self,
            row(self.picker, self.file, self.folder, stretch=self.picker),
            self.channels,
            self.kept,
            self.question,
        )

        # Layers are taken up after napari has finished adding them.
        self._timer = delayed(self, self._take_arrivals)
        inserted, note = workspace.viewer.layers.events.inserted, self._note_arrival
        inserted.connect(note)
        disconnect_on_close(self, [inserted], note)
        workspace.project_replaced.connect(self._follow_job)
        workspace.images_added.connect(self._follow_job)
        workspace.project_replaced.connect(self._note_sample)
        workspace.project_replaced.connect(self.kept.hide)
        workspace.fusion.state_changed.connect(self.kept.hide)
        workspace.crowd_changed.connect(self._on_crowd)
        self.kept.hide()
        self._follow_job()
        self._note_sample()
        if workspace.work is None:
            self._arrivals = list(workspace.viewer.layers)
            self._take_arrivals()

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._workspace.background.awaits("open image")

    def open(
        self,
        path: Path,
        add_annotations: Callable[[], object] | None = None,
        axes: str | None = None,
    ) -> None:
        """`add_annotations` brings the image's own, in place of those of the last image."""

        def read() -> list[ImageSource]:
            return open_samples(path, axes) or open_images(path, axes=axes)

        def start(images: list[ImageSource]) -> None:
            add = add_annotations
            if add is None and isinstance(images[0], SampleImage):
                add = partial(self._workspace.files.add, [path])
            afresh = add is not None and self._workspace.work is not None
            if self._start_job(images, afresh=afresh) and add is not None:
                add()

        ask = partial(self.question.ask_axes, partial(self.open, path, add_annotations))
        self._workspace.background.run("open image", read, start, owner=self, on_question=ask)

    def use_layer(
        self, layer: Any, unknown: str | None = None, channels: list[Image] | None = None
    ) -> None:
        """By default the further `channels` are the layers that were split from the same image."""
        self._follow_job()
        if path := turned_file(layer) or slide_file(layer):
            layer.visible = False
            self.open(path)
            return
        if channels is None:
            channels = [
                each for each in self.channels.beside(layer) if from_same_image(layer, each)
            ]
        try:
            images = layer_images(layer, unknown, channels)
        except UnknownAxisError as error:
            use = partial(self.use_layer, layer)
            choices = [Choice(text, partial(use, axis)) for axis, text in _AXES.items()]
            self.question.ask(f"{error} What are they?", choices)
        except InputError as error:
            self._workspace.report_error(str(error))
        else:
            apart = has_slices_apart(images[0])
            if self._start_job(images, None if apart else layer):
                self._axis, layer.visible = unknown, layer.visible and not apart

    def _on_channels(self, layers: list[Image]) -> None:
        if layers:
            self.use_layer(layers[0], self._axis, layers[1:])
        self.channels.refresh()

    def _on_crowd(self) -> None:
        if not self._workspace.job.crowd.tasks:
            self.kept.hide()

    def _start_job(
        self, images: list[ImageSource], layer: Image | None = None, *, afresh: bool = False
    ) -> bool:
        workspace, earlier = self._workspace, self._workspace.project
        if not may_replace_job(self, workspace):
            return False
        crowd, reference, keeping = Crowd() if afresh else None, None, not afresh
        if layer is not None and isinstance(layer.metadata.get(_CROWD), Crowd):
            crowd, keeping = layer.metadata[_CROWD], False
            for other in workspace.viewer.layers:
                if other.metadata.get(_REFERENCE) and other.data.shape == images[0].shape:
                    reference = other.data
        elif self._sample is not None:
            crowd = without(earlier.crowd, self._sample)
        self._taken_mask = None
        moved_on = earlier.job.fused or (bool(earlier.images) and workspace.layers.image is None)
        if keeping and not earlier.job.fused:
            # The work goes on in the new project, so there is nothing to offer for recovery.
            workspace.saver.give_up()
        project = earlier.for_images(images, crowd, reference=reference, unsaved=keeping)
        if layer is not None and (axis := time_axis(images[0])) is not None:
            shown = round(layer.world_to_data(workspace.viewer.dims.point)[axis])
            project.set_current(min(max(shown, 0), len(images) - 1))
        kept = project.unsaved and moved_on
        workspace.set_project(project, layer, same_crowd=keeping)
        self.kept.setVisible(kept)
        if self._sample is None:
            marks, layers = {_CROWD, _REFERENCE}, workspace.viewer.layers
            workspace.layers.discard([each for each in layers if marks.intersection(each.metadata)])
        workspace.layers.show_whole(images[0])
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
        self.question.hide()
        self.channels.refresh()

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
        pictures = [layer for layer in own if not holds_mask(layer)]
        image = workspace.layers.borrowed
        is_fused = workspace.fusion.running or workspace.job.fused
        stand_in = self._taken_mask is not None and self._taken_mask == image and not is_fused
        if samples and samples[-1] != workspace.layers.borrowed:
            self.use_layer(samples[-1])
        elif pictures and (vacant or self._sample is not None or stand_in):
            self.use_layer(pictures[0])
        elif own and vacant:
            self.use_layer(own[0])
            self._taken_mask = own[0]
        elif image is not None and not is_fused:
            split = [each for each in self.channels.beside(image) if from_same_image(image, each)]
            if late := [each for each in split if each in own and each not in self.channels.used]:
                self._on_channels([*self.channels.used, *late])

    def _ask_file(self) -> None:
        if path := ask_file(self, "Open an image, a movie or a volume", IMAGE_FILTER):
            self.open(path)

    def _ask_folder(self) -> None:
        if path := ask_folder(self, "Open a folder of images, or an OME-Zarr"):
            self.open(path)
