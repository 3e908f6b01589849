"""A draft with no annotations: its cells come back unchanged, and its errors come first."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage
from skimage.draw import disk
from skimage.measure import find_contours

import napari_iastaple as ia
from napari_iastaple.editing.queue import queue_of
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import InputError
from napari_iastaple.reports.report import write_report
from tests.jobs.scenes import iastaple, save_image


@cache
def tissue(seed=0):
    """An image, and its touching cells under ids with gaps."""
    random = np.random.default_rng(seed)
    centres = np.mgrid[10:200:20, 10:200:20].reshape(2, -1).T + random.integers(-4, 5, (100, 2))
    distance = np.linalg.norm(np.indices((200, 200)).T[..., None, :] - centres, axis=-1)
    cells = (3 * distance.argmin(axis=-1).T + 5).astype(np.uint16)
    walls = ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)
    return ndimage.gaussian_filter(walls * 1.0, 1) + random.normal(0, 0.05, walls.shape), cells


def flawed():
    """The image, a draft, its merged cell, and the two parts of its split one."""
    image, cells = tissue()
    draft, merged, split = cells.copy(), cells[50, 50], cells[130, 130]
    draft[cells == cells[50, 70]] = merged
    draft[130:][cells[130:] == split] = 999
    return image, draft, merged, {split, 999}


def objects():
    image, cells = np.zeros((200, 200)), np.zeros((200, 200), np.uint16)
    for number, centre in enumerate(np.mgrid[20:200:32, 20:200:32].reshape(2, -1).T, 1):
        cells[disk(centre, 8 + number % 3)] = 7 * number
    image = ndimage.gaussian_filter((cells > 0) * 1.0, 1)
    return image + np.random.default_rng(0).normal(0, 0.05, image.shape), cells


def assert_only_gained_walls(cells, draft):
    assert (cells == draft)[cells > 0].all()
    flat = (1,) * (draft.ndim - 2) + (3, 3)
    inner = ndimage.maximum_filter(draft, flat) == ndimage.minimum_filter(draft, flat)
    assert (cells == draft)[inner].all()
    assert (cells != draft).any()


def test_a_merge_and_a_split_lead_the_queue_with_their_fixes():
    image, draft, merged, parts = flawed()
    result = ia.fuse(image, draft=draft, progress=False)
    assert_only_gained_walls(result.cells, draft)
    head = queue_of(result).table[:2].set_index("fix")
    assert head.cell["split"] == merged
    assert {head.cell["merge"], head.fix_with["merge"]} == parts
    assert 1 < result.cell_table.suspicion.sum() < 4
    assert set(result.cell_table.support) == {"draft"}
    assert result.workers.empty


def test_cells_with_walls_come_back_to_the_pixel():
    image, cells = tissue()
    draft = cells * (ndimage.maximum_filter(cells, 2) == ndimage.minimum_filter(cells, 2))
    result = ia.fuse(image, draft=draft, progress=False)
    assert result.parameters.target == "cells"
    np.testing.assert_array_equal(result.cells, draft)


def test_objects_keep_their_pixels_and_their_errors_come_first():
    image, draft = objects()
    draft[draft == 14] = 7
    draft[84:][draft[84:] == (split := draft[84, 84])] = 900
    draft[disk((132, 132), 7)] = 901
    result = ia.fuse(image, draft=draft, progress=False)
    np.testing.assert_array_equal(result.cells, draft)
    head = queue_of(result).table[:3].set_index("fix")
    assert (head.cell["split"], head.cell["delete"]) == (7, 901)
    assert {head.cell["merge"], head.fix_with["merge"]} == {split, 900}


def test_a_volume_keeps_its_cells():
    image, draft, merged, parts = flawed()
    volume, draft = np.stack([image] * 5), np.stack([draft] * 5)
    result = ia.fuse(volume, draft=draft, axes="ZYX", progress=False)
    assert_only_gained_walls(result.cells, draft)
    head = set(queue_of(result).cells[:2])
    assert merged in head
    assert head & parts


@pytest.mark.parametrize("target", ["cells", "objects"])
@pytest.mark.parametrize("side", [2, 12])
def test_one_cell_on_a_blank_image_comes_back(target, side):
    draft = np.zeros((40, 40), np.uint8)
    draft[5 : 5 + side, 5 : 5 + side] = 1
    result = ia.fuse(np.zeros((40, 40)), draft=draft, target=target, progress=False)
    np.testing.assert_array_equal(result.cells, draft)
    assert 0 <= result.cell_table.suspicion[0] < 0.5


def test_the_first_alternatives_mend_it_and_outlast_fusing_and_saving(tmp_path):
    image, draft, _, _ = flawed()
    project = ia.Project(image, draft=draft)
    project.fuse(progress=False)
    editor = project.editor()
    for position in range(2):
        entry = editor.queue[position]
        editor.choose(entry, editor.alternatives(entry)[0])
    mended = project.result.cells.copy()
    pairs = np.unique(np.c_[mended.ravel(), tissue()[1].ravel()], axis=0, return_counts=True)
    large = pairs[0][(pairs[1] > 40) & (pairs[0][:, 0] > 0)]
    assert len(large) == len(set(large[:, 0])) == len(set(large[:, 1])) == 100
    project.save(tmp_path / "work.iastaple")
    project = ia.Project.open(tmp_path / "work.iastaple")
    np.testing.assert_array_equal(project.fuse(progress=False).cells, mended)
    assert project.export(tmp_path / "out", ["labels", "table", "rois", "training"])
    write_report(project.job, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        f"From the draft, with no outline: {100 - project.result.cell_table.reviewed.sum()}" in page
    )
    assert "0 workers" not in page
    with pytest.raises(InputError, match="A draft alone cannot segment"):
        project.apply(image, progress=False)


def test_the_command_needs_no_annotations(tmp_path):
    image, draft, merged, _ = flawed()
    files = tmp_path / "image.tif", tmp_path / "masks.tif"
    tifffile.imwrite(files[0], image)
    tifffile.imwrite(files[1], draft)
    out = tmp_path / "out"
    run = iastaple("fuse", files[0], "--draft", files[1], "--reference", files[1], "--out", out)
    assert "From the draft, with no outline: 100 cells" in run
    assert_only_gained_walls(tifffile.imread(out / "cells.tif"), draft)
    assert pd.read_csv(out / "cells.csv", index_col="cell").fix[merged] == "split"
    project = ia.Project.open(out)
    assert_only_gained_walls(project.fuse(progress=False).cells, draft)
    write_report(project.job, tmp_path / "report.html")


def test_each_image_has_its_own_draft_and_one_without_is_named(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for seed, name in enumerate("abc"):
        tifffile.imwrite(tmp_path / "images" / f"{name}.tif", tissue(seed)[0])
        if name != "c":
            tifffile.imwrite(tmp_path / "masks" / f"{name}.tif", tissue(seed)[1])
    project = ia.Project(tmp_path / "images", draft=tmp_path / "masks")
    assert "c.tif was not fused: the draft does not" in project.fuse(progress=False).messages[-1]
    for seed, result in enumerate(project.results.values()):
        assert_only_gained_walls(result.cells, tissue(seed)[1])
    (tmp_path / "images" / "c.tif").unlink()
    run = iastaple(
        "fuse", tmp_path / "images", "--draft", tmp_path / "masks", "--out", tmp_path / "o"
    )
    assert "Fused 2 of 2 images" in run


def test_nothing_credits_workers(tmp_path):
    image, cells = objects()
    project = ia.Project(image, draft=cells)
    assert " from a draft, " in repr(project.fuse(progress=False))
    write_report(project.job, tmp_path / "report.html")
    assert "Workers" not in (tmp_path / "report.html").read_text("utf-8")


def outlines(cells, ids):
    rings = (find_contours(np.pad(cells == each, 1), 0.5)[0] - 0.5 for each in ids)
    return pd.concat(
        pd.DataFrame({"worker": "me", "task": 1, "polygon": at, "x": ring[:, 1], "y": ring[:, 0]})
        for at, ring in enumerate(rings)
    )


def test_a_lone_mask_is_kept_and_ranked_and_still_teaches():
    image, draft, merged, parts = flawed()
    project = ia.Project(image, {"cellpose": draft})
    result = project.fuse(progress=False)
    assert_only_gained_walls(result.cells, draft)
    head = set(queue_of(result).cells[:2])
    assert merged in head
    assert head & parts
    assert result.cell_table.suspicion.sum() > 1.5
    assert result.workers.worker.tolist() == ["cellpose"]
    assert result.model.segments_images


@pytest.mark.parametrize("planted", [8, 16, 30])
def test_common_errors_do_not_pass_for_usual(planted):
    rows, columns = np.indices((192, 240))
    shifted = columns + np.random.default_rng(0).integers(40, size=12)[rows // 16]
    cells = 1 + rows // 16 * 10 + shifted // 40
    walls = ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)
    image = ndimage.gaussian_filter(walls * 1.0, 1)
    image += np.random.default_rng(0).normal(0, 0.05, image.shape)
    whole = np.flatnonzero(np.bincount(cells.ravel()) == 16 * 40)
    split = np.isin(cells, np.random.default_rng(0).permutation(whole)[:planted])
    draft = cells + 200 * (split & (shifted % 40 < 20))
    table = ia.fuse(image, draft=draft, progress=False).cell_table
    assert 0.8 * planted < table.suspicion.sum() < 1.5 * planted


@pytest.mark.parametrize("drawn", [1, 10])
def test_outlines_that_agree_with_a_draft_change_none_of_its_cells(drawn):
    image, cells = tissue()
    # The image would join these cells, and split that one.
    image = image.copy()
    image[120:180, 120:180], image[30:70, 50] = 0, 1
    result = ia.fuse(image, outlines(cells, cells[90, 10::20][:drawn]), draft=cells, progress=False)
    assert_only_gained_walls(result.cells, cells)
    assert (result.cell_table.support == "workers").sum() == drawn


def test_an_outline_mends_its_own_place_in_a_draft_and_no_other():
    image, draft, merged, parts = flawed()
    cells = tissue()[1]
    result = ia.fuse(image, outlines(cells, [cells[130, 130]]), draft=draft, progress=False)
    assert len(result.cell_table) == 99
    assert len(set(result.cells[ndimage.binary_erosion(np.isin(draft, [*parts]), None, 3)])) == 1
    assert queue_of(result).cells[0] == merged


def test_a_draft_has_a_say_in_the_target_and_gains_no_objects():
    _, draft = objects()
    rims = ndimage.gaussian_filter(1.0 * (ndimage.distance_transform_edt(draft) // 1 == 1), 1)
    image = rims + np.random.default_rng(0).normal(0, 0.02, rims.shape)
    draft[draft == 14] = 0
    result = ia.fuse(image, outlines(draft, [56, 147, 203]), draft=draft, progress=False)
    assert result.parameters.target == "objects"
    assert set(result.cell_table.cell) == set(draft[draft > 0])


@pytest.mark.parametrize("good", [True, False])
def test_outlines_on_one_image_judge_the_draft_on_all(tmp_path, good):
    for name, (image, cells) in zip("ab", map(tissue, range(2)), strict=True):
        save_image(tmp_path / "images" / f"{name}.tif", image.astype(np.float32))
        save_image(tmp_path / "masks" / f"{name}.tif", np.roll(cells, 9 * (not good), (0, 1)))
    crowd = outlines(tissue()[1], tissue()[1][90, 10::20]).assign(image="a.tif")
    project = ia.Project(tmp_path / "images", crowd, draft=tmp_path / "masks")
    project.fuse(progress=False)
    project.save(tmp_path / "work.iastaple")
    other = ia.Project.open(tmp_path / "work.iastaple").results["b.tif"]
    assert (other.cell_table.support == "draft").all() == good


def test_a_merge_is_one_review():
    image, cells = tissue()
    project = ia.Project(image, draft=cells)
    project.fuse(progress=False)
    for row in range(10, 110, 20):
        project.editor().merge(int(cells[row, 50]), int(cells[row, 70]))
    assert "5 more cells" in shortfall(project.job, project.job.images[0]).advice


def test_a_draft_that_lacks_half_the_outlined_cells_is_mended_elsewhere_too():
    image, cells = tissue()
    rows = np.indices(cells.shape)[0]
    draft = cells + 1000 * ((cells % 2 == 0) & (rows % 20 < 10))
    result = ia.fuse(image, outlines(cells, cells[90, 10::20]), draft=draft, progress=False)
    assert abs(len(result.cell_table) - 100) <= 2
