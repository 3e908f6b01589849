import threading

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QContextMenuEvent, QTextDocument
from qtpy.QtWidgets import QApplication, QMenu, QWidget

from napari_iastaple.errors import InputError
from napari_iastaple.widgets.common.dialogs import ask_save
from napari_iastaple.widgets.common.layer_picker import LayerPicker
from napari_iastaple.widgets.common.plot import HeatMap, Histogram, Plot, Series
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.review.pictures import PictureButton
from napari_iastaple.widgets.state.background import Background
from tests.widgets.clicks import LEFT, cell_text, click_row


@pytest.fixture
def table(qtbot):
    made = Table([Column("name", "Name"), Column("score", "Score", format="{:.1f}")], "name")
    qtbot.addWidget(made)
    made.set_frame(pd.DataFrame({"name": ["<b>x", "007", "=1+1"], "score": [10, np.nan, 9]}))
    made.show()
    return made


def test_table_sorts_numbers_as_numbers_with_the_undefined_last(table):
    table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    assert [cell_text(table, row, "Score") for row in range(3)] == ["9.0", "10.0", "–"]
    table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert list(table.frame.name) == ["<b>x", "=1+1", "007"]


def test_names_stay_text_in_cells_tooltips_and_the_filter(table):
    assert [cell_text(table, row, "Name") for row in range(3)] == ["<b>x", "007", "=1+1"]
    tip = QTextDocument()
    tip.setHtml(table.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole))
    assert tip.toPlainText() == "<b>x"
    table.set_filter("1+")
    assert list(table.frame.name) == ["=1+1"]


def test_the_margin_names_the_rows_while_their_names_are_out_of_sight(table, qtbot):
    table.setColumnWidth(0, 3 * table.width())
    qtbot.waitUntil(lambda: table.horizontalScrollBar().maximum() > 0)
    assert not table.verticalHeader().isVisible()
    table.horizontalScrollBar().setValue(table.horizontalScrollBar().maximum())
    assert table.verticalHeader().isVisible()
    assert table.model().headerData(1, Qt.Orientation.Vertical) == "007"


def test_selection_follows_its_key_through_new_data_and_is_announced_once(table):
    heard = []
    table.selected.connect(heard.append)
    click_row(table, 1)
    table.set_frame(pd.DataFrame({"name": [*map(str, range(50_000)), "007"], "score": 1.0}))
    assert table.selected_keys == heard == ["007"]
    assert table.currentIndex().row() == 50_000


def test_clicking_a_dot_names_it(qtbot):
    plot, heard = Plot("x", "y"), []
    qtbot.addWidget(plot)
    plot.clicked.connect(heard.append)
    dots = Series([0.1, np.nan, 0.9], [0.2, 0.5, 0.7], radius=3, names=["low", "lost", "high"])
    plot.set_series(dots)
    plot.show()
    low, _, high = plot.positions(dots)
    assert high[0] > low[0]
    assert high[1] < low[1]
    qtbot.mouseClick(plot, LEFT, pos=QPoint(*map(round, high)))
    qtbot.mouseClick(plot, LEFT, pos=QPoint(*map(round, (high + low) / 2)))
    assert heard == ["high"]


def test_picker_follows_renaming_and_deleting(qtbot, viewer):
    picker = LayerPicker(viewer, lambda layer: layer.ndim == 2)
    qtbot.addWidget(picker)
    layer = viewer.add_image(np.zeros((4, 4)), name="first")
    viewer.add_image(np.zeros((2, 4, 4)))
    picker.set_layer(layer)
    layer.name = "renamed"
    assert (picker.count(), picker.currentText()) == (2, "renamed")
    with qtbot.waitSignal(picker.picked):
        viewer.layers.remove(layer)
    assert picker.layer is None


