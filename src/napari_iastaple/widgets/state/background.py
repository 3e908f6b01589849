"""Running functions off the main thread, and wording their errors for the dock."""

import logging
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from qtpy.compat import isalive
from qtpy.QtCore import QObject, Qt, Signal

from napari_iastaple.errors import IastapleError, InputError, OptionError, Remedy
from napari_iastaple.io.annotations.options import OPTIONS
from napari_iastaple.model.parameters import SETTINGS

DRAWN_HERE = "They were drawn on this image"
READING = "How to read the files"

_INSTRUCTIONS = {
    "drawn_on": f"go to that image and choose “{DRAWN_HERE}” in Data",
    "tiles": "open the manifest with the Tiles… button",
    "axes": "drop the file on napari's canvas, and you will be asked",
    **{
        name: f"set “{OPTIONS[name].metadata['title']}” to “{{}}” under “{READING}” in Data"
        for name in ("pattern", "mask_kind", "background", "ignore", "label", "pages")
    },
    "overwrite": "delete it first",
}


def _instruction(remedy: Remedy) -> str:
    setting = SETTINGS.get(remedy.option)
    if setting and (choice := setting.wording.get(str(remedy.value))):
        page = "Fuse, under Advanced" if setting.advanced else "Fuse"
        return f"set {setting.title or setting.label} to “{choice}” in {page}"
    otherwise = f"set “{remedy.option.replace('_', ' ')}”"
    return _INSTRUCTIONS.get(remedy.option, otherwise).format(remedy.value)


def explain(error: BaseException) -> str:
    """An error in the dock's words. The traceback of an unforeseen one goes to the log."""
    if isinstance(error, OptionError):
        return error.worded(_instruction)
    if isinstance(error, IastapleError):
        return str(error)
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
    if isinstance(error, MemoryError):
        return "The computer ran out of memory."
    logging.getLogger("napari_iastaple").error("Unexpected error", exc_info=error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error})."


T = TypeVar("T")


@dataclass(eq=False)
class _Request:
    key: Hashable
    function: Callable[[], Any]
    on_done: Callable[[Any], object] | None
    on_error: Callable[[str], object]
    owner: QObject
    on_question: Callable[[OptionError], object] | None


class Background(QObject):
    """Runs one function at a time for each key, and delivers only the latest one's value.

    napari's own workers share a pool with one thread for each core, so on a small computer a
    fusion and a compilation would keep every click waiting.
    """

    _returned = Signal(object, object)

    def __init__(self, report: Callable[[str], object]) -> None:
        super().__init__()
        self._report = report
        self._pool = ThreadPoolExecutor(16, thread_name_prefix="iastaple-background")
        self._running: set[Hashable] = set()
        self._latest: dict[Hashable, _Request] = {}
        self.held = False
        self._waiting: list[tuple[_Request, Future[Any]]] = []
        self._returned.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def idle(self) -> bool:
        return not self._running

    def run(
        self,
        key: Hashable,
        function: Callable[[], T],
        on_done: Callable[[T], object] | None = None,
        on_error: Callable[[str], object] | None = None,
        owner: QObject | None = None,
        on_question: Callable[[OptionError], object] | None = None,
    ) -> None:
        """Call `function` on a thread, then one of the callbacks on the main thread.

        None is called once `owner` is deleted. By default an error goes to the message line.
        One that an option would settle goes to `on_question`, if that is given.
        """
        on_error = on_error or self._report
        request = _Request(key, function, on_done, on_error, owner or self, on_question)
        self._latest[key] = request
        if key not in self._running:
            self._start(request)

    def awaits(self, key: Hashable) -> bool:
        return key in self._latest

    def cancel(self, key: Hashable) -> None:
        """Forget a request. A function that has started runs to its end, unheard."""
        self._latest.pop(key, None)

    def hold(self, held: bool) -> None:
        """While it is held, the functions go on, and their callbacks wait."""
        self.held = held
        while self._waiting and not held:
            self._returned.emit(*self._waiting.pop(0))

    def _start(self, request: _Request) -> None:
        self._running.add(request.key)
        future = self._pool.submit(request.function)
        future.add_done_callback(lambda done: self._announce(request, done))

    def _announce(self, request: _Request, future: Future[Any]) -> None:
        if isalive(self):  # Qt may have shut down meanwhile.
            self._returned.emit(request, future)

    def _deliver(self, request: _Request, future: Future[Any]) -> None:
        if self.held:
            self._waiting.append((request, future))
            return
        self._running.discard(request.key)
        latest = self._latest.get(request.key)
        if latest is not request:
            if latest is not None:
                self._start(latest)
            return
        del self._latest[request.key]
        if not isalive(request.owner):
            return
        error = future.exception()
        if isinstance(error, OptionError) and request.on_question:
            request.on_question(error)
        elif error is not None:
            request.on_error(explain(error))
        elif request.on_done is not None:
            try:
                request.on_done(future.result())
            except InputError as refusal:  # The project may not take what was read.
                request.on_error(explain(refusal))
