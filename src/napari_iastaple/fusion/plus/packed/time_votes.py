"""The votes of a movie's neighbouring frames on walls.

Cells divide, but do not join. So a wall in the past speaks for one now, and its lack in the future
speaks against one. The other two votes could be explained by a division, and count only as far as
the other side of time bears them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.packed.boundary_votes import Voters
from napari_iastaple.fusion.plus.packed.fragments import Graph
from napari_iastaple.fusion.transfer import resized_labels
from napari_iastaple.fusion.witnesses import Witness
from napari_iastaple.geometry.labels import areas, overlaps, part_cells
from napari_iastaple.geometry.outlines import Cover
from napari_iastaple.model.arrays import Array, Labels, Mask


@dataclass(frozen=True, eq=False)
class TimeVotes:
    """The witnesses' cells, as outlines over the fragments."""

    voters: Voters
    say: Array
    """(outlines, 2): each one's log odds, in the first column if it is of the past."""

    @classmethod
    def of(cls, witnesses: Sequence[Witness], fragments: Labels, cell_width: float) -> "TimeVotes":
        rows, first = [], 0
        for witness in witnesses:
            cell, fragment, pixels = overlaps(
                resized_labels(witness.cells, fragments.shape), fragments
            )
            heard = (witness.say[cell] > 0) & (fragment > 0)
            rows.append(np.array([first + cell, fragment, pixels], np.int32)[:, heard])
            first += len(witness.say)
        cover = Cover(*np.concatenate(rows, axis=1).copy())
        task = np.arange(len(witnesses), dtype=np.int32).repeat([len(w.say) for w in witnesses])
        say = np.concatenate([np.outer(w.say, [w.earlier, not w.earlier]) for w in witnesses])
        return cls(Voters.aiming(cover, task, 1.5 * cell_width**2), say)

    def over(self, region: Array) -> "TimeVotes":
        return replace(self, voters=self.voters.over(region))

    def log_odds(self, graph: Graph, region: Array) -> Array:
        votes = self.voters.vote(graph, region)
        past, future = (
            np.bincount(votes.wall, votes.stance * say[votes.outline], len(graph.lower))
            for say in self.say.T
        )
        stood, gone = past.clip(min=0), future.clip(max=0)
        return np.asarray(stood + future.clip(0, stood) + gone + past.clip(gone, 0))


def finer_seeds(witnesses: Sequence[Witness], fragments: Labels) -> Mask | None:
    """The fragments, with those parted that hold several cells both earlier and later; or None.

    A wall that left no trace in the image needs such a cut before it can be voted on.
    """
    count = int(fragments.max()) + 1
    earlier, later = np.zeros_like(fragments), np.zeros(count, np.bool_)
    for witness in witnesses:
        cells = resized_labels(witness.cells, fragments.shape)
        cell, fragment, pixels = overlaps(cells, fragments)
        held = (witness.say[cell] > 0) & (fragment > 0) & (pixels > areas(cells)[cell] / 2)
        several = np.bincount(fragment[held], minlength=count) > 1
        if witness.earlier:
            # Witnesses come in the order of time, so the nearest places the wall.
            within = several[fragments]
            earlier[within] = (cells * np.isin(cells, cell[held]))[within]
        else:
            later |= several
    parted = later & (np.bincount(fragments[earlier > 0], minlength=count) > 0)
    if not parted.any():
        return None
    return np.where(parted[fragments], part_cells(earlier), fragments) > 0
