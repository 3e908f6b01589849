"""What the image alone finds is suspected if it is unlike the outlined cells."""

from dataclasses import replace

import numpy as np
import pytest

import napari_iastaple as ia
from tests.fusion.scenes import fused
from tests.fusion.test_background import (
    COLUMNS,
    ROWS,
    TISSUE,
    central,
    discs,
    lattice,
    membranes,
    nearest,
    noise,
    nuclei_model,
    photograph,
    taught,
)

DISTANCE, PLACE = nearest(lattice(80, seed=3))
DOWN, ACROSS = np.moveaxis(np.dstack([ROWS, COLUMNS]) - lattice(80, seed=3)[PLACE - 1], -1, 0)
DEBRIS = {
    "fibres": (abs(DOWN - ACROSS / 2) < 2.5) & (DISTANCE < 22),
    "specks": 2 * (DISTANCE < 3),
    "out of focus": np.exp(-((DISTANCE / 13) ** 2)),
    "saturated clumps": 4 * (noise(2.5, 1) + 1 > (DISTANCE / 11) ** 2) * (DISTANCE < 20),
}


def result_on(project, image):
    (result,) = project.apply({"new": image}, progress=False).results.values()
    return result


def to_delete(result):
    table = result.cell_table
    return set(table.cell[(table.suspicion > 0.5) & (table.fix == "delete")])


@pytest.mark.parametrize("kind", DEBRIS)
def test_debris_in_an_empty_image_counts_among_the_errors(kind):
    result = result_on(nuclei_model(40, 1), photograph(DEBRIS[kind], seed=2))
    found = len(result.cell_table)
    assert len(to_delete(result)) > 0.75 * found
    assert result.count_interval[0] < found / 4


def test_bright_mitotic_nuclei_are_not_suspected():
    mitotic = (np.hypot(DOWN / 6, ACROSS / 9) < 1) & (COLUMNS > 160)
    others = discs(40, seed=1)
    others *= ~np.isin(others, others[COLUMNS > 150])
    result = result_on(nuclei_model(40, 1), photograph(2.5 * mitotic + (others > 0)))
    assert (result.cells[mitotic] > 0).mean() > 0.9
    assert not to_delete(result)


def test_a_dark_gap_is_suspected_and_a_rounded_cell_is_not():
    gap, rounded = (np.hypot(ROWS - at, COLUMNS - at) < 11 for at in (40, 200))
    truth = np.where(rounded, TISSUE.max() + 1, TISSUE) * ~gap
    stain = 0.2 * ~gap + 0.1 * rounded
    project = taught(
        photograph(np.maximum(membranes(truth), stain)), truth, central(truth), "cells"
    )
    (result,) = project.results.values()
    assert result.cell_table.set_index("cell").suspicion.idxmax() == result.cells[40, 40]
    assert result.cells[40, 40] in to_delete(result)
    assert result.cells[200, 200] not in {0, *to_delete(result)}


def test_a_packed_cell_that_the_edge_cuts_is_not_taken_for_debris():
    dark = np.equal(TISSUE, TISSUE[0, TISSUE.shape[1] // 2])
    image = photograph(np.maximum(membranes(TISSUE), 0.2 * ~dark))
    (result,) = taught(image, TISSUE, central(TISSUE), "cells").results.values()
    cell = np.bincount(result.cells[dark])[1:].argmax() + 1
    assert cell in result.cells[0]
    assert cell not in to_delete(result)


def test_blotches_are_suspected_where_faint_walls_taught():
    project = taught(photograph(0.12 * membranes(TISSUE)), TISSUE, central(TISSUE), "cells")
    table = result_on(project, 30 + 8 * noise(5, 3) + 8 * noise(0, 5)).cell_table
    assert table.suspicion.sum() > len(table) / 2


def test_the_traits_are_stored_and_a_model_without_them_still_works(tmp_path):
    image = photograph(DEBRIS["specks"])
    nuclei_model(40, 1).save(tmp_path / "job.iastaple")
    project = ia.Project.open(tmp_path / "job.iastaple")
    assert len(to_delete(result_on(project, image))) == 9
    (result,) = project.results.values()
    older = fused(image, [], target="objects", pooled=replace(result.model, cell_traits=None))
    assert (len(older.cell_table), to_delete(older)) == (9, set())
