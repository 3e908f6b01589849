from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from napari.utils.interactions import (
    mouse_move_callbacks,
    mouse_press_callbacks,
    mouse_release_callbacks,
)
from qtpy.QtCore import Qt

from napari_iastaple import score
from napari_iastaple.evaluation.error_maps import VEIL
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.dock import GuideDock
from tests.evaluation.scenes import nine_cells, nuclei, one_merge, one_split


@pytest.fixture
def dock(guide):
    results = guide.open("Results")
    results.tabs.setCurrentWidget(results.compare)
    return results.compare


@pytest.fixture
def pick(viewer, dock, settle):
    """Adds a result and a reference as layers, and chooses them in the dock."""

    def choose(result, reference, **placement):
        layers = [viewer.add_labels(each, **placement) for each in (result, reference)]
        dock.result.pick(layers[0])
        dock.reference.source.pick(layers[1])
        settle()
        return layers

    return choose


def shown(labels):
    return {key: label.text() for key, label in labels.items()}


def click(qtbot, widget):
    qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)


def test_it_says_what_is_missing_and_explains_each_measure(dock, loaded, settle, sample):
    assert "Choose a reference" in dock.status.text()
    loaded.project.set_reference(sample.reference)
    settle()
    assert "Fuse first" in dock.status.text()
    assert "background" in dock.scores.whole["jaccard"].toolTip()
    assert list(dock.scores.whole)[-1] == "accuracy"


def test_two_layers_are_compared_without_a_job(dock, pick, workspace):
    pick(nuclei(2), nuclei())
    assert shown(dock.scores.whole) == score(nuclei(2), nuclei()).shown()
    assert "separate objects" in dock.status.text()
    dock.errors.painting.setCurrentText("wrong pixels")
    assert np.bincount(workspace.layers.get("errors").data.ravel())[1:3].tolist() == [20, 20]


def test_zooming_moves_accuracy_and_leaves_jaccard(dock, pick, workspace, settle):
    pick(nuclei(2), nuclei())
    before = shown(dock.scores.whole)
    dock.area.choice.setCurrentText("current view")
    workspace.layers.centre_on((18, 18, 48, 48), context=1)
    settle()
    after = shown(dock.scores.whole)
    assert float(after["accuracy"]) < float(before["accuracy"])
    assert [after[key] for key in ("jaccard", "jaccard_sparse")] == [
        before[key] for key in ("jaccard", "jaccard_sparse")
    ]


def test_a_region_is_drawn_with_one_drag(dock, pick, workspace, viewer, settle):
    _, reference = pick(nuclei(2), nuclei())
    dock.area.choice.setCurrentText("drawn region")
    layer = workspace.layers.get("compared region")
    assert viewer.layers.selection.active == layer
    event = SimpleNamespace(type="mouse_press", position=(39.5, 39.5), is_dragging=True)
    mouse_press_callbacks(layer, event)
    for event.position in (39.5, 49.5), (49.5, 49.5), (49.5, 39.5):
        event.type = "mouse_move"
        mouse_move_callbacks(layer, event)
    event.type = "mouse_release"
    mouse_release_callbacks(layer, event)
    settle()
    assert "over 100 pixels" in dock.status.text()
    assert dock.scores.whole["jaccard"].text() == "1.0000"
    assert viewer.layers.selection.active == reference
    viewer.layers.remove(layer)
    settle()
    assert "over 2,500 pixels" in dock.status.text()


def test_a_region_comes_from_shapes_or_a_mask(dock, pick, viewer, settle):
    pick(nuclei(2), nuclei())
    dock.area.choice.setCurrentText("a layer")
    dock.area.source.pick(viewer.add_labels(np.ones((5, 4), int), translate=(42, 42)))
    settle()
    assert "over 20 pixels" in dock.status.text()
    shapes = viewer.add_shapes([[[9.5, 9.5], [19.5, 39.5]]], shape_type="rectangle")
    dock.area.source.pick(shapes)
    settle()
    assert "over 300 pixels" in dock.status.text()
    assert dock.scores.whole["jaccard"].text() == "undefined"


def test_the_list_jumps_to_each_error_of_scaled_layers(dock, pick, workspace, viewer, qtbot):
    result = np.where(nine_cells() > 7, 8, one_split())
    pick(result, nine_cells(), scale=(2, 2), translate=(100, 0))
    table = dock.errors.table
    assert list(table.frame.kind) == ["merge", "split"]
    for row, centre in enumerate([(149, 39), (129, 29)]):
        place = table.visualRect(table.model().index(row, 0)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)
        assert viewer.scene.camera.center[-2:] == pytest.approx(centre)
    errors = workspace.layers.get("errors")
    values = [errors.get_value(at, world=True) for at in [(150, 50), (124, 30), (110, 10)]]
    assert values == [1, 2, VEIL]


