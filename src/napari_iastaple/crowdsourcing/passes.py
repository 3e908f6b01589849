"""Algorithm 1 of the paper: cover the image with outlines, round by round, several times over."""

from collections.abc import Sequence

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Outline
from napari_iastaple.crowdsourcing.coverage import count_in, covered_area, lay_tiles, wanted_area
from napari_iastaple.crowdsourcing.ledger import Box, Ledger, Request, Round

# One fruitless answer may be a lazy worker's. Two in a row mean that nothing is left to outline.
_TRIES = 2


def next_in_pass(ledger: Ledger) -> Round | str:
    """The next round, or the reason why the job needs no more."""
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


def uncovered_area(ledger: Ledger) -> Mask:
    """What the latest pass has yet to cover; after a round in doubt, what nobody has covered."""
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
