"""Simulated workers, driven through the protocol that hands out real tasks."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.protocol.intake import take_in
from napari_iastaple.protocol.ledger import Ledger, Round
from napari_iastaple.protocol.passes import next_in_pass
from napari_iastaple.protocol.rules import Rules, rules_for
from napari_iastaple.simulate.truth import Truth
from napari_iastaple.simulate.workers import Worker, answer, hire_workers


def simulate_crowd(
    reference: Labels, workers: Sequence[Worker] | None = None, *, passes: int = 2, seed: int = 0
) -> Crowd:
    """All that the workers draw in `passes` passes over a reference with one-pixel walls."""
    truth = Truth(reference)
    # A small scene gets small tasks, so that there are enough to go round.
    cells = int(np.clip(truth.labels.max() // 8, 3, Rules.cells_per_task))
    rules = rules_for(truth.cell_width, passes=passes, cells_per_task=cells)
    ledger = Ledger(truth.shape, rules, tissue=truth.tissue)
    return work_through(ledger, truth, workers or hire_workers(seed=seed), seed)[0].crowd


def work_through(
    ledger: Ledger,
    truth: Truth,
    workers: Sequence[Worker],
    seed: int,
    plan: Callable[[Ledger], Round | str] = next_in_pass,
) -> tuple[Ledger, str]:
    """Answer each round that `plan` makes. Returns the full ledger, and why the job ended."""
    rng = np.random.default_rng(seed)
    keenness = np.array([worker.keenness for worker in workers])
    done = np.zeros(len(workers))
    while isinstance(planned := plan(ledger), Round):
        tasks = []
        for index in rng.permutation(len(planned.requests)):
            # Everybody gets a turn before the keen ones take more.
            turn = int(np.argmin((done + rng.random(len(done))) / keenness + (done > 0) * 2))
            done[turn] += 1
            tasks.append(answer(workers[turn], planned.requests[index], truth, rng))
        ledger = take_in(ledger.with_round(planned), tasks).ledger
    return ledger, planned
