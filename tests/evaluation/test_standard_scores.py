"""The scores of objects against StarDist's, and the surface distances against SciPy."""

import json

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from skimage.segmentation import find_boundaries
from stardist.matching import matching as stardist_matching

from napari_iastaple import score
from napari_iastaple.evaluation.comparison import outline_pixels, surface_scores
from napari_iastaple.evaluation.matching import IOU_THRESHOLDS, match_by_overlap
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.geometry.labels import fill_walls, overlaps, part_cells
from tests.evaluation.scenes import blocks, honeycomb, nine_cells, nuclei

BEST_IS_ONE = (
    "precision",
    "recall",
    "object_f1",
    "average_precision",
    "mean_average_precision",
    "panoptic_quality",
    "surface_dice",
)
SHAPES = [(70, 90), (18, 24, 30)]


def balls(seed, shape, radius=8):
    """A result and a reference of round objects, of which some touch, are lost or are added."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, shape, (14, len(shape)))
    pixels = np.moveaxis(np.indices(shape), 0, -1)
    moved = centres[2:] + random.normal(0, 1, centres[2:].shape)
    found = (KDTree(points).query(pixels) for points in (moved, centres[:-1]))
    return [((index + 1) * (distance < radius)).astype(np.int32) for distance, index in found]


def assert_as_in_stardist(detections, panoptic_quality, result, reference):
    # StarDist also pairs cells at an IoU of exactly 0.5.
    thresholds = [0.500001, *(each - 1e-6 for each in IOU_THRESHOLDS[1:])]
    expected = stardist_matching(reference, result, thresh=thresholds)
    assert expected[0].tp > expected[-1].tp
    assert panoptic_quality == pytest.approx(expected[0].panoptic_quality, rel=1e-5)
    for ours, theirs in zip(detections, expected, strict=True):
        counts = ours.true_positives, ours.false_positives, ours.false_negatives
        assert counts == (theirs.tp, theirs.fp, theirs.fn)
        assert (ours.precision, ours.recall, ours.object_f1, ours.average_precision) == (
            pytest.approx((theirs.precision, theirs.recall, theirs.f1, theirs.accuracy))
        )
    return expected


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_matching_is_stardists_in_images_and_volumes(seed, shape):
    result, reference = balls(seed, shape)
    counted = reference[reference > 0], result[result > 0]
    matching = match_by_overlap(overlaps(reference, result), counted)
    detections = map(matching.at, IOU_THRESHOLDS)
    assert_as_in_stardist(detections, matching.panoptic_quality, result, reference)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("target", ["cells", "objects"])
def test_score_reports_stardists_figures(seed, target):
    pair = balls(seed, SHAPES[0]) if target == "objects" else (honeycomb(seed), honeycomb())
    scores = score(*pair, target=target)
    pair = pair if target == "objects" else map(nearest, pair)
    expected = assert_as_in_stardist(scores.by_iou, scores.panoptic_quality, *pair)
    half = expected[0]
    assert (scores.precision, scores.recall, scores.object_f1, scores.average_precision) == (
        pytest.approx((half.precision, half.recall, half.f1, half.accuracy))
    )
    assert scores.mean_average_precision == pytest.approx(np.mean([e.accuracy for e in expected]))
    assert scores.wrong == pytest.approx(100 * (half.fp + half.fn) / half.n_true)


def test_dots_at_the_centres_are_all_wrong():
    dots = np.zeros_like(nuclei())
    dots[24:26, 24:26], dots[43:45, 43:45] = 1, 2
    scores = score(dots, nuclei())
    assert (scores.wrong, scores.object_f1, scores.under, scores.over) == (200, 0, 0, 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("target", "radius"), [("cells", 99), ("objects", 10)])
@pytest.mark.parametrize("thick", [False, True])
def test_a_perfect_result_is_perfect_whichever_side_has_walls(seed, target, radius, thick):
    touching = balls(seed, SHAPES[0], radius)[1]
    contacts = find_boundaries(nearest(touching))
    walled = touching * ~contacts if thick and target == "cells" else part_cells(touching)
    for pair in (walled, touching), (touching, walled), (walled, walled):
        scores = score(*pair, target=target)
        assert (scores.wrong, scores.hausdorff_95) == (0, 0)
        assert [getattr(scores, key) for key in BEST_IS_ONE] == [1] * len(BEST_IS_ONE)


def test_a_speck_on_the_references_wall_is_still_an_extra_cell():
    result = nine_cells()
    result[9, 14:16] = 10
    assert score(result, nine_cells(wall=1)).by_iou[0].false_positives == 1


def test_an_empty_result_scores_zero_or_undefined():
    scores = score(np.zeros((50, 50), int), nuclei())
    plain = json.loads(json.dumps(scores.as_dict(), allow_nan=False))
    assert plain["precision"] is plain["hausdorff_95"] is plain["by_iou"][0]["precision"] is None
    assert {plain[key] for key in BEST_IS_ONE[1:]} == {0}


def brute_force(result, reference, spacing, tolerance):
    def outline(labels):
        each = [(labels == i) & ~ndimage.binary_erosion(labels == i) for i in np.unique(labels)[1:]]
        return np.argwhere(np.any(each, axis=0)) * spacing

    distances = cdist(outline(result), outline(reference))
    ways = distances.min(axis=0), distances.min(axis=1)
    return max(np.percentile(way, 95) for way in ways), np.mean(np.concatenate(ways) <= tolerance)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("shape", [(70, 90), (10, 16, 20)])
def test_surface_distances_equal_brute_force_in_images_and_volumes(seed, shape):
    random = np.random.default_rng(seed)
    spacing, tolerance = random.uniform(0.2, 1, len(shape)), random.choice([0, 0.7, 2, 9])
    result, reference = balls(seed, shape, radius=random.uniform(3, 7))
    if seed % 2:
        # A stray pixel is far from all else, and too rare to reach the percentile.
        result = np.roll(reference, 1, axis=-1)
        result.flat[ndimage.distance_transform_edt(reference == 0).argmax()] = 99
    outlines = outline_pixels(result), outline_pixels(reference)
    found = surface_scores(*outlines, spacing, tolerance, np.ones(result.shape, bool))
    assert found == pytest.approx(brute_force(result, reference, spacing, tolerance))


def test_score_measures_objects_in_micrometres():
    result, reference = balls(0, SHAPES[0])
    scores = score(result, reference, target="objects", pixel_size=(0.5, 0.2))
    assert (scores.distance_unit, scores.tolerance) == ("µm", 0.4)
    expected = brute_force(result, reference, (0.5, 0.2), 0.4 + 1e-9)
    assert (scores.hausdorff_95, scores.surface_dice) == pytest.approx(expected)


def test_packed_cells_are_measured_from_wall_to_wall():
    reference, result = blocks([[1, 2]]), blocks([[1, 2]])
    result[:, 10:13] = 1
    scores = score(result, reference, pixel_size=(2, 0.5))
    assert (scores.hausdorff_95, scores.surface_dice) == (1.5, 0)
    assert score(result, reference, tolerance=3).surface_dice == 1


def nearest(labels):
    return labels[tuple(ndimage.distance_transform_edt(labels == 0, return_indices=True)[1])]


@pytest.mark.parametrize("seed", range(30))
def test_filling_and_dilating_equal_scipys(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 40, 2)
    labels = random.integers(1, 99, shape) * (
        random.random(shape) < random.choice([0.01, 0.1, 0.8])
    )
    labels.flat[random.integers(labels.size)] = 1
    assert (fill_walls(labels) == nearest(labels)).all()
    reach = random.choice([0.5, 1, 1.5, 5])
    near = ndimage.distance_transform_edt(labels == 0) <= reach
    assert (fill_walls(labels, reach) == nearest(labels) * near).all()


@pytest.mark.parametrize("turn", [0, 1])
def test_walls_are_measured_along_both_axes(turn):
    labels = blocks([[1, 2, 3]])
    labels[:, [9, 10, 19, 20]] = 0
    mesh = Segmentation(np.rot90(labels, turn))
    assert (mesh.wall, mesh.contact, mesh.touching) == (2, 1, False)
