"""Volumes in the dock: from layers and files, on the canvas, and under the tools."""

import numpy as np
import pytest
import tifffile
from qtpy.QtTest import QTest

from napari_iastaple.io.images.sources import open_images
from napari_iastaple.plugin.styles import OUTLINES, PROBABILITY, SHOWN, WORKER
from napari_iastaple.plugin.writers import save_label_tiff
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.dock import GuideDock
from napari_iastaple.widgets.review.lines import FOCUS
from tests.editing.scenes import ids
from tests.editing.test_volume_edits import LEFT, LOWER, RIGHT, UPPER
from tests.fusion.test_volumes import SHAPE, balls, picture, worst_iou
from tests.widgets.clicks import click, click_row
from tests.widgets.hands import ALT, CONTROL, SMALL_WINDOW, Hands
from tests.widgets.hands import RIGHT as RIGHT_BUTTON

PLACE = {"scale": (2, 0.5, 0.5), "translate": (10, 3, 4), "units": ("um",) * 3}
SQUARE = np.array([[15, 3], [15, 13], [25, 13], [25, 3]])


@pytest.fixture
def errors(workspace):
    heard = []
    workspace.message.connect(lambda text, level: heard.append(text) if level == "error" else None)
    return heard


@pytest.fixture
def volume(guide, viewer, workspace, settle, errors):
    """A scaled and shifted volume with three workers' layers, fused."""
    viewer.add_image(picture(balls()), name="stack", axis_labels=("z", "y", "x"), **PLACE)
    for seed in range(3):
        viewer.add_labels(balls(0.3, seed), name=f"w{seed}", **PLACE)
    settle()
    workspace.project.set_parameters(target="objects")
    guide.fuse()
    settle()
    assert not errors
    return workspace


def test_an_unknown_axis_may_be_slices(guide, viewer, workspace, settle):
    viewer.add_image(picture(balls()), **PLACE)
    settle()
    assert workspace.work is None
    click(guide.data.image.question.buttons[0])
    assert (workspace.work.image.shape, workspace.work.image.spacing) == (SHAPE, (2, 0.5, 0.5))


def test_shapes_keep_their_slices_and_misfits_are_named(guide, viewer, workspace, settle):
    viewer.add_image(picture(balls()), axis_labels=("z", "y", "x"), **PLACE)
    rings = [np.c_[[z] * 4, SQUARE] for z in (4, 7)]
    viewer.add_shapes(rings, shape_type="polygon", name="drawn", **PLACE)
    viewer.add_labels(balls()[:9], name="short", **PLACE)
    viewer.add_labels(balls()[6], name="flat", scale=(0.5, 0.5), units=("um",) * 2)
    settle()
    (task,) = workspace.job.crowd.tasks
    assert [each.z for each in task.outlines] == [4, 7]
    drawn_on = workspace.layers.get(OUTLINES).data.any(axis=(1, 2))
    assert np.flatnonzero(drawn_on).tolist() == [4, 7]
    problems = " ".join(each.problem for each in guide.data.crowd.layers.offers.values())
    assert "short is 56 × 40 × 9" in problems
    assert "56 × 40 × 14" in problems
    assert "flat is 2D" in problems


def test_channels_between_slices_and_rows_get_a_layer_of_ours(guide, viewer, workspace, settle):
    channels = np.stack([picture(balls()), -picture(balls())], axis=1)
    viewer.add_image(channels, axis_labels=("z", "c", "y", "x"))
    viewer.add_labels(balls())
    settle()
    assert workspace.layers.image.data.shape == (*SHAPE, 3)
    guide.fuse()
    settle()
    assert worst_iou(workspace.layers.cells.data, balls()) > 0.7


def test_files_give_a_volume_with_its_slices_apart(guide, workspace, settle, tmp_path):
    metadata = {"axes": "ZYX", "spacing": 1.5, "unit": "um"}
    image = tmp_path / "stack.tif"
    tifffile.imwrite(image, picture(balls()), imagej=True, resolution=(2, 2), metadata=metadata)
    for seed in range(2):
        tifffile.imwrite(tmp_path / f"w{seed}.tif", balls(0.3, seed).astype(np.uint8))
    guide.open_paths(sorted(tmp_path.iterdir()))
    settle()
    guide.fuse()
    settle()
    assert worst_iou(workspace.layers.cells.data, balls()) > 0.7
    assert workspace.layers.cells.scale.tolist() == [3, 1, 1]


