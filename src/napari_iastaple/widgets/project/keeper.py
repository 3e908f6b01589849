"""Saving a workspace: to the user's project file on request, and to a recovery copy unasked."""

import atexit
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakSet

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_iastaple.errors import InputError, count
from napari_iastaple.job import ArrayImage, Job
from napari_iastaple.project import Project
from napari_iastaple.storage.project_file import open_project, save_project, snapshot
from napari_iastaple.storage.recovery import Copy, abandoned_copies
from napari_iastaple.widgets.workspace import Workspace

AUTOSAVE_SECONDS = 3.0
REST_PER_SECOND_SAVING = 10
"""A large job is autosaved less often, so that saving takes a tenth of one core at most."""


class ProjectSaver(QObject):
    """All writing goes through one thread, in order. Python waits for it before it exits."""

    changed = Signal()
    """`path`, `saving`, `offers` or the workspace's `unsaved` may differ."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.path: Path | None = None
        """The project file that the job came from, or was last saved to."""
        self.saving = 0
        self.offers: list[Copy] = []
        self._postponed: set[Path] = set()
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="iastaple-save")
        self._copy = _Autosaved(Copy.new())
        self._revision = self._copied_revision = 0
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.autosave)
        workspace.modified.connect(self._on_modified)
        workspace.project_closing.connect(self.hand_over)
        workspace.project_replaced.connect(self._on_replaced)
        if (application := QCoreApplication.instance()) is not None:
            application.aboutToQuit.connect(self.hand_over)
        _KEEPERS.add(self)
        if workspace.project.unsaved:
            self._on_modified()
        self.look_for_copies()

    def save(self, path: Path) -> None:
        workspace, job, revision = self._workspace, self._workspace.job, self._revision
        frozen, copy = snapshot(job), self._copy

        def write() -> list[str]:
            return save_project(copy.with_pixels(frozen), path)

        def saved(unread: list[str]) -> None:
            self.saving -= 1
            if workspace.job is job:
                self.path = path
            if workspace.job is job and self._revision == revision:
                workspace.project.mark_saved(workspace.project.revision)
                self._copied_revision = revision
                self._tend_copy(copy.discard)
            if unread:
                lacking = f"{count(len(unread), 'image')} that cannot be read, such as {unread[0]}"
                workspace.report(f"Saved {path} without the pixels of {lacking}.", "warning")
            else:
                workspace.report(f"Saved {path}")
            self.changed.emit()

        def failed(message: str) -> None:
            self.saving -= 1
            workspace.report_error(message)
            self.changed.emit()

        self.saving += 1
        future = self._writer.submit(write)
        workspace.background.run(future, future.result, saved, failed, owner=self)
        self.changed.emit()

    def open(self, path: Path) -> None:
        def opened(job: Job) -> None:
            self._workspace.set_project(Project.from_job(job))
            self.path = path
            self.changed.emit()

        self._load(path, opened)

    def recover(self, copy: Copy) -> None:
        def opened(job: Job) -> None:
            self._workspace.set_project(Project.from_job(job, unsaved=True))
            # The copy stays, now as this job's own, until the user saves.
            self._copy = _Autosaved(copy.claimed())
            self._tend_copy(copy.claimed().write_note)
            self._on_modified()
            self._workspace.report("The work is recovered. Save it as a project to keep it.")
            self.look_for_copies()

        self._load(copy.path, opened)

    def discard(self, copy: Copy) -> None:
        self._tend_copy(copy.discard)
        self.look_for_copies()

    def postpone_offers(self) -> None:
        """Leave the copies now on offer to the next napari."""
        self._postponed |= {copy.path for copy in self.offers}
        self.offers = []
        self.changed.emit()

    def look_for_copies(self) -> None:
        def found(copies: list[Copy]) -> None:
            passed = {self._copy.path, *self._postponed}
            self.offers = [copy for copy in copies if copy.path not in passed]
            self.changed.emit()

        future = self._writer.submit(abandoned_copies)
        self._workspace.background.run((self, "offers"), future.result, found, owner=self)

    def autosave(self) -> None:
        """Bring the recovery copy up to date, in the background."""
        job = self._workspace.job
        worth_keeping = job.images and (job.crowd.tasks or any(w.result for w in job.images))
        if (
            self._workspace.project.unsaved
            and worth_keeping
            and self._copied_revision != self._revision
        ):
            self._copied_revision = self._revision
            self._tend_copy(partial(self._copy.write, snapshot(job)))

    def hand_over(self) -> None:
        """Leave what is unsaved in a copy that the next napari, or this one, will offer."""
        self.autosave()
        self._tend_copy(self._copy.hand_over)

    def _load(self, path: Path, on_done: Callable[[Job], None]) -> None:
        self._workspace.report(f"Opening {path.name}…")
        future = self._writer.submit(open_project, path)
        self._workspace.background.run((self, "open"), future.result, on_done, owner=self)

    def _tend_copy(self, chore: Callable[[], None]) -> None:
        def failed(message: str) -> None:
            self._copied_revision = -1
            self._workspace.report(f"Autosave failed, so save your work. {message}", "warning")

        try:
            future = self._writer.submit(chore)
        except RuntimeError:  # Python is exiting, and has already ended its threads.
            chore()
        else:
            self._workspace.background.run(future, future.result, None, failed, owner=self)

    def _on_modified(self) -> None:
        self._revision += 1
        if not self._timer.isActive():
            pause = max(AUTOSAVE_SECONDS, REST_PER_SECOND_SAVING * self._copy.seconds)
            self._timer.start(round(pause * 1000))
        self.changed.emit()

    def _on_replaced(self) -> None:
        self.path, self._copy = None, _Autosaved(Copy.new())
        self.look_for_copies()
        self.changed.emit()


class _Autosaved:
    """A job's recovery copy, as the writing thread last left it."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self.path = copy.path
        self.seconds = 0.0
        self._held: dict[str, ArrayImage] = {}

    def with_pixels(self, job: Job) -> Job:
        """Hold on to a snapshot's fused images, whose files may be gone by the next save."""
        for work in job.images:
            image = work.image
            if work.result is not None and image.name not in self._held:
                with suppress(InputError):
                    self._held[image.name] = ArrayImage(image.name, image.load(), image.pixel_size)
            work.image = self._held.get(image.name, image)
        return job

    def write(self, job: Job) -> None:
        start = time.perf_counter()
        self._copy = self._copy.write(self.with_pixels(job))
        self.seconds = time.perf_counter() - start

    def hand_over(self) -> None:
        self._copy.hand_over()

    def discard(self) -> None:
        self._copy.discard()


_KEEPERS: WeakSet[ProjectSaver] = WeakSet()


@atexit.register
def _hand_over_all() -> None:
    """A script or a notebook may end without Qt ever quitting."""
    for keeper in _KEEPERS:
        keeper.hand_over()


def keeper_for(workspace: Workspace) -> ProjectSaver:
    return workspace.findChild(ProjectSaver) or ProjectSaver(workspace)
