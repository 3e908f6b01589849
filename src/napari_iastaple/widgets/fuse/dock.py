"""The Fuse dock, and its form for the parameters."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, FloatSpinBox, SpinBox
from napari.components import ViewerModel
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFormLayout, QLabel, QWidget

from napari_iastaple.fusion.engine import warm_up
from napari_iastaple.fusion.target import announce
from napari_iastaple.parameters import SETTINGS, MethodName, Parameters, Setting
from napari_iastaple.plugin.reader import Dropped, find_image, sort_paths
from napari_iastaple.widgets.common.controls import (
    Drops,
    MessageLine,
    button,
    folded,
    heading,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.dock import Dock, RunBar
from napari_iastaple.widgets.common.project_bar import ProjectBar
from napari_iastaple.widgets.fuse.annotations import CrowdChoice, ImportSummary
from napari_iastaple.widgets.fuse.draft import DraftChoice
from napari_iastaple.widgets.fuse.images import ImageChoice, TissueChoice
from napari_iastaple.widgets.fuse.result import ResultView
from napari_iastaple.widgets.workspace import Workspace


class FuseDock(Dock):
    """Takes an image and its annotations, runs the fusion, and shows what came of it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        workspace = self.workspace
        self._drops: list[object] = []
        self.project_bar = ProjectBar(workspace)
        self.crowd = CrowdChoice(workspace)
        self.summary = ImportSummary(workspace)
        self.draft = DraftChoice(workspace)
        self.form = ParameterForm(workspace, advanced=False)
        self.target_hint = TargetHint(workspace)
        self.advanced = ParameterForm(workspace, advanced=True)
        self.tissue = TissueChoice(workspace)
        self.result = ResultView(workspace)
        self.run_bar = RunBar(workspace, self._start)
        self.image = ImageChoice(workspace)
        for widget in (
            self.project_bar,
            heading("Image"),
            self.image,
            heading("Annotations"),
            self.crowd,
            self.summary,
            self.draft,
            heading("Fusion"),
            self.form,
            self.target_hint,
            folded("Advanced", self.tissue, self.advanced),
        ):
            self.body.addWidget(widget)
        self.body.addWidget(self.result, 1)
        self.footer.addWidget(self.run_bar)
        Drops(self).dropped.connect(self.open_paths)

        self._retry = QTimer(self)
        self._retry.setSingleShot(True)
        self._retry.setInterval(20)
        self._retry.timeout.connect(self._start)
        workspace.fusion.state_changed.connect(self._on_run_state)
        workspace.parameters_changed.connect(self._warm_up)
        self._warm_up()

    def open_paths(self, paths: list[Path]) -> None:
        """Take each dropped file for what it is: a project, the image, or annotations."""
        dropped = sort_paths(paths)
        pictures = dropped.pictures
        if dropped.project is not None:
            self.project_bar.open(dropped.project)
        elif not pictures:
            self._take(dropped, None)
        elif len(pictures) == 1 and self.workspace.work is None:
            self._take(dropped, pictures[0])
        else:
            self._drops.append(key := object())
            self.workspace.background.run(
                key, lambda: find_image(pictures), partial(self._take, dropped), owner=self
            )

    def _take(self, dropped: Dropped, image: Path | None) -> None:
        masks = [path for path in dropped.pictures if path != image]
        annotations = dropped.annotations + dropped.unknown + masks
        add = partial(self.crowd.add, annotations, dropped.tiles)
        if image is None:
            add()
        else:
            self.image.open(image, add if annotations or dropped.tiles else None)

    def _start(self) -> None:
        """Run on the latest input, which may still be on its way."""
        self.crowd.watch.flush()
        self.tissue.watch.flush()
        self.draft.watch.flush()
        sorting = any(map(self.workspace.background.awaits, self._drops))
        if sorting or any(each.busy for each in (self.image, self.crowd, self.tissue, self.draft)):
            self._retry.start()
        else:
            self.workspace.fuse()

    def _on_run_state(self) -> None:
        if self.workspace.fusion.running:
            self.scroll_area.ensureWidgetVisible(self.result.convergence)

    def _warm_up(self) -> None:
        method = self.workspace.job.parameters.method
        self.run("warm up", lambda: _load_kernels(method))


@cache
def _load_kernels(method: MethodName) -> None:

    warm_up((method,))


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
