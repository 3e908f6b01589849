"""The cells of one image, most suspect first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from napari_iastaple.editing.corrections import cell_count, edited_ids
from napari_iastaple.editing.patches import MARGIN, among, dilated, pixel_mask
from napari_iastaple.errors import count
from napari_iastaple.evaluation.filtering import filtered_result, left_out
from napari_iastaple.geometry.runs import decode
from napari_iastaple.geometry.slices import widest_slice
from napari_iastaple.model.arrays import (
    Array,
    Labels,
    Mask,
    Shape,
    Window,
    box_of_points,
    widened,
)
from napari_iastaple.model.job import NO_FILTER, CellFilter, ImageWork, Job
from napari_iastaple.model.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

SUSPECT_CLASS = "Its class may be wrong."
MAYBE_MISSED = "An object may have been missed here."
_DISPUTED = 0.3
"""A voxel is disputed if its probability is this near to a half."""
NEGLIGIBLE = 0.05
"""A cell with less suspicion is hardly suspect."""
_GAMMA_SHAPE = 2
"""Of the gamma distribution: on a new image, the expected errors may be off by 70%."""


@dataclass(frozen=True)
class QueueEntry:
    """A cell as it was fused, with the reason to suspect it; or an object that may be missing."""

    cell: int
    """Below 0 for a missing object, which has no id."""
    centre: tuple[float, ...]
    """As row and column, after the slice in a volume."""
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
    cell_count: int = 0
    """How many cells there are now. `cells` is the length of the queue, which edits leave alone."""
    errors_found: int = 0
    """At the head of the queue. The more there are, the better the rate of errors is known."""
    places: int = 0
    """How many of `cells` are empty places, where an object may have been missed."""

    @property
    def errors_interval(self) -> tuple[int, int]:
        """The middle 90% of the number of errors left.

        That number is taken as Poisson. Its mean is not known exactly, and is taken as gamma
        distributed about `errors_left`, which makes the number negative binomial.
        """
        if self.errors_left <= 0:
            return 0, 0
        shape = _GAMMA_SHAPE + self.errors_found
        chance = shape / (shape + self.errors_left)
        low, high = np.ceil(scipy.special.nbdtrik([0.05, 0.95], shape, chance))
        return int(low), int(high)


class ReviewQueue:
    """The order is fixed for one fusion, so a position in it survives edits, undo and saving."""

    def __init__(
        self, cell_table: "DataFrame", missed: float = 0, likely_missed: "DataFrame | None" = None
    ) -> None:
        import pandas as pd

        self._runs: dict[int, Array] = {}
        self._missing = np.zeros(0, np.int64)
        if likely_missed is not None:
            rows = _missing_rows(likely_missed)
            runs = likely_missed.filter(["z", "row", "start", "stop"]).to_numpy()
            self._runs = {
                -number: runs[at] for number, at in likely_missed.groupby("object").indices.items()
            }
            self._missing = rows["cell"].to_numpy()
            self._pixels = tuple(rows.filter(list("zyx")).to_numpy(int).T)
            cell_table = pd.concat([cell_table, rows]) if len(cell_table) else rows
            missed -= rows["suspicion"].sum()
        self._unlisted = max(missed, 0)
        self.table = self._unfiltered = cell_table.sort_values(
            "suspicion", ascending=False, kind="stable", ignore_index=True
        )
        self.cells = self.table["cell"].to_numpy()
        self._suspicion = self.table["suspicion"].fillna(0).to_numpy(float)

    def keep_only(self, cells: Collection[int]) -> None:
        """Take the other entries out. What was found at them still tells the rate of errors."""
        kept = among(self.cells, cells)
        self.table = self.table[kept].reset_index(drop=True)
        self.cells, self._suspicion = self.cells[kept], self._suspicion[kept]

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, position: int) -> QueueEntry:
        row = self.table.iloc[position]
        return QueueEntry(
            int(row["cell"]),
            tuple(row[axis] - 0.5 for axis in "zyx" if axis in row),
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

    def missing_object(self, cell: int, shape: Shape) -> tuple[Window, Mask]:
        """For an entry below 0: a window with a margin of three pixels, and the object in it."""
        own, start = decode(self._runs[cell])
        pixels = np.argwhere(own) + start
        window = widened(box_of_points(pixels), MARGIN, shape)
        return window, pixel_mask(pixels, window)

    def _missing_in(self, pixels: Array | None) -> set[int]:
        """The entries below 0 at whose middle `pixels` are not 0."""
        if pixels is None or not len(self._missing):
            return set()
        return set(self._missing[pixels[self._pixels] != 0].tolist())

    def reviewed(self, work: ImageWork, edited: set[int]) -> set[int]:
        """The cells that were accepted or `edited`, and the missing ones added or refused."""
        return edited | work.accepted | self._missing_in(work.cells) | self._missing_in(work.erased)

    def found_wrong(self, work: ImageWork, edited: set[int]) -> set[int]:
        """The cells that were `edited` or given another class, and the missing ones added."""
        fused = (
            dict(zip(self._unfiltered["cell"], self._unfiltered["class"], strict=True))
            if work.classes and "class" in self.table
            else {}
        )
        renamed = {cell for cell, name in work.classes.items() if fused.get(cell, name) != name}
        return edited | renamed | self._missing_in(work.cells)

    def progress(self, reviewed: Collection[int], wrong: Collection[int]) -> ReviewProgress:
        """How far the review has come, given the cells reviewed and those of them found `wrong`.

        All suspicion may be off by one factor, which has a gamma prior. The errors found are
        Poisson, and update it. Only the head of the queue tells: a cell further down was picked
        for being wrong, or deleted with many others for being of no interest.
        """
        cells = self._unfiltered["cell"].to_numpy()
        suspicion = self._unfiltered["suspicion"].fillna(0).to_numpy(float)
        done, kept = among(cells, reviewed), np.isin(cells, self.cells)
        left, total = suspicion[kept & ~done].sum(), self._suspicion.sum() + self._unlisted
        head = done & (np.cumsum(kept | done) <= done.sum())
        found = int(among(cells[head], wrong).sum())
        factor = (_GAMMA_SHAPE + found) / (_GAMMA_SHAPE + suspicion[head].sum())
        # The new cells, less those that the queue had offered.
        added = len(set(wrong).difference(cells.tolist())) - among(self._missing, wrong).sum()
        left += max(self._unlisted - max(added, 0), 0)
        places = int((self.cells < 0).sum())
        return ReviewProgress(
            reviewed=int((done & kept).sum()),
            cells=len(self),
            errors_left=float(factor * left),
            errors_at_first=float(factor * total),
            cell_count=len(self) - places,
            errors_found=found,
            places=places,
        )


def _missing_rows(likely_missed: "DataFrame") -> "DataFrame":
    """Rows like a cell table's. Each object is placed at the middle of its longest run."""
    runs = likely_missed.assign(length=likely_missed["stop"] - likely_missed["start"])
    runs = runs.loc[runs.groupby("object")["length"].idxmax()]
    return (
        runs.filter(["z"])
        .add(0.5)
        .assign(
            y=runs["row"] + 0.5,
            x=(runs["start"] + runs["stop"]) / 2,
            cell=-runs["object"],
            suspicion=runs["probability"],
            reason=MAYBE_MISSED,
            fix="add",
            fix_with=0,
        )
    )


