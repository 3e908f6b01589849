"""A program's predictions that lie among the workers' outlines, by each way in."""

import json
from dataclasses import replace

import numpy as np
import pytest

import napari_iastaple as ia
from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.project import pipeline
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.storage.job_files import JobFiles
from napari_iastaple.project.storage.results import writing_results
from napari_iastaple.reports.report import write_report
from tests.jobs.scenes import iastaple, save_image


def squares(*lefts):
    corners = np.array([[0, 20], [12, 20], [12, 32], [0, 32]], float)
    return tuple(Outline(corners + np.array([left, 0])) for left in lefts)


@pytest.fixture
def job(tmp_path):
    """An image, and a folder with two workers' outlines and three predictions in one table."""
    pixels = np.zeros((64, 96), np.uint8)
    for left in (10, 40, 70):
        pixels[20:32, left : left + 12] = 200
    tasks = tuple(Task(worker, "1", squares(10, 40)) for worker in ("ann", "bob"))
    (folder := tmp_path / "outlines").mkdir()
    write_crowd(Crowd(tasks, drafts=(Task("net", "1", squares(11, 41, 70)),)), folder / "all.csv")
    return save_image(tmp_path / "wing.tif", pixels), folder


def test_the_command_takes_them_for_the_draft_as_python_does(job, tmp_path):
    said = iastaple("fuse", *job, "--target=objects", "--out", tmp_path / "out")
    assert "Draft: 3 outlines" in said
    opened = ia.Project.open(tmp_path / "out")
    assert opened.crowd.draft.polygon_count == 3
    direct = ia.fuse(*job, target="objects", progress=False)
    assert np.array_equal(opened.result.cells, direct.cells)
    assert list(opened.result.cell_table.support) == list(direct.cell_table.support)


def test_a_method_without_drafts_leaves_them_out_and_says_so(job, tmp_path):
    said = iastaple("fuse", *job, "--method=vote", "--target=objects", "--out", tmp_path / "out")
    assert "predictions among the annotations were left out" in said
    project = ia.Project(*job, method="vote", target="objects")
    project.save(tmp_path / "wing.iastaple")
    project = ia.Project.open(tmp_path / "wing.iastaple")
    result = project.fuse(progress=False)
    assert len(result.cell_table) == 2
    assert "were left out" in " ".join(result.messages)
    write_report(project.job, tmp_path / "report.html")
    assert "given as a draft" not in (tmp_path / "report.html").read_text("utf-8")
    project.set_draft(result.cells)
    with pytest.raises(OptionError, match="cannot start from a draft"):
        project.fuse(progress=False)


def test_a_file_of_predictions_alone_is_recorded_too(job, tmp_path):
    folder = job[1]
    write_crowd(Crowd((Task("ann", "1", squares(10, 40)),)), folder / "all.csv")
    machine = Crowd(drafts=(Task("net", "1", squares(70)),))
    write_crowd(machine, folder / "net.csv")
    iastaple("fuse", *job, "--method=vote", "--target=objects", "--out", tmp_path / "out")
    write_crowd(Crowd(drafts=(Task("net", "1", squares(71)),)), folder / "net.csv")
    with pytest.raises(InputError, match="has changed"):
        ia.Project.open(tmp_path / "out")


def test_results_that_were_made_without_them_open_without_them(job, tmp_path):
    files, out = JobFiles(job[0], [job[1]], keeps_predictions=False), tmp_path / "out"
    settings = ia.Parameters(method="vote", target="objects")
    plan = plan_job(replace(files.job(), parameters=settings))
    with writing_results(out, files, plan) as folder:
        folder.finish(*pipeline.run(plan, folder))
    record = json.loads((out / "run.json").read_text())
    del record["keeps_predictions"]
    (out / "run.json").write_text(json.dumps(record))
    opened = ia.Project.open(out)
    assert (opened.crowd.workers, opened.crowd.drafts) == (("ann", "bob"), ())
