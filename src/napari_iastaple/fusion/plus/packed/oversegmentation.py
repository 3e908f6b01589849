"""The costly half of fusing cells: learn the image, judge the outlines by it, and snap them."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_iastaple.fusion.plus.background import unframed
from napari_iastaple.fusion.plus.classifier import PixelClassifier, Tally
from napari_iastaple.fusion.plus.packed.fragments import (
    Fragments,
    cut_into_fragments,
    landscape_of,
    open_small_cells,
)
from napari_iastaple.fusion.plus.packed.gaps import Looks
from napari_iastaple.fusion.plus.packed.snapping import (
    Offset,
    heights_under,
    moved_outwards,
    resample,
    snap,
)
from napari_iastaple.fusion.plus.trust import (
    duplicate_weight,
    reputation,
    trust_by_image,
    trust_by_peers,
)
from napari_iastaple.fusion.prepare.scales import common_inset
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import wall_pixels
from napari_iastaple.geometry.outlines import Cover, Outlines, cover
from napari_iastaple.geometry.votes import rasterize
from napari_iastaple.model.arrays import Array, Mask, Window, widened
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.runtime.memory import bands
from napari_iastaple.runtime.parallel import both

IMAGE_WEIGHT = 2.0
"""In placing a wall, the image counts as this many outlines."""
_FEWEST_OUTLINES = 4
_LESSON_PIXELS = 800_000
"""The network learns from about this many of the outlined pixels; it is too small to need more."""
_LESSON_SIDE = 160
WIDEST_LINE = 3.0
_DRAWN_SHARE = 0.3
"""The drawn line keeps a say, since workers also see what the network does not."""


@dataclass(frozen=True, eq=False)
class Oversegmentation:
    """On the shrunk grid. Arrays with a row for each outline follow `problem.outlines`."""

    fragments: Fragments
    looks: Looks
    network: Array | None
    """The pixel classifier's weights; None if the image taught nothing."""
    noise_network: Array | None
    skill: float
    image_offset: Array
    weight: Array
    """For each outline, how much its vote counts, from 0 to 1."""
    cover: Cover
    """Of the fragments by the snapped outlines."""
    lesson: "_Lesson | None"
    """Kept only if there is a draft or a witness, along whose walls the image may be cut again."""


@dataclass(frozen=True, eq=False)
class _Lesson:
    image: Array
    membrane: Array
    gray: Array
    """Normalised, and scaled to about 1 on walls and 0 in cells."""
    visible: Array
    """The chance of a wall that noise would not explain."""
    network: Array | None
    noise_network: Array | None
    skill: float
    image_offset: Array
    trust: Array
    outlines: Outlines
    """Moved to where the walls are thought to be."""


def oversegment(problem: Problem) -> Generator[Step, None, Oversegmentation]:
    line, share = min(problem.scales.membrane_width, WIDEST_LINE), duplicate_weight(problem)
    lesson = yield from _learn(problem, share, line)
    weight, height = lesson.trust * share, np.empty(problem.shape, np.float32)
    image_weight = 0.5 if lesson.network is None else IMAGE_WEIGHT
    if lesson.network is None and problem.outlines.drawn.any():
        # With no image to snap to, only wide lines close the gaps between polygons.
        width = problem.scales.membrane_width
    else:
        width = line
    for rows in bands(problem.shape):
        tally = _tally(lesson.outlines, weight, width, rows)
        height[rows] = tally.blended(lesson.membrane[rows], image_weight)
    del tally
    blur(height, 0.7, out=height).clip(0, 1, out=height)
    open_small_cells(height, problem.outlines, weight, line)
    landscape, hollows = landscape_of(height)
    del height
    yield Step("Finding walls", 0.45, lambda: landscape / np.float32(255))
    fragments = cut_into_fragments(landscape, hollows, lesson.membrane, lesson.gray)
    keep = problem.draft is not None or bool(problem.witnesses)
    return _described(fragments, lesson, weight, keep)


def along_draft(found: Oversegmentation, draft: Outlines, share: float) -> Oversegmentation:
    """Cut again, in a landscape of which a draft's walls make up a share."""
    assert found.lesson is not None
    walls = blur(wall_pixels(draft.painted()), 0.6)
    height = (1 - share) / 255 * found.fragments.height + share * (1.5 * walls).clip(max=1)
    lesson = found.lesson
    fragments = cut_into_fragments(
        *landscape_of(height.astype(np.float32)), lesson.membrane, lesson.gray
    )
    return _described(fragments, lesson, found.weight, keep=False)


def from_seeds(found: Oversegmentation, seeds: Mask) -> Oversegmentation:
    """Cut the same landscape again, into a fragment for each connected part of `seeds`."""
    lesson = found.lesson
    assert lesson is not None
    fragments = cut_into_fragments(found.fragments.height, seeds, lesson.membrane, lesson.gray)
    return _described(fragments, lesson, found.weight, keep=False)


def _described(
    fragments: Fragments, lesson: _Lesson, weight: Array, keep: bool
) -> Oversegmentation:
    looks, covered = both(
        lambda: Looks.of(fragments, lesson.image, lesson.membrane, lesson.visible),
        lambda: cover(lesson.outlines, fragments.labels),
    )
    return Oversegmentation(
        fragments,
        looks,
        lesson.network,
        lesson.noise_network,
        lesson.skill,
        lesson.image_offset,
        weight,
        covered,
        lesson if keep else None,
    )


