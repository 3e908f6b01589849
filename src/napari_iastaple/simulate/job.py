"""A whole crowd job on a reference, done by simulated workers through the real protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from napari_iastaple.crowdsourcing.ledger import Ledger, Round, record_answers
from napari_iastaple.crowdsourcing.passes import next_in_pass
from napari_iastaple.crowdsourcing.rules import Rules, rules_for
from napari_iastaple.crowdsourcing.steps import Show, plan_round, silent
from napari_iastaple.errors import InputError, size_text
from napari_iastaple.geometry.labels import part_cells
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.io.annotations.tiles import write_tiles
from napari_iastaple.io.atomic import replacing
from napari_iastaple.io.tables import write_table
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.simulate.tissue import ReferenceCells, Tissue
from napari_iastaple.simulate.workers import SimulatedWorker, answer, hire_workers

CROWD_FILES = ("crowd.csv", "tiles.csv", "simulated_workers.csv", "rounds.csv")
TISSUE_FILES = ("image.tif", "reference.tif")


@dataclass(frozen=True, eq=False)
class Simulation:
    """A finished job, and the simulated workers who did it."""

    ledger: Ledger
    workers: Sequence[SimulatedWorker]
    ending: str
    """Why the job ended."""


def simulate_job(
    reference: Labels,
    workers: Sequence[SimulatedWorker],
    *,
    pixels: Array | None = None,
    seed: int = 0,
    cell_width: float | None = None,
    show: Show = silent,
    **chosen: Any,
) -> Simulation:
    """Run the protocol to its end, with simulated workers.

    Parameters
    ----------
    reference
        The cells that the workers try to outline.
    workers
        What `hire_workers` returned.
    pixels
        The image, which only the doubt mode needs.
    seed
        The same seed gives the same crowd on the same kind of computer.
    cell_width
        In pixels; by default that of the reference's median cell.
    show
        Takes reports of progress.
    chosen
        Further fields of `Rules`.
    """
    truth = ReferenceCells(part_cells(reference))
    rules = rules_for(max(truth.cell_width, 2) if cell_width is None else cell_width, **chosen)
    if pixels is None and rules.mode == "doubt":
        raise InputError("The doubt mode fuses after each round, so it needs the image too.")
    if pixels is not None and pixels.shape[:2] != truth.shape:
        raise InputError(
            f"The image is {size_text(pixels.shape[:2])}, but the reference is "
            f"{size_text(truth.shape)}."
        )

    def plan(ledger: Ledger) -> Round | str:
        passes = (ledger.rounds[-1].pass_number or 1) - 1 if ledger.rounds else 0
        show("Simulating the workers", passes / rules.passes)
        if pixels is None:
            return next_in_pass(ledger)
        return plan_round(ledger, pixels, Parameters(target="cells"))

    ledger, rng = Ledger(truth.shape, rules, truth.tissue), np.random.default_rng(seed)
    keenness, done = np.array([worker.keenness for worker in workers]), np.zeros(len(workers))
    while isinstance(planned := plan(ledger), Round):
        tasks = []
        for index in rng.permutation(len(planned.requests)):
            # Everybody gets a turn before the keen ones take more.
            turn = int(np.argmin((done + rng.random(len(done))) / keenness + (done > 0) * 2))
            done[turn] += 1
            tasks.append(answer(workers[turn], planned.requests[index], truth, rng))
        ledger = record_answers(ledger.with_round(planned), tasks)[0]
    if not ledger.crowd.tasks:
        raise InputError(
            f"The workers found no whole cell to outline in tiles of {rules.tile_size} px. "
            + planned
        )
    return Simulation(ledger, workers, planned)


def simulate_crowd(
    reference: Labels,
    workers: Sequence[SimulatedWorker] | None = None,
    *,
    passes: int = 2,
    seed: int = 0,
) -> Crowd:
    """All that the workers draw in `passes` passes over a reference."""
    # A small scene gets small tasks, so that there are enough to go round.
    cells = int(np.clip(np.count_nonzero(np.unique(reference)) // 8, 3, Rules.cells_per_task))
    workers = workers or hire_workers(seed=seed)
    return simulate_job(
        reference, workers, seed=seed, passes=passes, cells_per_task=cells
    ).ledger.crowd


def write_simulation(simulation: Simulation, folder: Path, tissue: Tissue | None = None) -> None:
    """Write `CROWD_FILES`, and for a synthetic tissue also `TISSUE_FILES`."""
    ledger = simulation.ledger
    crowd, tiles, workers, rounds = (folder / name for name in CROWD_FILES)
    write_crowd(ledger.crowd, crowd)
    write_tiles([request.tile for request in ledger.requests], tiles)
    kinds = [(worker.name, worker.kind, worker.cheats) for worker in simulation.workers]
    write_table(pd.DataFrame(kinds, columns=["worker", "kind", "cheats"]), workers)
    rows = [
        (
            each.number,
            each.pass_number or "",
            len(each.requests),
            sum(len(ledger.outlines_for(request)) for request in each.requests),
        )
        for each in ledger.rounds
    ]
    write_table(pd.DataFrame(rows, columns=["round", "pass", "tasks", "outlines"]), rounds)
    if tissue is not None:
        for name, pixels in zip(TISSUE_FILES, (tissue.image, tissue.reference), strict=True):
            with replacing(folder / name) as draft:
                tifffile.imwrite(draft, pixels, compression="zlib")
