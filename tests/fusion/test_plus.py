from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_iastaple.crowd import Outline, Task, Tile
from napari_iastaple.fusion.plus.classifier import TOO_LITTLE
from napari_iastaple.fusion.plus.matmul import matmul
from napari_iastaple.geometry.filters import blur
from tests.fusion.scenes import (
    ALL,
    SHAPE,
    careful,
    fused,
    ids_at_middles,
    is_the_grid,
    middle,
    painted,
    photograph,
    scribbler,
    task,
    walls,
)

PAIR = [(2, 2), (2, 3)]
REST = [each for each in ALL if each not in PAIR]
JOINED = [*REST, (2, 2, 1, 2)]


def without_the_pairs_wall():
    lines = walls()
    lines[41:60, 60] = False
    return photograph(lines)


def pair_is_joined(result):
    return result.cells[middle(2, 2)] == result.cells[middle(2, 3)]


def moved(tasks, move):
    return [
        replace(each, outlines=tuple(Outline(move(ring.points)) for ring in each.outlines))
        for each in tasks
    ]


def shrunken(tasks, size):
    return moved(tasks, lambda points: size * points + (1 - size) * points.mean(axis=0))


@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_one_task_teaches_the_whole_image(sign):
    result = fused(sign * photograph(noise=0.2), [task("only", ALL[:14])])
    assert is_the_grid(result.cells)
    support = result.cell_table.set_index("cell").support[ids_at_middles(result.cells).ravel()]
    assert support.tolist() == ["workers"] * 14 + ["image"] * 28


def test_large_cells_need_no_setting():
    image = ndimage.zoom(photograph(), 4, order=1, grid_mode=True, mode="nearest")
    result = fused(image, moved(careful(2, ALL[:21]), lambda points: points * 4))
    assert result.model.step > 1
    assert len(set(ids_at_middles(result.cells[2::4, 2::4]).ravel()) - {0}) == len(ALL)


@pytest.mark.parametrize("width", [1, 3, 5])
def test_membranes_come_out_at_the_stated_width(width):
    mask = fused(photograph(), careful(), membrane_width=width).mask
    assert np.median(mask[5:15, 10:130].sum(axis=1)) == 6 * width


def test_workers_who_agree_overrule_the_image_both_ways():
    assert is_the_grid(fused(without_the_pairs_wall(), careful(4)).cells)
    assert pair_is_joined(fused(photograph(), careful(5, JOINED)))


def test_the_image_overrules_one_worker():
    assert is_the_grid(fused(photograph(), [task("hasty", JOINED), *careful(2, REST)]).cells)


def test_repeats_and_copies_are_not_independent_agreement():
    honest, source = careful(2, REST), task("hasty", JOINED)
    repeats = [task("hasty", JOINED, name=f"{index}") for index in range(5)]
    copies = [replace(source, worker=f"copier {index}") for index in range(4)]
    assert not pair_is_joined(fused(photograph(), [*honest, *repeats]))
    assert not pair_is_joined(fused(photograph(), [*honest, source, *copies]))


def test_scribblers_do_no_harm_even_as_the_majority():
    cheats = [scribbler(f"cheat {index}") for index in range(3)]
    result = fused(photograph(), [*careful(2), *cheats])
    assert is_the_grid(result.cells)
    assert (result.workers.flag != "").tolist() == [False] * 2 + [True] * 3


def test_a_crowd_that_keeps_inside_the_membranes_leaves_no_crumbs():
    result = fused(photograph(), shrunken(careful(4), 0.7))
    assert is_the_grid(result.cells)
    assert result.mask[20:101:20, 5:-5].mean() > 0.98
    assert (result.probability[5:15, 10:130] > 0.5).sum(axis=1).mean() < 6 * 4


@pytest.mark.parametrize("upright", [True, False])
def test_cells_cut_by_a_tiles_edge_get_no_wall_there(upright):
    tile = Tile("tile", 0, 0, *((70, SHAPE[0]) if upright else (SHAPE[1], 70)))
    shown = [each for each in ALL if each[upright] <= 3]
    tasks = moved(careful(5, shown), lambda points: points.clip(max=[tile.width, tile.height]))
    assert not is_the_grid(fused(photograph(), tasks).cells)
    assert is_the_grid(fused(photograph(), [replace(each, tile=tile) for each in tasks]).cells)


