"""The laws of a consensus, on random label images and on scenes that broke them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import label
from skimage.segmentation import find_boundaries

from napari_iastaple import Project, fuse
from napari_iastaple.errors import OptionError
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.plus.method import IastaplePlus
from napari_iastaple.fusion.plus.separate.objects import fuse_objects
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.runtime.progress import finish
from tests.fusion.scenes import painted
from tests.random_labels import random_labels

seeds = st.integers(0, 2**31)
shapes = st.sampled_from([(40, 48), (7, 24, 30)])
people = st.integers(2, 5)
few = settings(max_examples=15)


def fused(masks, image=None, **options):
    """The image is noise unless it is given, so it would mislead if it could."""
    shape = masks[0].shape
    image = np.random.default_rng(0).random(shape) if image is None else image
    options = {"target": "objects", "complete": True, "axes": "ZYX"[-len(shape) :]} | options
    return fuse(image, list(masks), progress=False, **options)


def same_partition(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    one_to_one = pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))
    return one_to_one and np.array_equal(first > 0, second > 0)


def rough(truth, seed, wobble=1.0):
    random = np.random.default_rng(seed)
    waves = ndimage.gaussian_filter(random.normal(size=(2, *truth.shape)), 5, axes=(-2, -1))
    places = np.indices(truth.shape).astype(float)
    places[-2:] += wobble * waves / waves.std()
    return ndimage.map_coordinates(truth, places, order=0, mode="nearest")


def ellipses(seed, shape=(90, 120)):
    """Twelve of many sizes, of which some touch."""
    random, truth = np.random.default_rng(seed), np.zeros(shape, np.int32)
    rows, columns = np.indices(shape)
    for number, (y, x) in enumerate(np.mgrid[15:90:30, 15:120:30].reshape(2, -1).T, 1):
        a, b = random.uniform(6, 17, 2)
        truth[((rows - y) / a) ** 2 + ((columns - x) / b) ** 2 < 1] = number
    return truth


def tissue(seed, shape=(90, 100)):
    """A colony of packed cells, with background round it."""
    centres = np.mgrid[5:90:14, 5:100:14].reshape(2, -1).T
    centres = centres + np.random.default_rng(seed).normal(0, 2, centres.shape)
    cells = KDTree(centres).query(np.indices(shape).reshape(2, -1).T)[1].reshape(shape) + 1
    return cells * np.isin(cells, cells[25:65, 25:75])


def disc(centre, radius, name=""):
    turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    return Outline(radius * np.c_[np.cos(turn), np.sin(turn)] + centre, class_name=name)


def outlined(by_worker, shape=(160, 240), **options):
    """Each worker's hand is a little off, since identical outlines would be copies."""
    tasks = [
        Task(f"w{at}", "1", tuple(replace(o, points=o.points + 0.4 * at) for o in outlines))
        for at, outlines in enumerate(by_worker)
    ]
    image = np.random.default_rng(0).random(shape)
    return fuse(image, Crowd(tuple(tasks)), **{"target": "objects", "progress": False} | options)


@given(seeds, shapes, st.integers(1, 4))
def test_identity(seed, shape, copies):
    truth = random_labels(seed, shape)
    # Everybody numbers the objects in their own way.
    orders = (np.random.default_rng(at).permutation(truth.max()) + 1 for at in range(copies))
    result = fused([np.r_[0, order][truth] for order in orders], mask_kind="labels")
    assert same_partition(result.cells, truth)
    assert len(result.cell_table) == len(np.unique(truth[truth > 0]))


@given(seeds, shapes)
def test_identity_of_binary_masks(seed, shape):
    mask = random_labels(seed, shape) > 0
    assert same_partition(fused([mask] * 2).cells, label(mask))


@given(seeds, shapes)
def test_identity_of_classes(seed, shape):
    truth = random_labels(seed, shape) % 4
    result = fused([truth] * 3, target="classes")
    assert np.array_equal(result.classes, truth)
    assert same_partition(result.cells, label(truth))


@few
@given(seeds, st.integers(1, 3))
def test_packed_cells_gain_their_walls_and_nothing_else(seed, copies):
    truth = tissue(seed)
    # The image shows other cells, all over.
    image = ndimage.gaussian_filter(1.0 * find_boundaries(np.roll(truth, 7, (0, 1))), 1)
    cells = fused([truth] * copies, image, target="cells").cells
    assert same_partition(cells, truth * (cells > 0))
    assert len(np.unique(cells)) == len(np.unique(truth))
    assert find_boundaries(truth)[(cells == 0) & (truth > 0)].all()


@given(seeds, shapes, people, st.booleans())
def test_unanimity_among_people_who_agree_on_little(seed, shape, count, binary):
    masks = np.array([random_labels(seed + at, shape, 14) for at in range(count)])
    found = fused(masks > 0 if binary else masks, mask_kind="labels").cells > 0
    assert found[(masks > 0).all(axis=0)].all()
    assert not found[(masks == 0).all(axis=0)].any()


