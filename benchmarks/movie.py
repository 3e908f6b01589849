"""Movies: time and memory against the number of images.

    IASTAPLE_TEST_DATA=... python -m benchmarks.movie [--method M] [--lengths 3 12 48]

The three embryo frames are fused as one movie, with the simulated crowd on the first frame only.
Longer movies repeat the three frames.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.cases import DATA, load
from benchmarks.process import iastaple

FRAMES = "embryo-0", "embryo-1", "embryo-2"


def fuse_movie(folder: Path, length: int, method: str) -> tuple[float, float]:
    """Fuse into `folder / "out"`, and return the seconds and peak gigabytes."""
    planes = np.array([load(FRAMES[index % len(FRAMES)]).image for index in range(length)])
    tifffile.imwrite(folder / "embryo.tif", planes, imagej=True, metadata={"axes": "TYX"})
    inputs = folder / "embryo.tif", DATA / "cells" / FRAMES[0] / "crowd.csv", "--drawn-on", "0"
    return iastaple("fuse", *inputs, "--method", method, "--out", folder / "out", "--overwrite")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="iastaple-plus")
    parser.add_argument("--lengths", type=int, nargs="*", default=[3, 12, 48])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for length in options.lengths:
            seconds, gigabytes = fuse_movie(folder, length, options.method)
            print(f"{length} frames: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
