from dataclasses import replace

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from scipy.ndimage import gaussian_filter

from napari_iastaple.crowd import Crowd
from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.plugin.styles import OUTLINES
from napari_iastaple.storage.project_file import save_project
from napari_iastaple.widgets.fuse.page import FusePage
from tests.widgets.clicks import click, drop


@pytest.fixture
def dock(open_dock):
    return open_dock(FusePage)


@pytest.fixture
def files(tmp_path, sample):
    tifffile.imwrite(tmp_path / "wing.tif", sample.image)
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    return tmp_path / "wing.tif", tmp_path / "crowd.csv"


def tick(dock, *layers):
    for layer in layers:
        (item,) = dock.crowd.layers.findItems(layer.name, Qt.MatchFlag.MatchExactly)
        item.setCheckState(Qt.CheckState.Checked)


def test_run_waits_for_files_that_are_still_being_read(dock, files, settle, qtbot):
    drop(dock, *files)
    click(dock.run_bar.run)
    qtbot.waitUntil(lambda: dock.workspace.fusion.running, timeout=60_000)
    settle()
    assert dock.workspace.work.result is not None


def test_an_image_dropped_with_its_crowd_replaces_the_job(dock, loaded, settle, sample, tmp_path):
    few = sample.crowd.by({sample.crowd.workers[0]})
    write_crowd(few, tmp_path / "few.csv")
    tifffile.imwrite(tmp_path / "next.tif", sample.image[::-1])
    drop(dock, tmp_path / "few.csv", tmp_path / "next.tif")
    settle()
    assert loaded.work.image.name == "next.tif"
    assert len(loaded.job.crowd.tasks) == len(few.tasks)


def test_a_dropped_label_image_is_one_more_worker(dock, loaded, settle, sample, tmp_path):
    tifffile.imwrite(tmp_path / "ada.tif", sample.reference)
    drop(dock, tmp_path / "ada.tif")
    settle()
    assert loaded.work.image.name == "sample"
    assert set(loaded.job.crowd.workers) == {"ada", *sample.crowd.workers}


@pytest.mark.parametrize("crowd_read_first", [True, False])
def test_the_sample_makes_way_for_files_dropped_on_the_canvas(
    dock, viewer, files, settle, sample, crowd_read_first
):
    theirs = Crowd(tuple(replace(task, worker="stranger") for task in sample.crowd.tasks[:1]))
    viewer.add_image(sample.image[::-1], metadata={"iastaple_crowd": theirs})
    settle()
    dock.open_paths([files[1]])
    if crowd_read_first:
        settle()
    own = viewer.add_image(sample.image)
    settle()
    assert dock.workspace.layers.image == own
    assert set(dock.workspace.job.crowd.workers) == set(sample.crowd.workers)


def test_masks_of_nuclei_dropped_with_their_image_are_taken_for_objects(dock, settle, tmp_path):
    rows, columns = np.mgrid[:120, :120] % 40 - 20
    nuclei = np.hypot(rows, columns) < 6
    noise = np.random.default_rng(0).integers(0, 90, nuclei.shape)
    tifffile.imwrite(
        tmp_path / "dapi.tif", (gaussian_filter(100.0 * nuclei, 1.5) + noise).astype(np.uint8)
    )
    for name in ("ada", "ben"):
        tifffile.imwrite(tmp_path / f"{name}.tif", nuclei.astype(np.uint8))
    drop(dock, *tmp_path.iterdir())
    settle()
    assert (dock.workspace.work.image.name, len(dock.workspace.crowd.workers)) == ("dapi.tif", 2)
    assert dock.target_hint.line.text().startswith("Chose the target objects")
    assert "Objects are" in dock.summary.counts.text()
    dock.form.fields["target"].value = "cells"
    settle()
    assert "but the outlines look like separate objects" in dock.target_hint.line.text()
    click(dock.target_hint.switch)
    settle()
    assert dock.form.fields["target"].value == "auto"
    assert not dock.target_hint.switch.isVisible()


def test_a_question_about_the_background_is_answered_in_the_form(dock, settle, tmp_path):
    spots = (np.mgrid[:60, :60] % 30 > 15).all(axis=0)
    tifffile.imwrite(tmp_path / "spots.tif", np.random.default_rng(0).normal(9 * spots))
    tifffile.imwrite(tmp_path / "ann.tif", np.uint8(2 - spots))
    drop(dock, tmp_path / "spots.tif")
    settle()
    dock.crowd.add([tmp_path / "ann.tif"])
    settle()
    assert not dock.workspace.job.crowd.tasks
    assert dock.crowd.reading.toggle.isChecked()

    box = dock.crowd.form.boxes["background"]
    box.setText("2")
    box.editingFinished.emit()
    settle()
    assert dock.workspace.job.crowd.polygon_count == 4
    dock.workspace.project.set_reference(tmp_path / "ann.tif")
    np.testing.assert_array_equal(dock.workspace.work.reference > 0, spots)


def test_a_layer_or_a_file_is_the_draft_and_no_worker(dock, files, viewer, sample, settle, dialogs):
    workspace = dock.workspace
    drop(dock, *files)
    settle()
    layer = viewer.add_labels(sample.reference.copy(), name="machine")
    tick(dock, layer)
    settle()
    dock.draft.picker.pick(layer)
    settle()
    assert workspace.job.crowd.workers == sample.crowd.workers
    cells = workspace.crowd.draft.polygon_count
    layer.data = layer.data * (layer.data != layer.data.max())
    dock.draft.watch.flush()
    settle()
    assert workspace.crowd.draft.polygon_count == cells - 1
    assert dock.draft.picker.currentText() == "machine"

    tifffile.imwrite(file := files[0].with_name("cellpose.tif"), sample.reference)
    dialogs.paths.append(str(file))
    click(dock.draft.file)
    settle()
    assert dock.draft.picker.currentText() == "cellpose.tif"
    dock.form.fields["method"].value = "vote"
    click(dock.run_bar.run)
    settle()
    assert "set Method to “iastaple-plus”" in dock.message_line.text()
    click(dock.draft.remove)
    assert not workspace.job.crowd.drafts


