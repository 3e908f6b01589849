"""A chessboard of square cells, on which coverage can be counted by eye."""

import numpy as np

from napari_iastaple.crowdsourcing.ledger import Ledger, Round, record_answers
from napari_iastaple.crowdsourcing.passes import next_in_pass
from napari_iastaple.crowdsourcing.rules import rules_for
from napari_iastaple.model.crowd import Outline, Task

WIDTH = 10


def square(x, y, side=WIDTH):
    return Outline(np.array([[0, 0], [side, 0], [side, side], [0, side]], float) + np.array([x, y]))


def board(shape=(100, 100), tissue=None, **rules):
    return Ledger(shape, rules_for(WIDTH, **{"tile_size": 60, "passes": 1} | rules), tissue)


def diligent(request):
    """The first of the tile's squares that are not shown as done."""
    x, y, width, height = request.box
    done = {tuple((each.points[0] + 0.5) // WIDTH * WIDTH) for each in request.shown}
    corners = [
        (left, top)
        for top in range(0, y + height - WIDTH + 1, WIDTH)
        for left in range(0, x + width - WIDTH + 1, WIDTH)
        if left >= x and top >= y and (left, top) not in done
    ]
    rng = np.random.default_rng(list(request.name.encode()))
    return tuple(
        Outline(square(*corner).points + rng.uniform(-0.4, 0.4, (4, 2)))
        for corner in corners[: request.cells]
    )


def answered(ledger, planned, draw=diligent):
    tasks = [Task("ann", each.name, draw(each), each.tile) for each in planned.requests]
    return record_answers(ledger.with_round(planned), tasks)[0]


def run_to_end(ledger, draw=diligent):
    while isinstance(planned := next_in_pass(ledger), Round):
        assert len(ledger.rounds) < 100
        ledger = answered(ledger, planned, draw)
    return ledger, planned
