"""The tutorial's path, in a real window, with only the mouse and the keys."""

import inspect
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from scipy import ndimage
from skimage.draw import disk

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.simulate.job import simulate_crowd
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.simulate.workers import hire_workers
from napari_iastaple.widgets.dock import open_guide
from napari_iastaple.widgets.state.workspace import workspace_for
from tests.editing.scenes import assert_valid
from tests.widgets.clicks import drop
from tests.widgets.conftest import PATIENCE_MS
from tests.widgets.hands import CONTROL, RIGHT, SMALL_WINDOW, Hands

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


class Clicks(QObject):
    """Counts the presses of a mouse button that reach a window."""

    def __init__(self, hands):
        super().__init__()
        self.count = 0
        hands.window.windowHandle().installEventFilter(self)

    def eventFilter(self, watched, event):
        self.count += event.type() == QEvent.Type.MouseButtonPress
        return False


def trip_to_the_menu(viewer):
    """Plugins > iaSTAPLE, with the mouse. Returns the dock's content."""
    viewer.window.resize(*SMALL_WINDOW)
    window = inspect.unwrap(viewer).window
    bar, plugins = window.main_menu, window.plugins_menu
    hands = Hands(SimpleNamespace(workspace=None, window=bar.window))
    hands.click(bar, bar.actionGeometry(plugins.menuAction()).center())
    hands.pick(plugins, "iaSTAPLE (iaSTAPLE)")
    (dock,) = window.dock_widgets.values()
    return dock.guide


def follow_the_main_button(guide, hands, settle, dialogs, folder):
    """From Data through every step. Returns the exported table."""
    dialogs.paths = [folder]
    for step in ("Data", "Fuse", "Workers", "Review", "Results"):
        assert guide.current == step, guide.message_line.text()
        hands.click(guide.run_bar.main)
        settle()
    assert not dialogs.questions
    return pd.read_csv(folder / "measurements.csv")


def test_a_crowd_file_of_packed_cells_becomes_a_table_in_seven_clicks(
    viewer, sample, dialogs, qtbot, settle, tmp_path
):
    tifffile.imwrite(tmp_path / "wing.tif", sample.image)
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    guide = trip_to_the_menu(viewer)
    hands = Hands(guide)
    clicks = Clicks(hands)
    for button, name in (guide.data.image.file, "wing.tif"), (guide.data.crowd.files, "crowd.csv"):
        dialogs.paths = [tmp_path / name]
        hands.click(button)
        settle()
    table = follow_the_main_button(guide, hands, settle, dialogs, tmp_path / "exports")
    assert clicks.count == 7
    found = sample.reference[table.y_px.astype(int), table.x_px.astype(int)]
    assert len(set(found) - {0}) >= 0.9 * len(table) >= 0.8 * sample.reference.max()


def test_layers_of_nuclei_become_a_table_in_six_clicks(viewer, dialogs, qtbot, settle, tmp_path):
    random, shape = np.random.default_rng(0), (120, 160)
    centres = np.mgrid[20:120:40, 20:160:40].reshape(2, -1).T

    def discs(wobble):
        labels = np.zeros(shape, np.uint8)
        for number, centre in enumerate(centres + random.normal(0, wobble, centres.shape), 1):
            labels[disk(centre, 9)] = number
        return labels

    viewer.add_image(100 * (discs(0) > 0) + random.normal(20, 5, shape), name="nuclei")
    for name in ("first", "second", "third"):
        viewer.add_labels(discs(0.7), name=name)
    guide = trip_to_the_menu(viewer)
    hands = Hands(guide)
    clicks = Clicks(hands)
    settle()

    hands.click(guide.run_bar.main)
    settle()
    hands.click(guide.steps["Results"])
    hands.click(guide.page("Results").summary.export.pixel_size.across)
    for key in "0.5":
        hands.press(key)
    hands.click(guide.steps["Review"])
    settle()
    hands.press("K")
    hands.click(guide.run_bar.main)
    dialogs.paths = [tmp_path]
    hands.click(guide.run_bar.main)
    settle()
    assert clicks.count == 6
    table = pd.read_csv(tmp_path / "measurements.csv")
    assert len(table) == len(centres)
    assert table.area_um2.to_numpy() == pytest.approx(np.pi * 4.5**2, rel=0.15)
    assert table.reviewed.sum() == 1


def test_fuse_fix_exclude_fuse_again_save_reopen_and_export(
    viewer, workspace, make_napari_viewer_proxy, twins, dialogs, qtbot, settle, tmp_path
):
    def ids_of_twins(cells):
        return cells[tuple(twins.T)].tolist()

    def fuse():
        earlier = workspace.work.result
        hands.click(guide.run_bar.main)
        settle()
        assert workspace.work.result is not earlier, guide.message_line.text()

    def go_to(step):
        hands.click(guide.steps[step])
        qtbot.waitUntil(lambda: guide.workspace.idle, timeout=PATIENCE_MS)
        return guide.page(step)

    viewer.window.resize(*SMALL_WINDOW)
    guide = open_guide(viewer)
    settle()
    hands = Hands(guide)
    for name in ("wing.tif", "crowd.csv"):
        drop(guide, tmp_path / name)
        settle()
    fuse()
    work = workspace.work
    merged, same = ids_of_twins(work.cells)
    assert merged == same != 0

    go_to("Review")
    viewer.reset_view()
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

    workers = go_to("Workers")
    hands.click_row(workers.table, workers.table.model().rowCount() - 1)
    worst = workspace.worker
    hands.click(workers.exclude)
    assert worst in set(work.result.workers.worker)
    fuse()
    assert worst not in set(work.result.workers.worker)
    np.testing.assert_array_equal(work.cells * np.isin(work.cells, list(reviewed)), corrected)
    assert_valid(work.cells)

    go_to("Review")
    for _ in range(2):
        hands.press("N")
    dialogs.paths = [tmp_path / "wing.iastaple"]
    hands.click(guide.project_bar.save_button)
    settle()
    assert guide.project_bar.status.text() == "wing.iastaple: saved"
    cells, in_review = work.cells.copy(), workspace.cell

    for name in ("wing.tif", "crowd.csv"):
        (tmp_path / name).unlink()
    other = make_napari_viewer_proxy(show=True)
    other.window.resize(*SMALL_WINDOW)
    guide, reopened = open_guide(other), workspace_for(other)
    QApplication.processEvents()
    hands = Hands(guide)
    drop(hands.window.findChild(QOpenGLWidget), tmp_path / "wing.iastaple")
    qtbot.waitUntil(lambda: reopened.work is not None and reopened.idle, timeout=PATIENCE_MS)
    np.testing.assert_array_equal(reopened.layers.cells.data, cells)
    assert reopened.job.exclusions.workers == {worst}
    go_to("Review")
    assert reopened.cell == in_review

    dialogs.paths = [tmp_path / "exports"]
    go_to("Results")
    hands.click(guide.run_bar.main)
    qtbot.waitUntil(lambda: reopened.idle, timeout=PATIENCE_MS)
    assert guide.message_line.text().startswith("Exported")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "exports/labels.tif"), cells)
    table = pd.read_csv(tmp_path / "exports/measurements.csv", index_col="cell")
    assert set(table.index[table.reviewed]) == reviewed
    assert table.pixels[accepted] == np.count_nonzero(cells == accepted)
    assert table.area_um2[accepted] == pytest.approx(table.area_px[accepted] / 4, abs=0.01)
    assert not dialogs.questions
