"""Writing files so that a failure leaves the earlier ones whole."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def safe_name(text: str) -> str:
    """One file name, valid on every system, that resembles `text`. Two texts may share one."""
    name = re.sub(r"[^\w.+() -]", "_", text).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    name = name.lstrip(". -").rstrip(". ")
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name
