"""Beyond the paper: ask for just the cells that the fusion is least sure of."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_iastaple.cells.mesh import measure
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.result import Result
from napari_iastaple.protocol.coverage import lay_tiles
from napari_iastaple.protocol.ledger import Box, Ledger, Request, Round

WORTH_A_TASK = 0.1
"""A task goes out only if it is expected to mend this many wrong cells."""

# Each earlier try that left a cell in doubt makes the next one less likely to settle it.
_RETRY_DISCOUNT = 0.6
_MOST_TRIES = 4


@dataclass(frozen=True)
class _Candidates:
    """The cells that a worker could be asked for."""

    ids: Array
    box: Array
    """Top, left, bottom and right, with room to spare for a cell that is larger than it seems."""
    suspicion: Array
    tries: Array


def next_in_doubt(ledger: Ledger, result: Result) -> Round | str:
    """Tasks that mark the most doubtful cells of `result`, or the reason why none would help."""
    cells = _candidates(ledger, result)
    gain = cells.suspicion * _RETRY_DISCOUNT**cells.tries * (cells.tries < _MOST_TRIES)
    requests = []
    for index, (box, chosen) in enumerate(_choose_tiles(ledger, cells.box, gain)):
        marks = tuple(_middle(result.cells, cells.ids[i], cells.box[i]) for i in chosen)
        requests.append(Request(ledger.new_tile(index, box), len(marks), marks=marks))
    if requests:
        return Round(len(ledger.rounds) + 1, None, tuple(requests))
    return (
        f"More tasks would not help: none is expected to mend even {WORTH_A_TASK} wrong cells. The "
        f"fusion expects {cells.suspicion.sum():.1f} of the {len(cells.ids):,} cells that workers "
        "can outline to be wrong, and the Review dock is the quicker way to those."
    )


def _candidates(ledger: Ledger, result: Result) -> _Candidates:
    labels, rules = result.cells, ledger.rules
    geometry = measure(labels)
    table = result.cell_table.set_index("cell").loc[geometry.ids]
    start, stop = geometry.box[:, :2], geometry.box[:, 2:]
    usable = (start > 0).all(1) & (stop < ledger.shape).all(1)
    usable &= (stop - start <= rules.tile_size - 2).all(1)
    usable &= (table["support"] != "corrected").to_numpy()
    size = int(labels.max()) + 1
    if ledger.tissue is not None:
        inside = np.bincount(labels[ledger.tissue], minlength=size)[geometry.ids]
        usable &= inside > geometry.area / 2
    marks = [mark for each in ledger.requests if ledger.answers_to(each) for mark in each.marks]
    x, y = np.array(marks, int).reshape(-1, 2).T
    tries = np.bincount(labels[y, x], minlength=size)[geometry.ids]
    room = np.minimum(round(rules.cell_width / 2), (rules.tile_size - (stop - start)) // 2)
    box = np.hstack([np.maximum(start - room, 0), np.minimum(stop + room, ledger.shape)])
    suspicion = table["suspicion"].to_numpy(float)
    return _Candidates(geometry.ids[usable], box[usable], suspicion[usable], tries[usable])


def _choose_tiles(ledger: Ledger, boxes: Array, gain: Array) -> list[tuple[Box, Array]]:
    """Greedily, the tile whose best cells gain most, until none is worth a task."""
    rules = ledger.rules
    size = np.minimum(ledger.shape, rules.tile_size)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    corners = np.clip(np.round(centres - size / 2), 0, ledger.shape - size).astype(int)
    corners, tree, gain = np.unique(corners, axis=0), KDTree(centres), gain.copy()

    def best_cells(corner: Array) -> Array:
        near = np.array(tree.query_ball_point(corner + size / 2, size.max() / 2, p=np.inf), int)
        whole = (boxes[near, :2] >= corner).all(1) & (boxes[near, 2:] <= corner + size).all(1)
        near = np.sort(near[whole & (gain[near] > 0)])
        return near[np.argsort(-gain[near], kind="stable")[: rules.cells_per_task]]

    # A tile's gain only falls as others take its cells, so a stale value is an upper bound.
    queue = [(-np.inf, index) for index in range(len(corners))]
    chosen: list[tuple[Box, Array]] = []
    most = len(lay_tiles(ledger))
    while queue and len(chosen) < most:
        index = heapq.heappop(queue)[1]
        cells = best_cells(corners[index])
        if (total := gain[cells].sum()) < WORTH_A_TASK:
            continue
        if queue and total < -queue[0][0]:
            heapq.heappush(queue, (-total, index))
            continue
        top, left, height, width = (int(value) for value in (*corners[index], *size))
        chosen.append(((left, top, width, height), cells))
        gain[cells] = 0
        heapq.heappush(queue, (-total, index))
    return chosen


def _middle(labels: Labels, cell: int, box: Array) -> tuple[float, float]:
    """The (x, y) of the cell's pixel that is farthest from its walls."""
    top, left, bottom, right = box
    depth = ndi.distance_transform_edt(np.pad(labels[top:bottom, left:right] == cell, 1))
    row, column = np.unravel_index(np.argmax(depth), depth.shape)
    return float(left + column - 0.5), float(top + row - 0.5)
