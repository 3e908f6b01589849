from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import shapely

from napari_iastaple.crowdsourcing.ledger import Round
from napari_iastaple.crowdsourcing.suspects import next_for_suspects
from napari_iastaple.model.crowd import Outline, Task
from tests.crowdsourcing.scenes import answered, board, square

CELLS = np.kron(np.arange(1, 401).reshape(20, 20), np.pad(np.ones((9, 9), int), (0, 1)))
LEDGER = board((200, 200), mode="doubt")


def fusion(suspicions, corrected=()):
    """A result on a board of 20 x 20 cells, numbered in reading order."""
    table = pd.DataFrame({"cell": range(1, 401), "suspicion": 0.0, "support": "workers"})
    table["suspicion"] = table["cell"].map(suspicions).fillna(0)
    table.loc[table["cell"].isin(corrected), "support"] = "corrected"
    workers = pd.DataFrame({"worker": ["ann", "cheat"], "flag": ["", "scribbles"]})
    return SimpleNamespace(cells=CELLS.astype(np.int32), cell_table=table, workers=workers)


def marked(planned):
    return [sorted(CELLS[int(y), int(x)] for x, y in each.marks) for each in planned.requests]


def test_suspect_neighbours_share_a_task_and_the_worst_come_first():
    planned = next_for_suspects(LEDGER, fusion({43: 0.3, 44: 0.3, 337: 0.9}))
    assert marked(planned) == [[337], [43, 44]]
    assert planned.requests[0].marks == ((164.5, 164.5),)


def test_marked_cells_lie_whole_in_their_tile_and_are_asked_for_once():
    planned = next_for_suspects(LEDGER, fusion(dict.fromkeys(range(1, 401), 0.5)))
    cells = [cell for each in marked(planned) for cell in each]
    assert len(cells) == len(set(cells)) > 250
    for request, asked in zip(planned.requests, marked(planned), strict=True):
        x, y, width, height = request.box
        assert len(asked) <= 20
        assert not request.shown
        assert np.isin(CELLS[y : y + height, x : x + width], asked).sum() == 81 * len(asked)


def test_a_small_cell_that_the_fusion_overruled_gets_one_dot_of_its_own():
    drawn = (square(50, 50), square(100, 100, side=4))
    tasks = (Task("ann", "1", drawn), Task("cheat", "1", (square(20, 20, side=4),)))
    ledger = replace(LEDGER, earlier=tasks)
    planned = next_for_suspects(ledger, fusion({}))
    assert [each.marks for each in planned.requests] == [((101.5, 101.5),)]

    slip = answered(ledger, planned, lambda request: (square(110, 110, side=4),))
    assert "would not help" in next_for_suspects(slip, fusion({}))
    assert "would not help" in next_for_suspects(ledger, fusion({}, corrected=[211]))


def test_a_dot_avoids_the_wall_within_a_merged_cell_and_the_hollow_of_a_bent_outline():
    result, gray = fusion({43: 1}), 1.0 * (CELLS == 0)
    result.cells[20:49, 20:49], gray[20:49, 20:49] = 43, 0
    gray[20:49, 33:36] = gray[19:50, [19, 20, 48, 49]] = gray[[19, 20, 48, 49], 19:50] = 1
    result.cells[100:140, 100:140] = 211
    bent = shapely.box(105, 105, 125, 125) - shapely.box(110, 110, 125, 125)
    ledger = replace(
        LEDGER, earlier=(Task("ann", "1", (Outline(np.array(bent.exterior.coords)),)),)
    )
    (x, _), other = (r.marks[0] for r in next_for_suspects(ledger, result, gray).requests)
    assert 4 < abs(x - 34.5) < 11
    assert bent.buffer(-1).contains(shapely.Point(other))


def test_a_hole_is_asked_about_if_one_worker_left_it_and_until_another_declines():
    holed, blank = fusion({}), Task("ann", "1", (square(50, 50),), complete=True)
    holed.cells[CELLS == 43] = 0
    ledger = replace(LEDGER, earlier=(blank,))
    planned = next_for_suspects(ledger, holed, unbound=fusion({}))
    assert marked(planned) == [[43]]
    outlined = answered(ledger, planned, lambda request: (square(20, 20),))
    assert marked(next_for_suspects(outlined, holed, unbound=fusion({}))) == [[43]]
    declined = answered(ledger, planned, lambda request: ())
    twice = replace(LEDGER, earlier=(blank, replace(blank, worker="bob")))
    for settled in (declined, twice):
        assert "would not help" in next_for_suspects(settled, holed, unbound=fusion({}))


def test_it_says_when_more_would_not_help():
    assert "would not help" in next_for_suspects(LEDGER, fusion({43: 0.01, 337: 0.01}))


def test_cut_corrected_and_outside_cells_are_not_asked_for():
    tissue = np.ones((200, 200), bool)
    tissue[150:] = False
    result = fusion({5: 1, 43: 1, 337: 1, 210: 1}, corrected=[43])
    assert marked(next_for_suspects(replace(LEDGER, tissue=tissue), result)) == [[210]]


def test_a_fusion_without_cells_ends_the_job():
    empty = fusion({})
    empty.cells = np.zeros((200, 200), np.int32)
    assert isinstance(next_for_suspects(LEDGER, empty), str)


def test_a_cell_that_stays_suspect_is_given_up():
    ledger, result = LEDGER, fusion({210: 1})
    while isinstance(planned := next_for_suspects(ledger, result), Round):
        ledger = answered(ledger, planned)
        assert len(ledger.rounds) <= 4
    assert len(ledger.rounds) > 1
