"""The Measure tab: a table of the cells, a histogram, and the cells coloured by a column."""

import re

import numpy as np
import pandas as pd
from qtpy.QtWidgets import QCheckBox, QComboBox, QStackedWidget

from napari_iastaple.editing.patches import dilated
from napari_iastaple.errors import count
from napari_iastaple.io.exports.slides import back, slide_table
from napari_iastaple.model.arrays import Array, Labels, box_of
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.plugin.styles import GRAY, MEASUREMENT, PALETTE, classes
from napari_iastaple.widgets.canvas.overlay import Overlay
from napari_iastaple.widgets.common.controls import PlainLabel, button, narrow, row
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.common.picking import pick_cells
from napari_iastaple.widgets.common.plot import Histogram, Legend, shades
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.results.cell_filter import CellFilterForm
from napari_iastaple.widgets.state.workspace import Workspace

SELECTED = "selected cell"
_LEVELS = 64
_COLOURS = (
    *(f"#{bytes(each[:3]).hex()}" for each in shades(np.linspace(0, 1, _LEVELS))),
    *PALETTE,
    GRAY,
)
"""The scale for numbers, then the colours for words, and last that for no value."""
_UNITS = {"px": "px", "um": "µm", "um2": "µm²", "um3": "µm³", "deg": "°"}
_MEANINGS = {
    "area": "Up to the middle of the wall.",
    "perimeter": "Along the middle of the wall.",
    "elongation": "The long axis divided by the short one. A round cell has 1.",
    "orientation": "Of the long axis, anticlockwise from the horizontal.",
    "shape_index": "The perimeter divided by the square root of the area. A disc has 3.54.",
    "intensity": "The mean inside the cell.",
    "wall_intensity": "The mean along the cell's wall.",
    "track": "The cell's number in every frame, until it divides.",
    "parent": "The track that divided into this one, or 0.",
    "at_edge": "The image's edge cuts the cell.",
}
_LEADING = (
    "cell",
    "volume",
    "surface",
    "area",
    "perimeter",
    "elongation",
    "shape_index",
    "intensity",
    "wall_intensity",
)
_NO_MEASURES = "cell", "neighbour_ids"


def columns_of(table: pd.DataFrame) -> list[Column]:
    """The columns that hold values, the most used first, and in µm where that is known."""
    filled = list(table.dropna(axis="columns", how="all"))
    ranked = []
    for name in filled:
        stem, suffix = re.findall(r"^(.*?)(?:_(px|um[23]?|deg|ch\d+))?$", name)[0]
        if suffix == "px" and {f"{stem}_um", f"{stem}_um2", f"{stem}_um3"} & set(filled):
            continue
        title = stem.replace("_", " ").capitalize()
        if suffix in _UNITS:
            title += f" ({_UNITS[suffix]})"
        elif suffix and f"{stem}_ch1" in table:
            title += f", channel {suffix[2:]}"
        form = "{}"
        if table[name].dtype.kind == "f":
            usual = table[name].abs().median() or 1
            form = f"{{:.{int(np.clip(2 - np.floor(np.log10(usual)), 0, 9))}f}}"
        rank = _LEADING.index(stem) if stem in _LEADING else len(_LEADING)
        ranked.append((rank, Column(name, title, _MEANINGS.get(stem, ""), form)))
    return [column for _, column in sorted(ranked, key=lambda each: each[0])]


def paint_cells(cells: Labels, ids: Array, codes: Array) -> Array:
    """A uint8 image in which each cell has its code."""
    # The place of a pixel in no listed cell is -1, which picks the last code.
    places = pd.Index(ids).get_indexer(cells.ravel())
    return np.append(codes, 0).astype(np.uint8)[places].reshape(cells.shape)


