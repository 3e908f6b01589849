"""A form for the options that say how annotation files and masks are read."""

from dataclasses import replace
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from napari_iastaple.errors import InputError
from napari_iastaple.io.options import DEFAULTS, MASK_KINDS, OPTIONS, ReadingOptions
from napari_iastaple.widgets.common.controls import tooltip


class ReadingForm(QWidget):
    """It knows no project, so any dock can hold one."""

    changed = Signal(ReadingOptions)
    refused = Signal(str)
    """Carries why the text that was typed cannot be used."""

    def __init__(self) -> None:
        super().__init__()
        self.options = DEFAULTS
        self.mask_kind = QComboBox()
        self.mask_kind.addItems(MASK_KINDS)
        self.mask_kind.activated.connect(self._on_edit)
        self.boxes = {name: QLineEdit() for name in ("pattern", "background", "ignore", "label")}
        for name, box in self.boxes.items():
            box.setPlaceholderText(f"such as {OPTIONS[name].metadata['example']}")
            box.editingFinished.connect(self._on_edit)
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        widgets: dict[str, QWidget] = {"mask_kind": self.mask_kind, **self.boxes}
        for name, option in OPTIONS.items():
            if name in widgets:
                widgets[name].setToolTip(tooltip(option.metadata["help"]))
                layout.addRow(option.metadata["title"], widgets[name])

    def show_options(self, options: ReadingOptions) -> None:
        """Fill the form, without a signal."""
        self.options = options
        self.mask_kind.setCurrentText(options.mask_kind)
        for name, box in self.boxes.items():
            value = (
                ", ".join(map(str, options.ignored)) if name == "ignore" else getattr(options, name)
            )
            box.setText("" if value is None else str(value))

    def _on_edit(self) -> None:
        typed: dict[str, Any] = {
            name: box.text().strip() or None for name, box in self.boxes.items()
        }
        typed["mask_kind"] = self.mask_kind.currentText()
        try:
            options = replace(self.options, **typed)
        except InputError as error:
            self.refused.emit(str(error))
            return
        if options != self.options:
            self.options = options
            self.changed.emit(options)