def test_a_bare_stack_among_its_masks_is_asked_about(guide, workspace, settle, tmp_path, dialogs):
    tifffile.imwrite(tmp_path / "stack.tif", picture(balls()))
    for seed in range(2):
        tifffile.imwrite(tmp_path / f"w{seed}.tif", balls(0.3, seed).astype(np.uint8))
    guide.open_paths(sorted(tmp_path.iterdir()))
    settle()
    click(guide.data.image.question.buttons[1])
    settle()
    assert (workspace.work.image.shape, workspace.job.crowd.workers) == (SHAPE, ("w0", "w1"))
    guide.fuse()
    settle()
    export = guide.open("Results").summary.export
    QTest.keyClicks(export.pixel_size.deep, "2")
    QTest.keyClicks(export.pixel_size.across, "0.5")
    assert workspace.job.spacing == (2, 0.5, 0.5)
    dialogs.paths = [tmp_path / "exports"]
    export.start()
    settle()
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "exports/labels.tif"), workspace.work.cells
    )
    data, meta, _ = workspace.layers.cells.as_layer_data_tuple()
    save_label_tiff(str(tmp_path / "layer.tif"), data, meta)
    assert open_images(tmp_path / "layer.tif")[0].spacing == pytest.approx((2, 0.5, 0.5))


def test_our_layers_lie_on_the_volume(volume, viewer, settle):
    assert worst_iou(volume.work.cells, balls()) > 0.75
    volume.display.show_probability()
    volume.worker_layers.pin(["w1"])
    volume.display.set_workers_shown(True)
    volume.select_cell(volume.work.cells[UPPER])
    settle()
    world = viewer.layers["stack"].data_to_world(UPPER)
    for role in ("cells", PROBABILITY, SHOWN, WORKER + "w1"):
        assert volume.layers.get(role).data_to_world(UPPER) == pytest.approx(world)
    own = np.flatnonzero((volume.work.cells == volume.cell).any(axis=(1, 2)))
    assert set(volume.layers.get(SHOWN).data[:, 0, 0]) == set(own)


def test_the_live_estimate_is_a_volume_too(guide, workspace, settle):
    masks, shapes = [balls(0.3, seed) for seed in range(3)], set()
    workspace.set_project(Project(picture(balls()), masks, axes="ZYX", method="staple"))
    settle()
    layers = workspace.layers
    workspace.fusion.estimated.connect(lambda: shapes.add(layers.get(PROBABILITY).data.shape))
    workspace.fusion.slow_next = True
    guide.fuse()
    settle()
    assert shapes == {SHAPE}


def test_every_page_works_on_the_slices(volume, guide, viewer, settle, errors):
    layers = volume.layers
    workers = guide.open("Workers")
    settle()
    click_row(workers.table, 0)
    settle()
    assert layers.get("selected worker").data.shape == SHAPE

    results = guide.open("Results")
    results.tabs.setCurrentWidget(measure := results.measure)
    settle()
    measure.colour.setChecked(True)
    measure.table.selected.emit(int(volume.work.cells[LOWER]))
    settle()
    assert layers.slice_in_view == LOWER[0]
    assert layers.get("measurement").data.shape == SHAPE

    results.tabs.setCurrentWidget(results.agreement)
    settle()
    results.agreement.map.heat.clicked.emit("w0", "w1")
    settle()
    results.agreement.disagreement.setChecked(True)
    settle()

    results.tabs.setCurrentWidget(compare := results.compare)
    truth = viewer.add_labels(balls() * (balls() != 3), name="truth", **PLACE)
    compare.reference.source.pick(truth)
    settle()
    assert compare.errors.table.frame.kind.tolist() == ["extra"]
    compare.errors.table.selected.emit(0)
    assert layers.slice_in_view == UPPER[0]
    compare.area.choice.setCurrentText("current view")
    settle()
    assert compare.scores.isEnabled()

    tasks = guide.open("Tasks")
    assert "2D images" in tasks.place.text()
    assert not tasks.new_button.isEnabled()
    assert not errors