class MeasurePage(Page):
    """Measures only while it is on show. Features that an edit has outdated are taken away."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._measured = pd.DataFrame()
        self._cells: Labels | None = None
        """As they were measured."""
        self._accepted: set[int] = set()
        self._overlay = Overlay(workspace.layers, self)
        self.column = QComboBox()
        narrow(self.column)
        self.colour = QCheckBox("Colour the cells")
        self.histogram, self.legend = Histogram(), Legend()
        self._key = QStackedWidget()
        self._key.addWidget(self.histogram)
        self._key.addWidget(self.legend)
        self.cell_filter = CellFilterForm(workspace)
        self.caption = PlainLabel()
        self.table = Table((), "cell", many=True)
        self.copy = button("Copy", self.table.copy, "Copy the table, or several selected rows.")
        self.body.addWidget(row(self.column, self.colour, self.copy, stretch=self.column))
        self.body.addWidget(self._key)
        self.body.addWidget(self.caption)
        self.body.addWidget(self.table, 1)
        self.body.addWidget(self.cell_filter)

        self.column.activated.connect(self._plot)
        self.colour.toggled.connect(self._plot)
        self.table.selected.connect(self._visit)
        self._overlay.dismissed.connect(lambda: self.colour.setChecked(False))
        self.on_show_changed.connect(self._on_show_changed)
        workspace.cell_selected.connect(self._follow_cell)
        workspace.image_changed.connect(self._on_image)
        workspace.cells_edited.connect(self._on_edit)
        for signal in (
            workspace.result_changed,
            workspace.pixel_size_changed,
            workspace.cell_filter_changed,
        ):
            signal.connect(self._outdate)
        pick_cells(self)
        self._clear("")

    def _on_show_changed(self) -> None:
        if self.on_show:
            self._measure()
        else:
            self.cancel("measure")
            self.colour.setChecked(False)
            self.workspace.layers.set_visible(SELECTED, False)

    def _on_image(self) -> None:
        self._overlay.hide()
        self._clear("")

    def _on_edit(self) -> None:
        """A mere redraw of the cells' layer is announced as an edit too."""
        work, cells = self.workspace.work, self._cells
        same = work and cells is not None and np.array_equal(cells, np.asarray(work.cells))
        if self.on_show or not (work and same and work.accepted == self._accepted):
            self._outdate()

    def _outdate(self) -> None:
        if (layer := self.workspace.layers.cells) is not None and len(layer.features):
            layer.features = pd.DataFrame()
        if self.on_show:
            self._measure()
        elif self._cells is not None:
            self._clear("")

    def _measure(self) -> None:
        if self.workspace.result is None:
            self._refuse("Fuse first, and the cells are measured here.")
            return
        project = self.workspace.project.frozen()
        work = project.job.images[project.job.current]
        if self._cells is None:
            self.caption.setText("Measuring…")

        def measure() -> pd.DataFrame:
            # A region's cells have their own ids everywhere in the dock.
            place = on_slide_of(work.image)
            return slide_table(project.measurements(), back(place and place._replace(x=0, y=0)))

        self.run("measure", measure, lambda t: self._fill(t, work), self._refuse)

    def _refuse(self, reason: str) -> None:
        self.colour.setChecked(False)
        self._clear(reason)

    def _clear(self, reason: str) -> None:
        self.cancel("measure")
        self.cancel("paint")
        self._measured, self._cells = pd.DataFrame(), None
        self.table.set_frame(None)
        self.histogram.set_values(np.zeros(0), "", "")
        self._key.setCurrentWidget(self.histogram)
        self.caption.setText(reason)
        self.workspace.layers.set_visible(SELECTED, False)
        for control in self.column, self.colour, self.copy:
            control.setEnabled(False)

    def _fill(self, measured: pd.DataFrame, work: ImageWork) -> None:
        if measured.empty:
            self._refuse("The result holds no cells, or all are left out.")
            return
        self._measured, self._cells, self._accepted = measured, work.cells, work.accepted
        if (layer := self.workspace.layers.cells) is not None:
            layer.features = measured.assign(index=measured.cell)
        columns, chosen = columns_of(measured), self.column.currentData()
        self.column.clear()
        for column in columns:
            if column.name not in _NO_MEASURES:
                self.column.addItem(column.title, column.name)
        self.column.setCurrentIndex(max(self.column.findData(chosen), 0))
        for control in self.column, self.colour, self.copy:
            control.setEnabled(True)
        self.table.set_columns(columns)
        self.table.set_frame(self._measured)
        self._plot()
        self._follow_cell()

    def _plot(self) -> None:
        if not self.colour.isChecked():
            self.cancel("paint")
            self._overlay.hide()
            self.histogram.set_limits(None)
        if (cells := self._cells) is None:
            return
        values, ids = self._measured[self.column.currentData()], self._measured.cell.to_numpy()
        codes = (self._plot_numbers if values.dtype.kind in "iuf" else self._plot_words)(values)
        self._mark()
        if self.colour.isChecked():
            style = classes(MEASUREMENT, *_COLOURS) | {"opacity": 0.85}
            self.run(
                "paint",
                lambda: paint_cells(cells, ids, codes),
                lambda picture: self._overlay.show(MEASUREMENT, picture, **style),
            )

    def _plot_numbers(self, column: pd.Series) -> Array:
        """Draw the histogram, and return each cell's place in `_COLOURS`, counted from 1."""
        values = column.to_numpy(float)
        known = values[np.isfinite(values)]
        self._key.setCurrentWidget(self.histogram)
        self.histogram.set_values(values, self.column.currentText(), "Cells")
        # A few merged cells or specks would otherwise use up the scale.
        low, lower, middle, upper, high = np.percentile(
            known if len(known) else 0, (1, 25, 50, 75, 99)
        )
        if low == high and len(known):
            low, high = known.min(), known.max()
        limits = low, high if high > low else low + 1
        self.histogram.set_limits(limits if self.colour.isChecked() else None)
        spread = f": median {middle:.4g}, half within {lower:.4g} to {upper:.4g}"
        self.caption.setText(count(len(known), "cell") + spread * bool(len(known)) + ".")
        levels = np.interp(values, limits, (1, _LEVELS)).round()
        return np.where(np.isfinite(values), levels, len(_COLOURS))

    def _plot_words(self, column: pd.Series) -> Array:
        """As `_plot_numbers`, with a legend. The rarest words share the colour of no value."""
        words = column.fillna("").astype(str).replace("", "none")
        counts = words.value_counts()
        named = counts[: len(PALETTE)]
        keys = [(c, f"{word}: {n:,}") for c, (word, n) in zip(PALETTE, named.items(), strict=False)]
        if others := len(words) - named.sum():
            keys.append((GRAY, f"others: {others:,}"))
        self.legend.set_keys(keys)
        self._key.setCurrentWidget(self.legend)
        self.caption.setText(f"{count(len(words), 'cell')}.")
        places = named.index.get_indexer(words)
        return np.where(places < 0, len(_COLOURS), _LEVELS + 1 + places)

    def _visit(self, cell: int) -> None:
        self.workspace.select_cell(cell)
        if self._cells is not None:
            self.workspace.layers.centre_on_mask(self._cells == cell, context=8)

    def _follow_cell(self) -> None:
        if not self.on_show or self._cells is None:
            return
        cell, layers = self.workspace.cell, self.workspace.layers
        if cell not in self.table.selected_keys:
            self.table.select(cell)
        self._mark()
        box = box_of(self._cells == cell) if cell else None
        if box is not None:
            *slices, rows, columns = box
            inside = self._cells[..., rows, columns] == cell
            inside = np.pad(inside, [(0, 0)] * len(slices) + [(2, 2)] * 2)
            rim = (dilated(dilated(inside)) & ~inside).astype(np.uint8)
            origin = rows.start - 2, columns.start - 2
            layers.show_picture(SELECTED, rim, origin=origin, **classes(SELECTED, "#ffffff"))
        else:
            layers.set_visible(SELECTED, False)

    def _mark(self) -> None:
        table = self._measured
        own = table[self.column.currentData()][table.cell == self.workspace.cell]
        self.histogram.set_mark(own.mean() if own.dtype.kind in "iuf" else np.nan)
