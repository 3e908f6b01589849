"""Beyond the paper: ask for just the suspect cells. This is the mode "doubt"."""

import heapq
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_iastaple.crowdsourcing.ledger import Ledger, Request, Round
from napari_iastaple.crowdsourcing.passes import lay_tiles
from napari_iastaple.geometry.completeness import saw
from napari_iastaple.geometry.labels import areas, fill_walls, measure
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import Box
from napari_iastaple.model.result import Result

WORTH_A_TASK = 0.1
"""A task goes out only if it is expected to mend this many wrong cells."""

# Each earlier try that left a cell suspect makes the next one less likely to settle it.
_RETRY_DISCOUNT = 0.6
_MOST_TRIES = 4
# An outline is overruled if it is under this share of the fused cell that it lies in.
_OVERRULED_SHARE = 0.6
_OVERRULED_SUSPICION = 0.15
"""Enough to ask once about an overruled outline with no suspect cell near it."""


@dataclass(frozen=True)
class _Candidates:
    """What a worker could be asked to outline."""

    mark: Array
    """The (x, y) of the dot."""
    box: Array
    """Top, left, bottom and right."""
    suspicion: Array
    tries: Array


def next_for_suspects(
    ledger: Ledger, result: Result, gray: Array | None = None, unbound: Result | None = None
) -> Round | str:
    """Tasks that mark the most suspect cells of `result`, or the reason why none would help.

    `gray` is the image, on whose walls no dot is put. `unbound` is the fusion in which no
    annotation counts as complete, and shows what a worker may have overlooked.
    """
    answered = (request for request in ledger.requests if ledger.answers_to(request))
    asked = np.array([mark for request in answered for mark in request.marks]).reshape(-1, 2)
    gray = np.zeros(ledger.shape) if gray is None else ndi.gaussian_filter(gray, 1, output=float)
    cells = _fused_cells(ledger, result, asked, gray)
    overruled = _overruled(ledger, result, asked, gray)
    holes = [] if unbound is None else [_holes(ledger, result, unbound, asked, gray)]
    for each in holes:
        # An outline that was outvoted altogether is a hole too, and needs only one dot.
        apart = KDTree(each.mark).query(overruled.mark)[0] > ledger.rules.cell_width / 4
        overruled = _Candidates(*(column[apart] for column in vars(overruled).values()))
    columns = zip(*(vars(each).values() for each in (cells, overruled, *holes)), strict=True)
    mark, box, suspicion, tries = map(np.concatenate, columns)
    gain = suspicion * _RETRY_DISCOUNT**tries * (tries < _MOST_TRIES)
    requests = []
    for index, (tile, chosen) in enumerate(_choose_tiles(ledger, _with_room(ledger, box), gain)):
        marks = tuple((x, y) for x, y in mark[chosen].tolist())
        requests.append(Request(ledger.new_tile(index, tile), len(marks), marks=marks))
    if requests:
        return Round(len(ledger.rounds) + 1, None, tuple(requests))
    missed = sum(each.suspicion.sum() for each in holes)
    return (
        f"More tasks would not help: none is expected to mend even {WORTH_A_TASK} wrong cells. The "
        f"fusion expects {cells.suspicion.sum():.1f} of the {len(cells.suspicion):,} cells that "
        "workers can outline to be wrong, and the Review step is the quicker way to those."
    ) + f" About {missed:.1f} more may have been missed." * bool(missed >= WORTH_A_TASK)


def _fused_cells(ledger: Ledger, result: Result, asked: Array, gray: Array) -> _Candidates:
    geometry = measure(result.cells)
    table = result.cell_table.set_index("cell").loc[geometry.ids]
    usable = _can_be_whole(ledger, geometry.box) & (table["support"] != "corrected").to_numpy()
    return _cells_of(ledger, result, usable, asked, gray)


def _holes(
    ledger: Ledger, result: Result, unbound: Result, asked: Array, gray: Array
) -> _Candidates:
    """Cells that the image shows where a single complete annotation left a blank.

    Such a cell stays a hole until enough workers have outlined it, or one has declined to.
    """
    labels, geometry = unbound.cells, measure(unbound.cells)
    taken = areas(labels * (result.cells > 0), int(labels.max()) + 1)[geometry.ids]
    usable = 2 * taken < geometry.area
    # A page asks for the cells that the image's edge cuts too.
    usable &= _can_be_whole(ledger, geometry.box, or_cut=ledger.rules.whole_tiles)
    usable &= ~np.isin(geometry.ids, _values_at(labels, _declined(ledger)))
    found = _cells_of(ledger, unbound, usable, asked, gray)
    pixels = found.mark[:, ::-1].astype(int)
    witnesses = np.sum([saw(t, pixels) for t in ledger.crowd.tasks if t.is_complete], axis=0)
    real = replace(found, suspicion=1 - found.suspicion)
    return _Candidates(*(column[witnesses == 1] for column in vars(real).values()))