@given(seeds, people)
def test_a_pixel_has_a_class_that_somebody_gave_it(seed, count):
    masks = np.array([random_labels(seed + at) % 4 for at in range(count)])
    assert (fused(masks, target="classes").classes == masks).any(axis=0).all()


@given(seeds, st.integers(3, 6))
def test_majority(seed, count):
    truth = ellipses(seed)
    masks = np.array([rough(truth, seed + at) for at in range(count)])
    masks[0, 27:33, 27:33] = 99 * (truth[24:36, 24:36] == 0).all() + truth[27:33, 27:33]
    result = fused(masks)
    ours, vote = (np.sum(each != (truth > 0)) for each in (result.mask, (masks > 0).mean(0) > 0.5))
    assert ours <= 1.1 * vote
    assert len(result.cell_table) == 12


@given(seeds, people)
def test_a_speck_changes_no_more_than_a_speck(seed, count):
    masks = np.array([rough(ellipses(seed), seed + at) for at in range(count)])
    specked = masks.copy()
    y, x = np.random.default_rng(seed).integers(0, 88, 2)
    specked[0, y : y + 2, x : x + 2] = 99
    before, after = fused(masks), fused(specked)
    assert np.sum(before.mask != after.mask) < 0.01 * before.mask.sum()
    assert len(after.cell_table) - len(before.cell_table) in (0, 1)


@few
@given(seeds, st.sampled_from([3, 5]))
def test_stability(seed, count):
    truth = ellipses(seed)
    masks = np.array([rough(truth, seed + at) for at in range(count)])
    image = ndimage.gaussian_filter(100.0 * (truth > 0), 1)
    image += np.random.default_rng(seed).normal(0, 10, truth.shape)
    usual = fused(masks, image)
    turned = fused(masks[::-1].transpose(0, 2, 1), image.T).cells.T
    padded = fused(np.pad(masks, [(0, 0), (9, 9), (9, 9)]), np.pad(image, 9)).cells[9:-9, 9:-9]
    larger = fused(masks.repeat(3, 1).repeat(3, 2), image.repeat(3, 0).repeat(3, 1)).cells
    for other, share in (turned, 0.001), (padded, 0.01), (larger[1::3, 1::3], 0.05):
        assert len(np.unique(other)) == len(np.unique(usual.cells))
        assert np.sum((other > 0) != usual.mask) <= share * usual.mask.sum()


def test_a_speck_does_not_evict_the_disc_that_it_lies_in():
    distance = np.hypot(*(np.indices((220, 220)) - 110))
    careless = distance < 92
    careless[110:112, 204:206] = True
    result = fused([distance < 97, careless], complete=None, target="auto")
    assert len(result.cell_table) == 1
    assert result.cells[distance < 92].all()


def test_lesions_some_slices_apart_are_two():
    truth = np.zeros((20, 30, 30), np.uint8)
    truth[2:6, 8:20, 8:20] = truth[11:15, 8:20, 8:20] = 1
    result = fused([truth] * 3, complete=None, target="auto")
    assert same_partition(result.cells, label(truth))


def test_nine_empty_masks_outvote_one_persons_objects_and_outrank_them():
    masks = [ellipses(0), *np.zeros((9, 90, 120), np.int32)]
    result = fused(masks, complete=None, target="auto")
    assert result.cell_table.empty
    assert result.workers.worker.iloc[-1] == "worker_0"
    assert result.workers.overlap.tolist() == [1] * 9 + [0]


def test_outlines_that_overlap_all_survive():
    centres = [(x + step, y) for x in (30, 105, 180) for y in (30, 80, 130) for step in (0, 17)]
    result = outlined([[disc(at, 15) for at in centres]] * 3)
    assert len({result.cells[y, x] for x, y in centres} - {0}) == len(result.cell_table) == 18
    assert np.ptp(result.cell_table.area) < 0.1 * result.cell_table.area.mean()


@pytest.mark.parametrize("radius", [3, 12])
def test_outlines_that_enclose_others_all_survive(radius):
    foci = [(120 + x, 80 + y) for x in (-25, 25) for y in (-25, 25)]
    result = outlined([[disc((120, 80), 70), *(disc(at, radius) for at in foci)]] * 3)
    assert len({result.cells[y, x] for x, y in [(120, 80), *foci]} - {0}) == 5
    assert len(result.cell_table) == 5


def test_foci_of_another_class_are_a_level_of_their_own():
    foci = [disc((120 + x, 80 + y), 4, "focus") for x in (-25, 25) for y in (-25, 25)]
    result = outlined([[disc((120, 80), 70, "tumour"), *foci]] * 3, target="auto")
    assert (len(result.cell_table), len(result.inner["focus"].cell_table)) == (1, 4)


@pytest.mark.parametrize("radii", [(40, 44, 48), (30, 45, 60), (20, 40, 70)])
@pytest.mark.parametrize("masks", [False, True], ids=["polygons", "masks"])
def test_of_three_sizes_the_middle_one_wins(radii, masks):
    if masks:
        result = fused([np.hypot(*(np.indices((160, 160)) - 80)) < each for each in radii])
    else:
        result = outlined([[disc((120, 80), each)] for each in radii])
    assert result.cell_table.area.tolist() == pytest.approx([np.pi * radii[1] ** 2], rel=0.03)


