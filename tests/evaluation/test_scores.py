import math

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.metrics import variation_of_information
from skimage.morphology import skeletonize
from sklearn.metrics import accuracy_score, f1_score, jaccard_score

from napari_iastaple import score
from napari_iastaple.errors import InputError
from tests.evaluation.scenes import (
    blocks,
    honeycomb,
    nine_cells,
    nuclei,
    one_merge,
    one_missing,
    one_split,
)


@pytest.fixture(scope="module")
def mesh():
    return honeycomb()


def nearest(labels):
    return labels[tuple(ndimage.distance_transform_edt(labels == 0, return_indices=True)[1])]


def assert_perfect(scores):
    assert (scores.under, scores.over, scores.voi) == (0, 0, 0)
    assert (scores.accuracy, scores.f1, scores.jaccard, scores.jaccard_sparse) == (1, 1, 1, 1)


def test_one_merge():
    scores = score(one_merge(), nine_cells())
    assert (scores.target, scores.under, scores.over) == ("cells", 1, 0)
    assert scores.under_percent == pytest.approx(100 / 9)
    # Each half has an IoU of just 0.5, so two cells are missed and one is extra.
    assert scores.wrong == pytest.approx(300 / 9)
    assert (scores.voi_split, scores.voi_merge) == pytest.approx((0, 2 / 9))
    assert scores.jaccard_sparse == pytest.approx((7 + 0.5 + 0.5) / 9)


def test_one_split():
    scores = score(one_split(), nine_cells())
    assert (scores.under, scores.over, scores.result_cells) == (0, 1, 10)
    assert (scores.voi_split, scores.voi_merge) == pytest.approx((1 / 9, 0))
    assert scores.jaccard_sparse == pytest.approx(8.5 / 9)


def test_pixel_scores_of_cells_are_taken_on_the_membranes():
    reference, result = blocks([[1, 2]]), blocks([[1, 2]])
    result[:, 10] = 1
    # Two bands 3 px wide and 1 px apart share 2 of the 4 columns that they cover.
    scores = score(result, reference)
    assert (scores.jaccard, scores.f1, scores.accuracy) == pytest.approx((2 / 4, 4 / 6, 18 / 20))
    assert score(result, reference, membrane_width=5).jaccard == pytest.approx(4 / 6)


def test_a_lost_cell_is_under_segmented_and_an_unanswered_area_is_interior():
    scores = score(one_missing(), nine_cells())
    assert (scores.under, scores.over, scores.jaccard_sparse) == (1, 0, pytest.approx(8 / 9))
    nothing = score(np.zeros((30, 30), int), nine_cells(), membrane_width=1)
    assert (nothing.under, nothing.f1) == (9, 0)
    assert nothing.accuracy == pytest.approx(28 * 28 / 900)
    assert nothing.voi_merge == pytest.approx(math.log2(9))


def test_separate_objects_are_recognised_and_only_accuracy_follows_a_crop():
    whole = score(nuclei(2), nuclei())
    assert whole.target == "objects"
    assert whole.jaccard == pytest.approx(96 / 136)
    assert whole.jaccard_sparse == pytest.approx((80 / 120 + 1) / 2)
    assert whole.accuracy == pytest.approx(1 - 40 / 2500)
    cropped = score(nuclei(2)[20:, 20:], nuclei()[20:, 20:])
    assert (cropped.jaccard, cropped.jaccard_sparse) == (whole.jaccard, whole.jaccard_sparse)
    assert cropped.accuracy == pytest.approx(1 - 40 / 900)


def test_cells_match_within_the_radius_of_the_reference_cell():
    # The radius of 100 pixels is 5.64.
    near = score(nuclei(5), nuclei())
    assert (near.under, near.over, near.wrong) == (0, 0, 100)
    far = score(nuclei(6), nuclei())
    assert (far.under, far.over) == (1, 1)


@pytest.mark.parametrize(("crop", "accuracy"), [(0, 0.9744898), (20, 0.95)])
def test_the_tutorials_numbers(data, crop, accuracy):
    result, reference = (tifffile.imread(data / f"metrics/{n}.tif") for n in ("test", "reference"))
    scores = score(result[crop:, crop:], reference[crop:, crop:])
    assert scores.accuracy == pytest.approx(accuracy, abs=1e-7)
    assert scores.jaccard == pytest.approx(0.7276688453, abs=1e-10)
    assert scores.jaccard_sparse == pytest.approx(0.7274754206, abs=1e-10)


