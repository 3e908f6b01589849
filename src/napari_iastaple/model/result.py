"""What a fusion gives back, while it runs and at its end."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_iastaple.errors import count, size_text
from napari_iastaple.model.arrays import Array, Labels, Mask, Spacing
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.preview import preview_html
from napari_iastaple.model.scratch import stowable

if TYPE_CHECKING:
    from pandas import DataFrame

BACKGROUND = "background"
"""What lies outside every class, in `Result.class_confusion`."""

DISTRUST = "Do not trust this result"
"""How the message of a result that failed its own check begins."""

# Values of `reason` in the cell table. The review recognises those on workers' dissent by text.
IMAGE_ONLY = "Image only: no worker outlined it."
UNLIKE_OUTLINED = "Unlike the outlined cells: it may be debris or a gap."
DRAFT_ONLY = "Draft only: no worker outlined it."
UNCONFIRMED = "One outline only: nobody confirmed it."
SPLIT_BY_SOME = "Workers disagree: some drew a smaller cell in it."
JOINED_BY_SOME = "Workers disagree: some joined it to a neighbour."
APPEARS_ONCE = "One frame only: it is in neither the frame before nor the one after."
MERGED_ONCE = "Merged for one frame: it is two or more in the frames before and after."
SPLIT_ONCE = "Split for one frame: it is part of one in the frames before and after."
TIME_REASONS = (APPEARS_ONCE, MERGED_ONCE, SPLIT_ONCE)

DRAFT_UNUSED = "The draft was not used, since it seems to make more errors than the image alone."


def class_values(names: Sequence[str]) -> dict[str, int]:
    """Each class's value in a class image: its name if all are numbers, and else from 1 up."""
    numbers = [int(name) for name in names if name.isdecimal() and len(name) < 10]
    own = len(set(numbers) - {0}) == len(names)
    return dict(zip(names, numbers if own else range(1, len(names) + 1), strict=True))


def class_dtype(names: tuple[str, ...]) -> np.dtype[np.generic]:
    """The smallest type that holds a class image."""
    return np.min_scalar_type(max(class_values(names).values(), default=0))


@stowable("values")
@dataclass(frozen=True, eq=False)
class ClassImage:
    """The class of each pixel as in `class_values(names)`, and 0 for the background."""

    values: Array
    names: tuple[str, ...]

    def numbers_objects(self, classes: Sequence[str]) -> bool:
        """Whether it has far more numbers than there are `classes`, as a label image does."""
        return all(map(str.isdecimal, self.names)) and len(self.names) > 2 * len(classes) + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedModel:
    """What every method learns. `model.learned` adds each method's own parts.

    Every field is a number, a tuple of names, an array or None, so that it can be saved plainly.
    """

    membrane_width: float
    cell_width: float
    shading_scale: float
    step: int = 1
    """The models see the image shrunk this many times; offsets are in those larger pixels."""
    outlines_seen: int = 0
    workers: tuple[str, ...] = ()
    confusion: Array | None = None
    """(workers, 2, 2) counts, indexed [worker, true label, vote]: of pixels, or of walls when
    iastaple-plus fuses cells."""
    class_counts: Array | None = None
    """(workers, classes, classes) counts of objects, indexed [worker, true class, vote]."""
    draft_checks: Array | None = None
    """How many of the cells that workers outlined a draft has, and how many they outlined."""
    channel_weights: Array | None = None
    """How the channels were mixed into one gray image."""
    crowd_shift: Array | None = None
    """The whole pixels (x, y) by which all outlines were moved to fit the image, if they were."""
    spacing: Spacing | None = None
    """The size of the pixels that it was learned from, in micrometres, where known."""
    looks: Array | None = None
    """A row for each image that it was learned from; see `fusion.prepare.likeness`."""

    @property
    def segments_images(self) -> bool:
        """Whether it can segment an image that nobody annotated."""
        return False


