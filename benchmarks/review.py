"""How fast the Review dock answers, and how many errors a pass through its queue removes.

    IASTAPLE_TEST_DATA=... python -m benchmarks.review timings
    IASTAPLE_TEST_DATA=... python -m benchmarks.review reviewer

Both drive the real dock on a viewer without a canvas, so drawing is left out.
"""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication

from benchmarks.cases import DATA, SMALL_CASES, judge, load
from benchmarks.scripted_reviewer import review_cell
from napari_iastaple import read_crowd
from napari_iastaple.editing.patches import EditError
from napari_iastaple.geometry.labels import measure, neighbours
from napari_iastaple.io.images import open_images
from napari_iastaple.project import Project
from napari_iastaple.storage.project_file import open_project, save_project
from napari_iastaple.widgets.review.page import ReviewPage
from napari_iastaple.widgets.review.tools import TOOLS

TARGET_MS = 100


def fused_dock(case: str, fraction: float) -> ReviewPage:
    folder = DATA / "cells" / case
    crowd = read_crowd(folder / "crowd.csv")
    crowd = replace(crowd, tasks=crowd.tasks[: round(fraction * len(crowd.tasks))])
    project = Project(open_images(folder / "image.tif"), crowd)
    project.fuse()
    dock = ReviewPage(ViewerModel())
    dock.workspace.set_project(project)
    dock.show()
    settle(dock)
    return dock


def settle(dock: ReviewPage) -> None:
    QApplication.processEvents()
    while not dock.workspace.idle:
        time.sleep(0.001)
        QApplication.processEvents()


def close(dock: ReviewPage) -> None:
    """Leave nothing to be autosaved at exit."""
    dock.workspace.project.mark_saved(dock.workspace.project.revision)
    settle(dock)


@click.group()
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = QApplication([])
    os.environ["IASTAPLE_RECOVERY_DIR"] = context.with_resource(
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    )


@main.command()
@click.option("--case", default="mosaic")
@click.option("--rounds", default=30)
def timings(case: str, rounds: int) -> None:
    """Time each edit, undo and step, while corrections pile up and autosave runs."""
    dock = fused_dock(case, 1)
    session, layer, cells = dock.session, dock.workspace.layers.cells, dock.workspace.work.cells
    tools = {tool.title: tool for tool in TOOLS}
    taken, worked = defaultdict(list), defaultdict(list)

    def timed(name: str, action: Callable[[], object]) -> None:
        start, cpu = time.perf_counter(), time.thread_time()
        try:
            action()
        except EditError:
            return
        taken[name].append(1000 * (time.perf_counter() - start))
        worked[name].append(1000 * (time.thread_time() - cpu))
        settle(dock)

    def use(title: str, *points: np.ndarray) -> None:
        timed(title, lambda: tools[title].use(session.editor, np.array(points)))

    def paint(point: np.ndarray) -> None:
        layer.paint(point, layer.selected_label)
        session.mend_strokes()

    geometry = measure(cells)
    centre = dict(zip(geometry.ids, geometry.centroid, strict=True))
    lower, higher, length = neighbours(cells)
    for wall in np.random.default_rng(0).choice(np.flatnonzero(length > 6), rounds):
        first, second = centre[lower[wall]], centre[higher[wall]]
        middle, across = (first + second) / 2, (second - first)[::-1] * (0.3, -0.3)
        timed("Next", session.next)
        if session.focus.fix:
            timed("Apply fix", session.fix)
        timed("Accept", session.accept)
        timed("Previous", session.previous)
        use("Merge", first, second)
        use("Split", first, second)
        timed("Undo", layer.undo)
        timed("Redo", layer.redo)
        timed("Undo", layer.undo)
        use("Cut", middle - across, middle + across)
        shifted = (3 * middle + first) / 4
        use("Redraw wall", shifted - across, shifted + across)
        use("Add", *(first + 4 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])))
        use("Delete", second)
        layer.selected_label = int(cells[tuple(first.astype(int))])
        timed("Brush stroke", lambda point=middle: paint(point))
        if wall % 2:
            use("Release", first)

    table = pd.DataFrame(
        {name: [len(ms), np.median(ms), max(ms), max(worked[name])] for name, ms in taken.items()},
        index=["times", "median ms", "slowest ms", "most CPU ms"],
    ).T
    click.echo(f"{case}: {len(centre)} cells\n{table.round().astype(int)}")
    slow = sum(each > TARGET_MS for times in taken.values() for each in times)
    click.echo(f"{slow} of {table['times'].sum():.0f} actions took over {TARGET_MS} ms")

    path = Path(os.environ["IASTAPLE_RECOVERY_DIR"]) / "project.iastaple"
    timed("save", lambda: save_project(dock.workspace.job, path))
    timed("open", lambda: open_project(path))
    click.echo(
        f"Project of {path.stat().st_size / 1e6:.0f} MB, in the background: "
        f"saved in {taken['save'][0]:.0f} ms, opened in {taken['open'][0]:.0f} ms"
    )
    close(dock)


@main.command()
@click.option("--case", "cases", multiple=True, default=SMALL_CASES)
@click.option("--fraction", default=0.3, help="The share of the tasks that is fused.")
def reviewer(cases: tuple[str, ...], fraction: float) -> None:
    """Follow the queue with a script that looks up the right answer in the reference."""
    shares = (0, 0.01, 0.02, 0.05, 0.1, 0.2)
    rows, deeds = [], []
    for case in cases:
        dock = fused_dock(case, fraction)
        session, visited = dock.session, 0
        truth = load(case)
        dock.hide()
        judged = set(judge(session.editor.cells, truth).judged.tolist())
        # The reference covers part of the image, and the script cannot judge the rest.
        waiting = [at for at, cell in enumerate(session.editor.queue.cells) if cell in judged]
        outside = set(session.editor.queue.cells.tolist()) - judged
        for share in shares:
            while waiting and visited < round(share * len(judged)):
                position = waiting.pop(0)
                if session.editor.queue.cells[position] not in session.editor.reviewed:
                    session.go_to(position)
                    deeds.append((session.focus.fix or "none", review_cell(session, truth)))
                    visited += 1
            estimate = session.editor.queue.progress(session.editor.reviewed | outside).errors_left
            rows.append((share, visited, judge(session.editor.cells, truth).errors, estimate))
        close(dock)
    columns = ["share of the queue", "cells visited", "wrong cells left", "estimate shown"]
    click.echo(pd.DataFrame(rows, columns=columns).groupby(columns[0]).sum().round(1).to_string())
    fixes, outcomes = map(list, zip(*deeds, strict=True))
    click.echo(pd.crosstab(pd.Series(fixes, name="proposed"), pd.Series(outcomes, name="outcome")))


if __name__ == "__main__":
    main()
