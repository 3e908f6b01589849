"""One filter for the cells at the edge and for specks, wherever cells are counted or written."""

import json
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile
from click.testing import CliRunner

from napari_iastaple.cli.main import main
from napari_iastaple.editing.queue import review_progress
from napari_iastaple.errors import InputError
from napari_iastaple.model.job import Job
from napari_iastaple.project.project import Project
from napari_iastaple.reports.report import write_report
from tests.editing.scenes import grid, ids, result_of, work_on

CUT, SPECK, KEPT = 1, 2, {3, 4}
LABELS = np.zeros((60, 90), np.int32)
LABELS[:12, 70:82], LABELS[30:33, 70:73], LABELS[10:20, 10:20], LABELS[30:50, 30:50] = 1, 2, 3, 4


@pytest.fixture
def project():
    work = work_on(LABELS, "objects")
    work.result = replace(work.result, count_interval=(3, 7))
    project = Project.from_job(Job([work]))
    project.set_cell_filter(edge=True, min_pixels=100)
    return project


def test_the_table_the_queue_and_the_exports_hold_the_same_cells(project, tmp_path):
    project.export(tmp_path, ["labels", "rois", "geojson", "table", "counts"])
    assert set(project.measurements().cell) == set(project.editor().queue.cells) == KEPT
    assert review_progress(project.work, project.job.cell_filter).cells == 2
    assert ids(tifffile.imread(tmp_path / "labels.tif")) == KEPT
    assert set(pd.read_csv(tmp_path / "measurements.csv").cell) == KEPT
    assert len(json.loads((tmp_path / "cells.geojson").read_text())["features"]) == 2
    with ZipFile(tmp_path / "RoiSet.zip") as rois:
        assert rois.namelist() == ["cell-3.roi", "cell-4.roi"]
    counts = (tmp_path / "cell_counts.csv").read_text("utf-8-sig").splitlines()
    assert counts == ["image,cells,cells_low,cells_high,left_out", "scene,2,1,5,2"]


def test_it_is_saved_and_loses_no_work_when_switched_off(project, tmp_path):
    project.editor().accept(CUT)
    assert len(project.editor().queue) == 2
    project.save(tmp_path / "a.iastaple")
    for each in project, Project.open(tmp_path / "a.iastaple"):
        assert set(each.measurements().cell) == KEPT
        each.set_cell_filter(edge=False)
        assert each.measurements().set_index("cell").reviewed.to_dict() == {1: 1, 3: 0, 4: 0}
        assert len(each.editor().queue) == 3
        assert each.unsaved


def test_a_count_keeps_an_interval_after_corrections(project, tmp_path):
    project.set_cell_filter(edge=False, min_pixels=0)
    project.editor().delete(CUT, SPECK)
    (file,) = project.export(tmp_path, "counts")
    assert pd.read_csv(file).iloc[0].tolist() == ["scene", 2, 2, 7, 0]


def test_kept_cells_are_measured_as_before():
    project = Project.from_job(Job([work_on(grid()[3:-3, 3:-3])]))
    before = project.measurements().set_index("cell")
    project.set_cell_filter(edge=True)
    pd.testing.assert_frame_equal(project.measurements().set_index("cell"), before.loc[[6, 7]])


def test_what_is_left_out_is_not_taught_as_background(project, tmp_path):
    project.export(tmp_path, ["training", "coco", "yolo"], on_note=lambda note: None)
    gone = np.isin(LABELS, [CUT, SPECK])
    masks = tifffile.imread(tmp_path / "training/stardist/masks/scene.tif")
    np.testing.assert_array_equal(masks, np.where(gone, -1, LABELS))
    crops = pd.read_csv(tmp_path / "training/pairs.csv").query("trainer == 'cellpose'")
    assert len(crops)
    for crop in crops.itertuples():
        assert not gone[crop.y : crop.y + crop.height, crop.x : crop.x + crop.width].any()
    for folder in "coco/images", "yolo/images/train":
        with PIL.Image.open(tmp_path / folder / "scene.png") as picture:
            assert (np.asarray(picture)[gone] == 114).all()
    assert len(json.loads((tmp_path / "coco/annotations.json").read_text())["annotations"]) == 2


def test_a_nucleus_goes_with_its_cell_and_is_no_speck(project, tmp_path):
    nuclei = np.zeros_like(LABELS)
    nuclei[4:7, 74:77], nuclei[14:17, 14:17] = 1, 2
    inner = {"nucleus": result_of(nuclei, "objects", parent=[CUT, 3])}
    project.work.result = replace(project.work.result, inner=inner)
    project.export(tmp_path, "labels")
    assert ids(tifffile.imread(tmp_path / "labels_nucleus.tif")) == {2}


@pytest.mark.parametrize(
    ("source", "options", "kept"),
    [
        ("a.iastaple", "", KEPT),
        ("a.iastaple", "--keep-edge", KEPT | {CUT}),
        ("a.iastaple", "--min-pixels 0", KEPT | {SPECK}),
        ("a.tif", "--leave-out-edge --min-pixels 101", {4}),
    ],
)
def test_the_command_follows_the_project_or_its_options(project, tmp_path, source, options, kept):
    project.save(tmp_path / "a.iastaple")
    tifffile.imwrite(tmp_path / "a.tif", LABELS)
    line = ["export", str(tmp_path / source), "--out", str(tmp_path / "out"), *options.split()]
    done = CliRunner().invoke(main, [*line, "--format", "labels", "--format", "counts"])
    assert done.exit_code == 0, done.output
    assert ids(tifffile.imread(tmp_path / "out/labels.tif")) == kept
    assert pd.read_csv(tmp_path / "out/cell_counts.csv").cells.tolist() == [len(kept)]


def test_the_report_states_it(tmp_path):
    project = Project(LABELS * 50, {"a": LABELS, "b": LABELS}, method="vote", target="objects")
    project.fuse(progress=False)
    project.set_cell_filter(edge=True, min_pixels=100)
    assert not project.outdated
    write_report(project.job, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<p>2 objects from" in page
    assert "edge or under 100 pixels are left out" in page


@pytest.mark.parametrize("wrong", [{"edge": "no"}, {"min_pixels": -1}, {"min_pixels": 2.5}])
def test_a_bad_filter_is_refused(project, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        project.set_cell_filter(**wrong)
