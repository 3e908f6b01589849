"""The content of the dock: the project, the steps, the page of one of them, and what is next."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QElidingLabel

from napari_iastaple.widgets.common.controls import (
    Drops,
    MessageLine,
    button,
    hide_if,
    line_up,
    narrow,
    present,
    row,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.data.page import DataPage
from napari_iastaple.widgets.frame.closing import guard_window
from napari_iastaple.widgets.frame.layer_toggles import ClassLegend, LayerToggles
from napari_iastaple.widgets.frame.project_bar import ProjectBar, RecoveryOffer
from napari_iastaple.widgets.frame.steps import (
    DATA,
    DRAW,
    EXPORT,
    FUSE,
    RESULTS,
    REVIEW,
    STEPS,
    TASKS,
    WORKERS,
    State,
    lead,
)
from napari_iastaple.widgets.fuse.page import FusePage
from napari_iastaple.widgets.results.page import ResultsPage
from napari_iastaple.widgets.review.page import ReviewPage
from napari_iastaple.widgets.state.workspace import Workspace, workspace_for
from napari_iastaple.widgets.tasks.page import TasksPage
from napari_iastaple.widgets.workers.page import WorkersPage

_PAGES: dict[str, Callable[[Workspace], Page]] = {
    FUSE: FusePage,
    WORKERS: WorkersPage,
    REVIEW: ReviewPage,
    RESULTS: ResultsPage,
    TASKS: TasksPage,
}


class Guide(QWidget):
    """Each page is built when it is first opened, so that the dock opens quickly."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        workspace = self.workspace = workspace_for(viewer)
        session = workspace.review  # Brush strokes need mending whichever page is open.
        self.current, self.on_show = DATA, False
        self.tasks_button = button(
            TASKS, partial(self.open, TASKS), "Hand out parts of the image for workers to outline."
        )
        self.tasks_button.setCheckable(True)
        self.project_bar = ProjectBar(workspace, self.tasks_button)
        self.steps = {
            title: StepButton(number, title, partial(self.open, title))
            for number, title in enumerate(STEPS, 1)
        }
        self.image_list = ImageList(workspace)
        self.toggles = LayerToggles(workspace)
        self.class_legend = ClassLegend(workspace)
        self.run_bar = RunBar(workspace, self._lead_on, self.fuse)
        self.data = DataPage(workspace)
        self._pages: dict[str, Page] = {DATA: self.data}
        self._stack = QStackedWidget()
        self._stack.addWidget(self.data)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 4, 4, 4)
        layout.setSpacing(1)
        layout.addWidget(self.project_bar)
        layout.addSpacing(4)
        for step in self.steps.values():
            layout.addWidget(step)
        layout.addSpacing(4)
        layout.addWidget(self.toggles)
        layout.addWidget(self.class_legend)
        layout.addSpacing(4)
        layout.addWidget(self.image_list)
        layout.addWidget(self._stack, 1)
        self.notices = Notices(workspace, self.run_bar.phase)
        layout.addWidget(self.notices)
        layout.addWidget(self.run_bar)
        self.message_line = self.notices.message_line

        Drops(self).dropped.connect(self.open_paths)
        self.data.project_dropped.connect(self.project_bar.open)
        workspace.project_replaced.connect(self._start_over)
        workspace.parameters_changed.connect(self._load_kernels)
        workspace.crowd_changed.connect(self._load_kernels)
        for signal in (
            workspace.fusion.state_changed,
            workspace.files.changed,
            workspace.crowd_changed,
            workspace.result_changed,
            workspace.modified,
            workspace.flags_changed,
            session.restarted,
        ):
            signal.connect(self._refresh)
        workspace.dock_opened()
        self.destroyed.connect(workspace.dock_closed)
        self._refresh()
        self._load_kernels()

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        guard_window(self, self.workspace)

    def page(self, title: str) -> Any:
        if title not in self._pages:
            self._pages[title] = _PAGES[title](self.workspace)
            self._stack.addWidget(self._pages[title])
            if isinstance(page := self._pages[title], ReviewPage):
                for each in self.findChildren(QAbstractButton):
                    each.clicked.connect(page.take_keys)
        return self._pages[title]

    def open(self, title: str) -> Any:
        """Show the page with this title, and return it."""
        page = self.page(title)
        if title != self.current:
            self._pages[self.current].set_on_show(False)
            if title not in (WORKERS, REVIEW):  # These two show who outlined the selected cell.
                self.workspace.select_cell(0)
                if self.current in (WORKERS, REVIEW) and (work := self.workspace.work):
                    self.workspace.layers.show_whole(work.image)
            self.workspace.tidy_layers()
            self.current = title
            self._stack.setCurrentWidget(page)
        page.set_on_show(self.on_show)
        self._refresh()
        return page

    def open_paths(self, paths: list[Path]) -> None:
        if TASKS in self._pages and self.page(TASKS).takes(paths):
            self.open(TASKS).import_answers(paths)
        else:
            self.open(DATA).open_paths(paths)

    def set_on_show(self, on_show: bool) -> None:
        self.on_show = on_show
        self._pages[self.current].set_on_show(on_show)

    def fuse(self) -> None:
        self.data.when_read(self.workspace.fuse)

    def _lead_on(self) -> None:
        onward = lead(self.workspace, self.current)

        def fuse() -> None:
            self.workspace.fuse()
            if self.workspace.fusion.running:
                self.open(onward.to)

        def draw() -> None:
            if lead(self.workspace, self.current).to != DRAW:
                self._lead_on()  # Outlines were on their way.
            elif not self.data.drawing.pen.down:
                self.data.drawing.start()

        if onward.fuses:
            self.data.when_read(fuse)
        elif onward.to == DRAW:
            self.data.when_read(draw)
        elif onward.to == EXPORT:
            self.page(RESULTS).summary.export.start()
        else:
            self.open(onward.to)

    def _start_over(self) -> None:
        if not self.workspace.job.images:
            self.open(DATA)

    def _refresh(self) -> None:
        for title, step in self.steps.items():
            step.show_state(STEPS[title](self.workspace), title == self.current)
        self.tasks_button.setChecked(self.current == TASKS)
        onward = lead(self.workspace, self.current)
        self.run_bar.show_state(onward.text, onward.enabled, offer_fusion=not onward.fuses)

    def _load_kernels(self) -> None:
        """A first run compiles its kernels while the user picks data."""
        load = partial(self.workspace.project.load_kernels, self.workspace.target)
        self.workspace.background.run("warm up", load, owner=self)


