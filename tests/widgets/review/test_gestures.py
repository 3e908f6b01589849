"""Every gesture and key, through a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_iastaple.widgets.review.page import ReviewPage
from napari_iastaple.widgets.review.tools import TOOLS
from tests.editing.scenes import assert_valid, merged_grid, middle
from tests.widgets.hands import ALT, CONTROL, LEFT, PLAIN, RIGHT, SHIFT, Hands

LASSO = [(20, 8), (20, 16), (28, 16), (28, 8), (20, 8)]
GESTURES = {
    "Merge": ([middle(1), middle(2)], LEFT, CONTROL, lambda cells: cells[6, 12] == 1),
    "Split": ([middle(6), middle(7)], RIGHT, CONTROL, lambda cells: cells[18, 24] == 0),
    "Cut": ([(11, 20), (25, 20)], RIGHT, ALT, lambda cells: cells[18, 15] == 13),
    "Redraw wall": ([(0, 9), (12, 9)], LEFT, ALT, lambda cells: cells[6, 11] == 2),
    "Add": (LASSO, LEFT, SHIFT, lambda cells: cells[24, 12] == 13),
    "Delete": ([middle(12)], RIGHT, PLAIN, lambda cells: 12 not in cells),
}


@pytest.fixture
def viewer(window_viewer):
    return window_viewer


@pytest.fixture
def dock(viewer, scene, settle):
    dock = ReviewPage(viewer)
    viewer.window.add_dock_widget(dock)
    dock.window().resize(1100, 800)
    settle()
    viewer.reset_view()
    return dock


@pytest.fixture
def hands(dock):
    hands = Hands(dock)
    hands.drag([(0, 0)])
    return hands


def test_each_tool_works_by_its_gesture_and_by_its_key_and_undoes(dock, hands, scene, viewer):
    view = viewer.scene.camera.center, viewer.scene.camera.zoom
    for tool in TOOLS[:-1]:
        pixels, button, modifier, is_done = GESTURES[tool.title]
        for by_key in (False, True):
            if by_key:
                hands.press(tool.key)
                assert dock.buttons[tool.title].isChecked()
            hands.drag(pixels, *(() if by_key else (button, modifier)))
            assert is_done(scene.cells), (tool.title, by_key, dock.message_line.text())
            assert_valid(scene.cells)
            assert dock.gestures.armed is None
            hands.press("Ctrl+Z")
            np.testing.assert_array_equal(scene.cells, merged_grid())
    assert (viewer.scene.camera.center, viewer.scene.camera.zoom) == view
    hands.press("Ctrl+Shift+Z")
    assert 12 not in scene.cells
    hands.drag([middle(12)], RIGHT, SHIFT)
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_a_drag_so_quick_that_no_move_arrives_still_works(hands, scene):
    hands.drag([middle(1), middle(2)], LEFT, CONTROL, moves=0)
    assert scene.cells[6, 12] == 1


def test_panning_zooming_and_a_mac_control_click_edit_nothing(hands, scene, viewer):
    hands.drag([middle(1)], RIGHT, Qt.KeyboardModifier.MetaModifier)
    centre = viewer.scene.camera.center
    hands.drag([middle(1), middle(2)])
    assert viewer.scene.camera.center != centre
    hands.drag([middle(6), middle(7)], RIGHT)
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_the_keys_work_after_a_click_in_the_dock(dock, hands, scene, workspace):
    hands.click_row(dock.table, 1)
    assert workspace.cell == 2
    for key in ("G", "N", "K", "Shift+N", "H"):
        hands.press(key)
    assert (scene.cells[6, 12], scene.accepted, workspace.cell) == (2, {3}, 3)
    assert not workspace.layers.cells.visible
    hands.press("H")
    hands.press("Ctrl+Z")
    assert workspace.layers.cells.visible
    assert not scene.accepted


def test_a_stroke_of_naparis_brush_is_mended_and_undone_as_one(hands, scene, workspace, settle):
    layer = workspace.layers.cells
    layer.brush_size, layer.selected_label = 3, 1
    hands.press("P")
    hands.drag([middle(1), (6, 16)])
    settle()
    assert scene.cells[6, 15] == 1
    assert_valid(scene.cells)
    hands.press("Ctrl+Z")
    np.testing.assert_array_equal(scene.cells, merged_grid())
