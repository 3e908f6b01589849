"""The frames of a movie check each other. The tissue is a drifting wall of bricks."""

import gc
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage
from scipy.spatial import KDTree

import napari_iastaple as ia
from napari_iastaple.fusion import engine
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.model.result import APPEARS_ONCE, MERGED_ONCE, SPLIT_ONCE
from napari_iastaple.project import movie, pipeline
from tests.jobs import scenes
from tests.jobs.scenes import QUICK, iastaple, results

SIDE, SHAPE = 20, (140, 160)
LEFT, RIGHT = (90, 70), (90, 90)
"""The middles of two neighbours in the first frame. The tissue drifts a pixel a frame."""


def at(point, frame):
    return point[0], point[1] + frame


def bricks(frame):
    y, x = np.indices(SHAPE)
    row = y // SIDE
    # Some are twice as long, so that size alone does not betray a missing wall.
    return row * 20 + (x - frame + row % 2 * SIDE // 2) // (SIDE * (1 + (row % 2))) + 2


def joined(frame):
    cells = bricks(frame)
    return np.where(cells == cells[at(RIGHT, frame)], cells[at(LEFT, frame)], cells)


def walls(cells):
    return ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)


def picture(frame, wall=1.0):
    """`wall` is the brightness of the one between LEFT and RIGHT."""
    lines = np.maximum(walls(joined(frame)), wall * walls(bricks(frame)))
    noise = np.random.default_rng(frame).normal(0, 0.04, SHAPE)
    return (ndimage.gaussian_filter(lines, 1, output=float) + noise).astype(np.float32)


def outlines(cells, frame, workers="abc"):
    rows = [
        (worker, f"{worker}{frame}-{cell}", 1, x, y, f"movie_t{frame:03}.tif")
        for cell, box in enumerate(ndimage.find_objects(cells))
        if box
        for worker in workers
        for x, y in np.array([[box[1].start, box[1].stop], [box[0].start, box[0].stop]])[
            [[0, 1]] * 4, [[0, 0], [1, 0], [1, 1], [0, 1]]
        ]
        + np.random.default_rng([cell, ord(worker)]).normal(0.5, 0.7, (4, 2))
    ]
    return pd.DataFrame(rows, columns=["worker", "task", "polygon", "x", "y", "image"])


def top_rows():
    return outlines(bricks(0) * (np.indices(SHAPE)[0] < 3 * SIDE), 0)


def project_of(folder, frames, *more):
    image = scenes.save_image(folder / "movie.tif", np.stack(frames), "TYX")
    return ia.Project(image, pd.concat([top_rows(), *more]), target="cells", complete=False)


def fused(project):
    project.fuse(progress=None)
    return [work.result for work in project.job.images]


def parted(result, frame):
    return result.cells[at(LEFT, frame)] != result.cells[at(RIGHT, frame)]


@pytest.fixture
def alone(monkeypatch):
    def fuse(project):
        with monkeypatch.context() as patch:
            patch.setattr("napari_iastaple.project.plan.movies_in", lambda images: [])
            return list(dict(sorted(project.start_fusion().run().items())).values())

    return fuse


def test_neighbours_restore_a_wall_that_fades_in_one_frame(tmp_path, alone):
    project = project_of(tmp_path, [picture(t, 0.04 if t == 2 else 1) for t in range(5)])
    assert not parted(alone(project)[2], 2)
    assert all(parted(result, t) for t, result in enumerate(fused(project)))