def _learn(problem: Problem, share: Array, line: float) -> Generator[Step, None, _Lesson]:
    """Learn from the outlines as drawn, snap them to what that shows, and learn again.

    The peak of a fusion's memory lies here, so each large array goes as soon as it has served.
    """
    yield Step("Learning the image", 0.0)
    pooled, cell_width = problem.pooled, problem.scales.cell_width
    as_drawn, classifier = both(partial(_as_drawn, problem), partial(PixelClassifier, problem))
    drawn, tally = as_drawn
    chance = None if tally is None else classifier.learn_and_check(tally, 300)
    del as_drawn, tally
    taught = chance is not None
    if chance is None and classifier.borrow():
        chance = classifier.steady_chance()
    if chance is None:
        trust = trust_by_peers(problem)[0][problem.outlines.task]
        blank = np.zeros(problem.shape, np.float32)
        return _Lesson(
            problem.gray,
            blank,
            blank,
            blank,
            None,
            None,
            0.0,
            np.zeros(2),
            trust,
            resample(problem.outlines, 2.0),
        )

    yield Step("Snapping outlines to membranes", 0.15, chance.copy)
    trust, snapped = _judge_and_snap(problem, drawn, blur(chance, 0.6))
    if taught:
        offset = Offset.learned(drawn, snapped, trust, cell_width)
    else:
        known = pooled.image_offset if isinstance(pooled, PlusModel) else None
        offset = Offset.uniform(known, drawn, cell_width)
    shown = _shown(problem)
    examples, outlines = snapped.where(shown), _placed(drawn, snapped, offset)
    del drawn, snapped
    if taught and not problem.stop.is_set():
        del chance
        yield Step("Learning the image again", 0.3)
        tally = Tally.of(rasterize(examples.apart(), "cells", line), (trust * share)[shown])
        classifier.learn(tally, 1000)
        classifier.learn_noise(tally)
        del tally
        chance = classifier.chance()
    gray, visible = both(partial(_like_membrane, classifier.smoothed, chance), classifier.visible)
    learned = classifier.weights, classifier.noise_weights, classifier.skill
    del classifier
    visible = offset.applied_to(visible)
    membrane = offset.applied_to(chance)
    del chance
    _close_at_frame(unframed(problem.gray), membrane, gray, visible)
    return _Lesson(problem.gray, membrane, gray, visible, *learned, offset.overall, trust, outlines)


def _placed(drawn: Outlines, snapped: Outlines, offset: Offset) -> Outlines:
    """The outlines where the walls are thought to be."""
    moved = offset.at(snapped.centres).repeat(np.diff(snapped.point_starts), axis=0)
    moved += snapped.points
    for some in bands(moved.shape):
        moved[some] += _DRAWN_SHARE * (drawn.points[some] - moved[some])
    return replace(snapped, points=moved)


def _close_at_frame(inner: Window, *maps: Array) -> None:
    """A frame holds no walls, and its edge ends the cells that it cuts."""
    for each in maps:
        kept = each[inner].copy()
        each[:] = 0
        each[widened(inner, 2, each.shape)] = 1
        each[inner] = kept


def _as_drawn(problem: Problem) -> tuple[Outlines, Tally | None]:
    """The outlines with evenly spaced points, and their votes if there are enough to learn from."""
    outlines, scales = problem.outlines, problem.scales
    drawn = resample(outlines, 2.0)
    if len(outlines) < _FEWEST_OUTLINES:
        return drawn, None
    # The network would take an inset that all share for the look of a membrane.
    drawn = moved_outwards(drawn, common_inset(problem.gray, outlines, scales.cell_width))
    repute = reputation(outlines.workers, problem.pooled)[outlines.task_worker]
    votes = rasterize(drawn.where(_shown(problem)), "cells", scales.membrane_width)
    return drawn, Tally.of(votes, repute)


def _shown(problem: Problem) -> Mask:
    """The outlines that the network learns from: all, or those in evenly spread squares."""
    share = _LESSON_PIXELS / max(int(np.count_nonzero(problem.coverage)), 1)
    column, row = (problem.outlines.centres // _LESSON_SIDE).T
    _, square = np.unique(row * problem.shape[1] + column, return_inverse=True)
    # Multiples of the golden ratio fall evenly, and never in step with a grid.
    return square * 0.618034 % 1 < share


def _tally(outlines: Outlines, weight: Array, line: float, rows: slice) -> Tally:
    """The votes on some rows, of outlines that each have a weight of their own."""
    near = outlines.reaching(rows.start - line - 1, rows.stop + line + 1)
    some = outlines if near.all() else outlines.where(near)
    return Tally.of(rasterize(some.apart(), "cells", line).band(rows), weight[near])


def _judge_and_snap(problem: Problem, drawn: Outlines, ridge: Array) -> tuple[Array, Outlines]:
    """Trust is judged first, since snapping makes even a scribble look good."""
    lift = heights_under(drawn, ridge) - _usual(ridge, problem.coverage > 0)
    trust = trust_by_image(problem.outlines, lift)[drawn.task]
    reach = float(np.clip(0.16 * problem.scales.cell_width, 2, 5))
    return trust, snap(drawn, ridge, reach, pull=0.2, bend=0.02)


def _like_membrane(gray: Array, membrane: Array) -> Array:
    some, share = gray[::3, ::3], membrane[::3, ::3]
    wall, cell = (np.average(some, weights=each**2 + 1e-9) for each in (share, 1 - share))
    # The floor is for walls that are steps in brightness, and no ridges.
    contrast = np.copysign(max(abs(wall - cell), 0.5 * some.std(), 1e-6), wall - cell)
    scaled = gray - np.float32(cell)
    scaled /= np.float32(contrast)
    return scaled


def _usual(image: Array, within: Array) -> float:
    return float(image[within].mean()) if within.any() else 0.0
