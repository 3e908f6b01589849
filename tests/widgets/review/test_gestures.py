"""Every gesture and key, through a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt, qInstallMessageHandler
from qtpy.QtWidgets import QAbstractButton

from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.dock import GuideDock
from napari_iastaple.widgets.review.lines import FOCUS
from napari_iastaple.widgets.review.tools import TOOLS
from tests.editing.scenes import assert_valid, discs, ids, merged_grid, middle
from tests.fusion.test_volumes import balls, picture
from tests.widgets.hands import ALT, CONTROL, LEFT, PLAIN, RIGHT, SHIFT, SMALL_WINDOW, Hands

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
def guide(viewer):
    dock = GuideDock(viewer)
    viewer.window.add_dock_widget(dock)
    dock.window().resize(*SMALL_WINDOW)
    return dock.guide


@pytest.fixture
def hands(page, viewer):
    hands = Hands(page)
    viewer.reset_view()
    hands.drag([middle(6)])
    return hands


def test_each_tool_works_by_its_gesture_and_by_its_key_and_undoes(page, hands, scene, viewer):
    view = viewer.scene.camera.center, viewer.scene.camera.zoom
    for tool in (tool for tool in TOOLS if tool.title in GESTURES):
        pixels, button, modifier, is_done = GESTURES[tool.title]
        for by_key in (False, True):
            if by_key:
                hands.press(tool.key)
                assert page.toolbar.buttons[tool.title].isChecked()
            hands.drag(pixels, *(() if by_key else (button, modifier)))
            assert is_done(scene.cells), (tool.title, by_key)
            assert_valid(scene.cells)
            assert page.gestures.armed is None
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


def test_the_keys_work_after_a_click_on_a_picture(page, hands, scene, workspace):
    hands.click(page.choices.keep)
    assert (scene.accepted, workspace.cell) == ({6}, 2)
    for key in ("N", "K", "Shift+N", "H"):
        hands.press(key)
    assert (scene.accepted, workspace.cell) == ({6, 3}, 3)
    assert not workspace.layers.cells.visible
    hands.press("Ctrl+Z")
    assert workspace.layers.cells.visible
    assert scene.accepted == {6}


def test_hovering_previews_and_a_double_click_chooses_once(page, hands, scene, workspace, settle):
    def marks_a_wall():
        starts = workspace.layers.get(FOCUS).data[:, 0]
        return bool((np.abs(starts - (18, 24)) < 2).all(axis=1).any())

    settle()
    assert not marks_a_wall()
    hands.hover(page.choices.alternatives[0])
    assert marks_a_wall()
    np.testing.assert_array_equal(scene.cells, merged_grid())
    hands.hover(page.choices.keep)
    assert not marks_a_wall()
    hands.double_click(page.choices.keep)
    assert scene.accepted == {6}


def test_the_arrow_keys_show_each_alternative_whole(page, hands, scene, workspace, settle):
    settle()
    workspace.viewer.scene.camera.zoom *= 20
    hands.press("Down")
    top, left, bottom, right = workspace.layers.view_box()
    assert top < 13 < 24 < bottom
    assert left < 13 < 36 < right
    assert len(np.unique(workspace.layers.get(FOCUS).edge_color, axis=0)) == 2
    hands.press("Up")
    assert len(np.unique(workspace.layers.get(FOCUS).edge_color, axis=0)) == 1
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_the_gallery_lies_over_the_canvas_only_while_it_is_open(page, hands):
    canvas = hands.window.centralWidget()

    def covered():
        return page.gallery.sheet.isAncestorOf(hands.window.childAt(canvas.geometry().center()))

    hands.open_tab("Many at once")
    assert covered()
    assert page.gallery.sheet.width() >= canvas.width()
    hands.press("J")
    assert not covered()
    hands.open_tab("Many at once")
    page.set_on_show(False)
    assert not covered()


def test_many_cells_are_accepted_or_deleted_in_a_drawn_region(page, hands, scene):
    hands.click(page.toolbar.buttons["More"])
    hands.pick(page.toolbar.menu, "Accept all in a region")
    hands.drag([(1, 1), (1, 23), (11, 23), (11, 1)], moves=1)
    assert scene.accepted == {1, 2}
    hands.press("R")
    hands.drag([(25, 25), (25, 47), (35, 47), (35, 25)], moves=1)
    assert ids(scene.cells) == ids(merged_grid()) - {11, 12}


def test_a_double_click_in_the_gallery_opens_the_cell(page, hands, workspace):
    hands.open_tab("Many at once")
    hands.double_click(page.gallery.tiles[2])
    assert page.choices.isVisible()
    assert workspace.cell == 3


def test_a_stroke_of_naparis_brush_is_mended_and_undone_as_one(page, hands, scene, qtbot):
    layer = page.workspace.layers.cells
    layer.brush_size, layer.selected_label = 3, 1
    hands.press("P")
    qtbot.waitUntil(lambda: layer.mode == "paint")
    hands.drag([middle(1), (6, 16)], until=lambda: scene.cells[6, 15] == 1)
    qtbot.waitUntil(lambda: page.session.editor.undo_steps == 1)
    assert scene.cells[6, 15] == 1
    assert_valid(scene.cells)
    hands.press("Ctrl+Z")
    np.testing.assert_array_equal(scene.cells, merged_grid())


def small_project(target):
    from napari_iastaple.simulate.sample import make_sample

    if target == "cells":
        sample = make_sample(shape=(80, 96), workers=5)
        return Project.from_job(Job([ImageWork(ArrayImage("sample", sample.image))], sample.crowd))
    if target == "volume":
        masks = {f"w{seed}": balls(0.7, seed) for seed in range(4)}
        return Project(picture(balls()), masks, axes="ZYX", target="objects")
    nuclei = np.vstack([discs(), np.where(discs(), discs() + 3, 0)])
    image = 150.0 * (nuclei > 0) + np.random.default_rng(0).normal(30, 8, nuclei.shape)
    masks = {f"w{at}": np.roll(nuclei * (nuclei != at + 1), at % 2, axis=1) for at in range(4)}
    return Project(image, masks)


@pytest.mark.parametrize("target", ["cells", "objects", "volume"])
def test_the_whole_queue_and_random_use_of_every_control(guide, viewer, settle, target):
    workspace, rng = guide.workspace, np.random.default_rng(1)
    workspace.set_project(small_project(target))
    workspace.fuse()
    settle()
    page = guide.open("Review")
    hands, editor, toolbar = Hands(page), page.session.editor, page.toolbar
    assert editor.result.parameters.target == target.replace("volume", "objects")
    errors = []
    workspace.message.connect(lambda text, level: errors.append(text) if level == "error" else None)

    visited = set()
    for _ in editor.queue.cells:
        visited.add(workspace.cell)
        hands.press("N")
    assert visited == set(editor.queue.cells)

    def stroke(*held):
        viewer.reset_view()
        hands.drag(rng.uniform(0, 1, (3, 2)) * editor.cells.shape[-2:], *held, moves=1)

    def use(control):
        if isinstance(control, tuple):
            stroke(*control)
        elif isinstance(control, QAbstractButton):
            for at in range(page.tabs.count()):
                if page.tabs.widget(at).isAncestorOf(control) and not control.isVisible():
                    hands.open_tab(page.tabs.tabText(at))
            hands.hover(control)
            hands.click(control)
        elif control in items:
            hands.click(toolbar.buttons["More"])
            hands.pick(toolbar.menu, control)
        else:
            hands.press(control)
        toolbar.menu.close()
        if page.gestures.armed:
            stroke() if page.gestures.armed.drags else hands.drag(
                [np.array(editor.cells.shape[-2:]) / 2]
            )

    offered = (item for item in toolbar.menu.actions() if item.isVisible() and item.text())
    items = [item.text().split("\t")[0] for item in offered]
    controls = [
        *toolbar.buttons.values(),
        *page.choices.findChildren(QAbstractButton),
        *(*page.gallery.tiles[:2], page.gallery.correct, page.gallery.accept),
        *items,
        *(*"KGDSNH", "Shift+N", "Ctrl+Z", "Ctrl+Shift+Z", *(tool.key for tool in TOOLS)),
        *((button, held) for button in (LEFT, RIGHT) for held in (PLAIN, CONTROL, ALT, SHIFT)),
    ]
    for at in rng.permutation(len(controls)):
        use(controls[at])
        if editor.walls:
            assert_valid(editor.cells)
    assert editor.undo_steps > 5
    while editor.undo():
        pass
    np.testing.assert_array_equal(editor.cells, editor.fused)

    hands.open_tab("One by one")
    for _ in editor.queue.cells:
        hands.press("K")
    settle()
    assert editor.reviewed == set(editor.queue.cells)
    assert not errors


def test_the_first_arrow_key_after_a_click_on_a_button_steps(guide, scene, settle):
    guide.open("Workers")
    hands = Hands(guide)
    for button, lit in (
        (guide.run_bar.main, 1),
        (guide.project_bar.save_button, 0),
    ):
        hands.click(button)
        settle()
        hands.press("Down")
        assert guide.page("Review").choices.pictures[lit].lit


def test_a_layer_goes_under_others_with_no_complaint_from_qt(guide, scene, viewer, workspace):
    said = []
    earlier = qInstallMessageHandler(lambda _kind, _context, text: said.append(text))
    try:
        viewer.scene.camera.zoom *= 2  # The layers hear of it only while the next one is added.
        workspace.display.show_probability()
    finally:
        qInstallMessageHandler(earlier)
    assert [layer.name for layer in viewer.layers] == ["image", "probability", "cells"]
    assert viewer.layers.selection.active == workspace.layers.cells
    assert said == []
