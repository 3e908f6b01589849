"""A choice of layer that follows the layer's edits."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QTimer, Signal

from napari_iastaple.widgets.common.layer_picker import LayerPicker
from napari_iastaple.widgets.workspace import Workspace

_EVENTS = "data", "set_data", "paint", "scale", "translate", "affine"


class Source(LayerPicker):
    """Offers the user's own layers of some kinds."""

    changed = Signal()
    """Another entry was chosen, or the chosen layer was edited, moved or sliced anew."""

    def __init__(self, workspace: Workspace, kinds: tuple[type, ...], nothing: str) -> None:
        layers = workspace.layers

        def offered(layer: Layer) -> bool:
            theirs = layers.role_of(layer) is None and layer != layers.image
            return isinstance(layer, kinds) and theirs

        super().__init__(workspace.viewer, offered, nothing)
        # napari announces a stroke before it is made, and one gesture makes many.
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.changed)
        self._watched: list[Any] = []
        self.picked.connect(self._follow)
        workspace.project_replaced.connect(self.refresh)
        watched, on_event = self._watched, self._on_event
        self.destroyed.connect(lambda: _release(watched, on_event))

    def forget(self) -> None:
        """Go back to the first entry, without emitting `changed`."""
        self.set_layer(None)
        _release(self._watched, self._on_event)

    def _follow(self) -> None:
        _release(self._watched, self._on_event)
        if (layer := self.layer) is not None:
            self._watched += [layer.events[name] for name in _EVENTS if name in layer.events]
        for emitter in self._watched:
            emitter.connect(self._on_event)
        self.changed.emit()

    def _on_event(self) -> None:
        self._timer.start()


def _release(emitters: list[Any], callback: Callable[[], None]) -> None:
    while emitters:
        emitters.pop().disconnect(callback)
