"""A folder for each sample, with the image and its annotations inside."""

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from napari_iastaple import Project, read_crowd
from napari_iastaple.cli.main import main


def write_samples(root, image="image.tif", mask="masks/{worker}.tif"):
    """Sample s1 has one object, and s2 has two and another size."""
    for number in (1, 2):
        truth, folder = np.zeros((40, 40 * number), np.uint8), root / f"s{number}"
        truth[10:25, 10:25] = truth[10:25, 50:65] = 1
        files = {mask.format(worker=w, sample=folder.name): truth for w in ("ann", "bob")}
        files |= dict.fromkeys(("reference.tif", "tissue.tif", "results/cells.tif"), truth)
        files[image.format(sample=folder.name)] = np.random.default_rng(0).normal(9.0 * truth)
        for name, pixels in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(folder / name, pixels)
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("image.tif", "masks/{worker}.tif"),
        ("dapi.tif", "{worker}.tif"),
        ("{sample}.tif", "{sample}_{worker}.tif"),
        ("images/dapi.tif", "{worker}/dapi.tif"),
    ],
)
def test_samples_open_with_their_workers(tmp_path, image, mask):
    project = Project(write_samples(tmp_path, image, mask))
    assert [each.name for each in project.images] == ["s1.tif", "s2.tif"]
    found = [(task.image, task.worker, len(task.outlines)) for task in project.crowd.tasks]
    assert sorted(found) == [(f"s{n}.tif", w, n) for n in (1, 2) for w in ("ann", "bob")]
    assert sum("no worker's" in note.reason for note in project.crowd.notes) == 6


def test_the_commands_take_samples_and_the_options_come_back(tmp_path):
    root = write_samples(tmp_path)
    for command in (["agreement"], ["fuse", "--method", "vote", "--ignore", "7"]):
        done = CliRunner().invoke(main, [*command, str(root), "--out", str(root / command[0])])
        assert done.exit_code == 0, done.output
    project = Project.open(root / "fuse")
    assert [len(each.cell_table) for each in project.results.values()] == [1, 2]
    assert (project.crowd.workers, project.reading_options.ignore) == (("ann", "bob"), (7,))


def test_one_samples_folder_opens_by_itself(tmp_path):
    sample = write_samples(tmp_path) / "s2"
    command = ["fuse", str(sample), "--method", "vote", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(main, command)
    assert done.exit_code == 0, done.output
    for project in (Project(sample), Project.open(tmp_path / "out")):
        assert [each.name for each in project.images] == ["image.tif"]
        assert project.crowd.workers == ("ann", "bob")


def test_samples_name_their_images_where_none_are_given(tmp_path):
    crowd = read_crowd(sorted(write_samples(tmp_path).glob("*/masks")))
    assert (crowd.workers, crowd.images) == (("ann", "bob"), ("s1", "s2"))
