"""What the review offers in place of a suspect cell: the few likeliest corrections."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from napari_iastaple.editing.candidates import (
    Candidate,
    Place,
    WorkerOutline,
    best_iou,
    candidates_for,
)
from napari_iastaple.editing.patches import (
    SAME_IOU,
    EditError,
    Patch,
    among,
    dilated,
    enclose,
    ids_in,
    locate,
    pixel_mask,
    window_around,
)
from napari_iastaple.editing.queue import NEGLIGIBLE, SUSPECT_CLASS, QueueEntry
from napari_iastaple.editing.splitting import Evidence
from napari_iastaple.geometry.outlines import pack, starts_of
from napari_iastaple.geometry.runs import decode
from napari_iastaple.model.arrays import Array, Labels, Mask, Window, box_of, corner, moved, widened
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.result import (
    JOINED_BY_SOME,
    SPLIT_BY_SOME,
    TIME_REASONS,
    UNLIKE_OUTLINED,
    Result,
)

MOST_OFFERED = 3
LEAST_CHANCE = 0.05
"""An alternative is worth a look if, were the cell wrong, it would mend it at least this often."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """A correction that the review offers.

    Attributes
    ----------
    patch
        The cells that it changes, whole, with a margin of three pixels.
    title
        Such as "Two cells".
    workers
        Who drew it so. Empty if only the fusion proposes it.
    fix
        "merge", "split", "delete", "redraw", "add" or "class".
    before
        The patch's window as it was when this was worked out.
    class_name
        The class that it gives the cell, whose shape then stays.
    """

    patch: Patch
    title: str
    workers: tuple[str, ...]
    fix: str
    before: Labels = field(repr=False)
    class_name: str = ""

    def onto(self, cells: Labels, fresh: Iterator[int]) -> Patch:
        """The same change to the cells as they are now, which other edits may have changed."""
        window, before, after = self.patch.window, self.before, self.patch.labels
        now, changed = cells[window], before != after
        old = ids_in(before[changed]) | (ids_in(after[changed]) & ids_in(before))
        area = dilated(changed | among(before, old))
        if (now != before)[area].any():
            raise EditError("The cells there have changed since this was offered.")
        labels = np.where(changed, after, now)
        for cell in sorted(ids_in(after) - ids_in(before)):
            labels[after == cell] = next(fresh)
        return Patch(window, labels)


class WorkerOutlines:
    """The outlines of a crowd that lies on the image, to look up by place.

    In a volume only the painted ones count, since a polygon shows no more than one slice.
    """

    def __init__(self, crowd: Crowd, result: Result) -> None:
        ndim = result.cells.ndim
        owners = [task for task in crowd.tasks for _ in task.outlines]
        if ndim == 2:
            starts, spans = pack(crowd, result.cells.shape).spans
            runs = np.split(spans, starts[1:-1])[: len(owners)]
        else:
            outlines = (each for task in crowd.tasks for each in task.outlines)
            runs = [np.zeros((0, 4)) if each.runs is None else each.runs for each in outlines]
        self._tasks = [task for task, own in zip(owners, runs, strict=True) if len(own)]
        self._runs = [own for own in runs if len(own)]
        every = np.concatenate([np.zeros((0, ndim + 1), np.int32), *self._runs])
        firsts = starts_of([*map(len, self._runs)])[:-1]
        self._lowest = np.minimum.reduceat(every[:, :-1], firsts)
        self._beyond = np.maximum.reduceat(np.c_[every[:, :-2] + 1, every[:, -1]], firsts)
        tasks = result.tasks.reindex(columns=["worker", "task", "cells_matched"]).dropna()
        self._trust = {(worker, task): share for worker, task, share in tasks.itertuples(False)}

    def touching(self, box: Window) -> Array:
        """The indices of the outlines whose boxes meet a box."""
        stops = [side.stop for side in box]
        return np.flatnonzero(((self._lowest < stops) & (self._beyond > corner(box))).all(axis=1))

    def within(self, index: int, window: Window) -> WorkerOutline | None:
        """An outline as a mask of a window, unless it mostly lies beyond that."""
        own, start = decode(self._runs[index])
        pixels = np.argwhere(own) + start
        pixels = pixels[((pixels >= corner(window)) & (pixels < [s.stop for s in window])).all(1)]
        if len(pixels) <= 0.8 * own.sum():
            return None
        task = self._tasks[index]
        return WorkerOutline(
            task.worker, pixel_mask(pixels, window), self._trust.get(task.key, 0.5)
        )


def surroundings(cells: Labels, entry: QueueEntry, result: Result) -> Window | None:
    """A window that holds the entry's cell and its neighbours whole, or None if it is gone."""
    box = locate(cells, entry.cell)
    if box is None:
        return None
    near = widened(box, round(result.model.cell_width / 4), cells.shape)
    return enclose(cells, ids_in(cells[near]), near, margin=4)


