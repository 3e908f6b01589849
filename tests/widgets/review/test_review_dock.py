from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from napari_iastaple.editing.corrections import adopt_result, collect_corrections
from napari_iastaple.editing.patches import EditError
from napari_iastaple.job import Job
from napari_iastaple.project import Project
from napari_iastaple.widgets.review.overlay import CORRECTIONS, FOCUS
from napari_iastaple.widgets.review.page import ReviewPage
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


def use(dock, title, *points):
    dock.gestures.use(TOOL[title], path(*points))


def click(dock, *titles):
    for title in titles:
        assert dock.buttons[title].isEnabled()
        dock.buttons[title].click()


def state(work):
    erased = None if work.erased is None else work.erased.tobytes()
    return work.cells.tobytes(), frozenset(work.accepted), erased


def test_without_a_result_the_dock_says_what_to_do(open_dock):
    dock = open_dock(ReviewPage)
    assert "Fuse an image first" in dock.progress.text.text()
    assert not any(button.isEnabled() for button in dock.buttons.values())


def test_the_queue_leads_from_the_most_doubtful_cell_down(dock, scene, workspace):
    assert dock.progress.text.text() == "Reviewed 0 of 11 cells; about 2 wrong cells left."
    click(dock, "Next")
    assert workspace.cell == 6
    assert workspace.viewer.scene.camera.center[-2:] == pytest.approx((18, 24))
    assert dock.card.text().splitlines()[:2] == ["Cell 6, 90% doubt", "<b>Workers</b> disagree."]
    assert workspace.layers.get(FOCUS).visible
    click(dock, "Next", "Accept")
    assert (scene.accepted, workspace.cell, scene.queue_position) == ({2}, 3, 2)
    assert dock.table.text(1, "status") == "accepted"
    assert dock.progress.text.text() == "Reviewed 1 of 11 cells; about 1 wrong cell left."
    click(dock, "Previous")
    assert "accepted" in dock.card.text()
    assert workspace.project.unsaved


def test_each_kind_of_proposed_fix_is_applied(dock, scene):
    click(dock, *["Next", "Apply fix"] * 3)
    assert scene.cells[middle(6)] != scene.cells[middle(7)]
    assert scene.cells[middle(1)] == scene.cells[middle(2)]
    assert not scene.cells[middle(3)]
    assert not dock.buttons["Apply fix"].isEnabled()
    assert "less than 1 wrong cell" in dock.progress.text.text()


def test_the_review_resumes_at_the_saved_position(dock, scene, workspace):
    scene.queue_position = 2
    workspace.set_project(Project.from_job(Job([scene])))
    click(dock, "Next")
    assert workspace.cell == 3


def test_accepting_a_picked_cell_keeps_the_place_in_the_queue(dock, scene, workspace):
    click(dock, "Next")
    workspace.select_cell(12)
    click(dock, "Accept")
    assert (scene.accepted, workspace.cell) == ({12}, 2)


def test_naparis_undo_takes_back_an_accept_and_returns_to_the_cell(dock, scene, workspace):
    click(dock, "Next", "Apply fix", "Next", "Accept")
    fixed = scene.cells.copy()
    workspace.layers.cells.undo()
    assert (scene.accepted, workspace.cell) == (set(), 2)
    np.testing.assert_array_equal(scene.cells, fixed)
    workspace.layers.cells.redo()
    assert scene.accepted == {2}


def test_a_brush_stroke_and_its_mending_are_one_step(dock, scene, workspace, settle):
    layer = workspace.layers.cells
    layer.brush_size = 7
    layer.paint((6, 12), 1)
    settle()
    assert_valid(scene.cells)
    assert ids(collect_corrections(scene).cells) == {1, 2}
    assert workspace.layers.get(CORRECTIONS).data[grid() == 2].any()
    layer.undo()
    np.testing.assert_array_equal(scene.cells, merged_grid())
    assert not workspace.layers.get(CORRECTIONS).data.any()


def test_strokes_are_mended_with_the_review_dock_closed(open_dock, scene, workspace, settle):
    from napari_iastaple.widgets.common.page import Dock

    open_dock(Dock)
    workspace.layers.cells.fill(middle(2), 1)
    settle()
    assert (scene.cells[1:12, 1:24] == 1).all()


def test_painting_a_new_cell_takes_several_strokes_of_one_colour(dock, scene, workspace, settle):
    layer = workspace.layers.cells
    layer.brush_size, layer.selected_label = 5, 1
    for column in (28, 31):
        layer.paint((30, column), layer.selected_label)
        settle()
    assert scene.cells[30, 27] == scene.cells[30, 32] == 13


def test_corrections_are_released_one_by_one_or_all_at_once(dock, scene, workspace):
    click(dock, "Next", "Apply fix", "Next", "Accept", "Apply fix")
    adopt_result(scene, result_of(merged_grid()))
    workspace.result_changed.emit()
    use(dock, "Merge", middle(9), middle(10))
    for cell in (2, 3, 10):
        use(dock, "Release", middle(cell))
    corrections = collect_corrections(scene)
    assert (ids(corrections.cells), corrections.erased.any()) == ({6, 13}, False)
    use(dock, "Release", middle(12))
    assert "no correction" in dock.message_line.text()
    click(dock, "Release all…")
    assert collect_corrections(scene) is None
    click(dock, *["Undo"] * 4)
    assert ids(collect_corrections(scene).cells) == {2, 6, 9, 13}
    assert collect_corrections(scene).erased[middle(3)]


