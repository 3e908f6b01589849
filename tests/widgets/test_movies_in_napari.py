import numpy as np
import pytest

from napari_iastaple.model.job import ArrayImage
from napari_iastaple.plugin.movies import lazy_movie
from napari_iastaple.plugin.styles import TRACKS
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.data.images import ImageChoice
from tests.widgets.clicks import click

SPOTS = (10, 12), (10, 36), (30, 24)


@pytest.fixture
def movie(guide, workspace, settle):
    """Three squares that drift. One more, in the last frame only, shifts the others' ids."""
    masks = np.zeros((3, 44, 52), np.int32)
    for frame, mask in enumerate(masks):
        for cell, (y, x) in enumerate(SPOTS, 2):
            mask[y - 5 : y + 5, x - 6 + frame : x + 6 + frame] = cell
    masks[2, :4, :4] = 1
    project = Project(
        (masks > 0) * 200.0, {"a": masks, "b": masks}, axes="TYX", method="vote", target="objects"
    )
    project.fuse(progress=False)
    workspace.set_project(project)
    settle()
    return workspace


def test_a_frame_is_read_only_when_it_is_shown():
    class Frame(ArrayImage):
        def load(self):
            read.append(self.name)
            return super().load()

    frames, read = [Frame(str(at), np.ones((4, 5))) for at in range(9)], []
    assert np.asarray(lazy_movie(frames, np.zeros((4, 5)))[6]).sum() == 20
    assert read == ["6"]


def test_the_slider_leads_and_follows_and_cells_keep_their_colours(movie, viewer, settle):
    assert (movie.layers.image.data.shape, movie.job.current) == ((3, 44, 52), 0)
    assert viewer.dims.axis_labels[0] == "t"
    movie.display.set_filled(True)
    colours = []
    for frame in (2, 0):
        viewer.dims.set_current_step(0, frame)
        cells = movie.layers.cells
        assert cells.data is movie.job.images[frame].cells
        colours.append([tuple(cells.get_color(cells.data[spot])) for spot in SPOTS])
    assert colours[0] == colours[1]
    assert len(set(colours[0])) == 3
    movie.project.set_current(1)
    assert viewer.dims.current_step[0] == 1
    assert len(movie.layers.get(TRACKS).data) == 10


def test_a_division_is_made_undone_and_cut(movie, guide, settle):
    page, links = guide.open("Review"), movie.review.links
    movie.select_cell(mother := movie.work.cells[SPOTS[0]])
    click(page.links.link)
    first, second = (int(movie.work.cells[spot]) for spot in SPOTS[:2])
    links.pick(first)
    links.pick(second)
    settle()
    assert movie.job.images[1].links == {first: mother, second: mother}
    assert len(movie.layers.get(TRACKS).graph) == 2
    movie.review.undo()
    settle()
    assert not movie.layers.get(TRACKS).graph
    movie.select_cell(first)
    click(page.links.cut)
    settle()
    assert [each.text() for each in page.frames.pictures] == [
        "Frame 0: no link",
        "Frame 1: now",
        "Frame 2",
    ]


def test_a_layer_that_becomes_a_movie_stays_at_its_frame(guide, workspace, viewer, settle):
    viewer.add_image(np.random.default_rng(0).random((6, 40, 50)), scale=(2, 1, 1))
    settle()
    viewer.dims.set_current_step(0, 4)
    click(guide.findChild(ImageChoice).question.buttons[1])
    settle()
    assert (len(workspace.job.images), workspace.job.current) == (6, 4)
    assert viewer.dims.current_step[0] == 4
