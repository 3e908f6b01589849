"""Whether outlines follow anything in the image, and if not, which mistake would explain it."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_iastaple.arrays import Array

FEWEST_OUTLINES = 30

# Real crowds score 1.4 to 3.3, and misplaced outlines about 0.1.
_UNALIGNED = 0.35
_ALIGNED = 0.9
_SAMPLE = 200
_SCALES_TRIED = 300


class _Probes:
    """Points on some outlines, each paired with one halfway to its outline's centre."""

    def __init__(self, rings: Sequence[Array]) -> None:
        rings = [ring[:: len(ring) // 32 + 1] for ring in rings]
        self.sizes = np.array([len(ring) for ring in rings])
        self.starts = np.cumsum(self.sizes) - self.sizes
        on = np.concatenate(rings)
        centres = np.add.reduceat(on, self.starts) / self.sizes[:, None]
        self.points = np.stack([on, (on + np.repeat(centres, self.sizes, axis=0)) / 2])

    def alignment(self, pixels: Array, points: Array) -> float:
        """How consistently outline and inside differ in brightness, were the probes at `points`."""
        x, y = np.clip(points, 0, np.array(pixels.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
        on, inside = np.nan_to_num(pixels[y, x].reshape(*x.shape, -1).astype(float))
        contrast = np.add.reduceat(np.sign(on - inside), self.starts) / self.sizes[:, None]
        return float(np.max(np.abs(contrast.mean(axis=0)) / (contrast.std(axis=0) + 0.05)))


def find_mistake(rings: Sequence[Array], pixels: Array) -> str | None:
    """The change, in words, that would make outlines follow an image that they now ignore.

    Outlines that follow nothing whatever is tried get None: they are a bad worker's, not a mistake.
    """
    spread = _Probes(rings[:: len(rings) // _SAMPLE + 1])
    if spread.alignment(pixels, spread.points) > _UNALIGNED:
        return None
    convincing = max(_ALIGNED, 6 / np.sqrt(len(spread.sizes)))
    size = np.array(pixels.shape[1::-1])
    mirrored = spread.points * (1, -1) + (0, size[1])
    for change, points in (
        ("with x and y swapped", spread.points[..., ::-1]),
        ("with y counted from the bottom", mirrored),
        ("if read as per cent, which is the wrong scale", spread.points * size / 100),
    ):
        if spread.alignment(pixels, points) > convincing:
            return change
    # Near the origin a rough scale is near enough.
    nearest = _Probes(sorted(rings, key=lambda ring: ring[0].max())[:_SAMPLE])
    filling = (size / np.maximum(spread.points.max(axis=(0, 1)), 1e-6)).min()
    scores = {
        scale: nearest.alignment(pixels, nearest.points * scale) for scale in _scales(filling)
    }
    best = max(scores, key=scores.__getitem__, default=1)
    if scores.get(best, 0) > convincing:
        return f"at another scale, about {best:.2g} times as large"
    return None


def _scales(filling: float) -> Iterator[float]:
    """From a third of the scale that fills the image up to that one."""
    for scale in np.geomspace(filling / 3, filling * 1.05, _SCALES_TRIED).tolist():
        # A slight change of scale would also undo a sloppy worker's shift.
        if not 0.87 < scale < 1.15:
            yield scale
