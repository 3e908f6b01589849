"""The cells in the colours of their classes, and the classes that lie inside them."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing.corrections import current_result
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.job import ImageWork
from napari_iastaple.plugin.styles import (
    CELL_OUTLINES,
    CLASSES,
    INNER,
    class_colours,
    class_style,
)

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace


class ClassLayers(QObject):
    """Follows every fusion and edit. A layer that the user deleted comes back with the switch."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self.colours: dict[str, str] = {}
        """Of the classes, and then of the inner ones."""
        self.counts: dict[str, int] = {}
        self._inner: list[str] = []
        self._wanted = True
        workspace.result_changed.connect(self._restart)
        workspace.inner_selected.connect(self._show_inner)
        workspace.cells_edited.connect(self._draw)
        workspace.layers.deleted.connect(self._on_deleted)
        workspace.fusion.state_changed.connect(self._on_run_state)

    @property
    def visible(self) -> bool:
        return any(map(self._workspace.layers.is_visible, self._roles))

    @property
    def _roles(self) -> list[str]:
        return [CLASSES, *self._inner]

    def set_visible(self, visible: bool) -> None:
        self._wanted = visible
        if visible:
            self._restart()
        self._set_visible(visible)

    def _set_visible(self, visible: bool) -> None:
        for role in self._roles:
            self._workspace.layers.set_visible(role, visible)

    def _on_deleted(self, role: str) -> None:
        self._wanted &= role != CLASSES

    def _on_run_state(self) -> None:
        """They would cover the live estimate."""
        workspace = self._workspace
        self._set_visible((self._wanted or bool(workspace.inner)) and not workspace.fusion.running)

    def _restart(self) -> None:
        result, layers = self._workspace.result, self._workspace.layers
        names, inner = (result.class_names, result.inner) if result else ((), {})
        colours = class_colours([*names, *inner])
        if list(colours.items()) != list(self.colours.items()):
            layers.remove(*self._roles)
        self.colours, self._inner = colours, [INNER + name for name in inner]
        self._show_inner()
        self._draw()
        self.changed.emit()

    def _show_inner(self) -> None:
        """Only the one that is being corrected takes the brush."""
        workspace = self._workspace
        for name in workspace.result.inner if workspace.result else ():
            cells = workspace.project.editor(name).cells
            style = CELL_OUTLINES | {"colormap": ["#00000000", self.colours[name]], "opacity": 1}
            layer = workspace.layers.show(INNER + name, "labels", cells, name=name, **style)
            layer.editable = False
            if name == workspace.inner:
                layer.editable = layer.visible = True
        if self._inner and (active := workspace.layers.get(workspace.edited_role)) is not None:
            workspace.viewer.layers.selection.active = active

    def _draw(self) -> None:
        work, background = self._workspace.work, self._workspace.background
        background.cancel(CLASSES)
        if work and work.result and self.colours:
            now = work.snapshot()
            background.run(CLASSES, lambda: _picture(now), self._on_drawn)

    def _on_drawn(self, drawn: tuple[Array, dict[str, int]]) -> None:
        (picture, self.counts), layers = drawn, self._workspace.layers
        names = [name for name in self.colours if INNER + name not in self._inner]
        # One colour for all cells would only veil the image.
        if (len(names) > 1 or not self._inner) and (
            self._wanted or layers.get(CLASSES) is not None
        ):
            layers.show(CLASSES, "image", picture, **class_style(names))
        self.changed.emit()


def _picture(work: ImageWork) -> tuple[Array, dict[str, int]]:
    """Each pixel's place among the classes, counted from 1, and the cells of each class."""
    result = current_result(work)
    picture = np.zeros(result.cells.shape, np.min_scalar_type(len(result.class_names)))
    for place, value in enumerate(result.class_values.values(), 1):
        picture[result.classes == value] = place
    inner = {name: len(each.cell_table) for name, each in result.inner.items()}
    return picture, {**Counter(result.cell_table.get("class", ())), **inner}
