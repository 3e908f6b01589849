"""How much memory this process may use: the computer's, or less under a cgroup or `ulimit`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from pathlib import Path

import psutil

from napari_iastaple.errors import LimitError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_RESERVED = 500_000_000
"""Address space that threads and compiled kernels take, and hardly use."""
_BAND_PIXELS = 2**22


def memory_limit() -> tuple[int, str]:
    """The lowest limit in bytes, and the words that say whose it is."""
    installed = psutil.virtual_memory().total, "this computer has"
    groups = ((limit, "this job or container is limited to") for limit in _cgroup_limits())
    shell = ((limit, "the limit set with ulimit leaves") for limit in _ulimits())
    return min([installed, *groups, *shell])


def require_memory(needed: int, purpose: str, advice: str = "") -> None:
    """Refuse what would not fit. `purpose` begins the message, as in "Opening a.tif"."""
    limit, whose = memory_limit()
    if needed > 0.9 * limit:
        raise LimitError(
            f"{purpose} needs about {needed / 1e9:.1f} GB of memory, and {whose} "
            f"{limit / 1e9:.1f} GB. {advice}".rstrip()
        )


def bands(shape: tuple[int, ...]) -> list[slice]:
    """An array's rows, so few at a time that copies of them take little memory."""
    rows = max(_BAND_PIXELS // max(prod(shape[1:]), 1), 1)
    return [slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows)]


def _cgroup_limits() -> Iterator[int]:
    """Of this process's group and all above it, in version 1 or 2."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                # With no limit, the file is missing or says "max".
                with suppress(OSError, ValueError):
                    yield int((_GROUPS / controllers / folder / name).read_text())


def _ulimits() -> Iterator[int]:
    if sys.platform != "linux":
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit = process.rlimit(kind)[0]
        if limit != psutil.RLIM_INFINITY:
            # These limits count what is merely reserved too.
            yield max(limit - (taken - used.rss) - _RESERVED, 0)
