"""`fuse` gives its cells first, and works out the rest when it is read."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import napari_iastaple as ia
from napari_iastaple.fusion import engine


@pytest.fixture
def scene():
    masks = np.zeros((3, 40, 60), np.uint8)
    masks[:, 5:15, 5:15] = masks[1:, 20:32, 30:45] = masks[0, 30:36, 5:12] = 1
    return 100.0 * masks[1] + np.random.default_rng(0).normal(size=(40, 60)), list(masks)


@pytest.mark.parametrize("method", ["vote", "iastaple-plus"])
@pytest.mark.parametrize(
    "use", [lambda each: each, replace, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_it_ends_as_the_result_of_a_project(scene, method, use):
    whole = ia.Project(*scene, method=method).fuse(progress=False)
    result = use(ia.fuse(*scene, method=method, progress=False))
    assert np.array_equal(result.probability, whole.probability)
    assert type(result) is ia.Result
    assert np.array_equal(result.cells, whole.cells)
    pd.testing.assert_frame_equal(result.workers, whole.workers)
    pd.testing.assert_frame_equal(result.cell_table, whole.cell_table.drop(columns="reviewed"))
    assert (result.messages, result.auto_target) == (whole.messages, True)


def test_the_tables_are_of_the_cells_as_fused(scene):
    result = ia.fuse(*scene, progress=False)
    cells = result.cells
    cells[:] = 0
    assert result.cell_table.area.tolist() == [100, 180]
    assert result.cells is cells


def test_tables_wait_until_they_are_read_and_outlast_an_interruption(scene, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(engine, "build_result", interrupted)
        result = ia.fuse(*scene, progress=False)
        assert result.cells.max() == 2
        with pytest.raises(KeyboardInterrupt):
            _ = result.cell_table
    assert len(result.cell_table) == 2


def test_threads_that_read_at_once_get_the_same_table(scene):
    result, start = ia.fuse(*scene, progress=False), threading.Barrier(4)

    def read(_):
        start.wait()
        return result.workers

    with ThreadPoolExecutor(4) as threads:
        assert all(table is result.workers for table in list(threads.map(read, range(4))))


def test_inner_classes_are_of_the_image_as_it_was_given():
    image = np.random.default_rng(0).normal(size=(40, 120))
    rows = []
    for left in range(5, 110, 30):
        for label, top, side in ("cell", 0, 22), ("nucleus", 7, 8):
            x, y = left + top, 5 + top
            image[y : y + side, x : x + side] += 50
            for shift, worker in enumerate(["ann", "bob", "cy"]):
                for dx, dy in (0, 0), (side + shift, 0), (side, side), (0, side - shift):
                    rows.append((worker, x, label, x + dx, y + dy))
    crowd = pd.DataFrame(rows, columns=["worker", "polygon", "label", "x", "y"])
    whole = ia.Project(image.copy(), crowd).fuse(progress=False)
    result = ia.fuse(image, crowd, progress=False)
    image[:] = 0
    pd.testing.assert_frame_equal(result.cell_table, whole.cell_table.drop(columns="reviewed"))
    ours, theirs = result.inner["nucleus"], whole.inner["nucleus"]
    pd.testing.assert_frame_equal(ours.cell_table, theirs.cell_table.drop(columns="reviewed"))
    assert np.array_equal(ours.probability, theirs.probability)