def place_of(
    before: Labels, window: Window, entry: QueueEntry, evidence: Evidence, outlines: WorkerOutlines
) -> tuple[Place, Array]:
    """The place that a window of the cells shows, and the id behind each of its numbers."""
    cell, ids = entry.cell, np.union1d([0], before).astype(np.int32)
    labels = np.searchsorted(ids, before).astype(np.int32)
    number = {each: at for at, each in enumerate(ids.tolist())}
    a, b, real = (evidence.result.walls[name].to_numpy() for name in ("a", "b", "probability"))
    own = (a == cell) | (b == cell)
    others = zip(np.where(a == cell, b, a)[own].tolist(), real[own].tolist(), strict=True)
    walls = {number[other]: chance for other, chance in others if other in number}
    box = moved(box_of(before == cell) or window, window)
    drawn = [each for at in outlines.touching(box) if (each := outlines.within(at, window))]
    return Place(labels, number[cell], evidence.within(window), drawn, walls, entry.fix), ids


def offer(
    before: Labels,
    window: Window,
    entry: QueueEntry,
    evidence: Evidence,
    outlines: WorkerOutlines,
    spare_ids: list[int],
) -> list[Alternative]:
    """The alternatives to an entry's cell, best first. `before` is a copy of its surroundings."""
    place, ids = place_of(before, window, entry, evidence, outlines)
    if entry.reason == SUSPECT_CLASS:
        return _other_classes(place, before, window, entry.cell)
    offered: list[Alternative] = []
    # Candidates are weighed as if the cell were wrong, so even a sound cell has several.
    most = MOST_OFFERED if entry.suspicion >= NEGLIGIBLE else 1
    for candidate in _worth_a_look(place)[:most]:
        added = np.cumsum(np.bincount(candidate.labels.ravel())[len(ids) :] > 0)
        renumber = np.r_[ids, np.take(spare_ids, added - 1)].astype(np.int32)
        box = window_around(candidate.area)
        patch = Patch(moved(box, window), renumber[candidate.labels[box]])
        offered.append(
            Alternative(patch, _title(candidate), candidate.workers, candidate.fix, before[box])
        )
    return offered


def _worth_a_look(place: Place) -> list[Candidate]:
    """The best of each group of like candidates, if the group has a fair chance. Best first."""
    candidates = [each for each in candidates_for(place) if not _alike(each.labels, place.labels)]
    candidates.sort(key=lambda candidate: -candidate.score)
    chances: dict[Candidate, float] = defaultdict(float)
    own = softmax([each.score for each in candidates]) if candidates else ()
    for candidate, chance in zip(candidates, own, strict=True):
        like = (each for each in chances if _alike(candidate.labels, each.labels))
        chances[next(like, candidate)] += chance
    kept: list[Candidate] = []
    for candidate, chance in chances.items():
        # A second guess at the same fix, which nobody drew, seldom mends what the first does not.
        is_news = candidate.workers or all(each.fix != candidate.fix for each in kept)
        if is_news and chance >= LEAST_CHANCE:
            kept.append(candidate)
    return kept


def _other_classes(place: Place, before: Labels, window: Window, cell: int) -> list[Alternative]:
    """The other classes that workers gave the cell, commonest first; all, if they gave none."""
    result = place.evidence.result
    own, votes = result.cell_table.set_index("cell").loc[cell, ["class", "class_votes"]]
    others = [name for name in result.class_names if name != own]
    rank = {name: f"; {votes}".find(f"; {name}: ") for name in others}
    names = sorted((name for name in others if rank[name] >= 0), key=rank.__getitem__) or others
    box = window_around(place.inside)
    patch = Patch(moved(box, window), before[box])
    return [
        Alternative(patch, name, (), "class", before[box], name) for name in names[:MOST_OFFERED]
    ]


def addition(before: Labels, window: Window, mask: Mask, cell: int) -> list[Alternative]:
    """The offer to add a missing object, unless other cells have taken most of its place."""
    free = mask & (before == 0)
    if 2 * free.sum() <= mask.sum():
        return []
    patch = Patch(window, np.where(free, np.int32(cell), before))
    return [Alternative(patch, "Add it", (), "add", before)]


def _title(candidate: Candidate) -> str:
    split = "Three cells" if candidate.added_cells > 1 else "Two cells"
    merge = "Three as one" if candidate.added_cells < -1 else "One cell"
    return {"delete": "No cell", "merge": merge, "split": split}.get(candidate.fix, "Other outline")


def _alike(first: Labels, second: Labels) -> bool:
    """Whether each changed cell of either has a partner in the other."""
    changed = first != second
    for ours, theirs in ((first, second), (second, first)):
        areas = np.bincount(theirs.ravel())
        if any(best_iou(theirs, areas, ours == cell) < SAME_IOU for cell in ids_in(ours[changed])):
            return False
    return True


_BY_WORKERS = {
    "split": SPLIT_BY_SOME,
    "merge": JOINED_BY_SOME,
    "redraw": "Workers disagree: some outlined it otherwise.",
}
_BY_FUSION = {
    "split": "It may be more than one cell.",
    "merge": "It may be part of a neighbour.",
    "delete": "It may not be a cell.",
    "redraw": "Its outline may be misplaced.",
}


def reason_for(entry: QueueEntry, offered: list[Alternative]) -> str:
    """Why the cell is suspect, in words that agree with the first alternative."""
    implied = next((fix for fix, words in _BY_WORKERS.items() if words == entry.reason), entry.fix)
    stands_alone = entry.reason in (SUSPECT_CLASS, UNLIKE_OUTLINED, *TIME_REASONS)
    if not offered or stands_alone or implied in ("", offered[0].fix):
        return entry.reason
    first = offered[0]
    return (_BY_FUSION | _BY_WORKERS if first.workers else _BY_FUSION)[first.fix]
