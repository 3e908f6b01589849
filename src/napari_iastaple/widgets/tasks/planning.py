"""Planning a crowd job: the form for its rules, and its tiles and coverage over the image."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QFormLayout, QLineEdit, QVBoxLayout, QWidget

from napari_iastaple.crowdsourcing.folder import JobFolder, Setup
from napari_iastaple.crowdsourcing.ledger import Ledger
from napari_iastaple.crowdsourcing.passes import uncovered_area
from napari_iastaple.crowdsourcing.rules import CHANGEABLE, RULE_SETTINGS, Rules
from napari_iastaple.crowdsourcing.status import describe_cost, describe_rules, describe_state
from napari_iastaple.crowdsourcing.steps import plan_tasks
from napari_iastaple.model.arrays import Mask
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.parameters import SETTINGS, Setting
from napari_iastaple.plugin.drawing import box_outline
from napari_iastaple.plugin.styles import ORANGE, PINK, SKY_BLUE, tint
from napari_iastaple.widgets.canvas.layers import Layers
from napari_iastaple.widgets.common.controls import Section, choice_box, narrow, tooltip
from napari_iastaple.widgets.timers import delayed

_MODES = {"passes": "Full passes", "doubt": "Where cells are suspect"}
_CHANNEL = Setting(
    "Channel", "The channel to show, counted from 0. By default all.", int, highest=63
)
_TYPING_PAUSE_MS = 300


class RulesForm(QWidget):
    """Who outlines what, and the fields of `Rules`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._new = True
        self.mode = choice_box(_MODES, RULE_SETTINGS["mode"].help)
        self.mode.currentIndexChanged.connect(self._on_mode)
        self.place = QComboBox()
        self.place.addItems(["In a browser, with a page each", "On Label Studio or Zooniverse"])
        self.place.currentIndexChanged.connect(self._on_mode)
        wording = SETTINGS["target"].wording
        self.target = choice_box({each: wording[each] for each in ("cells", "objects", "classes")})
        self.target.currentIndexChanged.connect(self.changed)
        self._typing = delayed(self, self.changed.emit)
        self.people = self._line("Ann, Bob, Cy", "The workers' names, with commas between them.")
        self.classes = self._line("optional", "Classes to pick from, with commas between them.")
        self.note = self._line("optional", "Your own instructions, which each page shows.")
        self.url = self._line("optional", "A web address from which Label Studio loads the tiles.")
        top, rest = QWidget(), QWidget()
        basic, advanced = self._layouts = QFormLayout(top), QFormLayout(rest)
        basic.addRow("Where", self.place)
        basic.addRow("Workers", self.people)
        basic.addRow("Outline", self.target)
        basic.addRow("Classes", self.classes)
        basic.addRow("Note", self.note)
        basic.addRow("Mode", self.mode)
        for choice in (self.place, self.target, self.mode):
            narrow(choice)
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
        layout.addWidget(Section("Advanced", rest))

    @property
    def for_pages(self) -> bool:
        return bool(self.place.currentIndex() == 0)

    def values(self) -> dict[str, Any]:
        """The settings for `plan_tasks`. None stands for a value to be worked out."""
        chosen: dict[str, Any] = {"mode": self.mode.currentData(), "url": self.url.text()}
        if self.for_pages:
            chosen |= {name: getattr(self, name).text() for name in ("people", "classes", "note")}
            chosen["target"] = self.target.currentData()
        for name, box in self.numbers.items():
            setting = self._settings[name]
            chosen[name] = setting.kind(box.value()) if box.value() >= setting.lowest else None
        # The usual number yields to a smaller team.
        if self.for_pages and self._new and chosen["passes"] == Rules.passes:
            chosen["passes"] = None
        return chosen

    def show_job(self, job: JobFolder | None) -> None:
        """Show a job's rules, and lock those that cannot change any more. None resets the form."""
        known = {} if job is None else {**asdict(job.rules), "channel": job.setup.channel}
        self._new = job is None
        self.blockSignals(True)
        for name, box in self.numbers.items():
            value = known.get(name, getattr(Rules, name, None))
            box.setValue(box.minimum() if value is None else value)
            box.setEnabled(job is None or name in CHANGEABLE)
        self.mode.setCurrentIndex(self.mode.findData(known.get("mode", Rules.mode)))
        self.url.setText("" if job is None else job.setup.url)
        setup = Setup(images=()) if job is None else job.setup
        self.place.setCurrentIndex(int(job is not None and not setup.people))
        self.place.setEnabled(not setup.people)
        self.target.setCurrentIndex(self.target.findData(setup.target))
        self.people.setText(", ".join(setup.people))
        self.classes.setText(", ".join(setup.classes))
        self.note.setText(setup.note)
        for fixed in (self.target, self.classes, self.note):
            fixed.setEnabled(job is None)
        self._on_mode()
        self.blockSignals(False)

    def _line(self, example: str, help: str) -> QLineEdit:
        line = QLineEdit()
        line.setPlaceholderText(example)
        line.setToolTip(tooltip(help))
        line.textEdited.connect(lambda: self._typing.start(_TYPING_PAUSE_MS))
        return line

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
        basic, advanced = self._layouts
        for field in (self.people, self.target, self.classes, self.note):
            _show_row(basic, field, self.for_pages)
        _show_row(basic, self.numbers["price"], not self.for_pages)
        _show_row(advanced, self.url, not self.for_pages)
        self.changed.emit()


