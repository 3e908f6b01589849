from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from napari_iastaple.editing.corrections import adopt_result, collect_corrections
from napari_iastaple.editing.patches import EditError
from napari_iastaple.model.job import Job
from napari_iastaple.plugin.styles import CORRECTIONS
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.review.lines import FOCUS
from napari_iastaple.widgets.review.tools import TOOLS
from tests.editing.scenes import (
    assert_valid,
    grid,
    ids,
    merged_grid,
    middle,
    path,
    result_of,
    tissue,
    work_on,
)

TOOL = {tool.title: tool for tool in TOOLS}


def use(page, title, *points):
    page.gestures.use(TOOL[title], path(*points))


def click(page, *titles):
    for title in titles:
        choices = page.choices
        steps = {"Next": choices.next, "Previous": choices.previous, "Keep": choices.keep}
        button = (steps | page.toolbar.buttons)[title]
        assert button.isEnabled()
        button.click()


def pick(page, title):
    (item,) = (item for item in page.toolbar.menu.actions() if item.text() == title)
    item.trigger()


def open_scene(guide, work):
    guide.workspace.set_project(Project.from_job(Job([work])))
    return guide.open("Review")


def counted(page):
    return page.progress.text.text().splitlines()[-1]


def state(work):
    erased = None if work.erased is None else work.erased.tobytes()
    return work.cells.tobytes(), frozenset(work.accepted), erased


def test_without_a_result_the_page_says_what_to_do(guide):
    page = guide.open("Review")
    assert "Fuse an image first" in page.progress.text.text()
    assert not page.toolbar.isEnabled()
    assert not page.tabs.isEnabled()


def test_the_queue_leads_from_the_most_suspect_cell_down(page, scene, workspace):
    low, high = page.session.editor.progress().errors_interval
    assert page.progress.text.text().splitlines() == [
        f"About 2 wrong cells left (probably {low} to {high}).",
        "Reviewed 0 of 11 cells.",
    ]
    assert workspace.cell == 6
    assert workspace.viewer.scene.camera.center[-2:] == pytest.approx((18, 24))
    assert page.choices.caption.text() == "Cell 6, 90% suspicion. <b>Workers</b> disagree."
    assert workspace.layers.get(FOCUS).visible
    assert workspace.layers.get(CORRECTIONS) is None
    click(page, "Next", "Keep")
    assert (scene.accepted, workspace.cell, scene.queue_position) == ({2}, 3, 2)
    assert counted(page) == "Reviewed 1 of 11 cells."
    click(page, "Previous")
    assert "accepted" in page.choices.caption.text()
    assert workspace.project.unsaved
    page.session.editor.accept(6)
    assert counted(page).endswith("You can stop here.")


def test_a_click_makes_the_cells_as_in_the_picture_and_goes_on(page, guide, scene, workspace):
    picture = page.choices.alternatives[0]
    assert (len(page.choices.keep.picture.subjects), len(picture.picture.subjects)) == (1, 2)
    picture.click()
    assert scene.cells[middle(6)] != scene.cells[middle(7)]
    assert workspace.cell == 2
    assert guide.steps["Fuse"].state.text() == "12 cells"
    click(page, "Undo")
    assert workspace.cell == 6
    assert guide.steps["Fuse"].state.text() == "11 cells"


def test_the_next_place_is_worked_out_ahead(page):
    click(page, "Next")
    assert page.session.alternatives is not None
    click(page, "Next")
    assert page.session.alternatives is None


def test_an_edit_renews_the_pictures(page, settle):
    before = page.session.alternatives
    use(page, "Merge", middle(6), middle(5))
    settle()
    assert page.choices.keep.picture.subjects[0][0].boundingRect().width() == pytest.approx(
        36, abs=1
    )
    assert not set(page.session.alternatives) & set(before)


def test_a_dim_place_is_shown_at_full_contrast(guide):
    work = work_on(grid())
    pixels = work.image.load()
    pixels[:, 20:] //= 10
    image = open_scene(guide, work).choices.keep.picture.image
    row = [image.pixelColor(x, image.height() - 7).red() for x in range(image.width())]
    assert max(row) - min(row) > 120


def test_the_gallery_accepts_all_but_the_marked_in_one_step(page, scene, workspace):
    gallery = page.gallery
    page.tabs.setCurrentWidget(gallery)
    assert [entry.cell for entry in gallery.entries[:3]] == [6, 2, 3]
    for at in (1, 2, 4, 4):
        gallery.tiles[at].click()
    assert gallery.accept.text() == "Accept the other 9"
    gallery.accept.click()
    assert scene.accepted == ids(merged_grid()) - {2, 3}
    assert (gallery.entries, page.session.editor.undo_steps) == ([], 1)
    gallery.correct.click()
    assert page.choices.isVisible()
    assert workspace.cell == 2


def test_a_clump_is_split_in_three(guide):
    cells = grid()
    cells[13:24, 1:36] = 6
    work = work_on(cells, truth=grid())
    use(open_scene(guide, work), "Split in three", middle(6))
    assert len({work.cells[middle(cell)] for cell in (5, 6, 7)} - {0}) == 3


