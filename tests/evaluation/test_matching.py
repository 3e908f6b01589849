import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from napari_iastaple.evaluation.matching import match_close_cells


def test_a_cell_gives_up_its_nearest_partner_so_that_both_are_matched():
    reference = np.array([[0.0, 0], [0, 4]])
    result = np.array([[0.0, 1], [0, -3]])
    rows, columns = match_close_cells(reference, np.array([3.5, 3.5]), result)
    assert sorted(zip(rows, columns, strict=True)) == [(0, 1), (1, 0)]


@given(st.integers(0, 10_000), st.integers(0, 25), st.integers(0, 25))
def test_it_equals_the_dense_hungarian_method(seed, count, others):
    random = np.random.default_rng(seed)
    reference, result = random.uniform(0, 20, (count, 2)), random.uniform(0, 20, (others, 2))
    radii = random.uniform(1, 6, count)
    distances = cdist(reference, result)
    costs = np.where(distances <= radii[:, None], distances, 1e6)
    best = costs[linear_sum_assignment(costs)]
    rows, columns = match_close_cells(reference, radii, result)
    assert len(set(rows)) == len(set(columns)) == len(rows) == (best < 1e6).sum()
    assert costs[rows, columns].sum() == pytest.approx(best[best < 1e6].sum())
