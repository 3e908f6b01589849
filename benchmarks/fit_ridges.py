"""Fits the weights from which each job's pixel classifier starts: `fusion/weights/ridges.json`.

    python -m benchmarks.fit_ridges

They are fitted on synthetic tissue alone, so every real image is new to them. Run `fit_walls` and
`fit_suspicion` afterwards.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.synthetic import SIDE, log_uniform, smooth_noise
from benchmarks.weights import save_array
from napari_iastaple.fusion.plus.classifier import in_local_contrast, stacked
from napari_iastaple.fusion.plus.network import Context, untrained
from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import draw_membranes
from napari_iastaple.model.arrays import Array
from napari_iastaple.simulate.tissue import make_tissue

TISSUES, STEPS = 600, 80_000


def lesson(seed: int) -> tuple[Array, Array]:
    """Bright walls as some microscope might show them, and where they are."""
    random = np.random.default_rng(seed)
    between, field = partial(log_uniform, random), partial(smooth_noise, random)

    cell = between(9, 40)
    width = between(1.5, min(6, cell / 3))
    tissue = make_tissue(
        (SIDE, SIDE), cell, seed, membrane_width=width, noise=0, faint=between(0.05, 0.4)
    )
    light = blur(tissue.image, between(0.1, 0.4 * width))
    light = (light - np.quantile(light, 0.05)).clip(0) / np.ptp(np.quantile(light, [0.05, 0.95]))
    # Faint walls get fainter, and whole regions dimmer.
    light = light ** between(1, 1.8) * np.exp(between(0.05, 0.6) * field(cell / 2))
    light *= np.exp(between(0.05, 0.5) * field(between(0.7, 3)))
    specks = (random.random(light.shape) < between(0.0003, 0.02)) * random.exponential(
        size=light.shape
    )
    size = between(0.6, 1.6)
    light += between(0.1, 0.7) * 2 * np.pi * size**2 * blur(specks, size)
    light += between(0.003, 0.12) * field(between(1, 4))
    light += (
        between(0.003, 0.15)
        * random.standard_normal(tissue.reference.max() + 1)[
            ndimage.maximum_filter(tissue.reference, 2)
        ]
    )
    light += (
        between(0.015, 0.4) * np.sqrt(between(0.1, 1) + light.clip(0)) * field(between(0.2, 0.9))
    )
    image = in_local_contrast(light, 0.6 * cell * between(0.7, 1.4), np.ones(light.shape, np.bool_))
    return image, draw_membranes(tissue.reference, min(3, max(2, cell / 5)))


def main() -> None:
    images, walls = zip(*map(lesson, range(TISSUES)), strict=True)
    pixels = np.flatnonzero(stacked([np.ones_like(each) for each in walls]))
    context, wanted = Context(stacked(images, "symmetric")), stacked(walls).reshape(-1)[pixels]
    weights = context.train(untrained(0), pixels, wanted, STEPS, 0, True, rate=0.3)
    save_array("ridges", weights, "benchmarks/fit_ridges.py", "Synthetic tissue, and no real image")


if __name__ == "__main__":
    main()
