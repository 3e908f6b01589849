"""Times `iastaple fuse` on the mosaic beside SimpleITK's STAPLE, and the sampler beside memory.

    IASTAPLE_TEST_DATA=... python -m benchmarks.speed [simpleitk sweep again start large]

Our times are for the whole process with a warm cache, the median of several runs. SimpleITK's is
for its filter alone, given one full-size mask per worker with 3 px outlines as foreground.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import tifffile

from benchmarks.cases import DATA, load
from benchmarks.process import iastaple
from napari_iastaple.crowd import Crowd
from napari_iastaple.fusion.engine import finish, memory_needed, run, warm_up
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.geometry.votes import MEMBRANE, cast_votes
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Corrections

MOSAIC = DATA / "cells" / "mosaic"
METHODS = "staple", "iastaple", "iastaple-plus"


def seconds_of(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return float(np.median(times))


def fuse_folder(case: Path, out: Path, method: str, repeats: int) -> tuple[float, float]:
    inputs = case / "image.tif", case / "crowd.csv"
    options = "--method", method, "--out", out, "--overwrite"
    seconds, peaks = zip(
        *(iastaple("fuse", *inputs, *options) for _ in range(repeats)), strict=True
    )
    return float(np.median(seconds)), max(peaks)


def simpleitk(scratch: Path) -> None:
    import SimpleITK as sitk

    case = load("mosaic")
    votes = cast_votes(case.crowd(), case.image.shape, "cells", 3)
    own = (np.flatnonzero(votes.task_worker == worker) for worker in range(len(votes.workers)))
    masks = [sitk.GetImageFromArray((votes.dense(each) == MEMBRANE).view(np.uint8)) for each in own]
    theirs = seconds_of(lambda: sitk.STAPLEImageFilter().Execute(masks), 1)
    print(f"SimpleITK {sitk.__version__}: {theirs:.1f} s")
    for method in METHODS:
        seconds, peak = fuse_folder(MOSAIC, scratch / "out", method, 5)
        print(f"{method}: {seconds:.2f} s, {theirs / seconds:.1f} times faster, {peak:.2f} GB")
        for phase, spent in json.loads((scratch / "out/run.json").read_bytes())["timings"].items():
            print(f"    {spent:5.2f} s  {phase}")


def again(_scratch: Path) -> None:
    case, cache = load("mosaic"), FusionCache()
    crowd, parameters = case.crowd(), Parameters()

    def fusion(**extras: object) -> float:
        return seconds_of(lambda: finish(run(case.image, crowd, parameters, **extras)), 3)

    first = finish(run(case.image, crowd, parameters, cache=cache))
    corrections = Corrections(first.cells * (first.cells == 1000), first.cells == 2000)
    full, corrected = fusion(), fusion(previous=first, corrections=corrections, cache=cache)
    print(f"In process: {full:.2f} s in full, {corrected / full:.0%} of that after a correction")


def start(scratch: Path) -> None:
    print(f"--help: {np.median([iastaple('--help')[0] for _ in range(9)]):.2f} s")
    small = DATA / "cells" / "embryo-0"
    command = "fuse", small / "image.tif", small / "crowd.csv", "--out", scratch, "--overwrite"
    cold, warm = (iastaple(*command, NUMBA_CACHE_DIR=str(scratch / "cache"))[0] for _ in range(2))
    print(f"embryo-0: {cold:.1f} s with the first compile, then {warm:.1f} s")


def large(scratch: Path) -> None:
    """Ten copies of the mosaic, five across and two down, drawn by the same workers."""
    image, table = load("mosaic").image, pd.read_csv(MOSAIC / "crowd.csv")
    tifffile.imwrite(scratch / "image.tif", np.tile(image, (2, 5)))
    copies = (
        table.assign(
            task=table.task.astype(str) + f"-{copy}",
            x=(table.x + copy % 5 * image.shape[1]).round(2),
            y=(table.y + copy // 5 * image.shape[0]).round(2),
        )
        for copy in range(10)
    )
    pd.concat(copies).to_csv(scratch / "crowd.csv", index=False)
    shape, crowd = (2 * image.shape[0], 5 * image.shape[1]), Crowd(load("mosaic").tasks * 10)
    for method in METHODS:
        once = fuse_folder(MOSAIC, scratch / "out", method, 3)[0]
        seconds, peak = fuse_folder(scratch, scratch / "out", method, 1)
        cells = len(pd.read_csv(scratch / "out/cells.csv"))
        foretold = memory_needed(shape, crowd, Parameters(method=method)) / 1e9
        print(
            f"{method}, ten mosaics: {seconds:.1f} s, {seconds / once:.1f} times one; "
            f"{peak:.2f} GB ({foretold:.2f} foretold); {cells:,} cells"
        )


def main() -> None:
    parts = {each.__name__: each for each in (simpleitk, again, start, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    names = parser.parse_args().parts
    warm_up()
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
