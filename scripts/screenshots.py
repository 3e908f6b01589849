"""Take the manual's pictures of the dock again, in a real napari window.

    IASTAPLE_TEST_DATA=... xvfb-run -a -s "-screen 0 1440x900x24" python scripts/screenshots.py

They show the sample; `embryo-0` with a part of its simulated crowd, so that there is something to
review; five cells of `epicure-10`; five experts' masks of one image; and five workers'
labels of one volume.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
import PIL.Image
import tifffile
from qtpy.QtTest import QTest
from skimage.measure import find_contours
from skimage.segmentation import clear_border

from napari_iastaple import read_crowd
from napari_iastaple.editing.queue import SUSPECT_CLASS
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Outline
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.dock import open_guide

TASKS_KEPT = 25
CLASS_NAMES = "dividing", "extruding", "resting"


class Camera:
    """A napari window with the dock, and a way to take its picture."""

    def __init__(self, scratch: Path, out: Path, theme: str) -> None:
        self.scratch, self._out = scratch, out
        self.viewer = napari.Viewer()
        self.viewer.theme = theme
        self.viewer.window.set_geometry(0, 0, 1440, 900)
        self.guide = open_guide(self.viewer)

    def settle(self) -> None:
        QTest.qWait(600)
        while not self.guide.workspace.idle:
            QTest.qWait(100)

    def take(self, name: str) -> None:
        self.settle()
        QTest.qWait(300)
        window = self.guide.screen().grabWindow(self.guide.window().winId())
        window.save(str(self.scratch / "window.png"))
        self.keep(self.scratch / "window.png", name)

    def keep(self, path: Path, name: str) -> None:
        with PIL.Image.open(path) as picture:
            small = picture.convert("RGB").quantize(
                200, method=PIL.Image.Quantize.MAXCOVERAGE, kmeans=1
            )
        small.save(self._out / f"{name}.png", optimize=True)

    def close(self) -> None:
        project = self.guide.workspace.project
        project.mark_saved(project.revision)
        self.viewer.close()


def take_sample(camera: Camera, _data: Path) -> None:
    camera.viewer.open_sample("napari-iastaple", "epithelium")
    camera.settle()
    camera.guide.run_bar.main.click()
    camera.take("fuse")


def take_experts(camera: Camera, data: Path) -> None:
    case, guide = data / "experts" / "0001", camera.guide
    guide.open_paths([case / "image.png", case / "masks"])
    camera.take("data")
    results = guide.open("Results")
    results.tabs.setCurrentWidget(tab := results.agreement)
    camera.settle()
    worst = tab.agreement.pairs.sort_values("object_f1").iloc[0]
    tab.map.heat.clicked.emit(worst.worker_a, worst.worker_b)
    camera.take("agreement-pair")
    dialogs.ask_folder = lambda *_: camera.scratch
    tab.save.click()
    camera.settle()
    camera.keep(camera.scratch / "agreement" / "agreement.png", "agreement-figure")
    guide.run_bar.main.click()
    camera.settle()
    guide.open("Results").tabs.setCurrentWidget(results.measure)
    camera.settle()
    results.measure.colour.click()
    camera.viewer.reset_view()
    camera.take("agreement-measure")


def take_embryo(camera: Camera, data: Path) -> None:
    viewer, guide, scratch = camera.viewer, camera.guide, camera.scratch
    case, workspace = data / "cells" / "embryo-0", guide.workspace
    take, settle = camera.take, camera.settle
    crowd = read_crowd(case / "crowd.csv")
    write_crowd(replace(crowd, tasks=crowd.tasks[:TASKS_KEPT]), scratch / "crowd.csv")
    guide.open_paths([case / "image.tif", scratch / "crowd.csv"])
    take("tutorial-data")
    guide.run_bar.main.click()
    settle()
    guide.open("Workers")
    settle()
    workspace.select_worker(workspace.project.workers.worker.iloc[-1])
    take("workers")
    choices = guide.open("Review").choices
    settle()
    choices.step(1)
    take("review")
    results = guide.open("Results")
    viewer.reset_view()
    take("tutorial-results")

    workspace.project.set_reference(case / "reference.tif", case / "region.tif")
    results.tabs.setCurrentWidget(results.compare)
    take("compare")

    tasks = guide.open("Tasks")
    dialogs.ask_folder = lambda *_: scratch
    tasks.form.people.setText("Ann, Bob, Cy, Dee")
    tasks.new_button.click()
    settle()
    guide.notices.dismiss.click()
    take("tasks")


def take_drawing(camera: Camera, data: Path) -> None:
    """Five cells of the reference stand in for the user's outlines."""
    case, guide = data / "cells" / "epicure-10", camera.guide
    guide.open_paths([case / "image.tif"])
    camera.settle()
    guide.data.draw.click()
    cells = clear_border(tifffile.imread(case / "reference.tif"), buffer_size=2)
    for cell in np.random.default_rng(0).choice(np.unique(cells)[1:], 5, replace=False):
        ring = find_contours(cells == cell, 0.01)[0][::4, ::-1] + 0.5
        guide.data.drawing.pen.outlined.emit(Outline(ring))
    camera.take("drawing")


