"""Keeps the links of each pair of frames, so that a correction relinks only the two beside it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from hashlib import sha1

import numpy as np

from napari_iastaple.model.arrays import Labels
from napari_iastaple.tracking.linking import Cells, link
from napari_iastaple.tracking.tracks import Links

Frame = tuple[str, Callable[[], Labels], Mapping[int, int]]
"""A name, what gives the cells, and the user's word on where some of them come from."""


class LinkCache:
    """It goes by the cells' content, so nobody need tell it of a change. Any thread may use it."""

    def __init__(self) -> None:
        self._links: dict[str, tuple[object, Links]] = {}
        self._lock = threading.Lock()

    def link_frames(self, frames: Iterable[Frame]) -> Iterator[Links]:
        """It holds only two frames at a time."""
        before, earlier = None, b""
        for name, load, fixed in frames:
            # The user may be painting in the original.
            labels = load().copy()
            after, digest = cache(partial(Cells.of, labels)), sha1(labels.data).digest()
            key = earlier, digest, dict(fixed)
            with self._lock:
                if name not in self._links or self._links[name][0] != key:
                    self._links[name] = key, _linked(before, after(), fixed)
                links = self._links[name][1]
            yield links
            before, earlier = after, digest


def _linked(before: Callable[[], Cells] | None, after: Cells, fixed: Mapping[int, int]) -> Links:
    if before is None:
        return after.ids, np.zeros_like(after.ids)
    # A link whose origin an edit has removed waits for the edit to be undone.
    there = {0, *before().ids.tolist()}
    return after.ids, link(before(), after, {c: o for c, o in fixed.items() if o in there})
