"""The Fuse dock."""

from functools import cache, partial
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import QTimer

from napari_iastaple.parameters import MethodName
from napari_iastaple.plugin.reader import Dropped, find_image, sort_paths
from napari_iastaple.widgets.common.controls import folded, heading
from napari_iastaple.widgets.common.dock import Dock
from napari_iastaple.widgets.common.drops import Drops
from napari_iastaple.widgets.common.run_bar import RunBar
from napari_iastaple.widgets.fuse.crowd_choice import CrowdChoice
from napari_iastaple.widgets.fuse.form import ParameterForm
from napari_iastaple.widgets.fuse.image_choice import ImageChoice
from napari_iastaple.widgets.fuse.import_summary import ImportSummary
from napari_iastaple.widgets.fuse.result_view import ResultView
from napari_iastaple.widgets.fuse.target_hint import TargetHint
from napari_iastaple.widgets.fuse.tissue_choice import TissueChoice
from napari_iastaple.widgets.project.bar import ProjectBar


class FuseDock(Dock):
    """Takes an image and its annotations, runs the fusion, and shows what came of it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        workspace = self.workspace
        self._drops: list[object] = []
        self.project_bar = ProjectBar(workspace)
        self.crowd = CrowdChoice(workspace)
        self.summary = ImportSummary(workspace)
        self.form = ParameterForm(workspace, advanced=False)
        self.target_hint = TargetHint(workspace)
        self.advanced = ParameterForm(workspace, advanced=True)
        self.tissue = TissueChoice(workspace)
        self.result = ResultView(workspace)
        self.run_bar = RunBar(workspace, self._start)
        self.image = ImageChoice(workspace)
        for widget in (
            self.project_bar,
            heading("Image"),
            self.image,
            heading("Annotations"),
            self.crowd,
            self.summary,
            heading("Fusion"),
            self.form,
            self.target_hint,
            folded("Advanced", self.tissue, self.advanced),
        ):
            self.body.addWidget(widget)
        self.body.addWidget(self.result, 1)
        self.footer.addWidget(self.run_bar)
        Drops(self).dropped.connect(self.open_paths)

        self._retry = QTimer(self)
        self._retry.setSingleShot(True)
        self._retry.setInterval(20)
        self._retry.timeout.connect(self._start)
        workspace.fusion.state_changed.connect(self._on_run_state)
        workspace.parameters_changed.connect(self._warm_up)
        self._warm_up()

    def open_paths(self, paths: list[Path]) -> None:
        """Take each dropped file for what it is: a project, the image, or annotations."""
        dropped = sort_paths(paths)
        pictures = dropped.pictures
        if dropped.project is not None:
            self.project_bar.open(dropped.project)
        elif not pictures:
            self._take(dropped, None)
        elif len(pictures) == 1 and self.workspace.work is None:
            self._take(dropped, pictures[0])
        else:
            self._drops.append(key := object())
            self.workspace.background.run(
                key, lambda: find_image(pictures), partial(self._take, dropped), owner=self
            )

    def _take(self, dropped: Dropped, image: Path | None) -> None:
        masks = [path for path in dropped.pictures if path != image]
        annotations = dropped.annotations + dropped.unknown + masks
        add = partial(self.crowd.add, annotations, dropped.tiles)
        if image is None:
            add()
        else:
            self.image.open(image, add if annotations or dropped.tiles else None)

    def _start(self) -> None:
        """Run on the latest input, which may still be on its way."""
        self.crowd.watch.flush()
        self.tissue.watch.flush()
        sorting = any(map(self.workspace.background.awaits, self._drops))
        if sorting or self.image.busy or self.crowd.busy or self.tissue.busy:
            self._retry.start()
        else:
            self.workspace.fuse()

    def _on_run_state(self) -> None:
        if self.workspace.fusion.running:
            self.scroll_area.ensureWidgetVisible(self.result.convergence)

    def _warm_up(self) -> None:
        method = self.workspace.job.parameters.method
        self.run("warm up", lambda: _load_kernels(method))


@cache
def _load_kernels(method: MethodName) -> None:
    from napari_iastaple.fusion.engine import warm_up

    warm_up((method,))
