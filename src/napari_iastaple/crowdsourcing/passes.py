"""Algorithm 1 of the paper: cover the image with outlines, round by round, several times over.

Workers who finish whole tiles need no rounds for that, so their passes go out all at once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import ceil

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage as ndi

from napari_iastaple.crowdsourcing.ledger import Ledger, Request, Round
from napari_iastaple.crowdsourcing.rules import Rules
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import Box, Outline

# One fruitless answer may be a lazy worker's. Two in a row mean that nothing is left to outline.
_TRIES = 2


def next_in_pass(ledger: Ledger) -> Round | str:
    """The next round, or the reason why the job needs no more."""
    if ledger.rules.whole_tiles:
        return _whole_tiles(ledger)
    current = max((each.pass_number or 0 for each in ledger.rounds), default=0)
    rounds = [each for each in ledger.rounds if each.pass_number == current]
    boxes = _open_tiles(ledger, rounds) if rounds else []
    if not boxes:
        if current >= ledger.rules.passes:
            return "The pass is done." if current == 1 else f"All {current} passes are done."
        current, rounds = current + 1, []
        boxes = _open_tiles(ledger, rounds)
        if not boxes:
            return "No tile holds enough tissue to outline."
    shown: dict[Box, list[Outline]] = {box: [] for box in boxes}
    for request in (request for each in rounds for request in each.requests):
        shown.get(request.box, []).extend(ledger.outlines_for(request))
    requests = tuple(
        Request(ledger.new_tile(index, box), ledger.rules.cells_per_task, tuple(shown[box]))
        for index, box in enumerate(boxes)
    )
    return Round(len(ledger.rounds) + 1, current, requests)


def _whole_tiles(ledger: Ledger) -> Round | str:
    """A request for each answer that a core still lacks."""
    rules, wanted = ledger.rules, wanted_area(ledger)
    finished = Counter(task.core for task in ledger.answers)
    requests: list[Request] = []
    for box, core in zip(lay_tiles(ledger), lay_cores(ledger), strict=True):
        share = count_in(wanted, [core])[0] / (core[2] * core[3])
        # Cells reach in from beyond the core, except at the image's edge.
        across = np.minimum(np.add(core[2:], rules.cell_width), box[2:]) / rules.cell_width
        for _ in range(rules.copies - finished[core] if share else 0):
            tile = ledger.new_tile(len(requests), box)
            requests.append(Request(tile, ceil(share * across.prod()), core=core))
    if requests:
        return Round(len(ledger.rounds) + 1, 1, tuple(requests))
    return "Every place is finished." if wanted.any() else "No tile holds tissue to outline."


def uncovered_area(ledger: Ledger) -> Mask:
    """What the latest pass has yet to cover; after a round of suspects, what nobody covered."""
    if ledger.rules.whole_tiles:
        uncovered = wanted_area(ledger).copy()
        for x, y, width, height in {task.core for task in ledger.answers if task.core}:
            uncovered[y : y + height, x : x + width] = False
        return uncovered
    number = ledger.rounds[-1].pass_number if ledger.rounds else None
    if number is None:
        outlines = [outline for task in ledger.crowd.tasks for outline in task.outlines]
    else:
        outlines = _outlines_of(ledger, [r for r in ledger.rounds if r.pass_number == number])
    return wanted_area(ledger) & ~covered_area(ledger, outlines)


def _outlines_of(ledger: Ledger, rounds: Sequence[Round]) -> list[Outline]:
    requests = (request for each in rounds for request in each.requests)
    return [outline for request in requests for outline in ledger.outlines_for(request)]


def _open_tiles(ledger: Ledger, rounds: Sequence[Round]) -> list[Box]:
    """The tiles that need another task after these rounds of one pass."""
    boxes, wanted, threshold = lay_tiles(ledger), wanted_area(ledger), ledger.rules.threshold

    def uncovered_after(count: int) -> Array:
        return count_in(wanted & ~covered_area(ledger, _outlines_of(ledger, rounds[:count])), boxes)

    now = uncovered_after(len(rounds))
    needed = now > threshold
    if rounds and all(map(ledger.answers_to, rounds[-1].requests)):
        before = uncovered_after(len(rounds) - 1)
        if (needed == (before > threshold)).all() and (before - now <= threshold).all():
            return []
    if len(rounds) >= _TRIES:
        recent = (request for each in rounds[-_TRIES:] for request in each.requests)
        skipped = {request.box for request in recent if not ledger.answers_to(request)}
        gained = uncovered_after(len(rounds) - _TRIES) - now > threshold
        needed &= gained | [box in skipped for box in boxes]
    return [box for box, more in zip(boxes, needed, strict=True) if more]


def lay_tiles(ledger: Ledger) -> list[Box]:
    """Equal tiles, spread evenly over the image, that overlap by at least the set amount."""
    rows, columns = (_spans(side, ledger.rules) for side in ledger.shape)
    return [(x, y, right - x, bottom - y) for y, bottom in rows for x, right in columns]


def lay_cores(ledger: Ledger) -> list[Box]:
    """The core of each tile. Cores meet in the middle of the overlaps, and fill the image."""

    def cores(side: int) -> list[tuple[int, int]]:
        seams = [(a[1] + b[0]) // 2 for a, b in pairwise(_spans(side, ledger.rules))]
        return list(pairwise([0, *seams, side]))

    rows, columns = map(cores, ledger.shape)
    return [(x, y, right - x, bottom - y) for y, bottom in rows for x, right in columns]


def _spans(side: int, rules: Rules) -> list[tuple[int, int]]:
    size = min(side, rules.tile_size)
    count = 1 + ceil((side - size) / (rules.tile_size - rules.overlap))
    return [(round(at), round(at) + size) for at in np.linspace(0, side - size, count).tolist()]


def wanted_area(ledger: Ledger) -> Mask:
    """The tissue, less a rim of the image if cells that its edge cuts are never outlined."""
    rim = min(round(ledger.rules.cell_width), min(ledger.shape) // 4)
    rim *= not ledger.rules.whole_tiles
    wanted = np.pad(np.ones(np.subtract(ledger.shape, 2 * rim), bool), rim)
    return wanted if ledger.tissue is None else wanted & ledger.tissue


def covered_area(ledger: Ledger, outlines: Iterable[Outline]) -> Mask:
    """What the outlines enclose, dilated by the membrane width."""
    canvas = Image.new("1", list(ledger.shape[::-1]))
    pen = ImageDraw.Draw(canvas)
    for outline in outlines:
        pen.polygon(outline.points.ravel().tolist(), fill=1)
    enclosed = np.asarray(canvas)
    if not enclosed.any():
        return enclosed
    return ndi.distance_transform_edt(~enclosed) <= ledger.rules.membrane_width


def count_in(mask: Mask, boxes: Sequence[Box]) -> Array:
    """How many pixels of the mask lie in each box."""
    return np.array([np.count_nonzero(mask[y : y + h, x : x + w]) for x, y, w, h in boxes])


def tasks_in_a_pass(ledger: Ledger) -> int:
    """Each tile needs enough tasks for the cells that it shows whole."""
    rules, boxes = ledger.rules, lay_tiles(ledger)
    whole = max(1 - rules.cell_width / rules.tile_size, 0) ** 2
    areas = count_in(wanted_area(ledger), boxes)
    cells = areas[areas > rules.threshold] * whole / rules.cell_width**2
    # Rounding up costs half a task a tile on average, and a gap left open about as much.
    return ceil(np.maximum(cells / rules.cells_per_task + 0.75, 1).sum())
