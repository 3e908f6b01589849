"""A whole crowd job on a reference, done by simulated workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import tifffile

from napari_iastaple.cells.mesh import part_cells
from napari_iastaple.formats.atomic import replacing
from napari_iastaple.formats.crowd_table import write_crowd
from napari_iastaple.formats.tables import write_table
from napari_iastaple.formats.tiles import write_tiles
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.errors import InputError
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.protocol.ledger import Ledger, Round
from napari_iastaple.protocol.passes import next_in_pass
from napari_iastaple.protocol.rules import rules_for
from napari_iastaple.simulate.crowd import work_through
from napari_iastaple.simulate.tissue import Tissue
from napari_iastaple.simulate.truth import Truth
from napari_iastaple.simulate.workers import Worker
from napari_iastaple.workflow.rounds.steps import Show, plan_round, silent

CROWD_FILES = ("crowd.csv", "tiles.csv", "simulated_workers.csv", "rounds.csv")
TISSUE_FILES = ("image.tif", "reference.tif")


@dataclass(frozen=True, eq=False)
class Simulation:
    ledger: Ledger
    workers: Sequence[Worker]
    ending: str
    """Why the job ended."""


def simulate_job(
    reference: Labels,
    workers: Sequence[Worker],
    *,
    pixels: Array | None = None,
    seed: int = 0,
    cell_width: float | None = None,
    show: Show = silent,
    **chosen: Any,
) -> Simulation:
    """Run the protocol to its end. `chosen` are fields of `Rules`. Doubt needs `pixels`."""
    truth = Truth(part_cells(reference))
    rules = rules_for(max(truth.cell_width, 2) if cell_width is None else cell_width, **chosen)
    if pixels is None and rules.mode == "doubt":
        raise InputError("The doubt mode fuses after each round, so it needs the image too.")
    if pixels is not None and pixels.shape[:2] != truth.shape:
        raise InputError(
            f"The image is {pixels.shape[1]} × {pixels.shape[0]} pixels, but the reference is "
            f"{truth.shape[1]} × {truth.shape[0]}."
        )

    def plan(ledger: Ledger) -> Round | str:
        done = (ledger.rounds[-1].pass_number or 1) - 1 if ledger.rounds else 0
        show("Simulating the workers", done / rules.passes)
        return next_in_pass(ledger) if pixels is None else plan_round(ledger, pixels, Parameters())

    start = Ledger(truth.shape, rules, truth.tissue)
    ledger, ending = work_through(start, truth, workers, seed, plan)
    if not ledger.crowd.tasks:
        raise InputError(
            f"The workers found no whole cell to outline in tiles of {rules.tile_size} px. {ending}"
        )
    return Simulation(ledger, workers, ending)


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
