"""The Data page, which also takes whatever is dropped on the dock."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal

from napari_iastaple.editing.drawing import own_outlines
from napari_iastaple.io.annotations.samples import find_samples
from napari_iastaple.io.images.sources import Slide
from napari_iastaple.plugin.reader import Dropped, find_image, sort_paths
from napari_iastaple.widgets.common.controls import Section, button, column, heading
from napari_iastaple.widgets.common.layer_picker import LayerPicker
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.data.annotations import CrowdChoice
from napari_iastaple.widgets.data.drawing import DrawingPanel
from napari_iastaple.widgets.data.extras import DraftChoice, TissueChoice
from napari_iastaple.widgets.data.images import ImageChoice
from napari_iastaple.widgets.data.summary import ImportSummary
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.timers import delayed


class DataPage(Page):
    """Takes an image and its annotations."""

    project_dropped = Signal(Path)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._drops: list[object] = []
        self.crowd = CrowdChoice(workspace)
        self.summary = ImportSummary(workspace)
        self.draft = DraftChoice(workspace)
        self.tissue = TissueChoice(workspace)
        for picker in (self.draft.picker, self.tissue.picker):
            picker.picked.connect(partial(self._release, picker))
        self.image = ImageChoice(workspace)
        self.extras = Section("Tissue mask", self.tissue)
        self.crowd.layers.read()  # An image that was open has been taken up by now.
        self.drawing = DrawingPanel(workspace)
        self.draw = button(
            "", self.drawing.start, "Outline a few cells yourself, and the others are found."
        )
        self.draw.setStyleSheet("font-weight: bold; padding: 6px;")
        choices = column(
            heading("Image"),
            self.image,
            heading("Outlines"),
            self.draw,
            self.crowd,
            self.summary,
            self.crowd.reading,
            heading("A Cellpose result, or another program's"),
            self.draft,
            self.extras,
        )
        self.body.addWidget(choices)
        self.body.addWidget(self.drawing)
        self.body.addStretch()
        self.drawing.toggled.connect(choices.setHidden)
        self.on_show_changed.connect(self.drawing.stop)
        workspace.crowd_changed.connect(self._offer_drawing)
        self._offer_drawing()
        self._waiting: Callable[[], object] = lambda: None
        self._retry = delayed(self, lambda: self.when_read(self._waiting), 20)

    def when_read(self, action: Callable[[], object]) -> None:
        """Act on the latest input, which may still be on its way."""
        for each in (self.crowd.layers, self.tissue, self.draft):
            each.watch.flush()
        sorting = any(map(self.workspace.background.awaits, self._drops))
        readers = self.image, self.workspace.files, self.crowd.layers, self.tissue, self.draft
        busy = sorting or self.workspace.placing or any(each.busy for each in readers)
        self.workspace.action_waits = busy
        if busy:
            self._waiting = action
            self._retry.start()
        elif self.workspace.unanswered:
            self.workspace.report("Answer the question in the Data step first.", "warning")
        else:
            action()

    def _offer_drawing(self) -> None:
        work = self.workspace.work
        self.draw.setVisible(work is not None and not isinstance(work.image, Slide))
        self.draw.setText(f"Draw {'more' if own_outlines(self.workspace.job) else 'some'} cells")

    def _release(self, picker: LayerPicker) -> None:
        if picker.layer is not None:
            self.crowd.layers.tick(picker.layer, False)

    def open_paths(self, paths: list[Path]) -> None:
        """Take each dropped file for what it is: a project, the image, or annotations."""
        self.drawing.stop()
        # With an image open, a folder of folders is more likely a folder for each worker.
        if len(paths) == 1 and paths[0].is_dir() and self.workspace.work is None:

            def take(samples: dict[Path, Path]) -> None:
                return self.image.open(paths[0]) if samples else self._sort(paths)

            self._drops.append(key := object())
            self.workspace.background.run(key, partial(find_samples, paths[0]), take, owner=self)
        else:
            self._sort(paths)

    def _sort(self, paths: list[Path]) -> None:
        dropped = sort_paths(paths)
        pictures = dropped.pictures
        if dropped.project is not None:
            self.project_dropped.emit(dropped.project)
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
        add = partial(self.workspace.files.add, annotations, dropped.tiles)
        if image is None:
            add()
        else:
            self.image.open(image, add if annotations or dropped.tiles else None)
