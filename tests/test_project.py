"""A project's events and checks, and that the same work gives the same cells."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tifffile
from psygnal import Signal

import napari_iastaple as ia
from napari_iastaple.editing.edits import merge_cells
from napari_iastaple.geometry.runs import moved_outline
from napari_iastaple.project import plan
from napari_iastaple.project.plan import plan_job
from napari_iastaple.simulate.sample import make_sample

QUICK = {"learning_sweeps": 6, "averaging_sweeps": 4}
EVERYWHERE = np.s_[0:128, 0:160]
each_method = pytest.mark.parametrize("method", ["iastaple-plus", "iastaple", "staple"])


@cache
def sample(seed=0):
    return make_sample(seed, shape=(128, 160), workers=6)


def busiest():
    workers = [task.worker for task in sample().crowd.tasks]
    return max(sorted(set(workers)), key=workers.count)


def fused(crowd=None, **options):
    project = ia.Project(sample().image, crowd or sample().crowd, **QUICK, **options)
    project.fuse(progress=False)
    return project


def reopened(project, folder):
    project.save(folder / "work.iastaple")
    return ia.Project.open(folder / "work.iastaple")


def correct(project):
    """Merge the two cells with the longest wall, and return the merged cell's pixels."""
    pair = project.result.walls.nlargest(1, "length")[["a", "b"]].iloc[0].tolist()
    editor = project.editor()
    editor.apply(merge_cells(editor.cells, EVERYWHERE, pair))
    return np.isin(editor.cells, pair)


def assert_same_but_for_ids(first, second):
    """A cell keeps its id from one fusion to the next, so only the ids depend on the past."""
    pairs = np.unique([first.cells.ravel(), second.cells.ravel()], axis=1)
    assert pairs.shape[1] == len(np.unique(first.cells)) == len(np.unique(second.cells))
    np.testing.assert_array_equal(first.cells == 0, second.cells == 0)
    np.testing.assert_array_equal(first.probability, second.probability)


def assert_same(first, second):
    np.testing.assert_array_equal(first.cells, second.cells)
    np.testing.assert_array_equal(first.probability, second.probability)


@each_method
def test_fusing_again_and_reopening_give_the_cells_of_a_fresh_project(method, tmp_path):
    project = fused(method=method)
    before = project.result
    project.exclude(busiest())
    result = project.fuse(progress=False)
    assert not np.array_equal(result.probability, before.probability)
    assert_same_but_for_ids(result, fused(method=method, exclude=busiest()).result)
    assert_same(result, reopened(project, tmp_path).fuse(progress=False))
    assert_same(result, project.fuse(progress=False))
    project.include(busiest())
    assert_same_but_for_ids(before, project.fuse(progress=False))


@each_method
def test_an_excluded_workers_outlines_have_no_say(method):
    tasks = [
        replace(task, outlines=tuple(moved_outline(o, (1, 1), (3, 2)) for o in task.outlines))
        if task.worker == busiest()
        else task
        for task in sample().crowd.tasks
    ]
    projects = fused(method=method), fused(ia.Crowd(tuple(tasks)), method=method)
    assert not np.array_equal(*(project.result.probability for project in projects))
    for project in projects:
        project.exclude(busiest())
    assert_same_but_for_ids(*(project.fuse(progress=False) for project in projects))


@each_method
def test_a_corrected_project_fuses_alike_open_and_reopened(method, tmp_path):
    project = fused(method=method)
    merged = correct(project)
    project.exclude(busiest())
    unfused = reopened(project, tmp_path)
    assert unfused.outdated
    result = project.fuse(progress=False)
    np.testing.assert_array_equal(result.cells == result.cells[merged][0], merged)
    assert_same(result, unfused.fuse(progress=False))
    assert_same(result, reopened(project, tmp_path).fuse(progress=False))
    assert_same(result, project.fuse(progress=False))


@pytest.mark.parametrize("method", ["iastaple-plus", "vote"])
def test_excluding_a_task_touches_that_images_task_alone(method, tmp_path):
    images = dict.fromkeys(["left", "right"], sample().image)
    project = ia.Project(images, dict.fromkeys(images, sample().crowd), method=method, **QUICK)
    project.fuse(progress=False)
    tasks = project.result.tasks
    keys = list(zip(tasks.worker, tasks.task, strict=True))
    project.exclude_task(*keys[0], image="right")
    project.fuse(progress=False)
    again = reopened(project, tmp_path)
    again.fuse(progress=False)
    for name, expected in ("left", keys), ("right", keys[1:]):
        tasks = project.results[name].tasks
        assert list(zip(tasks.worker, tasks.task, strict=True)) == expected
        assert_same(project.results[name], again.results[name])


