"""When a result has too little to go on, and where one more outline would help."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner

from napari_iastaple import Project
from napari_iastaple.cli.main import main
from napari_iastaple.editing.drawing import next_place, own_outlines, with_own_outlines
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import Job
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.reports.report import write_report
from tests.editing.scenes import grid, result_of, work_on


def square(x, y):
    return Outline(np.array([[x, y], [x + 9, y], [x + 9, y + 9], [x, y + 9]], float))


SQUARES = square(5, 5), square(30, 8), square(12, 40)
BLANK = np.zeros((64, 64), np.uint8)


def taught_by(outlines):
    work = work_on(grid(), support="image")
    sizes = {"membrane_width": 1, "cell_width": 12, "shading_scale": 20}
    model = PlusModel(**sizes, network=np.ones(1), outlines_seen=outlines)
    work.result = replace(work.result, model=model, coverage=np.zeros_like(work.result.coverage))
    return Job([work]), work


def test_outlines_and_reviewed_cells_add_up_to_enough():
    job, work = taught_by(7)
    assert "3 more cells" in shortfall(job, work).advice
    work.accepted = {1, 2}
    assert "1 more cell." in shortfall(job, work).advice
    work.accepted = {1, 2, 3}
    assert shortfall(job, work) is None


def test_an_unlike_image_falls_short_until_all_of_it_is_reviewed():
    job, work = taught_by(500)
    assert shortfall(job, work) is None
    work.result, work.accepted = replace(work.result, unlike="it is blurred"), set(range(1, 12))
    assert "Unlike" in shortfall(job, work).reason
    work.accepted.add(12)
    assert shortfall(job, work) is None


def test_only_the_tissue_has_to_be_annotated():
    work = work_on(grid())
    work.result.coverage[:, 12:] = 0
    assert shortfall(Job([work]), work)
    work.tissue = work.result.coverage > 0
    assert shortfall(Job([work]), work) is None


@pytest.mark.parametrize(
    ("workers", "complete", "enough"),
    [("a", None, False), ("a", True, True), ("abc", None, True), ("abc", False, False)],
)
def test_a_blank_between_objects_needs_somebody_to_vouch_for_it(workers, complete, enough):
    crowd = Crowd(tuple(Task(worker, "1", SQUARES) for worker in workers))
    project = Project(BLANK, crowd, method="vote", target="objects", complete=complete)
    project.fuse(progress=False)
    assert (shortfall(project.job, project.work) is None) == enough


@pytest.mark.parametrize("images", [1, 2])
def test_the_command_says_so_too(tmp_path, images):
    (folder := tmp_path / "images").mkdir()
    names = [f"{index}.tif" for index in range(images)]
    for name in names:
        tifffile.imwrite(folder / name, BLANK)
    write_crowd(Crowd(tuple(Task("a", n, SQUARES, image=n) for n in names)), tmp_path / "crowd.csv")
    fuse = ["fuse", str(folder), str(tmp_path / "crowd.csv"), "--method=vote", "--target=objects"]
    said = CliRunner().invoke(main, [*fuse, f"--out={tmp_path / 'few'}"]).output
    assert "Not to be relied on yet" in said
    assert "Outline more objects" in said
    if images > 1:
        assert pd.read_csv(tmp_path / "few" / "images.csv").shortfall.notna().all()
    run = CliRunner().invoke(main, [*fuse, "--complete", f"--out={tmp_path / 'all'}"])
    assert run.exit_code == 0
    assert "relied" not in run.output


def test_the_next_place_is_suspect_whole_and_far_from_what_is_known():
    cells = np.zeros((20, 200), np.int32)
    for cell, left in enumerate([5, 20, 100, 150, 190], 1):
        cells[5:15, left : left + 10] = cell
    support = ["workers", *["image"] * 4]
    result = result_of(cells, "objects", suspicion=[0.9, 0.6, 0.5, 0.1, 0.9], support=support)
    assert (first := next_place(result)).tolist() == [105, 10]
    assert next_place(result, [first]).tolist() == [25, 10]
    assert next_place(result_of(cells, "objects")) is None


def test_own_outlines_stay_with_their_image_through_renaming_and_saving(tmp_path):
    project = Project({"first": BLANK})
    project.set_crowd(with_own_outlines(project.job, SQUARES[:2]))
    project.rename_worker("me", "Ann")
    project.add_images({"second": BLANK})
    project.set_current(1)
    assert own_outlines(project.job) == ()
    project.set_crowd(with_own_outlines(project.job, SQUARES[2:]))
    project.save(tmp_path / "work.iastaple")
    opened = Project.open(tmp_path / "work.iastaple")
    assert opened.crowd.workers == ("Ann",)
    assert [task.complete for task in opened.crowd.tasks] == [False, False]
    for image, expected in enumerate([SQUARES[:2], SQUARES[2:]]):
        opened.set_current(image)
        drawn = [each.points.tolist() for each in own_outlines(opened.job)]
        assert drawn == [each.points.tolist() for each in expected]


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_the_report_says_so_too(tmp_path, names):
    crowd = Crowd(tuple(Task("ann", name, SQUARES, image=name) for name in names))
    project = Project(dict.fromkeys(names, BLANK), crowd, method="vote", target="objects")
    for complete in (None, True):
        project.set_parameters(complete=complete)
        project.fuse(progress=False)
        write_report(project.job, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert page.count("Outline more objects") == (0 if complete else len(names))
        assert ("Not to be relied on yet" in page) != bool(complete)


def test_all_images_of_a_job_ask_for_the_same():
    works = [taught_by(outlines)[1] for outlines in (3, 1)]
    for work in works:
        work.result = replace(work.result, tasks=pd.DataFrame({"worker": ["a"], "task": ["1"]}))
    job = Job(works, Crowd((Task("a", "1", SQUARES), Task("a", "2", SQUARES[:1]))))
    assert all("6 more cells" in shortfall(job, work).advice for work in works)
