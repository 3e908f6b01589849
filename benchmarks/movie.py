"""Movies: the errors on frames that nobody annotated, and memory against the number of images.

    IASTAPLE_TEST_DATA=... python benchmarks/movie.py [--method M] [--lengths 3 12 48]

The three embryo frames are fused as one movie, with the simulated crowd on the first frame only.
A reference cell is right if a result cell overlaps it with IoU above 0.5, once walls have gone to
the nearest cell. Wrong cells are the reference cells that are not right, plus the unmatched result
cells that lie mostly where the reference applies. Longer movies repeat the three frames.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import tifffile

from napari_iastaple.cells.mesh import fill_walls, overlaps
from napari_iastaple.model.arrays import Labels

DATA = Path(os.environ["IASTAPLE_TEST_DATA"])
FRAMES = [DATA / "cells" / f"embryo-{frame}" for frame in range(3)]
IASTAPLE = Path(sys.executable).with_name("iastaple")


def fuse_movie(folder: Path, length: int, method: str) -> tuple[float, float]:
    """Fuse into `folder / "out"` in a process of its own; return its seconds and peak megabytes."""
    frames = [tifffile.imread(case / "image.tif") for case in FRAMES]
    movie = folder / "embryo.tif"
    planes = (frames[index % len(frames)] for index in range(length))
    layout = {"shape": (length, *frames[0].shape), "dtype": frames[0].dtype}
    tifffile.imwrite(movie, planes, **layout, imagej=True, metadata={"axes": "TYX"})
    command = [IASTAPLE, "fuse", movie, FRAMES[0] / "crowd.csv", "--drawn-on", "0"]
    command += ["--method", method, "--out", folder / "out", "--overwrite"]
    with (folder / "log").open("w") as log:
        started = perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return perf_counter() - started, usage.ru_maxrss * bytes_per_unit / 1e6


def count_errors(cells: Labels, case: Path) -> tuple[int, int, int]:
    """The reference's cells, those that were missed, and the result's extra ones."""
    region = tifffile.imread(case / "region.tif") > 0
    reference = fill_walls(tifffile.imread(case / "reference.tif").astype(np.int32)) * region
    cells = np.where(region, fill_walls(cells), cells)
    true, found, shared = overlaps(reference, cells)
    true_area, found_area = np.bincount(true, shared), np.bincount(found, shared)
    right = (true > 0) & (2 * shared > true_area[true] + found_area[found] - shared)
    judged = np.bincount(found, shared * (true > 0)) > found_area / 2
    total = np.count_nonzero(true_area[1:])
    return total, total - right.sum(), judged.sum() - judged[found[right]].sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="iastaple-plus")
    parser.add_argument("--lengths", type=int, nargs="*", default=[3, 12, 48])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fuse_movie(folder, len(FRAMES), options.method)
        counts = []
        for frame, case in enumerate(FRAMES):
            cells = tifffile.imread(folder / "out" / f"embryo_t{frame:03}" / "cells.tif")
            counts.append(count_errors(cells.astype(np.int32), case))
        rows = {"0 (annotated)": counts[0], "1": counts[1], "2": counts[2]}
        rows["1 and 2"] = np.sum(counts[1:], axis=0)
        print(f"{'frame':14}{'cells':>7}{'missed':>8}{'extra':>7}{'wrong per 100':>15}")
        for title, (total, missed, extra) in rows.items():
            print(f"{title:14}{total:7}{missed:8}{extra:7}{100 * (missed + extra) / total:15.2f}")

        print(f"\n{'frames':>6}{'seconds':>9}{'peak MB':>9}")
        for length in options.lengths:
            seconds, megabytes = fuse_movie(folder, length, options.method)
            print(f"{length:6}{seconds:9.1f}{megabytes:9.0f}", flush=True)


if __name__ == "__main__":
    main()
