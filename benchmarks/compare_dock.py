"""How quickly the Compare tab answers on `mosaic`, and for how long it blocks the window.

    IASTAPLE_TEST_DATA=... xvfb-run -a python -m benchmarks.compare_dock

The three figures for a block are those of `docks.py`.
"""

import os
import tempfile
from collections.abc import Callable

import napari
import tifffile

from benchmarks.cases import DATA
from benchmarks.docks import Pulse, mosaic, wait_until
from napari_iastaple.project import Project
from napari_iastaple.widgets.demo import open_guide
from napari_iastaple.widgets.workspace import workspace_for


def measure() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1600, 1000)
    results, workspace = open_guide(viewer).open("Results"), workspace_for(viewer)
    dock = results.compare
    results.tabs.setCurrentWidget(dock)
    workspace.set_project(Project.from_job(mosaic(1)))
    workspace.fuse()
    wait_until(lambda: workspace.idle)
    case = DATA / "cells" / "mosaic"
    reference = viewer.add_labels(tifffile.imread(case / "reference.tif"), visible=False)
    cells, pulse = workspace.layers.cells, Pulse(viewer, dock.window())
    cell = int(cells.data[800:810, 900:910].max())
    pixels = (cells.data == cell).nonzero()
    steps: dict[str, Callable[[], object]] = {
        "Choose the reference": lambda: dock.reference.source.pick(reference),
        "Delete a cell": lambda: cells.data_setitem(pixels, 0),
        "Jump to an error": lambda: dock.errors.table.selectRow(0),
        "Current view": lambda: dock.area.choice.setCurrentText("current view"),
        "Pan": lambda: workspace.layers.centre_on((500, 500, 800, 800)),
        "Paint wrong pixels": lambda: dock.errors.painting.setCurrentText("wrong pixels"),
        "Run all methods": dock.methods.start.click,
    }
    print(pulse.HEADING)
    for name, action in steps.items():
        with pulse.step(name) as figures:
            action()
            figures.append(f"done in {wait_until(lambda: workspace.idle):.2f} s")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["IASTAPLE_RECOVERY_DIR"] = scratch
        measure()
