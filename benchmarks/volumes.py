"""Volumes: time and memory for five simulated label volumes, beside SimpleITK's binary STAPLE.

    python -m benchmarks.volumes [--depth 128] [--method M] [--target T] [--alone]

At the full depth there are 2,048 objects in 128 x 512 x 512 voxels. Needs no data.
"""

import argparse
import resource
import sys
from collections.abc import Callable
from time import perf_counter, process_time
from typing import TypeVar

import numpy as np

from napari_iastaple import fuse
from napari_iastaple.arrays import Array
from napari_iastaple.fusion.engine import warm_up

Answer = TypeVar("Answer")
PEOPLE, SIDE = 5, 512
_BOX = np.array([16, 32, 32])


def scene(depth: int) -> tuple[Array, Array, list[Array]]:
    """An image of balls, their true labels, and each person's, who slips and misses one in 20."""
    random, shape = np.random.default_rng(0), (depth, SIDE, SIDE)
    corners = np.argwhere(np.ones(shape // _BOX)) * _BOX
    radii = random.uniform(7, 12, len(corners))
    z, y, x = np.ogrid[-8:8, -16:16, -16:16]

    def labels(slip: float, missed: float) -> Array:
        volume = np.zeros(shape, np.uint16)
        for label, (corner, radius) in enumerate(zip(corners, radii, strict=True), 1):
            if random.random() >= missed:
                dz, dy, dx, larger = random.normal(0, slip, 4)
                square = (1.7 * (z - dz / 2)) ** 2 + (y - dy) ** 2 + (x - dx) ** 2
                box = volume[tuple(map(slice, corner, corner + _BOX))]
                box[square < (radius + larger / 2) ** 2] = label
        return volume

    truth = labels(0, 0)
    image = random.integers(0, 60, shape, np.uint8) + (truth > 0) * np.uint8(80)
    return image, truth, [labels(1, 0.05) for _ in range(PEOPLE)]


def timed(name: str, work: Callable[[], Answer]) -> Answer:
    clock, processor = perf_counter(), process_time()
    answer = work()
    print(
        f"{name}: {perf_counter() - clock:.1f} s, {process_time() - processor:.1f} s of processor"
    )
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--depth", type=int, default=128)
    parser.add_argument("--method", default="iastaple-plus")
    parser.add_argument("--target", default="auto")
    parser.add_argument("--alone", action="store_true", help="without SimpleITK")
    options = parser.parse_args()
    image, truth, people = scene(options.depth)
    warm_up([options.method])
    settings = {"axes": "ZYX", "method": options.method, "target": options.target}
    result = timed(options.method, lambda: fuse(image, people, progress=False, **settings))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"Peak, with the inputs: {peak / (1e9 if sys.platform == 'darwin' else 1e9 / 1024):.2f} GB"
    )
    found, true = result.cells > 0, truth > 0
    dice = 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))
    print(f"{len(result.cell_table):,} objects of {truth.max():,}, Dice {dice:.4f}")
    if not options.alone:
        import SimpleITK

        masks = [SimpleITK.GetImageFromArray((each > 0).view(np.uint8)) for each in people]
        timed("SimpleITK's STAPLE", lambda: SimpleITK.STAPLE(masks, 1))


if __name__ == "__main__":
    main()
