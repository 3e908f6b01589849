"""How far workers agree with each other, which needs neither a reference nor a fusion."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, count
from napari_iastaple.evaluation.coincidences import PIXEL_COUNTS, AnnotatedImage, Coincidences
from napari_iastaple.evaluation.reliability import (
    FEWEST_UNITS,
    RESAMPLES,
    Bootstrap,
    Sums,
    cohen_kappa,
    dice,
    intraclass_correlation,
    krippendorff_alpha,
    with_interval,
)
from napari_iastaple.evaluation.scores import (
    AGREEMENT_TITLES,
    PAIR_MEASURES,
    UNDEFINED,
    range_text,
    ratio,
)
from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.outlines import starts_of
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import TARGET_KINDS, Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEANINGS = {
    "object_f1": "The share of two workers' {noun}s that the other outlined too, with an "
    "intersection over union above 0.5. Every {noun} counts alike.",
    "dice": "How far two workers' {marked} overlap, from 0 to 1.",
    "kappa": "Two workers' agreement on the pixels of {marked}, beyond chance: 0 is chance, and 1 "
    "is perfect.",
    "alpha": "The same for all workers at once. It allows for workers who annotated only a part.",
    "count_icc": "The share of the variance in the counts that is due to the images, and not to "
    "who counted.",
}
_ENOUGH_IMAGES = 10
"""From this many on, whole images are resampled."""
_PAIR = ["worker_a", "worker_b"]
_COUNTS = [*PIXEL_COUNTS, "objects", "matched"]
_GROUPS_AT_ONCE = 256
_MOST_LINES = 6


class NothingSharedError(InputError):
    """No two workers annotated the same area."""


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredAgreement:
    """Agreement between workers. Columns that end in `_low` and `_high` bound 95% intervals.

    Attributes
    ----------
    overall
        `value`, `low` and `high` of `object_f1`, `dice` and `kappa`, as means over the pairs by
        the area that each shares; of Krippendorff's `alpha`; and of the counts' `count_icc`.
    pairs
        `worker_a`, `worker_b`, `dice`, `object_f1` and `kappa` for each two workers, over all that
        both annotated on any image. `matched_iou` is the mean overlap of their matched objects.
    workers
        Each `worker` against the majority of the others: `dice`, `object_f1`, `kappa`, and the
        `precision` and `recall` of objects.
    counts
        The `count` of each `worker` on each `image`, the share of it that they `annotated`, and
        whether that is the `whole` of what anybody did.
    classes, class_pairs
        `object_f1`, `dice` and `kappa` for each `class`, and for each class and two workers; see
        `class_basis`. They are empty unless the outlines have several classes.
    notes
        Sentences that a reader of these figures needs.
    """

    overall: pd.DataFrame
    pairs: pd.DataFrame
    workers: pd.DataFrame
    counts: pd.DataFrame
    target: Target
    icc_form: str
    """Such as "ICC(2,1)"; empty if there is none."""
    resampled: str
    """The units behind the intervals, such as "12 images"."""
    notes: tuple[str, ...]
    classes: pd.DataFrame
    class_pairs: pd.DataFrame

    @property
    def noun(self) -> str:
        """What was counted: "cell" or "object"."""
        return TARGET_KINDS[self.target].noun

    @property
    def class_basis(self) -> str:
        """What the figures in `classes` mean."""
        units = (
            "pixels"
            if TARGET_KINDS[self.target].by_pixel
            else f"the {self.noun}s that both outlined"
        )
        return (
            f"Object F1 is the share of a class's {self.noun}s that the other worker outlined "
            f"too, as that class. Dice and kappa set the class against all else, on {units}."
        )

    def matrix(self, measure: str = "object_f1") -> pd.DataFrame:
        """A column of `pairs` as a square table by worker; NaN where two workers share no area."""
        known = list(self.pairs.select_dtypes("number"))
        if measure not in known:
            raise InputError(f"There is no measure {measure!r}. Choose from {', '.join(known)}.")
        names = pd.Index(self.workers.worker)
        a, b = (names.get_indexer(self.pairs[side]) for side in _PAIR)
        square = np.full((len(names), len(names)), np.nan)
        square[a, b] = square[b, a] = self.pairs[measure]
        return pd.DataFrame(square, names, names)

    def figure(self, names: Mapping[str, str] | None = None) -> "Figure":
        """Heat maps of the pairs, as a matplotlib figure. `names` replaces the workers' names."""
        from napari_iastaple.evaluation.heat_map import draw_heat_maps

        maps = {
            f"{AGREEMENT_TITLES[measure]}\n{self.shown(measure)}": self.matrix(measure).rename(
                index=names or {}
            )
            for measure in PAIR_MEASURES
        }
        return draw_heat_maps(maps)

    def shown(self, measure: str) -> str:
        """A row of `overall` as text, such as "0.61 (0.55 to 0.66)"."""
        return interval_text(*self.overall.loc[measure])

    def meaning(self, measure: str) -> str:
        """What a row of `overall` says, in a sentence or two."""
        marked = "membranes" if TARGET_KINDS[self.target].packed else "objects"
        return _MEANINGS[measure].format(noun=self.noun, marked=marked)

    def count_ranges(self, only: str | None = None) -> list[str]:
        """A sentence for each image that several workers counted whole, widest range first.

        With `only`, just that of the image of this name.
        """
        whole = self.counts[self.counts.whole].groupby("image", sort=False)["count"]
        ranges = whole.agg(workers="size", low="min", high="max").query("workers > 1")
        ranges = ranges.iloc[np.argsort((ranges.low + 1) / (ranges.high + 1), kind="stable")]
        several = self.counts.image.nunique() > 1
        return [
            f"{workers} workers "
            + (f"counted {low:,} to " if low < high else "each counted ")
            + count(high, self.noun)
            + f" on {image}" * several
            + "."
            for image, workers, low, high in ranges.itertuples()
            if only in (None, image)
        ]

    def __str__(self) -> str:
        workers, images = self.counts.worker.nunique(), self.counts.image.nunique()
        ranges = self.count_ranges()
        if len(ranges) > _MOST_LINES:
            ranges[_MOST_LINES:] = [f"The counts hold {len(ranges) - _MOST_LINES:,} more images."]
        figures = [
            f"{AGREEMENT_TITLES[name]:22}{self.shown(name)}"
            for name in self.overall.dropna(how="all").index
        ]
        heading = (
            f"Agreement of {workers:,} workers on {count(images, 'image')}, "
            f"in {count(len(self.pairs), 'pair')}."
        )
        if len(self.classes):
            table = (
                self.classes.set_index("class").rename(columns=AGREEMENT_TITLES).rename_axis(None)
            )
            text = table.to_string(float_format="%.2f", na_rep=UNDEFINED)
            figures += ["", self.class_basis, text]
        return "\n".join([heading, *ranges, "", *figures, "", *self.notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(str(self))}</pre>'


def interval_text(value: float, low: float, high: float) -> str:
    """Such as "0.61 (0.55 to 0.66)", or as much of that as is defined."""
    if np.isnan(value):
        return UNDEFINED
    return f"{value:z.2f}" + ("" if np.isnan(low + high) else f" ({low:z.2f} to {high:z.2f})")


def measure_agreement(images: Iterable[AnnotatedImage], order: Iterable[str]) -> MeasuredAgreement:
    """The agreement over some images that have tasks, with all their workers in the given `order`.

    Raises
    ------
    NothingSharedError
        If there is nobody to compare.
    """
    found: dict[str, Coincidences] = {}
    widths, partial, drawn, volume = [], False, False, False
    outer: list[pd.DataFrame] = []
    inner: dict[str, list[pd.DataFrame]] = {}
    for image in images:
        found[image.name], target = image.coincidences(), image.target
        outer.append(_class_counts(image, found[image.name]))
        for group, own in image.inner.items():
            inner.setdefault(group, []).append(_class_counts(own, own.coincidences()))
        widths.append(image.membrane_width)
        volume |= len(image.shape) > 2
        partial |= bool(image.partial_tasks)
        drawn |= any(not task.is_complete for task in image.crowd.tasks)
    everyone = {name for each in found.values() for name in each.counts.worker}
    names = pd.Index([name for name in order if name in everyone])
    if len(names) < 2:
        who = f"only {names[0]} has" if len(names) else "nobody has"
        raise NothingSharedError(f"Agreement needs two workers or more, but {who} annotated.")
    shared = [each for each in found.values() if len(each.pairs)]
    if not shared:
        raise NothingSharedError("No two workers annotated the same area, so none can be compared.")

    by_image = len(shared) >= _ENOUGH_IMAGES
    pair_rows, worker_rows, values = _pooled(shared, names, by_image)
    units = pair_rows.unit.nunique()
    bootstrap = Bootstrap(units)
    pairs, means = _compare(bootstrap, pair_rows, ["first", "second"])
    pairs.insert(0, "worker_a", names[pairs.pop("first")])
    pairs.insert(1, "worker_b", names[pairs.pop("second")])
    workers = _compare(bootstrap, worker_rows, ["worker"])[0].set_index("worker")
    workers = workers.reindex(range(len(names))).fillna({"pixels": 0}).astype({"pixels": int})
    workers = workers.set_axis(names).reset_index(names="worker")

    counts = pd.concat({name: each.counts for name, each in found.items()}, names=["image"])
    counts = counts.reset_index("image").reset_index(drop=True)
    whole = counts[counts.whole].pivot(index="image", columns="worker", values="count")
    form, *icc = intraclass_correlation(whole.to_numpy(float))
    alpha = krippendorff_alpha(bootstrap.sums(values, np.zeros(len(values), int), 1))
    marked = np.full(4, values.unit[values.marks > 0].nunique())
    figures = np.vstack([with_interval(np.vstack([means, alpha]), marked), icc])
    overall = pd.DataFrame(
        figures, pd.Index(AGREEMENT_TITLES, name="measure"), ["value", "low", "high"]
    )

    resampled = count(units, "image" if by_image else "image block")
    notes = [_basis(target, widths, partial, drawn)]
    if inner:
        notes.append("Classes that lie inside others count only in the figures for each class.")
    if volume:
        notes.append(
            "In a volume, whole 3D instances are compared, on the slices that both annotated."
        )
    notes.append(
        f"Brackets hold 95% intervals, from resampling {resampled} {RESAMPLES:,} times."
        if marked[0] >= FEWEST_UNITS
        else "Too little was annotated by several workers to give intervals of the overlaps."
    )
    if not form:
        notes.append(
            "The intraclass correlation (ICC) of the counts needs two images or more that several "
            "workers annotated whole, and counts that vary."
        )
    return MeasuredAgreement(
        overall,
        pairs,
        workers,
        counts,
        target,
        form,
        resampled,
        tuple(notes),
        *_class_agreement([outer, *inner.values()]),
    )


def _basis(target: Target, widths: list[float], partial: bool, drawn: bool) -> str:
    """What was compared."""
    if TARGET_KINDS[target].packed:
        span = range_text(widths, ".1f")
        return (
            "Two workers are compared on the cells that both covered. Dice, kappa and alpha are of "
            f"the membranes, drawn {span} px wide, so a small shift lowers them much."
        )
    if partial:
        return (
            "Tasks hold only some of the objects in view, so two workers are compared only close "
            "to where both drew. An object that one of them passed over does not count."
        )
    return "Two workers are compared on all that both were shown." + drawn * (
        " What one left blank counts as background, so these figures are too low if workers were "
        "asked for only some of the objects."
    )


def _pooled(images: list[Coincidences], names: pd.Index, by_image: bool) -> list[pd.DataFrame]:
    """The `pairs`, `others` and `values` of all images, with workers and units numbered anew."""
    parts, units = [], 0
    for each in images:
        worker = names.get_indexer(each.counts.worker).astype(np.int32)
        # Only blocks that hold a comparison are drawn.
        used = np.unique(each.pairs.block)
        tables = []
        for table in (each.pairs, each.others, each.values):
            table = table[np.isin(table.block, used)]
            columns = table.columns.intersection(["first", "second", "worker"])
            unit = units if by_image else units + np.searchsorted(used, table.block)
            # A pair's measures are symmetric, so its lower number may always come first.
            numbers = np.sort(worker[table[columns].to_numpy(np.int32)], axis=1)
            numbered = dict(zip(columns, numbers.T, strict=True))
            tables.append(table.drop(columns="block").assign(unit=unit, **numbered))
        parts.append(tables)
        units += 1 if by_image else len(used)
    return [pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)]


