"""The cells of one image, most doubtful first."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_iastaple.editing.corrections import reviewed_ids
from napari_iastaple.editing.patches import among
from napari_iastaple.job import ImageWork

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class QueueEntry:
    """A cell as it was fused, with what is doubtful about it."""

    cell: int
    centre: tuple[float, float]
    """As row and column."""
    suspicion: float
    reason: str
    fix: str
    fix_with: int


@dataclass(frozen=True)
class ReviewProgress:
    """How far a review has come. The errors are expected values: sums of suspicion."""

    reviewed: int = 0
    cells: int = 0
    errors_left: float = 0
    errors_at_first: float = 0


class ReviewQueue:
    """The order is fixed for one fusion, so a position in it survives edits, undo and saving."""

    def __init__(self, cell_table: "DataFrame") -> None:
        self.table = cell_table.sort_values(
            "suspicion", ascending=False, kind="stable", ignore_index=True
        )
        self.cells = self.table["cell"].to_numpy()
        self._suspicion = self.table["suspicion"].fillna(0).to_numpy(float)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, position: int) -> QueueEntry:
        row = self.table.iloc[position]
        return QueueEntry(
            int(row["cell"]),
            (row["y"] - 0.5, row["x"] - 0.5),
            float(self._suspicion[position]),
            row["reason"],
            row["fix"],
            int(row["fix_with"]),
        )

    def position_of(self, cell: int) -> int | None:
        """A cell's place in the queue, or None if the fusion had no such cell."""
        found = np.flatnonzero(self.cells == cell)
        return int(found[0]) if len(found) else None

    def next_open(self, position: int, reviewed: Collection[int]) -> int | None:
        """The first cell after `position` that is not reviewed, starting over at the end."""
        waiting = np.flatnonzero(~among(self.cells, reviewed))
        later = waiting[waiting > position]
        return int((later if len(later) else waiting)[0]) if len(waiting) else None

    def progress(self, reviewed: Collection[int]) -> ReviewProgress:
        """How far the review has come, given the cells that were accepted or edited."""
        done = among(self.cells, reviewed)
        left, total = self._suspicion[~done].sum(), self._suspicion.sum()
        return ReviewProgress(int(done.sum()), len(self), float(left), float(total))


def review_progress(work: ImageWork) -> ReviewProgress:
    """How far the review of an image has come; nowhere if it is not fused."""
    return (
        ReviewQueue(work.result.cell_table).progress(reviewed_ids(work))
        if work.result
        else ReviewProgress()
    )