@pytest.mark.parametrize(("absent", "lacking"), [({2}, set()), ({0, 1, 2}, {0, 1, 2})])
def test_a_wall_that_left_no_trace_returns_unless_it_is_new(tmp_path, absent, lacking):
    rng = np.random.default_rng(0)
    seeds = SIDE * (np.argwhere(np.ones((7, 8))) + rng.uniform(0.3, 0.7, (56, 2)))
    cells = KDTree(seeds).query(np.moveaxis(np.indices(SHAPE), 0, -1))[1] + 1
    lines = [walls(np.where((cells == 29) & (t in absent), 28, cells)) for t in range(5)]
    frames = rng.poisson(50 + 400 * ndimage.gaussian_filter(lines, (0, 1, 1), output=float))
    image = scenes.save_image(tmp_path / "movie.tif", frames.astype(np.uint16), "TYX")
    drawn = {"movie_t000.tif": {"a": cells * ~walls(cells) * ~np.isin(cells, (28, 29))}}
    found = fused(ia.Project(image, drawn, target="cells", complete=False))
    left, right = map(tuple, seeds[27:29].astype(int))
    assert {t for t, each in enumerate(found) if each.cells[left] == each.cells[right]} == lacking


@pytest.mark.parametrize("born", [1, 3, 4])
def test_a_division_stays_in_its_frame(tmp_path, born):
    found = fused(project_of(tmp_path, [picture(t, 0.6 * (t >= born)) for t in range(5)]))
    assert [parted(result, t) for t, result in enumerate(found)] == [t >= born for t in range(5)]


def test_neighbours_have_no_say_against_outlines(tmp_path):
    cells = joined(2)
    drawn = outlines(cells * (cells == cells[at(LEFT, 2)]), 2, "ab")
    frames = [picture(t, 0.04 if t == 2 else 1) for t in range(5)]
    result = fused(project_of(tmp_path, frames, drawn))[2]
    assert not parted(result, 2)
    assert result.cell_table.nlargest(1, "suspicion").reason.item() == MERGED_ONCE


def test_unrelated_and_blank_frames_change_nothing(alone):
    frames = [scenes.sample(seed).image for seed in range(4)]
    frames[2:2] = [np.zeros_like(frames[0])]
    images = {f"movie_t{t:03}.tif": frame for t, frame in enumerate(frames)}
    project = ia.Project(images, {"movie_t000.tif": scenes.sample(0).crowd})
    for own, heard in zip(alone(project), fused(project), strict=True):
        assert np.array_equal(own.probability, heard.probability)
        assert own.cell_table.equals(heard.cell_table)


def test_a_correction_reaches_the_next_frame(tmp_path):
    project = project_of(tmp_path, [picture(t, 0.04) for t in range(4)])
    assert not parted(fused(project)[2], 2)
    work = project.job.images[1]
    whole = work.cells == work.cells[at(LEFT, 1)]
    work.cells[whole & (np.indices(SHAPE)[1] > 81)] = work.cells.max() + 1
    work.cells[whole & (np.indices(SHAPE)[1] == 81)] = 0
    assert parted(fused(project)[2], 2)


@pytest.mark.parametrize("target", ["cells", "objects"])
def test_what_flickers_in_a_draft_heads_the_review(tmp_path, target):
    def labels(frame):
        cells = joined(frame) if frame == 1 else bricks(frame)
        if frame == 3:
            cells[0:20, 35:43] = 500
        if target == "cells":
            return cells * ~walls(cells)
        if frame != 2:
            cells[cells == cells[at((50, 110), frame)]] = 0
        return cells * (ndimage.minimum_filter(cells, 5) == ndimage.maximum_filter(cells, 5))

    draft = np.stack([labels(t) for t in range(5)]).astype(np.uint16)
    image = scenes.save_image(tmp_path / "m.tif", np.stack(list(map(picture, range(5)))), "TYX")
    masks = scenes.save_image(tmp_path / "draft.tif", draft, "TYX")
    iastaple("fuse", image, "--draft", masks, "--target", target, "--out", tmp_path / "out")
    wanted = {1: (LEFT, MERGED_ONCE, "split"), 3: ((10, 36), SPLIT_ONCE, "merge")}
    wanted |= {2: ((50, 110), APPEARS_ONCE, "delete")} if target == "objects" else {}
    for frame in range(5):
        folder = tmp_path / "out" / f"m_t{frame:03}"
        table, cells = pd.read_csv(folder / "cells.csv"), tifffile.imread(folder / "cells.tif")
        assert table.reason.isin([APPEARS_ONCE, MERGED_ONCE, SPLIT_ONCE]).sum() == (frame in wanted)
        if frame in wanted:
            point, reason, fix = wanted[frame]
            first = table.loc[table.suspicion.idxmax()]
            assert (first.cell, first.reason, first.fix) == (cells[at(point, frame)], reason, fix)
            assert first.fix_with == (cells[10, 28] if fix == "merge" else 0)


