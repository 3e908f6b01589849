"""Writing files so that a failure, a kill or a second writer leaves the earlier ones whole.

Drafts lie in or beside the place that they are for, and never in one of `tempfile`'s private
folders, so they inherit that place's permissions. Each is written under a lock, which the system
frees when a process dies. So whoever holds the lock may clear away what an earlier writer left.
"""

import errno
import json
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_iastaple.errors import InputError, OptionError, Remedy

UNFINISHED = ".iastaple-unfinished"
"""The subfolder in which new files wait until all are complete. `claiming` clears it away."""
_LOCK, _REPLACED = ".iastaple-lock", ".iastaple-replaced"
_MOVES = ".iastaple-moves.json"
_WAIT_SECONDS = 60
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME_BYTES = 150
_held: set[tuple[int, Path]] = set()
"""The locks of this process, each with the thread that holds it."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    path = Path(path)
    with reserving(path) as temporary:
        yield temporary
        _flush(temporary)
        temporary.replace(path)


@contextmanager
def reserving(path: Path, wait: float = _WAIT_SECONDS) -> Iterator[Path]:
    """Be the only writer of `path`, and yield an unused path beside it for a draft."""
    draft, lock = (path.with_name(f"{prefix}-{path.name}") for prefix in (".partial", _LOCK))
    with _named(path, draft, lock), _locked(lock, path, wait):
        remove(draft)
        try:
            yield draft
        finally:
            remove(draft)


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Be the only writer in `folder`, or refuse. What a killed writer left half done is undone."""
    check_outputs([folder / _LOCK], overwrite=True)
    hidden = (folder / name for name in (_LOCK, _REPLACED, UNFINISHED))
    with _named(folder, *hidden), _locked(folder / _LOCK, folder, 0):
        _roll_back(folder)
        try:
            yield
        finally:
            _roll_back(folder)


def recover(folder: Path) -> None:
    """Before reading a folder, bring its files back if a writer was killed while replacing them."""
    if (folder / _MOVES).exists():
        with claiming(folder):
            pass


@contextmanager
def drafting(
    folder: Path,
    *,
    replaces: Sequence[str] = (),
    last: str = "",
    new: bool = False,
    overwrite: bool = True,
) -> Iterator[Path]:
    """Yield an empty folder, whose content moves into `folder` if the block succeeds.

    A failure leaves `folder` as it was, or absent.

    Parameters
    ----------
    replaces, last
        See `move_in`.
    new
        Refuse a folder that holds anything.
    overwrite
        Whether the draft may replace files, such as those that another run wrote meanwhile.
    """
    if not folder.exists():
        with reserving(folder, wait=0) as draft:
            draft.mkdir()
            yield draft
            if folder.exists():
                raise InputError(f"Another run has made {folder} meanwhile. Choose another name.")
            draft.rename(folder)
        return
    with claiming(folder):
        if new and any(entry.name != _LOCK for entry in folder.iterdir()):
            raise InputError(
                f"{folder} already exists and is not an empty folder. Choose another name."
            )
        draft = folder / UNFINISHED
        draft.mkdir()
        yield draft
        check_outputs((folder / name for name in _arrivals(draft, folder)), overwrite=overwrite)
        move_in(draft, replaces=replaces, last=last)


def move_in(draft: Path, *, replaces: Sequence[str] = (), last: str = "") -> None:
    """Move all that a draft holds into the folder above it, or else nothing.

    The caller is `claiming` that folder. Earlier files are set aside before any new one arrives,
    so the two never mix. The moves are listed on disk first, so that they can be undone.

    Parameters
    ----------
    replaces
        Files of the folder to remove, even if the draft has none of that name.
    last
        The file that vouches for the others. It leaves first, and arrives last.
    """
    folder = draft.parent
    arriving = sorted(_arrivals(draft, folder), key=lambda name: (name == last, name))
    leaving = [name for name in {*arriving, *replaces} if (folder / name).is_file()]
    leaving.sort(key=lambda name: (name != last, name))
    moves = [(name, f"{_REPLACED}/{number}") for number, name in enumerate(leaving)]
    moves += [(f"{draft.name}/{name}", name) for name in arriving]
    if leaving:
        for file in filter(Path.is_file, draft.rglob("*")):
            _flush(file)
    (folder / _REPLACED).mkdir()
    (folder / _REPLACED / _MOVES).write_text(json.dumps(moves), encoding="utf-8")
    _flush(folder / _REPLACED / _MOVES)
    (folder / _REPLACED / _MOVES).replace(folder / _MOVES)
    for source, target in moves:
        (folder / source).replace(folder / target)
    (folder / _MOVES).unlink()
    remove(folder / _REPLACED)
    remove(draft)


