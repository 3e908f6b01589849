"""Numbers in a table, whichever country's marks they are written with."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.errors import InputError
from napari_iastaple.io.spreadsheet import Sheet, texts

_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"} | dict.fromkeys("'’"))
_SPACED_THOUSANDS = re.compile(r"(?<=\d)\s(?=\d{3}\b)|\s?px$")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")
_OTHER_MARK = {".": ",", ",": "."}


def read_numbers(
    sheet: Sheet, frame: pd.DataFrame, names: Sequence[str], *, whole: bool = False
) -> Array:
    """These columns side by side, with NaN for what is no number.

    Whether 1.234 is one or a thousand is settled by the other cells, or else refused.
    """
    numbers = np.empty((len(frame), len(names)))
    written = {}
    for i, name in enumerate(names):
        if frame[name].dtype.kind in "iuf":
            numbers[:, i] = frame[name]
        else:
            written[i] = texts(frame[name], _tidy)
    used = [cell for _, cells in written.values() for cell in cells]
    decimal_marks = _decimal_marks(used, sheet.delimiter, whole)
    for i, (codes, cells) in written.items():
        if decimal_marks is None:
            doubtful = np.array([bool(_EITHER.fullmatch(cell)) for cell in cells])[codes]
            if doubtful.any():
                raise _ambiguous(sheet, frame.index[doubtful][0], cells[codes[doubtful][0]])
        numbers[:, i] = np.array([_number(cell, decimal_marks or "") for cell in cells])[codes]
    return numbers


def _tidy(cell: str) -> str:
    return _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).translate(_TIDY).strip())


def _decimal_marks(cells: list[str], delimiter: str, whole: bool) -> str | None:
    """The marks that are decimal in a cell like 1.234, or None if nothing tells."""
    proven, doubtful, plain = set(), set(), False
    for cell in cells:
        if either := _EITHER.fullmatch(cell):
            doubtful.add(either[1])
        elif grouped := _GROUPED.fullmatch(cell):
            proven.add(_OTHER_MARK[grouped[1]])
        elif decimal := re.fullmatch(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?", cell):
            proven.add(decimal[1])
        else:
            plain |= cell.isdigit()
    if proven or not doubtful:
        return "".join(proven)
    if whole and (plain or not all(cell.endswith("000") for cell in cells if cell)):
        return ""
    if not plain and len(doubtful) == 1:
        return doubtful.pop()
    return "." if delimiter == "," else None


def _number(cell: str, decimal_marks: str) -> float:
    grouped = _GROUPED.fullmatch(cell)
    if grouped and not (grouped[1] in decimal_marks and _EITHER.fullmatch(cell)):
        cell = cell.replace(grouped[1], "")
    try:
        return float(cell.replace(",", ".").replace("_", "?"))
    except ValueError:
        return np.nan


def _ambiguous(sheet: Sheet, row: int, cell: str) -> InputError:
    return InputError(
        f"{sheet.source}, row {row}: {cell} could have decimals or be in the thousands. Save the "
        "table without thousands separators, or with two or four decimals."
    )
