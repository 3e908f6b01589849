"""Corrections outlive each kind of fusion, in the engine itself and not only by being put back."""

from dataclasses import replace

import numpy as np
import pytest

from napari_iastaple.editing import edits
from napari_iastaple.editing.corrections import adopt_result, collect_corrections
from napari_iastaple.fusion.plus.teaching import would_teach
from napari_iastaple.model.crowd import Exclusions
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.model.parameters import METHOD_NAMES, Parameters
from napari_iastaple.project.project import Project
from napari_iastaple.simulate.sample import make_sample
from tests.editing.scenes import assert_valid, ids, patched, path


@pytest.fixture(scope="module")
def sample():
    return make_sample(shape=(128, 160), workers=6)


def fuse(job):
    results = Project.from_job(job).start_fusion().run()
    for index, result in results.items():
        adopt_result(job.images[index], result)
    return results[0]


def fused_job(sample, tasks=slice(None), **parameters):
    crowd = replace(sample.crowd, tasks=sample.crowd.tasks[tasks])
    work = ImageWork(ArrayImage("sample", sample.image))
    job = Job([work], crowd, parameters=Parameters(**parameters))
    fuse(job)
    return job


def changes(job, sample):
    """Changes the job in one way after another."""
    yield "nothing"
    job.crowd = sample.crowd
    yield "a new round"
    job.exclusions = Exclusions(frozenset(sample.crowd.workers[:2]))
    yield "an exclusion"
    job.images[0].tissue = np.indices(sample.image.shape)[1] > 60
    yield "a tissue mask"
    job.images[0].tissue = None
    for target in ("objects", "cells"):
        for method in METHOD_NAMES:
            job.parameters = Parameters(method=method, target=target)
            yield f"{method} on {target}"


def test_corrections_outlive_every_change(sample):
    job = fused_job(sample, slice(None, None, 2))
    work = job.images[0]
    for edit in (
        lambda cells: edits.merge(cells, path((60, 40), (60, 80))),
        lambda cells: edits.delete(cells, np.argwhere(cells)[[3000]]),
        lambda cells: edits.add(cells, path((90, 90), (90, 105), (105, 98)), iter(range(900, 999))),
    ):
        work.cells = patched(work.cells, edit(work.cells))
    work.accepted = {int(work.cells[100:104, 20:24].max())}
    first = collect_corrections(work)
    assert first.erased.any()
    assert len(ids(first.cells)) >= 3
    for change in changes(job, sample):
        cells = fuse(job).cells
        assert work.result.cells is cells, change
        assert np.array_equal(cells * np.isin(cells, list(ids(first.cells))), first.cells), change
        assert not cells[first.erased].any(), change
        assert np.array_equal(collect_corrections(work).erased, first.erased), change
        if work.result.parameters.target == "cells":
            assert_valid(cells)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_corrections_bring_the_workers_scores_nearer_the_truth(sample, method):
    """One worker outlines each cell three pixels off, and so often that the fusion follows."""
    honest = make_sample(shape=(128, 160), workers=1, cheats=0, passes=1).crowd.tasks
    shifted = [
        replace(
            task,
            worker="off",
            name=f"{task.name} {turn}",
            outlines=tuple(replace(each, points=each.points + 3) for each in task.outlines),
        )
        for task in honest
        for turn in range(3)
    ]
    crowd = replace(sample.crowd, tasks=(*honest, *shifted))
    job = fused_job(replace(sample, crowd=crowd), method=method)
    work = job.images[0]

    def lead():
        accuracy = work.result.workers.set_index("worker").accuracy
        return accuracy[honest[0].worker] - accuracy["off"]

    before = lead()
    work.cells = sample.reference.astype(np.int32)
    fuse(job)
    assert lead() > max(before, 0)


@pytest.mark.parametrize(
    ("corrected", "outlines", "settled", "expected"),
    [(3, 100, False, True), (2, 100, False, False), (3, 100, True, False), (3, 0, False, False)],
)
def test_when_corrections_teach(corrected, outlines, settled, expected):
    assert would_teach(corrected, outlines, settled) is expected
