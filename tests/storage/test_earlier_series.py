"""What the commit e31bb82 stored from an OME-TIFF of two series, which it read as one stack.

The archive stands for what users have, so it is never written again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_iastaple.crowdsourcing.folder import open_folder
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage.saved_results import open_work
from tests.io import test_picture_formats as formats
from tests.jobs.scenes import iastaple


@pytest.fixture
def planes(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("series-e31bb82.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return np.stack([tifffile.imread("plate.ome.tif", series=at) for at in range(2)])


@pytest.mark.parametrize(("stored", "tasks"), [("TYX", 6), ("ZYX", 3), ("movie.iastaple", 6)])
def test_the_pixels_the_crowd_and_the_cells_come_back(planes, stored, tasks):
    job = open_work(stored)
    np.testing.assert_array_equal(np.squeeze([work.image.load() for work in job.images]), planes)
    assert (sorted(job.crowd.workers), len(job.crowd.tasks)) == (["ann", "bob", "cy"], tasks)
    cells = np.squeeze([work.cells for work in job.images])
    np.testing.assert_array_equal(cells > 0, planes >= 100)
    Project.open(stored).save("again.iastaple")


def test_the_results_are_exported_and_reported(planes):
    iastaple("export", "TYX", "--out", "exports")
    iastaple("report", "TYX")


def test_a_tasks_folder_keeps_its_image(planes):
    job = open_folder(Path("tasks"))
    np.testing.assert_array_equal(job.open_image().load(), np.moveaxis(planes, 0, -1))
    assert len(job.requests) == 1


def test_results_open_even_if_their_image_is_not_found_in_its_file(planes):
    record = Path("ZYX/run.json")
    record.write_text(record.read_text().replace('"ZYX"', '"TCZYX"'))
    project = Project.open("ZYX")
    np.testing.assert_array_equal(project.result.cells, tifffile.imread("ZYX/cells.tif"))
    assert "open without their images" in project.result.messages[0]
    assert "do not fit" in project.result.messages[0]
    iastaple("export", "ZYX", "--out", "exports")
    assert "without their images" in str(iastaple("report", "ZYX", fails=True))


def test_the_tiles_of_a_lif_scan_are_joined_as_frames(tmp_path):
    pytest.importorskip("liffile")
    path = formats.write_lif(tmp_path / "a.lif", [formats.MOVIE])
    time = 'DimID="4" NumberOfElements="3" Origin="0" Length="1" Unit="m"'
    tiles = 'DimID="10" NumberOfElements="3" Origin="0" Length="1" Unit=""'
    path.write_bytes(path.read_bytes().replace(time.encode("utf-16-le"), tiles.encode("utf-16-le")))
    images = open_images(path, axes="TCYX", joined=True)
    assert [Path(each.name).stem for each in images] == ["a_t000", "a_t001", "a_t002"]
    assert np.array_equal([each.load() for each in images], np.moveaxis(formats.MOVIE, 1, -1))
