"""Writing files so that a failure leaves the earlier ones whole."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_iastaple.errors import InputError, OptionError, Remedy

DRAFT_PREFIX = ".iastaple-draft-"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME_BYTES = 150


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        # Without this a power cut could leave the new name on an empty file.
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def drafting(
    folder: Path, *, replaces: Sequence[str] = (), last: str = "", new: bool = False
) -> Iterator[Path]:
    """Yield an empty folder, whose content moves into `folder` if the block succeeds.

    A failure before that leaves `folder` as it was, or absent.

    Parameters
    ----------
    replaces
        Files of `folder` to remove then, even if the draft has none of that name.
    last
        The file that vouches for the others. It is removed first, and arrives last.
    new
        Refuse a folder that holds anything.
    """
    if new and folder.exists() and (not folder.is_dir() or not _is_empty(folder)):
        raise InputError(
            f"{folder} already exists and is not an empty folder. Choose another name."
        )
    target = folder.resolve()
    made = [each for each in target.parents if not each.exists()]
    draft = (target if target.exists() else target.parent) / (DRAFT_PREFIX + secrets.token_hex(4))
    try:
        # Unlike `tempfile`'s private folders, this one inherits a shared drive's permissions.
        draft.mkdir(parents=True)
        yield draft
        if not target.exists():
            draft.rename(target)
            return
        for name in sorted(replaces, key=lambda name: name != last):
            (target / name).unlink(missing_ok=True)
        for entry in sorted(draft.rglob("*"), key=lambda entry: (entry.name == last, entry)):
            place = target / entry.relative_to(draft)
            if entry.is_dir():
                place.mkdir(exist_ok=True)
            else:
                entry.replace(place)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(folder)) from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        for parent in made:
            with suppress(OSError):
                parent.rmdir()


def _is_empty(folder: Path) -> bool:
    return all(entry.name.startswith(DRAFT_PREFIX) for entry in folder.iterdir())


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


def safe_name(text: str) -> str:
    """One file name, valid on every system, that resembles `text`. Two texts may share one."""
    name = re.sub(r"[^\w.+() -]", "_", text).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    name = name.lstrip(". -").rstrip(". ")
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name