# Translucent, so that they suit the light theme and the dark.
_BADGES = {"waiting": "128, 128, 128", "done": "0, 158, 115", "warning": "230, 159, 0"}
_STEP_STYLE = """
StepButton { background: transparent; border-radius: 4px; padding: 0; }
StepButton:hover { background: rgba(128, 128, 128, 40); }
StepButton:checked { background: rgba(86, 180, 233, 70); }
QLabel { background: transparent; }
"""


class StepButton(QPushButton):
    """A step's number, title and state."""

    def __init__(self, number: int, title: str, on_click: Callable[[], object]) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setAccessibleName(title)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setStyleSheet(_STEP_STYLE)
        self.clicked.connect(lambda: on_click())
        side = self.fontMetrics().height() + 3
        self.setFixedHeight(side + 4)
        self._badge, name, self.state = QLabel(str(number)), QLabel(title), QElidingLabel()
        self._badge.setFixedSize(side, side)
        self._badge.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._level = ""
        name.setStyleSheet("font-weight: bold;")
        name.setFixedWidth(round(1.5 * self.fontMetrics().horizontalAdvance("Workers")))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(3, 0, 3, 0)
        layout.addWidget(self._badge)
        layout.addWidget(name)
        layout.addWidget(self.state, 1)

    def show_state(self, state: State, current: bool) -> None:
        self.setChecked(current)
        self.state.setText(state.text)
        if state.level != self._level:
            self._level, radius = state.level, self._badge.width() // 2
            colour = f"rgba({_BADGES[state.level]}, 140)"
            self._badge.setStyleSheet(f"background: {colour}; border-radius: {radius}px;")