def _compare(
    bootstrap: Bootstrap, rows: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, Array]:
    """A row of measures for each pair or worker, and the resampled means of `PAIR_MEASURES`."""
    grouped = rows.groupby(keys)
    group, table = grouped.ngroup().to_numpy(), grouped.size().index.to_frame(index=False)
    order, starts = np.argsort(group, kind="stable"), starts_of(np.bincount(group))
    parts, totals = [], np.zeros((2, len(PAIR_MEASURES), 1 + RESAMPLES))
    for start in range(0, len(table), _GROUPS_AT_ONCE):
        stop = min(start + _GROUPS_AT_ONCE, len(table))
        chosen = order[starts[start] : starts[stop]]
        own, member = rows.take(chosen).drop(columns=keys), group[chosen] - start
        # An empty background tells nothing of how the figures vary.
        telling = own.unit.where(own[PIXEL_COUNTS[:3]].any(axis=1))
        units = telling.groupby(member).nunique().to_numpy()
        sums = bootstrap.sums(own, member, stop - start)
        pixels = np.sum([sums[name] for name in PIXEL_COUNTS], axis=0)
        object_f1, extras = _object_measures(sums)
        measures = {"dice": dice(sums), "object_f1": object_f1, "kappa": cohen_kappa(sums)}
        columns = {name: values[:, 0] for name, values in measures.items()}
        for name, values in measures.items():
            columns[f"{name}_low"], columns[f"{name}_high"] = with_interval(values, units).T[1:]
            weights = pixels * ~np.isnan(values)
            totals[:, PAIR_MEASURES.index(name)] += np.nansum(values * weights, 0), weights.sum(0)
        parts.append(pd.DataFrame({**columns, **extras, "pixels": pixels[:, 0].astype(int)}))
    return table.join(pd.concat(parts, ignore_index=True)), ratio(totals[0], totals[1])


