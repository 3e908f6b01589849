import errno
import hashlib
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_iastaple import fuse, read_crowd
from napari_iastaple.errors import InputError
from napari_iastaple.model.parameters import METHOD_NAMES
from napari_iastaple.project.storage.saved_results import load_job
from tests.jobs.scenes import QUICK, contents, iastaple, one_image, results, sample, share_found

STAPLE = ("--method", "staple")


@pytest.fixture
def job(tmp_path):
    return ("fuse", *one_image(tmp_path), "--out", tmp_path / "out")


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_the_files_hold_what_the_function_returns(job, tmp_path, method):
    printed = iastaple(*job, "--method", method, "--seed", "3", *QUICK)
    settings = {"method": method, "seed": 3, "learning_sweeps": 6, "averaging_sweeps": 4}
    result, out = fuse(job[1], read_crowd(job[2]), **settings), tmp_path / "out"

    probability = tifffile.imread(out / "probability.tif")
    assert probability.dtype == np.float32
    np.testing.assert_array_equal(probability, result.probability)
    np.testing.assert_array_equal(tifffile.imread(out / "mask.tif"), result.mask.astype(int))
    np.testing.assert_array_equal(tifffile.imread(out / "cells.tif"), result.cells)
    workers, cells = pd.read_csv(out / "workers.csv"), pd.read_csv(out / "cells.csv")
    assert {"worker", "rank", "accuracy", "sensitivity", "specificity"} <= set(workers)
    assert list(workers.worker) == list(result.workers.worker)
    assert {"cell", "area", "suspicion"} <= set(cells)
    assert list(cells.pixels) == list(np.bincount(result.cells.ravel())[cells.cell])
    assert f"Read {len(workers)} workers" in printed
    assert f"Membrane width: {result.model.membrane_width:.1f} px (estimated)" in printed


def test_the_record_names_the_inputs_and_the_settings(job, tmp_path):
    printed = iastaple(*job, *STAPLE, "--seed", "7", "--membrane-width", "4")
    record = json.loads((tmp_path / "out" / "run.json").read_text())
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in job[1:3]]
    assert [entry["sha256"] for entry in record["inputs"]] == hashes
    assert (record["seed"], record["parameters"]["method"]) == (7, "staple")
    assert record["model"]["membrane_width"] == 4
    assert record["version"]
    assert record["timings"]
    assert "Membrane width: 4.0 px (given)" in printed


def test_an_excluded_worker_is_left_out(job, tmp_path):
    first, second, *rest = sample().crowd.workers
    iastaple(*job, *STAPLE, "--exclude", first, "--exclude", second)
    assert sorted(pd.read_csv(tmp_path / "out" / "workers.csv").worker) == rest


def test_a_reference_scores_the_result_and_the_workers(job, tmp_path):
    tifffile.imwrite(tmp_path / "true.tif", sample().reference)
    printed = iastaple(*job, *STAPLE, "--reference", tmp_path / "true.tif")
    workers = pd.read_csv(tmp_path / "out" / "workers.csv")
    assert sorted(workers.true_rank) == list(range(1, len(workers) + 1))
    scores = json.loads((tmp_path / "out" / "run.json").read_text())["scores"]
    assert scores["rank_difference"] == (workers["rank"] - workers.true_rank).abs().mean()
    assert "Sparse Jaccard" in printed


