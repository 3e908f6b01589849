"""Saving a workspace: to the user's project file on request, and to a recovery copy unasked."""

import atexit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from qtpy.QtCore import QCoreApplication, QEventLoop, QObject, Signal

from napari_iastaple.errors import ChangedOnDiskError, count
from napari_iastaple.project.project import Project
from napari_iastaple.project.recovery import Autosaved, Copy, abandoned_copies
from napari_iastaple.widgets.timers import delayed

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

AUTOSAVE_SECONDS = 3.0
REST_PER_SECOND_SAVING = 10
"""A large job is autosaved less often, so that saving takes a tenth of one core at most."""


class ProjectSaver(QObject):
    """All writing goes through one thread, in order. Python waits for it before it exits."""

    changed = Signal()
    """`path`, `saving`, `offers` or the project's `unsaved` may differ."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.path: Path | None = None
        """The project file that the job came from, or was last saved to."""
        self.saving = 0
        self.offers: list[Copy] = []
        self._postponed: set[Path] = set()
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="iastaple-save")
        self._copy = Autosaved(Copy.new())
        self._copied_revision = -1
        self._given_up: tuple[Project, int] | None = None
        self._timer = delayed(self, self.autosave)
        workspace.modified.connect(self._on_modified)
        workspace.project_closing.connect(self.hand_over)
        workspace.project_replaced.connect(self._on_replaced)
        if (application := QCoreApplication.instance()) is not None:
            application.aboutToQuit.connect(self.hand_over)
        _SAVERS.add(self)
        if workspace.project.unsaved:
            self._on_modified()
        self.look_for_copies()

    def save(
        self,
        path: Path,
        on_conflict: Callable[[], object] = lambda: None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Save in the background. A file that has changed on disk needs `overwrite`."""
        workspace, project = self._workspace, self._workspace.project
        frozen, revision, copy = project.snapshot(), project.revision, self._copy

        def write() -> list[str]:
            return project.save_snapshot(copy.with_pixels(frozen), path, overwrite=overwrite)

        def saved(unread: list[str]) -> None:
            self.saving -= 1
            project.mark_saved(revision)
            if workspace.project is project:
                self.path = path
                if not project.unsaved:
                    self._tend_copy(copy.discard)
                else:  # The copy must learn of the file as it is now.
                    self._copied_revision = -1
                    self._on_modified()
            if unread:
                lacking = f"{count(len(unread), 'image')} that cannot be read, such as {unread[0]}"
                workspace.report(f"Saved {path} without the pixels of {lacking}.", "warning")
            else:
                workspace.report(f"Saved {path}")
            self.changed.emit()

        def failed(message: str) -> None:
            self.saving -= 1
            error = future.exception()
            conflict = error.cause if isinstance(error, ChangedOnDiskError) else None
            workspace.report_error(conflict or message)
            self.changed.emit()
            if conflict and workspace.project is project:
                on_conflict()

        self.saving += 1
        future = self._writer.submit(write)
        workspace.background.run(future, future.result, saved, failed, owner=self)
        self.changed.emit()

    def wait(self) -> None:
        """Return once every save has ended. The window is redrawn meanwhile, and takes no input."""
        flags = QEventLoop.ProcessEventsFlag
        while self.saving:
            QCoreApplication.processEvents(flags.ExcludeUserInputEvents | flags.WaitForMoreEvents)

    def give_up(self) -> None:
        """Keep no recovery copy of the job as it now is, once it is replaced or closed."""
        self._given_up = self._workspace.project, self._workspace.project.revision

    def discard_given_up(self) -> None:
        """Delete the recovery copy, if the job was given up and has not changed since."""
        if self._given_up is not None:
            (project, revision), self._given_up = self._given_up, None
            if project.revision == revision:
                self._copied_revision = revision
                self._tend_copy(self._copy.discard)

    def open(self, path: Path) -> None:
        def opened(project: Project) -> None:
            self._workspace.set_project(project)
            self.path = path
            self.changed.emit()

        self._load(path, opened)

    def recover(self, copy: Copy) -> None:
        def opened(project: Project) -> None:
            self._workspace.set_project(Project.from_job(project.job, unsaved=True))
            if copy.file:
                self.path = Path(copy.file)
                self._workspace.project.seen[self.path] = copy.checksums
            # The copy stays, now as this job's own, until the user saves.
            self._copy = Autosaved(copy.claimed())
            self._tend_copy(copy.claimed().write_note)
            where = f"to {self.path.name}" if self.path else "as a project"
            self._workspace.report(f"The work is recovered. Save it {where} to keep it.")
            self.changed.emit()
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
        project = self._workspace.project
        job, revision = project.job, project.revision
        worth_keeping = job.images and (job.crowd.tasks or job.crowd.drafts or job.fused)
        if project.unsaved and worth_keeping and self._copied_revision != revision:
            self._copied_revision = revision
            self._tend_copy(partial(self._copy.write, project.snapshot(), self.path, project.seen))

    def hand_over(self) -> None:
        """Leave what is unsaved in a copy that the next napari, or this one, will offer."""
        self.autosave()
        self._tend_copy(self._copy.hand_over)

    def _load(self, path: Path, on_done: Callable[[Project], None]) -> None:
        self._workspace.report(f"Opening {path.name}…")
        future = self._writer.submit(Project.open, path)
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
        if not self._timer.isActive():
            pause = max(AUTOSAVE_SECONDS, REST_PER_SECOND_SAVING * self._copy.seconds)
            self._timer.start(round(pause * 1000))
        self.changed.emit()

    def _on_replaced(self) -> None:
        self.discard_given_up()
        self.path, self._copy, self._copied_revision = None, Autosaved(Copy.new()), -1
        if self._workspace.project.unsaved:
            self._on_modified()
        self.look_for_copies()
        self.changed.emit()


_SAVERS: WeakSet[ProjectSaver] = WeakSet()


@atexit.register
def _hand_over_all() -> None:
    """A script or a notebook may end without Qt ever quitting."""
    for saver in _SAVERS:
        saver.hand_over()
