"""The form for a crowd job's rules."""

from dataclasses import asdict
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QFormLayout, QLineEdit, QVBoxLayout, QWidget

from napari_iastaple.crowdsourcing.folder import JobFolder
from napari_iastaple.crowdsourcing.rules import CHANGEABLE, RULE_SETTINGS, Rules
from napari_iastaple.parameters import Setting
from napari_iastaple.widgets.common.controls import folded
from napari_iastaple.widgets.common.text import tooltip

_MODES = {"passes": "Full passes", "doubt": "Where the fusion is in doubt"}
_CHANNEL = Setting(
    "Channel", "The channel to show, counted from 0. By default their mean.", int, highest=63
)


class RulesForm(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.mode = QComboBox()
        for mode, title in _MODES.items():
            self.mode.addItem(title, mode)
        self.mode.setToolTip(tooltip(RULE_SETTINGS["mode"].help))
        self.mode.currentIndexChanged.connect(self._on_mode)
        self.url = QLineEdit()
        self.url.setPlaceholderText("only MTurk needs one")
        self.url.setToolTip(tooltip("The web address at which you will put the tiles."))
        top, rest = QWidget(), QWidget()
        basic, advanced = QFormLayout(top), QFormLayout(rest)
        basic.addRow("Mode", self.mode)
        self._settings = {**RULE_SETTINGS, "channel": _CHANNEL}
        self.numbers: dict[str, QDoubleSpinBox] = {}
        for name, setting in self._settings.items():
            if not setting.choices:
                self.numbers[name] = self._number_box(setting, getattr(Rules, name, None))
                (advanced if setting.advanced else basic).addRow(setting.label, self.numbers[name])
        advanced.addRow("Web address", self.url)
        layout = QVBoxLayout(self)
        for each in (layout, basic, advanced):
            each.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(top)
        layout.addWidget(folded("Advanced", rest))

    def values(self) -> dict[str, Any]:
        """The rules, the channel and the url. None stands for a value to be worked out."""
        chosen: dict[str, Any] = {"mode": self.mode.currentData(), "url": self.url.text()}
        for name, box in self.numbers.items():
            setting = self._settings[name]
            chosen[name] = setting.kind(box.value()) if box.value() >= setting.lowest else None
        return chosen

    def show_job(self, job: JobFolder | None) -> None:
        """Show a job's rules, and lock those that cannot change any more. None resets the form."""
        known = {} if job is None else {**asdict(job.ledger.rules), "channel": job.setup.channel}
        self.blockSignals(True)
        for name, box in self.numbers.items():
            value = known.get(name, getattr(Rules, name, None))
            box.setValue(box.minimum() if value is None else value)
            box.setEnabled(job is None or name in CHANGEABLE)
        self.mode.setCurrentIndex(self.mode.findData(known.get("mode", Rules.mode)))
        self.url.setText("" if job is None else job.setup.url)
        self._on_mode()
        self.blockSignals(False)

    def _number_box(self, setting: Setting, default: float | None) -> QDoubleSpinBox:
        box = QDoubleSpinBox()
        box.setDecimals(0 if setting.kind is int else 2)
        box.setKeyboardTracking(False)
        box.setRange(setting.lowest - (default is None), setting.highest)
        box.setSpecialValueText("automatic" if default is None else "")
        box.setValue(box.minimum() if default is None else default)
        box.setSingleStep(0.05 if default is not None and setting.kind is float else 1)
        box.setToolTip(tooltip(setting.help))
        box.valueChanged.connect(self.changed)
        return box

    def _on_mode(self) -> None:
        self.numbers["passes"].setEnabled(self.mode.currentData() == "passes")
        self.changed.emit()
