"""Which pieces make up one object, and what each task says about each object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from napari_iastaple.fusion.instances.pieces import Pieces, entries
from napari_iastaple.fusion.instances.voting import weighted_vote
from napari_iastaple.geometry.labels import unique_pairs
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.runtime.parallel import kernel, subroutine

_SPECK = 0.1
"""A part below this share of a whole is a speck in it, and no reading of it."""
_STANDS = 0.5
"""An object stands if it is left with this share of the smallest instance that stands for it."""
_SUBSTANTIAL = 0.25
"""A group that fills this share of an instance may be what was meant by it, drawn too large."""


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects that the instances propose. Not all of them need be real."""

    pieces: Pieces
    weight: Array
    """Each instance's say."""
    group: Array
    """For each piece, the object of whose core it is a part, or -1."""
    pivot: Array
    """For each object, the main piece of its core."""
    home: Array
    """For each instance, the object that it stands for; -1 if it has no pixels."""
    shows: csr_array
    """(objects, instances): the pixels of the core, if the instance stands for it or covers it."""

    def __len__(self) -> int:
        return len(self.pivot)

    def total(self, by_piece: Array) -> Array:
        """For each object, the sum over its core."""
        return np.bincount(self.group + 1, by_piece, len(self) + 1)[1:]

    @cached_property
    def area(self) -> Array:
        return self.total(self.pieces.area)

    @cached_property
    def centre(self) -> Array:
        sums = [self.total(self.pieces.area * axis) for axis in self.pieces.centre.T]
        return np.transpose(sums / self.area)

    def _by_task(self, values: Array) -> csr_array:
        """(objects, tasks): the sums of a value for each entry of `shows`."""
        shows = self.shows.tocoo()
        size = len(self), len(self.pieces.sees_all)
        return csr_array((values, (shows.row, self.pieces.task[shows.col])), size)

    def _mean_say(self, counted: Array | bool) -> csr_array:
        shows = self.shows.tocoo()
        pixels = self._by_task(shows.data * counted)
        says = self._by_task(shows.data * counted * self.weight[shows.col])
        says.data /= pixels.data.clip(min=1)
        return says

    @cached_property
    def _is_home(self) -> Mask:
        shows = self.shows.tocoo()
        return self.home[shows.col] == shows.row

    @cached_property
    def painted(self) -> csr_array:
        """(objects, tasks): the say of each task that painted the object, in whatever way."""
        return self._mean_say(True)

    @cached_property
    def drew(self) -> csr_array:
        """The same, less the tasks that only covered it with an instance of another object."""
        return self._mean_say(self._is_home)

    @cached_property
    def merged(self) -> csr_array:
        """(objects, tasks): whether the task covered the object with an instance of another."""
        return self._by_task(1.0 * ~self._is_home) > 0

    @cached_property
    def split(self) -> csr_array:
        """(objects, tasks): whether the task cut the object up."""
        shows = self.shows.tocoo()
        return self._by_task(1.0 * (shows.data > _SPECK * self.area[shows.row])) > 1

    @cached_property
    def stands(self) -> Mask:
        """False for an object whose pixels mostly go to others: they are the same, drawn aside."""
        owner, share = self.shapes(np.ones(len(self), np.bool_))
        kept = np.bincount(owner + 1, self.pieces.area * (share >= 0.5), len(self) + 1)[1:]
        drawn = np.full(len(self) + 1, np.inf)
        np.minimum.at(drawn, self.home, self.pieces.size)
        return kept >= _STANDS * drawn[:-1]

    def shapes(self, exists: Mask) -> tuple[Array, Array]:
        """Each piece's object or -1, and the share of those who drew that object who painted it.

        A piece goes to the object that most put it in, and to one that `exists` if it can.
        """
        piece, found, margin, painted, _ = self._claims
        order = np.lexsort((margin, exists[found]))
        owner, share = np.full(len(self.group), -1), np.zeros(len(self.group))
        owner[piece[order]], share[piece[order]] = found[order], painted[order]
        return owner, share

    @cached_property
    def _claims(self) -> tuple[Array, ...]:
        """A row for each object and each piece that is its core or lies in one of its instances."""
        pieces, inside, core = self.pieces, self.pieces.inside.tocoo(), self.group >= 0
        piece = np.r_[inside.row, np.flatnonzero(core)]
        found = np.r_[self.home[inside.col], self.group[core]]
        piece, found, _ = unique_pairs(piece, found)
        voters = self.painted[found].tocoo()
        row, task = voters.row, voters.col
        said = entries(pieces.said, piece[row], task)
        within = (said > 0) & (entries(self.shows, found[row], (said - 1).clip(min=0)) > 0)
        saw = pieces.sees_all[task] | (said != 0)
        some = slice(None) if saw.all() else saw
        ballots = row[some], task[some], (said[some] > 0).view(np.int8), voters.data[some]
        del said
        shares, steadiness = weighted_vote(*ballots, pieces.area[piece], 2, len(pieces.sees_all))
        say = voters.data * steadiness[task] * saw
        margin = np.bincount(row, np.where(within, say, -say), len(piece))
        return piece, found, margin, shares[:, 1], steadiness

    @property
    def steadiness(self) -> Array:
        """For each task, up to 1: how well it draws the edges of objects."""
        return self._claims[-1]


