"""The tracks of a job's movies, and the links that the user has mended."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from numbers import Integral

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, NotFusedError
from napari_iastaple.geometry.labels import most_overlapped
from napari_iastaple.io.images.sources import movies_in
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.tracking.cache import Frame, LinkCache
from napari_iastaple.tracking.tracks import track_table

_Step = tuple[int, dict[int, int]]
"""An image's index, and the `links` to give it."""


def job_tracks(job: Job, cache: LinkCache) -> pd.DataFrame:
    """See `Project.tracks`."""
    frames = [
        (work.image.name, partial(_cells, work), work.links) if work.result else None
        for work in job.images
    ]
    return movie_tracks(movies_in([work.image for work in job.images]), frames, cache)


def movie_tracks(
    movies: Iterable[range], frames: Sequence[Frame | None], cache: LinkCache
) -> pd.DataFrame:
    """One table for movies that are ranges of `frames`. A frame that is None ends every track."""
    tables, last = [track_table(()).assign(image="")], 0
    for movie in movies:
        for _, indices in groupby(movie, lambda at: frames[at] is None):
            if not (run := {at: frame for at in indices if (frame := frames[at])}):
                continue
            table = track_table(cache.link_frames(run.values()))
            table["image"] = np.array([name for name, *_ in run.values()], object)[table["frame"]]
            table["frame"] += min(run) - movie.start
            table["track"] += last
            table["parent"] += last * (table["parent"] > 0)
            last = int(table["track"].to_numpy().max(initial=last))
            tables.append(table)
    joined = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    return joined[["image", "frame", "cell", "track", "parent"]]


def linked_ids(job: Job, index: int) -> set[int]:
    """The ids in an image that mended links name, whether or not those cells are still there."""
    following = job.images[index + 1 : index + 2]
    return set(job.images[index].links).union(*(work.links.values() for work in following))


def _cells(work: ImageWork) -> Labels:
    if work.result is None:
        raise NotFusedError(f"{work.image.name} has not been fused yet.")
    return work.result.cells if work.cells is None else work.cells


class LinkEditor:
    """Changes `ImageWork.links`, with undo. Each method tells whether anything changed."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._undo: list[_Step] = []
        self._redo: list[_Step] = []

    def set(self, index: int, cell: int, origin: int | None) -> bool:
        works = self._job.images
        work, movies = works[index], movies_in([each.image for each in works])
        if not any(index in movie[1:] for movie in movies):
            raise InputError(f"{work.image.name} has no frame before it in a movie.")
        _check_cell(work, cell)
        links = {own: source for own, source in work.links.items() if own != cell}
        if origin not in (0, None):
            _check_cell(before := works[index - 1], origin)
            daughters = [own for own, source in links.items() if source == origin]
            if len(there := [own for own in daughters if own in _cells(work)]) > 1:
                raise InputError(
                    f"Cell {origin} of {before.image.name} has two daughters already, cells "
                    f"{there[0]} and {there[1]}. Unlink one of them first."
                )
            # Or undoing the edit that removed a daughter could bring back a third.
            links = {own: links[own] for own in links if own in there or own not in daughters}
        if origin is not None:
            links[int(cell)] = int(origin)
        if links == work.links:
            return False
        self._redo.clear()
        return self._take([(index, links)], self._undo)

    def undo(self) -> bool:
        return self._take(self._undo, self._redo)

    def redo(self) -> bool:
        return self._take(self._redo, self._undo)

    def _take(self, steps: list[_Step], inverses: list[_Step]) -> bool:
        if not steps:
            return False
        index, links = steps.pop()
        work = self._job.images[index]
        inverses.append((index, work.links))
        work.links = links
        return True


def _check_cell(work: ImageWork, cell: object) -> None:
    if not isinstance(cell, Integral) or not cell or cell not in _cells(work):
        raise InputError(f"There is no cell {cell} in {work.image.name}.")


def carry_links(works: Sequence[ImageWork], earlier: Iterable[tuple[int, ImageWork]]) -> None:
    """Give mended links the ids of a new fusion. `earlier` has the cells that it replaced.

    A cell lives on as the one that it overlaps most, if that overlaps it most in turn.
    """
    for index, old in earlier:
        work, following = works[index], works[index + 1 : index + 2]
        if old.cells is None or not any(each.links for each in (work, *following)):
            continue
        back = most_overlapped(_cells(work), old.cells)
        pairs = most_overlapped(old.cells, _cells(work)).items()
        new = {0: 0} | {was: now for was, now in pairs if back[now] == was}
        work.links = {new[cell]: origin for cell, origin in work.links.items() if cell in new}
        for each in following:
            each.links = {cell: new[origin] for cell, origin in each.links.items() if origin in new}
