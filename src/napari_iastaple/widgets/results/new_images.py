"""The button that adds images to the project, and segments them with what it has learned."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_iastaple.model.job import ImageSource
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import button, stack
from napari_iastaple.widgets.data.question import Question
from napari_iastaple.widgets.state.workspace import Workspace


class NewImages(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._added: set[str] = set()
        self.button = button(
            "Segment new images…",
            self._ask,
            "Add images or movies to this project, and segment them with what the outlines and "
            "your corrections taught.",
        )
        self.question = Question()
        stack(self, self.button, self.question)
        workspace.result_changed.connect(self._follow)
        workspace.fusion.state_changed.connect(self._follow)
        workspace.fusion.finished.connect(self._show_first)
        self._follow()

    def add(self, paths: list[Path], axes: str | None = None) -> None:
        workspace, project = self._workspace, self._workspace.project

        def start(images: list[ImageSource]) -> None:
            self.question.hide()
            if workspace.project is project:
                self._added = set(project.add_images(images))
                workspace.fuse()

        read = partial(project.analysis().read_new_images, paths, axes)
        ask = partial(self.question.ask_axes, partial(self.add, paths))
        workspace.background.run("add images", read, start, owner=self, on_question=ask)

    def _ask(self) -> None:
        if paths := dialogs.ask_files(self, "Choose the new images", dialogs.IMAGE_FILTER):
            self.add(paths)

    def _follow(self) -> None:
        self.button.setEnabled(self._workspace.job.fused and not self._workspace.fusion.running)
        self.question.hide()

    def _show_first(self) -> None:
        """Go to the first new image, or to one that is unlike those learned from."""
        added, self._added = self._added, set()
        results = {
            work.image.name: work.result
            for work in self._workspace.job.images
            if work.result and work.image.name in added
        }
        if results:
            name = min(results, key=lambda name: not results[name].unlike)
            self._workspace.project.set_current(name)
            project = self._workspace.project
            self._workspace.layers.show_whole(project.images[project.job.current])
            if results[name].unlike:
                self._workspace.report(results[name].messages[0], "warning")
