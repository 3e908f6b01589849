"""Time reading the crowd table of `mosaic`, and of ten times as many tasks.

    IASTAPLE_TEST_DATA=... python -m benchmarks.reading

The times are the best of five runs.
"""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.cases import DATA
from napari_iastaple.io.annotations import read_crowd

REPEATS = 5


def best_time(action: Callable[[], object]) -> float:
    return min(timeit.repeat(action, "gc.enable()", number=1, repeat=REPEATS))


def main() -> None:
    table = pd.read_csv(DATA / "cells" / "mosaic" / "crowd.csv")
    tenfold = pd.concat(table.assign(task=table["task"] + f"-{copy}") for copy in range(10))
    cases = (
        ("mosaic", table, {}),
        ("mosaic, decimal commas", table, {"sep": ";", "decimal": ","}),
        ("ten times mosaic", tenfold, {}),
    )
    print(f"{'table':24}{'MB':>6}{'read_crowd':>12}{'pandas alone':>14}")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "crowd.csv")
        for name, frame, style in cases:
            frame.to_csv(path, index=False, **style)
            ours = best_time(partial(read_crowd, path))
            bare = best_time(partial(pd.read_csv, path, **style))
            print(f"{name:24}{path.stat().st_size / 1e6:6.1f}{ours:10.2f} s{bare:12.2f} s")


if __name__ == "__main__":
    main()
