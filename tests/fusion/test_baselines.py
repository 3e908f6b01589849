from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from napari_iastaple import fuse
from napari_iastaple.fusion.inputs import prepare
from napari_iastaple.fusion.paper import baselines
from napari_iastaple.fusion.paper.baselines import rates
from napari_iastaple.geometry.runs import encode
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from tests.fusion.scenes import ALL, careful, fused, ids_at_middles, middle, painted, photograph

PLANTED = np.array([[0.95, 0.99], [0.85, 0.95], [0.7, 0.97], [0.9, 0.8], [0.6, 0.9]])


def planted_raters():
    """Blobs, and a mask of them for each planted sensitivity and specificity."""
    random = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(random.normal(size=(120, 120)), 4) > 0.02
    draws = random.random((len(PLANTED), *truth.shape))
    return truth, np.where(truth, draws < PLANTED[:, :1, None], draws > PLANTED[:, 1:, None])


def simpleitk_staple(masks):
    staple = sitk.STAPLEImageFilter()
    found = staple.Execute([sitk.GetImageFromArray(mask.astype(np.uint8)) for mask in masks])
    return sitk.GetArrayFromImage(found), staple.GetSensitivity(), staple.GetSpecificity()


def assert_as_simpleitk(result, masks):
    probability, sensitivity, specificity = simpleitk_staple(masks)
    workers = result.workers.sort_values("worker")
    assert abs(result.probability - probability).max() < 1e-3
    assert workers.sensitivity.to_numpy() == pytest.approx(sensitivity, abs=1e-3)
    assert workers.specificity.to_numpy() == pytest.approx(specificity, abs=1e-3)


def test_staple_is_simpleitks():
    truth, masks = planted_raters()
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    assert_as_simpleitk(fused(truth, tasks, method="staple", target="objects"), masks)


@pytest.mark.parametrize("name", ["0001", "0004", "0006"])
def test_staple_is_simpleitks_on_real_experts(data, name):
    folder = data / "experts" / name
    masks = [np.array(Image.open(path).convert("L")) > 0 for path in sorted(folder.glob("masks/*"))]
    settings = {"method": "staple", "target": "objects", "progress": False}
    assert_as_simpleitk(fuse(folder / "image.png", folder / "masks", **settings), masks)


@pytest.mark.parametrize("method", ["staple", "iastaple"])
def test_planted_worker_rates_are_recovered(method):
    truth, masks = planted_raters()
    image = truth + np.random.default_rng(1).normal(0, 0.5, truth.shape)
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    result = fused(image, tasks, method=method, target="objects", cell_width=16)
    found = rates(result.model.confusion, 0)
    assert np.c_[found[:, 1, 1], found[:, 0, 0]] == pytest.approx(PLANTED, abs=0.02)


def test_the_vote_is_the_share_of_the_masks():
    truth, masks = planted_raters()
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    result = fused(truth, tasks, method="vote", target="objects")
    assert result.probability == pytest.approx(masks.mean(axis=0), abs=1e-6)


def test_a_tie_goes_to_the_background():
    tasks = [painted("a", [[1, 1, 0, 0]]), painted("b", [[0, 1, 1, 0]])]
    result = fused(np.zeros((1, 4)), tasks, method="vote", target="objects")
    assert result.mask.tolist() == [[False, True, False, False]]


@pytest.mark.parametrize("method", ["staple", "vote"])
def test_baselines_have_no_answer_where_nobody_drew(method):
    result = fused(photograph(), careful(boxes=ALL[:14]), method=method)
    ids = ids_at_middles(result.cells)
    assert len(set(ids[:2].ravel()) - {0}) == 14
    assert not ids[2:].any()
    assert np.isnan(result.probability[middle(4, 3)])
    assert set(result.cell_table.support) == {"workers"}


@pytest.mark.parametrize("target", ["cells", "objects"])
def test_staple_on_patterns_is_staple_on_pixels(target, monkeypatch):
    """With pixels that nobody voted on, and pixels that corrections fix either way."""
    truth, masks = planted_raters()
    unseen = encode(np.indices(truth.shape)[0] < 9)[0]
    tasks = [replace(painted(f"{at}", mask), ignored=unseen) for at, mask in enumerate(masks)]
    problem = prepare(truth, Crowd(tuple(tasks)), Parameters(target=target), None)
    known = np.random.default_rng(2).choice(np.int8([-1, 0, 0, 0, 0, 1]), truth.shape)
    fits = []
    for few in (len(tasks), 0):
        monkeypatch.setattr(baselines, "_FEW_TASKS", few)
        fits.append(baselines.StapleFit(replace(problem, known=known)))
        list(islice(fits[-1].iterate(), 4))
    assert np.isnan(fits[0].probability()[:9]).all()
    np.testing.assert_allclose(fits[0].counts, fits[1].counts, rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(fits[0].probability(), fits[1].probability(), atol=1e-5)
