import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_iastaple.project.project import Project
from tests.widgets.clicks import click_row, tick
from tests.widgets.hands import Hands

MASK = np.zeros((60, 90), bool)
MASK[10:20, 10:20] = MASK[30:50, 30:50] = MASK[:12, 70:82] = True
SMALL, LARGE, CUT = (15, 15), (40, 40), (5, 75)


@pytest.fixture
def viewer(window_viewer):
    return window_viewer


def test_the_table_the_colours_and_the_canvas_follow_each_other(viewer, workspace, settle):
    from napari_iastaple.widgets.dock import open_guide

    guide, layers = open_guide(viewer), workspace.layers
    project = Project(MASK * 200, {"a": MASK, "b": MASK}, target="objects", method="vote")
    workspace.set_project(project)
    tab, hands = guide.open("Results").measure, Hands(guide)
    hands.open_tab("Measure")
    assert "Fuse first" in tab.caption.text()
    project.fuse(progress=False)
    settle()
    cells = workspace.work.cells
    small, large, cut = (int(cells[each]) for each in (SMALL, LARGE, CUT))
    areas = layers.cells.features.set_index("index").area_px
    assert areas.to_dict() == {small: 100, large: 400, cut: 144}

    hands.drag([LARGE])
    assert tab.table.selected_keys == [large]
    click_row(tab.table, tab.table.frame.cell.tolist().index(small))
    assert workspace.cell == small
    assert np.allclose(viewer.scene.camera.center[-2:], 14.5)

    tick(tab.colour)
    settle()
    picture = layers.get("measurement").data
    assert 0 == picture[0, 0] < picture[SMALL] < picture[CUT] < picture[LARGE]
    assert not layers.is_visible("cells")
    tick(tab.cell_filter.edge)
    settle()
    assert layers.get("measurement").data[CUT] == 0
    assert tab.histogram.counts.sum() == 2
    tick(tab.cell_filter.edge)
    settle()
    for _ in range(tab.column.count()):
        QTest.keyClick(tab.column, Qt.Key.Key_Down)
        settle()
        assert np.array_equal(layers.get("measurement").data > 0, MASK)

    project.set_pixel_size(0.5)
    project.editor().delete(cut)
    settle()
    assert sorted(tab.table.frame.area_um2) == [25, 100]
    assert tab.table.model().headerData(1, Qt.Orientation.Horizontal) == "Area (µm²)"
    assert layers.get("measurement").data[CUT] == 0

    hands.open_tab("Summary")
    settle()
    assert (layers.is_visible("measurement"), layers.is_visible("cells")) == (False, True)
    assert len(layers.cells.features) == 2
    project.editor().delete(small)
    settle()
    assert layers.cells.features.empty
