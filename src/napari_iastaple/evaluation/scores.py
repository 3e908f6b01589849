"""The measures, declared once for the command line, the dock and the report."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import TARGET_KINDS, Target

if TYPE_CHECKING:
    from pandas import DataFrame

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
        "Missed plus extra cells, for every 100 cells of the reference. A cell is right if its "
        "intersection over union (IoU) with a reference cell is above 0.5. 0 is best.",
        2,
    ),
    "object_f1": Measure(
        "Object F1",
        "Twice the right cells (IoU above 0.5), divided by the cells of both sides. 1 is best.",
        4,
    ),
    "precision": Measure(
        "Precision", "The share of the result's cells that are right (IoU above 0.5). 1 is best.", 4
    ),
    "recall": Measure(
        "Recall",
        "The share of the reference's cells that were found (IoU above 0.5). 1 is best.",
        4,
    ),
    "average_precision": Measure(
        "Average precision",
        "The right cells (IoU above 0.5), divided by the right, missed and extra ones together, "
        "as Cellpose and StarDist define it. 1 is best.",
        4,
    ),
    "mean_average_precision": Measure(
        "Mean average precision",
        "The average precision, averaged over IoU thresholds from 0.5 to 0.95. 1 is best.",
        4,
    ),
    "panoptic_quality": Measure(
        "Panoptic quality", "Object F1 times the mean IoU of the right cells. 1 is best.", 4
    ),
    "hausdorff_95": Measure(
        "95% Hausdorff distance",
        "95% of each side's outlines lie within this distance of the other side's. It is in µm "
        "where the pixel size is known. 0 is best.",
        2,
    ),
    "surface_dice": Measure(
        "Surface Dice",
        "The share of both sides' outlines that lie close to the other side's: within 2 pixels, "
        "unless another tolerance was given. 1 is best.",
        4,
    ),
    "under": Measure(
        "Under-segmented cells",
        "Reference cells with no partner in the iaSTAPLE paper's matching, usually merged or "
        "missed. It asks only that a partner's centre lies within the reference cell's radius, "
        "and not for overlap. 0 is best.",
        0,
    ),
    "over": Measure(
        "Over-segmented cells",
        "Result cells with no partner in the paper's matching of centres, usually pieces of a "
        "split cell. 0 is best.",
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
AGREEMENT_TITLES = {
    "object_f1": "Object F1",
    "dice": "Dice",
    "kappa": "Cohen's kappa",
    "alpha": "Krippendorff's alpha",
    "count_icc": "ICC of the counts",
}
"""The rows of `Agreement.overall`."""
PAIR_MEASURES = ["object_f1", "dice", "kappa"]


def leading_score(table: "DataFrame") -> str:
    """The column by which a table of tasks or of workers is ranked: "overlap" or "accuracy".

    Only tables of objects have the first, and not those in files of version 1.
    """
    if "objects_judged" in table:
        return "overlap" if table.objects_judged.notna().all() else "accuracy"
    return "overlap" if "overlap" in table else "accuracy"


@dataclass(frozen=True, kw_only=True)
class Detection:
    """How many cells were found, if a pair of cells needs a certain intersection over union."""

    iou: float
    true_positives: int
    false_positives: int
    false_negatives: int
    precision: float
    recall: float
    object_f1: float
    average_precision: float


@dataclass(frozen=True, kw_only=True)
class ClassScore:
    """How well one class was found: in pixels for the target "classes", and else in objects.

    An object is right if it has a partner (IoU above 0.5) of the same class.
    """

    name: str
    f1: float
    """For pixels, this is the Dice coefficient."""
    jaccard: float
    precision: float
    recall: float
    reference: int
    result: int
    """How many pixels or objects of the class each side has."""


CLASS_MEASURES = {
    "f1": "F1 (Dice)",
    "jaccard": "Jaccard",
    "precision": "Precision",
    "recall": "Recall",
}


@dataclass(frozen=True, kw_only=True)
class Scores:
    """How well a result fits a reference. `MEASURES` explains the fields; NaN is undefined."""

    wrong: float
    object_f1: float
    precision: float
    recall: float
    average_precision: float
    mean_average_precision: float
    panoptic_quality: float
    hausdorff_95: float
    surface_dice: float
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
    unjudged_cells: int
    """The result's other cells: those beyond the reference or the region, which no score counts."""
    pixels: int
    """How many pixels were compared."""
    target: Target
    membrane_width: float | None
    """The width at which both sides' membranes were drawn; None for objects."""
    distance_unit: str
    """Of `hausdorff_95` and `tolerance`: "µm", or "px" if the pixel size is not known."""
    tolerance: float
    """The distance within which `surface_dice` takes outlines to agree."""
    by_iou: tuple[Detection, ...]
    """For the thresholds 0.5, 0.55 and so on up to 0.95."""
    volume: bool = False
    """Whether volumes were compared, whose pixels are voxels."""
    annotated: "Scores | None" = None
    """The same for the area that workers annotated: the paper's "-c" variants."""
    rank_difference: float | None = None
    by_class: tuple[ClassScore, ...] = ()
    """Empty unless both sides have classes."""
    class_accuracy: float | None = None
    class_kappa: float | None = None
    """The share of the pixels, or of the paired objects, whose class is right, and its kappa."""

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where one is undefined."""
        return {key: _plain(value) for key, value in asdict(self).items()}

    def shown(self) -> dict[str, str]:
        """Each of the `MEASURES` as text."""
        texts = {key: measure.show(getattr(self, key)) for key, measure in MEASURES.items()}
        if not math.isnan(self.hausdorff_95):
            texts["hausdorff_95"] += f" {self.distance_unit}"
        return texts

    @property
    def basis(self) -> str:
        """What was compared, and what was left out."""
        counts = (
            f"{self.result_cells:,} in the result and {self.reference_cells:,} in the reference, "
            f"over {self.pixels:,} {'voxels' if self.volume else 'pixels'}."
        )
        if self.unjudged_cells:
            counts += (
                f" Not judged: {self.unjudged_cells:,} more in the result, beyond the area that "
                "was compared."
            )
        if TARGET_KINDS[self.target].by_pixel:
            return f"Compared as classes, each patch as an object: {counts}"
        if not TARGET_KINDS[self.target].packed:
            return f"Compared as separate objects: {counts}"
        return f"Compared as packed cells with {self.membrane_width:.3g} px membranes: {counts}"

    @property
    def class_basis(self) -> str:
        """What the classes were scored on, and how they fare together, in a sentence."""
        if self.class_accuracy is None or self.class_kappa is None:
            return ""
        accuracy, kappa = map(MEASURES["f1"].show, (self.class_accuracy, self.class_kappa))
        unit, which = "pixels", "all pixels"
        if not TARGET_KINDS[self.target].by_pixel:
            unit, which = "objects", "the paired objects"
        return f"Each class is scored in {unit}. On {which}: accuracy {accuracy}, kappa {kappa}."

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
        if self.by_class:
            titles = "".join(f"{title:>11}" for title in CLASS_MEASURES.values())
            lines += ["", self.class_basis, f"{'':26}{titles}"]
        for each in self.by_class:
            shown = (MEASURES["f1"].show(getattr(each, key)) for key in CLASS_MEASURES)
            lines.append(f"{each.name:26}" + "".join(f"{text:>11}" for text in shown))
        return "\n".join(lines)


def range_text(values: Sequence[float], layout: str) -> str:
    """Such as "2.5 to 3.1", or one number if both ends read the same."""
    return " to ".join(dict.fromkeys(format(each, layout) for each in (min(values), max(values))))


@overload
def ratio(part: float, whole: float) -> float: ...
@overload
def ratio(part: Array, whole: Array) -> Array: ...
def ratio(part: Any, whole: Any) -> Any:
    """The quotient of numbers or arrays. NaN, which is shown as undefined, where `whole` is 0."""
    quotient = part / np.where(whole == 0, np.nan, whole)
    return quotient if quotient.ndim else float(quotient)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and math.isnan(value) else value
