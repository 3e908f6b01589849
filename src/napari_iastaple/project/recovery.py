"""Copies of unsaved work, which outlive a crash.

Each copy is an ordinary project file, with a small JSON note beside it that says what it holds and
which process is still writing it.
"""

import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import platformdirs
import psutil

from napari_iastaple.errors import InputError
from napari_iastaple.io.atomic import replacing
from napari_iastaple.model.grid import grid_of
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.project.storage.project_file import SUFFIX, Seen, save_project

PLAIN_COPIES_KEPT = 3
"""Copies with no handiwork in them can be fused again, so only the newest few are kept."""
_NAME_BYTES = 8


def recovery_folder() -> Path:
    default = platformdirs.user_state_path("napari-iastaple", appauthor=False) / "recovery"
    return Path(os.environ.get("IASTAPLE_RECOVERY_DIR") or default)


@dataclass(frozen=True)
class Copy:
    """One job's place in the recovery folder."""

    path: Path
    title: str = ""
    saved_at: float = 0
    handiwork: bool = False
    """It holds corrections, exclusions or other things that only the user can make again."""
    pid: int = 0
    started: float = 0
    """When the process `pid` started, since process ids are reused."""
    file: str = ""
    """The project file that the job came from or was last saved to, if any."""
    checksums: list[int] = field(default_factory=list, compare=False)
    """Those of `file` at that time, which tell whether somebody has saved it since."""

    @classmethod
    def new(cls) -> "Copy":
        return cls(recovery_folder() / f"{secrets.token_hex(_NAME_BYTES)}{SUFFIX}").claimed()

    def claimed(self) -> "Copy":
        return replace(self, pid=os.getpid(), started=psutil.Process().create_time())

    def write(self, job: Job) -> "Copy":
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        others = len(job.images) - 1
        copy = replace(
            self,
            title=job.images[0].image.name + (f" and {others} more" if others else ""),
            saved_at=time.time(),
            handiwork=_has_handiwork(job),
        )
        # The note comes first, so that no copy is ever without one.
        copy.write_note()
        save_project(job, self.path)
        return copy

    def write_note(self) -> None:
        note = {name: value for name, value in asdict(self).items() if name != "path"}
        with replacing(self.path.with_suffix(".json")) as draft:
            draft.write_text(json.dumps(note), encoding="utf-8")

    def hand_over(self) -> None:
        """Leave it to be offered for recovery, although this process goes on."""
        if self.path.exists():
            replace(self, pid=0).write_note()

    def discard(self) -> None:
        # A process that is killed while it writes leaves a draft whose name ends like the copy's.
        for path in self.path.parent.glob(f"*{self.path.stem}.*"):
            path.unlink(missing_ok=True)

    @property
    def in_use(self) -> bool:
        with suppress(psutil.Error):
            return bool(self.pid) and abs(psutil.Process(self.pid).create_time() - self.started) < 2
        return False


class Autosaved:
    """A job's recovery copy, as the writing thread last left it."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self.path = copy.path
        self.seconds = 0.0
        self._held: dict[str, ArrayImage] = {}
        self._scratch = Scratch()

    def with_pixels(self, job: Job) -> Job:
        """The job with copies of the fused images, whose files may be gone by a later save."""
        for work in job.images:
            image = work.image
            if (copy := self._held.get(image.name)) and (
                copy.on_slide != on_slide_of(image) or (copy.on_slide and copy.shape != image.shape)
            ):
                del self._held[image.name]  # The slide has other regions now.
            if work.result is None or image.name in self._held or isinstance(image, ArrayImage):
                continue
            with suppress(InputError):
                volume = len(image.shape) == 3
                held = ArrayImage(
                    image.name,
                    image.load(),
                    image.spacing,
                    volume,
                    grid_of(image),
                    on_slide=on_slide_of(image),
                )
                self._held[image.name] = self._scratch.stow(held) if job.images[1:] else held
        images = [replace(w, image=self._held.get(w.image.name, w.image)) for w in job.images]
        return replace(job, images=images)

    def write(self, job: Job, file: Path | None, seen: Seen) -> None:
        start = time.perf_counter()
        if file is not None:
            file = file.resolve()
            self._copy = replace(self._copy, file=str(file), checksums=seen.get(file, []))
        self._copy = self._copy.write(self.with_pixels(job))
        self.seconds = time.perf_counter() - start

    def hand_over(self) -> None:
        self._copy.hand_over()

    def discard(self) -> None:
        self._copy.discard()


def abandoned_copies() -> list[Copy]:
    """The copies that no running napari is writing: those with handiwork first, newest first."""
    copies = [copy for copy in _copies() if not copy.in_use]
    copies.sort(key=lambda copy: (not copy.handiwork, -copy.saved_at))
    whole = [copy for copy in copies if copy.path.exists()]
    kept = whole[: sum(copy.handiwork for copy in whole) + PLAIN_COPIES_KEPT]
    for copy in set(copies) - set(kept):
        copy.discard()
    return kept


def _copies() -> Iterator[Copy]:
    for note in recovery_folder().glob("[0-9a-f]" * 2 * _NAME_BYTES + ".json"):
        path = note.with_suffix(SUFFIX)
        try:
            yield Copy(path, **json.loads(note.read_text(encoding="utf-8")))
        except (OSError, TypeError, ValueError):
            if path.exists():
                yield Copy(path, "an image", path.stat().st_mtime, handiwork=True)


def _has_handiwork(job: Job) -> bool:
    excluded = job.exclusions.workers or job.exclusions.tasks
    # Outlines from a layer, unlike those from a file, may exist nowhere else.
    drawn_here = not all(map(os.path.exists, {task.source for task in job.crowd.tasks} - {""}))
    return bool(excluded) or drawn_here or any(map(_is_corrected, job.images))


def _is_corrected(work: ImageWork) -> bool:
    if work.accepted or work.erased is not None or work.tissue is not None:
        return True
    if work.result is None or work.cells is None:
        return False
    return not np.array_equal(work.result.cells, work.cells)
