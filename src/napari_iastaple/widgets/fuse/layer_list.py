"""A list in which some of the viewer's layers can be ticked."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_iastaple.widgets.common.layer_picker import follow_layer_list

_State = Qt.CheckState


class LayerList(QListWidget):
    changed = Signal()
    """The user ticked or unticked a layer, or deleted a ticked one."""

    def __init__(self, viewer: ViewerModel, accepts: Callable[[Layer], bool]) -> None:
        super().__init__()
        self._viewer, self._accepts = viewer, accepts
        self._offered: list[Layer] = []
        self.ticked: list[Layer] = []
        self.setFixedHeight(96)
        self.itemChanged.connect(self._on_tick)
        follow_layer_list(viewer, self, self._refresh)
        self._refresh()

    def untick_all(self) -> None:
        self.ticked = []
        self._refresh()

    def _refresh(self) -> None:
        self._offered = [layer for layer in self._viewer.layers if self._accepts(layer)]
        earlier, self.ticked = self.ticked, [each for each in self._offered if each in self.ticked]
        self.clear()
        for layer in self._offered:
            item = QListWidgetItem(layer.name)
            item.setCheckState(_State.Checked if layer in self.ticked else _State.Unchecked)
            self.addItem(item)
        if not self._offered:
            hint = QListWidgetItem("Shapes and Labels layers are listed here.")
            hint.setFlags(Qt.ItemFlag.NoItemFlags)
            self.addItem(hint)
        if len(self.ticked) != len(earlier):
            self.changed.emit()

    def _on_tick(self) -> None:
        self.ticked = [
            layer
            for row, layer in enumerate(self._offered)
            if (item := self.item(row)) and item.checkState() == _State.Checked
        ]
        self.changed.emit()
