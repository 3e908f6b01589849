from dataclasses import replace

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from scipy.ndimage import gaussian_filter

from napari_iastaple.api import fuse
from napari_iastaple.crowd import Crowd
from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.parameters import SETTINGS
from napari_iastaple.plugin.styles import COVERAGE, OUTLINES, WORKER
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


def test_from_dropped_files_to_the_cells_that_the_function_gives(dock, files, settle, sample):
    workspace, crowd = dock.workspace, sample.crowd
    drop(dock, *files)
    settle()
    said = dock.summary.counts.text()
    assert f"{len(crowd.workers)} workers, {len(crowd.tasks)} tasks, {crowd.polygon_count}" in said
    assert workspace.layers.get(OUTLINES).visible
    assert workspace.layers.get(COVERAGE).visible
    assert set(crowd.workers) <= {layer.name for layer in workspace.viewer.layers}
    assert dock.target_hint.line.text().startswith("Chose the target cells")
    estimate = dock.advanced.fields["membrane_width"].native.text()

    click(dock.run_bar.run)
    settle()
    expected = fuse(files[0], workspace.job.crowd)
    np.testing.assert_array_equal(workspace.layers.cells.data, expected.cells)
    assert estimate == f"automatic ({expected.model.membrane_width:g} px)"
    assert list(dock.result.workers.frame.worker) == list(expected.workers.worker)
    assert f"{len(expected.cell_table)} cells" in dock.result.summary.text()
    assert len(dock.result.convergence.series[0].y) > 1
    assert dock.run_bar.run.text() == "Fuse again"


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


def test_an_edit_through_the_layer_is_announced_once(fused, settle):
    windows, editor = [], fused.project.editor()
    editor.write_pixels = fused.layers.cells.data_setitem
    fused.project.cells_edited.connect(windows.append)
    editor.delete(int(editor.cells.max()))
    settle()
    assert len(windows) == 1


def test_run_says_what_is_missing(dock, viewer, sample, settle):
    click(dock.run_bar.run)
    assert dock.message_line.text() == "Choose an image first."
    viewer.add_image(sample.image)
    settle()
    click(dock.run_bar.run)
    assert "annotations" in dock.message_line.text()


def test_a_large_crowd_gets_no_layer_for_each_worker(dock, loaded, settle, sample):
    task = sample.crowd.tasks[0]
    loaded.project.set_crowd(
        Crowd(tuple(replace(task, worker=f"n{number}") for number in range(21)))
    )
    settle()
    assert not any(loaded.layers.role_of(each).startswith(WORKER) for each in loaded.viewer.layers)


def test_every_parameter_has_a_field_with_a_tooltip_that_sets_it(dock):
    fields = dock.form.fields | dock.advanced.fields
    assert fields.keys() == SETTINGS.keys()
    assert all(field.tooltip for field in fields.values())
    assert not dock.advanced.isVisible()
    fields["membrane_width"].value, fields["channel"].value = 5, 0
    assert (dock.workspace.job.parameters.membrane_width, fields["channel"].native.text()) == (
        5,
        "0",
    )
    fields["membrane_width"].value = 0
    assert dock.workspace.job.parameters.membrane_width is None
    assert dock.workspace.job.parameters.channel == 0


def test_the_learned_model_and_the_messages_can_be_seen(dock, loaded, settle):
    dock.form.fields["method"].value = "iastaple"
    click(dock.run_bar.run)
    settle()
    click(dock.result.model_section.toggle)
    model = dock.result.model
    assert not model.couplings.pixmap().isNull()
    cell, membrane = (np.average(each.x, weights=each.y) for each in model.mixture.series)
    assert membrane > cell
    model.shading.click()
    assert loaded.layers.get("shading").data.shape == loaded.work.image.shape
    loaded.work.result = replace(loaded.work.result, messages=("Too little to learn from.",))
    loaded.result_changed.emit()
    assert dock.result.messages.text() == "Too little to learn from."
