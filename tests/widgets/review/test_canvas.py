"""What Review shows on the canvas, and what it leaves there."""

from dataclasses import replace

import numpy as np
import pytest

from napari_iastaple.model.job import Job
from napari_iastaple.plugin.styles import BORDERS, LEARNED, LEFT_OUT, SHOWN
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.fuse.result import ResultView
from tests.editing.scenes import grid, work_on
from tests.widgets.layout import lay_out


def test_lines_stay_thin_at_any_zoom_and_give_way_to_the_brush(page, guide, workspace, qtbot):
    layers, camera = workspace.layers, workspace.viewer.scene.camera
    for zoom in (3, 40):
        camera.zoom = zoom
        qtbot.waitUntil(lambda: 1 < layers.get(BORDERS).edge_width * camera.zoom < 2)
        assert (layers.is_visible(BORDERS), layers.cells.opacity) == (True, 0)
    layers.cells.mode = "paint"
    qtbot.waitUntil(lambda: layers.cells.opacity == 0.8 and not layers.is_visible(BORDERS))
    layers.cells.mode = "pan_zoom"
    qtbot.waitUntil(lambda: layers.is_visible(BORDERS))
    guide.open("Results")
    assert layers.cells.opacity == 0.8
    qtbot.waitUntil(lambda: layers.get(BORDERS) is None)


def test_a_previewed_merge_takes_the_wall_off_the_canvas(page, workspace, settle):
    def has_wall():
        settle()
        starts = workspace.layers.get(BORDERS).data[:, 0]
        return (np.abs(starts - (6, 12)) < 2).all(axis=1).any()

    page.session.next()
    assert has_wall()
    (merge,) = (each for each in page.session.alternatives if each.title == "One cell")
    page.choices.step(1 + page.session.alternatives.index(merge))
    assert not has_wall()
    page.choices.step(-1 - page.session.alternatives.index(merge))
    assert has_wall()


@pytest.mark.parametrize("own", [None, [3, 77]])
def test_contrast_is_local_until_review_is_left_or_the_user_sets_it(guide, workspace, settle, own):
    work = work_on(np.pad(grid(), ((0, 0), (0, 400))))
    pixels = work.image.load()
    pixels[:, :200] //= 10
    pixels[:, 400:] = 250
    workspace.set_project(Project.from_job(Job([work])))
    settle()
    image = workspace.layers.image
    before = list(image.contrast_limits)
    page = guide.open("Review")
    assert image.contrast_limits[1] <= pixels[:, :200].max() < before[1]
    if own:
        image.contrast_limits = own
    page.session.next()
    guide.open("Results")
    assert (list(image.contrast_limits), image.interpolation2d) == (own or before, "nearest")


def test_workers_colours_are_shown_only_beside_their_names(guide, fused, settle):
    page = guide.open("Review")
    fused.select_cell(cell := fused.work.cells[60:68, 76:84].max())
    settle()
    assert not fused.layers.is_visible(SHOWN)
    page.legend.switch.click()
    assert fused.layers.is_visible(SHOWN)
    assert all(each.task.worker in page.legend.names.text() for each in fused.display.drawn)
    guide.open("Results")
    fused.select_cell(cell)
    settle()
    assert fused.display.drawn
    assert not fused.layers.is_visible(SHOWN)


def test_learning_is_offered_after_some_corrections_and_keeps_them(guide, fused, settle):
    page = guide.open("Review")
    editor, learning = page.session.editor, page.learning
    editor.accept(*editor.queue.cells[:6])
    assert not learning.learn.isVisible()
    for cell in editor.queue.cells[-2:]:
        editor.split(cell)
    # A cell that the result lacks, and that the next fusion will find.
    lost = editor.cells == editor.queue.cells[10]
    editor.cells[lost] = editor.fused[lost] = 0
    reviewed = np.isin(editor.cells, list(editor.reviewed))
    before = editor.cells[reviewed]
    assert learning.learn.isVisible()
    learning.learn.click()
    settle()
    np.testing.assert_array_equal(fused.work.cells[reviewed], before)
    assert "Learning changed" in learning.text.text()
    assert not learning.learn.isVisible()
    tinted = fused.layers.get(LEARNED).data > 0
    assert tinted[lost].mean() > 0.5
    assert not tinted[reviewed].any()
    learning.visit.click()
    assert not fused.cell or tinted[fused.work.cells == fused.cell].all()


def test_learning_is_not_offered_where_it_would_do_nothing(fused):
    project, crowd = fused.project, fused.included
    assert not project.corrections_teach(crowd)
    project.editor().accept(*project.editor().queue.cells)
    assert project.corrections_teach(crowd)
    assert not project.corrections_teach(replace(crowd, tasks=()))
    project.set_parameters(method="vote")
    assert not project.corrections_teach(crowd)


def test_results_opens_on_the_whole_image(page, guide, scene, workspace):
    workspace.viewer.scene.camera.zoom = 200
    guide.open("Results")
    top, left, bottom, right = workspace.layers.view_box()
    assert max(top, left) <= 0
    assert np.greater_equal((bottom, right), scene.cells.shape).all()


def test_two_pictures_take_the_room_of_four(page, guide, qtbot):
    guide.window().resize(400, 800)
    qtbot.waitUntil(lambda: guide.height() == 800)
    assert len(page.session.alternatives) == 1
    lay_out()
    assert page.choices.keep.height() > page.choices.height() / 2


def test_cells_that_are_left_out_are_veiled_while_the_cells_show(guide, scene, workspace, settle):
    layers = workspace.layers
    workspace.project.set_cell_filter(min_pixels=122)  # Only the merged cell is larger.
    settle()
    veil, inside = layers.get(LEFT_OUT).data, scene.cells > 0
    np.testing.assert_array_equal(veil[inside], scene.cells[inside] != 6)
    assert guide.page("Fuse").findChild(ResultView).heading.text() == "1 cell, and 10 left out"
    for visible in (False, True):
        layers.cells.visible = visible
        settle()
        assert layers.is_visible(LEFT_OUT) == visible
    workspace.project.set_cell_filter(min_pixels=0)
    assert not layers.is_visible(LEFT_OUT)


def test_the_drawing_page_follows_the_filter_and_gives_the_messages(guide, fused, settle):
    fused.work.result = replace(fused.work.result, messages=("Do not trust this result.",))
    panel = guide.data.drawing
    panel.start()
    assert "Do not trust this result." in panel.advice.text()
    fused.project.set_cell_filter(min_pixels=10_000)
    assert panel.tally.text().endswith(f"0 cells, and {len(fused.work.result.cell_table)} left out")