def take_volume(camera: Camera, data: Path) -> None:
    case, guide = data / "people" / "neurites-3d" / "z0-5", camera.guide
    # The file does not say how far apart its slices are.
    stack = tifffile.imread(case / "image.tif")
    camera.viewer.add_image(stack, name="neurites", axis_labels=("z", "y", "x"), scale=(5, 1, 1))
    camera.settle()
    guide.open_paths([case / "masks"])
    camera.settle()
    guide.run_bar.main.click()
    camera.settle()
    session = guide.open("Review").session
    queue = session.editor.queue.table
    # The most suspect ones are specks, which show little.
    session.go_to(int(queue.index[queue.volume > 5000][0]))
    camera.settle()
    guide.page("Review").choices.step(1)
    camera.take("volume-review")


def take_classes(camera: Camera, data: Path) -> None:
    """The embryo's outlines, with simulated classes: its cells have none in truth."""
    case, guide, rng = data / "cells" / "embryo-0", camera.guide, np.random.default_rng(0)
    crowd, cells = read_crowd(case / "crowd.csv"), tifffile.imread(case / "reference.tif")
    true = rng.choice(len(CLASS_NAMES), cells.max() + 1, p=[0.15, 0.25, 0.6])
    sloppiness = dict(zip(crowd.workers, rng.beta(1, 7, len(crowd.workers)), strict=True))

    def classed(outline: Outline, worker: str) -> Outline:
        x, y = outline.points.mean(axis=0).astype(int).clip(0, np.array(cells.shape[::-1]) - 1)
        called = true[cells[y, x]] + (rng.random() < sloppiness[worker])
        return replace(outline, class_name=CLASS_NAMES[called % len(CLASS_NAMES)])

    tasks = tuple(
        replace(task, outlines=tuple(classed(each, task.worker) for each in task.outlines))
        for task in crowd.tasks[: 2 * TASKS_KEPT]
    )
    write_crowd(replace(crowd, tasks=tasks), camera.scratch / "classes.csv")
    guide.open_paths([case / "image.tif", camera.scratch / "classes.csv"])
    camera.settle()
    guide.run_bar.main.click()
    camera.settle()
    workers = guide.open("Workers")
    workers.tabs.setCurrentWidget(workers.confusion)
    camera.take("classes-workers")
    session = guide.open("Review").session
    queue = session.editor.queue.table
    disputed = (queue.reason == SUSPECT_CLASS) & queue.class_votes.str.contains(";")
    session.go_to(int(disputed.argmax()))
    camera.take("classes-review")


SERIES = {
    "sample": take_sample,
    "drawing": take_drawing,
    "classes": take_classes,
    "volume": take_volume,
    "embryo": take_embryo,
    "experts": take_experts,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--theme", default="dark")
    parser.add_argument("--only", choices=SERIES)
    arguments = parser.parse_args()
    for series in [arguments.only] if arguments.only else SERIES:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["IASTAPLE_RECOVERY_DIR"] = folder
            camera = Camera(Path(folder), arguments.out, arguments.theme)
            SERIES[series](camera, Path(os.environ["IASTAPLE_TEST_DATA"]))
            camera.close()
