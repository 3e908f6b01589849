"""The measures, declared once for the command line, the dock and the report."""

import math
from dataclasses import dataclass, fields
from typing import Any

from napari_iastaple.parameters import Target

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Measure:
    """How one score is named, explained and rounded."""

    title: str
    meaning: str
    digits: int

    def show(self, value: float) -> str:
        """The value as text, or "undefined" for NaN."""
        return UNDEFINED if math.isnan(value) else f"{value:,.{self.digits}f}"


# Those that empty background cannot inflate come first, and pixel accuracy last.
MEASURES = {
    "wrong": Measure(
        "Wrong cells per 100",
        "Under-segmented plus over-segmented cells, for every 100 cells of the reference. "
        "0 is best.",
        2,
    ),
    "under": Measure(
        "Under-segmented cells",
        "Reference cells that found no partner in the result, usually because they were merged "
        "with a neighbour or missed. Partners must have their centres within the reference "
        "cell's radius. 0 is best.",
        0,
    ),
    "over": Measure(
        "Over-segmented cells",
        "Result cells that found no partner in the reference, usually pieces of a split cell. "
        "0 is best.",
        0,
    ),
    "jaccard_sparse": Measure(
        "Sparse Jaccard",
        "For each reference cell, the overlap divided by the union with the result cell that fits "
        "it best, averaged over the cells. Small cells count as much as large ones. 1 is best.",
        4,
    ),
    "jaccard": Measure(
        "Binary Jaccard",
        "The pixels that both call membrane (or object), divided by those that either does. Empty "
        "background does not change it. 1 is best.",
        4,
    ),
    "f1": Measure(
        "F1 (Dice)",
        "Twice the pixels that both call membrane (or object), divided by the two totals. Empty "
        "background does not change it. 1 is best.",
        4,
    ),
    "voi": Measure(
        "Variation of information",
        "How much the two ways of dividing the image into cells differ, in bits: the sum of the "
        "split part and the merge part. 0 is best.",
        4,
    ),
    "voi_split": Measure(
        "VoI, split part", "Grows when the result cuts reference cells apart. 0 is best.", 4
    ),
    "voi_merge": Measure(
        "VoI, merge part", "Grows when the result joins reference cells together. 0 is best.", 4
    ),
    "accuracy": Measure(
        "Pixel accuracy",
        "The share of all pixels on which the two agree. Empty background and the insides of "
        "cells count as agreement, so even a poor result scores high. 1 is best.",
        4,
    ),
}

RANK_DIFFERENCE = Measure(
    "Mean rank difference",
    "By how many places a worker's estimated rank differs from their true rank against the "
    "reference, on average. 0 is best.",
    2,
)


@dataclass(frozen=True, kw_only=True)
class Scores:
    """How well a result fits a reference. `MEASURES` explains the fields; NaN is undefined."""

    wrong: float
    under: int
    over: int
    under_percent: float
    over_percent: float
    jaccard_sparse: float
    jaccard: float
    f1: float
    voi: float
    voi_split: float
    voi_merge: float
    accuracy: float
    reference_cells: int
    result_cells: int
    pixels: int
    """How many pixels were compared."""
    target: Target
    membrane_width: float | None
    """The width at which both sides' membranes were drawn; None for objects."""
    annotated: "Scores | None" = None
    """The same for the area that workers annotated: the paper's "-c" variants."""
    rank_difference: float | None = None

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where one is undefined."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def shown(self) -> dict[str, str]:
        """Each of the `MEASURES` as text."""
        return {key: measure.show(getattr(self, key)) for key, measure in MEASURES.items()}

    @property
    def basis(self) -> str:
        """What was compared, in a sentence."""
        counts = (
            f"{self.result_cells:,} in the result and {self.reference_cells:,} in the reference, "
            f"over {self.pixels:,} pixels."
        )
        if self.target == "objects":
            return f"Compared as separate objects: {counts}"
        return f"Compared as packed cells with {self.membrane_width:.3g} px membranes: {counts}"

    def __str__(self) -> str:
        columns = [self.shown()]
        lines = [self.basis, ""]
        if self.annotated:
            columns.append(self.annotated.shown())
            lines.append(f"{'':26}{'whole':>11}{'annotated':>11}")
        for key, measure in MEASURES.items():
            lines.append(f"{measure.title:26}" + "".join(f"{each[key]:>11}" for each in columns))
        if self.rank_difference is not None:
            difference = RANK_DIFFERENCE.show(self.rank_difference)
            lines.append(f"{RANK_DIFFERENCE.title:26}{difference:>11}")
        return "\n".join(lines)


def _plain(value: Any) -> Any:
    if isinstance(value, Scores):
        return value.as_dict()
    return None if isinstance(value, float) and math.isnan(value) else value