def _object_measures(sums: Sums) -> tuple[Array, dict[str, Array]]:
    """The resampled object F1, and further columns, of pairs or of workers against the others."""
    if "matched" in sums:
        objects, matched, iou = (sums[name][:, 0] for name in ("objects", "matched", "iou"))
        extras = {"matched_iou": ratio(iou, matched), "objects": objects.astype(int)}
        return ratio(sums["matched"], sums["objects"]), extras
    found, extra, missed = sums["found"], sums["extra"], sums["missed"]
    return ratio(2 * found, 2 * found + extra + missed), {
        "precision": ratio(found, found + extra)[:, 0],
        "recall": ratio(found, found + missed)[:, 0],
    }


def _class_counts(image: AnnotatedImage, found: Coincidences) -> pd.DataFrame:
    """`_COUNTS` for each pair and `class`: of pixels for the target "classes", else of objects."""
    names = sorted({each.class_name for task in image.crowd.tasks for each in task.outlines} - {""})
    if not names:
        return pd.DataFrame(columns=[*_PAIR, "class", *_COUNTS])
    if TARGET_KINDS[image.target].by_pixel:
        # Whoever named no class has no say on any.
        classed = replace(image, crowd=Classes(tuple(names)).crowd_of(image.crowd))
        parts = {name: _pixel_counts(classed, name) for name in names}
    else:
        parts = {name: _object_counts(found.classes, name) for name in names}
    table = pd.concat(parts, names=["class"]).reset_index()
    workers = np.array(image.crowd.workers, object)
    return table.assign(worker_a=workers[table.pop("first")], worker_b=workers[table.pop("second")])


