"""Giving the main thread its turn at the interpreter lock without delay."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_SHORT_TURN = 1e-4
_lock = Lock()
_earlier: list[float] = []


@contextmanager
def short_turns() -> Iterator[None]:
    """For work on other threads, such as a compilation, that is mostly Python.

    Each of the hundreds of OpenGL calls in a repaint lets go of the lock, and by default waits
    5 ms to get it back.
    """
    with _lock:
        _earlier.append(sys.getswitchinterval())
        sys.setswitchinterval(_SHORT_TURN)
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_earlier.pop())
