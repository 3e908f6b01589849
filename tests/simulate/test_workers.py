from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
from skimage.draw import polygon2mask

from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.errors import InputError
from napari_iastaple.model.crowd import Tile
from napari_iastaple.simulate.sample import make_sample
from napari_iastaple.simulate.tissue import ReferenceCells
from napari_iastaple.simulate.workers import SimulatedWorker, answer, hire_workers

# Squares of 19 px with gaps in their ids; the walls' middles lie at 19.5, 39.5 and so on.
SQUARES = np.kron(1000 * np.arange(1, 37).reshape(6, 6), np.pad(np.ones((19, 19), int), (0, 1)))
FLAWLESS = SimulatedWorker("w", "careful", 0, 0, (0, 0), 0, 20, 0, 0, 1)
REQUEST = Request(Tile("t.png", 10, 10, 100, 100), 20)


def drawn(request=REQUEST, **habits):
    task = answer(
        replace(FLAWLESS, **habits), request, ReferenceCells(SQUARES), np.random.default_rng(0)
    )
    return task.outlines


def shapes(outlines):
    return [shapely.Polygon(each.points) for each in outlines]


def test_a_flawless_worker_outlines_the_whole_cells_along_their_walls():
    boxes = shapely.bounds(shapes(drawn()))
    assert len(boxes) == 16
    assert np.abs((boxes + 10.5) % 20 - 10).max() < 0.5


def test_workers_leave_shown_cells_and_keep_to_the_number():
    first = drawn(replace(REQUEST, cells=10))
    second = drawn(replace(REQUEST, shown=first))
    assert (len(first), len(second)) == (10, 6)
    assert len({tuple(each.points.mean(0) // 20) for each in first + second}) == 16


def test_workers_outline_just_the_marked_cells():
    (shape,) = shapes(drawn(replace(REQUEST, marks=((50, 30), (52, 33), (12, 12)))))
    assert shape.centroid.coords[0] == pytest.approx((49.5, 29.5), abs=0.5)


@pytest.mark.parametrize(
    ("habit", "area"), [({"merges": 1}, 800), ({"splits": 1}, 200), ({"inset": 2}, 256)]
)
def test_mistakes_change_the_area(habit, area):
    assert np.median(shapely.area(shapes(drawn(**habit)))) == pytest.approx(area, rel=0.12)


def test_a_shift_moves_every_outline():
    moved = zip(drawn(), drawn(shift=(2, -1)), strict=True)
    assert np.vstack([b.points - a.points for a, b in moved]).mean(0) == pytest.approx((2, -1))


def test_a_copier_repeats_one_shape_and_returns_the_shown_outlines():
    shown = drawn(replace(REQUEST, cells=3))
    outlines = drawn(replace(REQUEST, shown=shown), kind="copier")
    assert outlines[-3:] == shown
    assert Counter(shapely.area(shapes(outlines[:-3])).round(-1)).most_common(1)[0][1] > 8


def test_careful_workers_beat_sloppy_ones_who_beat_cheats():
    sample = make_sample(shape=(200, 200), workers=12)
    kinds = {worker.name: worker.kind for worker in hire_workers(12)}
    areas, scores = np.bincount(sample.reference.ravel()), {}
    for task in sample.crowd.tasks:
        for outline in task.outlines:
            inside = polygon2mask((200, 200), outline.points[:, ::-1] - 0.5) & (
                sample.reference > 0
            )
            shared = np.bincount(sample.reference[inside], minlength=len(areas))
            best = (shared / (areas + inside.sum() - shared)).max()
            scores.setdefault(kinds[task.worker], []).append(best)
    mean = {kind: np.mean(each) for kind, each in scores.items()}
    assert mean["careful"] > 0.88 > mean["sloppy"] > 0.65 > max(mean["scribbler"], mean["copier"])


def test_the_shares_of_each_kind_are_kept():
    kinds = Counter(worker.kind for worker in hire_workers(20, cheats=0.2, sloppy=0.25))
    assert kinds == {"careful": 11, "sloppy": 5, "scribbler": 2, "copier": 2}
    with pytest.raises(InputError, match="more than 1"):
        hire_workers(5, cheats=0.8)


def test_an_empty_reference_is_refused():
    with pytest.raises(InputError, match="no cells"):
        ReferenceCells(np.zeros((9, 9), np.int32))