def test_a_suffix_that_we_add_does_not_replace_a_file_unasked(qtbot, dialogs, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    dialogs.paths, dialogs.agree = [tmp_path / "report", tmp_path / "other"], False
    assert ask_save(None, "Save", "x.html") is None
    assert ask_save(None, "Save", "x.html") == tmp_path / "other.html"


def test_only_the_latest_request_is_answered_and_those_between_never_run(qtbot):
    background, gate, ran, heard = Background(print), threading.Event(), [], []

    def work(number):
        gate.wait()
        ran.append(number)
        return number

    for number in range(4):
        background.run("key", lambda number=number: work(number), heard.append)
    gate.set()
    qtbot.waitUntil(lambda: background.idle)
    assert (ran, heard) == ([0, 3], [3])


def test_a_deleted_owner_hears_nothing(qtbot):
    background, gate, owner, heard = Background(print), threading.Event(), QWidget(), []
    background.run("key", gate.wait, heard.append, owner=owner)
    with qtbot.waitSignal(owner.destroyed):
        owner.deleteLater()
    gate.set()
    qtbot.waitUntil(lambda: background.idle)
    assert heard == []


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (InputError("a.csv is empty."), "a.csv is empty."),
        (PermissionError(13, "Permission denied", "a.csv"), "a.csv: Permission denied"),
        (RuntimeError("odd"), "Something unexpected went wrong (RuntimeError: odd)."),
    ],
)
def test_errors_are_put_into_words(qtbot, error, said):
    heard = []
    background = Background(heard.append)

    def fail():
        raise error

    background.run("key", fail)
    qtbot.waitUntil(lambda: background.idle)
    assert heard == [said]


def copied(qtbot, table):
    qtbot.keyClick(table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    return [line.split("\t") for line in QApplication.clipboard().text().splitlines()]


def test_a_table_is_copied_whole_and_holds_no_formula(table, qtbot):
    table.set_frame(pd.DataFrame({"name": ["a\t=b\n@c", "=1+1"], "score": [-1.25, np.nan]}))
    whole = [["Name", "Score"], ["a =b @c", "-1.25"], ["'=1+1", ""]]
    assert copied(qtbot, table) == whole
    click_row(table, 1)
    assert copied(qtbot, table) == whole


def test_several_selected_rows_are_copied_in_their_order_from_the_menu(qtbot):
    table = Table([Column("name", "Name")], "name", many=True)
    qtbot.addWidget(table)
    table.set_frame(pd.DataFrame({"name": list("abc"), "hidden": 0}))
    table.show()
    table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    table.select("a", "c")
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, QPoint(5, 5), QPoint(5, 5))
    QApplication.sendEvent(table.viewport(), event)
    menu = table.findChild(QMenu)
    qtbot.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[0]).center())
    assert QApplication.clipboard().text().split() == ["Name", "c", "a"]


@pytest.mark.parametrize("size", [3, 180])
def test_a_square_of_the_heat_map_names_its_pair_and_has_its_colour(qtbot, size):
    heat, heard = HeatMap(), []
    qtbot.addWidget(heat)
    heat.clicked.connect(lambda *pair: heard.append(pair))
    values = np.full((size, size), np.nan)
    values[2, 1] = 1
    heat.set_values([f"w{i}" for i in range(size)], values)
    heat.resize(600, 400)
    heat.show()
    for row, column in (1, 2), (2, 1):
        spot = heat.square(row, column).topLeft()
        spot = QPoint(int(spot.x()) + 1, int(spot.y()) + 1)
        qtbot.mouseClick(heat, LEFT, pos=spot)
    assert heard == [("w2", "w1")]
    assert heat.grab().toImage().pixelColor(spot).name() == "#fde725"


@pytest.mark.parametrize("values", [[], [np.nan], [0.3, 0.1 + 0.2], [5, 6, 6], [0.5, np.inf, 1e9]])
def test_a_histogram_counts_every_finite_value(qtbot, values):
    histogram = Histogram()
    qtbot.addWidget(histogram)
    histogram.set_values(np.array(values, float), "x", "cells")
    histogram.set_limits((0, 1))
    histogram.grab()
    assert histogram.counts.sum() == np.isfinite(values).sum()


def test_a_caption_keeps_clear_of_its_frame_in_a_larger_font(qtbot):
    qtbot.addWidget(picture := PictureButton(lines=2, least_height=120))
    picture.setStyleSheet("font-size: 20px;")
    picture.resize(200, 120)
    blank = picture.grab().toImage()
    picture.show_picture(None, "Keep\ngypsy")
    captioned = picture.grab().toImage()
    foot = 0, blank.height() - 4, blank.width(), 4
    assert captioned != blank
    assert captioned.copy(*foot) == blank.copy(*foot)
