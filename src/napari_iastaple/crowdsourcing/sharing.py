"""Shares the work out among workers who are known by name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from napari_iastaple.crowdsourcing.ledger import Ledger, Request, Round
from napari_iastaple.errors import InputError
from napari_iastaple.io.names import nfc
from napari_iastaple.io.tables import tidy_name

SECONDS_A_CELL = 10
"""An assumption, not a measurement."""


def as_names(given: str | Iterable[str], what: str) -> tuple[str, ...]:
    """The names in a list, or in a text with commas between them."""
    listed = given.split(",") if isinstance(given, str) else given
    names = tuple(filter(None, (nfc(tidy_name(name)) for name in listed)))
    for name, times in Counter(name.casefold() for name in names).items():
        if times > 1:
            raise InputError(f"Two {what} are called {name}. Give each a name of its own.")
    return names


def share_out(
    ledgers: Sequence[Ledger], planned: Sequence[Round | str], people: Sequence[str]
) -> list[Round | str]:
    """Each image's round with a worker for each request: the least busy who is new to its place.

    Nobody gets a whole tile twice. Single cells that everybody has seen get a second look.
    """
    rounds = {at: each for at, each in enumerate(planned) if isinstance(each, Round)}
    given = {at: list(ledgers[at].requests) for at in rounds}
    waiting = [(at, request) for at, each in rounds.items() for request in each.requests]
    load, rng = dict.fromkeys(people, 0), np.random.default_rng(0)
    for at, request in sorted(waiting, key=lambda each: -each[1].cells):
        seen = Counter(earlier.worker for earlier in given[at] if _repeats(request, earlier))
        # Ties go by lot, so that each worker can be compared with all of the others.
        free = [people[i] for i in rng.permutation(len(people))]
        free = [name for name in free if not (request.core and seen[name])]
        if free:
            worker = min(free, key=lambda name: (seen[name], load[name]))
            load[worker] += request.cells
            given[at].append(replace(request, worker=worker))
    shared = list(planned)
    for at, each in rounds.items():
        requests = sorted(given[at][len(ledgers[at].requests) :], key=lambda r: r.name)
        shared[at] = replace(each, requests=tuple(requests)) if requests else _NOBODY_LEFT
    return shared


_NOBODY_LEFT = (
    "Some places lack answers, but every worker has been given them already. Wait for their "
    "answers, or name a further worker."
)


def _repeats(request: Request, earlier: Request) -> bool:
    if not request.marks:
        return request.box == earlier.box
    if earlier.core is None:
        return not set(request.marks).isdisjoint(earlier.marks)
    left, top, width, height = earlier.core
    return any(0 <= x - left < width and 0 <= y - top < height for x, y in request.marks)


def minutes_for(requests: Iterable[Request]) -> int:
    """About how long these requests take."""
    return ceil(sum(request.cells for request in requests) * SECONDS_A_CELL / 60)
