"""The CSV files that we write, in which a user's text never becomes a spreadsheet formula."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.io.atomic import replacing

TEXT_COLUMNS = ("worker", "task", "image", "tile", "flag", "reason", "fix")

# Text that already starts with apostrophes gains one more, so that reading undoes writing.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def shield(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return f"'{text}" if _FORMULA.match(text) else text


def unshield(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def table_text(frame: pd.DataFrame) -> str:
    """The table as CSV, without its index."""
    safe = frame.rename(columns=lambda name: shield(str(name)))
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_shield_cell, na_action="ignore")
    return safe.to_csv(index=False, lineterminator="\n")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 CSV, replacing `path` in one step."""
    with replacing(path) as temporary:
        temporary.write_bytes(table_text(frame).encode())


def read_table(path: str | Path, text: Collection[str] = ()) -> pd.DataFrame:
    """Read what `write_table` wrote.

    The columns in `TEXT_COLUMNS` and in `text` stay text even if they look like numbers.
    """
    try:
        frame = pd.read_csv(
            path,
            dtype=dict.fromkeys((*TEXT_COLUMNS, *text), str),
            keep_default_na=False,
            na_values=[""],
        )
    except ValueError as error:
        raise InputError(f"{path} is not a readable table: {error}") from error
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].fillna("").map(lambda cell: unshield(str(cell)))
    return frame.rename(columns=unshield)


def _shield_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # The CSV writer does not quote a lone carriage return, which would start a new row.
    return shield(cell).replace("\r", "\n")