def _arrivals(draft: Path, folder: Path) -> Iterator[str]:
    """The draft's files, and those of its subfolders that are new and can move in one piece."""
    for entry in draft.iterdir():
        if entry.is_dir() and (folder / entry.name).is_dir():
            yield from (f"{entry.name}/{name}" for name in _arrivals(entry, folder / entry.name))
        else:
            yield entry.name


def _roll_back(folder: Path) -> None:
    """Undo an unfinished `move_in`, and remove its remains. This too may be cut short."""
    if (folder / _MOVES).exists():
        for source, target in reversed(_read_moves(folder)):
            if os.path.lexists(target) and not os.path.lexists(source):
                source.parent.mkdir(parents=True, exist_ok=True)
                target.replace(source)
        (folder / _MOVES).unlink()
    remove(folder / _REPLACED)
    remove(folder / UNFINISHED)


def _read_moves(folder: Path) -> list[tuple[Path, Path]]:
    with suppress(ValueError, TypeError, RecursionError):
        moves = [(folder / a, folder / b) for a, b in json.loads((folder / _MOVES).read_bytes())]
        inside = folder.resolve()
        places = (path.parent.resolve() for move in moves for path in move)
        if all(place.is_relative_to(inside) for place in places):
            return moves
    raise InputError(
        f"A run was cut short in {folder}, and its list {_MOVES} cannot be used to undo that. "
        "Choose another folder."
    )


@contextmanager
def _locked(file: Path, guarded: Path, wait: float) -> Iterator[None]:
    """Hold a lock, which this thread may hold already. It leaves no file or empty folder behind."""
    from filelock import FileLock, Timeout

    key = threading.get_ident(), file.resolve()
    if key in _held:
        yield
        return
    made = [each for each in file.absolute().parents if not each.exists()]
    try:
        # A colleague must be able to take over the lock of a run that was killed.
        lock = FileLock(file, mode=0o666).acquire(timeout=wait).lock
    except Timeout:
        raise InputError(
            f"Another run is writing to {guarded}. Wait for it to end, or choose another place."
        ) from None
    try:
        _held.add(key)
        yield
    finally:
        _held.discard(key)
        # Windows cannot remove an open file, and there the release removes it.
        with suppress(OSError):
            file.unlink()
        lock.release()
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _named(path: Path, *hidden: Path) -> Iterator[None]:
    """Have errors name the user's path, in place of a hidden one or none."""
    try:
        yield
    except OSError as error:
        name = error.filename
        if re.fullmatch(r"\d+ requested and \d+ written", str(error)):  # NumPy's words
            cause = "The disk is full, or a quota or a limit on the size of files is reached"
            raise OSError(errno.ENOSPC, cause, str(path)) from error
        if error.errno and (name is None or any(map(Path(str(name)).is_relative_to, hidden))):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _flush(path: Path) -> None:
    """Without this a power cut could leave the new name on an empty file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_outputs(
    outputs: Iterable[Path],
    *,
    overwrite: bool,
    inputs: Iterable[Path] = (),
    why: str = "already exists",
) -> None:
    """Refuse, before any work is done, to write files that would cost the user something.

    Parameters
    ----------
    outputs
        The files that will be written or removed.
    overwrite
        Whether they may exist. Even so, none may be a folder or an input.
    inputs
        The files that are read.
    why
        What to say of an existing file, after its name.
    """
    outputs = list(outputs)
    for folder in dict.fromkeys(path.parent for path in outputs):
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"Nothing can be written in {folder}, because {nearest} is a file.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"Nothing can be written in {folder}: {nearest} is read-only.")
    present = [path for path in outputs if path.exists()]
    read = {_identity(path) for path in inputs if path.exists()} if present else set()
    for path in present:
        if _identity(path) in read:
            raise InputError(f"The output would replace the input {path}. Choose another place.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go. Choose another place.")
    if present and not overwrite:
        raise OptionError(f"{present[0]} {why}.", Remedy("To replace it,", "overwrite"))


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file, whatever its links and its letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def safe_name(text: str, keep: str = "") -> str:
    """One file name, valid on every system, that resembles `text`. Two texts may share one."""
    name = re.sub(rf"[^\w.+() {re.escape(keep)}-]", "_", text)
    name = name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    name = name.lstrip(". -").rstrip(". ")
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name