def test_a_very_small_cell_survives():
    lines, corners = walls(), np.array([[40, 40], [45, 40], [45, 45], [40, 45]]) + 0.5
    lines[40:46, 45] = lines[45, 40:46] = True
    tasks = [
        replace(each, outlines=(*each.outlines, Outline(corners + 0.4 * (index - 1))))
        for index, each in enumerate(careful(3, [each for each in ALL if each != (2, 2)]))
    ]
    cells = fused(photograph(lines), tasks).cells
    assert 4 <= np.count_nonzero(cells == cells[42, 42]) <= 36


@pytest.mark.parametrize("grain", [0, 1.2], ids=["white noise", "grain"])
def test_empty_background_is_not_cut_into_cells(grain):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=np.add(SHAPE, 160)), grain)
    image = photograph(np.pad(walls(), 80), noise=0) + 0.07 * noise / noise.std()
    cells = fused(image, moved(careful(2, ALL[7:35]), lambda points: points + 80)).cells
    assert is_the_grid(cells[80:-80, 80:-80])
    assert len(np.unique(cells)) == len(ALL) + 1


def test_with_nothing_to_learn_from_only_the_votes_count():
    image = np.random.default_rng(0).normal(size=SHAPE)
    result = fused(image, careful(3, ALL[8:12]))
    assert result.messages == (TOO_LITTLE,)
    assert np.flatnonzero(ids_at_middles(result.cells)).tolist() == [8, 9, 10, 11]


def test_a_disputed_wall_heads_the_queue_with_the_fix_that_flips_it():
    result = fused(without_the_pairs_wall(), [task("a"), task("b", JOINED)])
    first = result.cell_table.nlargest(1, "suspicion").iloc[0]
    pair = {result.cells[middle(*each)] for each in PAIR}
    assert first.reason.startswith("Workers disagree")
    assert {first.cell, first.fix_with} - {0} == pair
    assert first.fix == ("split" if pair_is_joined(result) else "merge")
    assert result.cell_table.suspicion.median() < 0.01


def test_a_cell_that_the_image_merged_heads_the_queue():
    result = fused(without_the_pairs_wall(), careful(2, ALL[21:]))
    first = result.cell_table.nlargest(1, "suspicion").iloc[0]
    assert pair_is_joined(result)
    assert (first.cell, first.fix, first.support) == (result.cells[middle(2, 2)], "split", "image")


def nuclei(radius=6, count=20):
    rows, columns = np.indices((120, 150))
    index = rows // 30 * 5 + columns // 30
    return (np.hypot(rows % 30 - 15, columns % 30 - 15) <= radius) & (index < count)


def test_objects_do_not_drift_to_the_union_of_the_masks():
    masks = [nuclei(6, 15), nuclei(6, 15), nuclei(5, 15), nuclei(9, 20)]
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    result = fused(photograph(nuclei(6, 15)), tasks, target="objects")
    assert result.cells.max() == 15
    assert result.mask.sum() == pytest.approx(nuclei(6, 15).sum(), rel=0.25)


@pytest.mark.parametrize("size", [1, 0.6])
def test_scattered_outlines_of_packed_cells_are_not_taken_for_objects(size):
    apart = careful(2, [each for each in ALL if each[0] % 2 and each[1] % 2])
    assert len(fused(photograph(), shrunken(apart, size), target="auto").cell_table) >= 9


def test_an_empty_task_does_no_harm():
    assert is_the_grid(fused(photograph(), [Task("idle", "1", ()), *careful(2)]).cells)


@pytest.mark.parametrize(("shape", "sigma"), [((1, 1), 1.0), ((3, 40), 2.4), ((150, 33), 0.7)])
def test_the_blur_is_scipys(shape, sigma):
    image = np.random.default_rng(0).normal(size=shape)
    expected = ndimage.gaussian_filter(image, sigma, truncate=3)
    assert blur(image, sigma) == pytest.approx(expected, abs=1e-5)


def test_the_matrix_product_is_numpys():
    random = np.random.default_rng(0)
    left, right = (random.standard_normal(shape, np.float32) for shape in ((12, 7), (7, 64)))
    out = np.empty((12, 64), np.float32)
    matmul(left, right, out)
    assert out == pytest.approx(left @ right, abs=1e-5)