def test_no_cell_lies_outside_the_tissue(job, tmp_path):
    tissue = np.zeros(sample().image.shape, np.uint8)
    tissue[:, :80] = 255
    tifffile.imwrite(tmp_path / "tissue.tif", tissue)
    iastaple(*job, *QUICK, "--tissue", tmp_path / "tissue.tif")
    cells = tifffile.imread(tmp_path / "out" / "cells.tif")
    assert not cells[:, 80:].any()
    assert share_found(cells[:, :78], sample().reference[:, :78]) > 0.6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--exclude", "nobody"], "no worker 'nobody'"),
        ([word for name in sample().crowd.workers for word in ("--exclude", name)], "excluded"),
        (["--membrane-width", "-1"], "Membrane width must be"),
        (["--learning-sweeps", "0"], "Learning sweeps must be"),
        (["--reference", "small.tif"], "small.tif is 5 × 4 px"),
        (["--tissue", "absent.tif"], "absent.tif does not exist"),
        (["--region", "small.tif"], "needs --reference"),
        (["--channel", "2"], "hannel"),
        (["--out", "small.tif/deeper"], "small.tif is a file"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(job, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("small.tif", np.ones((4, 5), np.uint8))
    assert cause in iastaple(*job, *options, fails=True)
    assert not (tmp_path / "out").exists()


def test_results_are_replaced_only_on_request_and_other_files_stay(job, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    tifffile.imwrite(tmp_path / "true.tif", sample().reference)
    iastaple(*job, *STAPLE, "--reference", tmp_path / "true.tif")
    before = contents(out)
    assert "--overwrite" in iastaple(*job, "--method", "vote", fails=True)
    assert contents(out) == before

    iastaple(*job, "--method", "vote", "--overwrite")
    iastaple(*job, "--method", "vote", "--out", tmp_path / "fresh")
    assert results(out) == results(tmp_path / "fresh") | {"notes.txt": b"mine"}


def test_an_input_is_never_replaced(job, tmp_path):
    iastaple(*job, *STAPLE)
    before = contents(tmp_path / "out")
    again = (*job, "--overwrite", "--reference", tmp_path / "out" / "cells.tif")
    assert "would replace the input" in iastaple(*again, fails=True)
    assert contents(tmp_path / "out") == before


def test_results_inside_the_annotation_folder_are_not_read_as_workers(job, tmp_path):
    arguments = ("fuse", job[1], tmp_path, "--out", tmp_path / "out", *STAPLE)
    iastaple(*arguments)
    before = results(tmp_path / "out")
    iastaple(*arguments, "--overwrite")
    assert results(tmp_path / "out") == before


def test_a_full_disk_leaves_things_as_they_were(job, tmp_path, monkeypatch):
    iastaple(*job, *STAPLE)
    before = contents(tmp_path / "out")

    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("napari_iastaple.project.storage.results.write_record", fill_up)
    printed = iastaple(*job, "--method", "vote", "--overwrite", fails=True)
    assert f"{tmp_path / 'out'}: No space left" in printed
    assert contents(tmp_path / "out") == before
    iastaple(*job, *STAPLE, "--out", tmp_path / "new" / "deep", fails=True)
    assert not (tmp_path / "new").exists()


def test_a_folder_loads_back_after_moving_with_its_inputs(tmp_path):
    image, crowd = one_image(tmp_path / "here")
    left_out = sample().crowd.workers[0]
    iastaple("fuse", image, crowd, "--out", image.parent / "out", "--exclude", left_out, *QUICK)
    moved = image.parent.rename(tmp_path / "there")

    job = load_job(moved / "out")
    assert job.exclusions.workers == {left_out}
    kept = job.crowd.without(job.exclusions)
    fresh = fuse(moved / image.name, kept, learning_sweeps=6, averaging_sweeps=4)
    loaded = job.images[0].result
    for name in ("probability", "mask", "cells", "coverage"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fresh, name), strict=True)
    for name in ("workers", "tasks", "cell_table", "walls"):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(fresh, name), check_dtype=False
        )
    np.testing.assert_equal(vars(loaded.model), vars(fresh.model))

    (moved / crowd.name).write_text((moved / crowd.name).read_text() + "\n")
    with pytest.raises(InputError, match=r"crowd\.csv has changed"):
        load_job(moved / "out")


def test_one_image_needs_none_of_the_heavy_libraries(job):
    script = (
        "import sys; from napari_iastaple.cli.main import main;"
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, *map(str, job), *QUICK]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "numba" in loaded
    heavy = "dask distributed matplotlib napari qtpy roifile scipy.optimize scipy.stats zarr"
    assert not loaded & set(heavy.split())


@pytest.fixture
def masks(tmp_path):
    (tmp_path / "masks").mkdir()
    for name in ("ann", "bob"):
        tifffile.imwrite(tmp_path / "masks" / f"{name}.tif", sample().reference)
    return tmp_path / "masks"


def test_a_reference_among_the_workers_masks_is_not_scored_against_itself(tmp_path, masks):
    image, truth = one_image(tmp_path)[0], masks / "bob.tif"
    options = "--reference", truth, "--out", tmp_path / "out", "--overwrite", *STAPLE
    assert "--exclude bob" in iastaple("fuse", image, masks, *options, fails=True)
    iastaple("fuse", image, masks, *options, "--exclude", "bob")
    assert "Read 2 workers" in iastaple("fuse", image, masks, truth, *options)


def test_a_tissue_mask_among_the_workers_masks_is_no_worker(tmp_path, masks):
    image = one_image(tmp_path)[0]
    tissue = masks / "tissue.tif"
    tifffile.imwrite(tissue, np.pad(np.ones((100, 132), np.uint8), 14))

    iastaple("fuse", image, masks, "--tissue", tissue, "--out", tmp_path / "out", *STAPLE)
    assert set(pd.read_csv(tmp_path / "out" / "workers.csv").worker) == {"ann", "bob"}
    assert load_job(tmp_path / "out").crowd.workers == ("ann", "bob")
    assert set(fuse(image, masks, tissue=tissue, method="staple").workers.worker) == {"ann", "bob"}
