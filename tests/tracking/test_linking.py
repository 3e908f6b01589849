import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, spatial

import napari_iastaple as ia
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.tracking.linking import Cells, link

TISSUE = make_tissue((200, 240), 18, seed=3).reference
MIDDLE = int(ndimage.maximum_filter(TISSUE, 3)[100, 120])


def shuffled(frame, seed):
    order = np.r_[0, np.random.default_rng(seed).permutation(frame.max()) + 1]
    return order[frame], order


def halved(frame, cell):
    columns = np.arange(frame.shape[1])
    right = (frame == cell) & (columns > np.argwhere(frame == cell)[:, 1].mean())
    return np.where(right, frame.max() + 1, frame)


def flowed(frame):
    y, x = np.indices(frame.shape)
    return ndimage.map_coordinates(
        frame, [y + 10 * np.sin(x / 70), x + 14 * np.sin(y / 80)], order=0
    )


@pytest.mark.parametrize(
    "move",
    [
        lambda frame: frame,
        lambda frame: ndimage.shift(frame, (23, -31), order=0),
        lambda frame: ndimage.rotate(frame, 6, order=0, reshape=False),
        flowed,
    ],
    ids=["still", "shifted", "turned", "flowing"],
)
def test_cells_are_followed_further_than_their_width(move):
    later, order = shuffled(move(TISSUE), 0)
    first, second = (
        rows.set_index("cell").track for _, rows in ia.track([TISSUE, later]).groupby("frame")
    )
    whole = np.bincount(move(TISSUE).ravel()) > np.bincount(TISSUE.ravel())[: len(order)] * 0.8
    cells = np.flatnonzero(whole)[1:]
    assert np.mean(first[cells].to_numpy() == second[order[cells]].to_numpy()) > 0.98


def test_a_division_ends_a_track_and_begins_two():
    divided = halved(TISSUE, MIDDLE)
    table = ia.track(np.stack([TISSUE, divided, divided]))
    mother = table[(table.frame == 0) & (table.cell == MIDDLE)].track.item()
    daughters = table[table.parent > 0]
    assert set(daughters.parent) == {mother}
    assert daughters.cell.tolist() == [MIDDLE, divided.max()] * 2
    assert table.track.nunique() == TISSUE.max() + 2


def test_a_lost_cell_has_no_heir_and_a_blank_frame_ends_all_tracks():
    table = ia.track([TISSUE, TISSUE * (TISSUE != MIDDLE), 0 * TISSUE, TISSUE])
    assert table.track.nunique() == 2 * TISSUE.max()
    assert not table.parent.any()


def test_separate_objects_in_a_volume_are_followed():
    first = np.zeros((8, 40, 40), np.uint8)
    first[2:5, 5:10, 5:10], first[4:7, 25:32, 20:27] = 1, 2
    table = ia.track(np.stack([first, (3 - np.roll(first, 2, 2)) % 3]))
    assert table.track.tolist() == [1, 2, 2, 1]


def dots(places, radii):
    y, x = np.indices((240, 240))
    labels = np.zeros(y.shape, np.uint8)
    for label, ((row, column), radius) in enumerate(zip(places, radii, strict=True), 1):
        labels[np.hypot(y - row, x - column) <= radius] = label
    return labels


def test_free_cells_may_wander_beyond_their_width_and_daughters_may_part():
    places = np.mgrid[30:240:60, 30:240:60].reshape(2, -1).T
    turn = np.random.default_rng(0).uniform(0, 7, 16)
    later = places + 12 * np.c_[np.cos(turn), np.sin(turn)]
    later = np.r_[later[:-1], places[-1] + [(0, 9), (0, -9)]]
    table = ia.track([dots(places, [5] * 16), dots(later, [5] * 15 + [4, 4])])
    assert table.track[16:].tolist() == [*range(1, 16), 17, 18]
    assert table.parent[16:].tolist() == [0] * 15 + [16, 16]


def test_a_stage_jump_is_found_in_a_regular_tissue():
    rng = np.random.default_rng(0)
    seeds = np.array([(17 * y, 20 * x + 10 * (y % 2)) for y, x in np.ndindex(18, 15)], float)
    pixels = np.moveaxis(np.indices((280, 250)), 0, -1)
    tissue = spatial.KDTree(seeds + rng.normal(0, 3, seeds.shape)).query(pixels)[1] + 1
    before, after = (
        Cells.of(part.astype("i4")) for part in (tissue[70:270, :200], tissue[:200, 35:235])
    )
    origin, whole = link(before, after), np.isin(after.ids, before.ids[~before.cut]) & ~after.cut
    assert whole.sum() > 30
    assert (origin == after.ids)[whole].all()


def test_two_cells_may_go_opposite_ways():
    movie = [dots([(50, 85 - 6 * t), (50, 100 + 6 * t)], [6, 6]) for t in range(4)]
    assert ia.track(movie).track.tolist() == [1, 2] * 4


def test_a_lone_cell_divides_rather_than_drifts_onto_a_daughter():
    movie = [dots([(50, 50)], [8]), dots([(50, 41), (50, 59)], [6, 6])]
    assert ia.track(np.array(movie)[:, :100, :100]).parent.tolist() == [0, 1, 1]


def test_nuclei_are_followed_in_thick_slices():
    rng = np.random.default_rng(0)
    places = np.mgrid[24:25, 15:120:30, 15:120:30].reshape(3, -1).T
    voxels = np.moveaxis(np.indices((12, 120, 120)), 0, -1) * [4, 1, 1]
    movie = []
    for _ in range(4):
        apart, nucleus = spatial.KDTree(places + rng.normal(0, 2.5, places.shape)).query(voxels)
        movie.append((nucleus + 1) * (apart < 6))
    table = ia.track(np.stack(movie))
    assert table.track.tolist() == table.cell.tolist()


def test_cells_that_enter_at_the_edge_are_no_daughters():
    movie = [TISSUE[20:180, start : start + 180] for start in range(0, 24, 4)]
    assert not ia.track(movie).parent.any()


def test_the_users_links_stand():
    cells = Cells.of(TISSUE)
    origin = link(cells, cells, {1: 2, 2: 1, 3: 0})
    assert origin.tolist() == [2, 1, 0, *range(4, TISSUE.max() + 1)]


def test_a_file_is_a_movie(tmp_path):
    movie = np.stack([TISSUE, shuffled(TISSUE, 1)[0]]).astype("u2")
    tifffile.imwrite(tmp_path / "labels.tif", movie)
    assert ia.track(tmp_path / "labels.tif").equals(ia.track(movie))


@pytest.mark.parametrize("movie", [TISSUE, [TISSUE > 0], [TISSUE / 2], [TISSUE, TISSUE[1:]]])
def test_what_is_no_label_movie_is_refused(movie):
    with pytest.raises(ia.InputError):
        ia.track(movie)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(np.uint8, (3, 4, 5), elements=st.integers(0, 6)))
def test_each_cell_has_one_row_and_each_track_one_cell_a_frame(movie):
    movie[:, 0, :2] = 7, 8
    table = ia.track(movie)
    assert len(table) == sum(len(np.unique(frame[frame > 0])) for frame in movie)
    assert not table.duplicated(["frame", "track"]).any()
    spans = table.groupby("track").frame.agg(["min", "max", "size"])
    assert (spans["max"] - spans["min"] + 1 == spans["size"]).all()
    born = table[table.parent > 0].groupby("track").first()
    assert (spans["max"][born.parent].to_numpy() + 1 == born.frame).all()
