"""Choosing among the user's layers, and noticing when those are edited."""

from collections.abc import Callable, Sequence
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox

from napari_iastaple.plugin.layers import holds_mask, share_a_file
from napari_iastaple.widgets.common.controls import disconnect_on_close, narrow
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.timers import delayed


def follow_layer_list(viewer: ViewerModel, owner: QObject, refresh: Callable[[], None]) -> None:
    """Call `refresh` whenever the list or a layer's name changes, until `owner` is deleted."""
    events = viewer.layers.events
    emitters = events.inserted, events.removed, events.reordered, events.renamed
    for emitter in emitters:
        emitter.connect(refresh)
    disconnect_on_close(owner, emitters, refresh)


class LayerPicker(QComboBox):
    """Offers the layers that `accepts` admits, below an entry that stands for none."""

    picked = Signal()
    """The user chose an entry, or deleted the chosen layer."""

    def __init__(
        self, viewer: ViewerModel, accepts: Callable[[Layer], bool], nothing: str = "none"
    ) -> None:
        super().__init__()
        self._viewer, self._accepts, self._nothing = viewer, accepts, nothing
        self._offered: list[Layer] = []
        narrow(self)
        self.activated.connect(self.picked)
        follow_layer_list(viewer, self, self.refresh)
        self.refresh()

    @property
    def layer(self) -> Any:
        return self._offered[self.currentIndex() - 1] if self.currentIndex() > 0 else None

    def set_layer(self, layer: Layer | None) -> None:
        """Show a layer as the chosen one, without emitting `picked`."""
        self.setCurrentIndex(self._offered.index(layer) + 1 if layer in self._offered else 0)

    def pick(self, layer: Layer | None) -> None:
        self.set_layer(layer)
        self.picked.emit()

    def set_nothing(self, text: str) -> None:
        self._nothing = text
        self.setItemText(0, text)

    def refresh(self) -> None:
        chosen = self.layer
        self._offered = [layer for layer in self._viewer.layers if self._accepts(layer)]
        self.clear()
        self.addItems([self._nothing, *(layer.name for layer in self._offered)])
        self.set_layer(chosen)
        if chosen is not None and self.layer is None:
            self.picked.emit()


# Undo in a Labels layer announces nothing but `set_data`.
_EVENTS = ("data", "paint", "set_data", "name", "scale", "translate", "rotate", "affine")


def is_users(workspace: Workspace, layer: Layer) -> bool:
    """The plugin did not make this layer."""
    marked = any(str(key).startswith("iastaple_") for key in layer.metadata)
    return not marked and workspace.layers.role_of(layer) is None


def is_drawing(workspace: Workspace, layer: Layer) -> bool:
    """One of the user's Shapes or Labels layers, or a mask that napari opened as an image."""
    if not is_users(workspace, layer) or layer == workspace.layers.borrowed:
        return False
    if isinstance(layer, Shapes | Labels):
        return True
    image = workspace.layers.borrowed
    return holds_mask(layer) and not (image is not None and share_a_file(layer, image))


class LayerWatch(QObject):
    """Notices edits to some layers and, with `slicing`, that they show another plane."""

    changed = Signal()
    """Emitted once the user pauses."""

    def __init__(self, parent: QObject, pause_ms: int = 400, slicing: bool = False) -> None:
        super().__init__(parent)
        self._slicing = slicing
        self._timer = delayed(self, self.changed.emit, pause_ms)
        self._emitters: list[Any] = []
        disconnect_on_close(self, self._emitters, self._note)

    def watch(self, layers: Sequence[Layer]) -> None:
        self._timer.stop()
        for emitter in self._emitters:
            emitter.disconnect(self._note)
        self._emitters[:] = [
            getattr(layer.events, name)
            for layer in layers
            for name in _EVENTS
            if hasattr(layer.events, name)
            and (name != "set_data" or self._slicing or isinstance(layer, Labels))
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


class WatchedPicker(LayerPicker):
    """Offers the user's own layers of some kinds."""

    changed = Signal()
    """Another entry was chosen, or the chosen layer was edited, moved or sliced anew."""

    def __init__(self, workspace: Workspace, kinds: tuple[type, ...], nothing: str) -> None:
        layers = workspace.layers

        def offered(layer: Layer) -> bool:
            theirs = layers.role_of(layer) is None and layer != layers.image
            return isinstance(layer, kinds) and theirs

        super().__init__(workspace.viewer, offered, nothing)
        self._layers = layers
        self._watch = LayerWatch(self, pause_ms=0, slicing=True)
        self._watch.changed.connect(self.changed)
        self.picked.connect(self._follow)
        workspace.project_replaced.connect(self.refresh)

    def forget(self) -> None:
        """Go back to the first entry, without emitting `changed`."""
        self.set_layer(None)
        self._watch.watch([])

    def _follow(self) -> None:
        self._watch.watch([] if self.layer is None else [self.layer])
        if self.layer is not None:
            self._layers.claimed.emit(self.layer)
        self.changed.emit()