def test_a_steady_hand_counts_for_more_than_two_shaky_ones():
    truth = ellipses(1)
    masks = np.array([rough(truth, at, wobble) for at, wobble in enumerate((0.4, 0.4, 2, 2, 2))])
    ours, vote = (np.sum(e != (truth > 0)) for e in (fused(masks).mask, (masks > 0).mean(0) > 0.5))
    assert ours < 0.8 * vote


def test_a_colony_gains_no_cells_on_its_background():
    truth = tissue(0)
    image = np.random.default_rng(0).normal(
        ndimage.gaussian_filter(9.0 * find_boundaries(truth), 1)
    )
    result = Project(image, [truth] * 3).fuse(progress=False)
    assert result.parameters.target == "cells"
    assert len(result.cell_table) == len(np.unique(truth)) - 1


@pytest.mark.parametrize(
    "spoil",
    [lambda cells: 0 * cells, lambda cells: 1 * (cells >= 0), lambda cells: cells[::-1, ::-1].T],
    ids=["nothing", "one blob", "elsewhere"],
)
def test_a_result_that_is_far_from_everybody_says_so(spoil):
    def spoiled(problem):
        estimate = yield from fuse_objects(problem)
        return replace(estimate, cells=np.ascontiguousarray(spoil(estimate.cells), np.int32))

    truth = np.pad(ellipses(0), ((0, 45), (0, 15)))
    crowd = Crowd(tuple(painted(f"{at}", rough(truth, at)) for at in range(3)))

    def warned(method):
        result = finish(
            Fusion(1.0 * truth, crowd, Parameters(target="objects"), method=method).steps()
        )
        return any("Do not trust" in each for each in result.messages)

    assert warned(IastaplePlus(objects=spoiled))
    assert not any(map(warned, METHODS.values()))


@few
@given(seeds, st.sampled_from([3, 5, 7]), st.booleans())
def test_lines_are_not_worn_away(seed, count, blank):
    truth = np.zeros((60, 80), np.int32)
    truth[5:55:7, 5:75] = truth[5:55, 5] = 1
    masks = np.array([rough(truth, seed + at, 0.6) for at in range(count)])
    found = fused(masks, ndimage.gaussian_filter(1.0 * truth, 1) * (not blank)).mask

    def dice(mask):
        return 2 * np.sum(mask & (truth > 0)) / (mask.sum() + truth.sum())

    assert dice(found) > dice(masks.mean(axis=0) > 0.5) - 0.03


def grid():
    """Twenty squares that fill the image, their walls, and a picture of those."""
    rows, columns = np.indices((81, 101))
    walls = ((rows % 20 == 0) & (rows % 80 > 0)) | ((columns % 20 == 0) & (columns % 100 > 0))
    image = np.random.default_rng(0).normal(5 + ndimage.gaussian_filter(9.0 * walls, 1), 0.2)
    return label(~walls, connectivity=1), walls, image


@pytest.mark.parametrize("border", [0, 12])
def test_a_border_round_a_drawing_of_membranes_costs_no_cells(border):
    _, walls, image = grid()
    result = fused([np.pad(walls, border)] * 3, np.pad(image, border), target="cells")
    assert (len(result.cell_table), result.messages) == (20, ())


def test_packed_cells_go_on_where_the_masks_end():
    truth, _, image = grid()
    mask = np.where(np.arange(81)[:, None] < 50, truth, np.nan)
    result = fused([mask] * 3, image, target="cells")
    assert (len(result.cell_table), result.messages) == (20, ())


def test_a_result_that_is_rightly_empty_is_trusted():
    masks = [ellipses(0), ellipses(0), *np.zeros((3, 90, 120), np.int32)]
    result = fused(masks)
    assert (len(result.cell_table), result.messages) == (0, ())


def test_a_black_border_round_a_new_image_holds_no_objects():
    def picture(truth):
        return np.random.default_rng(0).normal(9 + ndimage.gaussian_filter(5.0 * (truth > 0), 1))

    truth = ellipses(0)
    project = Project(picture(truth), [truth] * 2, target="objects")
    project.fuse(progress=False)
    assert project.apply(np.pad(picture(0 * truth), 30), progress=False).result.cell_table.empty


def test_a_thick_mesh_in_a_volume_is_asked_about():
    mesh = (np.indices((30, 40, 40)) % 10 < 3).any(axis=0)
    with pytest.raises(OptionError, match="enclose rooms"):
        fused([mesh] * 2, target="auto")


def test_no_wall_of_identical_masks_is_said_to_be_overruled():
    masks = np.zeros((3, 60, 257), np.uint16)
    masks[..., 1:20], masks[..., 50:70], masks[..., 100:130] = 1, 2, 3
    result = fused(masks, 1.0 * (masks[0] > 0), target="cells")
    assert "overruled" not in " ".join([*result.messages, *result.cell_table.reason]).lower()