def test_an_object_that_one_frame_lacks_is_offered_as_missed():
    masks = np.zeros((3, 60, 90), np.int32)
    for number, (y, x) in enumerate(np.ndindex(3, 4), 1):
        masks[:, 5 + 18 * y : 15 + 18 * y, 5 + 20 * x : 15 + 20 * x] = number
    lacking = masks[1] == 6
    masks[1, lacking] = 0
    project = ia.Project(200.0 * (masks > 0), {"a": masks, "b": masks}, axes="TYX", method="vote")
    project.fuse(progress=False)
    first, middle, last = project.results.values()
    assert first.likely_missed is None
    assert last.likely_missed is None
    offered = np.zeros_like(lacking)
    for run in middle.likely_missed.itertuples():
        offered[run.row, run.start : run.stop] = True
    assert np.array_equal(offered, lacking)
    assert middle.missed > 0.5


def long_job(folder: Path, length=9):
    for t in range(length):
        scenes.save_image(folder / "in" / f"movie_t{t:03}.tif", picture(t, 0.04 if t == 4 else 1))
    top_rows().to_csv(folder / "crowd.csv", index=False)
    return "fuse", folder / "in", folder / "crowd.csv", "--partial", *QUICK


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_movie_resumes_to_the_same_files_on_any_threads(tmp_path, monkeypatch, error):
    job, steps = long_job(tmp_path), engine.Fusion.steps

    def breaking(fusion, *others):
        if np.array_equal(fusion.pixels, picture(6)):
            raise error
        return steps(fusion, *others)

    iastaple(*job, "--threads", "3", "--out", tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(engine.Fusion, "steps", breaking)
        iastaple(*job, "--threads", "1", "--out", tmp_path / "out", fails=True)
    assert (tmp_path / "out" / "movie_t001").exists()
    monkeypatch.setattr(pipeline, "_free_memory", lambda: 0)
    iastaple(*job, "--out", tmp_path / "out")
    assert results(tmp_path / "out") == results(tmp_path / "whole")


def test_few_frames_are_held_and_the_one_on_show_changes_nothing(tmp_path, monkeypatch):
    project = project_of(tmp_path, [picture(t, 0.04 if t == 4 else 1) for t in range(14)])
    project.set_parameters(threads=1)
    held, put = [], pipeline.MemoryStore.put_result

    def counting(self, index, *others):
        if index == 13:
            gc.collect()
            held.append(sum(type(each) is movie._Frame for each in gc.get_objects()))
        put(self, index, *others)

    monkeypatch.setattr(pipeline.MemoryStore, "put_result", counting)
    first = project.start_fusion().run()
    assert held == [5]
    monkeypatch.undo()
    pending = project.start_fusion()
    pending.job.current = 5
    for index, result in pending.run().items():
        assert np.array_equal(result.probability, first[index].probability)


def test_stopping_keeps_the_frames_that_were_begun(tmp_path):
    project, stop = project_of(tmp_path, list(map(picture, range(9)))), threading.Event()
    found = project.start_fusion().run(
        lambda report: report.image == "movie_t002.tif" and stop.set(), stop
    )
    assert {0, 2} <= found.keys() < set(range(9))


@pytest.mark.parametrize(("step", "shape"), [(1, (8, 9, 2)), (0, (8, 9))])
@pytest.mark.parametrize("blank", [0, 2])
def test_a_blank_frame_has_the_channels_of_its_movie(tmp_path, blank, step, shape):
    frames = np.indices((4, 2, 8, 9), np.uint8)
    pixels = (frames[3] + step * frames[1]) * (frames[0] != blank)
    images = open_images(scenes.save_image(tmp_path / "m.tif", pixels, "TCYX"))
    assert [image.load().shape for image in images] == [shape] * 4
