import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_iastaple.editing.patches import mend
from tests.editing.scenes import fresh, grid, ids, merged_grid, patched, tissue


def mended(painted, **options):
    return patched(painted, mend(grid(), painted, fresh(), **options))


def test_paint_across_a_wall_pushes_the_wall():
    painted = grid()
    painted[13:24, 20:28] = 6
    expected = painted.copy()
    expected[13:24, 28] = 0
    np.testing.assert_array_equal(mended(painted), expected)


def test_filling_a_cell_with_its_neighbours_colour_merges_them():
    np.testing.assert_array_equal(mended(np.where(grid() == 7, 6, grid())), merged_grid())


def test_an_eraser_stroke_splits_a_cell():
    painted = grid()
    painted[13:24, 20] = 0
    after = mended(painted)
    assert (after[18, 15], after[18, 22]) == (6, 100)


def test_paint_in_a_distant_cells_colour_is_a_new_cell():
    painted = grid()
    painted[28:33, 40:45] = 1
    after = mended(painted)
    np.testing.assert_array_equal(after == 1, grid() == 1)
    assert (after[28:33, 40:45] == 100).all()


def test_a_fill_that_runs_along_the_walls_spares_the_cells():
    after = mended(np.where(grid() == 0, 50, grid()), gently=True)
    np.testing.assert_array_equal(after[grid() != 0], grid()[grid() != 0])
    assert len(ids(after)) <= 13


def test_a_valid_mesh_is_left_as_it_is():
    np.testing.assert_array_equal(mended(merged_grid()), merged_grid())


DABS = st.tuples(st.integers(0, 47), st.integers(0, 55), st.integers(1, 14), st.integers(0, 17))


@given(st.integers(0, 20), st.lists(DABS, min_size=1, max_size=6), st.booleans())
def test_any_painting_becomes_a_valid_mesh(seed, dabs, gently):
    before = tissue(seed)
    painted = before.copy()
    for row, column, size, colour in dabs:
        painted[row : row + size, column : column + 15 - size] = colour
    patched(painted, mend(before, painted, fresh(), gently=gently))
