"""The queue as the user sees it: progress, the cell in focus, and the list."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QVBoxLayout, QWidget

from napari_iastaple.editing.patches import among
from napari_iastaple.editing.queue import Entry, Tally, tally_of
from napari_iastaple.errors import count
from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.common.text import PlainLabel, tooltip
from napari_iastaple.widgets.review.session import Session

COLUMNS = (
    Column("cell", "Cell"),
    Column("suspicion", "Doubt", "The estimated chance that the cell is wrong.", "{:.0%}"),
    Column("status", "Status"),
    Column("reason", "Reason"),
)


def about(errors: float) -> str:
    return (
        "less than 1 wrong cell" if errors < 0.95 else f"about {count(round(errors), 'wrong cell')}"
    )


class Progress(QWidget):
    """The estimate of the errors left, on this image and in the whole job."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._tallies: list[Tally] = []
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
        workspace.background.cancel((id(self), "tally"))
        if len(images) > 1:
            workspace.background.run(
                (id(self), "tally"), lambda: [*map(tally_of, images)], self._on_counted, owner=self
            )

    def _on_counted(self, tallies: list[Tally]) -> None:
        self._tallies = tallies
        self._show()

    def _show(self) -> None:
        session = self._session
        self.bar.setVisible(session.queue is not None)
        if session.queue is None:
            self.text.setText("Fuse an image first. Its doubtful cells will be listed here.")
        else:
            tally = session.queue.tally(session.reviewed)
            self.text.setText(
                f"Reviewed {tally.reviewed:,} of {count(tally.cells, 'cell')}; "
                f"{about(tally.errors_left)} left."
            )
            self.bar.setValue(round(100 - 100 * tally.errors_left / (tally.errors_at_first or 1)))
            if self._tallies:
                self._tallies[session.workspace.job.current] = tally
        left = sum(tally.errors_left for tally in self._tallies)
        fused = sum(tally.cells > 0 for tally in self._tallies)
        self.job_text.setText(f"In all {count(fused, 'fused image')}: {about(left)} left.")
        self.job_text.setVisible(fused > 1)
        self.worst_button.setVisible(fused > 1)

    def _go_to_worst(self) -> None:
        worst = np.argmax([tally.errors_left for tally in self._tallies])
        self._session.workspace.project.set_current(int(worst))
        self._session.next()


class Card(PlainLabel):
    """The cell in focus, its reason, and the fix proposed."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        # A steady height keeps the buttons below from moving under the mouse.
        self.setMinimumHeight(4 * self.fontMetrics().lineSpacing())
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        for signal in (session.restarted, session.focused, session.corrected):
            signal.connect(self._show)
        self._show()

    def _show(self) -> None:
        session, entry = self._session, self._session.focus
        if entry is None:
            work = session.workspace.work
            where = (
                "on with the queue" if work and work.queue_position else "to the most doubtful cell"
            )
            self.setText(f"Press Next to go {where}." if session.queue else "")
            return
        if entry.cell not in session.reviewed:
            outcome = _proposal(entry)
        elif session.editor is not None and entry.cell in session.editor.edited:
            outcome = "You have edited it."
        else:
            outcome = "You have accepted it."
        self.setText(f"Cell {entry.cell}, {entry.suspicion:.0%} doubt\n{entry.reason}\n{outcome}")


def _proposal(entry: Entry) -> str:
    action = {
        "merge": "take out the magenta wall",
        "split": "split it at the magenta line",
        "delete": "delete it",
    }.get(entry.fix)
    return f"Proposed fix: {action}." if action else "No fix is proposed."


class QueueTable(Table):
    def __init__(self, session: Session) -> None:
        super().__init__(COLUMNS, "cell")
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
        queue, editor = self._session.queue, self._session.editor
        if queue is None:
            self.set_frame(None)
            return
        reviewed = among(queue.cells, self._session.reviewed)
        edited = among(queue.cells, editor.edited if editor else ())
        status = np.array(["", "accepted", "edited"], object)[reviewed.astype(int) + edited]
        self.set_frame(queue.table[["cell", "suspicion", "reason"]].assign(status=status))
        self.setColumnWidth(2, self.fontMetrics().horizontalAdvance("accepted") + 14)

    def _follow_focus(self) -> None:
        self.select(*([self._session.focus.cell] if self._session.focus else []))

    def _go_to(self, cell: int) -> None:
        queue = self._session.queue
        if queue is not None and (position := queue.position_of(cell)) is not None:
            self._session.go_to(position)
