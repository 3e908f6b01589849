"""Images and labels to train Cellpose and StarDist on, in which no cell passes for background.

StarDist ignores negative labels, so it gets whole images. Cellpose has no such mark, so it gets
the rectangles in which every pixel's label is known.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import scipy
import tifffile

from napari_iastaple.errors import InputError
from napari_iastaple.geometry.labels import fill_walls, measure
from napari_iastaple.io.exports.kinds import Finished, TrainingCells
from napari_iastaple.io.exports.writers import write_labels
from napari_iastaple.io.tables import read_table, write_csv
from napari_iastaple.model.arrays import Array, Labels, Mask, Window
from napari_iastaple.model.result import class_values
from napari_iastaple.runtime.parallel import kernel

IGNORED = -1
PAIRS = "pairs.csv"
"""Lists what an export for a trainer wrote, so that the next one replaces just that."""

_SUSPECT = 0.1
"""A cell with this chance of being wrong is not well supported."""
_WITNESSES = 2
"""This many tasks must have seen a piece of background."""
_NARROWEST_CROP = 2
"""In cell widths."""
_FOLDERS = ("cellpose", "stardist/images", "stardist/masks", "classes")
_DATASET_FOLDERS = ("images", "images/train", "labels/train")
NO_CELLS: dict[TrainingCells, str] = {
    "all": "the result has no cells.",
    "supported": "no cell is well supported. Add annotations, or review some cells.",
    "reviewed": "no cell has been reviewed. Accept or correct some, and export from the project.",
}


def write_training(index: Path, images: Mapping[str, Finished], cells: TrainingCells) -> None:
    """Write pairs for both trainers beside `index`, which lists them. `images` are by file stem."""
    folder, rows = index.parent, []
    for name in _FOLDERS[:-1]:
        (folder / name).mkdir(parents=True)
    for stem, image in images.items():
        assert image.pixels is not None
        labels = training_labels(image, cells)
        if labels.max() <= 0:
            continue
        pixels = image.pixels()
        whole: Window = slice(0, labels.shape[0]), slice(0, labels.shape[1])
        pairs = [("stardist", f"stardist/images/{stem}.tif", f"stardist/masks/{stem}.tif", whole)]
        for window in known_windows(labels):
            # The ending also keeps Cellpose from taking "wing_masks" for a mask.
            name = f"cellpose/{stem}_y{window[0].start}_x{window[1].start}"
            pairs.append(("cellpose", f"{name}.tif", f"{name}_masks.tif", window))
        if image.classes is not None:
            _write_classes(folder / "classes", stem, image, labels)
            files = pairs[0][1], f"classes/{stem}.tif"
            size, found = labels.shape[:-3:-1], len(np.unique(labels[labels > 0]))
            rows.append(("classes", *files, image.name, 0, 0, *size, found))
        for trainer, picture, mask, window in pairs:
            _write(folder / picture, pixels[window])
            if (part := labels[window]).min() == IGNORED:
                _write(folder / mask, part)
            else:
                write_labels(folder / mask, part, None)
            found = len(np.unique(part[part > 0]))
            box = window[1].start, window[0].start, *part.shape[::-1]
            rows.append((trainer, picture, mask, image.name, *box, found))
    if not rows:
        raise InputError(f"There is nothing to train on: {NO_CELLS[cells]}")
    columns = ["trainer", "file", "labels", "image", "x", "y", "width", "height", "cells"]
    write_csv(pd.DataFrame(rows, columns=columns), index)


def _write_classes(folder: Path, stem: str, image: Finished, labels: Labels) -> None:
    """The class of each pixel, `IGNORED` where it is not known, and a table of the cells' own."""
    assert image.classes is not None
    folder.mkdir(exist_ok=True)
    classes = image.classes().astype(np.int32)
    classes[(labels == IGNORED) | ((labels > 0) & (classes == 0))] = IGNORED
    _write(folder / f"{stem}.tif", classes)
    table = pd.DataFrame.from_dict(image.class_rows(), orient="index")[["class"]]
    table = table[table.index.isin(np.unique(labels))].reset_index(names="cell")
    table["value"] = table["class"].map(class_values(image.class_names)).astype("Int64")
    write_csv(table, (folder / f"{stem}.csv"))


