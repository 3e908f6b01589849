"""Hearing when numba compiles a kernel that is not in its cache."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core.event import Event, Listener, install_listener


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
