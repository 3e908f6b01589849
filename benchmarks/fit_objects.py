"""Fits the weights from which each job's detector starts: `fusion/weights/objects.json`.

    python -m benchmarks.fit_objects

They are fitted on synthetic objects alone, so every real image is new to them.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.synthetic import SIDE, log_uniform, smooth_noise
from benchmarks.weights import save_array
from napari_iastaple.fusion.plus.background import SIGNIFICANT, Relief
from napari_iastaple.fusion.plus.classifier import stacked
from napari_iastaple.fusion.plus.network import Context, untrained
from napari_iastaple.fusion.plus.separate.detection import blank_lesson, cores, in_units
from napari_iastaple.geometry.filters import blur
from napari_iastaple.model.arrays import Array, Labels

SCENES, STEPS = 700, 80_000


def scattered(random: np.random.Generator, width: float, sheath: float) -> Labels:
    """Ellipses of many sizes. Without a `sheath`, those that meet press against each other."""
    rows, columns = np.indices((SIDE, SIDE))
    labels, nearest = np.zeros((SIDE, SIDE), np.int32), np.ones((SIDE, SIDE))
    spread, gap = random.uniform(0.1, 0.5), random.uniform(0.8, 1.3)
    placed = np.zeros((0, 3))
    for _ in range(round(random.uniform(0.3, 10 if sheath else 3) * (SIDE / width) ** 2)):
        place, radius = random.uniform(0, SIDE, 2), width / 2 * random.lognormal(0, spread)
        if (
            np.hypot(*(placed[:, :2] - place).T)
            < (1 if sheath else gap) * (placed[:, 2] + radius) + 1.5 * sheath
        ).any():
            continue
        placed = np.r_[placed, [[*place, radius]]]
        offset = (rows - place[0] + 1j * (columns - place[1])) * np.exp(1j * random.uniform(0, 7))
        long = random.uniform(1, 1.4)
        distance = np.hypot(offset.real / long, offset.imag * long) / radius
        labels[distance < nearest] = len(placed)
        nearest = np.minimum(nearest, distance)
    return labels


def lesson(seed: int) -> tuple[Array, Labels]:
    """Bright objects as some microscope might show them, and their labels."""
    random = np.random.default_rng(seed)
    between, field = partial(log_uniform, random), partial(smooth_noise, random)

    width = between(9, 30)
    sheath = width * between(0.12, 0.35) * (random.random() < 0.35)
    labels = scattered(random, width, sheath)
    apart = ndimage.maximum_filter(labels, 3) == ndimage.minimum_filter(labels, 3)
    depth = ndimage.distance_transform_edt(apart & (labels > 0)) + 1
    light = (labels > 0) * random.lognormal(0, between(0.1, 0.5), labels.max() + 1)[labels]
    light *= 1 - random.uniform(0, 0.6) * np.exp(-depth / between(1, width / 4))
    light *= np.exp(between(0.03, 0.3) * field(between(0.8, 3)))
    if sheath:
        # A sheath round each object, and between the sheaths tissue that may be as bright.
        beyond = ndimage.distance_transform_edt(labels == 0) > sheath
        light += beyond * (random.uniform(0.4, 1.1) + between(0.05, 0.3) * field(between(1, 3)))
    light = blur(light, between(0.4, 1.5)) + between(0.01, 0.3) * blur(light, width / 2)
    light += between(0.003, 0.08) * field(between(2, 20))
    grain = between(0.015, 0.25) * field(between(0.2, 0.9))
    light += grain * np.sqrt(between(0.1, 1) + light.clip(0))
    relief = Relief.of(light.astype(np.float32), width, 3 * width)
    return in_units(relief, SIGNIFICANT), labels


def main() -> None:
    images, labels = zip(*map(lesson, range(SCENES)), strict=True)
    blank = np.concatenate(
        np.array_split(blank_lesson(0, 1 / SIGNIFICANT)[:, : 2 * SIDE], 2, axis=1)
    )
    context = Context(stacked([*images, blank], "symmetric"))
    pixels = np.flatnonzero(stacked([np.ones_like(each) for each in (*images, blank)]))
    networks = [untrained(0)]
    for targets in ([each > 0 for each in labels], map(cores, labels)):
        wanted = stacked([*targets, 0 * blank]).reshape(-1)[pixels]
        networks.append(context.train(networks[-1], pixels, wanted, STEPS, 0, True, rate=0.3))
    fitted_on = "Synthetic objects, and no real image"
    save_array("objects", np.concatenate(networks[1:]), "benchmarks/fit_objects.py", fitted_on)


if __name__ == "__main__":
    main()
