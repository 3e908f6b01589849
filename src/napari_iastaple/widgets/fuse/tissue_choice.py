"""Choosing the mask outside which there are no cells."""

from collections.abc import Mapping

from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_iastaple.arrays import Mask
from napari_iastaple.plugin.layers import Drawing, read_mask
from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.common.dialogs import ask_file
from napari_iastaple.widgets.common.layer_picker import LayerPicker
from napari_iastaple.widgets.common.text import tooltip
from napari_iastaple.widgets.fuse.layer_watch import LayerWatch, is_drawing
from napari_iastaple.widgets.workspace import Workspace

_KEY = "tissue"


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
        workspace.project_replaced.connect(self._follow_job)
        self._follow_job()

    @property
    def busy(self) -> bool:
        return self._workspace.background.awaits(_KEY)

    def _follow_job(self) -> None:
        self._workspace.background.cancel(_KEY)
        self._let_go("the project's mask")

    def _let_go(self, name: str) -> None:
        masked = any(work.tissue is not None for work in self._workspace.job.images)
        self.picker.set_nothing(name if masked else "anywhere")
        self.picker.set_layer(None)
        self.watch.watch([])
        self.remove.setEnabled(masked)

    def _read_layer(self) -> None:
        workspace, layer = self._workspace, self.picker.layer
        images = [work.image for work in workspace.job.images]
        if layer is None or not images:
            workspace.background.cancel(_KEY)
            self._apply({})
            self._let_go("")
            return
        self.watch.watch([layer])
        self.picker.set_nothing("anywhere")
        drawing = Drawing.of(layer, workspace.layers.borrowed, images)
        workspace.background.run(_KEY, lambda: read_mask(drawing, images), self._apply, owner=self)

    def _ask_file(self) -> None:
        workspace = self._workspace
        images, target = (
            [each.image for each in workspace.job.images],
            workspace.job.parameters.target,
        )
        if not images:
            workspace.report_error("Choose an image first.")
        elif path := ask_file(self, "Open a tissue mask"):

            def read() -> dict[int, Mask | None]:
                from napari_iastaple.workflow.job_masks import Masks, find_masks

                masks = Masks(tissue=find_masks(path, images, shared=True))
                return {i: masks.load(image, target).tissue for i, image in enumerate(images)}

            def done(masks: dict[int, Mask | None]) -> None:
                self._apply(masks)
                self._let_go(path.name)

            workspace.background.run(_KEY, read, done, owner=self)

    def _apply(self, masks: Mapping[int, Mask | None]) -> None:
        self.remove.setEnabled(bool(masks))
        self._workspace.project.set_tissue({i: m for i, m in masks.items() if m is not None})