def test_annotations_show_before_their_image_and_count_once(dock, files, settle, sample, viewer):
    drop(dock, files[1])
    settle()
    assert dock.workspace.layers.get(OUTLINES).data.any()
    viewer.add_image(sample.image)
    drop(dock, files[1])
    settle()
    assert dock.workspace.crowd.polygon_count == sample.crowd.polygon_count


def test_a_bad_file_is_named_and_the_crowd_stays(dock, files, settle, tmp_path, sample):
    drop(dock, *files)
    settle()
    (tmp_path / "<b>notes.txt").write_text("Buy more flies")
    drop(dock, tmp_path / "<b>notes.txt")
    settle()
    assert "<b>notes.txt" in dock.message_line.text()
    assert dock.message_line.textFormat() == Qt.TextFormat.PlainText
    (tmp_path / "more.csv").write_text(
        "worker,task,polygon,x,y\nz,1,1,5,5\nz,1,1,25,5\nz,1,1,5,25\nz,1,2,9,9\n"
    )
    drop(dock, tmp_path / "more.csv")
    settle()
    assert dock.workspace.crowd.polygon_count == sample.crowd.polygon_count + 1
    assert "1 dropped" in dock.summary.section.title
    notes = dock.summary.notes.frame
    assert list(notes.source[notes.outcome == "dropped"]) == ["more.csv"]


def test_tiles_are_placed_once_their_manifest_is_chosen(dock, files, settle, tmp_path, dialogs):
    corners = ((1, 1), (21, 1), (1, 21))
    rows = [f"w,{tile},1,{x},{y},{tile}.png" for tile in "ab" for x, y in corners]
    (tmp_path / "answers.csv").write_text("\n".join(["worker,task,polygon,x,y,image", *rows]))
    (tmp_path / "tiles.csv").write_text("tile,x,y,width,height\na.png,0,0,40,40\nb.png,60,50,40,40")
    drop(dock, files[0], tmp_path / "answers.csv")
    settle()
    assert "Tiles… button" in dock.message_line.text()
    dialogs.paths = [tmp_path / "tiles.csv"]
    click(dock.crowd.tiles)
    settle()
    starts = [tuple(task.outlines[0].points[0]) for task in dock.workspace.crowd.tasks]
    assert starts == [(1, 1), (61, 51)]
    assert not dock.message_line.isVisible()


def test_layers_are_workers_and_their_latest_edits_count(dock, viewer, settle, qtbot):
    viewer.add_image(np.zeros((40, 40)), scale=(2, 2), translate=(10, 10))
    painted = viewer.add_labels(np.zeros((40, 40), int), scale=(2, 2), translate=(10, 10), name="A")
    small = viewer.add_labels(np.ones((10, 20), int), translate=(19.5, 29.5), name="B")
    settle()
    dock.form.fields["method"].value = "vote"
    dock.form.fields["target"].value = "objects"
    tick(dock, painted, small)
    settle()
    assert dock.workspace.job.crowd.workers == ("B",)
    expected = np.zeros((40, 40), bool)
    expected[5:10, 10:20] = True
    painted.data_setitem(np.nonzero(expected), 1)
    with qtbot.waitSignal(dock.workspace.fusion.finished, timeout=300_000):
        click(dock.run_bar.run)
    result = dock.workspace.work.result
    np.testing.assert_array_equal(result.mask, expected)
    assert list(result.workers.accuracy) == [1, 1]
    viewer.layers.remove(small)
    settle()
    assert dock.workspace.job.crowd.workers == ("A",)


@pytest.mark.parametrize("source", ["layer", "file"])
def test_no_cell_lies_outside_the_tissue(dock, loaded, settle, source, tmp_path, dialogs):
    tissue = np.zeros(loaded.work.image.shape, np.uint8)
    tissue[:, :80] = 1
    if source == "layer":
        dock.tissue.picker.pick(loaded.viewer.add_labels(tissue))
    else:
        tifffile.imwrite(tmp_path / "tissue.tif", tissue)
        dialogs.paths = [tmp_path / "tissue.tif"]
        dock.tissue.file.click()
    settle()
    click(dock.run_bar.run)
    settle()
    assert loaded.work.cells[:, :80].any()
    assert not loaded.work.cells[:, 80:].any()
    dock.tissue.remove.click()
    assert loaded.work.tissue is None


def test_another_image_closes_an_unsaved_result_only_with_consent(
    dock, fused, files, settle, dialogs
):
    job, dialogs.agree = fused.job, False
    drop(dock.image, files[0])
    settle()
    assert fused.job is job
    dialogs.agree = True
    drop(dock.image, files[0])
    settle()
    assert fused.work.image.name == "wing.tif"
    assert not fused.job.crowd.tasks
    assert [layer.name for layer in fused.viewer.layers] == ["image"]


def test_a_dropped_project_opens(dock, fused, settle, tmp_path):
    cells, job = fused.work.cells.copy(), fused.job
    save_project(job, tmp_path / "wing.iastaple")
    drop(dock, tmp_path / "wing.iastaple")
    settle()
    assert fused.job is not job
    np.testing.assert_array_equal(fused.layers.cells.data, cells)
