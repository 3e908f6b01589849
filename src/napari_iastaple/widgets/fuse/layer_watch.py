"""Noticing that the user changed some layers of their own."""

from collections.abc import Sequence
from typing import Any

from napari.layers import Labels, Layer, Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.widgets.workspace import Workspace

_PAUSE_MS = 400
# Undo in a Labels layer announces nothing but `set_data`.
_EVENTS = ("data", "paint", "set_data", "name", "scale", "translate", "rotate", "affine")


def is_drawing(workspace: Workspace, layer: Layer) -> bool:
    """A Shapes or Labels layer that the plugin did not make."""
    made = workspace.layers.role_of(layer) or any(
        str(key).startswith("iastaple_") for key in layer.metadata
    )
    return isinstance(layer, Shapes | Labels) and not made


class LayerWatch(QObject):
    changed = Signal()
    """Emitted once the user pauses."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.setInterval(_PAUSE_MS)
        self._timer.timeout.connect(self.changed)
        self._emitters: list[Any] = []
        emitters, note = self._emitters, self._note
        self.destroyed.connect(lambda: [emitter.disconnect(note) for emitter in emitters])

    def watch(self, layers: Sequence[Layer]) -> None:
        self._timer.stop()
        for emitter in self._emitters:
            emitter.disconnect(self._note)
        self._emitters[:] = [
            getattr(layer.events, name)
            for layer in layers
            for name in _EVENTS
            if hasattr(layer.events, name) and (name != "set_data" or isinstance(layer, Labels))
        ]
        for emitter in self._emitters:
            emitter.connect(self._note)

    def flush(self) -> None:
        """Emit now what would be emitted after the pause."""
        if self._timer.isActive():
            self._timer.stop()
            self.changed.emit()

    def _note(self) -> None:
        self._timer.start()
