"""Tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.tables import unshield

Kind = TypeVar("Kind")
Spellings = Mapping[str, tuple[str, ...]]
"""For each column, the other headings that it may have."""

OVERFLOW = " overflow"
"""The column of cells that lie beyond the header."""

_HEADER_WITHIN_LINES = 100
_LINE = re.compile(r"([^\r\n]{0,100000})(?:\r\n|\r|\n|\Z)?")


@dataclass(frozen=True)
class Sheet:
    """The rows below a header."""

    source: str
    headings: list[str]
    """In lower case, without spaces, underscores or a unit of pixels."""
    delimiter: str
    header_row: int
    body: str

    def find(self, spellings: Spellings) -> dict[str, int]:
        """The position of each column that is present."""
        found = {}
        for name, others in spellings.items():
            heading = next((h for h in (heading_key(name), *others) if h in self.headings), None)
            if heading is not None:
                if self.headings.count(heading) > 1:
                    raise InputError(f"{self.source} has two columns called {name}. Remove one.")
                found[name] = self.headings.index(heading)
        return found

    def read(self, columns: Mapping[str, int], numeric: Collection[str] = ()) -> pd.DataFrame:
        """These columns as text, indexed by row number, with NaN for blank cells.

        A `numeric` column comes as numbers instead if that leaves no doubt.
        """
        width = len(self.headings)
        names = {position: name for name, position in columns.items()} | {width: OVERFLOW}
        textual = {i for i, name in names.items() if name not in numeric or self.delimiter != ","}
        header = self.delimiter.join(str(position) for position in range(width + 1))
        # Categories are the quickest to read, and a first row of words keeps 007 from becoming 7.
        words = self.delimiter.join("word" * (i in textual) for i in range(width + 1))
        try:
            frame = pd.read_csv(
                io.BytesIO(f"{header}\n{words}\n{self.body}".encode()),
                sep=self.delimiter,
                usecols=list(names),
                dtype={str(i): "category" for i in textual},
                index_col=False,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except ValueError as error:
            raise InputError(
                f"{self.source} is cut short, or has a quotation mark that is never closed: {error}"
            ) from error
        frame.index += self.header_row
        frame = frame.iloc[1:].rename(columns=lambda position: names[int(position)])
        filled = frame.notna().any(axis=1)
        # Files that were joined end to end repeat their header.
        name, position = next(iter(columns.items()))
        codes, values = texts(frame[name])
        repeats = np.array([heading_key(value) == self.headings[position] for value in values])
        if repeats.any() and len(columns) > 1:
            name, position = list(columns.items())[-1]
            suspects = frame[name][repeats[codes]].astype(str).map(heading_key)
            filled[suspects.index[suspects == self.headings[position]]] = False
        return frame if filled.all() else frame[filled]

    def records(self, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
        """The number and the text of each row."""
        frame = self.read(columns)
        cells = {name: texts(frame[name]) for name in columns}
        for i, row in enumerate(frame.index):
            yield row, {name: values[codes[i]] for name, (codes, values) in cells.items()}


def find_sheet(
    text: str, source: str, identify: Callable[[list[str]], Kind | None]
) -> tuple[Kind, Sheet] | None:
    """The first header that `identify` knows, below any title, and with any usual delimiter."""
    for row, line in enumerate(islice(_LINE.finditer(text), _HEADER_WITHIN_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[1]], delimiter=delimiter, skipinitialspace=True))
            headings = [heading_key(cell) for cell in cells]
            if kind := identify(headings):
                if len(headings) > limits.COLUMNS:
                    raise InputError(f"{source} has over the limit of {limits.COLUMNS} columns.")
                while not headings[-1]:
                    headings.pop()
                return kind, Sheet(source, headings, delimiter, row, text[line.end() :])
    return None


def heading_key(heading: str) -> str:
    return re.sub(r"[(\[_ ](px|pixels?)\b|[^\w.]|_", "", heading.casefold())


def missing(headings: list[str], spellings: Spellings, needed: Collection[str]) -> list[str]:
    return [name for name in needed if not {heading_key(name), *spellings[name]} & set(headings)]


def tidy_name(cell: object) -> str:
    """A name without what copying and spreadsheets add: odd spaces, a shield, or the .0 of 12.0."""
    text = unicodedata.normalize("NFC", str(cell).replace("\N{NO-BREAK SPACE}", " ").strip())
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else unshield(text)


def texts(column: pd.Series, tidy: Callable[[str], str] = tidy_name) -> tuple[Array, list[str]]:
    """Each cell's position in a list of distinct, tidied texts, which starts with ""."""
    codes, cells = pd.factorize(column)
    distinct = {"": 0}
    positions = [distinct.setdefault(tidy(str(c)), len(distinct)) for c in cells.tolist()]
    return np.array([*positions, 0], np.int32)[codes], list(distinct)