def test_review_goes_to_each_cell_and_its_pictures_follow_the_slider(volume, guide, settle):
    page, cells = guide.open("Review"), volume.work.cells
    for _ in ids(cells):
        settle()
        z, sizes = volume.layers.slice_in_view, (cells == volume.cell).sum(axis=(1, 2))
        assert sizes[z]
        assert page.choices.keep.picture.z == z
        assert set(volume.layers.get(FOCUS).data[:, 0, 0]) == set(np.flatnonzero(sizes))
        volume.layers.go_to_slice(last := int(np.flatnonzero(sizes)[-1]))
        assert page.choices.keep.picture.z == last
        click(page.choices.next)
    page.tabs.setCurrentWidget(page.gallery)
    click(page.gallery.accept)
    assert volume.work.accepted == ids(cells)


@pytest.mark.parametrize("axes", [2, 3])
def test_the_brush_adds_no_wall_and_is_undone(volume, guide, settle, axes):
    guide.open("Review")
    layer, cells = volume.layers.cells, volume.work.cells
    layer.n_edit_dimensions, layer.brush_size = axes, 9
    volume.layers.go_to_slice(6)
    layer.paint((6, 20, 14), int(cells[LEFT]))
    settle()
    changed = np.flatnonzero((cells != volume.work.result.cells).any(axis=(1, 2)))
    assert (changed.tolist() == [6]) == (axes == 2)
    assert cells[6, 20, 16] == cells[LEFT]
    assert ids(cells[cells != volume.work.result.cells]) == {cells[LEFT]}
    assert cells[volume.work.result.cells > 0].all()
    layer.undo()
    np.testing.assert_array_equal(cells, volume.work.result.cells)


class TestInAWindow:
    @pytest.fixture
    def viewer(self, window_viewer):
        return window_viewer

    @pytest.fixture
    def guide(self, viewer):
        dock = GuideDock(viewer)
        viewer.window.add_dock_widget(dock)
        dock.window().resize(*SMALL_WINDOW)
        return dock.guide

    def test_gestures_then_the_3d_view_then_a_file(
        self, volume, guide, viewer, settle, errors, tmp_path, recwarn
    ):
        hands, cells = Hands(guide.open("Review")), volume.work.cells
        viewer.reset_view()
        volume.layers.go_to_slice(6)
        hands.drag([LEFT[1:], RIGHT[1:]], modifier=CONTROL)
        assert cells[LEFT] == cells[RIGHT]
        hands.drag([(12, 13), (28, 13)], RIGHT_BUTTON, ALT)
        assert len({0, cells[4, 20, 8], cells[4, 20, 19]}) == 3
        hands.press("Shift+W")
        hands.drag([LEFT[1:]])
        assert cells[LEFT] != cells[7, 20, 8]
        hands.press("Shift+J")
        hands.drag([LEFT[1:]])
        assert cells[LEFT] == cells[7, 20, 8]
        volume.layers.go_to_slice(3)
        hands.drag([UPPER[1:]], RIGHT_BUTTON)
        assert (cells[UPPER], cells[LOWER]) == (0, volume.work.result.cells[LOWER])

        corrected = cells.copy()
        viewer.dims.ndisplay = 3
        hands.drag([LEFT[1:]], RIGHT_BUTTON)
        hands.press("N")
        np.testing.assert_array_equal(cells, corrected)
        volume.project.exclude("w2")
        guide.fuse()
        settle()
        viewer.dims.ndisplay = 2
        viewer.dims.roll()
        hands.press("N")
        viewer.dims.order = 0, 1, 2
        volume.project.save(tmp_path / "stack.iastaple")
        viewer.layers.clear()
        volume.set_project(Project.open(tmp_path / "stack.iastaple"))
        settle()
        reopened, cell = volume.layers.cells.data, corrected[LEFT]
        np.testing.assert_array_equal(reopened == cell, corrected == cell)
        assert reopened[UPPER] == 0
        assert not errors
        assert not [str(each.message) for each in recwarn if each.category is UserWarning]
