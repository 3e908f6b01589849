"""How quickly the dock answers on `mosaic`, in a real napari window.

    IASTAPLE_TEST_DATA=... xvfb-run -a -s "-screen 0 1600x1000x24" python -m benchmarks.docks

`--copies 10` lays ten mosaics side by side, which makes 33 megapixels. A block is a stretch in
which the event loop did not turn. The longest is given three times: for our own code, then with
the time that napari took to add a layer, and then also with Qt's repainting, which under Xvfb is
mostly OpenGL in software.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from time import perf_counter
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer

from benchmarks.cases import DATA
from napari_iastaple.crowd import Crowd, Outline
from napari_iastaple.job import ArrayImage, ImageWork, Job
from napari_iastaple.project import Project
from napari_iastaple.storage.job_files import JobFiles
from napari_iastaple.widgets.demo import open_guide
from napari_iastaple.widgets.workers.page import AGREEMENT
from napari_iastaple.widgets.workspace import workspace_for


class Pulse(QObject):
    """Measures the gaps between the ticks of a fast timer."""

    HEADING = f"{'Longest block (ms)':<22}{'ours':>6}{'+ new layer':>13}{'+ painting':>12}"

    def __init__(self, viewer: napari.Viewer, window: QObject) -> None:
        super().__init__()
        self.painting = self._adding = 0.0
        self._longest, self._last = np.zeros(3), self._clocks()
        viewer.layers.events.inserting.connect(self._start_adding)
        viewer.layers.events.inserted.connect(self._end_adding)
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start(2)
        window.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.UpdateRequest:
            return False
        started = perf_counter()
        watched.event(event)
        self.painting += perf_counter() - started
        return True

    def _start_adding(self) -> None:
        self._adding_since = perf_counter() - self.painting

    def _end_adding(self) -> None:
        self._adding += perf_counter() - self.painting - self._adding_since

    def _clocks(self) -> np.ndarray:
        return perf_counter() - np.array([self.painting + self._adding, self.painting, 0])

    def _tick(self) -> None:
        now = self._clocks()
        self._longest, self._last = np.maximum(self._longest, now - self._last), now

    @contextmanager
    def step(self, name: str) -> Iterator[list[str]]:
        self._tick()
        self._longest = np.zeros(3)
        figures: list[str] = []
        yield figures
        self._tick()
        blocks = "{:6.0f}{:13.0f}{:12.0f}".format(*1000 * self._longest)
        print(f"{name:<22}{blocks}   {'; '.join(figures)}", flush=True)


def wait_until(condition: Callable[[], object]) -> float:
    started, loop, timer = perf_counter(), QEventLoop(), QTimer()
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start(2)
    loop.exec()
    return perf_counter() - started


def mosaic(copies: int) -> Job:
    case = DATA / "cells" / "mosaic"
    job = JobFiles(case / "image.tif", [case / "crowd.csv"]).job()
    pixels, rows = job.images[0].image.load(), 2 - copies % 2
    tasks = []
    for row, column in np.ndindex(rows, copies // rows):
        shift = np.array([column * pixels.shape[1], row * pixels.shape[0]])
        for task in job.crowd.tasks:
            outlines = tuple(Outline(outline.points + shift) for outline in task.outlines)
            tasks.append(replace(task, name=f"{task.name}-{row}-{column}", outlines=outlines))
    image = ArrayImage("mosaic", np.tile(pixels, (rows, copies // rows)))
    return Job([ImageWork(image)], Crowd(tuple(tasks)))


def measure(job: Job) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1600, 1000)
    guide, workspace = open_guide(viewer), workspace_for(viewer)
    workspace.fusion.failed.connect(print)
    pulse = Pulse(viewer, guide.window())

    def settle() -> float:
        return wait_until(lambda: workspace.idle)

    def run(button: Any) -> tuple[float, float]:
        """Seconds from the click to the first live frame, and to the cells."""
        frames, started = [], perf_counter()
        heard = workspace.fusion.estimated.connect(lambda *_: frames.append(perf_counter()))
        button.click()
        wait_until(lambda: not workspace.fusion.running)
        ended = perf_counter()
        workspace.fusion.estimated.disconnect(heard)
        settle()
        return min(frames, default=ended) - started, ended - started

    print(pulse.HEADING)
    with pulse.step("Warm up") as figures:
        figures.append(f"{settle():.1f} s")
    with pulse.step("Show the crowd") as figures:
        workspace.set_project(Project.from_job(job))
        figures.append(f"{settle():.1f} s")
    with pulse.step("Run") as figures:
        first, full = run(guide.run_bar.main)
        figures += [f"first live frame {first:.2f} s", f"full run {full:.1f} s"]
    with pulse.step("Open Workers"):
        workers = guide.open("Workers")
        settle()
    with pulse.step("Select 20 workers") as figures:
        delays = []
        for row in np.linspace(0, len(job.crowd.workers) - 1, 20, dtype=int):
            earlier = getattr(workspace.layers.get(AGREEMENT), "data", None)
            started, painted = perf_counter(), pulse.painting
            workers.table.selectRow(row)
            wait_until(
                lambda was=earlier: getattr(workspace.layers.get(AGREEMENT), "data", was) is not was
            )
            delays.append(1000 * (perf_counter() - started - (pulse.painting - painted)))
            settle()
        figures.append(f"without painting, median {median(delays):.0f} ms")
        figures.append(f"slowest {max(delays):.0f} ms")
    with pulse.step("Exclude, fuse again") as figures:
        workers.exclude.click()
        settle()
        again = run(guide.run_bar.main)[1]
        figures.append(f"{again:.1f} s, {again / full:.2f} of a full run")
    with pulse.step("Correct, fuse again") as figures:
        cells = workspace.work.cells
        workspace.layers.cells.data_setitem(np.nonzero(cells == cells.max() // 2), 0)
        settle()
        again = run(guide.run_bar.side)[1]
        figures.append(f"{again:.1f} s, {again / full:.2f} of a full run")
    print(f"Highest cell id {workspace.work.cells.max():,}")
    workspace.project.mark_saved(workspace.project.revision)
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=1)
    job = mosaic(parser.parse_args().copies)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["IASTAPLE_RECOVERY_DIR"] = folder
        measure(job)
