"""The CSV that napari saves for a Shapes layer."""

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.io.numerals import read_numbers
from napari_iastaple.io.reading import FrameAnswers, Reading
from napari_iastaple.io.spreadsheet import Sheet, texts

_AXES = ("axis-0", "axis-1", "axis-2", "axis-3")
_COLUMNS = dict.fromkeys(("index", "shape-type", "vertex-index", *_AXES), ())


def read(sheet: Sheet, reading: Reading) -> None:
    table = sheet.read(sheet.find(_COLUMNS), numeric=_AXES)
    if "axis-3" in table:
        raise InputError(f"{sheet.source} has four or more axes, so it is not clear which is time.")
    positions = read_numbers(sheet, table, [axis for axis in _AXES if axis in table])
    order = np.arange(len(table))
    if "vertex-index" in table:
        vertex = read_numbers(sheet, table, ["vertex-index"], whole=True)[:, 0]
        order = np.argsort(vertex, kind="stable")
    shapes: dict[int, list[int]] = {}
    for row, shape in zip(order.tolist(), texts(table["index"])[0][order].tolist(), strict=True):
        shapes.setdefault(shape, []).append(row)
    kind_of, kinds = texts(table["shape-type"])
    frames = FrameAnswers(reading)
    for rows in sorted(shapes.values(), key=min):
        with reading.record(place := f"row {table.index[min(rows)]}"):
            kind = kinds[kind_of[rows[0]]].casefold()
            answer = frames.on(round(positions[rows[0], 0]) if "axis-2" in table else None)
            # napari gives (row, column), with whole numbers on pixel centres.
            points = positions[rows][:, [-1, -2]] + 0.5
            if kind in ("polygon", "path"):
                (answer.add_polygon if kind == "polygon" else answer.add_line)(place, points)
            else:
                answer.skip(place, f"a shape of type {kind or 'unknown'} is not an outline")
    frames.finish()
