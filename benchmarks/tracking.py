"""Tracking: the F1 of links and of divisions on curated label movies, and the time.

    IASTAPLE_TEST_DATA=... python -m benchmarks.tracking

The labels are shuffled in each frame. If laptrack is installed, it links the same frames by their
overlap. A time is the best of three runs, from the labels to the links.
"""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import pandas as pd
import tifffile

import napari_iastaple as ia
from benchmarks.cases import DATA
from napari_iastaple.model.arrays import Labels

MOVIES = "epidermis/area1", "epicure/013"
Link = tuple[int, int, int]
"""A frame, a cell in it, and the cell of the frame before that it comes from."""


def links_of(table: pd.DataFrame) -> set[Link]:
    cells = table.set_index(["frame", "track"])["cell"].to_dict()
    return {
        (row.frame, row.cell, origin)
        for row in table.itertuples()
        if (origin := cells.get((row.frame - 1, row.track), cells.get((row.frame - 1, row.parent))))
    }


def shuffled_movie(name: str) -> tuple[Labels, set[Link], set[Link]]:
    """The labels, their true links, and those of the links that lead to daughters."""
    folder, rng = DATA / "movies" / name, np.random.default_rng(0)
    tracks, rows, parents = tifffile.imread(folder / "reference.tif").astype(np.int32), [], {}
    if (folder / "lineage.csv").exists():
        parents = pd.read_csv(folder / "lineage.csv").set_index("id")["parent"].to_dict()
    for time, frame in enumerate(tracks):
        cell = np.r_[0, rng.permutation(frame.max()) + 1]
        rows += [(time, cell[k], k, parents.get(k, 0)) for k in np.unique(frame[frame > 0])]
        frame[:] = cell[frame]
    table = pd.DataFrame(rows, columns=["frame", "cell", "track", "parent"])
    return tracks, links_of(table), links_of(table) - links_of(table.assign(parent=0))


def by_laptrack(labels: Labels) -> pd.DataFrame:
    from laptrack import OverLapTrack

    # The cost is 1 less the share of the later cell that the earlier one covers. Of four settings
    # tried on the epidermis, this was the best.
    cost = 1.0, 0.0, 0.0, 0.0, -1.0
    tracker = OverLapTrack(
        cutoff=0.7,
        metric_coefs=cost,
        gap_closing_cutoff=False,
        splitting_cutoff=0.5,
        splitting_metric_coefs=cost,
    )
    cells, splits, _ = tracker.predict_overlap_dataframe(labels)
    table = cells.reset_index().rename(columns={"label": "cell"})
    parents = dict(
        zip(splits.get("child_track_id", ()), splits.get("parent_track_id", ()), strict=True)
    )
    parent = table["track_id"].map(parents).fillna(-1).astype(int)
    return table.assign(track=table["track_id"] + 1, parent=parent + 1)


def trackers() -> Iterator[tuple[str, Callable[[Labels], pd.DataFrame]]]:
    yield "ia.track", ia.track
    if find_spec("laptrack"):
        yield "laptrack", by_laptrack


def f1(found: set[Link], true: set[Link]) -> float:
    return 2 * len(found & true) / (len(found) + len(true)) if true else np.nan


def main() -> None:
    print("| Movie | Tracker | Links | Divisions | Seconds |\n| --- | --- | --- | --- | --- |")
    for movie in MOVIES:
        labels, links, divisions = shuffled_movie(movie)
        for name, tracker in trackers():
            seconds = np.inf
            for _ in range(3):
                start, table = perf_counter(), tracker(labels)
                seconds = min(seconds, perf_counter() - start)
            found = links_of(table)
            born = found - links_of(table.assign(parent=0))
            scores = f"{f1(found, links):.3f} | {f1(born, divisions):.3f}"
            print(f"| {movie} | {name} | {scores} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
