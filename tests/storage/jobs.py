"""A job with something in every field, and a comparison that walks them all."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd

from napari_iastaple.model.crowd import Crowd, Exclusions, Note, Outline, Task, Tile
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.model.learned import FieldPlusModel
from napari_iastaple.model.parameters import Parameters
from tests.editing.scenes import grid, merged_grid, work_on


def full_job():
    square = np.array([[1.25, 1], [12, 1], [12, 12], [1, 12]])
    painted = (
        Outline(runs=np.array([[2, 3, 9], [3, 3, 8]], np.int32), class_name="nucleus"),
        Outline(square, class_name="=cell"),
        Outline(runs=np.array([[1, 2, 3, 9]], np.int32)),
    )
    tasks = (
        Task("007", "=1+1", (Outline(square), Outline(square * 3, (square + 5,))), image="a.tif"),
        Task("Zoë <b>", "1", (), Tile("t.png", 1, 2, 3, 4, "a.tif"), "a.tif", True, (37, 49), "x"),
        Task("ann", "mask", painted, painted=True, ignored=np.array([[0, 0, 49]], np.int32)),
    )
    work = work_on(grid(), name="a.tif")
    field = {"offsets": np.eye(2, dtype=np.int32), "couplings": np.ones(2), "label_mean": 0.1}
    learned = {"workers": ("007",), "confusion": np.ones((1, 2, 2)), "bias": 0.25}
    model = FieldPlusModel(**vars(work.result.model) | field | learned)
    work.result = replace(work.result, model=model, messages=("Few.",), timings={"votes": 0.5})
    work.image = replace(work.image, spacing=(0.42, 0.21))
    work.cells, work.accepted, work.queue_position = merged_grid(), {1, 12}, 3
    work.erased, work.tissue, work.region = grid() == 0, grid() > 0, grid() > 4
    work.reference = grid()
    colour = ImageWork(ArrayImage("../b/c.png", np.arange(60, dtype=np.uint16).reshape(4, 5, 3)))
    return Job(
        [work, colour],
        Crowd(tasks, (Note("dropped", "crowd.csv", "row 9", "It has two corners."),)),
        Exclusions(frozenset({"Zoë <b>"}), frozenset({("a.tif", "007", "=1+1")})),
        Parameters(method="staple", membrane_width=2.5, seed=7),
        current=1,
    )


def assert_same(first, second):
    assert type(first) is type(second)
    if is_dataclass(first):
        for field in fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    elif isinstance(first, tuple | list):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert first == second
