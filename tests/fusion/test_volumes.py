"""Volumes through the engine, on scenes of balls and boxes."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import label

from napari_iastaple.errors import OptionError
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.geometry.runs import label_outlines
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Corrections
from napari_iastaple.runtime.progress import finish

SHAPE = 14, 40, 56
every_method = pytest.mark.parametrize("method", ["vote", "staple", "iastaple-plus"])


def balls(jitter=0.0, seed=0):
    """Two that touch side by side, two that touch from above, and one at each seam."""
    random, volume = np.random.default_rng(seed), np.zeros(SHAPE, np.int32)
    z, y, x = np.indices(SHAPE)
    centres = [(6, 20, 8), (6, 20, 19), (3, 20, 42), (9, 20, 42), (6, 2, 30), (6, 37, 30)]
    for number, centre in enumerate(centres, 1):
        _, row, column = centre + random.normal(0, jitter, 3)
        volume[(1.8 * (z - centre[0])) ** 2 + (y - row) ** 2 + (x - column) ** 2 < 42] = number
    return volume


def picture(truth):
    return np.random.default_rng(0).normal(100 * (truth > 0), 8).astype(np.float32)


def painted(*volumes):
    tasks = (Task(f"w{at}", "", label_outlines(v), painted=True) for at, v in enumerate(volumes))
    return Crowd(tuple(tasks))


def fused(truth, crowd, method="iastaple-plus", target="objects", **extras):
    parameters = Parameters(method=method, target=target)
    return finish(Fusion(picture(truth), crowd, parameters, volume=True, **extras).steps())


def worst_iou(cells, truth):
    def iou(own):
        found = cells == np.bincount(cells[own])[1:].argmax() + 1
        return (found & own).sum() / (found | own).sum()

    return min(iou(truth == number) for number in np.unique(truth[truth > 0]))


@given(st.integers(0, 2**31), st.sampled_from([(9, 11), (4, 5, 6), (3, 1, 7), (1, 4, 4)]))
@settings(deadline=None, derandomize=True, max_examples=60)
def test_outlines_are_the_parts_that_scikit_image_finds(seed, shape):
    labels = np.random.default_rng(seed).integers(0, 3, shape)
    expected = label(labels)
    outlines = label_outlines(labels, by_patch=True)
    assert len(outlines) == expected.max()
    for outline in outlines:
        under = np.concatenate([expected[*run[:-2], run[-2] : run[-1]] for run in outline.runs])
        assert (under == under[0]).all()
        assert len(under) == (expected == under[0]).sum()


@every_method
@pytest.mark.parametrize("target", ["objects", "auto"])
def test_objects_that_touch_in_any_direction_stay_apart(method, target):
    truth = balls()
    result = fused(truth, painted(*(balls(0.4, seed) for seed in range(3))), method, target)
    assert len(result.cell_table) == 6
    assert worst_iou(result.cells, truth) > 0.8
    assert result.probability.shape == result.coverage.shape == result.mask.shape == SHAPE
    row = result.cell_table.set_index("cell").loc[result.cells[3, 20, 42]]
    assert (row.x, row.y, row.z) == pytest.approx((42.5, 20.5, 3.5), abs=0.6)
    assert row.volume == (result.cells == row.name).sum()


def test_staple_is_simpleitks():
    masks = [balls(1.0, seed) > 0 for seed in range(4)]
    theirs = sitk.STAPLE([sitk.GetImageFromArray(mask.astype("u1")) for mask in masks], 1)
    ours = fused(balls(), painted(*masks), "staple").probability
    np.testing.assert_allclose(ours, sitk.GetArrayFromImage(theirs), atol=1e-3)


@every_method
def test_packed_cells_follow_the_majority_across_slices(method):
    z, y, x = np.indices((6, 48, 48))
    truth = 1 + (z // 3) * 9 + (y // 16) * 3 + x // 16
    result = fused(truth * 0, painted(truth, truth, (truth - 1) % 9 + 1), method, "cells")
    assert len(result.cell_table) == 18
    assert worst_iou(result.cells, truth) > 0.75
    assert result.cells[:, [0, -1], 8].all()


@every_method
def test_a_blank_slice_of_a_partial_mask_is_no_vote(method):
    truth, sparse = balls(), balls()
    sparse[1::2] = 0
    result = fused(truth, painted(truth, sparse, sparse).declared(False), method)
    assert (result.coverage[5] == 1).all()
    assert (result.coverage[6] == 3).all()
    assert worst_iou(result.cells, truth) > 0.8


def test_outlines_on_some_slices_become_whole_objects():
    truth = np.zeros(SHAPE, np.int32)
    truth[2:12, 5:17, 5:17], truth[2:12, 22:34, 30:42] = 1, 2
    square = np.array([[0, 0], [12, 0], [12, 12], [0, 12.0]])
    outlines = [Outline(square + at, z=z) for z in (2, 5, 8, 11) for at in ((5, 5), (30, 22))]
    crowd = Crowd((Task("ann", "", tuple(outlines)),))
    # The image is only noise, so the shapes between must come from the outlines.
    result = fused(truth * 0, crowd)
    assert len(result.cell_table) == 2
    assert worst_iou(result.cells, truth) > 0.9
    assert len(fused(truth, crowd, "vote").cell_table) == 2


def test_one_who_lets_an_object_run_on_is_outvoted():
    truth, long = np.zeros((2, *SHAPE), np.int32)
    truth[1:4, 10:24, 10:24] = long[1:, 10:24, 10:24] = 1
    assert worst_iou(fused(long, painted(truth, truth, long)).cells, truth) > 0.95


@every_method
def test_corrections_and_ids_outlive_another_fusion(method):
    truth, crowd = balls(), painted(*(balls(0.4, seed) for seed in range(3)))
    first = fused(truth, crowd, method)
    a, b, gone, other = (first.cells[6, y, x] for y, x in ((20, 8), (20, 19), (2, 30), (37, 30)))
    merged = np.isin(first.cells, [a, b]) * a
    corrections = Corrections(merged.astype(np.int32), first.cells == gone)
    second = fused(truth, crowd, method, previous=first, corrections=corrections)
    np.testing.assert_array_equal(second.cells == a, merged > 0)
    np.testing.assert_array_equal(second.cells == other, first.cells == other)
    assert sorted(second.cell_table.cell) == sorted(set(first.cell_table.cell) - {b, gone})
    assert second.cell_table.notna().all(axis=None)


def test_the_published_method_says_that_it_is_for_images():
    with pytest.raises(OptionError, match="2D images only"):
        fused(balls(), painted(balls()), "iastaple")