def test_cells_at_the_edge_are_accepted_or_deleted(guide):
    work = work_on(np.pad(grid()[:, 3:], ((5, 5), (0, 5))))
    page = open_scene(guide, work)
    pick(page, "Accept all at the image's edge")
    assert work.accepted == {1, 5, 9}
    pick(page, "Delete all at the image's edge")
    assert ids(work.cells) == ids(grid()) - {1, 5, 9}
    pick(page, "Delete all at the image's edge")
    assert guide.message_line.text() == "There is no cell there."


def test_image_only_hides_every_other_layer_until_an_edit(page, workspace, settle):
    def visible():
        return {layer.name for layer in workspace.viewer.layers if layer.visible}

    workspace.viewer.add_labels(grid(), name="mine")
    workspace.viewer.add_image(grid(), name="channel", blending="additive")
    settle()
    before = visible()
    click(page, "Image only")
    settle()
    assert visible() == {"image", "channel"}
    click(page, "Image only")
    assert visible() == before
    click(page, "Image only")
    use(page, "Delete", middle(1))
    assert visible() >= before
    assert not page.toolbar.buttons["Image only"].isChecked()


def test_the_review_resumes_at_the_saved_position(page, scene, workspace, settle):
    scene.queue_position = 2
    workspace.set_project(Project.from_job(Job([scene])))
    settle()
    assert workspace.cell == 3


def test_keeping_a_picked_cell_keeps_the_place_in_the_queue(page, scene, workspace):
    workspace.select_cell(12)
    click(page, "Keep")
    assert (scene.accepted, workspace.cell) == ({12}, 2)


def test_naparis_undo_takes_back_an_accept_and_returns_to_the_cell(page, scene, workspace):
    page.session.choose(0)
    click(page, "Keep")
    fixed = scene.cells.copy()
    workspace.layers.cells.undo()
    assert (2 in scene.accepted, workspace.cell) == (False, 2)
    np.testing.assert_array_equal(scene.cells, fixed)
    workspace.layers.cells.redo()
    assert 2 in scene.accepted


def test_a_brush_stroke_and_its_mending_are_one_step(page, scene, workspace, settle):
    layer = workspace.layers.cells
    layer.brush_size = 7
    layer.paint((6, 12), 1)
    settle()
    assert_valid(scene.cells)
    assert ids(collect_corrections(scene).cells) == {1}, "its neighbour was only grazed"
    assert workspace.layers.get(CORRECTIONS).data[grid() == 1].any()
    layer.undo()
    np.testing.assert_array_equal(scene.cells, merged_grid())
    assert not workspace.layers.get(CORRECTIONS).data.any()


def test_strokes_are_mended_with_the_review_page_closed(guide, scene, workspace, settle):
    workspace.layers.cells.fill(middle(2), 1)
    settle()
    assert (scene.cells[1:12, 1:24] == 1).all()


def test_painting_a_new_cell_takes_several_strokes_of_one_colour(page, scene, workspace, settle):
    layer = workspace.layers.cells
    layer.brush_size, layer.selected_label = 5, 1
    for column in (28, 31):
        layer.paint((30, column), layer.selected_label)
        settle()
    assert scene.cells[30, 27] == scene.cells[30, 32] == 13


def test_corrections_are_released_one_by_one_or_all_at_once(page, guide, scene, workspace):
    page.session.choose(0)
    click(page, "Keep")
    use(page, "Delete", middle(3))
    adopt_result(scene, result_of(merged_grid()))
    workspace.result_changed.emit()
    use(page, "Merge", middle(9), middle(10))
    for cell in (2, 3, 10):
        use(page, "Release", middle(cell))
    corrections = collect_corrections(scene)
    assert (ids(corrections.cells), corrections.erased.any()) == ({6, 13}, False)
    use(page, "Release", middle(12))
    assert "no correction" in guide.message_line.text()
    pick(page, "Release all…")
    assert collect_corrections(scene) is None
    click(page, *["Undo"] * 4)
    assert ids(collect_corrections(scene).cells) == {2, 6, 9, 13}
    assert collect_corrections(scene).erased[middle(3)]


def test_undo_after_a_new_fusion_corrupts_nothing(guide, fused, settle):
    page = guide.open("Review")
    use(page, "Merge", (60, 40), (60, 80))
    merged = fused.work.cells == fused.work.cells[60, 50:60].max()
    fused.fuse()
    use(page, "Delete", (60, 55))
    assert "Wait for the fusion" in guide.message_line.text()
    settle()
    after, layer = state(fused.work), fused.layers.cells
    for move in (layer.undo, layer.redo, lambda: type(layer).undo(layer)):
        move()
        assert state(fused.work) == after
    np.testing.assert_array_equal(fused.work.cells == fused.work.cells[merged][0], merged)


