import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_iastaple.editing import edits
from napari_iastaple.editing.corrections import (
    DELETED,
    EDITED,
    adopt_result,
    collect_corrections,
    correction_map,
    current_result,
    revert,
)
from napari_iastaple.editing.patches import fresh_ids
from napari_iastaple.editing.queue import ReviewQueue
from napari_iastaple.model.job import ArrayImage, ImageWork
from tests.editing.scenes import (
    assert_valid,
    fresh,
    grid,
    ids,
    merged_grid,
    middle,
    patched,
    path,
    result_of,
    tissue,
    work_on,
)


def split(work):
    """Part cell 6 of the merged grid. The new cell is 13."""
    line = path((13, 24), (23, 24))
    work.cells = patched(work.cells, edits.split_along(work.cells, line, fresh_ids(work.cells)))
    return work


def test_an_untouched_result_has_no_corrections():
    assert collect_corrections(work_on(grid())) is None
    assert collect_corrections(ImageWork(ArrayImage("new", grid()))) is None


def test_edited_accepted_and_deleted_cells_are_collected():
    work = split(work_on(merged_grid()))
    work.accepted = {1, 2}
    work.cells[work.cells == 2] = 0
    corrections = collect_corrections(work)
    assert ids(corrections.cells) == {1, 6, 13}
    np.testing.assert_array_equal(corrections.erased, grid() == 2)


def test_the_wall_between_deleted_cells_is_erased_with_them():
    work = work_on(grid())
    work.cells[np.isin(work.cells, [6, 7])] = 0
    np.testing.assert_array_equal(collect_corrections(work).erased, merged_grid() == 6)


def test_an_unmended_brush_stroke_is_collected_as_a_valid_mesh():
    work = work_on(grid())
    work.cells[13:24, 20:28] = 6
    corrections = collect_corrections(work)
    assert_valid(corrections.cells)
    assert (corrections.cells[13:24, 13:28] == 6).all()


def test_corrections_outlive_several_fusions_that_ignore_them():
    work = split(work_on(merged_grid()))
    work.cells[work.cells == 1] = 0
    expected = work.cells.copy()
    for _ in range(2):
        adopt_result(work, result_of(merged_grid()))
        np.testing.assert_array_equal(work.cells, expected)
        assert work.accepted == {6, 13}
        assert set(work.result.cell_table["cell"]) == ids(expected)


def test_a_fusion_that_reuses_a_corrected_id_does_not_join_two_cells():
    work = split(work_on(merged_grid()))
    adopt_result(work, result_of(np.where(merged_grid() == 1, 13, merged_grid())))
    assert_valid(work.cells)
    assert work.cells[middle(7)] == 13
    assert work.cells[middle(1)] not in (0, 13, *work.accepted)


def test_adopting_writes_into_none_of_the_old_arrays():
    work = split(work_on(merged_grid()))
    cells, before, result = work.cells, work.cells.copy(), result_of(tissue(0, (37, 49)))
    adopt_result(work, result)
    np.testing.assert_array_equal(cells, before)
    np.testing.assert_array_equal(result.cells, tissue(0, (37, 49)))


@given(st.integers(0, 30), st.integers(0, 30), st.sets(st.integers(1, 12), max_size=6))
def test_any_fusion_gives_way_to_accepted_and_deleted_cells(first, second, chosen):
    work = work_on(tissue(first))
    deleted = work.cells == 13
    work.accepted, work.cells[deleted] = set(chosen), 0
    before = work.cells.copy()
    adopt_result(work, result_of(tissue(second)))
    assert_valid(work.cells)
    assert not work.cells[deleted].any()
    assert work.accepted == chosen & ids(before)
    for cell in work.accepted:
        np.testing.assert_array_equal(work.cells == cell, before == cell)


def test_reverting_one_half_of_a_split_restores_the_cell_and_no_other():
    work = split(work_on(merged_grid()))
    work.cells[work.cells == 2] = 0
    after = patched(work.cells, revert(work.result.cells, work.cells, middle(7)))
    np.testing.assert_array_equal(after, np.where(merged_grid() == 2, 0, merged_grid()))
    np.testing.assert_array_equal(
        patched(after, revert(work.result.cells, after, middle(2))), merged_grid()
    )


def test_the_map_shows_each_kind_of_correction():
    cells = np.where(merged_grid() == 1, 0, merged_grid())
    kinds = correction_map(grid(), cells, edited={1, 6, 7}, accepted={6, 12}, erased=None)
    assert [kinds[middle(cell)] for cell in (1, 7, 12, 2)] == [DELETED, EDITED, 1, 0]


def test_the_table_mask_and_walls_follow_edits():
    work = work_on(merged_grid(), fix="merge", fix_with=6)
    split(work).accepted.add(2)
    work.cells[work.cells == 12] = 0
    table = current_result(work).cell_table.set_index("cell")
    assert set(table.index) == ids(work.cells)
    assert set(table.index[table["reviewed"]]) == {2, 6, 13}
    assert table.loc[13, ["area", "x", "y", "support"]].tolist() == [144, 30.5, 18.5, "corrected"]
    assert table.loc[6, ["area", "suspicion"]].tolist() == [144, 0]
    assert table.loc[5, ["suspicion", "fix"]].tolist() == [0.2, ""]
    assert table["outlines"].dtype.kind == "i"
    result = current_result(work)
    assert result.mask[13:24, 24].all()
    walls = result.walls.set_index(["a", "b"])["probability"]
    assert (walls[1, 2], walls[6, 13]) == (0.7, 1)


def test_the_mask_of_objects_follows_edits():
    work = work_on(grid(), "objects")
    work.cells = patched(work.cells, edits.delete(work.cells, path(middle(3))))
    work.cells = patched(
        work.cells, edits.add(work.cells, path((8, 8), (8, 16), (16, 16)), fresh())
    )
    np.testing.assert_array_equal(current_result(work).mask, work.cells != 0)


def test_the_queue_skips_reviewed_cells_and_counts_the_errors_left():
    queue = ReviewQueue(result_of(grid()).cell_table)
    assert [queue[at].cell for at in range(3)] == [12, 11, 10]
    assert queue[0].centre == middle(12)
    assert queue.next_open(0, {11, 10}) == 3
    assert queue.next_open(11, {12}) == 1
    assert queue.next_open(0, ids(grid())) is None
    progress = queue.progress({12, 11, 99}, {12})
    assert (progress.reviewed, progress.cells) == (2, 12)
    # One error was found where 1.05 were expected.
    assert progress.errors_left == pytest.approx(sum(range(10)) / 20 * (2 + 1) / (2 + 1.05))
