"""Scores and agreement for each class, against scikit-learn."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage
from sklearn import metrics

import napari_iastaple as ia
from napari_iastaple.cli.main import main
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.project.live_ranking import RankingCache
from tests.classes.scenes import NAMES, SHAPE, TRUE, class_masks, crowd_of, painted

VALUES = {name: at for at, name in enumerate(NAMES, 1)}


def check(scores, true, found, labels):
    ours = pd.DataFrame(map(vars, scores.by_class))
    assert list(ours.name) == list(map(str, labels))
    theirs = metrics.precision_recall_fscore_support(true, found, labels=labels)
    np.testing.assert_allclose(ours[["precision", "recall", "f1", "reference"]].T, theirs)
    jaccard = metrics.jaccard_score(true, found, labels=labels, average=None)
    np.testing.assert_allclose(ours.jaccard, jaccard)


def random_classes(rng):
    return [
        rng.choice([*NAMES, None]) if at > 2 and rng.random() < 0.5 else name
        for at, name in enumerate(TRUE)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_painted_classes_are_scored_by_pixel(seed):
    found, true, _ = class_masks(seed).values()
    region = np.indices(true.shape).sum(axis=0) < 110
    scores = ia.score(found, true, target="classes", region=region)
    true, found = true[region], found[region]
    check(scores, true, found, [1, 2, 5])
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(true, found))
    assert scores.class_kappa == pytest.approx(metrics.cohen_kappa_score(true, found))


@pytest.mark.parametrize("seed", range(3))
def test_objects_are_right_only_with_the_right_class(seed):
    rng = np.random.default_rng(seed)
    found, true = random_classes(rng), random_classes(rng)
    scores = ia.score(
        painted(found),
        painted(true),
        target="objects",
        result_classes=painted(found, VALUES),
        reference_classes=painted(true, VALUES),
    )
    true, found = (np.array([VALUES.get(name, 0) for name in each]) for each in (true, found))
    check(scores, true, found, [1, 2, 3])
    paired = true * found > 0
    assert scores.class_kappa == pytest.approx(
        metrics.cohen_kappa_score(true[paired], found[paired])
    )


def test_the_command_matches_colours_that_only_one_side_has_all_of(tmp_path):
    colours = np.array([[0, 0, 0], [0, 0, 255], [0, 255, 0], *[[255, 0, 0]] * 3], np.uint8)
    true = class_masks()["Al"]
    Image.fromarray(colours[true]).save(tmp_path / "true.png")
    Image.fromarray(colours[true * (true != 1)]).save(tmp_path / "found.png")
    files = [str(tmp_path / name) for name in ("found.png", "true.png")]
    run = CliRunner().invoke(main, ["score", *files, "--target", "classes", "--json"])
    recalls = {each["name"]: each["recall"] for each in json.loads(run.output)["by_class"]}
    assert recalls == {"#0000ff": 0, "#00ff00": 1, "#ff0000": 1}
    assert "#00ff00" in CliRunner().invoke(main, ["score", *files, "--target", "classes"]).output


def test_classes_on_one_side_only_are_refused(tmp_path):
    tifffile.imwrite(labels := tmp_path / "labels.tif", painted(TRUE))
    with pytest.raises(ia.InputError, match=r"result has no classes.*result_classes"):
        ia.score(labels, labels, reference_classes=painted(TRUE, VALUES))


def test_agreement_on_painted_classes():
    masks = class_masks()
    agreement = ia.agreement(np.ones((60, 80)), masks, target="classes", mask_kind="classes")
    pairs = agreement.class_pairs.set_index(["worker_a", "worker_b", "class"])
    for value in 1, 2, 5:
        expected = []
        for a, b in combinations(masks, 2):
            first, second = ((masks[worker] == value).ravel() for worker in (a, b))
            expected.append(
                (metrics.f1_score(first, second), metrics.cohen_kappa_score(first, second))
            )
            np.testing.assert_allclose(
                pairs.loc[(a, b, str(value)), ["dice", "kappa"]], expected[-1]
            )
        overall = agreement.classes.set_index("class").loc[str(value), ["dice", "kappa"]]
        np.testing.assert_allclose(overall, np.mean(expected, axis=0))


@pytest.mark.parametrize("seed", range(3))
def test_agreement_on_the_classes_of_objects(seed, tmp_path):
    rng = np.random.default_rng(seed)
    called = {"Al": random_classes(rng), "Bo": random_classes(rng)}
    agreement = ia.agreement(np.ones(SHAPE), crowd_of(called), target="objects")
    first, second = (np.array(names, str) for names in called.values())
    both = (first != "None") & (second != "None")
    for name, row in agreement.classes.set_index("class").iterrows():
        a, b = first == name, second == name
        assert row.object_f1 == pytest.approx(metrics.f1_score(a, b))
        assert row.dice == pytest.approx(metrics.f1_score(a[both], b[both]))
        assert row.kappa == pytest.approx(metrics.cohen_kappa_score(a[both], b[both]))
    assert "stroma" in str(agreement)
    if not seed:
        agreement.save(tmp_path)
        assert tuple(pd.read_csv(tmp_path / "class_agreement.csv")["class"]) == NAMES


def test_one_class_is_none_to_agree_on():
    crowd = crowd_of(dict.fromkeys(["Al", "Bo"], ["cell"] * len(TRUE)))
    assert ia.agreement(np.ones(SHAPE), crowd, target="objects").classes.empty


@pytest.mark.parametrize("target", ["objects", "cells"])
def test_nuclei_change_nothing_in_the_agreement_on_their_cells(target):
    called = {"Al": TRUE, "Bo": [None, *TRUE[1:]], "Cy": TRUE[::-1]}
    plain, nested = crowd_of(called), crowd_of(called, nuclei=True)
    # Cy outlined no nuclei, and Bo all but the last.
    al, bo, _ = nested.tasks
    nested = Crowd((al, replace(bo, outlines=bo.outlines[:-1]), plain.tasks[2]))
    without, together = (ia.agreement(np.ones(SHAPE), c, target=target) for c in (plain, nested))
    pd.testing.assert_frame_equal(together.overall, without.overall)
    pd.testing.assert_frame_equal(together.counts, without.counts)
    classes = together.classes.set_index("class")
    pd.testing.assert_frame_equal(classes.drop("nucleus"), without.classes.set_index("class"))
    nuclei = len(TRUE)
    assert classes.object_f1["nucleus"] == pytest.approx(2 * (nuclei - 1) / (2 * nuclei - 1))


def swapped_classes():
    """The truth, and a crowd in which Al has its very outline but swaps two of its classes."""
    masks = class_masks()
    true = masks["Bo"]
    return true, {"Al": np.array([0, 2, 1, 0, 0, 5])[true], "Bo": true, "Cy": masks["Cy"]}


def test_the_true_ranks_of_a_score_see_swapped_classes():
    true, crowd = swapped_classes()
    crowd["Di"] = true
    result = ia.fuse(np.ones(true.shape), crowd, method="vote", target="classes", progress=False)
    assert result.workers.worker.tolist() == ["Bo", "Di", "Cy", "Al"]
    assert ia.score(result, true, crowd=crowd).rank_difference == 0


def test_the_live_true_ranks_follow_the_true_classes():
    true, crowd = swapped_classes()
    project = ia.Project(np.ones(true.shape), crowd, method="vote", target="classes")
    project.fuse(progress=False)
    project.set_reference(true)
    ranks, best = RankingCache(), []
    for classes in (true, crowd["Al"]):
        project.set_reference_classes(classes)
        workers = ranks.rank(project.job, {}).workers
        best.append(workers.worker[workers.true_rank.idxmin()])
    assert best == ["Bo", "Al"]


def test_the_agreement_on_nuclei_keeps_to_the_tissue():
    al, bo = crowd_of({"Al": TRUE, "Bo": TRUE}, nuclei=True).tasks
    crowd = Crowd((al, replace(bo, outlines=bo.outlines[:-1])))
    tissue = ~ndimage.binary_dilation(painted(TRUE) == len(TRUE), iterations=2)
    agreement = ia.agreement(np.ones(SHAPE), crowd, target="objects", tissue=tissue)
    assert agreement.classes.set_index("class").object_f1["nucleus"] == 1
