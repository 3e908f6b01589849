"""A list of the viewer's layers that stays current."""

from collections.abc import Callable
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox


def follow_layer_list(viewer: ViewerModel, owner: QObject, refresh: Callable[[], None]) -> None:
    """Call `refresh` whenever the list or a layer's name changes, until `owner` is deleted."""
    events = viewer.layers.events
    emitters = events.inserted, events.removed, events.reordered, events.renamed
    for emitter in emitters:
        emitter.connect(refresh)
    owner.destroyed.connect(lambda: [emitter.disconnect(refresh) for emitter in emitters])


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
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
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
