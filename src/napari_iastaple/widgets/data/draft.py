"""Choosing a machine's draft, from a layer or a file."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QLabel, QWidget

from napari_iastaple.errors import count
from napari_iastaple.io.images.sources import whole_images
from napari_iastaple.io.inputs import as_draft
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.plugin.layers import Drawing, read_layers
from napari_iastaple.widgets.common.controls import Drops, button, row, stack, tooltip
from napari_iastaple.widgets.common.dialogs import ask_file
from napari_iastaple.widgets.common.layer_picker import LayerPicker, LayerWatch, is_drawing
from napari_iastaple.widgets.state.workspace import Workspace

_DRAFT = "draft"
_HELP = (
    "A machine's segmentation, which the fusion starts from and workers overrule. With no "
    "outlines, its cells are kept and ranked for review. For many images, drop a folder here."
)


class DraftChoice(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._shown = workspace.job.crowd.drafts
        self.setToolTip(tooltip(_HELP))
        self.picker = LayerPicker(workspace.viewer, lambda layer: is_drawing(workspace, layer))
        self.picker.picked.connect(self._read_layer)
        self.watch = LayerWatch(self)
        self.watch.changed.connect(self._read_layer)
        self.file = button("File…", self._ask_file, "Open a label image, or any annotation file.")
        self.remove = button("Clear", lambda: self.picker.pick(None), "Use no draft.")
        stack(self, row(QLabel("Draft"), self.picker, self.file, self.remove, stretch=self.picker))
        Drops(self).dropped.connect(self._on_drop)
        workspace.project_replaced.connect(self._let_go)
        workspace.crowd_changed.connect(self._follow_job)
        self._let_go()

    @property
    def busy(self) -> bool:
        return self._workspace.background.awaits(_DRAFT)

    def open(self, path: Path) -> None:
        images, options = self._workspace.project.images, self._workspace.project.reading_options
        self._let_go()
        self._read(lambda: as_draft(path, images, options))

    def _read_layer(self) -> None:
        workspace, layer = self._workspace, self.picker.layer
        images = whole_images(workspace.project.images)
        if layer is None:
            self._let_go()
            if workspace.job.crowd.drafts:
                workspace.project.set_draft(None)
        elif not images:
            self._refuse("Choose an image first.")
        else:
            self.watch.watch([layer])
            drawing = Drawing.of(layer, workspace.layers.borrowed, images)
            options = workspace.project.reading_options
            self._read(lambda: as_draft(read_layers([drawing], images, options), images))

    def _read(self, read: Callable[[], Crowd]) -> None:
        self._workspace.background.run(_DRAFT, read, self._apply, self._refuse, owner=self)

    def _apply(self, draft: Crowd) -> None:
        layer = self.picker.layer
        self._workspace.project.set_draft(draft)
        if layer is not None:
            self.picker.set_nothing("none")
            self.picker.set_layer(layer)
            self.watch.watch([layer])

    def _refuse(self, reason: str) -> None:
        self._let_go()
        self._workspace.report_error(reason)

    def _follow_job(self) -> None:
        if self._workspace.job.crowd.drafts is not self._shown:
            self._let_go()

    def _let_go(self) -> None:
        """Follow no layer, and name the draft that the job holds."""
        self._workspace.background.cancel(_DRAFT)
        self._shown = self._workspace.job.crowd.drafts
        names = {Path(task.source).name for task in self._shown}
        name = count(len(names), "file") if len(names) > 1 else next(iter(names), "none")
        self.picker.set_nothing(name)
        self.picker.set_layer(None)
        self.watch.watch([])
        self.remove.setEnabled(bool(self._shown))

    def _on_drop(self, paths: list[Path]) -> None:
        if len(paths) == 1:
            self.open(paths[0])
        else:
            self._workspace.report_error("Drop one draft here, or a folder that holds several.")

    def _ask_file(self) -> None:
        if path := ask_file(self, "Open a machine's draft"):
            self.open(path)
