"""Work that the commits 81c1a9d and e31bb82 stored, on simulated tissue with simulated crowds.

The archives stand for what users have, so they are never written again. Each holds the inputs, the
results of one image and of a movie, and a project of that movie with corrections. The later one
also has classes, a volume, a draft, applied results, and a tasks folder less its pictures.
"""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_iastaple import read_crowd
from napari_iastaple.crowdsourcing.folder import open_folder
from napari_iastaple.geometry.runs import decode
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage.run_record import pack_model
from tests.jobs.scenes import contents, iastaple, share_found
from tests.storage.jobs import assert_same

FRAMES = ["movie_t000.tif", "movie_t001.tif"]


later_release = pytest.mark.parametrize("released", ["e31bb82"], indirect=True)


@pytest.fixture(autouse=True, params=["81c1a9d", "e31bb82"])
def released(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"work-{request.param}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_painted_as(task, file):
    """Each outline has exactly the pixels of one label."""
    labels = tifffile.imread(file)
    assert task.painted
    assert len(task.outlines) == len(np.unique(labels[labels > 0]))
    for outline in task.outlines:
        mask, corner = decode(outline.runs)
        pixels = np.argwhere(mask) + corner
        np.testing.assert_array_equal(pixels, np.argwhere(labels == labels[tuple(pixels[0])]))


def assert_maps(result, folder, ending=""):
    for name in ("probability", "mask", "cells", "coverage"):
        stored = tifffile.imread(Path(folder, f"{name}{ending}.tif"))
        np.testing.assert_array_equal(getattr(result, name), stored)


def assert_holds(result, folder):
    assert_maps(result, folder)
    for table, name, column in [
        (result.workers, "workers", "accuracy"),
        (result.tasks, "tasks", "true_membrane"),
        (result.cell_table, "cells", "suspicion"),
        (result.walls, "walls", "probability"),
    ]:
        np.testing.assert_allclose(table[column], pd.read_csv(folder / f"{name}.csv")[column])
    stored = json.loads((folder / "run.json").read_text())["model"]
    learned = {key: value for key, value in stored.items() if value is not None}
    assert learned.items() <= pack_model(result.model).items()


def test_the_results_of_one_image_open_whole():
    project = Project.open("wing-results")
    assert project.crowd.workers == ("painter", "w001", "w003", "w004")
    assert project.exclusions.workers == {"w004"}
    assert project.parameters.learning_sweeps == 6
    assert_painted_as(project.crowd.by(["painter"]).tasks[0], "painter.tif")
    work = project.work
    assert isinstance(work.result.model, PlusModel)
    assert_holds(work.result, Path("wing-results"))
    np.testing.assert_array_equal(work.tissue, tifffile.imread("tissue.tif"))
    np.testing.assert_array_equal(work.reference > 0, tifffile.imread("true.tif") > 0)


@pytest.mark.parametrize("source", ["movie-results", "movie.iastaple"])
def test_a_movie_opens_whole(source):
    project = Project.open(source)
    assert [image.name for image in project.images] == FRAMES
    assert (len(project.crowd.tasks), project.crowd.polygon_count) == (8, 41)
    painted = project.crowd.by(["painter"]).tasks
    frames = tifffile.imread("movie.tif")
    for work, task, pixels in zip(project.job.images, painted, frames, strict=True):
        np.testing.assert_array_equal(work.image.load(), pixels)
        assert work.image.spacing == (0.25, 0.25)
        assert_painted_as(task, f"masks/painter/{work.image.name}")
        assert_holds(work.result, Path("movie-results", Path(work.image.name).stem))


def test_a_project_keeps_its_exclusions_and_corrections_through_saving_and_fusing():
    with ZipFile("movie.iastaple") as archive:
        edited = np.load(archive.open("images/1/cells.npy"))
    project = Project.open("movie.iastaple")
    assert project.exclusions.tasks == {(frame, "w001", "tile-r04-0001") for frame in FRAMES}
    work = project.work
    assert (project.job.current, len(work.accepted), work.queue_position) == (1, 1, 1)
    np.testing.assert_array_equal(work.cells, edited)
    (accepted,), deleted = work.accepted, work.result.cells != edited
    assert deleted.any()

    project.save("again.iastaple")
    assert_same(Project.open("again.iastaple").job, project.job)
    cells = project.fuse().cells
    np.testing.assert_array_equal(cells == accepted, edited == accepted)
    assert not cells[deleted].any()
    assert "w001" not in set(project.workers.worker)


@pytest.mark.parametrize("source", ["wing-results", "movie-results", "movie.iastaple"])
def test_the_commands_export_and_report(source):
    iastaple("export", source, "--out", "exports")
    cells = sum(len(result.cell_table) for result in Project.open(source).results.values())
    assert len(pd.read_csv("exports/measurements.csv")) == cells
    iastaple("report", source)
    assert "painter" in Path("report.html").read_text(encoding="utf-8")


def test_what_was_learned_can_be_applied():
    refusal = iastaple("apply", "movie.iastaple", "wing.tif", "--out", "new", fails=True)
    assert "staple ignores the image" in refusal
    iastaple("apply", "wing-results", "wing.tif", "--out", "new")
    fused = tifffile.imread("wing-results/cells.tif")
    assert share_found(tifffile.imread("new/wing/cells.tif"), fused) > 0.7


def test_the_results_are_replaced_only_on_request():
    before = contents(Path("movie-results"))
    again = ("fuse", "wing.tif", "wing.csv", "--method", "vote", "--out", "movie-results")
    assert "add --overwrite" in iastaple(*again, fails=True)
    assert contents(Path("movie-results")) == before
    iastaple(*again, "--overwrite")
    assert not list(Path("movie-results").glob("movie_t*"))


@later_release
@pytest.mark.parametrize("source", ["slide-results", "slide.iastaple"])
def test_classes_and_their_nuclei_open_whole(source):
    project = Project.open(source)
    result = project.work.result
    assert project.crowd.polygon_count == 3 * 12
    assert_maps(result, "slide-results")
    assert_maps(result.inner["nucleus"], "slide-results", "_nucleus")
    np.testing.assert_array_equal(result.classes, tifffile.imread("slide-results/classes.tif"))
    classes = result.cell_table.set_index("cell")["class"]
    assert list(classes[result.cells[[16, 48], 48]]) == ["tumour", "immune"]
    assert sorted(result.inner["nucleus"].cell_table.parent) == sorted(classes.index)
    iastaple("export", source, "--out", "exports")
    assert len(pd.read_csv("exports/measurements.csv")) == 6


@later_release
def test_corrected_classes_and_nuclei_outlast_a_fusion():
    project = Project.open("slide.iastaple")
    assert project.job.spacing == (0.5, 0.5)
    for result in (project.result, project.fuse(progress=False)):
        assert result.cell_table.set_index("cell")["class"][result.cells[16, 16]] == "immune"
        nuclei = result.inner["nucleus"].cells
        assert list(nuclei[48, [16, 48, 80]] > 0) == [True, True, False]


@later_release
@pytest.mark.parametrize("source", ["volume-results", "volume.iastaple"])
def test_a_volume_opens_whole(source):
    project = Project.open(source)
    np.testing.assert_array_equal(project.work.image.load(), tifffile.imread("volume.tif"))
    assert project.work.image.spacing == (2, 0.5, 0.5)
    assert project.crowd.workers == ("ann", "bob", "cy")
    for task in project.crowd.tasks:
        assert_painted_as(task, f"volume-masks/{task.worker}.tif")
    assert_maps(project.result, "volume-results")


@later_release
def test_a_draft_opens_whole():
    (draft,) = Project.open("draft.iastaple").crowd.drafts
    assert_painted_as(draft, "true.tif")


@later_release
def test_applied_results_open_whole_with_their_model():
    project = Project.open("applied-results")
    assert project.job.learned.segments_images
    assert list(project.results) == FRAMES
    for name, result in project.results.items():
        assert_maps(result, Path("applied-results", Path(name).stem))


@later_release
def test_a_tasks_folder_opens_whole_and_goes_on():
    job, before = open_folder("job"), read_crowd("job/crowd.csv")
    ledger, rules = job.ledgers[0], job.ledgers[0].rules
    assert (job.setup.images[0].name, job.setup.url) == ("wing.tif", "https://example.org/wing/")
    np.testing.assert_array_equal(job.open_image().load(), tifffile.imread("wing.tif"))
    np.testing.assert_array_equal(ledger.tissue, tifffile.imread("tissue.tif") > 0)
    assert (rules.tile_size, rules.passes, rules.price) == (48, 2, 0.4)
    assert [[len(r.shown) for r in each.requests] for each in ledger.rounds] == [[0] * 6, [1] * 5]
    assert (len(ledger.earlier), len(ledger.answers), len(ledger.waiting)) == (3, 7, 4)
    in_table = {task.key: task for task in before.tasks}
    for task in ledger.crowd.tasks:
        for kept, listed in zip(task.outlines, in_table[task.key].outlines, strict=True):
            assert kept.points == pytest.approx(listed.points, abs=0.01)
    assert "round-03" in iastaple("tasks", "next", "job", "--skip-unanswered")
    assert read_crowd("job/crowd.csv").polygon_count == before.polygon_count