def _pixel_counts(image: AnnotatedImage, name: str) -> pd.DataFrame:
    tasks = tuple(
        replace(task, outlines=tuple(each for each in task.outlines if each.class_name == name))
        for task in image.crowd.tasks
    )
    pairs = replace(image, crowd=replace(image.crowd, tasks=tasks)).coincidences().pairs
    return pairs.groupby(["first", "second"])[_COUNTS].sum()


def _object_counts(judged: pd.DataFrame, name: str) -> pd.DataFrame:
    own, theirs = judged["class"] == name, judged.called == name
    # An object that both gave a class is met from each side, of which one is counted.
    both_named = (judged["class"] != "") & (judged.called != "") & (judged.worker < judged.other)
    cases = own & theirs, own & ~theirs, ~own & theirs, ~own & ~theirs
    counts = pd.DataFrame(
        dict(zip(PIXEL_COUNTS, (each & both_named for each in cases), strict=True))
    )
    pair = [
        np.minimum(judged.worker, judged.other).rename("first"),
        np.maximum(judged.worker, judged.other).rename("second"),
    ]
    counts = counts.assign(objects=own, matched=own & theirs)
    return counts.mul(judged.objects, axis=0).groupby(pair).sum()


def _class_agreement(groups: Iterable[list[pd.DataFrame]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `PAIR_MEASURES` for each class, and for each pair and class; empty if there is only one.

    `groups` has each image's `_class_counts`, for the outer classes and for each inner group.
    """
    tables = []
    for counts in groups:
        own = [table for table in counts if len(table)]
        names = {name for table in own for name in table["class"]}
        tables += [_with_absent(table, names) for table in own]
    if len({name for table in tables for name in table["class"]}) < 2:
        return pd.DataFrame(columns=["class", *PAIR_MEASURES]), pd.DataFrame()
    summed = pd.concat(tables).groupby([*_PAIR, "class"])[_COUNTS].sum().astype(float)
    sums = {name: summed[name].to_numpy() for name in _COUNTS}
    values = ratio(sums["matched"], sums["objects"]), dice(sums), cohen_kappa(sums)
    pairs = pd.DataFrame(dict(zip(PAIR_MEASURES, values, strict=True)), summed.index)
    pairs["compared"] = summed[PIXEL_COUNTS].sum(axis=1).astype(int)
    weights = pairs[PAIR_MEASURES].notna().mul(pairs.compared, axis=0)
    weights["object_f1"] = summed.objects
    totals = (
        (pairs[PAIR_MEASURES] * weights).groupby("class").sum(),
        weights.groupby("class").sum(),
    )
    return (totals[0] / totals[1]).reset_index(), pairs.reset_index()


def _with_absent(table: pd.DataFrame, names: set[str]) -> pd.DataFrame:
    """On an image where nobody used a class, all agree that it is not there."""
    one = table.drop_duplicates(_PAIR)
    blank = one.assign(**dict.fromkeys(_COUNTS, 0)).assign(neither=one[PIXEL_COUNTS].sum(axis=1))
    absent = (blank.assign(**{"class": name}) for name in names - set(table["class"]))
    return pd.concat([table, *absent])
