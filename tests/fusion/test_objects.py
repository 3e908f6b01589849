"""Separate objects, on a grid of discs that can be checked by eye."""

from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from scipy import ndimage

from napari_iastaple import fuse, read_crowd
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.runs import encode
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.model.parameters import METHOD_NAMES, Parameters
from napari_iastaple.model.result import Corrections
from napari_iastaple.runtime.progress import finish
from tests.fusion.scenes import fused, painted

SHAPE = 150, 180
EVERY = range(30)
"""Five rows of six discs, in reading order."""
LEFT = [index for index in EVERY if index % 6 < 3]
BLANK = np.zeros(SHAPE)
every_method = pytest.mark.parametrize("method", METHOD_NAMES)


def centre(index):
    return 15 + 30 * (index // 6), 15 + 30 * (index % 6)


def discs(which=EVERY, radius=8):
    labels, (rows, columns) = np.zeros(SHAPE, np.int32), np.indices(SHAPE)
    for index in which:
        row, column = centre(index)
        labels[np.hypot(rows - row, columns - column) <= radius] = index + 1
    return labels


def photograph(labels):
    noise = np.random.default_rng(0).normal(0, 0.1, SHAPE)
    return ndimage.gaussian_filter((labels > 0).astype(float), 1) + noise


def polygons(worker, which=EVERY, radius=8, name="1", **more):
    random = np.random.default_rng(list(f"{worker}/{name}".encode()))
    angles = np.arange(12) * np.pi / 6
    ring = radius * np.c_[np.cos(angles), np.sin(angles)] + 0.5
    rings = (ring + centre(index)[::-1] + random.normal(0, 0.4, (12, 2)) for index in which)
    return Task(worker, name, tuple(map(Outline, rings)), **more)


def masks(worker, which=EVERY):
    return painted(worker, discs(which))


def objects(image, tasks, drafts=(), **settings):
    parameters = Parameters(target="objects", **settings)
    return finish(Fusion(image, Crowd(tuple(tasks), drafts=tuple(drafts)), parameters).steps())


def found(result, support=None):
    """The discs that are objects of their own. There must be no other objects."""
    ids = {int(result.cells[centre(index)]): index for index in EVERY}
    table = result.cell_table
    assert set(table.cell) == set(ids) - {0}
    return sorted(ids[cell] for cell in table.cell[(table.support == support) | (not support)])


def row_of(result, place):
    return result.cell_table.set_index("cell").loc[result.cells[place]]


def three_in_a_row():
    labels = np.zeros((30, 56), np.int32)
    labels[8:22, 7:49] = np.repeat([1, 2, 3], 14)
    return labels


@every_method
def test_touching_objects_that_people_kept_apart_stay_apart(method):
    labels = three_in_a_row()
    result = objects(labels > 0, [painted(name, labels) for name in "abc"], method=method)
    assert sorted(result.cells[15, [14, 28, 42]]) == [1, 2, 3]
    assert len(result.cell_table) == 3


@every_method
@pytest.mark.parametrize("parting", [1, 2])
def test_the_majority_decides_between_a_clump_and_its_parts(method, parting):
    labels = three_in_a_row()
    tasks = [painted(f"{index}", labels if index < parting else labels > 0) for index in range(3)]
    assert len(objects(labels > 0, tasks, method=method).cell_table) == (1, 3)[parting - 1]


@pytest.mark.parametrize(("parting", "fix"), [(1, "split"), (2, "merge")])
def test_the_reading_that_lost_is_offered_as_a_fix(parting, fix):
    labels = discs(EVERY[6:])
    labels[:30, :56] = three_in_a_row()
    tasks = [painted(f"{index}", labels if index < parting else labels > 0) for index in range(3)]
    result = objects(labels > 0, tasks)
    row = row_of(result, (15, 14))
    assert (row.fix, row.fix_with) == (fix, result.cells[15, 28] * (fix == "merge"))


@every_method
def test_one_pixel_that_all_drew_survives_beside_large_objects(method):
    labels = np.zeros((140, 300), np.int32)
    labels[10:130, 10:130], labels[10:130, 160:280], labels[70, 145] = 1, 2, 3
    result = objects(labels > 0, [painted(name, labels) for name in "abc"], method=method)
    assert len(result.cell_table) == 3
    assert result.cells[70, 145] > 0


@pytest.mark.parametrize("workers", [1, 4])
def test_outlines_that_nobody_disputes_come_back_as_drawn(workers):
    star = np.array([[5, 5], [30, 9], [55, 5], [50, 30], [54, 52], [30, 46], [6, 54], [10, 28.0]])
    tasks = [Task(f"{index}", "1", (Outline(star),)) for index in range(workers)]
    drawn = paint_outlines(tasks[0].outlines, (60, 60))
    assert np.array_equal(objects(np.zeros((60, 60)), tasks).cells, drawn)


@pytest.mark.parametrize("draw", [polygons, masks])
@pytest.mark.parametrize(
    "thirds",
    [[EVERY[start::3] for start in range(3)], [EVERY[:10], EVERY[10:20], EVERY[20:]]],
    ids=["interleaved", "apart"],
)
def test_three_workers_who_each_outline_a_third_give_all(draw, thirds):
    tasks = [draw(name, third) for name, third in zip("abc", thirds, strict=True)]
    assert found(objects(photograph(discs()), tasks, complete=False), "workers") == list(EVERY)


@pytest.mark.parametrize("drawn", [(0, 1, 6, 7), (0, 5, 24, 29)], ids=["in a corner", "far apart"])
def test_a_task_that_is_declared_partial_says_nothing_about_its_blanks(drawn):
    tile = Tile("whole", 0, 0, *SHAPE[::-1])
    tasks = [polygons(name, drawn, tile=tile, complete=False) for name in "abc"]
    cells = objects(photograph(discs()), tasks).cells
    assert len({cells[centre(index)] for index in EVERY} - {0}) == len(EVERY)


@pytest.mark.parametrize("draw", [polygons, masks])
def test_what_thorough_workers_pass_over_is_neither_kept_nor_invented(draw):
    usual = [index for index in EVERY if index not in (8, 15)]
    tasks = [*(draw(name, usual) for name in "abc"), draw("d", [*usual, 8])]
    assert found(objects(photograph(discs()), tasks)) == usual


def test_ignored_pixels_and_the_outside_of_a_tile_are_not_silence():
    but_one = [index for index in EVERY if index != 8]
    ignored = encode(discs([8], 12))[0]
    tasks = [replace(masks(name, but_one), ignored=ignored) for name in "abc"]
    assert found(objects(BLANK, [*tasks, masks("d")])) == list(EVERY)
    tasks = [
        replace(masks(name, EVERY[:24]), tile=Tile("top", x=0, y=0, width=180, height=120))
        for name in "abc"
    ]
    assert found(objects(BLANK, [*tasks, masks("d")])) == list(EVERY)


def test_where_nobody_worked_the_image_finds_objects_and_says_so():
    result = objects(photograph(discs()), [polygons(name, LEFT) for name in "ab"])
    assert found(result, "workers") == LEFT
    assert found(result, "image") == sorted(set(EVERY) - set(LEFT))
    assert row_of(result, centre(5)).suspicion > row_of(result, centre(0)).suspicion


def test_the_image_parts_objects_that_touch():
    labels = discs(LEFT)
    labels += np.roll(discs([16]), -7, axis=1) + np.roll(discs([16]), 8, axis=1)
    result = objects(photograph(labels), [polygons(name, LEFT) for name in "ab"])
    assert len({0, result.cells[75, 128], result.cells[75, 143]}) == 3


def test_an_image_that_shows_nothing_adds_nothing():
    result = objects(photograph(BLANK), [polygons(name, LEFT) for name in "ab"])
    assert found(result) == LEFT
    assert "no objects were added" in result.messages[0]


def test_whole_masks_need_no_training():
    model = objects(photograph(discs()), [masks(name) for name in "abc"]).model
    assert type(model) is PlusModel
    assert model.network is None


def test_a_worker_who_outlines_spots_is_overruled():
    tasks = [polygons("a", EVERY[:20]), polygons("b", EVERY[10:]), polygons("spots", radius=3)]
    result = objects(photograph(discs()), tasks)
    assert found(result) == list(EVERY)
    assert result.cell_table.area.min() > 150


def test_a_scribbler_whom_nobody_overlaps_is_told_by_the_image():
    random = np.random.default_rng(0)
    places = [(x, y) for x in (120, 150) for y in range(30, 150, 30)]
    rings = (random.uniform(-7, 7, (3, 2)) + place for place in places * 2)
    tasks = [polygons("a", LEFT), Task("scribbler", "1", tuple(map(Outline, rings)))]
    assert found(objects(photograph(discs()), tasks)) == list(EVERY)


def test_repeats_by_one_worker_are_one_opinion():
    labels = three_in_a_row()
    repeats = [replace(painted("a", labels > 0), name=f"{index}") for index in range(5)]
    tasks = [*repeats, painted("b", labels), painted("c", labels)]
    assert len(objects(labels > 0, tasks).cell_table) == 3


def disputed():
    random = np.random.default_rng(1)
    clumps = discs()
    clumps[7:24, 15:46] = 1
    tasks = [masks(name, random.choice(30, 21, replace=False)) for name in "ab"]
    return [*tasks, painted("c", clumps)]


def test_the_live_layer_settles_on_the_result():
    frames = []
    parameters = Parameters(target="objects", learning_sweeps=12, averaging_sweeps=15)
    result = finish(
        Fusion(BLANK, Crowd(tuple(disputed())), parameters).steps(),
        lambda progress: progress.change is None or frames.append(progress.probability()),
    )
    changes = abs(np.diff(frames, axis=0)).sum(axis=(1, 2))
    assert len(frames) == 28
    assert changes[:5].mean() > 3 * changes[-5:].mean() > 0
    assert np.array_equal(frames[-1], result.probability)
    assert np.array_equal(result.probability > 0.5, result.cells > 0)


def test_a_stopped_run_gives_the_consensus_so_far():
    stop = Event()
    stop.set()
    crowd = Crowd(tuple(polygons(name, LEFT) for name in "ab"))
    result = finish(
        Fusion(photograph(discs()), crowd, Parameters(target="objects")).steps(stop=stop)
    )
    assert result.stopped
    assert found(result) == LEFT


def test_a_cache_changes_nothing_after_a_correction():
    image, tasks, cache = photograph(discs()), [polygons("a", LEFT)], FusionCache()
    corrections = Corrections(cells=discs([0], 5), erased=discs([0, 5], 12) > discs([0], 5))
    fused(image, tasks, target="objects", cache=cache)
    again, fresh = (
        fused(image, tasks, target="objects", cache=each, corrections=corrections)
        for each in (cache, None)
    )
    assert np.array_equal(again.cells, fresh.cells)
    assert found(again) == [index for index in EVERY if index != 5]


def test_an_object_is_the_more_suspect_the_fewer_drew_it():
    gone = {"a": [], "b": [], "e": [], "c": [8], "d": [8, 9]}
    tasks = [masks(name, set(EVERY) - set(left_out)) for name, left_out in gone.items()]
    result = objects(BLANK, tasks)
    fewest, fewer, everybody = (row_of(result, centre(index)) for index in (8, 9, 10))
    assert fewest.suspicion > fewer.suspicion > everybody.suspicion
    assert "did not outline" in fewest.reason
    assert result.count_interval[0] <= 30 <= result.count_interval[1]


FEW = [0, 1, 6, 7, 12, 13]


@pytest.mark.parametrize("image", [BLANK, photograph(discs())], ids=["blank", "clear"])
def test_a_perfect_draft_fills_in_what_people_left(image):
    result = objects(image, [polygons("a", FEW)], [masks("machine")])
    assert found(result, "workers") == FEW
    assert found(result, "draft") == sorted(set(EVERY) - set(FEW))


def test_people_and_the_image_mend_a_mediocre_draft():
    draft = discs([index for index in EVERY if index not in (6, 22)])
    draft[7:24, 15:46] = 1
    draft[draft == 2] = 1
    result = objects(photograph(discs()), [polygons("a", FEW)], [painted("machine", draft)])
    assert found(result) == list(EVERY)
    assert row_of(result, centre(22)).support == "image"


def test_a_terrible_draft_does_no_harm():
    draft = painted("machine", np.roll(discs(), (11, 11), axis=(0, 1)))
    assert found(objects(photograph(discs()), [polygons("a", FEW)], [draft])) == list(EVERY)
    assert found(objects(BLANK, [polygons("a", FEW)], [draft])) == FEW


def test_touching_labels_from_files_give_their_eighteen_objects(data):
    case = data / "faults" / "touching-labels"
    for method in METHOD_NAMES:
        crowd = read_crowd(case / "masks")
        result = fuse(case / "nuclei.tif", crowd, target="objects", method=method, progress=False)
        assert len(result.cell_table) == 18


SCATTERED = [0, 5, 14, 24, 29]


@pytest.mark.parametrize("sign", [1, -1])
def test_five_scattered_outlines_find_the_objects_between_them(sign):
    result = objects(sign * photograph(discs()), [polygons("a", SCATTERED)])
    assert found(result) == list(EVERY)
    assert found(result, "workers") == SCATTERED
    assert 0 < result.missed < 5


def bright_and_dim():
    """The discs on the left are nine times as bright as the others."""
    light = 0.11 * (discs() > 0) + 0.89 * (discs(LEFT) > 0)
    return ndimage.gaussian_filter(light, 1) + np.random.default_rng(0).normal(0, 0.02, SHAPE)


def test_outlined_dim_objects_teach_that_their_like_count():
    result = objects(bright_and_dim(), [polygons("a", [0, 4, 8, 13, 17, 24, 27])])
    assert found(result) == list(EVERY)
    assert len(result.cell_table) == len(EVERY)


@pytest.mark.parametrize("outlined", [[0, 1, 6, 7, 12], [0, 2, 13, 24, 26]])
def test_objects_unlike_any_outlined_are_offered_and_counted_as_missed(outlined):
    result = objects(bright_and_dim(), [polygons("a", outlined)])
    assert found(result) == LEFT
    runs = result.likely_missed
    offered = discs()[runs.row, (runs.start + runs.stop) // 2]
    assert set(offered) - {0} == {index + 1 for index in EVERY if index not in LEFT}
    assert 5 < result.missed < 15
    assert result.count_interval[1] >= len(EVERY)


def test_few_are_said_to_be_missed_where_all_are_plain():
    result = objects(photograph(discs()), [polygons("a", [0, 1, 6, 7, 12])])
    assert found(result) == list(EVERY)
    assert result.missed < 1.5


def discs_and_rings(rings):
    return photograph(discs()) - ndimage.gaussian_filter(1.0 * (discs(rings, 3) > 0), 1)


def test_objects_of_another_kind_among_the_outlines_stay_out():
    wanted = [index for index in EVERY if (index + index // 6) % 2]
    image = photograph(discs(wanted)) + 0.4 * (discs(set(EVERY) - set(wanted)) > 0)
    result = objects(image, [polygons("a", wanted)])
    assert not set(found(result)) & {7, 9, 14, 16, 19, 21}


def test_deleted_objects_teach_the_image_that_they_lay_in():
    rings = [3, 8, 10, 13, 16, 19, 21, 27]
    image, tasks, cache = discs_and_rings(rings), [polygons("a", SCATTERED)], FusionCache()
    assert found(fused(image, tasks, target="objects", cache=cache)) == list(EVERY)
    corrections = Corrections(cells=discs([1, 2]), erased=discs(rings[:4]) > 0)
    result = fused(image, tasks, target="objects", cache=cache, corrections=corrections)
    assert found(result) == [index for index in EVERY if index not in rings]
    assert np.array_equal(result.cells * np.isin(result.cells, [2, 3]), discs([1, 2]))
    assert found(fused(image, tasks, target="objects", cache=cache)) == list(EVERY)


def test_the_interval_holds_the_count_without_any_one_worker():
    tasks = [masks(f"w{count}", range(count)) for count in (8, 12, 16, 26, 30)]
    low, high = objects(BLANK, tasks).count_interval
    for gone in tasks:
        assert low <= len(objects(BLANK, [t for t in tasks if t is not gone]).cell_table) <= high
    agreed = objects(BLANK, [masks(name, range(16)) for name in "abcde"]).count_interval
    assert np.ptp(agreed) <= 2 < 14 <= high - low
