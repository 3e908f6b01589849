"""Work that reports its progress: driving it, passing its reports on, and a bar that shows them."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

_Report = TypeVar("_Report")
_Other = TypeVar("_Other")
_Outcome = TypeVar("_Outcome")


def finish(
    work: Generator[_Report, None, _Outcome], on_report: Callable[[_Report], object] | None = None
) -> _Outcome:
    """Drive some work to its end. An error that `on_report` raises ends it early."""
    with closing(work):
        while True:
            try:
                report = next(work)
            except StopIteration as end:
                return end.value
            if on_report is not None:
                on_report(report)


def relayed(
    work: Generator[_Report, None, _Outcome], change: Callable[[_Report], _Other]
) -> Generator[_Other, None, _Outcome]:
    """The same work, with each of its reports changed."""
    with closing(work):
        while True:
            try:
                report = next(work)
            except StopIteration as end:
                return end.value
            yield change(report)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes the current phase and the fraction done."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
    # tqdm hides itself when there is no terminal; a log then gets a line for each phase.
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:
        shown = ""

        def show(phase: str, fraction: float) -> None:
            nonlocal shown
            if not bar.disable:
                bar.n = min(fraction, 1.0)
                bar.set_description_str(phase)
            elif phase != shown:
                print(f"{fraction:4.0%} {phase}", file=sys.stderr)
            shown = phase

        yield show


def print_above_bar(line: str) -> None:
    from tqdm import tqdm

    tqdm.write(line, file=sys.stderr)
