import numpy as np
import pytest
import tifffile

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.widgets.state.background import DRAWN_HERE
from tests.widgets.clicks import click, drop, row_of


@pytest.fixture
def movie(sample):
    return np.stack([sample.image, sample.image[::-1], sample.image[:, ::-1]])


def test_the_docks_follow_the_frame_slider(guide, viewer, settle, movie, sample, tmp_path):
    workspace = guide.workspace
    viewer.add_image(movie, rgb=False, axis_labels=("t", "y", "x"), scale=(5, 1, 1), name="wing")
    settle()
    assert workspace.job.current == viewer.dims.current_step[0]
    viewer.dims.set_current_step(0, 0)
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    drop(guide, tmp_path / "crowd.csv")
    settle()
    assert DRAWN_HERE in guide.message_line.text()
    click(guide.data.crowd.question.buttons[0])
    click(guide.run_bar.main)
    settle()
    for frame in (2, 0):
        viewer.dims.set_current_step(0, frame)
        settle()
        assert workspace.layers.cells.data is workspace.job.images[frame].cells
        assert ("Nobody annotated" in " ".join(workspace.work.result.messages)) == (frame == 2)
        assert bool(workspace.crowd.tasks) == (frame == 0)
    click(guide.image_list.next)
    assert (workspace.job.current, viewer.dims.current_step[0]) == (1, 1)


@pytest.mark.parametrize(("answer", "images", "shape"), [(1, 3, (128, 160)), (2, 1, (128, 160, 3))])
def test_an_unexplained_axis_is_asked_about(guide, viewer, settle, movie, answer, images, shape):
    viewer.add_image(movie, rgb=False)
    settle()
    assert guide.workspace.work is None
    click(guide.data.image.question.buttons[answer])
    assert (len(guide.workspace.job.images), guide.workspace.pixels.shape) == (images, shape)


def test_an_ambiguous_file_is_asked_about(guide, settle, movie, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", movie[:2], photometric="minisblack")
    drop(guide, tmp_path / "stack.tif")
    settle()
    question = guide.data.image.question
    assert "ambiguous" in question.text.text()
    click(question.buttons[0])
    settle()
    assert len(guide.workspace.job.images) == 2
    assert not question.isVisible()


def test_a_file_is_moved_to_another_frame_and_stays_there(guide, viewer, settle, movie, tmp_path):
    viewer.add_image(movie, rgb=False, axis_labels=("t", "y", "x"), name="wing")
    settle()
    for name in "ab":
        rows = [f"{name},1,1,{x},{y},0" for x, y in ((1, 1), (21, 1), (1, 21))]
        (tmp_path / f"{name}.csv").write_text("\n".join(["worker,task,polygon,x,y,image", *rows]))
    drop(guide, tmp_path / "a.csv")
    settle()
    roster = guide.data.crowd.roster
    row_of(roster, "a").setSelected(True)
    roster.move_to.activated.emit(3)
    drop(guide, tmp_path / "b.csv")
    settle()
    for frame, workers in enumerate([("b",), (), ("a",)]):
        guide.workspace.project.set_current(frame)
        settle()
        assert guide.workspace.crowd.workers == workers


def test_the_image_list_steps_through_a_mixed_folder(guide, settle, sample, tmp_path, dialogs):
    colour = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", sample.image)
    tifffile.imwrite(tmp_path / "b.tif", colour)
    (tmp_path / "c.tif").write_bytes(b"II*\0 damaged")
    dialogs.paths = [tmp_path]
    click(guide.data.image.folder)
    settle()
    np.testing.assert_array_equal(guide.workspace.layers.image.data, sample.image)
    click(guide.image_list.next)
    settle()
    np.testing.assert_array_equal(guide.workspace.layers.image.data, colour)
    click(guide.image_list.next)
    settle()
    assert "c.tif" in guide.message_line.text()
    assert guide.workspace.layers.image is None
    click(guide.image_list.previous)
    settle()
    assert not guide.message_line.isVisible()
