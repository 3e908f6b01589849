import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import regionprops

from napari_iastaple.geometry.labels import (
    BARRED,
    cells_from_membranes,
    components,
    measure,
    neighbours,
    overlaps,
    watershed,
)


@st.composite
def masks(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    return random.random(random.integers(1, 30, 2)) < draw(st.floats(0.05, 0.95))


@given(masks())
def test_components_are_scipys(mask):
    assert np.array_equal(components(mask), ndimage.label(mask)[0])


@given(masks())
def test_flooding_keeps_seeds_connected_and_apart(mask):
    seeds = components(mask)
    cells = watershed(
        seeds, np.random.default_rng(0).integers(256, size=mask.shape, dtype=np.uint8)
    )
    assert np.array_equal(cells[mask], seeds[mask])
    assert ndimage.label(cells)[1] == seeds.max()


def test_a_wall_lies_on_the_ridge_and_barred_pixels_stay_empty():
    seeds = np.array([[1, 0, 0, 0, 0, 0, 2, 0, BARRED, 0]])
    height = np.array([[0, 1, 9, 3, 2, 1, 0, 0, 0, 0]], np.uint8)
    assert watershed(seeds, height).tolist() == [[1, 1, 0, 2, 2, 2, 2, 2, 0, 0]]


def test_cells_meet_in_the_middle_of_a_thick_membrane():
    mask = np.array([[0, 0, 1, 1, 1, 0]] * 2, bool)
    cells = cells_from_membranes(mask)
    assert cells.tolist() == [[1, 1, 1, 0, 2, 2]] * 2
    assert np.array(neighbours(cells)).T.tolist() == [[1, 2, 2]]


@given(masks(), st.sampled_from([1, 100_000]))
def test_measures_are_scikit_images(mask, spacing):
    labels = components(mask)
    found, expected = measure(labels * spacing), regionprops(labels)
    assert found.ids.tolist() == [each.label * spacing for each in expected]
    assert found.area.tolist() == [each.area for each in expected]
    assert found.box.tolist() == [list(each.bbox) for each in expected]
    assert found.centroid.ravel() == pytest.approx(np.ravel([each.centroid for each in expected]))


@given(masks())
def test_overlaps_count_every_pair_of_labels(mask):
    first, second = components(mask), components(~mask[::-1])
    pairs, counts = np.unique(np.c_[first.ravel(), second.ravel()], axis=0, return_counts=True)
    assert np.array_equal(np.array(overlaps(first, second)).T, np.c_[pairs, counts])
