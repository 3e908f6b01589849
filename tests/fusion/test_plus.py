from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.plus.classifier import TOO_LITTLE
from napari_iastaple.fusion.plus.method import IastaplePlus
from napari_iastaple.fusion.plus.packed import oversegmentation
from napari_iastaple.fusion.plus.packed.cells import PackedCells
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Corrections
from napari_iastaple.runtime.progress import finish
from napari_iastaple.simulate.tissue import ReferenceCells, make_tissue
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


@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_four_scattered_outlines_are_enough(sign):
    assert is_the_grid(fused(sign * photograph(noise=0.2), [task("only", ALL[8::9])]).cells)


def test_corrected_cells_teach_an_image_that_had_too_few_outlines():
    image, tasks = photograph(), [task("only", ALL[8:10])]
    assert len(fused(image, tasks).cell_table) == 2
    true = fused(image, careful()).cells
    kept = true * np.isin(true, ids_at_middles(true).ravel()[15:19])
    corrections = Corrections(kept, np.zeros(SHAPE, bool))
    settings = Parameters(target="cells")
    result = finish(Fusion(image, Crowd(tuple(tasks)), settings, corrections=corrections).steps())
    assert is_the_grid(result.cells)
    assert np.array_equal(result.cells[kept > 0], kept[kept > 0])
    assert result.workers.worker.tolist() == list(result.model.workers) == ["only"]


def test_suspicion_follows_how_often_the_image_errs_on_the_outlined_cells():
    # Some of the lines in the image are no walls, as only the workers can tell.
    wide = [(row, column, 1, 2) for row in range(3) for column in range(row % 2, 6, 3)]
    taken = {(row, column + step) for row, column, *_ in wide for step in (0, 1)}
    mixed = wide + [each for each in ALL[:21] if each not in taken]
    tables = [fused(photograph(), careful(2, each)).cell_table for each in (ALL[:21], mixed)]
    plain, misleading = (each.suspicion[each.support == "image"].mean() for each in tables)
    assert plain < 0.03
    assert misleading > 0.2


def test_cells_are_counted_as_missed_where_the_tissue_fades():
    tissue = make_tissue((160, 260), 20, noise=0, shading=0, faint=0)
    cells = ReferenceCells(tissue.reference)
    near = [cells.cell_at(x, y) for x in (30, 60, 90) for y in (30, 60, 90, 120)]
    rings = [Outline(np.array(cells.polygon(each).exterior.coords)[:-1]) for each in set(near)]
    light = (tissue.image - 300.0) / 1100 * np.interp(np.arange(260), (100, 220), (1, 0))
    image = np.random.default_rng(0).normal(light, 0.08)
    result = fused(image, [Task("me", "1", tuple(rings))])
    assert len(result.cell_table) < tissue.reference.max() - 15
    assert result.missed > 3
    assert result.count_interval[1] > len(result.cell_table) + 5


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


def test_the_only_workers_wall_stands_though_the_image_lacks_it():
    assert is_the_grid(fused(without_the_pairs_wall(), [task("only")]).cells)


def test_a_wall_that_nobody_disputes_is_not_removed_in_silence():
    halves = [(2, 2, 1, 0.5), (2, 2.5, 1, 0.5)]
    others = [each for each in ALL if each != (2, 2)]
    result = fused(photograph(), [task("a", [*others, *halves]), *careful(2, others)])
    first = result.cell_table.nlargest(1, "suspicion").iloc[0]
    assert is_the_grid(result.cells)
    assert (first.cell, first.fix) == (result.cells[middle(2, 2)], "split")
    assert first.reason.startswith("Overruled")
    assert any("In 1 cell, a wall that a worker drew was removed" in m for m in result.messages)


def test_a_wound_that_nobody_outlined_is_no_cell():
    lines = walls()
    lines[41:100, 41:100] = False
    around = [(row, column) for row, column in ALL if not (2 <= row < 5 and 2 <= column < 5)]
    cells = fused(photograph(lines), careful(3, around)).cells
    assert not cells[45:96, 45:96].any()
    assert len(np.unique(cells)) == len(around) + 1


def test_the_sizes_of_cells_come_from_the_job():
    """A blank of six squares is a wound among even cells, and a cell among uneven ones."""
    lines = walls()
    lines[81:120, 81:140] = lines[1:40, 1:60] = False
    squares = [(r, c) for r, c in ALL if not ((r >= 4 and c >= 4) or (r < 2 and c < 3))]
    even, uneven = (
        fused(photograph(lines), careful(3, b)) for b in (squares, [*squares, (0, 0, 2, 3)])
    )
    assert even.cells[100, 110] == 0
    assert uneven.cells[100, 110] > 0