def queue_of(result: Result, cell_filter: CellFilter = NO_FILTER) -> ReviewQueue:
    """The queue of the cells, and of the missing objects, that pass a filter."""
    queue = _whole_queue(result)
    if cell_filter:
        queue.keep_only(_whole_queue(filtered_result(result, cell_filter)).cells.tolist())
    return queue


def _whole_queue(result: Result) -> ReviewQueue:
    """A cell is wrong if its shape or its class is, and the likelier of the two is the reason."""
    table = result.cell_table
    # A patch of the target "classes" is suspected for its class already.
    if result.class_names and not result.parameters.kind.by_pixel:
        of_shape, of_class = table["suspicion"].fillna(0), 1 - table["class_probability"].fillna(1)
        reason = table["reason"].mask(of_class > of_shape.clip(lower=NEGLIGIBLE), SUSPECT_CLASS)
        table = table.assign(suspicion=1 - (1 - of_shape) * (1 - of_class), reason=reason)
    return ReviewQueue(table, result.missed, result.likely_missed)


def slice_to_review(result: Result, cells: Labels, entry: QueueEntry, box: Window) -> int | None:
    """The slice that best shows what is suspect about the cell in a box, or else its widest.

    None for an image.
    """
    if cells.ndim == 2:
        return None
    if entry.cell < 0:
        return round(entry.centre[0])
    own, partner = cells[box] == entry.cell, among(cells[box], {entry.fix_with} - {0})
    contact = own & dilated(dilated(partner), across=True)
    disputed = own & (abs(result.probability[box] - 0.5) < _DISPUTED)
    shown = next((each for each in (contact, disputed) if each.any()), own)
    return box[0].start + widest_slice(shown)


def review_progress(work: ImageWork, cell_filter: CellFilter = NO_FILTER) -> ReviewProgress:
    """How far the review of an image has come; nowhere if it is not fused."""
    if work.result is None or work.cells is None:
        return ReviewProgress()
    queue = queue_of(work.result, cell_filter)
    edited = edited_ids(work.result, work.cells)
    progress = queue.progress(queue.reviewed(work, edited), queue.found_wrong(work, edited))
    return replace(progress, cell_count=cell_count(work.cells))


def count_text(
    work: ImageWork, cell_filter: CellFilter = NO_FILTER, *, interval: bool = True
) -> str:
    """`Result.count_text` for the cells as they are now; empty if the image is not fused."""
    if work.result is None or work.cells is None:
        return ""
    if cell_filter:
        gone = len(left_out(work.cells, cell_filter))
        kept = cell_count(work.cells) - gone
        return f"{count(kept, work.result.noun)}, and {gone:,} left out"
    if interval and np.array_equal(work.result.cells, work.cells):
        return work.result.count_text
    return count(cell_count(work.cells), work.result.noun)


def next_image(job: Job, progress: Sequence[ReviewProgress]) -> int:
    """The index of the image to review next, given the progress on each.

    Those that are unlike the images learned from come first, until their review has begun, since
    the estimate of their errors cannot be trusted.
    """
    waiting = [
        index
        for index, work in enumerate(job.images)
        if work.result and work.result.unlike and not progress[index].reviewed
    ]
    # The user may look at one and leave it as it is; a blank one has nothing to accept.
    if others := [index for index in waiting if index != job.current]:
        return min(others, key=lambda index: (index - job.current) % len(job.images))
    rest = [index for index in range(len(progress)) if index not in waiting] or waiting
    return max(rest, key=lambda index: progress[index].errors_left)
