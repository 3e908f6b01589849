"""Choosing a machine's draft and a tissue mask, each from a layer or a file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtWidgets import QLabel, QWidget

from napari_iastaple.errors import count
from napari_iastaple.io.images.sources import whole_images
from napari_iastaple.io.inputs import as_draft
from napari_iastaple.model.arrays import Mask
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.plugin.layers import Drawing, read_layers, read_mask
from napari_iastaple.widgets.common.controls import Drops, button, line_up, tooltip
from napari_iastaple.widgets.common.dialogs import ask_file
from napari_iastaple.widgets.common.layer_picker import LayerPicker, LayerWatch, is_drawing
from napari_iastaple.widgets.state.workspace import Workspace


class _LayerOrFile(QWidget):
    """Keeps one input of the project in step with a layer, or reads it once from a file."""

    title: str
    thing: str
    help: str
    file_help: str
    nothing: str
    """The picker's word for no such input."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._applying = False
        self.setToolTip(tooltip(self.help))
        self.picker = LayerPicker(workspace.viewer, partial(is_drawing, workspace))
        self.picker.picked.connect(self._read_layer)
        self.watch = LayerWatch(self)
        self.watch.changed.connect(self._read_layer)
        self.file = button("File…", self._ask_file, self.file_help)
        self.remove = button("Clear", lambda: self.picker.pick(None), f"Use no {self.thing}.")
        line_up(self, QLabel(self.title), self.picker, self.file, self.remove, stretch=self.picker)
        workspace.project_replaced.connect(self._let_go)
        workspace.modified.connect(self._follow_job)
        self._let_go()

    @property
    def busy(self) -> bool:
        return self._workspace.background.awaits(self.thing)

    def open(self, path: Path) -> None:
        self._let_go()
        self._read(partial(self._file_reader, path), path.name)

    def _held(self) -> Sequence[Any]:
        """The parts of the input that the project holds."""
        raise NotImplementedError

    def _held_name(self) -> str:
        raise NotImplementedError

    def _store(self, value: Any) -> None:
        """Give the project what a reader returned, or None."""
        raise NotImplementedError

    def _layer_reader(self, layer: Layer) -> Callable[[], Any]:
        """Looks at the project now, and returns the slow part for the background."""
        raise NotImplementedError

    def _file_reader(self, path: Path) -> Callable[[], Any]:
        raise NotImplementedError

    def _read_layer(self) -> None:
        if (layer := self.picker.layer) is None:
            if self._held():
                self._store(None)
            self._let_go()
        else:
            self.watch.watch([layer])
            self._read(partial(self._layer_reader, layer), self.nothing)

    def _read(self, reader: Callable[[], Callable[[], Any]], name: str) -> None:
        if self._workspace.work is None:
            self._refuse("Choose an image first.")
        else:
            apply = partial(self._apply, name)
            self._workspace.background.run(self.thing, reader(), apply, self._refuse, owner=self)

    def _apply(self, name: str, value: Any) -> None:
        self._applying = True
        try:
            self._store(value)
        finally:
            self._applying = False
        self._show(name)

    def _refuse(self, reason: str) -> None:
        self._let_go()
        self._workspace.report_error(reason)

    def _follow_job(self) -> None:
        if not self._applying and [*map(id, self._held())] != [*map(id, self._shown)]:
            self._let_go()

    def _let_go(self) -> None:
        """Follow no layer, and name what the project holds."""
        self._workspace.background.cancel(self.thing)
        self.picker.set_layer(None)
        self.watch.watch([])
        self._show(self._held_name() if self._held() else self.nothing)

    def _show(self, name: str) -> None:
        self._shown = self._held()
        self.picker.set_nothing(name)
        self.remove.setEnabled(bool(self._shown))

    def _ask_file(self) -> None:
        if path := ask_file(self, f"Open a {self.thing}"):
            self.open(path)


class DraftChoice(_LayerOrFile):
    title, thing, nothing = "Draft", "draft", "none"
    help = (
        "A machine's segmentation, which the fusion starts from and workers overrule. With no "
        "outlines, its cells are kept and ranked for review. For many images, drop a folder here."
    )
    file_help = "Open a label image, or any annotation file."

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        Drops(self).dropped.connect(self._on_drop)

    def _held(self) -> Sequence[Task]:
        return self._workspace.job.crowd.drafts

    def _held_name(self) -> str:
        names = {Path(task.source).name for task in self._held()}
        return count(len(names), "file") if len(names) > 1 else names.pop()

    def _store(self, value: Crowd | None) -> None:
        self._workspace.project.set_draft(value)

    def _layer_reader(self, layer: Layer) -> Callable[[], Crowd]:
        project = self._workspace.project
        images, options = whole_images(project.images), project.reading_options
        drawing = Drawing.of(layer, self._workspace.layers.borrowed, images)
        return lambda: as_draft(read_layers([drawing], images, options), images)

    def _file_reader(self, path: Path) -> Callable[[], Crowd]:
        project = self._workspace.project
        return partial(as_draft, path, project.images, project.reading_options)

    def _on_drop(self, paths: list[Path]) -> None:
        if len(paths) == 1:
            self.open(paths[0])
        else:
            self._workspace.report_error("Drop one draft here, or a folder that holds several.")


class TissueChoice(_LayerOrFile):
    title, thing, nothing = "Tissue", "tissue mask", "anywhere"
    help = "No cell is made outside this Shapes layer, Labels layer or mask."
    file_help = "Open a mask that is 0 outside the tissue."

    def _held(self) -> Sequence[Mask]:
        return [work.tissue for work in self._workspace.job.images if work.tissue is not None]

    def _held_name(self) -> str:
        return "the project's mask"

    def _store(self, value: dict[int, Mask] | None) -> None:
        self._workspace.project.set_tissue(value)

    def _layer_reader(self, layer: Layer) -> Callable[[], dict[int, Mask]]:
        images = self._workspace.project.images
        drawing = Drawing.of(layer, self._workspace.layers.borrowed, images)
        return partial(read_mask, drawing, images)

    def _file_reader(self, path: Path) -> Callable[[], dict[int, Mask]]:
        project = self._workspace.project.frozen()

        def read() -> dict[int, Mask]:
            project.set_tissue(path)
            masks = (work.tissue for work in project.job.images)
            return {index: mask for index, mask in enumerate(masks) if mask is not None}

        return read