small_labels = arrays(np.uint8, (6, 7), elements=st.integers(0, 4), fill=st.nothing()).filter(
    lambda labels: len(np.unique(labels)) > 2
)


@given(small_labels, small_labels)
def test_objects_agree_with_other_libraries(result, reference):
    scores = score(result, reference, target="objects")
    truth, found = reference.ravel() > 0, result.ravel() > 0
    assert scores.accuracy == pytest.approx(accuracy_score(truth, found))
    assert scores.f1 == pytest.approx(f1_score(truth, found))
    assert scores.jaccard == pytest.approx(jaccard_score(truth, found))
    parts = variation_of_information(reference, result)
    assert (scores.voi_split, scores.voi_merge) == pytest.approx(tuple(parts), abs=1e-9)
    best = [
        max(
            ((reference == a) & (result == b)).sum() / ((reference == a) | (result == b)).sum()
            for b in set(result.flat) - {0}
        )
        for a in set(reference.flat) - {0}
    ]
    assert scores.jaccard_sparse == pytest.approx(np.mean(best))


def test_voi_of_cells_agrees_with_scikit_image(mesh):
    other = honeycomb(seed=1)
    scores = score(other, mesh)
    parts = variation_of_information(nearest(mesh), nearest(other))
    assert (scores.voi_split, scores.voi_merge) == pytest.approx(tuple(parts))


@pytest.mark.parametrize("factor", [3, 70_000, 2**40])
@pytest.mark.parametrize("wall", [0, 1])
def test_the_numbering_does_not_matter(factor, wall):
    result, reference = one_merge(wall).astype(np.int64), nine_cells(wall).astype(np.int64)
    assert score(result * factor, reference * factor) == score(result, reference)


def test_touching_labels_and_walled_labels_are_the_same_mesh():
    assert_perfect(score(nine_cells(), nine_cells(wall=1)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda mesh: mesh == 0,
        lambda mesh: (mesh == 0) * np.uint8(255),
        lambda mesh: mesh > 0,
        lambda mesh: ndimage.binary_dilation(mesh == 0),
        lambda mesh: skeletonize(ndimage.binary_dilation(mesh == 0)),
        lambda mesh: mesh * ~ndimage.binary_dilation(mesh == 0),
        lambda mesh: mesh.astype(float),
    ],
    ids=["walls", "0/255", "interiors", "thick mask", "skeleton", "thick walls", "float"],
)
def test_any_drawing_of_a_mesh_is_that_mesh(mesh, draw):
    inner = np.zeros(mesh.shape, bool)
    inner[12:-12, 12:-12] = True
    for pair in (mesh, draw(mesh)), (draw(mesh), mesh):
        scores = score(*pair, region=inner)
        assert (scores.target, scores.wrong) == ("cells", 0)
        assert scores.reference_cells > 30
        assert scores.f1 > 0.85


def test_a_mask_of_the_walls_is_exactly_the_mesh():
    assert_perfect(score(nine_cells(wall=1) == 0, nine_cells(wall=1)))
    assert_perfect(score(nine_cells(wall=1), nine_cells(wall=1) == 0))


def central_cells(mesh):
    return mesh * np.isin(mesh, mesh[55:105, 55:145])


@pytest.mark.parametrize("as_mask", [False, True])
def test_a_partial_reference_judges_only_its_own_part(mesh, as_mask):
    part = central_cells(mesh)
    reference = ndimage.binary_dilation(part > 0) & (part == 0) if as_mask else part
    scores = score(mesh, reference)
    assert (scores.under, scores.over) == (0, 0)
    assert scores.reference_cells == scores.result_cells == len(np.unique(part)) - 1
    assert min(scores.f1, scores.jaccard_sparse, 1 - scores.voi) > 0.99
    assert_perfect(score(reference, reference))


def test_a_wall_near_the_rim_of_a_partial_reference_is_not_called_false():
    reference, result = blocks([[1, 2, 0], [4, 5, 0], [7, 8, 0]]), nine_cells()
    result[:, 19] = result[:, 20]
    assert score(result, reference).f1 == 1


