from dataclasses import replace

import numpy as np
import pytest

from napari_iastaple.crowdsourcing.ledger import record_answers
from napari_iastaple.crowdsourcing.passes import next_in_pass
from napari_iastaple.model.crowd import Outline, Task, Tile
from tests.crowdsourcing.scenes import answered, board, diligent, square


@pytest.fixture
def ledger():
    """One round answered, and a second that shows its outlines."""
    start = board((60, 60))
    first = answered(start, next_in_pass(start))
    return first.with_round(next_in_pass(first))


def answer(ledger, outlines, worker="bo"):
    return Task(worker, "assignment 7", tuple(outlines), ledger.requests[-1].tile)


def test_a_batch_counts_once(ledger):
    batch = [*ledger.answers, answer(ledger, diligent(ledger.waiting[0]))]
    after, once = record_answers(ledger, batch)
    after, twice = record_answers(after, batch)
    assert (len(once.entered), once.known) == (1, 1)
    assert (len(twice.entered), twice.known) == (0, 2)
    assert after.crowd.polygon_count == 36


def test_a_renamed_file_is_no_second_worker(ledger):
    after, recorded = record_answers(ledger, [replace(ledger.answers[0], worker="ann (1)")])
    assert (recorded.known, after.crowd.workers) == (1, ("ann",))


def test_preloaded_outlines_that_come_back_rounded_are_left_out(ledger):
    zoom, request = ledger.rules.zoom, ledger.waiting[0]
    back = [Outline(np.round(each.points * zoom) / zoom) for each in request.shown]
    batch = [answer(ledger, [*back, *diligent(request)])]
    after, recorded = record_answers(ledger, batch)
    assert (recorded.copied, len(recorded.entered[0].outlines)) == (20, 16)
    assert "Copies of earlier outlines, left out: 20." in str(recorded)
    assert not record_answers(after, batch)[1].entered


def test_an_independent_outline_of_the_same_cell_counts(ledger):
    assert len(record_answers(ledger, [answer(ledger, [square(0, 0)])])[1].entered[0].outlines) == 1


def test_a_revised_answer_replaces_the_first(ledger):
    for outlines in ([square(40, 40)], [square(40, 40), square(50, 40)], [square(50, 40)]):
        ledger = record_answers(ledger, [answer(ledger, outlines)])[0]
        assert [task.outlines for task in ledger.answers[1:]] == [tuple(outlines)]


def test_an_empty_answer_is_an_answer_but_no_vote(ledger):
    after = record_answers(ledger, [answer(ledger, [])])[0]
    assert (after.waiting, after.crowd.workers) == ((), ("ann",))
    assert record_answers(after, [answer(ledger, [])])[1].known == 1


def test_answers_to_other_jobs_are_left_out(ledger):
    strays = [Task("bo", "1", (square(1, 1),), tile) for tile in (None, Tile("a.png", 0, 0, 9, 9))]
    _, recorded = record_answers(ledger, strays)
    assert (recorded.foreign, recorded.entered) == (2, ())
