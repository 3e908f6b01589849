"""The table of cells: size, place, neighbours, and how far each can be trusted."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.geometry.labels import measure, neighbours
from napari_iastaple.io.export.finished import Finished
from napari_iastaple.io.tables import table_text

_REVIEW_COLUMNS = ["support", "suspicion", "reviewed"]


def write_measurements(path: Path, images: Sequence[Finished]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for image in images:
            text = table_text(measurements(image))
            file.write(text if image is images[0] else text.partition("\n")[2])


def measurements(image: Finished) -> pd.DataFrame:
    """A row for each cell. Whatever is not known, such as the pixel size, is left empty."""
    cells = image.cells()
    shapes = measure(cells)
    beside: dict[int, list[int]] = {cell: [] for cell in shapes.ids.tolist()}
    lower, higher, _ = neighbours(cells)
    for a, b in zip(lower.tolist(), higher.tolist(), strict=True):
        beside[a].append(b)
        beside[b].append(a)
    y, x = shapes.centroid.T + 0.5
    size = image.pixel_size or np.nan
    table = pd.DataFrame(
        {
            "image": image.name,
            "frame": image.frame,
            "cell": shapes.ids,
            "area_px": shapes.area,
            "area_um2": _significant(shapes.area * size**2),
            "perimeter_px": shapes.perimeter.round(2),
            "perimeter_um": _significant(shapes.perimeter * size),
            "x_px": x.round(2),
            "y_px": y.round(2),
            "x_um": _significant(x * size),
            "y_um": _significant(y * size),
            "neighbours": [len(others) for others in beside.values()],
            "neighbour_ids": [" ".join(map(str, sorted(others))) for others in beside.values()],
            "at_edge": ((shapes.box[:, :2] == 0) | (shapes.box[:, 2:] == cells.shape)).any(axis=1),
        }
    )
    if image.review is None:
        return table.assign(**dict.fromkeys(_REVIEW_COLUMNS))
    review = image.review()[["cell", *_REVIEW_COLUMNS]].round({"suspicion": 4})
    return table.merge(review, how="left", on="cell")


def _significant(values: Array) -> list[float]:
    """Six digits, whether a pixel is a nanometre or a millimetre wide."""
    return [float(f"{value:.6g}") for value in values.tolist()]
