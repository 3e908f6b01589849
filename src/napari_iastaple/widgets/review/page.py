"""The Review page: the progress, the cell in focus, the queue and the tools' buttons."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QGridLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_iastaple.editing.corrections import ACCEPTED, DELETED, EDITED
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.patches import among
from napari_iastaple.editing.queue import QueueEntry, ReviewProgress, review_progress
from napari_iastaple.errors import count
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import PlainLabel, button, heading, row, tooltip
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.review.overlay import HATCHES, ReviewOverlay
from napari_iastaple.widgets.review.tools import TOOLS, Gestures, spell
from napari_iastaple.widgets.review_session import ReviewSession, session_for
from napari_iastaple.widgets.workspace import Workspace

LEGEND = "Every later fusion keeps the hatched cells:<br>" + " &nbsp; ".join(
    f"<b style='color:{HATCHES[kind]}'>{pattern}</b> {name}"
    for kind, pattern, name in (
        (ACCEPTED, "///", "accepted"),
        (EDITED, "\\" * 3, "edited"),
        (DELETED, "XXX", "deleted"),
    )
)
RELEASE_ALL = (
    "Take back the edits made to this image since it was last fused, and let the next fusion "
    "change any of its cells?"
)


class ReviewPage(Page):
    """Leads through the doubtful cells of the current image, and corrects them."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.session = session_for(self.workspace)
        self.overlay = ReviewOverlay(self.session, self)
        self.gestures = Gestures(self.session, self)
        self.progress = ProgressPanel(self.session)
        self.card = FocusCard(self.session)
        self.table = QueueTable(self.session)
        self.buttons: dict[str, QPushButton] = {}
        self._keys: dict[str, Callable[[ViewerModel], None]] = {}

        self.body.addWidget(self.progress)
        self.body.addWidget(self.card)
        self._add_queue_buttons()
        self.body.addWidget(self.table, 1)
        self._add_tools()

        self.gestures.drawing.connect(self.overlay.show_stroke)
        session, fusion = self.session, self.workspace.fusion
        for signal in (session.restarted, session.focused, session.corrected, fusion.state_changed):
            signal.connect(self._show_state)
        self.gestures.armed_changed.connect(self._show_state)
        self._show_state()
        self.on_show_changed.connect(self._on_show_changed)

    def _on_show_changed(self) -> None:
        """Behind another dock's tab, a stray key or right click must not change any cell."""
        self.overlay.set_shown(self.on_show)
        self.gestures.listen(self.on_show)
        for key, function in self._keys.items():
            self.workspace.viewer.bind_key(key, function if self.on_show else None, overwrite=True)

    def _add_queue_buttons(self) -> None:
        session = self.session
        back = self._action("Previous", "Shift+N", session.previous, "Go back in the queue.")
        on = self._action("Next", "N", session.next, "Go to the next cell that is not reviewed.")
        accept = self._action(
            "Accept", "K", session.accept, "Keep this cell as it is for good, and go to the next."
        )
        fix = self._action("Apply fix", "G", session.fix, "Make the change shown in magenta.")
        self.body.addWidget(row(accept, fix))
        self.body.addWidget(row(back, on))

    def _add_tools(self) -> None:
        self.body.addWidget(heading("Correct"))
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        for at, tool in enumerate(TOOLS):
            arm = partial(self.gestures.toggle, tool)
            grid.addWidget(self._action(tool.title, tool.key, arm, tool.instruction), at, 0)
            grid.addWidget(QLabel(f"or {tool.gesture()}"), at, 1)
            self.buttons[tool.title].setCheckable(True)
        self.body.addLayout(grid)

        attempt = self.session.attempt
        undo = partial(attempt, lambda _: self.session.undo())
        redo = partial(attempt, lambda _: self.session.redo())
        self.body.addWidget(
            row(
                self._action("Undo", "Control+Z", undo, "Take back a step.", bind=False),
                self._action("Redo", "Control+Shift+Z", redo, "Make it again.", bind=False),
            )
        )
        peek = self._action(
            "Image only", "H", self.overlay.toggle_image_only, "Hide or show what covers the image."
        )
        release = self._action(
            "Release all…", "", self._release_all, "Take back every correction on this image."
        )
        self.body.addWidget(row(peek, release))
        self.body.addWidget(QLabel(LEGEND))

    def _action(
        self, title: str, key: str, act: Callable[[], object], tip: str, *, bind: bool = True
    ) -> QPushButton:
        widget = self.buttons[title] = button(f"{title} ({spell(key)})" if key else title, act, tip)
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if key and bind:

            def on_key(_: ViewerModel) -> None:
                act()

            on_key.__doc__ = tip
            self._keys[key] = on_key
        return widget

    def _release_all(self) -> None:
        if dialogs.confirm(self, RELEASE_ALL):
            self.session.attempt(Editor.release_all)

    def _show_state(self) -> None:
        session, editor = self.session, self.session.editor
        ready = editor is not None and not self.workspace.fusion.running
        focus = session.focus
        possible = {
            "Accept": focus is not None,
            "Apply fix": bool(editor and focus and focus.fix and focus.cell not in editor.reviewed),
            "Undo": bool(editor and editor.undo_steps),
            "Redo": bool(editor and editor.redo_steps),
        }
        for title, widget in self.buttons.items():
            widget.setEnabled(ready and possible.get(title, True))
        for tool in TOOLS:
            self.buttons[tool.title].setChecked(tool is self.gestures.armed)