@stowable("probability", "mask", "cells", "coverage", "classes", "inner")
@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The fusion of one image. Every array has that image's height and width."""

    probability: Array
    """float32 marginal of membrane, or of foreground. NaN where a baseline has no answer."""
    mask: Mask
    """Membrane, or foreground."""
    cells: Labels
    """A label for each instance, and 0 for none. Packed cells are parted by one-pixel walls."""
    coverage: Array
    """uint8: how many tasks voted on each pixel, up to 255."""
    workers: "DataFrame"
    """A row for each worker, best first; see `evaluation.ranking.worker_table`."""
    tasks: "DataFrame"
    """A row for each task; see `evaluation.ranking.task_table`."""
    cell_table: "DataFrame"
    """A row for each cell, with its `suspicion`."""
    walls: "DataFrame"
    """A row for each pair of neighbouring cells: `a`, `b`, `length` and `probability`."""
    model: LearnedModel
    parameters: Parameters
    messages: tuple[str, ...] = ()
    """What the user should know about this result, in whole sentences."""
    timings: dict[str, float] = field(default_factory=dict)
    count_interval: tuple[int, int] | None = None
    """Between which the true number of cells lies, with about 95% confidence."""
    missed: float = 0.0
    """How many separate objects are expected to be missing. No cell's `suspicion` counts them."""
    likely_missed: "DataFrame | None" = None
    """The likeliest of those, with a row for each run of their pixels: the `object` from 1 up, its
    `probability`, the slice `z` in a volume, the `row`, and the columns `start` and `stop`."""
    stopped: bool = False
    """The run was stopped early, and this is the estimate so far."""
    auto_target: bool = False
    """The target was left on "auto", and `parameters.target` is what was chosen."""
    unlike: str = ""
    """How an image that nobody annotated differs from those learned from, if it plainly does."""
    class_names: tuple[str, ...] = ()
    """Empty unless there are classes to tell apart. Then `cell_table` has the columns `class`
    ("" if nobody gave one), `class_probability`, and `class_votes`, such as "tumour: 3; immune: 1".
    """
    classes: Array | None = None
    """The class of each pixel as in `class_values`, and 0 for the background."""
    class_confusion: "DataFrame | None" = None
    """A row for each `worker`, true `class`, and what they `called` it: the `count` of objects (of
    pixels, for the target "classes"), and its `share` of that worker's count for that class."""
    inner: "dict[str, Result]" = field(default_factory=dict)
    """By class, the results of those that lie inside the cells, such as "nucleus". Their
    `cell_table` has the column `parent`: the cell that holds each, or 0."""

    @property
    def class_values(self) -> dict[str, int]:
        """The value that stands for each class in `classes`."""
        return class_values(self.class_names)

    @property
    def class_image(self) -> ClassImage | None:
        """`classes` together with their names."""
        return None if self.classes is None else ClassImage(self.classes, self.class_names)

    @property
    def noun(self) -> str:
        """What one row of `cell_table` is."""
        return self.parameters.kind.noun

    @property
    def asked_parameters(self) -> Parameters:
        """The settings as they were given, before any target was chosen."""
        return replace(self.parameters, target="auto") if self.auto_target else self.parameters

    @property
    def count_text(self) -> str:
        """Such as "270 cells (probably 266 to 275)"."""
        found = count(len(self.cell_table), self.noun)
        low, high = self.count_interval or (0, 0)
        return found + f" (probably {low:,} to {high:,})" * (low < high)

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        return preview_html(self._summary(), self.cells, None, self.workers, self.messages)

    def _summary(self) -> str:
        if len(self.workers):
            source = count(len(self.workers), "worker")
        else:
            drafted = (self.cell_table.support == "draft").any()
            source = "a draft" if drafted else "no outlines"
        return (
            f"Result: {self.count_text} from {source}, "
            f"{size_text(self.cells.shape)}, by {self.parameters.method}"
        ) + ", stopped early" * self.stopped


class DeferredResult(Result):
    """A result that has only its `cells`. It becomes a whole one when anything else is read."""

    def __init__(self, cells: Labels, whole: Callable[[], Result]) -> None:
        object.__getattribute__(self, "__dict__").update(
            cells=cells, _pending=(whole, threading.Lock())
        )

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        if name == "cells":
            return own[name]
        if pending := own.get("_pending"):
            whole, lock = pending
            with lock:
                if "_pending" in own:
                    own.update(vars(whole()), cells=own["cells"])
                    del own["_pending"]
        object.__setattr__(self, "__class__", Result)
        return getattr(self, name)


@dataclass(frozen=True, eq=False)
class Progress:
    """A report from a running fusion."""

    phase: str
    fraction: float
    probability: Callable[[], Array] | None = None
    """Makes a float32 copy of the estimate. Call it before advancing the generator, or never."""
    workers: "Callable[[], DataFrame] | None" = None
    """Makes the worker table for this estimate, under the same rule."""
    change: float | None = None
    """The share of the pixels, walls or objects that the last sweep changed in the estimate."""
    image: str | None = None
    """Which image this is about, in a job of several."""
    cells: Callable[[], Labels] | None = None
    """Makes a copy of the result's cells, once only its tables are left to do."""


@dataclass(frozen=True, eq=False)
class Corrections:
    """The user's last word on part of an image, which every later fusion obeys."""

    cells: Labels
    """The edited and accepted cells, which keep their pixels and ids; 0 elsewhere."""
    erased: Mask
    """Where the user deleted cells, and no new one may appear."""
    classes: Mapping[int, str] = field(default_factory=dict)
    """The class of those of `cells` that have one, by id."""
