"""Finds objects in the image with two networks that the consensus taught.

One tells foreground from background, and the other marks the core of each object. Objects that
touch are parted by a watershed on the depth inside the foreground, raised at the cores.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from napari_iastaple.fusion.plus.background import (
    SIGNIFICANT,
    Relief,
    blank_images,
    mirrored,
    unframed,
)
from napari_iastaple.fusion.plus.classifier import busiest, stacked
from napari_iastaple.fusion.plus.network import WEIGHTS_SHAPE, Context, untrained
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.geometry.filters import blur, enlarge, local_mean, repeat, sample, shrink
from napari_iastaple.geometry.labels import (
    BARRED,
    components,
    join_hills,
    pieces,
    wall_contacts,
    watershed,
)
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.learned import PlusModel

NETWORK_SHAPE = (2, *WEIGHTS_SHAPE)
_WIDTH = 20
"""The image is shrunk until objects are about this wide."""
_CORE = 0.4
"""An object's core is deeper inside it than this share of its greatest depth."""
_FOREGROUND = 0.3
_SADDLE = 0.88
"""Two hills are two objects if the saddle between them is below this share of the lower one."""
_ZOOMS = 0.55, 0.75, 1, 1.5
_LEAST_SKILL = 0.4
_LESSON_SIDE = 1024
_EXAMPLES = 300_000
_STEPS = 3000
_GAIN, _FOOT = 3.0, 0.3
"""These give a usual image a mean near 0 and a spread near 1, on which networks learn best."""
_NOISIER = 2.0
"""Blank images are up to this many times as noisy as the job's. More would hide dim objects."""
_SHADING = 0.12
"""The spread of the uneven light on blank images, as a share of an object's height."""
_BLANK_WEIGHT = 0.1
"""How often the networks are shown blank images, compared with the job's own."""


@dataclass(frozen=True, eq=False)
class Detections:
    labels: Labels
    """Numbered from 1 without gaps."""
    confidence: Array
    """For each label from 1, the networks' own belief in it."""
    looks: Array
    """A row for each label from 1, which describes the image in and around it."""


class Detector:
    """Reads one image, on a grid that suits the size of its objects."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.step = step = max(1, round(problem.scales.cell_width / _WIDTH))
        self._width = problem.scales.cell_width / step
        # A blank border would pass for the background, and all within it for objects.
        self._window = window = unframed(problem.gray)
        self._gray = shrink(mirrored(problem.gray[window], window, problem.shape), step)
        self._shading_scale = problem.scales.shading_scale / step
        self.clarity = problem.pooled.clarity if isinstance(problem.pooled, PlusModel) else None
        """See `PlusModel`. It is that of the borrowed networks, until `learn` has found others."""

    @cached_property
    def image(self) -> Array:
        """What the networks read."""
        if self.clarity is not None:
            return _in_units(self._relief(self.clarity), abs(self.clarity))
        # A stored model without a clarity was trained on standard scores.
        detail = self._detail()
        return np.arcsinh(detail / (detail.std() or 1))

    def _detail(self) -> Array:
        detail = self._gray - local_mean(self._gray, 2 * self._shading_scale)
        return detail / (abs(detail).max() or 1)

    def _relief(self, sign: float) -> Relief:
        return Relief.of(self._gray if sign > 0 else -self._gray, self._width, self._shading_scale)

    def learn(
        self, labels: Labels, known: Mask, gappy: bool
    ) -> Generator[Step, None, Array | None]:
        """The networks, or None if they cannot foretell pixels that were held out.

        What is `known` and has no label is background. If the crowd is `gappy`, it may also be
        an object that everybody passed over.
        """
        seed, stop = self._problem.parameters.seed, self._problem.stop
        labels = sample(labels, self.step)
        window = busiest(labels > 0, _LESSON_SIDE)
        labels = labels[window]
        inside = labels > 0
        rim = scipy.ndimage.maximum_filter(inside, 2 * max(1, round(0.2 * self._width)) + 1)
        known = sample(known, self.step)[window] | rim
        pixels = np.flatnonzero(known)
        wanted = inside.reshape(-1)[pixels]
        rows, columns = np.array(np.divmod(pixels, labels.shape[1])) // max(4, round(self._width))
        held = (rows + 2 * columns) % 5 == 0
        if min(np.bincount(2 * held + wanted, minlength=4)) < 10:
            return None
        detail = self._detail()[window].reshape(-1)[pixels]
        sign = 1 if detail[wanted].mean() > detail[~wanted].mean() else -1
        relief = self._relief(sign)
        clarity = max(relief.contrast / relief.noise, SIGNIFICANT)
        whole = _in_units(relief, clarity)
        image = whole[window]
        context = Context(image)
        front = context.train(untrained(seed), pixels[~held], wanted[~held], 200, seed, True)
        chance = context.chance(front)
        guess = chance.reshape(-1)[pixels[held]]
        if guess.std() < 0.01 or np.corrcoef(guess, wanted[held])[0, 1] < _LEAST_SKILL:
            return None
        if gappy:
            known &= rim | (blur(chance, 1.0) < 0.4)

        # Small objects have few pixels, and would otherwise hardly be learned.
        area = np.bincount(labels.reshape(-1)).clip(min=1)
        often = (
            np.where(
                inside, np.sqrt(np.median(area[np.unique(labels[inside])]) / area)[labels], 0.6
            )
            * known
        )
        blank = min(1 / SIGNIFICANT, _NOISIER / clarity) * blank_images(seed)
        shading = blur(np.random.default_rng(seed).standard_normal(blank.shape), 2 * _WIDTH)
        blank = _tamed(blank + shading * (_SHADING / shading.std()))
        lesson = Context(stacked([_zoomed(image, 1), blank], "symmetric"))
        often = _zoomed(often, 0, weigh=True)
        noise = np.full(blank.shape, _BLANK_WEIGHT * often.sum() / blank.size)
        often = stacked([often, noise]).reshape(-1)
        pixels = np.random.default_rng(seed).choice(len(often), _EXAMPLES, p=often / often.sum())
        networks = [front]
        for index, target in enumerate((inside, cores(labels)), 1):
            yield Step("Learning the image", 0.15 * index)
            if stop.is_set():
                return None
            wanted = stacked([_zoomed(target, 1), 0 * blank]).reshape(-1)[pixels]
            networks.append(lesson.train(networks[-1], pixels, wanted, _STEPS, seed + index, True))
        self.clarity, self.image = sign * clarity, whole
        return np.stack(networks[1:])

    def detect(self, networks: Array) -> Detections:
        """The objects in the whole image, at its full size."""
        step, shape = self.step, self._problem.shape
        context = Context(self.image)
        front, core = (context.chance(np.array(each, np.float32)) for each in networks)
        inside = front > _FOREGROUND
        gaps = components(~inside)
        holes = np.bincount(gaps.reshape(-1)) < self._width**2 * 0.5
        inside |= holes[gaps]
        core = blur(core, 0.7)
        height = scipy.ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
        height = blur(height * (0.5 + core), 1.0)
        seeds = _summits(height, inside)
        fine = enlarge(front, step, shape)
        seeds = repeat(seeds, step, shape).astype(np.int32)
        seeds[(fine <= _FOREGROUND) & ~repeat(holes[gaps] & (gaps > 0), step, shape)] = BARRED
        framed = np.ones(shape, np.bool_)
        framed[self._window] = False
        seeds[framed] = BARRED
        labels = pieces(watershed(seeds, (255 - 255 * fine).astype(np.uint8)))
        return self._described(labels, fine, repeat(core, step, shape))

    def _described(self, labels: Labels, front: Array, core: Array) -> Detections:
        size, own = labels.max() + 1, labels > 0
        image = repeat(self.image, self.step, labels.shape)
        reach = max(2, round(0.2 * self._width * self.step))
        around = scipy.ndimage.maximum_filter(labels, 2 * reach + 1) * ~own

        def mean(regions: Labels, values: Array) -> Array:
            flat = regions.reshape(-1)
            return np.bincount(flat, values.reshape(-1), size) / np.bincount(flat, None, size).clip(
                1
            )

        peak = np.zeros(size, np.float32)
        np.maximum.at(peak, labels[own], core[own])
        looks = [mean(around, front), peak - mean(labels, front)]
        for regions in (labels, around):
            level = mean(regions, image)
            looks += [level, np.sqrt((mean(regions, image * image) - level**2).clip(min=0))]
        return Detections(labels, (peak + mean(labels, front))[1:] / 2, np.transpose(looks)[1:])


def _in_units(relief: Relief, clarity: float) -> Array:
    return _tamed(relief.height / np.float32(relief.unit(clarity)))


def _tamed(height: Array) -> Array:
    """Heights in units of an object's, as the networks read them: most finely near its foot."""
    return np.arcsinh(_GAIN * (height - _FOOT))