def test_whole_partitions_give_the_majoritys_regions_whatever_the_image():
    rows, columns = np.indices((60, 90))
    thirds = 1 + columns // 30
    finer, coarser = thirds + 3 * (rows // 30), np.minimum(thirds, 2)
    inset = np.where((abs(rows - 30) < 10) & (abs(columns - 45) < 10), 2, 1)
    noise = np.random.default_rng(0).normal(size=rows.shape)
    for masks, regions in (([thirds, finer, coarser], 3), ([inset] * 3, 2)):
        cells = fused(noise, [painted(f"{at}", mask) for at, mask in enumerate(masks)]).cells
        assert cells.max() == regions
        assert np.mean(cells[cells > 0] == masks[0][cells > 0]) > 0.99
        assert np.mean(cells > 0) > 0.96


def test_the_probability_is_the_samplers_and_its_cut_is_the_mask():
    image, tasks = without_the_pairs_wall(), [task("a"), task("b", JOINED), task("c", JOINED)]
    on_the_wall = {
        sweeps: fused(image, tasks, averaging_sweeps=sweeps).probability[45:56, 58:63].max()
        for sweeps in (1, 40)
    }
    assert on_the_wall[1] < 0.02 or on_the_wall[1] > 0.9
    assert 0.02 < on_the_wall[40] < 0.9
    result = fused(image, tasks)
    assert np.mean((result.probability > 0.5) == result.mask) > 0.97


def test_the_count_has_an_interval_that_widens_with_doubt():
    sure = fused(photograph(), careful()).count_interval
    low, high = fused(without_the_pairs_wall(), careful(2, ALL[21:])).count_interval
    assert sure[0] <= len(ALL) <= sure[1]
    assert low <= len(ALL) <= high
    assert high - low > sure[1] - sure[0]


def with_draft(image, tasks, draft):
    crowd = Crowd(tuple(tasks), drafts=(painted("machine", draft),))
    return finish(Fusion(image, crowd, Parameters(target="cells")).steps())


def test_a_good_draft_supplies_a_wall_that_the_image_lacks():
    result = with_draft(without_the_pairs_wall(), careful(1, ALL[21:]), ndimage.label(~walls())[0])
    assert is_the_grid(result.cells)
    assert result.cell_table.support.value_counts().to_dict() == {"draft": 21, "workers": 21}
    assert result.workers.worker.tolist() == ["careful 0"]


def test_one_person_overrules_a_draft():
    lines = walls()
    lines[41:60, 60] = False
    result = with_draft(photograph(), [task("only", [*PAIR, *ALL[28:]])], ndimage.label(~lines)[0])
    assert is_the_grid(result.cells)


def test_a_bad_draft_changes_nothing_and_is_reported():
    rows, columns = np.indices(SHAPE)
    image, tasks = photograph(noise=0.2), careful(1, ALL[:14])
    result = with_draft(image, tasks, 1 + rows // 13 * 20 + columns // 13)
    assert np.array_equal(result.cells, fused(image, tasks).cells)
    assert "draft was not used" in result.messages[0]


def test_a_stage_can_be_swapped():
    def learn_nothing(graph, judge):
        return judge.classifier, np.zeros_like(judge.counts)

    method = IastaplePlus(cells=PackedCells(learn=learn_nothing))
    inputs = photograph(), Crowd(tuple(careful())), Parameters(target="cells")
    assert not finish(Fusion(*inputs, method=method).steps()).model.wall_weights.any()
    assert finish(Fusion(*inputs).steps()).model.wall_weights.any()


def test_a_correction_changes_no_distant_cell_and_teaches_how_workers_err():
    image, tasks = photograph(noise=0.4), careful()
    locked = np.zeros(SHAPE, np.int32)
    locked[41:60, 41:80] = 500
    first = fused(image, tasks)
    again = fused(image, tasks, previous=first, corrections=Corrections(locked, locked < 0))
    distant = ~ndimage.binary_dilation(locked, iterations=4)
    assert np.array_equal(again.cells[distant], first.cells[distant])
    # Each of them drew the corrected cell as two.
    splits = (again.model.confusion - first.model.confusion)[:, 0, 1]
    assert splits == pytest.approx([2, 2, 2])


def test_a_large_image_is_learned_from_a_part_of_it(monkeypatch):
    monkeypatch.setattr(oversegmentation, "_LESSON_PIXELS", 4000)
    monkeypatch.setattr(oversegmentation, "_LESSON_SIDE", 40)
    result = fused(photograph(), careful(3, ALL[:28]))
    assert is_the_grid(result.cells)


def test_outlines_that_nothing_confirms_are_as_likely_wrong_as_right():
    alone = fused(photograph(), [scribbler("careless")]).cell_table
    assert len(alone) > 5
    assert alone.suspicion.min() >= 0.5
    blank = np.random.default_rng(0).normal(size=SHAPE)
    assert fused(blank, careful()).cell_table.suspicion.max() < 0.2
