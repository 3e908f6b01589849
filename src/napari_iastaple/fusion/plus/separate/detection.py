"""Finds objects in the image with two networks that the consensus taught.

One tells foreground from background, and the other marks the core of each object. Both start from
weights that were fitted on synthetic objects. Objects that touch are parted by a watershed on the
depth inside the foreground, raised at the cores.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy

from napari_iastaple.fusion.logistic import load_array
from napari_iastaple.fusion.plus.background import (
    SIGNIFICANT,
    Relief,
    blank_images,
    mirrored,
    unframed,
)
from napari_iastaple.fusion.plus.classifier import busiest, stacked
from napari_iastaple.fusion.plus.network import BATCH, WEIGHTS_SHAPE, Context
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.geometry.filters import blur, enlarge, local_mean, repeat, sample, shrink
from napari_iastaple.geometry.labels import (
    BARRED,
    areas,
    components,
    join_hills,
    pieces,
    wall_contacts,
    watershed,
)
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.learned import PlusModel

NETWORK_SHAPE = (2, *WEIGHTS_SHAPE)
PICKY = 0.5
"""Workers who drew less than this share of the objects among their outlines only gave examples."""
_WIDTH = 20
"""The image is shrunk until objects are about this wide."""
_CORE = 0.4
"""An object's core is deeper inside it than this share of its greatest depth."""
_FOREGROUND = 0.3
_SADDLE = 0.88
"""Two hills are two objects if the saddle between them is below this share of the lower one."""
_ZOOMS = 0.55, 0.75, 1, 1.5
_LEAST_SKILL = 0.4
_FOLDS, _ENOUGH_PATCHES = 5, 60
"""Folds are held out in turn until they have so many patches. Neighbouring pixels err together,
so on fewer the least skill is within three standard deviations of luck."""
_LESSON_SIDE = 1024
_FIRST_STEPS, _STEPS = 300, 3000
_GENTLE = 0.3
"""The rate of learning for a first look, as a share of the usual one."""
_ENOUGH_OBJECTS = 50
"""From so many examples, the networks are trained in full."""
_FEWEST_PIXELS = 10
_BY_HEART = 3
"""A network can tell about so many objects from their like by their chance marks alone."""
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
        """See `PlusModel`. It is that of the borrowed networks, until the job has its own."""

    @cached_property
    def image(self) -> Array:
        """What the networks read."""
        if self.clarity is not None:
            return in_units(self._relief(self.clarity), abs(self.clarity))
        # A stored model without a clarity was trained on standard scores.
        detail = self._detail()
        return np.arcsinh(detail / (detail.std() or 1))

    def _detail(self) -> Array:
        detail = self._gray - local_mean(self._gray, 2 * self._shading_scale)
        return detail / (abs(detail).max() or 1)

    def _relief(self, sign: float) -> Relief:
        return Relief.of(self._gray if sign > 0 else -self._gray, self._width, self._shading_scale)

    def first_networks(self, labels: Labels) -> Array | None:
        """The fitted networks, trained on the objects and their rims if they fail on those.

        None if even then they cannot foretell pixels that were held out.
        """
        seed, labels = self._problem.parameters.seed, sample(labels, self.step)
        pixels = np.flatnonzero(self._with_rims(labels > 0))
        wanted = labels.reshape(-1)[pixels] > 0
        rows, columns = np.array(np.divmod(pixels, labels.shape[1])) // max(
            4, round(self._width / 2)
        )
        fold, patch = (rows + 2 * columns) % _FOLDS, rows * labels.shape[1] + columns
        if min(np.bincount(2 * (fold == 0) + wanted, minlength=4)) < _FEWEST_PIXELS:
            return None
        detail = self._detail().reshape(-1)[pixels]
        sign = 1 if detail[wanted].mean() > detail[~wanted].mean() else -1
        relief = self._relief(sign)
        clarity = max(relief.contrast / relief.noise, SIGNIFICANT)
        context = Context(in_units(relief, clarity))
        networks = load_array("objects").reshape(NETWORK_SHAPE)

        def foretells(guess: Array, truth: Mask) -> bool:
            return bool(guess.std() > 0.01 and np.corrcoef(guess, truth)[0, 1] >= _LEAST_SKILL)

        guess = context.chance_at(networks[0], pixels)
        if not foretells(guess, wanted):
            trained = []
            for at in np.unique(fold):
                held, tested = fold == at, fold <= at
                trained.append(
                    context.train(
                        networks[0], pixels[~held], wanted[~held], _FIRST_STEPS, seed, True
                    )
                )
                guess[held] = context.chance_at(trained[-1], pixels[held])
                if len(np.unique(patch[tested])) >= _ENOUGH_PATCHES:
                    break
            if not foretells(guess[tested], wanted[tested]):
                return None
            networks[0] = trained[0]
        self.clarity, self.image = sign * clarity, context.image
        return networks

    def passed_over(self, front: Array, labels: Labels, searched: Mask) -> tuple[float, Mask]:
        """The share of the objects in `searched` space that were drawn, and where others may lie.

        A network learns to tell what was drawn from all else. As in Elkan and Noto (2008), its
        mean answer on the drawn objects is that share, which objects that look different and were
        left out on purpose do not lower.
        """
        seed, labels = self._problem.parameters.seed, sample(labels, self.step)
        inside, context = labels > 0, Context(self.image)
        blank = (sample(searched, self.step) | self._with_rims(inside)) & ~inside
        random = np.random.default_rng(seed)
        # Both kinds are shown equally often, and the odds are put right afterwards.
        pixels = np.concatenate(
            [random.choice(np.flatnonzero(each), _FIRST_STEPS * BATCH) for each in (inside, blank)]
        )
        trained = context.train(
            front, pixels, inside.reshape(-1)[pixels], _FIRST_STEPS, seed, True, _GENTLE
        )
        chance = context.chance(trained)
        drawn = chance * inside.sum() / (chance * inside.sum() + (1 - chance) * blank.sum())
        # An object counts once for each outline, since a choice that others repeat is no chance.
        examples = max(len(np.unique(labels[inside])), len(self._problem.outlines))
        share = float(drawn[cores(labels)].mean()) * examples / (examples + _BY_HEART)
        near = scipy.ndimage.binary_dilation(inside, iterations=2)
        # Most examples of background were objects then, and spoilt this network.
        alike = (context.chance(front) if share < PICKY else blur(drawn, 1.0)) > _FOREGROUND
        return share, repeat(alike & ~near, self.step, self._problem.shape)

    def _with_rims(self, inside: Mask) -> Mask:
        side = 2 * max(1, round(0.2 * self._width)) + 1
        return np.asarray(scipy.ndimage.maximum_filter(inside, side))

    def learn(
        self, networks: Array, labels: Labels, empty: Mask, undecided: Mask
    ) -> Generator[Step, None, Array | None]:
        """The `first_networks` trained further, as far as the objects are many. None if stopped.

        Background is what is `empty` or on a rim, unless it has a label or is `undecided`.
        """
        assert self.clarity is not None
        seed, stop, clarity = self._problem.parameters.seed, self._problem.stop, abs(self.clarity)
        labels = sample(labels, self.step)
        window = busiest(labels > 0, _LESSON_SIDE)
        labels, image = labels[window], self.image[window]
        empty, undecided = (sample(each, self.step)[window] for each in (empty, undecided))
        inside = labels > 0
        known = inside | (empty | self._with_rims(inside)) & ~undecided
        present = np.unique(labels[inside])
        freedom = min(len(present) / _ENOUGH_OBJECTS, 1)
        steps = max(_FIRST_STEPS, round(freedom * _STEPS))

        # Small objects have few pixels, and would otherwise hardly be learned.
        area = np.bincount(labels.reshape(-1)).clip(min=1)
        often = np.where(inside, np.sqrt(np.median(area[present]) / area)[labels], 0.6) * known
        blank = blank_lesson(seed, min(1 / SIGNIFICANT, _NOISIER / clarity))
        lesson = Context(stacked([_zoomed(image, 1), blank], "symmetric"))
        often = _zoomed(often, 0, weigh=True)
        noise = np.full(blank.shape, _BLANK_WEIGHT * often.sum() / blank.size)
        often = stacked([often, noise]).reshape(-1)
        pixels = np.random.default_rng(seed).choice(
            len(often), steps * BATCH // 2, p=often / often.sum()
        )
        trained = []
        for index, target in enumerate((inside, cores(labels))):
            yield Step("Learning the image", 0.15 * (index + 1))
            if stop.is_set():
                return None
            wanted = stacked([_zoomed(target, 1), 0 * blank]).reshape(-1)[pixels]
            trained.append(
                lesson.train(
                    networks[index],
                    pixels,
                    wanted,
                    steps,
                    seed,
                    True,
                    freedom,
                )
            )
        return np.stack(trained)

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

    def blobs(self, least: float, most: float) -> tuple[Labels, Array]:
        """What stands out from the noise with an area in some range, cut at half its own height.

        Returns the labels, and from label 1 the heights as shares of a bright object's.
        """
        relief = self._relief(self.clarity or 1)
        smooth, noise = blur(relief.height, max(1.0, self._width / 16)), relief.least_rise
        side = 2 * max(2, round(self._width / 4)) + 1
        top = scipy.ndimage.maximum_filter(smooth, side)
        inside = scipy.ndimage.binary_fill_holes((top > noise) & (2 * smooth > top))
        labels = components(inside)
        clumps = inside & (areas(labels) * self.step**2 > most)[labels]
        if clumps.any():
            parts = _summits(blur(scipy.ndimage.distance_transform_edt(clumps), 1.0), clumps)
            labels = pieces(np.where(clumps, parts + labels.max(), labels).astype(np.int32))
        size, height = areas(labels), _means(labels, smooth, labels.max() + 1)
        around = scipy.ndimage.maximum_filter(labels, side) * ~inside
        rise = height - _means(around, smooth, len(size))
        kept = (rise > noise) & (size * self.step**2 >= least) & (size * self.step**2 <= most)
        within = np.zeros(self._problem.shape, np.bool_)
        within[self._window] = True
        labels = repeat(labels, self.step, within.shape) * within
        kept &= areas(labels, len(size)) > 0
        kept[0] = False
        labels = (np.cumsum(kept) * kept).astype(np.int32)[labels]
        return labels, height[kept] / relief.unit(abs(self.clarity or SIGNIFICANT))

    def _described(self, labels: Labels, front: Array, core: Array) -> Detections:
        size, own = labels.max() + 1, labels > 0
        image = repeat(self.image, self.step, labels.shape)
        around = ring_around(labels, max(2, 0.2 * self._width * self.step))
        mean = partial(_means, size=size)
        peak = np.zeros(size, np.float32)
        np.maximum.at(peak, labels[own], core[own])
        looks = [mean(around, front), peak - mean(labels, front)]
        for regions in (labels, around):
            level = mean(regions, image)
            looks += [level, np.sqrt((mean(regions, image * image) - level**2).clip(min=0))]
        return Detections(labels, (peak + mean(labels, front))[1:] / 2, np.transpose(looks)[1:])


def ring_around(labels: Labels, reach: float) -> Labels:
    """The background within `reach` pixels of each object, under the object's label."""
    side = 2 * max(1, round(reach)) + 1
    return np.asarray(scipy.ndimage.maximum_filter(labels, side) * (labels == 0))


def _means(regions: Labels, values: Array, size: int) -> Array:
    flat = regions.reshape(-1)
    return np.bincount(flat, values.reshape(-1), size) / np.bincount(flat, None, size).clip(1)


def in_units(relief: Relief, clarity: float) -> Array:
    return _tamed(relief.height / np.float32(relief.unit(clarity)))


def blank_lesson(seed: int, noise: float) -> Array:
    """Unevenly lit images without objects, whose `noise` is in units of an object's height."""
    blank = noise * blank_images(seed)
    shading = blur(np.random.default_rng(seed).standard_normal(blank.shape), 2 * _WIDTH)
    return _tamed(blank + shading * (_SHADING / shading.std()))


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
