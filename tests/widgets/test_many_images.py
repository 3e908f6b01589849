import numpy as np
import pytest
import tifffile

from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.widgets.fuse.page import FusePage
from tests.widgets.clicks import click, drop


@pytest.fixture
def dock(open_dock):
    return open_dock(FusePage)


@pytest.fixture
def movie(sample):
    return np.stack([sample.image, sample.image[::-1], sample.image[:, ::-1]])


def test_the_docks_follow_the_frame_slider(dock, viewer, settle, movie, sample, tmp_path):
    workspace = dock.workspace
    viewer.add_image(movie, rgb=False, axis_labels=("t", "y", "x"), scale=(5, 1, 1), name="wing")
    settle()
    assert workspace.job.current == viewer.dims.current_step[0]
    viewer.dims.set_current_step(0, 0)
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    drop(dock, tmp_path / "crowd.csv")
    settle()
    assert dock.crowd.place_here.text() in dock.message_line.text()
    click(dock.crowd.place_here)
    click(dock.run_bar.run)
    settle()
    for frame in (2, 0):
        viewer.dims.set_current_step(0, frame)
        settle()
        assert workspace.layers.cells.data is workspace.job.images[frame].cells
        assert ("Nobody annotated" in dock.result.messages.text()) == (frame == 2)
        assert bool(workspace.crowd.tasks) == (frame == 0)
    click(dock.image_list.next)
    assert (workspace.job.current, viewer.dims.current_step[0]) == (1, 1)


@pytest.mark.parametrize(
    ("answer", "images", "shape"), [("as_frames", 3, (128, 160)), ("as_channels", 1, (128, 160, 3))]
)
def test_an_unexplained_axis_is_asked_about(dock, viewer, settle, movie, answer, images, shape):
    viewer.add_image(movie, rgb=False)
    settle()
    assert dock.workspace.work is None
    click(getattr(dock.image, answer))
    assert (len(dock.workspace.job.images), dock.workspace.pixels.shape) == (images, shape)


def test_a_volume_is_refused(dock, viewer, settle, movie):
    viewer.add_image(movie, rgb=False, axis_labels=("z", "y", "x"))
    settle()
    assert dock.workspace.work is None
    assert "3D volume" in dock.message_line.text()


def test_advice_on_an_ambiguous_file_names_no_option(dock, settle, movie, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", movie[:2], photometric="minisblack")
    drop(dock, tmp_path / "stack.tif")
    settle()
    assert "ambiguous" in dock.message_line.text()
    assert "--" not in dock.message_line.text()


def test_the_image_list_steps_through_a_mixed_folder(dock, settle, sample, tmp_path, dialogs):
    colour = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", sample.image)
    tifffile.imwrite(tmp_path / "b.tif", colour)
    (tmp_path / "c.tif").write_bytes(b"II*\0 damaged")
    dialogs.paths = [tmp_path]
    click(dock.image.folder)
    settle()
    np.testing.assert_array_equal(dock.workspace.layers.image.data, sample.image)
    click(dock.image_list.next)
    settle()
    np.testing.assert_array_equal(dock.workspace.layers.image.data, colour)
    click(dock.image_list.next)
    settle()
    assert "c.tif" in dock.message_line.text()
    assert dock.workspace.layers.image is None
    click(dock.image_list.previous)
    settle()
    assert not dock.message_line.isVisible()
