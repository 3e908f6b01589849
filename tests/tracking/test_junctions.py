import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.spatial import KDTree, Voronoi

from napari_iastaple.evaluation.junctions import measure_junctions
from napari_iastaple.geometry.labels import part_cells, watershed
from napari_iastaple.project.storage.export import export_file


def mosaic(seeds, shape):
    places = np.indices(shape).reshape(2, -1).T + 0.5
    return (KDTree(seeds).query(places)[1].reshape(shape) + 1).astype(np.int32)


@pytest.mark.parametrize("walls", [False, True])
def test_lengths_are_those_of_the_true_walls_at_any_slope(walls):
    seeds = np.random.default_rng(0).uniform(0, 400, (80, 2))
    cells, spacing, true = mosaic(seeds, (400, 400)), (0.5, 0.2), Voronoi(seeds)
    if walls:
        cells = watershed(part_cells(cells), np.zeros(cells.shape, np.uint8))
    table = measure_junctions(cells, spacing=spacing)
    table, errors = table.set_index(["cell_a", "cell_b"]), []
    for pair, corners in true.ridge_dict.items():
        ends = true.vertices[corners]
        step = ends[1] - ends[0]
        if min(corners) >= 0 and (abs(ends - 200) < 195).all() and np.hypot(*step) > 10:
            row = table.loc[tuple(sorted(np.add(pair, 1)))]
            assert not row.at_edge
            errors.append(
                [row.length_px / np.hypot(*step), row.length_um / np.hypot(*step * spacing)]
            )
    assert len(errors) > 100
    assert np.mean(errors, axis=0) == pytest.approx(1, abs=0.02)
    assert np.std(errors, axis=0).max() < 0.07


def test_a_curved_wall_is_not_its_chord():
    cells = 1 + (np.hypot(*np.indices((80, 80)) - 40.3) < 30).astype(np.int32)
    assert measure_junctions(cells).length_px.item() == pytest.approx(60 * np.pi, rel=0.02)


@pytest.mark.parametrize(("middle", "expected"), [([1, 0, 2], 20), ([1, 2, 2], 15)])
def test_intensity_is_that_of_the_wall_or_else_of_both_sides(middle, expected):
    cells = np.tile(np.array([1, 1, *middle, 2, 2], np.int32), (9, 1))
    pixels = np.tile([0, 0, 10, 20, 70, 0, 0], (9, 1))[..., None] * [1, 2]
    (row,) = measure_junctions(cells, pixels).itertuples()
    assert (row.intensity_ch0, row.intensity_ch1) == (expected, 2 * expected)
    assert (row.length_px, row.at_edge, np.isnan(row.length_um)) == (9, True, True)


def test_an_image_without_neighbours_has_no_rows():
    assert measure_junctions(np.zeros((5, 5), np.int32), np.zeros((5, 5))).empty


def quartet(squeeze):
    """Cells 1 and 2 share a wall if `squeeze` is above 0, and 3 and 4 if it is below."""
    a, b = 20 - squeeze, 20 + squeeze
    return mosaic(np.array([[-a, -a], [a, a], [-b, b], [b, -b]]) + 50, (100, 100))


def exported(folder, frames, **options):
    tifffile.imwrite(folder / "m.tif", np.array(frames, "u2"), imagej=True)
    export_file(folder / "m.tif", folder / "out", ["junctions"], axes="TYX", **options)
    return pd.read_csv(folder / "out" / "junctions.csv")


def marked(table, column):
    return table[table[column] > 0][["frame", "cell_a", "cell_b", column]].to_numpy().tolist()


def test_exchanges_are_marked_even_through_a_point(tmp_path):
    table = exported(tmp_path, list(map(quartet, (3, 2, 0, 0, -2, 2))))
    assert marked(table, "t1_lost") == [[1, 1, 2, 1], [4, 3, 4, 2]]
    assert marked(table, "t1_gained") == [[4, 3, 4, 1], [5, 1, 2, 2]]


def test_a_wall_that_returns_a_loss_and_a_division_are_no_exchanges(tmp_path):
    speck = np.hypot(*np.indices((100, 100)) - 49.5) < 12
    divided = np.where((quartet(-2) == 1) & np.tri(100, dtype=bool), 5, quartet(-2))
    movies = (
        [quartet(2), quartet(0), quartet(2), divided],
        [np.where(speck, 5, quartet(0)), quartet(-2)],
    )
    for frames in movies:
        table = exported(tmp_path, frames, overwrite=True)
        assert not table[["t1_lost", "t1_gained"]].any(axis=None)


def test_a_cell_that_is_left_out_takes_its_walls_with_it(tmp_path):
    cells = quartet(3)
    cells[10:13, 10:13] = 5
    table = exported(tmp_path, [cells] * 2, min_pixels=10)
    assert (len(table), table.cell_b.max()) == (10, 4)


@pytest.mark.parametrize("turns", range(4))
def test_a_wall_that_slants_into_the_edge_is_at_it(turns):
    cells = np.full((9, 9), 3, np.int32)
    cells[:5], cells[5] = [1, 1, 1, 1, 0, 2, 2, 2, 2], 0
    cells[0] = [1, 1, 1, 0, 0, 2, 2, 2, 2]
    assert measure_junctions(np.rot90(cells, turns).copy()).at_edge.tolist() == [True] * 3
