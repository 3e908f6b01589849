"""One check of what was understood, whatever the format and whichever way the crowd came."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from napari_iastaple.errors import OptionError, Remedy, mid_sentence, some_of
from napari_iastaple.geometry.runs import PaintIndex, connected_parts, patches, pixel_count, union
from napari_iastaple.io.annotations.authorship import GENERIC, match_pattern
from napari_iastaple.io.annotations.mask_values import PREVIEW_SIDE
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.names import NameIndex
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Outline, Task

_FEWEST_PARTS = 5
"""Fewer workers may each have picked another object by chance."""
_MOST_COMPARED = 1000
_LAYOUTS = (
    *("{worker}/*", "{worker}/*/*", "{worker}/*/*/*"),
    *("{worker}_*", "{worker}-*", "{worker} *", "*_{worker}", "*-{worker}", "*_{worker}_*"),
)
_SPECK = 2
"""In pixels. No hand draws so small a patch, or so thin a rim."""
_FEWEST_SLIVERS = 20
_FEWEST_SHADES = 8
"""Fewer values are taken for classes if the user says so, however thin they are."""


def reading_question(
    placed: Sequence[tuple[Shape, Crowd]],
    options: ReadingOptions,
    images: Sequence[str] = (),
    *,
    membranes: bool = False,
) -> OptionError | None:
    """What to ask, if the tasks on some image are not what people would have drawn.

    If the paint may be the `membranes` of packed cells, it may well fill the image as one piece.
    """
    pictures = NameIndex(images)
    for shape, crowd in placed:
        if question := (
            _blended_edges(crowd.tasks, shape, options)
            or (None if membranes else _painted_background(crowd.tasks, shape, options))
            or _answer_in_parts(crowd.tasks, shape, pictures)
        ):
            return question
    return None


def _answer_in_parts(
    tasks: Sequence[Task], shape: Shape, pictures: NameIndex
) -> OptionError | None:
    """Most answers are one object in a file or array of its own, and most of those lie apart."""
    shared = Counter(task.source for task in tasks)
    own = [task for task in tasks if task.source and shared[task.source] == 1 and not task.tile]
    lone = [task for task in own if len(task.outlines) == 1 and task.complete is None]
    if len(lone) < _FEWEST_PARTS or 2 * len(lone) <= len(own):
        return None
    some = lone[:_MOST_COMPARED]
    same = _same_object([task.outlines[0] for task in some])
    if 2 * same.sum() >= len(some) * (len(some) - 1):
        return None
    remedies = [Remedy("If each is another worker's, who marked only a part,", "complete", False)]
    advice = " If they are parts, give each worker one label image, or a folder of their own."
    if found := _layout(own, some, same, pictures):
        pattern, workers = found
        first = [t for t, worker in zip(some, workers, strict=True) if worker == workers[0]]
        preview = preview_of([task.outlines[0] for task in first], shape)
        lead = f"If they are parts of the answers of {some_of(sorted(set(workers)))},"
        remedies, advice = [Remedy(lead, "pattern", pattern, preview), *remedies], ""
    remedies[-1] = replace(remedies[-1], preview=preview_of(lone[0].outlines, shape))
    return OptionError(
        f"{len(lone):,} answers, such as {mid_sentence(lone[0].source)}, hold one object "
        "each, and few overlap. They look like the parts of larger answers, and not like as many "
        f"workers.{advice}",
        *remedies,
    )


def _box(outline: Outline) -> Array:
    """The lowest and the highest (x, y, z)."""
    solid = outline.runs is not None and outline.runs.shape[1] == 4
    z = outline.runs[:, 0] if outline.runs is not None and solid else np.array([outline.z or 0])
    return np.c_[np.array(outline.bounds), [z.min(), z.max()]]


def _same_object(outlines: Sequence[Outline]) -> Mask:
    """For each pair of different outlines, whether the box of one holds the other's middle."""
    boxes = np.array([_box(each) for each in outlines])
    middles = boxes.mean(axis=1)
    holds = ((boxes[:, :1] <= middles) & (middles <= boxes[:, 1:])).all(axis=2)
    return np.asarray((holds | holds.T) & ~np.eye(len(boxes), dtype=np.bool_))


def _layout(
    tasks: Sequence[Task], parts: Sequence[Task], same: Mask, pictures: NameIndex
) -> tuple[str, list[str]] | None:
    """The pattern with the fewest workers who drew no object twice, and each part's worker."""
    if not all(Path(task.source).exists() for task in tasks):
        return None
    fitting = []
    for pattern in _LAYOUTS:
        credits = {task: match_pattern(pattern, Path(task.source), pictures) for task in tasks}
        names = {task: credit.worker for task, credit in credits.items() if credit}
        if len(names) < len(tasks) or any(
            GENERIC.fullmatch(name) or pictures.find(name) for name in set(names.values())
        ):
            continue
        workers, sizes = np.array([names[task] for task in parts]), Counter(names.values())
        twice = (same & (workers[:, None] == workers)).any(axis=1).sum()
        alone = all(sizes[names[t]] == 1 for t in tasks if len(t.outlines) >= _FEWEST_PARTS)
        # Some neighbours' boxes overlap, but joining two workers doubles most objects.
        if alone and 2 * twice <= same.any(axis=1).sum() and 2 * len(sizes) <= len(tasks):
            fitting.append((pattern, workers.tolist()))
    return min(fitting, key=lambda each: len(set(each[1])), default=None)


