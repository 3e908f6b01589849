"""The table of junctions, and tracks in the layout of the Cell Tracking Challenge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.junctions import measure_junctions
from napari_iastaple.geometry.labels import measure
from napari_iastaple.io.exports.kinds import Finished
from napari_iastaple.io.exports.slides import slide_table
from napari_iastaple.io.exports.writers import pixels_if_any, write_plane
from napari_iastaple.io.tables import write_csv
from napari_iastaple.tracking.exchanges import find_exchanges

TRACK_LIST = "res_track.txt"
MASKS = "mask[0-9][0-9][0-9]*.tif"


def write_junctions(path: Path, images: Sequence[Finished]) -> None:
    """The filter takes a cell's walls with it. Exchanges are found among all cells."""
    table = pd.concat(map(_junctions, images), ignore_index=True)
    if "track_a" in table:
        lost, gained = find_exchanges(table)
        table = table.assign(t1_lost=lost, t1_gained=gained)
    write_csv(table[table.pop("kept")], path)


def _junctions(image: Finished) -> pd.DataFrame:
    table = measure_junctions(image.all_cells(), pixels_if_any(image), image.spacing, image.target)
    table["kept"] = table[["cell_a", "cell_b"]].isin(measure(image.cells()).ids).all(axis=1)
    table.insert(0, "image", image.name)
    table.insert(1, "frame", pd.Series(image.time, table.index, "Int64"))
    if image.tracks:
        track = image.tracks().set_index("cell")["track"].astype("Int64")
        table = table.assign(track_a=table["cell_a"].map(track), track_b=table["cell_b"].map(track))
    return slide_table(table, image.on_slide)


def write_tracks(path: Path, frames: Sequence[Finished | None]) -> None:
    """The list of one movie's tracks, and beside it a mask for each frame, with tracks as labels.

    A label must be in every frame of its span. So a track that the filter interrupts goes on
    under a new label, whose parent is the old one, as the Challenge marks a gap.
    """
    fused = {time: image for time, image in enumerate(frames) if image}
    tables = {time: image.tracks() for time, image in fused.items() if image.tracks}
    spare = max(table["track"].to_numpy().max(initial=0) for table in tables.values())
    latest: dict[int, int] = {}
    spans: dict[int, list[int]] = {}
    labels = {}
    for time, table in tables.items():
        kept = table[table["cell"].isin(measure(fused[time].cells()).ids)]
        for track, parent in zip(kept["track"].tolist(), kept["parent"].tolist(), strict=True):
            if track not in latest:
                latest[track], spans[track] = track, [time, time, latest.get(parent, 0)]
            elif spans[latest[track]][1] < time - 1:
                spare += 1
                spans[spare], latest[track] = [time, time, latest[track]], spare
            spans[latest[track]][1] = time
        labels[time] = np.r_[0, kept["cell"]], np.array([0, *map(latest.get, kept["track"])])
    np.savetxt(path, [(label, *span) for label, span in sorted(spans.items())], "%d")

    first, digits = next(iter(fused.values())), max(3, len(str(len(frames))))
    kind = np.promote_types(np.uint16, np.min_scalar_type(max(spans, default=0)))
    for time, image in enumerate(frames):
        mask = np.zeros(first.shape, kind)
        if image:
            cells, values = labels[time]
            mask[:] = values[np.searchsorted(cells, image.cells())]
        write_plane(path.with_name(f"mask{time:0{digits}}.tif"), mask, first.spacing)