def test_the_figures_follow_edits_of_either_layer(dock, pick, settle):
    result, reference = pick(one_merge(), nine_cells())
    assert dock.scores.whole["under"].text() == "1"
    reference.fill((15, 15), 4)
    settle()
    assert dock.scores.whole["under"].text() == "0"
    result.fill((5, 5), 2)
    settle()
    assert dock.scores.whole["under"].text() == "1"
    result.undo()
    settle()
    assert dock.tabs.tabText(1) == "Errors (0)"


def test_layers_of_different_sizes_get_a_message(dock, pick):
    pick(nuclei(), nine_cells())
    assert "50 × 50 px, but 30 × 30" in dock.status.text()
    assert set(shown(dock.scores.whole).values()) == {"–"}


def test_a_fusion_is_scored_and_its_edits_are_followed(dock, fused, viewer, settle, sample):
    dock.reference.source.pick(viewer.add_labels(sample.reference))
    settle()
    assert (fused.work.reference == sample.reference).all()
    scores = score(fused.work.result, sample.reference, crowd=sample.crowd)
    assert shown(dock.scores.whole) == scores.shown()
    assert shown(dock.scores.annotated) == scores.annotated.shown()
    assert dock.scores.rank_difference.text() == f"{scores.rank_difference:.2f}"
    cells = fused.layers.cells
    cells.data_setitem(np.nonzero(cells.data == cells.data[55:70, 70:85].max()), 0)
    settle()
    assert int(dock.scores.whole["under"].text()) == scores.under + 1
    assert "missed" in set(dock.errors.table.frame.kind)


def test_a_reference_is_opened_refused_and_cleared(
    guide, dock, loaded, settle, dialogs, tmp_path, qtbot
):
    tifffile.imwrite(tmp_path / "small.tif", nine_cells())
    tifffile.imwrite(tmp_path / "ok.tif", np.resize(nine_cells(), loaded.work.image.shape))
    dialogs.paths = [tmp_path / "ok.tif", tmp_path / "small.tif"]
    for _ in range(2):
        click(qtbot, dock.reference.open)
        settle()
        assert loaded.work.reference.shape == loaded.work.image.shape
    assert "small.tif is 30 × 30" in guide.message_line.text()
    click(qtbot, dock.reference.clear)
    assert loaded.work.reference is None


def test_each_image_of_a_job_has_its_own_reference(dock, workspace, viewer, pick, settle):
    images = [ImageWork(ArrayImage(name, nine_cells())) for name in "ab"]
    workspace.set_project(Project.from_job(Job(images)))
    pick(np.stack([one_merge(), one_split()]), np.stack([nine_cells()] * 2))
    assert list(dock.errors.table.frame.kind) == ["merge"]
    workspace.project.set_current(1)
    settle()
    assert list(dock.errors.table.frame.kind) == ["split"]
    dock.reference.source.pick(viewer.add_labels(one_split()))
    settle()
    workspace.project.set_current(0)
    settle()
    assert (images[0].reference == nine_cells()).all()
    assert (images[1].reference == one_split()).all()


def test_methods_stand_side_by_side(dock, fused, settle, sample, qtbot):
    fused.project.set_reference(sample.reference)
    result = fused.work.result
    dock.tabs.setCurrentWidget(dock.methods)
    click(qtbot, dock.methods.start)
    settle()
    table = dock.methods.table.frame.set_index("method")
    assert list(table.index) == ["iastaple-plus", "iastaple", "staple", "staple-clean", "vote"]
    assert table.f1["iastaple-plus"] == score(result, sample.reference).f1
    assert fused.work.result is result
    dock.methods.annotated.setChecked(True)
    settle()
    assert dock.methods.table.frame.set_index("method").f1["vote"] > table.f1["vote"]
    for _ in range(2):  # The second click cancels.
        click(qtbot, dock.methods.start)
    settle()
    assert dock.methods.table.frame.empty


def test_the_button_writes_a_report(guide, fused, settle, dialogs, tmp_path, qtbot, sample):
    dock = guide.open("Results").summary
    dialogs.paths = [tmp_path / "page"]
    dock.pseudonyms.setChecked(True)
    click(qtbot, dock.report)
    settle()
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Worker 1<" in page
    assert f">{sample.crowd.workers[0]}<" not in page
    assert "Wrote" in guide.message_line.text()


def test_a_hidden_dock_rests_and_a_closed_one_leaves_no_layer(viewer, workspace, settle, qtbot):
    frame = GuideDock(viewer)
    frame.show()
    results = frame.guide.open("Results")
    results.tabs.setCurrentWidget(dock := results.compare)
    result = viewer.add_labels(one_merge())
    dock.result.pick(result)
    dock.reference.source.pick(viewer.add_labels(nine_cells()))
    settle()
    frame.hide()
    assert workspace.background.idle
    assert not workspace.layers.get("errors").visible
    frame.show()
    with qtbot.waitSignal(dock.destroyed):
        frame.deleteLater()
    result.fill((5, 5), 2)
    viewer.scene.camera.zoom = 3
    settle()
    assert workspace.layers.get("errors") is None
