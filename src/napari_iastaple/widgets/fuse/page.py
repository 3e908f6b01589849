"""The Fuse page, and its form for the parameters."""

from typing import Any

from magicgui.widgets import ComboBox, FloatSpinBox, SpinBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFormLayout, QLabel, QWidget

from napari_iastaple.fusion.target import announce
from napari_iastaple.parameters import SETTINGS, Parameters, Setting
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    button,
    folded,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.fuse.result import ResultView
from napari_iastaple.widgets.workspace import Workspace


class FusePage(Page):
    """The settings, how the fusion settles, and what came of it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.form = ParameterForm(workspace, advanced=False)
        self.target_hint = TargetHint(workspace)
        self.advanced = ParameterForm(workspace, advanced=True)
        self.result = ResultView(workspace)
        for widget in (self.form, self.target_hint, folded("Advanced", self.advanced)):
            self.body.addWidget(widget)
        self.body.addWidget(self.result, 1)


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
                field = self.fields[name] = _field(setting, getattr(Parameters, name) is None)
                label = QLabel(setting.label)
                label.setToolTip(field.tooltip)
                layout.addRow(label, field.native)
                field.changed.connect(self._on_edit)
        workspace.project_replaced.connect(self._follow_job)
        workspace.parameters_changed.connect(self._follow_job)
        workspace.coverage.changed.connect(self._show_estimates)
        self._follow_job()
        self._show_estimates()

    def _on_edit(self) -> None:
        values: dict[str, Any] = {
            name: None if _is_automatic(SETTINGS[name], field.value) else field.value
            for name, field in self.fields.items()
        }
        self._workspace.project.set_parameters(**values)

    def _follow_job(self) -> None:
        for name, field in self.fields.items():
            value = getattr(self._workspace.job.parameters, name)
            with field.changed.blocked():
                field.value = field.min if value is None else value

    def _show_estimates(self) -> None:
        measures = self._workspace.coverage.measures
        for name, field in self.fields.items():
            if getattr(Parameters, name) is None:
                chosen = getattr(self._workspace.job.parameters, name) is not None
                estimate = getattr(measures and measures.scales, name, None)
                known = f" ({estimate:g} px)" if estimate and not chosen else ""
                field.native.setSpecialValueText(f"automatic{known}")


def _is_automatic(setting: Setting, value: Any) -> bool:
    return not setting.choices and value < setting.lowest


def _field(setting: Setting, optional: bool) -> Any:
    tip = tooltip(setting.help)
    if setting.choices:
        return ComboBox(choices=setting.choices, tooltip=tip)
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
        self.switch = button("Set the target to “auto”", self._switch)
        stack(self, self.line, self.switch)
        workspace.crowd_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace = self._workspace
        placed, asked = workspace.placed, workspace.job.parameters.target
        warnings = () if placed is None else placed.choice.warnings(asked)
        self.switch.setVisible(bool(warnings))
        if placed is not None and workspace.work is not None and asked == "auto":
            self.line.say(announce(workspace.target), "info")
        else:
            self.line.say(" ".join(warnings), "warning")

    def _switch(self) -> None:
        self._workspace.project.set_parameters(target="auto")
