from dataclasses import replace
from itertools import combinations
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from skimage.draw import disk
from sklearn.metrics import cohen_kappa_score, f1_score
from statsmodels.stats.inter_rater import fleiss_kappa

import napari_iastaple as ia
from napari_iastaple.evaluation.coincidences import BOTH, ONLY_FIRST, ONLY_SECOND, AnnotatedImage
from napari_iastaple.evaluation.reliability import intraclass_correlation
from napari_iastaple.geometry.votes import MEMBRANE, cast_votes
from napari_iastaple.io.tables import read_table
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.project.agreement import image_annotations

SHAPE = 120, 160
IMAGE = np.zeros(SHAPE, np.uint8)


def discs(rng, keep=0.8, jitter=1.5):
    mask = np.zeros(SHAPE, bool)
    for centre in np.mgrid[10 : SHAPE[0] : 20, 10 : SHAPE[1] : 20].reshape(2, -1).T:
        if rng.random() < keep:
            mask[disk(centre + rng.normal(0, jitter, 2), rng.uniform(4, 6), shape=SHAPE)] = True
    return mask


def people(seed, names="abcd", **options):
    rng = np.random.default_rng(seed)
    return {name: discs(rng, **options) for name in names}


def square(x, y, width=10, height=10):
    return Outline(
        np.array([(0, 0), (width, 0), (width, height), (0, height)], float) + np.array([x, y])
    )


def object_f1(first, second):
    (a, n), (b, m) = ndimage.label(first, np.ones((3, 3))), ndimage.label(second, np.ones((3, 3)))
    table = np.zeros((n + 1, m + 1))
    np.add.at(table, (a, b), 1)
    iou = (table / (table.sum(1)[:, None] + table.sum(0) - table))[1:, 1:]
    return 2 * (iou[linear_sum_assignment(iou > 0.5, maximize=True)] > 0.5).sum() / (n + m)


def check_pixels(agreement, votes):
    """`votes` holds each person's image of 0 and 1, with NaN where they did not annotate."""
    pairs = agreement.pairs.set_index(["worker_a", "worker_b"])
    for a, b in combinations(votes, 2):
        both = ~np.isnan(votes[a] + votes[b])
        if (a, b) in pairs.index:
            assert both.any()
            check_row(pairs.loc[a, b], votes[a][both], votes[b][both])
        else:
            assert not both.any()
    stack = np.stack(list(votes.values())).reshape(len(votes), -1)
    tallies = np.c_[(stack == 0).sum(0), (stack == 1).sum(0)]
    alpha = krippendorff.alpha(value_counts=tallies, level_of_measurement="nominal")
    assert agreement.overall.value.alpha == pytest.approx(alpha)
    for at, name in enumerate(votes):
        others = np.delete(stack, at, axis=0)
        yes, no = (others == 1).sum(0), (others == 0).sum(0)
        both = ~np.isnan(stack[at]) & (yes + no > 0)
        check_row(
            agreement.workers.set_index("worker").loc[name],
            stack[at][both],
            (np.sign(yes - no)[both] + 1) / 2,
        )


def check_row(row, first, second):
    # Equal pixels are passed once, with a weight, to keep large images quick.
    weights = [a @ b for a in (1 - first, first) for b in (1 - second, second)]
    sides = [0, 0, 1, 1], [0, 1, 0, 1]
    assert row.pixels == len(first)
    assert row.dice == pytest.approx(f1_score(*sides, sample_weight=weights))
    assert row.kappa == pytest.approx(cohen_kappa_score(*sides, sample_weight=weights))