def test_each_image_has_its_own_queue_and_undo(page, scene, workspace, settle):
    other = work_on(grid(), name="other")
    workspace.set_project(Project.from_job(Job([scene, other])))
    use(page, "Delete", middle(1))
    settle()
    assert page.progress.job_text.text() == "In all 2 fused images: about 5 wrong cells left."
    page.progress.worst_button.click()
    assert (workspace.job.current, workspace.cell) == (1, 12)
    workspace.layers.cells.undo()
    np.testing.assert_array_equal(other.cells, grid())
    workspace.project.set_current(0)
    assert counted(page).startswith("Reviewed 1 of 11")
    click(page, "Undo")
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_deleting_the_layers_loses_no_edit(page, scene, workspace):
    use(page, "Delete", middle(1))
    workspace.viewer.layers.clear()
    assert counted(page).startswith("Reviewed 1 of 11")
    use(page, "Delete", middle(2))
    assert ids(workspace.layers.cells.data) == ids(merged_grid()) - {1, 2}
    assert workspace.layers.image.visible


def test_edits_still_count_after_the_layer_was_given_other_data(page, guide, scene, workspace):
    layer = workspace.layers.cells
    layer.data = layer.data.astype(np.uint8)
    use(page, "Delete", middle(1))
    layer.data = np.where(layer.data == 2, 0, layer.data)
    layer.data = np.zeros((5, 5), int)
    assert "do not fit" in guide.message_line.text()
    assert layer.data is scene.cells
    assert ids(scene.cells) == ids(merged_grid()) - {1, 2}
    click(page, "Undo", "Undo")
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_an_edit_from_python_shows_in_the_page_and_shares_its_undo(page, scene, workspace, settle):
    layer, editor, redraws = workspace.layers.cells, workspace.project.editor(), []
    layer.events.set_data.connect(lambda: redraws.append(True))
    layer.events.labels_update.connect(lambda: redraws.append(True))
    editor.delete(6)
    editor.accept(2)
    settle()
    assert redraws
    assert page.choices.caption.text() == "Cell 6: you have edited it."
    assert counted(page).startswith("Reviewed 2 of 11")
    assert workspace.layers.get(CORRECTIONS).data[grid() == 6].any()
    click(page, "Undo")
    layer.undo()
    assert not editor.reviewed
    np.testing.assert_array_equal(layer.data, merged_grid())


def test_an_edit_from_python_during_a_fusion_is_kept(guide, fused, settle):
    guide.open("Review")
    cell = int(fused.work.cells[60, 50:60].max())
    inside = fused.work.cells == cell
    fused.fuse()
    fused.project.editor().delete(cell)
    fused.layers.cells.undo()
    settle()
    assert not fused.layers.cells.data[inside].any()


def test_a_hidden_page_leaves_the_keys_and_the_mouse_alone(page, guide, workspace, settle):
    layer = workspace.layers.cells
    keys, callbacks = len(workspace.viewer.keymap), len(layer.mouse_drag_callbacks)
    click(page, "Keep")
    guide.open("Data")
    assert len(workspace.viewer.keymap) == keys - 23
    assert len(layer.mouse_drag_callbacks) == callbacks - 1
    settle()
    assert workspace.layers.get(CORRECTIONS) is None


def test_gestures_are_spelled_for_the_keyboard_in_use(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    assert TOOL["Merge"].gesture() == "Ctrl+left-drag"
    monkeypatch.setattr("sys.platform", "darwin")
    assert TOOL["Merge"].gesture() == "Cmd+left-drag"
    assert TOOL["Cut"].gesture() == "Option+right-drag"


POINTS = st.lists(st.tuples(st.integers(0, 36), st.integers(0, 48)), min_size=1, max_size=3)
FLAT_TOOLS = [name for name, tool in TOOL.items() if not tool.for_volumes]
ACTIONS = st.sampled_from([*FLAT_TOOLS, "accept", "paint", "fill", "undo", "release all"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.integers(0, 20), st.lists(st.tuples(ACTIONS, POINTS), min_size=5, max_size=12))
def test_any_sequence_of_edits_undoes_to_the_start(page, workspace, seed, actions):
    work = workspace.job.images[0] = work_on(tissue(seed, (37, 49)))
    work.accepted = {1}
    page.set_on_show(False)  # Drawing would take most of the time.
    workspace.result_changed.emit()
    session, layer, start = page.session, workspace.layers.cells, state(work)
    for action, points in actions:
        if action in TOOL:
            with suppress(EditError):
                TOOL[action].use(session.editor, path(*points))
        elif action in ("paint", "fill"):
            getattr(layer, action)(points[0], points[-1][0] // 3)
            session.mend_strokes()
        elif action == "undo":
            layer.undo()
        else:
            (session.accept if action == "accept" else session.editor.release_all)()
        assert_valid(work.cells)
    end, steps = state(work), session.editor.undo_steps
    for _ in actions:
        layer.undo()
    assert state(work) == start
    for _ in range(steps):
        layer.redo()
    assert state(work) == end