def test_the_rim_of_an_answer_is_a_membrane_at_the_edge_of_a_region():
    region = np.zeros((30, 30), bool)
    region[:, :22] = True
    partial = blocks([[1, 2, 0], [4, 5, 0], [7, 8, 0]])
    assert score(partial, nine_cells(), region=region).f1 > 0.95


def test_a_reference_that_ends_in_mid_cell():
    reference = nine_cells()
    reference[:, 22:] = 0
    assert_perfect(score(nine_cells(), reference))


def test_a_few_picked_cells_are_a_reference_for_a_mesh():
    reference = blocks([[1, 0, 0], [0, 0, 0], [0, 0, 9]])
    scores = score(nine_cells(), reference)
    assert (scores.target, scores.reference_cells, scores.wrong) == ("cells", 2, 0)
    swollen = blocks([[1, 1, 3], [1, 1, 6], [7, 8, 9]])
    assert score(swollen, reference).jaccard_sparse == pytest.approx((1 / 4 + 1) / 2)


def test_nothing_outside_the_region_has_a_say(mesh):
    region = np.zeros(mesh.shape, bool)
    region[20:90, 10:77] = True
    noise = np.random.default_rng(0).integers(0, 60, mesh.shape) * (mesh > 0)
    assert_perfect(score(np.where(region, mesh, 0), mesh, region=region))
    assert score(np.where(region, mesh, noise), mesh, region=region).wrong == 0


def test_a_region_of_objects_is_a_crop():
    region = np.zeros((50, 50), np.uint8)
    region[25:, 23:] = 255
    cropped = score(nuclei(2)[25:, 23:], nuclei()[25:, 23:])
    assert score(nuclei(2), nuclei(), region=region) == cropped


def test_a_hole_does_not_turn_an_object_into_a_membrane():
    mask = nuclei() > 0
    mask[24:26, 24:26] = False
    scores = score(mask, nuclei())
    assert (scores.target, scores.result_cells, scores.jaccard) == ("objects", 2, 112 / 116)


def test_an_object_across_a_narrow_crop_is_no_membrane():
    crop = np.s_[:40, 22:28]
    assert score(nuclei(4)[crop], nuclei()[crop]).jaccard == pytest.approx(4 / 6)


def test_undefined_values_show_as_undefined():
    empty = np.zeros((5, 5), int)
    scores = score(empty, empty)
    assert scores.accuracy == 1
    for key in "f1", "jaccard", "jaccard_sparse", "wrong":
        assert scores.as_dict()[key] is None
        assert scores.shown()[key] == "undefined"
    for target in "cells", "objects":
        nowhere = score(one_merge(), nine_cells(), target=target, region=np.zeros((30, 30)))
        assert nowhere.pixels == 0
        assert math.isnan(nowhere.accuracy)
        assert math.isnan(nowhere.voi)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"result": np.zeros((30, 40), int)}, "result is 40 × 30 px. The reference is 30 × 30"),
        ({"region": np.ones((3, 3))}, "The region is 3 × 3"),
        ({"result": np.full((30, 30), 0.5)}, "not whole numbers"),
        ({"reference": np.full((30, 30), np.nan)}, "no annotated pixel"),
        ({"reference": np.random.default_rng(0).integers(9, 99, (99, 99))}, "gray-value image"),
        ({"result": -nine_cells()}, "negative"),
        ({"result": np.zeros((2, 30, 30), int)}, "result is 30 × 30 × 2 px"),
        ({"target": "nuclei"}, "Target must be"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"tolerance": math.nan}, "tolerance must be"),
        ({"pixel_size": 0}, "pixel size must be"),
        ({"membrane_width": 0}, "Membrane width must be"),
    ],
)
def test_bad_input_gets_a_clear_error(changes, message):
    with pytest.raises(InputError, match=message):
        score(**{"result": nine_cells(), "reference": nine_cells(), **changes})


def test_the_inputs_stay_as_they_were():
    result, reference = one_missing(), nine_cells(wall=1)
    score(result, reference)
    assert (result == one_missing()).all()
    assert (reference == nine_cells(wall=1)).all()