_COLUMNS = (
    Column("cell", "Cell"),
    Column("suspicion", "Doubt", "The estimated chance that the cell is wrong.", "{:.0%}"),
    Column("status", "Status"),
    Column("reason", "Reason"),
)


def _about(errors: float) -> str:
    return (
        "less than 1 wrong cell" if errors < 0.95 else f"about {count(round(errors), 'wrong cell')}"
    )


class ProgressPanel(QWidget):
    """The estimate of the errors left, on this image and in the whole job."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self._by_image: list[ReviewProgress] = []
        self.text = PlainLabel()
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(8)
        self.bar.setToolTip(tooltip("The share of the expected errors that you have looked at."))
        self.job_text = PlainLabel()
        self.worst_button = button("Go to the image with the most errors left", self._go_to_worst)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.text, self.bar, self.job_text, self.worst_button):
            layout.addWidget(widget)
        session.restarted.connect(self._count_job)
        session.corrected.connect(self._show)
        self._count_job()

    def _count_job(self) -> None:
        workspace = self._session.workspace
        images = list(workspace.job.images)
        self._on_counted([])
        workspace.background.cancel((id(self), "progress"))
        if len(images) > 1:
            workspace.background.run(
                (id(self), "progress"),
                lambda: [*map(review_progress, images)],
                self._on_counted,
                owner=self,
            )

    def _on_counted(self, by_image: list[ReviewProgress]) -> None:
        self._by_image = by_image
        self._show()

    def _show(self) -> None:
        session = self._session
        self.bar.setVisible(session.editor is not None)
        if session.editor is None:
            self.text.setText("Fuse an image first. Its doubtful cells will be listed here.")
        else:
            progress = session.editor.queue.progress(session.editor.reviewed)
            self.text.setText(
                f"Reviewed {progress.reviewed:,} of {count(progress.cells, 'cell')}; "
                f"{_about(progress.errors_left)} left."
            )
            self.bar.setValue(
                round(100 - 100 * progress.errors_left / (progress.errors_at_first or 1))
            )
            if self._by_image:
                self._by_image[session.workspace.job.current] = progress
        left = sum(progress.errors_left for progress in self._by_image)
        fused = sum(progress.cells > 0 for progress in self._by_image)
        self.job_text.setText(f"In all {count(fused, 'fused image')}: {_about(left)} left.")
        self.job_text.setVisible(fused > 1)
        self.worst_button.setVisible(fused > 1)

    def _go_to_worst(self) -> None:
        worst = np.argmax([progress.errors_left for progress in self._by_image])
        self._session.workspace.project.set_current(int(worst))
        self._session.next()


class FocusCard(PlainLabel):
    """The cell in focus, its reason, and the fix proposed."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        # A steady height keeps the buttons below from moving under the mouse.
        self.setMinimumHeight(4 * self.fontMetrics().lineSpacing())
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        for signal in (session.restarted, session.focused, session.corrected):
            signal.connect(self._show)
        self._show()

    def _show(self) -> None:
        editor, entry = self._session.editor, self._session.focus
        if editor is None or not editor.queue:
            self.setText("")
            return
        if entry is None:
            where = (
                "on with the queue" if editor.work.queue_position else "to the most doubtful cell"
            )
            self.setText(f"Press Next to go {where}.")
            return
        if entry.cell not in editor.reviewed:
            outcome = _proposal(entry)
        elif entry.cell in editor.edited:
            outcome = "You have edited it."
        else:
            outcome = "You have accepted it."
        self.setText(f"Cell {entry.cell}, {entry.suspicion:.0%} doubt\n{entry.reason}\n{outcome}")


def _proposal(entry: QueueEntry) -> str:
    action = {
        "merge": "take out the magenta wall",
        "split": "split it at the magenta line",
        "delete": "delete it",
    }.get(entry.fix)
    return f"Proposed fix: {action}." if action else "No fix is proposed."


class QueueTable(Table):
    """The queue as a list. A click on a row goes to its cell."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(_COLUMNS, "cell")
        self._session = session
        # The table would swallow the review's keys.
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        # The tools below matter more than further rows.
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(100)
        session.restarted.connect(self._fill)
        session.corrected.connect(self._fill)
        session.restarted.connect(self._follow_focus)
        session.focused.connect(self._follow_focus)
        self.selected.connect(self._go_to)
        self._fill()

    def _fill(self) -> None:
        if (editor := self._session.editor) is None:
            self.set_frame(None)
            return
        queue = editor.queue
        reviewed = among(queue.cells, editor.reviewed)
        edited = among(queue.cells, editor.edited)
        status = np.array(["", "accepted", "edited"], object)[reviewed.astype(int) + edited]
        self.set_frame(queue.table[["cell", "suspicion", "reason"]].assign(status=status))
        self.setColumnWidth(2, self.fontMetrics().horizontalAdvance("accepted") + 14)

    def _follow_focus(self) -> None:
        self.select(*([self._session.focus.cell] if self._session.focus else []))

    def _go_to(self, cell: int) -> None:
        editor = self._session.editor
        if editor is not None and (position := editor.queue.position_of(cell)) is not None:
            self._session.go_to(position)
