"""The tutorial's path, in a real window, with only the mouse and the keys."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from scipy import ndimage

from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.simulate.job import simulate_crowd
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.simulate.workers import hire_workers
from napari_iastaple.widgets.demo import arrange_docks
from napari_iastaple.widgets.workspace import workspace_for
from tests.editing.scenes import assert_valid
from tests.widgets.clicks import drop
from tests.widgets.conftest import PATIENCE_MS
from tests.widgets.hands import CONTROL, RIGHT, Hands

MICROMETRES = {"resolution": (2, 2), "metadata": {"unit": "um"}}


@pytest.fixture
def viewer(window_viewer):
    from npe2 import PluginManager

    PluginManager.instance().discover()
    return window_viewer


@pytest.fixture
def twins(tmp_path):
    """Writes an image and a crowd that both miss one wall. Returns the middles of its two cells."""
    tissue = make_tissue((128, 160), 22, 0)
    image, truth = tissue.image.copy(), tissue.reference.copy()
    first = truth[60:68, 76:84].max()
    around = truth[ndimage.binary_dilation(truth == first, iterations=2)]
    second = np.bincount(around[(around != 0) & (around != first)]).argmax()
    middles = np.round(ndimage.center_of_mass(truth > 0, truth, [first, second])).astype(int)
    both = ndimage.binary_closing(np.isin(truth, [first, second]))
    truth[both] = first
    inside = ndimage.binary_erosion(both)
    image[inside] = np.median(image[inside])
    tifffile.imwrite(tmp_path / "wing.tif", image, imagej=True, **MICROMETRES)
    write_crowd(simulate_crowd(truth, hire_workers(6, seed=0), passes=2), tmp_path / "crowd.csv")
    return middles


def test_fuse_fix_exclude_fuse_again_save_reopen_and_export(
    viewer, workspace, make_napari_viewer_proxy, twins, dialogs, qtbot, settle, tmp_path
):
    def ids_of_twins(cells):
        return cells[tuple(twins.T)].tolist()

    def fuse(dock):
        earlier = workspace.work.result
        hands.click(dock.run_bar.run)
        settle()
        assert workspace.work.result is not earlier, dock.message_line.text()

    viewer.window.resize(1400, 900)
    docks = arrange_docks(viewer)
    settle()
    hands = Hands(docks["Fuse"])
    for name in ("wing.tif", "crowd.csv"):
        drop(docks["Fuse"], tmp_path / name)
        settle()
    fuse(docks["Fuse"])
    work = workspace.work
    merged, same = ids_of_twins(work.cells)
    assert merged == same != 0

    hands.open_tab("Review")
    review = docks["Review"]
    hands.click_row(review.table, review.session.editor.queue.position_of(merged))
    settle()
    hands.drag(twins, RIGHT, CONTROL)
    halves = ids_of_twins(work.cells)
    assert len({0, *halves}) == 3
    hands.press("Ctrl+Z")
    assert ids_of_twins(work.cells) == [merged, merged]
    hands.press("Ctrl+Shift+Z")
    hands.press("N")
    accepted = workspace.cell
    hands.press("K")
    reviewed = {accepted, *halves}
    corrected = work.cells * np.isin(work.cells, list(reviewed))

    hands.open_tab("Workers")
    settle()
    workers = docks["Workers"]
    hands.click_row(workers.table, workers.table.model().rowCount() - 1)
    worst = workspace.worker
    hands.click(workers.exclude)
    assert worst in set(work.result.workers.worker)
    fuse(workers)
    assert worst not in set(work.result.workers.worker)
    np.testing.assert_array_equal(work.cells * np.isin(work.cells, list(reviewed)), corrected)
    assert_valid(work.cells)

    hands.open_tab("Review")
    for _ in range(2):
        hands.click(review.buttons["Next"])
    dialogs.paths = [tmp_path / "wing.iastaple"]
    hands.click(review.project_bar.save_button)
    settle()
    assert review.project_bar.status.text() == "wing.iastaple: saved"
    cells, in_review = work.cells.copy(), workspace.cell

    for name in ("wing.tif", "crowd.csv"):
        (tmp_path / name).unlink()
    other = make_napari_viewer_proxy(show=True)
    other.window.resize(1400, 900)
    docks, reopened = arrange_docks(other), workspace_for(other)
    review = docks["Review"]
    QApplication.processEvents()
    hands = Hands(review)
    drop(hands.window.findChild(QOpenGLWidget), tmp_path / "wing.iastaple")
    qtbot.waitUntil(lambda: reopened.work is not None and reopened.idle, timeout=PATIENCE_MS)
    np.testing.assert_array_equal(reopened.layers.cells.data, cells)
    assert reopened.job.exclusions.workers == {worst}
    hands.open_tab("Review")
    hands.click(review.buttons["Next"])
    assert reopened.cell == in_review

    dialogs.paths = [tmp_path / "exports"]
    hands.click(review.project_bar.export_button)
    hands.click(review.project_bar.export_dialog.export_button)
    qtbot.waitUntil(lambda: reopened.idle, timeout=PATIENCE_MS)
    assert review.message_line.text().startswith("Exported 5 files")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "exports/labels.tif"), cells)
    table = pd.read_csv(tmp_path / "exports/measurements.csv", index_col="cell")
    assert set(table.index[table.reviewed]) == reviewed
    assert table.area_um2[accepted] == np.count_nonzero(cells == accepted) / 4
    assert not dialogs.questions