def _declined(ledger: Ledger) -> Array:
    """The dots round which their worker drew nothing."""
    marks = []
    for request in ledger.requests:
        if request.marks and ledger.answers_to(request):
            drawn = np.array([shapely.Polygon(o.points) for o in ledger.outlines_for(request)], "O")
            marks += [at for at in request.marks if not any(shapely.contains_xy(drawn, *at))]
    return np.reshape(marks, (-1, 2))


def _cells_of(
    ledger: Ledger, result: Result, usable: Mask, asked: Array, gray: Array
) -> _Candidates:
    """The `usable` cells that lie in the tissue."""
    labels, geometry = result.cells, measure(result.cells)
    table = result.cell_table.set_index("cell").loc[geometry.ids]
    size = int(labels.max()) + 1
    if ledger.tissue is not None:
        inside = np.bincount(labels[ledger.tissue], minlength=size)[geometry.ids]
        usable = usable & (inside > geometry.area / 2)
    ids, boxes = geometry.ids[usable], geometry.box[usable]
    marks = [
        _middle(labels[top:bottom, left:right] == cell, top, left, gray)
        for cell, (top, left, bottom, right) in zip(ids, boxes, strict=True)
    ]
    tries = np.bincount(_values_at(labels, asked), minlength=size)[ids]
    suspicion = table["suspicion"].to_numpy(float)[usable]
    return _Candidates(np.reshape(marks, (-1, 2)), boxes, suspicion, tries)


def _overruled(ledger: Ledger, result: Result, asked: Array, gray: Array) -> _Candidates:
    """Cells that an honest worker drew and the fusion did not keep.

    They need dots of their own. A dot in the middle of the fused cell would only ever get its
    larger part outlined again.
    """
    flagged = set(result.workers["worker"][result.workers["flag"] != ""])
    # Checking the slips in answers to dots would give each round a reason for another.
    dotted = {request.tile for request in ledger.requests if request.marks}
    honest = (t for t in ledger.crowd.tasks if t.worker not in flagged and t.tile not in dotted)
    shapes = np.array([shapely.Polygon(o.points) for t in honest for o in t.outlines], object)
    hulls = shapely.convex_hull(shapes)
    marks, area = shapely.get_coordinates(shapely.centroid(hulls)), shapely.area(hulls)
    boxes = shapely.bounds(shapes)[:, [1, 0, 3, 2]].round().astype(int)
    filled, table = fill_walls(result.cells, reach=2), result.cell_table
    hosts = _values_at(filled, marks)
    usable = area < _OVERRULED_SHARE * np.bincount(filled.ravel())[hosts]
    usable &= ~np.isin(hosts, table["cell"][table["support"] == "corrected"])
    usable &= _can_be_whole(ledger, boxes)
    if ledger.tissue is not None:
        usable &= _values_at(ledger.tissue, marks)
    for index in np.flatnonzero(usable):
        top, left, bottom, right = boxes[index]
        y, x = np.ogrid[top:bottom, left:right]
        inside = shapely.contains_xy(shapes[index], x + 0.5, y + 0.5)
        usable[index] = inside.any()
        if usable[index]:
            marks[index] = _middle(inside, top, left, gray)
    marks, reach = marks[usable], np.sqrt(area[usable]) / 2 + 1
    tries = KDTree(asked).query_ball_point(marks, reach, return_length=True)
    return _Candidates(marks, boxes[usable], np.full(len(marks), _OVERRULED_SUSPICION), tries)


def _values_at(plane: Array, points: Array) -> Array:
    x, y = np.clip(points, 0, np.subtract(plane.shape[::-1], 1)).astype(int).T
    return plane[y, x]


def _can_be_whole(ledger: Ledger, boxes: Array, *, or_cut: bool = False) -> Array:
    start, stop = boxes[:, :2], boxes[:, 2:]
    fits = or_cut | (start > 0) & (stop < ledger.shape)
    fits &= stop - start <= ledger.rules.tile_size - 2
    return fits[:, 0] & fits[:, 1]


def _with_room(ledger: Ledger, boxes: Array) -> Array:
    """The boxes with room to spare, for a cell that is larger than it seems."""
    rules, start, stop = ledger.rules, boxes[:, :2], boxes[:, 2:]
    room = np.minimum(round(rules.cell_width / 2), (rules.tile_size - (stop - start)) // 2)
    return np.hstack([np.maximum(start - room, 0), np.minimum(stop + room, ledger.shape)])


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


def _middle(cell: Mask, top: int, left: int, gray: Array) -> tuple[float, float]:
    """The (x, y) of a pixel that is far from the cell's edge, and from all that looks like it.

    A suspect cell is often two, whose wall runs through its very middle.
    """
    cell = np.pad(cell, 1)
    values = np.pad(gray[top : top + len(cell) - 2, left : left + cell.shape[1] - 2], 1)
    depth = ndi.distance_transform_edt(cell)
    body, edge = np.median(values[cell]), np.median(values[depth == 1])
    depth *= ndi.distance_transform_edt(cell & (abs(values - body) <= abs(values - edge)))
    row, column = np.unravel_index(np.argmax(depth), depth.shape)
    return float(left + column - 0.5), float(top + row - 0.5)