def test_undo_after_a_new_fusion_corrupts_nothing(open_dock, fused, settle):
    dock = open_dock(ReviewPage)
    use(dock, "Merge", (60, 40), (60, 80))
    merged = fused.work.cells == fused.work.cells[60, 50:60].max()
    fused.fuse()
    use(dock, "Delete", (60, 55))
    assert "Wait for the fusion" in dock.message_line.text()
    settle()
    after, layer = state(fused.work), fused.layers.cells
    for move in (layer.undo, layer.redo, lambda: type(layer).undo(layer)):
        move()
        assert state(fused.work) == after
    np.testing.assert_array_equal(fused.work.cells == fused.work.cells[merged][0], merged)


def test_each_image_has_its_own_queue_and_undo(dock, scene, workspace, settle):
    other = work_on(grid(), name="other")
    workspace.set_project(Project.from_job(Job([scene, other])))
    use(dock, "Delete", middle(1))
    settle()
    assert dock.progress.job_text.text() == "In all 2 fused images: about 5 wrong cells left."
    dock.progress.worst_button.click()
    assert (workspace.job.current, workspace.cell) == (1, 12)
    workspace.layers.cells.undo()
    np.testing.assert_array_equal(other.cells, grid())
    workspace.project.set_current(0)
    assert dock.progress.text.text().startswith("Reviewed 1 of 11")


def test_deleting_the_layers_loses_no_edit(dock, scene, workspace):
    use(dock, "Delete", middle(1))
    workspace.viewer.layers.clear()
    assert dock.progress.text.text().startswith("Reviewed 1 of 11")
    use(dock, "Delete", middle(2))
    assert ids(workspace.layers.cells.data) == ids(merged_grid()) - {1, 2}
    assert workspace.layers.image.visible


def test_edits_still_count_after_the_layer_was_given_other_data(dock, scene, workspace):
    layer = workspace.layers.cells
    layer.data = layer.data.astype(np.uint8)
    use(dock, "Delete", middle(1))
    layer.data = np.where(layer.data == 2, 0, layer.data)
    layer.data = np.zeros((5, 5), int)
    assert "do not fit" in dock.message_line.text()
    assert layer.data is scene.cells
    assert ids(scene.cells) == ids(merged_grid()) - {1, 2}
    click(dock, "Undo", "Undo")
    np.testing.assert_array_equal(scene.cells, merged_grid())


def test_an_edit_from_python_shows_in_the_dock_and_shares_its_undo(dock, scene, workspace, settle):
    layer, editor, redraws = workspace.layers.cells, workspace.project.editor(), []
    layer.events.set_data.connect(lambda: redraws.append(True))
    layer.events.labels_update.connect(lambda: redraws.append(True))
    editor.delete(6)
    editor.accept(2)
    settle()
    assert redraws
    assert [dock.table.text(row, "status") for row in range(3)] == ["edited", "accepted", ""]
    assert dock.progress.text.text().startswith("Reviewed 2 of 11")
    assert workspace.layers.get(CORRECTIONS).data[grid() == 6].any()
    click(dock, "Undo")
    layer.undo()
    assert not editor.reviewed
    np.testing.assert_array_equal(layer.data, merged_grid())


def test_an_edit_from_python_during_a_fusion_is_kept(open_dock, fused, settle):
    open_dock(ReviewPage)
    cell = int(fused.work.cells[60, 50:60].max())
    inside = fused.work.cells == cell
    fused.fuse()
    fused.project.editor().delete(cell)
    fused.layers.cells.undo()
    settle()
    assert not fused.layers.cells.data[inside].any()


def test_a_hidden_dock_leaves_the_keys_and_the_mouse_alone(dock, workspace):
    layer = workspace.layers.cells
    keys, callbacks = len(workspace.viewer.keymap), len(layer.mouse_drag_callbacks)
    dock.hide()
    assert len(workspace.viewer.keymap) == keys - 12
    assert len(layer.mouse_drag_callbacks) == callbacks - 1
    assert not workspace.layers.get(CORRECTIONS).visible


def test_gestures_are_spelled_for_the_keyboard_in_use():
    assert TOOL["Merge"].gesture("linux") == "Ctrl+left-drag"
    assert TOOL["Merge"].gesture("darwin") == "Cmd+left-drag"
    assert TOOL["Cut"].gesture("darwin") == "Option+right-drag"


POINTS = st.lists(st.tuples(st.integers(0, 36), st.integers(0, 48)), min_size=1, max_size=3)
ACTIONS = st.sampled_from([*TOOL, "accept", "paint", "fill", "undo", "release all"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.integers(0, 20), st.lists(st.tuples(ACTIONS, POINTS), min_size=5, max_size=12))
def test_any_sequence_of_edits_undoes_to_the_start(dock, workspace, seed, actions):
    work = workspace.job.images[0] = work_on(tissue(seed, (37, 49)))
    work.accepted = {1}
    dock.hide()  # Drawing would take most of the time.
    workspace.result_changed.emit()
    session, layer, start = dock.session, workspace.layers.cells, state(work)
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
