"""The Fuse page, and its form for the parameters."""

import os
from math import prod
from typing import Any

from magicgui.widgets import ComboBox, FloatSpinBox, SpinBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFormLayout, QLabel, QWidget

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import SETTINGS, TARGET_KINDS, Parameters, Setting
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    Section,
    button,
    narrow,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.fuse.result import ResultView
from napari_iastaple.widgets.state.workspace import Workspace

_CHANNEL_HELP = "The channel that shows the membranes or objects. Using all is mostly best."


class FusePage(Page):
    """The settings, how the fusion settles, and what came of it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.form = ParameterForm(workspace, advanced=False)
        self.target_hint = TargetHint(workspace)
        self.advanced = ParameterForm(workspace, advanced=True)
        self.result = ResultView(workspace)
        for widget in (self.form, self.target_hint, Section("Advanced", self.advanced)):
            self.body.addWidget(widget)
        self.body.addWidget(self.result)
        self.body.addStretch()


class ParameterForm(QWidget):
    """Either the basic or the advanced parameters. One step below its range, a number is None."""

    def __init__(self, workspace: Workspace, *, advanced: bool) -> None:
        super().__init__()
        self._workspace = workspace
        self.fields: dict[str, Any] = {}
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(3)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, setting in SETTINGS.items():
            if setting.advanced == advanced:
                field = self.fields[name] = _field(name, setting)
                label = QLabel(setting.title or setting.label)
                label.setToolTip(field.tooltip)
                layout.addRow(label, field.native)
                field.changed.connect(self._on_edit)
        self._channels = 0
        workspace.image_loaded.connect(self._count_channels)
        workspace.project_replaced.connect(self._follow_job)
        workspace.parameters_changed.connect(self._follow_job)
        workspace.coverage.changed.connect(self._show_estimates)
        self._follow_job()
        self._show_estimates()
        if advanced and workspace.work is not None:
            workspace.background.run(
                "channels", workspace.work.image.load, self._count_channels, owner=self
            )

    def _on_edit(self) -> None:
        values: dict[str, Any] = {
            name: None if _is_automatic(SETTINGS[name], field.value) else field.value
            for name, field in self.fields.items()
        }
        self._workspace.project.set_parameters(**values)

    def _count_channels(self, pixels: Array) -> None:
        self._channels = prod(pixels.shape[self._workspace.layers.ndim :])
        self._follow_job()

    def _follow_job(self) -> None:
        for name, field in self.fields.items():
            value = getattr(self._workspace.job.parameters, name)
            with field.changed.blocked():
                if name == "channel":
                    field.choices = _channel_choices(max(self._channels, (value or 0) + 1))
                elif name == "threads":
                    field.choices = _core_choices(max(os.cpu_count() or 1, value or 1))
                field.value = SETTINGS[name].lowest - 1 if value is None else value

    def _show_estimates(self) -> None:
        measures = self._workspace.coverage.measures
        for name, field in self.fields.items():
            if SETTINGS[name].kind is float:
                chosen = getattr(self._workspace.job.parameters, name) is not None
                estimate = getattr(measures and measures.scales, name, None)
                known = f" ({estimate:g} px)" if estimate and not chosen else ""
                field.native.setSpecialValueText(SETTINGS[name].wording[None] + known)


def _channel_choices(channels: int) -> list[tuple[str, int]]:
    """Users count channels from 1, and the parameter counts from 0."""
    single = [(f"Only channel {each + 1} of {channels}", each) for each in range(channels)]
    return [(SETTINGS["channel"].wording[None], -1), *single]


def _core_choices(cores: int) -> list[tuple[str, int]]:
    some = [(str(each), each) for each in range(1, cores + 1)]
    return [(SETTINGS["threads"].wording[None], 0), *some]


def _is_automatic(setting: Setting, value: Any) -> bool:
    return not setting.choices and value < setting.lowest


def _combo(choices: list[Any], help: str) -> Any:
    field = ComboBox(choices=choices, tooltip=tooltip(help))
    narrow(field.native)
    return field


def _field(name: str, setting: Setting) -> Any:
    if name == "channel":
        return _combo(_channel_choices(1), _CHANNEL_HELP)
    if name == "threads":
        return _combo(_core_choices(1), setting.help)
    if setting.kind is bool:
        values = {None: -1, "True": 1, "False": 0}
        return _combo([(setting.wording[key], each) for key, each in values.items()], setting.help)
    if setting.choices:
        return _combo([(setting.wording[each], each) for each in setting.choices], setting.help)
    tip, optional = tooltip(setting.help), getattr(Parameters, name) is None
    kind: Any = SpinBox if setting.kind is int else FloatSpinBox
    lowest = setting.lowest - optional
    field = kind(value=lowest, min=lowest, max=setting.highest, step=1, tooltip=tip)
    field.native.setKeyboardTracking(False)
    field.native.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    if setting.kind is float:
        field.native.setDecimals(1)
        field.native.setSuffix(" px")
    return field


class TargetHint(QWidget):
    """Says what "auto" chooses, or offers to switch from a target that the outlines belie."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.line = MessageLine()
        self.switch = button("Go by the outlines", self._switch)
        stack(self, self.line, self.switch)
        workspace.crowd_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace = self._workspace
        placed, asked = workspace.placed, workspace.job.parameters.target
        choice = None if placed is None or workspace.work is None else placed.choice
        belied = choice is not None and bool(choice.warnings(asked))
        self.switch.setVisible(belied)
        if choice is None or not (belied or asked == "auto"):
            self.line.say("")
        elif belied:
            seen, named = (TARGET_KINDS[each].title for each in (choice.target, asked))
            self.line.say(f"The outlines look like {seen}, not {named}.", "warning")
        else:
            advice = "" if choice.clear else " If they are not, say so above."
            seen = TARGET_KINDS[choice.target].title
            self.line.say(f"The outlines are taken for {seen}.{advice}")

    def _switch(self) -> None:
        self._workspace.project.set_parameters(target="auto")