def earlier_pairs(index: Path) -> list[str]:
    """The files that an earlier export listed, and what trainers have made from them."""
    if not index.is_file():
        return []
    listed = read_table(index).filter(["file", "labels"]).to_numpy().ravel()
    paths = [PurePosixPath(str(each)) for each in listed]
    paths += [path.parent / f"{path.stem}_flows.tif" for path in paths]
    paths += [path.with_suffix(".csv") for path in paths if path.parent.name == "classes"]
    folders = *_FOLDERS, *_DATASET_FOLDERS
    own = [str(p) for p in paths if str(p.parent) in folders and "\\" not in p.name]
    # Ultralytics would not notice new labels in files of the same size.
    return [*own, "labels/train.cache"]


def training_labels(image: Finished, chosen: TrainingCells) -> Labels:
    """The chosen cells, 0 where there surely is no cell, and `IGNORED` elsewhere."""
    assert image.review is not None
    assert image.answered is not None
    assert image.coverage is not None
    cells, table = image.all_cells(), image.review()
    good = table["reviewed"] | (chosen == "all")
    if chosen == "supported":
        sure = table["class_probability"].fillna(1) if image.class_names else 1
        suspicion = 1 - (1 - table["suspicion"]) * sure
        good |= (table["support"] == "workers") & (suspicion < _SUSPECT)
    ids = table["cell"][good].to_numpy()
    kept, empty = np.isin(image.cells(), ids), image.answered()
    if chosen != "all" and not table["reviewed"].all():
        # Background is only as sure as the cell next to it.
        empty = empty & (image.coverage() >= _WITNESSES) & np.isin(fill_walls(cells), ids)
    # Walls, and the pixel in the middle of a junction.
    empty = empty | scipy.ndimage.maximum_filter(kept, 3)
    return np.where(kept | (empty & (cells == 0)), cells, IGNORED).astype(np.int32)


def known_windows(labels: Labels) -> Iterator[Window]:
    """Rectangles that hold cells and nothing `IGNORED`, largest first and without overlap."""
    if labels.min() != IGNORED:
        yield slice(0, labels.shape[0]), slice(0, labels.shape[1])
        return
    width = np.sqrt(np.median(measure(labels.clip(0)).area))
    # Searching blocks of pixels is far quicker, and costs a crop little of its size.
    step = max(1, int(width / 6))
    rows, columns = (size // step for size in labels.shape)
    blocks = labels[: rows * step, : columns * step].reshape(rows, step, columns, step)
    free = (blocks != IGNORED).all(axis=(1, 3))
    while True:
        top, left, bottom, right = _largest_box(free, int(np.ceil(_NARROWEST_CROP * width / step)))
        if top == bottom:
            return
        free[top:bottom, left:right] = False
        window = slice(top * step, bottom * step), slice(left * step, right * step)
        if labels[window].any():
            yield window


@kernel
def _largest_box(free: Mask, narrowest: int) -> tuple[int, int, int, int]:
    """The top, left, bottom and right of the largest rectangle of free pixels, or zeros."""
    rows, columns = free.shape
    heights, stack = np.zeros(columns + 1, np.int64), np.empty(columns + 1, np.int64)
    best, box = 0, (0, 0, 0, 0)
    for row in range(rows):
        for column in range(columns):
            heights[column] = (heights[column] + 1) * free[row, column]
        depth = 0
        for column in range(columns + 1):
            while depth > 0 and heights[stack[depth - 1]] >= heights[column]:
                depth -= 1
                height = heights[stack[depth]]
                left = stack[depth - 1] + 1 if depth > 0 else 0
                if min(height, column - left) >= narrowest and height * (column - left) > best:
                    best, box = height * (column - left), (row + 1 - height, left, row + 1, column)
            stack[depth] = column
            depth += 1
    return box


def _write(path: Path, array: Array) -> None:
    layout = "contig" if array.ndim == 3 else None
    tifffile.imwrite(path, array, photometric="minisblack", planarconfig=layout, compression="zlib")
