"""Local changes to a mesh, and the small windows in which they are worked out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from napari_iastaple.model.arrays import Array, Labels, Mask, Window
from napari_iastaple.model.errors import IastapleError
from napari_iastaple.model.windows import box_of, box_of_points, corner, moved, spanning, widened

HIGHEST_ID = int(np.iinfo(np.int32).max)


class EditError(IastapleError):
    """A gesture cannot be carried out. The message says how to make one that can."""


@dataclass(frozen=True, eq=False)
class Patch:
    """What an edit makes of one window of the mesh."""

    window: Window
    labels: Labels

    def pixels(self, cells: Labels) -> tuple[tuple[Array, Array], Labels]:
        """The rows and columns at which it differs from `cells`, and its values there."""
        rows, columns = np.nonzero(cells[self.window] != self.labels)
        top, left = corner(self.window)
        return (rows + top, columns + left), self.labels[rows, columns]


def ids_in(labels: Array) -> set[int]:
    return set(np.unique(labels).tolist()) - {0}


def among(labels: Labels, ids: Collection[int]) -> Mask:
    return np.isin(labels, list(ids))


def grown(mask: Mask, *, diagonally: bool = False) -> Mask:
    """The mask and the pixels next to it. Much faster than a general dilation."""
    tall = mask.copy()
    tall[1:] |= mask[:-1]
    tall[:-1] |= mask[1:]
    source = tall.copy() if diagonally else mask
    tall[:, 1:] |= source[:, :-1]
    tall[:, :-1] |= source[:, 1:]
    return tall


def enclose(cells: Labels, ids: Collection[int], start: Window, margin: int = 3) -> Window:
    """Grow `start` until it holds the whole of each of these cells, which it must touch.

    Cells are connected, so this costs as much as the cells are large, whatever the image's size.
    """
    reach = 16
    while True:
        window = widened(start, reach, cells.shape)
        local = cells[window]
        rim = [
            edge
            for edge, inside in (
                (local[0], window[0].start > 0),
                (local[-1], window[0].stop < cells.shape[0]),
                (local[:, 0], window[1].start > 0),
                (local[:, -1], window[1].stop < cells.shape[1]),
            )
            if inside
        ]
        if not rim or not among(np.concatenate(rim), ids).any():
            break
        reach *= 2
    box = box_of(among(local, ids))
    return widened(spanning(start, moved(box, window)) if box else start, margin, cells.shape)


def locate(cells: Labels, cell: int, near: tuple[float, float]) -> Window | None:
    """The window around a cell, which is looked for outwards from a (row, column)."""
    start = box_of_points(np.clip([near], 0, np.subtract(cells.shape, 1)).astype(int))
    for reach in (16, 128, max(cells.shape)):
        window = widened(start, reach, cells.shape)
        found = np.argwhere(cells[window] == cell)
        if len(found):
            return enclose(cells, [cell], box_of_points(found + corner(window)))
    return None


def fresh_ids(*meshes: Labels, taken: Collection[int] = ()) -> Iterator[int]:
    """Ids that no cell has: those above the highest, and then the gaps, so that none wraps."""
    highest = max([*(int(mesh.max(initial=0)) for mesh in meshes), *taken])
    yield from range(highest + 1, HIGHEST_ID + 1)
    used = set(chain(taken, *map(ids_in, meshes)))
    yield from (cell for cell in count(1) if cell not in used and cell <= highest)
