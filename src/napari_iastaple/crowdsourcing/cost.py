"""What a round and a whole job will cost."""

from math import ceil

import numpy as np

from napari_iastaple.crowdsourcing.coverage import count_in, lay_tiles, wanted_area
from napari_iastaple.crowdsourcing.ledger import Ledger
from napari_iastaple.errors import count

MTURK_FEE = 0.2
SECONDS_A_CELL = 10
"""An assumption, not a measurement."""


def tasks_in_a_pass(ledger: Ledger) -> int:
    """Each tile needs enough tasks for the cells that it shows whole."""
    rules, boxes = ledger.rules, lay_tiles(ledger)
    whole = max(1 - rules.cell_width / rules.tile_size, 0) ** 2
    areas = count_in(wanted_area(ledger), boxes)
    cells = areas[areas > rules.threshold] * whole / rules.cell_width**2
    # Rounding up costs half a task a tile on average, and a gap left open about as much.
    return ceil(np.maximum(cells / rules.cells_per_task + 0.75, 1).sum())


def describe_cost(ledger: Ledger) -> str:
    """The latest round's cost, and for full passes an estimate of the whole job's."""
    rules, requests = ledger.rules, ledger.rounds[-1].requests

    def bill(tasks: int) -> str:
        return f"{count(tasks, 'task')}, {tasks * rules.price:,.2f}."

    total = len(ledger.requests)
    if rules.mode == "passes":
        whole = f"The whole job: roughly {bill(max(total, rules.passes * tasks_in_a_pass(ledger)))}"
    else:
        whole = f"All rounds so far: {bill(total)}"
    minutes = ceil(sum(request.cells for request in requests) * SECONDS_A_CELL / 60)
    hourly = rules.price * 3600 / (rules.cells_per_task * SECONDS_A_CELL)
    return (
        f"This round: {bill(len(requests))}\n{whole}\n"
        f"A task pays {rules.price:.2f}, and MTurk adds {MTURK_FEE:.0%}. At {SECONDS_A_CELL} s a "
        f"cell that is {hourly:.2f} an hour, and the round takes up to {minutes:,} min."
    )
