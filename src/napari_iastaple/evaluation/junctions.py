"""The length and intensity of the wall between each two neighbours; see docs/results.md."""

import numpy as np
import pandas as pd
import shapely

from napari_iastaple.evaluation.measurements import has_rim, means, significant
from napari_iastaple.geometry.labels import fill_walls, unique_pairs, wall_contacts, wall_index
from napari_iastaple.model.arrays import Array, Labels, Spacing
from napari_iastaple.model.parameters import Target

_DIAGONAL = 1.415
"""Of a pixel, rounded up. No step in the staircase of a straight wall lies further off it."""


def measure_junctions(
    cells: Labels,
    pixels: Array | None = None,
    spacing: Spacing | None = None,
    target: Target | None = None,
) -> pd.DataFrame:
    """A row for each pair of neighbours in an image. The arguments are `measure_cells`'s."""
    first, second, contacts = wall_contacts(cells)
    lower, higher, walls = unique_pairs(first, second)
    filled = fill_walls(cells, _DIAGONAL)
    if not has_rim(cells, target):
        # Objects have no walls, so only the gaps that make them neighbours are closed.
        closed = cells.copy()
        closed.flat[contacts] = filled.flat[contacts]
        filled = closed
    before, after, ends = _pixel_edges(filled)
    owners = wall_index(lower, higher, filled.flat[before], filled.flat[after])
    before, after, ends, owners = (each[owners >= 0] for each in (before, after, ends, owners))
    lines = _straightened(ends, owners, len(lower))
    scaled = shapely.length(shapely.transform(lines, lambda points: points * (spacing or 1)))

    # Where two cells touch, the wall lies between their pixels, and both count.
    touching = (cells.flat[before] != 0) & (cells.flat[after] != 0)
    walls, along, _ = unique_pairs(np.r_[walls, owners[touching]], np.r_[contacts, after[touching]])
    rows, columns = np.unravel_index(along, cells.shape)
    cut = np.isin(rows, (0, len(cells) - 1)) | np.isin(columns, (0, cells.shape[1] - 1))
    # A slanted wall's last pixel can lie short of the edge that its line reaches.
    reaches = ((ends == 0) | (ends == cells.shape)).any(axis=(1, 2))
    table = {
        "cell_a": lower,
        "cell_b": higher,
        "length_px": shapely.length(lines).round(2),
        "length_um": significant(scaled * (1 if spacing else np.nan)),
        "x_px": means(walls, columns + 0.5, len(lower)).round(2),
        "y_px": means(walls, rows + 0.5, len(lower)).round(2),
        "at_edge": np.isin(np.arange(len(lower)), np.r_[walls[cut], owners[reaches]]),
    }
    if pixels is not None:
        for channel, values in enumerate(pixels.reshape(cells.size, -1)[along].T):
            table[f"intensity_ch{channel}"] = means(walls, values, len(lower))
    return pd.DataFrame(table)


def _pixel_edges(labels: Labels) -> tuple[Array, Array, Array]:
    """Where two labels meet: the flat index of the pixel on each side, and the edge's two ends."""
    found = []
    for axis, step in enumerate(np.eye(2, dtype=int)):
        places = np.argwhere(np.diff(labels, axis=axis))
        sides = (np.ravel_multi_index(each.T, labels.shape) for each in (places, places + step))
        found.append((*sides, np.stack([places + step, places + 1], axis=1)))
    before, after, ends = map(np.concatenate, zip(*found, strict=True))
    return before, after, ends


def _straightened(ends: Array, owners: Array, count: int) -> Array:
    """Each wall as a line that keeps its ends and bends, but not the pixels' staircase."""
    lines, order = np.full(count, shapely.MultiLineString()), np.argsort(owners, kind="stable")
    if len(owners):
        shapely.multilinestrings(shapely.linestrings(ends[order]), indices=owners[order], out=lines)
    return np.asarray(shapely.simplify(shapely.line_merge(lines), _DIAGONAL))