def _painted_background(
    tasks: Sequence[Task], shape: Shape, options: ReadingOptions
) -> OptionError | None:
    """Most masks are one object that takes most of the image and of its border."""
    if options.background == 0 or options.mask_kind != "auto":
        return None
    found = [task for task in tasks if task.painted and _is_background(task, shape)]
    if 2 * len(found) <= len(tasks):
        return None
    paint, filled = max(found[0].outlines, key=_area), PaintIndex.of(found[0])
    shown = preview_of([paint], shape)
    for task in (each for each in tasks if each.painted and each.outlines and each not in found):
        if np.mean(filled.at(PaintIndex.of(task).sample()) < 0) > 0.5:
            return OptionError(
                f"{task.source or task.worker} is inverted relative to the other masks: it has its "
                "objects where they have their background. Invert it, and save it again.",
                Remedy("To let the others outvote it,", "background", paint.paint, shown == 0),
            )
    return OptionError(
        f"{found[0].source or found[0].worker} has one object of the value {paint.paint} that "
        "fills most of the image and its border, as a background does.",
        Remedy(f"If {paint.paint} is the background,", "background", paint.paint, shown == 0),
        Remedy("If it is an object,", "background", 0, shown),
    )


def _area(outline: Outline) -> int:
    return 0 if outline.runs is None else pixel_count(outline.runs)


def _is_background(task: Task, shape: Shape) -> bool:
    # An object in a hole of another object is a patch of its own, but of the same value.
    if len({each.paint for each in task.outlines}) != 1 or not task.outlines[0].paint:
        return False
    rows = prod(shape[:-1])
    tall = [each for each in task.outlines if each.runs is not None and 2 * len(each.runs) > rows]
    largest = max(tall or task.outlines[:1], key=_area)
    if (runs := largest.runs) is None or not prod(shape) / 2 < _area(largest) < prod(shape):
        return False
    height, width = shape[-2:]
    border = pixel_count(runs[np.isin(runs[:, -3], (0, height - 1))])
    border += int((runs[:, -2] == 0).sum() + (runs[:, -1] == width).sum())
    # More than a region at one side of the image can have.
    return bool(border > 0.75 * 2 * (height + width) * prod(shape[:-2]))


def _blended_edges(
    tasks: Sequence[Task], shape: Shape, options: ReadingOptions
) -> OptionError | None:
    """Slivers of several values line the objects of some mask."""
    if options.mask_kind == "labels":
        return None
    for task in tasks:
        few = 0 < len({each.paint for each in task.outlines} - {""}) < _FEWEST_SHADES
        if not task.painted or (few and options.mask_kind == "classes") or not _is_blended(task):
            continue
        shown = preview_of(task.outlines, shape)
        remedies = [Remedy("If each value is an object as it is,", "mask_kind", "labels", shown)]
        remedies += [Remedy("If they are thin classes,", "mask_kind", "classes", shown)] * few
        whole = patches(union([each.runs for each in task.outlines if each.runs is not None]))
        # JPEG also scatters specks over the background, which would become objects.
        if min(map(pixel_count, whole)) > _SPECK:
            lead = "If no two objects touch, so that all values can be one paint,"
            remedies.insert(0, Remedy(lead, "mask_kind", "binary", shown != 0))
        return OptionError(
            f"{task.source or task.worker} has blended edges: other values line its objects, as "
            "after smooth resizing or JPEG. Resize labels with no interpolation (nearest "
            "neighbour), and save them as PNG or TIFF.",
            *remedies,
        )
    return None


def _is_blended(task: Task) -> bool:
    """Whether many edges have a sliver: a short run, astray from its value, between two others."""
    parts = [each.runs for each in task.outlines if each.runs is not None]
    values = [o.paint or str(at) for at, o in enumerate(task.outlines) if o.runs is not None]
    if len(set(values)) < 2:
        return False
    runs = np.concatenate(parts)
    short = (lengths := runs[:, -1] - runs[:, -2]) <= _SPECK
    if short.sum() < (enough := max(_FEWEST_SLIVERS, np.sum(~short) / 3)):
        return False
    owner = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
    codes = np.append(np.unique_inverse(values).inverse_indices, -1)
    patch, value = connected_parts(runs, owner), codes[owner]
    size, largest = np.bincount(patch, lengths)[patch], np.zeros(len(codes))
    np.maximum.at(largest, value, size)
    astray, paint = short & ((size < largest[value]) | (size <= _SPECK)), PaintIndex(parts)
    left, right = runs[astray, :-1], np.delete(runs[astray], -2, axis=1)
    left[:, -1] -= 1
    slivers = np.bincount(value[astray][codes[paint.at(left)] != codes[paint.at(right)]])
    # One value may be a thin class, such as a wall or a sheath.
    return bool(slivers.sum() - slivers.max(initial=0) >= enough)


def preview_of(outlines: Sequence[Outline], shape: Shape) -> Array:
    """A small label image of the outlines. A volume's are seen from above."""
    from napari_iastaple.geometry.outlines import paint_outlines  # Loads numba.

    flat = [
        replace(each, z=None, runs=None if each.runs is None else each.runs[:, -3:])
        for each in outlines
    ]
    step = max(shape[-2:]) // PREVIEW_SIDE + 1
    return paint_outlines(flat, shape[-2:])[::step, ::step].copy()
