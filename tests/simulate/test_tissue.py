import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi

from napari_iastaple.plugin.samples import epithelium
from napari_iastaple.simulate.sample import make_sample
from napari_iastaple.simulate.tissue import make_tissue


@settings(max_examples=12)
@given(st.integers(40, 160), st.integers(40, 160), st.integers(8, 30), st.integers(0, 99))
def test_cells_are_connected_and_parted_by_thin_walls(height, width, cell_width, seed):
    tissue = make_tissue((height, width), cell_width, seed)
    assert tissue.image.shape == (height, width)
    assert np.array_equal(ndi.label(tissue.reference)[0], tissue.reference)
    assert ndi.binary_erosion(tissue.reference == 0, np.ones((3, 3))).mean() < 0.005


def test_cells_have_the_asked_width_and_vary():
    areas = np.bincount(make_tissue((300, 300), 20).reference.ravel())[1:]
    assert np.sqrt(300 * 300 / len(areas)) == pytest.approx(20, rel=0.1)
    assert np.percentile(areas, 95) > 4 * np.percentile(areas, 10)


@pytest.mark.parametrize("dark", [False, True])
def test_membranes_show_where_the_walls_are(dark):
    tissue = make_tissue(dark=dark)
    likeness = np.corrcoef(tissue.image.ravel(), (tissue.reference == 0).ravel())[0, 1]
    assert likeness * (-1 if dark else 1) > 0.4


def test_one_seed_gives_one_sample():
    def points(seed):
        tasks = make_sample(seed, shape=(100, 100), workers=4).crowd.tasks
        return np.concatenate([outline.points for task in tasks for outline in task.outlines])

    assert np.array_equal(points(1), points(1))
    assert not np.array_equal(points(1), points(2))


def test_the_sample_layers_carry_a_crowd_that_came_through_the_protocol():
    (image, look, _), (reference, _, kind) = epithelium()
    crowd = look["metadata"]["iastaple_crowd"]
    assert (image.shape, kind) == (reference.shape, "labels")
    assert len(crowd.workers) == 14
    assert {task.tile.width for task in crowd.tasks} == {crowd.tasks[0].tile.height}