def cores(labels: Labels) -> Mask:
    """The deepest part of each object."""
    inside, apart = labels > 0, scipy.ndimage.maximum_filter(labels, 2) == labels
    depth = scipy.ndimage.distance_transform_edt(inside & apart)
    deepest = np.zeros(labels.max() + 1)
    np.maximum.at(deepest, labels[inside], depth[inside])
    return depth > _CORE * deepest[labels]


def _zoomed(image: Array, order: int, weigh: bool = False) -> Array:
    """Copies at several sizes, one above the other, which teach sizes that nobody drew.

    With `weigh`, the image holds weights, and every copy gets the same total.
    """
    copies = [scipy.ndimage.zoom(image.astype(np.float32), zoom, order=order) for zoom in _ZOOMS]
    widest, padded = max(copy.shape[1] for copy in copies), []
    for copy, zoom in zip(copies, _ZOOMS, strict=True):
        margins = (6, 6), (0, widest - copy.shape[1])
        if weigh:
            padded.append(np.pad(copy.astype(np.float64) / zoom**2, margins))
        else:
            padded.append(np.pad(copy, margins, "symmetric"))
    return np.concatenate(padded)


def _summits(height: Array, inside: Mask) -> Labels:
    """The hills of a landscape; two are one unless a clear saddle parts them."""
    seeds = components(inside & (height == scipy.ndimage.maximum_filter(height, 3)))
    tops = np.zeros(seeds.max() + 1)
    tops[seeds[seeds > 0]] = height[seeds > 0]
    seeds[~inside] = BARRED
    level = np.sqrt(height.clip(0) / max(height.max(), 1e-6))
    hills = watershed(seeds, (255 - 255 * level).astype(np.uint8))
    first, second, pixel = wall_contacts(hills)
    saddle = (height * inside).reshape(-1)[pixel]
    order = np.argsort(-saddle, kind="stable")
    root = join_hills(first[order], second[order], saddle[order], tops, _SADDLE)
    hills = root[hills]
    hills[~inside] = BARRED
    return watershed(hills, np.zeros(hills.shape, np.uint8))


def borrowed_networks(problem: Problem) -> Array | None:
    """Those that the job's other images taught, if any."""
    pooled = problem.pooled
    if isinstance(pooled, PlusModel) and pooled.network is not None:
        return pooled.network if pooled.network.shape == NETWORK_SHAPE else None
    return None