def group(pieces: Pieces, weight: Array, joining: Array, parting: Array) -> Objects:
    """Correlation clustering by pivots (Ailon, Charikar and Newman, 2008).

    Parameters
    ----------
    pieces
        What is to be grouped.
    weight
        Each instance's say, above 0.
    joining, parting
        For each task, how much it counts when it puts two pieces in one instance, and in two.
    """
    support, said = pieces.inside @ weight, pieces.said
    order = np.argsort(-pieces.area * support, kind="stable")[: len(support) - 1]
    starts, task, instance = (
        np.asarray(a, np.int64) for a in (said.indptr, said.indices, said.data)
    )
    pivot = _pivots(
        order,
        starts,
        task,
        instance,
        pieces.sees_all,
        weight,
        joining,
        parting,
        pieces.worker_tasks,
    )
    grouped = np.flatnonzero(pivot)
    member = csr_array((np.ones(len(grouped)), (pivot[grouped], grouped)), (len(pivot), len(pivot)))
    area, shared = member @ pieces.area, (member @ pieces.pixels).tocoo()

    # An instance stands for the group that most workers painted, of the substantial ones in it.
    part = (shared.data / pieces.size[shared.col]).clip(max=_SUBSTANTIAL)
    ranked = np.lexsort((shared.data, support[shared.row] * part))
    home = np.full(len(weight), -1)
    home[shared.col[ranked]] = shared.row[ranked]
    # A group for which no instance stands is only the fringe of others.
    kept = np.unique(home[home >= 0])
    number = np.full(len(pivot) + 1, -1)
    number[kept] = np.arange(len(kept))
    shown = (home[shared.col] == shared.row) | (2 * shared.data > area[shared.row])
    shown &= number[shared.row] >= 0
    places = number[shared.row[shown]], shared.col[shown]
    shows = csr_array((shared.data[shown], places), (len(kept), len(weight)))
    return Objects(pieces, weight, number[pivot], kept, number[home], shows)


@kernel
def _pivots(
    order: Array,
    starts: Array,
    task: Array,
    said: Array,
    sees_all: Mask,
    weight: Array,
    joining: Array,
    parting: Array,
    worker_tasks: int,
) -> Array:
    """Each piece in turn joins the pivot that it agrees with most, if it agrees with any.

    Otherwise it becomes a pivot if it lies in an instance that holds none yet, and else gets 0.
    """
    pivot, tried = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1, np.int64)
    # For each instance, a linked list of the pivots in it.
    first, following = np.zeros(len(weight), np.int64), np.zeros(len(said) + 1, np.int64)
    holder = np.zeros(len(said) + 1, np.int64)
    for piece in order:
        best, fresh = 1e-9, False
        for entry in range(starts[piece], starts[piece + 1]):
            link = first[said[entry] - 1] if said[entry] > 0 else 0
            fresh |= said[entry] > 0 and not link
            while link:
                other, link = holder[link], following[link]
                if tried[other] != piece:
                    tried[other] = piece
                    margin = _agreement(
                        piece,
                        other,
                        starts,
                        task,
                        said,
                        sees_all,
                        weight,
                        joining,
                        parting,
                        worker_tasks,
                    )
                    if margin > best:
                        best, pivot[piece] = margin, other
        if fresh and not pivot[piece]:
            pivot[piece] = piece
            for entry in range(starts[piece], starts[piece + 1]):
                if said[entry] > 0:
                    holder[entry + 1], following[entry + 1] = piece, first[said[entry] - 1]
                    first[said[entry] - 1] = entry + 1
    return pivot


@subroutine
def _agreement(
    piece: int,
    other: int,
    starts: Array,
    task: Array,
    said: Array,
    sees_all: Mask,
    weight: Array,
    joining: Array,
    parting: Array,
    worker_tasks: int,
) -> float:
    """The votes for two pieces being one object less those against, of all who saw both.

    Machines, which come after the workers, have no say where the workers all agree.
    """
    a, b, together, apart = starts[piece], starts[other], 0.0, 0.0
    while a < starts[piece + 1] or b < starts[other + 1]:
        ours = task[a] if a < starts[piece + 1] else len(sees_all)
        theirs = task[b] if b < starts[other + 1] else len(sees_all)
        voter = min(ours, theirs)
        first, second = said[a] if ours == voter else 0, said[b] if theirs == voter else 0
        a, b = a + (ours == voter), b + (theirs == voter)
        if max(first, second) <= 0 or not (sees_all[voter] or (first and second)):
            continue
        if voter >= worker_tasks and (together > 0) != (apart > 0):
            break
        if first == second:
            together += joining[voter] * weight[first - 1]
        elif min(first, second) > 0:
            apart += parting[voter] * min(weight[first - 1], weight[second - 1])
        else:
            apart += parting[voter] * weight[max(first, second) - 1]
    return together - apart
