"""Starting and stopping a fusion, and passing on its live estimate."""

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

import numpy as np
from pandas import DataFrame
from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.errors import InputError
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.result import Progress, Result
from napari_iastaple.project.project import PendingFusion, Project
from napari_iastaple.runtime.parallel import COMPILING, on_compiling
from napari_iastaple.widgets.state.background import Background, explain

_FRAME_INTERVAL_MS = 40
_FRAMES_PER_TABLE = 4
_LIVE_SIDE = 1024
"""About the width of the canvas. A larger frame only takes longer to paint."""
_REST = 6
"""After a frame is made or painted, the fusion goes on undisturbed this many times as long."""
_LONGEST_REST = 1.5
_QUICK_RUN = 0.9
_SHOWN_SWEEPS, _SHOWN_SECONDS = (1, 2, 4, 8, 16, 31, 33, 36, 42), 0.1
"""A slowed run pauses this long after each of these sweeps."""
_TIMER_SLACK = 0.02
"""On Windows a timer can be late by 16 ms with nothing else to do."""


@dataclass(eq=False)
class _Mailbox:
    """The mailbox between one fusion's thread and the main thread.

    It holds only the latest report. Yields would queue without limit behind a busy window.
    """

    pending: PendingFusion
    watched: str
    stop: threading.Event = field(default_factory=threading.Event)
    abandoned: bool = False
    phase: str = "Starting"
    fraction: float = 0.0
    changes: list[float] = field(default_factory=list)
    frame: tuple[str, Array, int] | None = None
    table: DataFrame | None = None
    wants_frame: bool = True
    wants_table: bool = False
    slowed: bool = False
    _busy_until: float = 0.0

    def work(self) -> dict[int, Result]:
        with on_compiling(lambda: setattr(self, "phase", COMPILING)):
            return self.pending.run(self._post, self.stop)

    def _post(self, progress: Progress) -> None:
        if self.abandoned:
            raise CancelledError
        self.phase, self.fraction = progress.phase, progress.fraction
        if progress.change is not None:
            self.changes.append(progress.change)
            sweep = len(self.changes)
            if self.slowed and progress.probability is not None and sweep in _SHOWN_SWEEPS:
                self.frame = self.watched, progress.probability(), 1
                self.stop.wait(_SHOWN_SECONDS)
        watched, started = self.watched, perf_counter()
        if progress.image not in (None, watched) or started < self._busy_until:
            return
        if progress.workers is not None and self.wants_table:
            self.table, self.wants_table = progress.workers(), False
        elif progress.probability is not None and self.wants_frame and self.frame is None:
            estimate = progress.probability()
            step = -(-max(estimate.shape[-2:]) // _LIVE_SIDE)
            self.frame = watched, np.ascontiguousarray(estimate[..., ::step, ::step]), step
            self.wants_frame = False
        self._busy_until = started + (1 + _REST) * (perf_counter() - started)


class Runner(QObject):
    """At most one fusion that anybody listens to."""

    state_changed = Signal()
    progressed = Signal(str, float)
    """The phase and the fraction done."""
    estimated = Signal(object, int)
    """The live probability of the image on show, and the width of its pixels."""
    ranked = Signal(object)
    """The live worker table of the image on show."""
    finished = Signal()
    """The project has adopted the results."""
    failed = Signal(str)

    def __init__(self, background: Background) -> None:
        super().__init__()
        self._background = background
        self._run: _Mailbox | None = None
        self.slow_next = False
        """Pause the next run, so that the estimate of a small image can be seen to settle."""
        self.quiet = False
        """The run shows no live estimate, and its result leaves the selected layer alone."""
        self._frames = 0
        self._last_tick = self._next_frame = self._first_frame = 0.0
        self._timer = QTimer(self)
        self._timer.setInterval(_FRAME_INTERVAL_MS)
        self._timer.timeout.connect(self._collect)

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def stopping(self) -> bool:
        return self._run is not None and self._run.stop.is_set()

    @property
    def phase(self) -> str:
        return "" if self._run is None else self._run.phase

    @property
    def changes(self) -> list[float]:
        """The share of pixels that the estimate relabelled in each sweep so far."""
        return [] if self._run is None else self._run.changes

    def start(self, project: Project, *, quietly: bool = False) -> None:
        """Fuse a project on another thread, and have it adopt the results."""
        self.abandon()
        try:
            pending = project.start_fusion()
        except InputError as error:
            self.failed.emit(explain(error))
            return
        job = pending.job
        run = self._run = _Mailbox(pending, job.images[job.current].image.name)
        run.slowed, self.slow_next, self._frames = self.slow_next, False, 0
        self.quiet = quietly
        self.state_changed.emit()
        self._last_tick = self._next_frame = self._first_frame = perf_counter()
        if quietly:
            run.wants_frame, self._first_frame = False, np.inf
        elif job.images[job.current].result is not None:
            # Fusing again is often over in a moment, and the cells should not flash away for that.
            run.wants_frame, self._first_frame = False, self._last_tick + _QUICK_RUN
        self._timer.start()
        self._background.run(run, run.work, partial(self._finish, project, pending), self._fail)

    def watch(self, image: str) -> None:
        if self._run is not None:
            self._run.watched = image

    def stop(self) -> None:
        """End early, and keep the estimate so far."""
        if self._run is not None:
            self._run.stop.set()
            self.state_changed.emit()

    def abandon(self) -> None:
        """End early, and keep nothing."""
        if self._run is not None:
            self._background.cancel(self._run)
            self._run.abandoned = True
            self._run.stop.set()
            self._release()
            self.state_changed.emit()

    def _release(self) -> None:
        self._run, self.quiet = None, False
        self._timer.stop()

    def _collect(self) -> None:
        if (run := self._run) is None or self._background.held:
            return
        # A tick that comes late shows what the last frame cost to paint.
        now, due = perf_counter(), self._last_tick + _FRAME_INTERVAL_MS / 1000
        if now - due > _TIMER_SLACK:
            self._next_frame = max(self._next_frame, now + min(_REST * (now - due), _LONGEST_REST))
        self._last_tick = now
        if now >= self._next_frame or run.frame is not None or run.phase == COMPILING:
            self.progressed.emit(run.phase, run.fraction)
        if (frame := run.frame) is not None:
            run.frame = None
            if frame[0] == run.watched:
                self.estimated.emit(*frame[1:])
            self._frames += 1
            run.wants_table = self._frames % _FRAMES_PER_TABLE == 1
        elif (table := run.table) is not None:
            run.table = None
            self.ranked.emit(table)
        elif now >= max(self._next_frame, self._first_frame):
            run.wants_frame = True

    def _finish(self, project: Project, pending: PendingFusion, results: dict[int, Result]) -> None:
        self._run = None
        self._timer.stop()
        project.adopt(pending, results)
        self.quiet = False
        self.finished.emit()
        self.state_changed.emit()

    def _fail(self, reason: str) -> None:
        self._release()
        self.failed.emit(reason)
        self.state_changed.emit()
