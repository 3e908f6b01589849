"""A form for the options that say how annotation files and masks are read."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.options import DEFAULTS, OPTIONS, ReadingOptions
from napari_iastaple.widgets.common.controls import choice_box, present, tooltip

_UNSET = {
    "label": "all classes",
    "background": "0, unless you name another",
    "ignore": "nothing; such as {}",
    "pattern": "automatic; such as {}",
}
_KINDS = {
    "auto": "automatic",
    "labels": "each value is an object",
    "binary": "all values are the same paint",
    "classes": "each value is a class",
}
_PAGES = {None: "ask", "parts": "parts of one answer", "workers": "workers, one each"}


class ReadingForm(QWidget):
    """It knows no project, so any dock can hold one."""

    changed = Signal(ReadingOptions)
    refused = Signal(str)
    """Carries why the text that was typed cannot be used."""

    def __init__(self) -> None:
        super().__init__()
        self.options = DEFAULTS
        self.mask_kind, self.pages = choice_box(_KINDS), choice_box(_PAGES)
        self.mask_kind.activated.connect(self._on_edit)
        self.pages.activated.connect(self._on_edit)
        self.label = QComboBox()
        self.label.setEditable(True)
        self.label.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.label.activated.connect(self._on_edit)
        self.boxes = {name: QLineEdit() for name in ("pattern", "background", "ignore")}
        self.boxes["label"] = present(self.label.lineEdit())
        for name, box in self.boxes.items():
            box.setPlaceholderText(_UNSET[name].format(OPTIONS[name].metadata["example"]))
            box.setAcceptDrops(False)  # Files that are dropped here are meant for the dock.
            box.editingFinished.connect(self._on_edit)
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        widgets: dict[str, QWidget] = {**self.boxes, "mask_kind": self.mask_kind}
        widgets |= {"label": self.label, "pages": self.pages}
        for name in ("label", "mask_kind", "background", "ignore", "pattern", "pages"):
            widgets[name].setToolTip(tooltip(OPTIONS[name].metadata["help"]))
            layout.addRow(OPTIONS[name].metadata["title"], widgets[name])

    def show_options(self, options: ReadingOptions) -> None:
        """Fill the form, without a signal."""
        self.options = options
        self.mask_kind.setCurrentIndex(list(_KINDS).index(options.mask_kind))
        self.pages.setCurrentIndex(list(_PAGES).index(options.pages))
        for name, box in self.boxes.items():
            value = (
                ", ".join(map(str, options.ignored)) if name == "ignore" else getattr(options, name)
            )
            box.setText("" if value is None else str(value))

    def offer_classes(self, names: Iterable[str]) -> None:
        """List the classes to choose from, below an entry that stands for all."""
        typed = self.label.currentText()
        self.label.clear()
        self.label.addItems([_UNSET["label"], *sorted(names)])
        self.label.setEditText(typed)

    def _on_edit(self) -> None:
        typed: dict[str, Any] = {
            name: box.text().strip() or None for name, box in self.boxes.items()
        }
        if typed["label"] == _UNSET["label"]:
            typed["label"] = None
        typed["mask_kind"] = self.mask_kind.currentData()
        typed["pages"] = self.pages.currentData()
        try:
            options = replace(self.options, **typed)
        except InputError as error:
            self.refused.emit(str(error))
            return
        if options != self.options:
            self.options = options
            self.changed.emit(options)
