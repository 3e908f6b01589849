"""Take the pictures of the tutorial, of Compare and of Tasks again, in a real napari window.

    IASTAPLE_TEST_DATA=... xvfb-run -a -s "-screen 0 1440x900x24" python scripts/screenshots.py

They show `embryo-0` with a part of its simulated crowd, so that there is something to review.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import napari
import PIL.Image
from qtpy.QtTest import QTest

from napari_iastaple import read_crowd
from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.demo import open_guide

TASKS_KEPT = 25


def take_all(case: Path, scratch: Path, out: Path, theme: str) -> None:
    viewer = napari.Viewer()
    viewer.theme = theme
    viewer.window.set_geometry(0, 0, 1440, 900)
    guide = open_guide(viewer)
    workspace = guide.workspace

    def settle() -> None:
        QTest.qWait(600)
        while not workspace.idle:
            QTest.qWait(100)

    def take(name: str) -> None:
        settle()
        QTest.qWait(300)
        guide.screen().grabWindow(guide.window().winId()).save(str(scratch / "window.png"))
        with PIL.Image.open(scratch / "window.png") as picture:
            small = picture.convert("RGB").quantize(method=PIL.Image.Quantize.MAXCOVERAGE, kmeans=1)
        small.save(out / f"{name}.png", optimize=True)

    crowd = read_crowd(case / "crowd.csv")
    write_crowd(replace(crowd, tasks=crowd.tasks[:TASKS_KEPT]), scratch / "crowd.csv")
    guide.open_paths([case / "image.tif", scratch / "crowd.csv"])
    take("tutorial-data")
    guide.run_bar.main.click()
    settle()
    guide.open("Workers")
    settle()
    workspace.select_worker(workspace.project.workers.worker.iloc[-1])
    take("tutorial-workers")
    guide.open("Review")
    take("tutorial-review")
    results = guide.open("Results")
    viewer.reset_view()
    take("tutorial-results")

    workspace.project.set_reference(case / "reference.tif", case / "region.tif")
    results.tabs.setCurrentWidget(results.compare)
    take("compare")

    tasks = guide.open("Tasks")
    dialogs.ask_folder = lambda *_: scratch
    tasks.new_button.click()
    settle()
    guide.notices.dismiss.click()
    take("tasks")
    tasks.name.setText("A colleague")
    tasks.start_button.click()
    take("tasks-outlining")
    workspace.project.mark_saved(workspace.project.revision)
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--theme", default="dark")
    arguments = parser.parse_args()
    embryo = Path(os.environ["IASTAPLE_TEST_DATA"], "cells", "embryo-0")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["IASTAPLE_RECOVERY_DIR"] = folder
        take_all(embryo, Path(folder), arguments.out, arguments.theme)