def listen(project):
    heard = []
    for name, value in vars(ia.Project).items():
        if isinstance(value, Signal):
            getattr(project, name).connect(lambda *_, name=name: heard.append(name))
    return heard


CHANGES = {
    "crowd_changed": lambda project: project.set_crowd([sample().reference]),
    "exclusions_changed": lambda project: project.exclude(busiest()),
    "parameters_changed": lambda project: project.set_parameters(seed=3),
    "tissue_changed": lambda project: project.set_tissue(sample().reference > 3),
    "reference_changed": lambda project: project.set_reference(sample().reference),
    "result_changed": lambda project: project.fuse(progress=False),
    "cells_edited": correct,
}


@pytest.mark.parametrize("event", CHANGES)
def test_each_change_is_announced_once(event, tmp_path):
    project = reopened(fused(method="vote"), tmp_path)
    assert not project.unsaved
    heard = listen(project)
    CHANGES[event](project)
    assert heard == [event, "modified"]
    assert project.unsaved
    assert project.outdated == (event in list(CHANGES)[:4])
    project.fuse(progress=False)
    assert not project.outdated


def test_what_changes_nothing_is_not_announced():
    project = ia.Project([sample().image] * 2, {"image_0": sample().crowd}, exclude=busiest())
    heard = listen(project)
    project.exclude([busiest()])
    project.set_parameters(seed=0)
    project.set_current("image_0")
    assert heard == []
    project.set_current(1)
    assert heard == ["image_changed"]
    assert not project.unsaved


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda project: project.exclude(busiest(), "w99"), "no worker 'w99'"),
        (lambda project: project.include("w99"), "no worker 'w99'"),
        (lambda project: project.exclude_task(busiest(), "none"), "no task 'none'"),
        (lambda project: project.set_current(1), "no image 1"),
        (lambda project: project.set_crowd(None), "not None"),
        (lambda project: project.set_parameters(sead=1), "no setting 'sead'"),
        (lambda project: project.set_parameters(seed=-1), "Seed"),
        (lambda project: project.set_tissue({0: np.ones((3, 4))}), "4 × 3 px"),
        (lambda project: project.set_tissue({2: sample().reference}), "no image 2"),
        (lambda project: project.set_reference(np.ones((3, 4))), "reference is 4 × 3"),
        (lambda project: project.set_reference(sample().reference, [[1]]), "region is 1 × 1"),
        (lambda project: project.save(None), "path"),
        (lambda project: project.save("."), "is a folder"),
        (lambda project: project.export("out", "gif"), "no export 'gif'"),
        (lambda project: project.export("out", pixel_size=0), "pixel size"),
    ],
)
def test_a_refused_change_changes_nothing(change, cause):
    project = ia.Project(sample().image, sample().crowd)
    heard = listen(project)
    with pytest.raises(ia.InputError, match=cause):
        change(project)
    assert not heard
    assert not project.outdated
    assert project.work.reference is None


def test_there_is_no_result_before_a_fusion():
    project = ia.Project(sample().image, sample().crowd)
    assert project.results == {}
    for name in "result", "workers":
        with pytest.raises(ia.NotFusedError):
            getattr(project, name)
    with pytest.raises(ia.InputError, match="image"):
        ia.Project().fuse()


def test_a_damaged_image_stops_neither_fusing_nor_saving_and_is_named(tmp_path):
    (tmp_path / "a.tif").write_text("damaged")
    tifffile.imwrite(tmp_path / "b.tif", sample().image)
    project = ia.Project(tmp_path, {"b.tif": sample().crowd}, method="vote")
    assert any("a.tif" in message for message in project.fuse(progress=False).messages)
    with pytest.warns(UserWarning, match="lacks the pixels of a.tif"):
        assert project.save(tmp_path / "work.iastaple") == ["a.tif"]
    assert list(ia.Project.open(tmp_path / "work.iastaple").results) == ["b.tif"]


def test_the_outlines_are_placed_again_only_after_a_change_that_bears_on_it(monkeypatch):
    project, planned = fused(method="vote"), []
    monkeypatch.setattr(plan, "plan_job", lambda job: planned.append(job) or plan_job(job))
    cell = int(project.result.cell_table.cell.iloc[0])
    project.editor().delete(cell)
    assert cell not in project.fuse(progress=False).cells
    assert not planned
    changes = [
        lambda: project.exclude(busiest()),
        lambda: project.set_parameters(method="iastaple-plus"),
        lambda: project.set_crowd(sample(1).crowd),
        lambda: project.add_images(sample(2).image),
    ]
    for count, change in enumerate(changes, 1):
        change()
        project.fuse(progress=False)
        assert len(planned) == count