def _show_row(layout: QFormLayout, field: QWidget, shown: bool) -> None:
    for part in filter(None, (field, layout.labelForField(field))):
        part.setVisible(shown)


TILES = "tiles"
UNCOVERED = "not yet outlined"
ASKED_FOR = "cells asked for"
ROLES = (UNCOVERED, TILES, ASKED_FOR)
TILE_LEGEND = (
    "Orange tiles wait for an answer, blue ones have theirs, and pink areas are not yet outlined."
)


@dataclass(frozen=True, eq=False)
class Overview:
    """What to show for a ledger, worked out in the background."""

    state: str
    cost: str
    ledger: Ledger | None
    """That of the current image, if the job has asked anything of it."""
    uncovered: Mask | None


def overview_of(job: JobFolder, index: int | None) -> Overview:
    """The state and cost of a job, and the uncovered area of one of its images."""
    ledger = job.ledgers[index] if index is not None and job.ledgers[index].rounds else None
    uncovered = uncovered_area(ledger) if ledger else None
    return Overview(describe_state(job), describe_cost(job), ledger, uncovered)


def preview(images: Sequence[ImageSource], index: int, **settings: Any) -> Overview:
    """The first round that these settings would give. Nothing is written."""
    job = plan_tasks(images, **settings)
    ledger = job.ledgers[index] if job.ledgers[index].rounds else None
    nothing = np.zeros(ledger.shape, bool) if ledger else None
    return Overview(describe_rules(job), describe_cost(job), ledger, nothing)


def draw_overview(layers: Layers, ledger: Ledger, uncovered: Mask) -> None:
    """Show the latest round's tiles and dots, and what is not yet outlined."""
    # A place waits until all of its workers have answered.
    waiting = {each.core or each.box for each in ledger.waiting}
    boxes = list(dict.fromkeys(each.core or each.box for each in ledger.rounds[-1].requests))
    shade = {"colormap": tint("uncovered", PINK), "contrast_limits": (0, 1), "opacity": 0.3}
    layers.show_picture(UNCOVERED, uncovered.view(np.uint8), **shade)
    # Overlapping frames are hard to tell apart, so each tile also gets a badge in its middle.
    line = ledger.rules.tile_size / 200
    frames = [box_outline(box, line / 2) for box in boxes]
    badges = [box_outline((x + w // 2, y + h // 2, 0, 0), -5 * line) for x, y, w, h in boxes]
    colours = [ORANGE if box in waiting else SKY_BLUE for box in boxes]
    layers.show_outlines(TILES, frames + badges, colours * 2, line).edge_width = line
    layers.remove(ASKED_FOR)
    if marks := [mark for request in ledger.waiting for mark in request.marks]:
        dots = {"size": 7 * line, "face_color": ORANGE, "border_color": "black"}
        layers.show(ASKED_FOR, "points", np.array(marks)[:, ::-1] - 0.5, **dots)
