"""Runs GIL-free numba kernels on a thread pool.

numba's own `parallel=True` aborts the process when napari's kernels run at the same moment under
the default threading layer. Work is cut into pieces that do not depend on the number of threads,
so neither does any result.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.event import Event, Listener, install_listener
from numba.extending import register_jitable

from napari_iastaple import __version__

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")
_Other = TypeVar("_Other")
_Function = TypeVar("_Function", bound=Callable[..., Any])

THREADS: ContextVar[int | None] = ContextVar("threads", default=None)
"""How many threads to use; all cores if None."""

COMPILING = "Compiling for this computer. It takes some seconds, and only the first time"

_CORES = os.cpu_count() or 1
_BAND_ROWS = 128


def kernel(function: _Function, fastmath: set[str] | bool = False) -> _Function:
    """Compile a function on first use, and keep the machine code between runs.

    numba notices changes only in a kernel's own file, so a kernel must use no kernel or constant
    of another file.
    """
    # The cache is filed by name. Some installers fix the files' dates, which would hide an upgrade.
    function.__qualname__ += f"_{__version__}".replace(".", "_")
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(_Function, njit(cache=True, **options)(function))
    except RuntimeError:
        # There is no folder to write to, so every process compiles for itself.
        return cast(_Function, njit(**options)(function))


def subroutine(function: _Function) -> _Function:
    """A function that only kernels call. It compiles faster, as it needs no way in from Python."""
    return register_jitable(error_model="numpy")(function)


class _Listener(Listener):
    def __init__(self, notify: Callable[[], object]) -> None:
        self._notify = notify

    def on_start(self, event: Event) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("napari_iastaple"):
            self._notify()

    on_end = on_start


def on_compiling(notify: Callable[[], object]) -> AbstractContextManager[object]:
    """Inside this context, any thread that compiles a kernel of ours calls `notify`."""
    return install_listener("numba:compile", _Listener(notify))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix=f"iastaple-{process}")


def each(function: Callable[[_Item], _Outcome], items: Sequence[_Item]) -> list[_Outcome]:
    """Like `map`, with the calling thread and the pool taking items in turn."""
    threads = min(THREADS.get() or _CORES, len(items))
    if threads < 2:
        return [function(item) for item in items]
    answers: list[Any] = [None] * len(items)
    tickets = count()

    def work() -> None:
        while (index := next(tickets)) < len(items):
            answers[index] = function(items[index])

    others = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for other in others:
            # One that never started has nothing left to do; waiting for it could deadlock.
            if not other.cancel():
                other.result()
    return answers


def both(first: Callable[[], _Outcome], second: Callable[[], _Other]) -> tuple[_Outcome, _Other]:
    """The answers of two independent stages, which run at the same time if there are threads."""
    stages: list[Callable[[], Any]] = [first, second]
    one, other = each(lambda stage: stage(), stages)
    return one, other


def in_pieces(
    function: Callable[..., _Outcome], length: int, *arguments: Any, size: int = _BAND_ROWS
) -> list[_Outcome]:
    """Call `function(start, stop, *arguments)` on consecutive pieces of `range(length)`."""
    return each(
        lambda start: function(start, min(start + size, length), *arguments),
        range(0, length, size),
    )