def check_whole_masks(agreement, masks):
    check_pixels(agreement, {name: mask.astype(float) for name, mask in masks.items()})
    expected = [object_f1(a, b) for a, b in combinations(masks.values(), 2)]
    assert list(agreement.pairs.object_f1) == pytest.approx(expected)
    assert agreement.overall.value.object_f1 == pytest.approx(np.mean(expected))
    assert list(agreement.counts["count"]) == [
        ndimage.label(mask, np.ones((3, 3)))[1] for mask in masks.values()
    ]
    marks = np.sum(list(masks.values()), axis=0).ravel()
    fleiss = fleiss_kappa(np.c_[marks, len(masks) - marks])
    assert agreement.overall.value.alpha == pytest.approx(fleiss, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_whole_masks_match_other_libraries(seed):
    masks = people(seed)
    check_whole_masks(ia.agreement(IMAGE, masks, target="objects"), masks)


@pytest.mark.parametrize("case", ["0001", "0004", "0006"])
def test_real_experts_match_other_libraries(data, case):
    folder = data / "experts" / case
    files = sorted((folder / "masks").iterdir())
    masks = {file.stem: np.asarray(Image.open(file).convert("L")) > 0 for file in files}
    check_whole_masks(ia.agreement(folder / "image.png", folder / "masks"), masks)


def test_only_what_both_annotated_is_compared():
    votes = {name: mask.astype(float) for name, mask in people(0).items()}
    votes["a"][:, 70:] = votes["b"][:, :70] = votes["c"][:51] = np.nan
    agreement = ia.agreement(IMAGE, votes, target="objects")
    check_pixels(agreement, votes)
    assert np.isnan(agreement.matrix("dice").loc["a", "b"])
    assert list(agreement.counts.whole) == [False, False, False, True]
    assert not agreement.count_ranges()


def test_the_tissue_mask_limits_the_comparison():
    masks, tissue = people(1), np.zeros(SHAPE, bool)
    tissue[:60] = True
    agreement = ia.agreement(IMAGE, masks, tissue=tissue, target="objects")
    check_whole_masks(agreement, {name: mask[:60] for name, mask in masks.items()})


def test_packed_cells_are_compared_by_their_membranes(sample):
    crowd, shape = sample.crowd, sample.image.shape
    cast, votes = cast_votes(crowd, shape, "cells", 3), {}
    for at, name in enumerate(crowd.workers):
        picture = cast.dense(np.flatnonzero(cast.task_worker == at))
        votes[name] = np.where(picture > 0, picture == MEMBRANE, np.nan)
    check_pixels(ia.agreement(sample.image, crowd, target="cells", membrane_width=3), votes)


def test_cells_that_only_one_drew_do_not_count_and_a_merge_does():
    row = [square(10 + 20 * at, 10, 20, 20) for at in range(6)]
    merged = square(50, 10, 40, 20)
    tasks = Task("a", "1", tuple(row[:5])), Task("b", "1", (row[1], merged, *row[4:]))
    pair = ia.agreement(IMAGE, Crowd(tasks), target="cells", membrane_width=2).pairs.iloc[0]
    assert (pair.objects, pair.object_f1) == (7, pytest.approx(4 / 7))


def test_patches_of_cells_that_only_touch_are_no_pair():
    left, right = (square(10, 10, 20, 20),), (square(30, 10, 20, 20),)
    crowd = Crowd((Task("a", "1", left), Task("b", "1", right), Task("c", "1", left)))
    pairs = ia.agreement(IMAGE, crowd, target="cells", membrane_width=3).pairs
    assert pairs[["worker_a", "worker_b", "kappa"]].values.tolist() == [["a", "c", 1]]


def test_an_object_cut_by_a_tile_or_drawn_twice_still_matches():
    tasks = (
        Task("a", "1", (square(10, 10), square(47, 10, 3)), Tile("left", 0, 0, 50, 50)),
        Task("a", "2", (square(10, 10),), Tile("corner", 0, 0, 30, 30)),
        Task("b", "1", (square(10, 10), square(47, 10), square(90, 90))),
    )
    agreement = ia.agreement(IMAGE, Crowd(tasks), target="objects")
    assert agreement.pairs[["objects", "object_f1", "dice"]].values.tolist() == [[4, 1, 1]]
    assert list(agreement.counts["count"]) == [2, 3]


def test_tasks_of_a_few_objects_say_nothing_of_the_rest():
    drawn = {"a": (0, 1, 2), "b": (1, 2, 3)}
    tasks = (Task(w, str(at), (square(5 + 30 * at, 10),)) for w in drawn for at in drawn[w])
    agreement = ia.agreement(IMAGE, Crowd(tuple(tasks)), target="objects")
    assert agreement.pairs[["objects", "object_f1", "kappa"]].values.tolist() == [[4, 1, 1]]
    assert "only some of the objects" in str(agreement)


def test_each_person_against_the_objects_of_the_others_majority():
    drew = np.random.default_rng(0).random((5, 40)) < 0.6
    places = [square(20 * (at % 8), 20 * (at // 8)) for at in range(40)]
    tasks = (Task(str(w), "1", tuple(np.array(places)[row])) for w, row in enumerate(drew))
    workers = ia.agreement(IMAGE, Crowd(tuple(tasks)), target="objects").workers
    for own, row in zip(drew, workers.itertuples(), strict=True):
        # Each place comes twice, so that a tie can fall both ways.
        majority = np.r_[drew.sum(0) - own > 2, drew.sum(0) - own >= 2]
        assert row.object_f1 == pytest.approx(f1_score(majority, np.r_[own, own]))
        assert row.recall == pytest.approx(np.r_[own, own][majority].mean())


def test_intervals_are_as_wide_as_the_figures_vary_between_scenes():
    found = pd.concat(
        ia.agreement(IMAGE, people(seed, "ab"), target="objects").overall for seed in range(25)
    )
    for measure in "object_f1", "dice", "kappa", "alpha":
        rows = found.loc[measure]
        assert 0.7 < (rows.high - rows.low).mean() / (3.92 * rows.value.std()) < 1.5
        assert ((rows.low < rows.value.mean()) & (rows.value.mean() < rows.high)).mean() >= 0.8


RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)
"""The example of Shrout and Fleiss (1979)."""


def test_the_intraclass_correlation_of_the_published_example():
    form, *figures = intraclass_correlation(RATINGS)
    assert (form, figures) == ("ICC(2,1)", pytest.approx([0.29, 0.019, 0.76], abs=0.005))
    other_people = np.full((6, 8), np.nan)
    other_people[:3, :4], other_people[3:, 4:] = RATINGS[:3], RATINGS[3:]
    form, *figures = intraclass_correlation(other_people)
    assert (form, figures) == ("ICC(1,1)", pytest.approx([0.17, -0.13, 0.72], abs=0.005))
    assert intraclass_correlation(np.array([[3.0, 3], [5, 5]]))[1] == 1


@pytest.mark.parametrize(("images", "unit"), [(3, "image blocks"), (10, "10 images")])
def test_many_images_are_pooled(images, unit):
    crowds = {
        f"i{at}": people(at, ["w2", "w10", "w11"], keep=0.9 - at / 20) for at in range(images)
    }
    project = ia.Project(dict.fromkeys(crowds, IMAGE), crowds, target="objects", exclude="w11")
    agreement = project.agreement()
    joined = {w: np.vstack([each[w] for each in crowds.values()]) for w in ("w2", "w10")}
    check_pixels(agreement, {name: mask.astype(float) for name, mask in joined.items()})
    assert agreement.resampled.endswith(unit)
    counts = [[ndimage.label(each[w])[1] for w in joined] for each in crowds.values()]
    icc = intraclass_correlation(np.array(counts, float))
    assert agreement.overall.value.count_icc == pytest.approx(icc[1])
    assert set(project.agreement("i1").counts.image) == {"i1"}


def test_the_pictures():
    masks = people(2)
    image = image_annotations(ia.Project(IMAGE, masks, target="objects").job, 0)
    a, c = masks["a"], masks["c"]
    expected = np.select([a & c, c, a], [BOTH, ONLY_FIRST, ONLY_SECOND])
    assert np.array_equal(image.difference("c", "a"), expected)
    marks = np.sum(list(masks.values()), axis=0)
    assert np.array_equal(image.disagreement(), np.array([0, 0.5, 1, 0.5, 0])[marks])


@pytest.mark.parametrize("target", ["cells", "objects"])
def test_nobody_to_compare(target):
    one = Task("a", "1", (square(5, 5),), Tile("left", 0, 0, 50, 50))
    with pytest.raises(ia.InputError, match="only a has annotated"):
        ia.agreement(IMAGE, Crowd((one,)), target=target)
    far = Task("b", "1", (square(90, 90),), Tile("right", 60, 60, 50, 50))
    with pytest.raises(ia.InputError, match="No two workers annotated the same area"):
        ia.agreement(IMAGE, Crowd((one, far)), target=target)
    workers = ia.agreement(
        IMAGE, Crowd((one, far, replace(one, worker="c"))), target=target
    ).workers
    assert np.array_equal(workers.dice, [1, np.nan, 1], equal_nan=True)
    assert not AnnotatedImage("", Crowd(), SHAPE, target, 3).disagreement().any()


def test_empty_masks_are_no_perfect_agreement():
    masks = {"a": IMAGE > 0, "b": IMAGE > 0}
    assert ia.agreement(IMAGE, masks, target="objects").overall.value.isna().all()
    pairs = ia.agreement(IMAGE, masks | people(0, "c"), target="objects").pairs
    assert np.array_equal(pairs.object_f1, [np.nan, 0, 0], equal_nan=True)


@pytest.mark.filterwarnings("ignore:Glyph .* missing")
def test_the_command(iastaple):
    masks = people(0, ["007", "=1+1", "$x^$ 李", "ann@lab.org"])
    Path("people").mkdir()
    Image.fromarray(IMAGE).save("field.png")
    for name, mask in masks.items():
        Image.fromarray(mask).save(f"people/{name}.png")
    line = "agreement field.png people --target objects --out out"
    printed = iastaple(line).stdout
    counts = [ndimage.label(mask, np.ones((3, 3)))[1] for mask in masks.values()]
    assert f"4 workers counted {min(counts)} to {max(counts)} objects." in printed
    assert "accuracy" not in printed.lower()
    pairs = read_table("out/pairs.csv", ["worker_a", "worker_b"])
    assert list(pairs)[:5] == ["worker_a", "worker_b", "dice", "object_f1", "kappa"]
    expected = [
        object_f1(masks[a], masks[b]) for a, b in zip(pairs.worker_a, pairs.worker_b, strict=True)
    ]
    assert list(pairs.object_f1) == pytest.approx(expected)
    assert Image.open("out/agreement.png").width > 1800
    assert "--overwrite" in iastaple(line).stderr
    Path("out/run.json").touch()
    assert "results of a fusion" in iastaple(f"{line} --overwrite").stderr


def test_a_crowd_that_is_compared_a_worker_at_a_time_has_the_same_figures(monkeypatch):
    monkeypatch.setattr("napari_iastaple.evaluation.counterparts._ROWS_AT_ONCE", 1)
    monkeypatch.setattr("napari_iastaple.evaluation.coincidences._SEGMENTS_AT_ONCE", 50)
    monkeypatch.setattr("napari_iastaple.evaluation.agreement._GROUPS_AT_ONCE", 4)
    masks = people(7, "dbeac")
    agreement = ia.agreement(IMAGE, masks, target="objects")
    check_pixels(agreement, {name: masks[name] * 1.0 for name in agreement.workers.worker})
    assert len(agreement.pairs) == 10
    for pair in agreement.pairs.itertuples():
        expected = object_f1(masks[pair.worker_a], masks[pair.worker_b])
        assert pair.object_f1 == pytest.approx(expected)