class ImageList(QWidget):
    """Hidden while the job has a single image."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.names = QComboBox()
        narrow(self.names)
        self.names.activated.connect(lambda index: workspace.project.set_current(index))
        self.previous = button("◀", lambda: self._step(-1), "The previous image")
        self.next = button("▶", lambda: self._step(1), "The next image")
        line_up(self, self.previous, self.names, self.next, stretch=self.names)
        workspace.project_replaced.connect(self._fill)
        workspace.images_added.connect(self._fill)
        workspace.image_changed.connect(self._follow)
        workspace.result_changed.connect(self._mark)
        self._fill()

    def _step(self, by: int) -> None:
        self._workspace.project.set_current(self._workspace.job.current + by)

    def _fill(self) -> None:
        names = [work.image.name for work in self._workspace.job.images]
        self.names.clear()
        self.names.addItems(names)
        self._mark()
        hide_if(self, len(names) < 2)
        self._follow()

    def _mark(self) -> None:
        works = self._workspace.job.images
        for index, work in enumerate(works):
            unlike = work.result.unlike if work.result else ""
            text = f"{index + 1} of {len(works)}: {work.image.name}"
            self.names.setItemText(index, f"⚠ {text} (unlike)" if unlike else text)
            tip = unlike and tooltip(f"Unlike the images learned from: {unlike}.")
            self.names.setItemData(index, tip, Qt.ItemDataRole.ToolTipRole)

    def _follow(self) -> None:
        job = self._workspace.job
        self.names.setCurrentIndex(job.current)
        self.previous.setEnabled(job.current > 0)
        self.next.setEnabled(job.current < len(job.images) - 1)


class Notices(QWidget):
    """The offer to recover work, the message, and the phase of a run.

    Room for two lines is always kept, so that most messages move nothing. More is taken from the
    page above, which scrolls.
    """

    def __init__(self, workspace: Workspace, phase: QWidget) -> None:
        super().__init__()
        self.offer = RecoveryOffer(workspace, self)
        self.message_line = MessageLine()
        self.dismiss = button("✕", lambda: workspace.report(""), "Dismiss this message")
        self.dismiss.setAccessibleName("Dismiss")
        self.dismiss.setFixedWidth(24)
        self._message = row(self.message_line, self.dismiss, stretch=self.message_line)
        lines = QVBoxLayout()
        lines.setSpacing(2)
        lines.addStretch()
        for widget in (self.offer, self._message, phase):
            lines.addWidget(widget)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(lines)
        # Unlike a minimum height, a strut lets the layout ask for more.
        layout.addStrut(2 * self.fontMetrics().lineSpacing() + 10)
        self._message.hide()
        workspace.message.connect(self._say)

    def _say(self, text: str, level: str) -> None:
        self.message_line.say(text, level)
        self._message.setVisible(bool(text))


class RunBar(QWidget):
    """The progress of a fusion, and the main button. Nothing in it moves or changes its size."""

    def __init__(
        self, workspace: Workspace, lead_on: Callable[[], object], fuse: Callable[[], object]
    ) -> None:
        super().__init__()
        self._workspace, self._fuse = workspace, fuse
        self.main = button("", lead_on)
        self.main.setStyleSheet(
            "QPushButton { font-weight: bold; padding: 6px; }"
            "QPushButton:enabled { color: white; background: #0072b2; }"
            "QPushButton:hover { background: #1a85c2; }"
        )
        self.side = button(
            "Fuse again",
            self._stop_or_fuse,
            "Fusing again keeps your corrections. Stopping keeps the estimate so far.",
        )
        self.side.setStyleSheet("padding: 6px;")
        self.side.setFixedWidth(self.fontMetrics().horizontalAdvance("Fuse again") + 28)
        self.progress = QProgressBar()
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(4)
        self.phase = QElidingLabel()
        """It is shown among the `Notices`."""
        self.phase.setTextFormat(Qt.TextFormat.PlainText)
        self.phase.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        for widget in (self.progress, self.side):
            policy = widget.sizePolicy()
            policy.setRetainSizeWhenHidden(True)
            widget.setSizePolicy(policy)
        stack(self, self.progress, row(self.side, self.main, stretch=self.main))
        present(self.layout()).setSpacing(2)
        workspace.fusion.progressed.connect(self._advance)

    def show_state(self, text: str, enabled: bool, *, offer_fusion: bool) -> None:
        fusion = self._workspace.fusion
        self.main.setText(text)
        self.main.setEnabled(enabled)
        self.side.setText("Stop" if fusion.running else "Fuse again")
        self.side.setEnabled(not fusion.stopping)
        self.side.setVisible(fusion.running or (offer_fusion and self._workspace.job.fused))
        self.progress.setVisible(fusion.running)
        self.phase.setVisible(fusion.running)
        self.phase.setText("Stopping…" if fusion.stopping else f"{fusion.phase}…")
        if not fusion.running:
            self.progress.setValue(0)

    def _stop_or_fuse(self) -> None:
        fusion = self._workspace.fusion
        (fusion.stop if fusion.running else self._fuse)()

    def _advance(self, phase: str, fraction: float) -> None:
        self.progress.setValue(round(100 * fraction))
        if not self._workspace.fusion.stopping:
            self.phase.setText(f"{phase}…")
