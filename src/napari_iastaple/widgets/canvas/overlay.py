"""A picture over the image, for which the outlines make way."""

from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import CELLS, CLASSES, OUTLINES
from napari_iastaple.widgets.canvas.layers import Layers


class Overlay(QObject):
    """Shows one picture at a time. The outlines that it hid come back when it goes."""

    dismissed = Signal()
    """The picture's layer was hidden or deleted from elsewhere."""

    def __init__(self, layers: Layers, parent: QObject) -> None:
        super().__init__(parent)
        self._layers = layers
        self._role = ""
        self._hidden: set[str] = set()
        layers.changed.connect(self._follow)

    def show(self, role: str, picture: Array, **style: Any) -> None:
        layers, earlier, self._role = self._layers, self._role, ""
        if earlier != role:
            layers.set_visible(earlier, False)
        layers.show_picture(role, picture, **style)
        for each in filter(layers.is_visible, (CELLS, CLASSES, OUTLINES)):
            self._hidden.add(each)
            layers.set_visible(each, False)
        self._role = role

    def hide(self) -> None:
        role, self._role = self._role, ""
        self._layers.set_visible(role, False)
        while self._hidden:
            self._layers.set_visible(self._hidden.pop(), True)

    def _follow(self) -> None:
        if self._role and not self._layers.is_visible(self._role):
            self.hide()
            self.dismissed.emit()
