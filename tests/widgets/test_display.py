"""What the canvas shows, and the switches for it."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from napari.layers import Labels

from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.plugin.styles import CELLS, COVERAGE, OUTLINES, PROBABILITY, SHOWN, WORKER
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.canvas.workarounds import guard_canvas, outline_on_walls
from napari_iastaple.widgets.frame.layer_toggles import FILLED
from tests.widgets.clicks import click

SQUARE = np.array([[0, 0], [20, 0], [20, 20], [0, 20]], float)


def visible(workspace):
    return [layer.name for layer in workspace.viewer.layers if layer.visible]


def test_few_layers_are_added_unasked(guide, loaded, settle):
    assert [layer.name for layer in loaded.viewer.layers] == ["image", OUTLINES]
    assert not guide.toggles.buttons[CELLS].isEnabled()
    loaded.fuse()
    settle()
    assert [layer.name for layer in loaded.viewer.layers] == visible(loaded) == ["image", CELLS]
    assert loaded.layers.cells.contour == 1


def test_each_switch_shows_its_layer_and_follows_it(guide, fused, settle):
    fused.set_project(fused.project)
    settle()
    assert [layer.name for layer in fused.viewer.layers] == ["image", CELLS]
    for role in (PROBABILITY, OUTLINES, COVERAGE):
        switch = guide.toggles.buttons[role]
        click(switch)
        settle()
        assert (set(visible(fused)), switch.isChecked()) == ({"image", CELLS, role}, True)
        fused.layers.get(role).visible = False
        assert not switch.isChecked()
    fused.viewer.layers.remove(fused.layers.cells)
    click(guide.toggles.buttons[CELLS])
    assert fused.layers.cells.data is fused.work.cells


def test_filled_cells_and_chosen_layers_outlast_a_fusion(guide, fused, settle, qtbot):
    switches = guide.toggles.buttons
    click(switches[FILLED])
    click(switches[COVERAGE])
    fused.project.set_parameters(method="iastaple", learning_sweeps=10_000)
    with qtbot.waitSignal(fused.fusion.estimated, timeout=300_000):
        fused.fuse()
    assert visible(fused) == ["image", PROBABILITY]
    fused.fusion.stop()
    settle()
    cells = fused.layers.cells
    assert (visible(fused), cells.contour) == (["image", COVERAGE, CELLS], 0)
    assert not np.array_equal(cells.get_color(1), cells.get_color(2))
    click(switches[FILLED])
    assert (cells.contour, cells.visible, switches[FILLED].isChecked()) == (1, True, False)


def test_excluded_work_is_hidden_or_marked_everywhere(guide, workspace, settle):
    places = {"ada": [5], "ben": [5], "odd": [5, 50]}
    tasks = [
        Task(name, "1", tuple(Outline(SQUARE + at) for at in own)) for name, own in places.items()
    ]
    project = Project(np.random.default_rng(0).random((80, 80)), Crowd(tuple(tasks)))
    project.set_parameters(method="vote", target="objects")
    project.fuse()
    workspace.set_project(project)
    settle()
    guide.toggles.worker_menu.aboutToShow.emit()
    guide.toggles.worker_menu.actions()[2].trigger()
    click(guide.toggles.buttons[OUTLINES])
    click(guide.toggles.buttons[COVERAGE])
    workspace.display.set_workers_shown(True)
    workspace.select_cell(workspace.work.cells[15, 15])

    def seen():
        settle()
        picture, layers = workspace.layers.get(OUTLINES).data, workspace.layers
        return (
            picture[len(picture) // 2 :].any(),
            layers.get(COVERAGE).data[15, 15],
            len(layers.get(SHOWN).data),
            layers.get(WORKER + "odd").name,
        )

    assert seen() == (True, 3, 12, "odd")
    project.exclude("odd")
    assert seen() == (False, 2, 8, "odd (excluded)")
    project.include("odd")
    assert seen() == (True, 3, 12, "odd")


class TestInAWindow:
    @pytest.fixture
    def viewer(self, window_viewer):
        return window_viewer

    def test_hidden_lines_can_be_replaced_by_fewer(self, loaded):
        for squares in (5, 0, 1):
            outlines = [Outline(SQUARE + at) for at in range(squares)]
            loaded.display.show_outlines(outlines, ["red", "blue", *["red"] * 3][:squares])
        assert len(loaded.layers.get(SHOWN).edge_color) == 4

    def test_a_project_opens_on_its_whole_image(self, guide, fused, settle):
        guide.open("Review")
        fused.layers.centre_on((0, 0, 2, 2))
        fused.set_project(fused.project)
        settle()
        (top, left, bottom, right), (height, width) = (
            fused.layers.view_box(),
            fused.work.cells.shape,
        )
        assert max(top, left) <= 0
        assert 1 <= min((bottom - top) / height, (right - left) / width) < 1.3


def test_a_wall_is_drawn_as_one_line_on_itself(fused):
    layer, cells = inspect.unwrap(fused.layers.cells), fused.work.cells
    drawn = layer._raw_to_displayed(cells) != 0
    assert not (drawn & (cells > 0)).any()
    assert drawn[cells == 0].mean() > 0.9
    window = np.s_[30:50, 40:70]
    np.testing.assert_array_equal(layer._raw_to_displayed(cells, window) != 0, drawn[window])


def test_a_page_takes_its_helper_layers_away_with_it(guide, fused, settle):
    fused.worker_layers.pin([worker := fused.crowd.workers[0]])
    guide.open("Workers")
    fused.select_worker(worker)
    settle()
    fused.layers.set_visible(WORKER + worker, False)
    guide.open("Review")
    settle()
    guide.open("Results")
    settle()
    assert [layer.name for layer in fused.viewer.layers] == ["image", worker, CELLS]


def test_a_napari_that_outlines_in_another_way_keeps_its_own_outlines():
    class Changed(Labels):
        def _calculate_contour(self, labels, data_slice, thickness=None):
            return super()._calculate_contour(labels, data_slice)

    cells = np.zeros((9, 9), np.uint8)
    cells[2:7, 2:7] = 1
    rim = cells > 0
    rim[3:6, 3:6] = False
    layer = Changed(cells)
    outline_on_walls(layer)
    layer.contour = 1
    np.testing.assert_array_equal(layer._raw_to_displayed(cells) != 0, rim)


def test_a_napari_without_the_expected_insides_is_left_alone():
    bare = SimpleNamespace()
    outline_on_walls(bare)
    guard_canvas(bare)
    assert not vars(bare)


@pytest.mark.parametrize("target", ["cells", "objects"])
def test_only_packed_cells_tick_the_tissue_analyzer_mask(guide, loaded, settle, target):
    boxes = guide.open("Results").summary.export.boxes
    loaded.project.set_parameters(method="vote", target=target)
    boxes["rois"].click()
    loaded.project.fuse(progress=False)
    settle()
    assert boxes["tissue-analyzer"].isChecked() == (target == "cells")
    assert (boxes["labels"].isChecked(), boxes["rois"].isChecked()) == (True, False)


def test_a_helper_layer_that_is_shown_again_at_once_is_kept(fused, settle):
    fused.display.show_probability()
    layer = fused.layers.get(PROBABILITY)
    layer.visible = False
    fused.tidy_layers()
    fused.display.show_probability()
    settle()
    assert fused.layers.get(PROBABILITY) is layer
