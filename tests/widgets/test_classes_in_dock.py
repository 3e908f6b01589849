"""Classes on the canvas, and in the Workers, Review and Results steps."""

import numpy as np
import pytest
import tifffile
from napari.utils.key_bindings import coerce_keybinding

import napari_iastaple as ia
from napari_iastaple.plugin.styles import CLASSES, INNER
from tests.classes.scenes import (
    CORNERS,
    DOUBTFUL,
    TRUE,
    cell_at,
    class_masks,
    class_of,
    painted,
    project_of_squares,
)


@pytest.fixture
def project(guide, workspace, settle):
    guide.set_on_show(True)
    workspace.set_project(project_of_squares(nuclei=True))
    settle()
    return workspace.project


def test_a_key_sets_the_doubtful_class_and_the_canvas_follows(project, guide, workspace, settle):
    page, (x, y) = guide.open("Review"), CORNERS[DOUBTFUL]
    settle()
    cell, layer = cell_at(project, DOUBTFUL), workspace.layers.cells
    assert workspace.cell == cell
    assert "immune: 1; tumour: 1" in page.classes.votes.text()
    layer.keymap[coerce_keybinding("2")](layer)
    settle()
    assert class_of(project, cell) == "stroma"
    assert workspace.cell != cell
    assert workspace.layers.get(CLASSES).data[y + 12, x + 12] == 2
    assert "stroma 5" in guide.class_legend.keys.text()
    page.session.undo()
    settle()
    assert "stroma 4" in guide.class_legend.keys.text()
    guide.open("Workers")
    assert coerce_keybinding("2") not in layer.keymap


def test_a_doubtful_class_is_answered_with_the_classes_that_workers_gave(project, guide, settle):
    page, cells = guide.open("Review"), project.work.cells.copy()
    settle()
    before, offers = class_of(project, page.workspace.cell), page.session.alternatives
    assert {before, *(each.title for each in offers)} == {"immune", "tumour"}
    page.choices.alternatives[0].click()
    assert class_of(project, cell_at(project, DOUBTFUL)) == offers[0].title != before
    np.testing.assert_array_equal(project.work.cells, cells)


def test_the_tools_and_the_brush_correct_nuclei(project, guide, workspace, settle):
    page, (x, y) = guide.open("Review"), CORNERS[0]
    page.inner.choice.setCurrentIndex(1)
    page.inner.choice.activated.emit(1)
    layer = workspace.layers.get(INNER + "nucleus")
    assert page.session.layer is layer
    page.session.attempt(lambda editor: editor.delete(editor.cells[y + 10, x + 5]))
    settle()
    assert "nucleus 11" in guide.class_legend.keys.text()
    layer.brush_size = 5
    layer.paint((y + 18, x + 18), 99)
    settle()
    assert "nucleus 12" in guide.class_legend.keys.text()
    workspace.fuse()
    settle()
    assert page.session.layer is layer
    assert (layer.data[y + 10, x + 5], layer.data[y + 18, x + 18]) == (0, 99)
    assert len(project.result.cell_table) == len(CORNERS)
    guide.open("Results")
    assert page.session.layer is workspace.layers.cells
    assert not layer.editable


def test_who_confuses_what_and_how_each_class_scores(project, guide, settle, dialogs, tmp_path):
    mistakes = guide.open("Workers").confusion.table.frame
    assert mistakes[["worker", "class", "called"]].to_numpy().tolist() in (
        [["Cy", "tumour", "immune"]],
        [["Al", "immune", "tumour"]],
    )
    results = guide.open("Results")
    results.tabs.setCurrentWidget(results.agreement)
    settle()
    assert "stroma" in set(results.agreement.classes.frame["class"])
    results.tabs.setCurrentWidget(results.compare)
    project.set_reference(painted(TRUE))
    tifffile.imwrite(tmp_path / "true.tif", 2 * (painted(TRUE) > 0).astype(np.uint8))
    dialogs.paths.append(tmp_path / "true.tif")
    results.compare.classes.open.click()
    settle()
    stroma = results.compare.classes.table.frame.set_index("name").loc["stroma"]
    assert (stroma.precision, stroma.recall) == (1, pytest.approx(1 / 3))


def test_the_target_classes_through_every_step(guide, workspace, settle, dialogs, tmp_path):
    guide.set_on_show(True)
    masks, messages = class_masks(), []
    workspace.message.connect(lambda text, level: level == "error" and messages.append(text))
    workspace.set_project(ia.Project(np.ones((60, 80)), masks, method="vote"))
    settle()
    guide.open("Fuse").form.fields["target"].value = "classes"
    workspace.fuse()
    settle()
    assert list(workspace.class_layers.colours) == ["1", "2", "5"]
    guide.open("Workers")
    workspace.select_worker("Al")
    settle()
    guide.open("Review")
    settle()
    results = guide.open("Results")
    for tab in results.measure, results.agreement, results.compare:
        results.tabs.setCurrentWidget(tab)
        settle()
    assert list(results.agreement.classes.frame["class"]) == ["1", "2", "5"]
    tifffile.imwrite(tmp_path / "true.tif", masks["Al"].astype(np.uint8))
    dialogs.paths.append(tmp_path / "true.tif")
    results.compare.reference.open.click()
    settle()
    expected = ia.score(workspace.project.result, masks["Al"]).by_class
    assert list(results.compare.classes.table.frame.f1) == [each.f1 for each in expected]
    assert not messages
