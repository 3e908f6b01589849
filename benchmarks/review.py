"""How fast the editor answers, and what a pass through its queue achieves.

    IASTAPLE_TEST_DATA=... python -m benchmarks.review timings
    IASTAPLE_TEST_DATA=... python -m benchmarks.review reviewer [--set harder] [--fraction 0.3]

Both drive a `Project` and its `Editor`, so drawing is left out.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.cases import DRAWS, HARDER_CASES, OBJECT_CASES, SMALL_CASES, Case, judge, load
from benchmarks.scripted_reviewer import HELPS, MENDS, review_cell
from napari_iastaple import Project
from napari_iastaple.editing import edits
from napari_iastaple.editing.patches import EditError
from napari_iastaple.editing.queue import ReviewQueue
from napari_iastaple.geometry.labels import measure, neighbours

SETS = {"cells": SMALL_CASES, "harder": HARDER_CASES, "objects": OBJECT_CASES}
SHARES = (0, 0.01, 0.02, 0.05, 0.1, 0.2)


def fused(case: Case, fraction: float = 1, draw: int = 0) -> Project:
    project = Project(case.image, case.crowd(fraction, draw), target=case.target)
    project.fuse(progress=False)
    return project


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--case", default="mosaic")
@click.option("--rounds", default=30)
def timings(case: str, rounds: int) -> None:
    """Time the alternatives, each edit and undo, while corrections pile up."""
    project = fused(load(case))
    editor, taken = project.editor(), defaultdict(list)
    cells = editor.cells

    def timed(name: str, action: Callable[..., object], *arguments: object) -> object:
        start = time.process_time()
        with suppress(EditError):
            answer = action(*arguments)
            taken[name].append(1000 * (time.process_time() - start))
            return answer
        return None

    def draw(name: str, edit: Callable[..., object], path: list, *more: object) -> None:
        walls = {} if edit is edits.delete else {"walls": editor.walls}
        timed(name, lambda: editor.apply(edit(cells, np.array(path), *more, **walls)))

    geometry = measure(cells)
    centre = dict(zip(geometry.ids, geometry.centroid, strict=True))
    lower, higher, length = neighbours(cells)
    timed("First alternatives", editor.alternatives, editor.queue[0])
    walls = np.random.default_rng(0).choice(np.flatnonzero(length > 6), rounds)
    for position, wall in enumerate(walls):
        first, second = centre[lower[wall]], centre[higher[wall]]
        middle, across = (first + second) / 2, (second - first)[::-1] * (0.3, -0.3)
        entry = editor.go_to(position)
        for alternative in timed("Alternatives", editor.alternatives, entry)[:1]:
            timed("Choose", editor.choose, entry, alternative)
        timed("Progress", editor.progress)
        timed("Accept", editor.accept, int(lower[wall]))
        draw("Merge", edits.merge, [first, second])
        timed("Split", editor.split_at, [first, second])
        timed("Undo", editor.undo)
        timed("Redo", editor.redo)
        timed("Undo", editor.undo)
        draw("Cut", edits.split_along, [middle - across, middle + across], editor.fresh_ids())
        shifted = (3 * middle + first) / 4
        draw("Redraw wall", edits.redraw_wall, [shifted - across, shifted + across])
        square = first + 4 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
        draw("Add", edits.add, list(square), editor.fresh_ids())
        draw("Delete", edits.delete, [second])
        if wall % 2:
            timed("Release", editor.release_at, tuple(first.astype(int)))
    with tempfile.TemporaryDirectory() as folder:
        timed("Save", project.save, Path(folder, "project.iastaple"))
        timed("Open", Project.open, Path(folder, "project.iastaple"))
    rows = {name: [len(ms), np.median(ms), max(ms)] for name, ms in taken.items()}
    table = pd.DataFrame(rows, index=["times", "median CPU ms", "most CPU ms"]).T
    click.echo(f"{case}: {len(centre)} cells\n{table.round().astype(int)}")


@main.command()
@click.option("--set", "name", type=click.Choice(list(SETS)), default="cells")
@click.option("--fraction", default=0.1, help="The share of the tasks that is fused.")
@click.option("--draws", default=DRAWS, help="How many such shares are fused, one at a time.")
def reviewer(name: str, fraction: float, draws: int) -> None:
    """Follow the queue with a script that looks up the right answer in the reference."""
    rows, graded = [], []
    for case, draw in ((load(each), draw) for each in SETS[name] for draw in range(draws)):
        project = fused(case, fraction, draw)
        result, editor, visited = project.result, project.editor(), 0
        judged = set(judge(editor.cells, case).judged.tolist())
        # The reference covers part of the image, and the script cannot judge the rest.
        waiting = [at for at, cell in enumerate(editor.queue.cells) if cell in judged]
        queue = ReviewQueue(result.cell_table[result.cell_table.cell.isin(judged)], result.missed)
        for share in SHARES:
            while waiting and visited < round(share * len(judged)):
                entry = editor.go_to(waiting.pop(0))
                if entry.cell not in editor.reviewed:
                    graded.append(review_cell(editor, entry, case))
                    visited += 1
            progress = queue.progress(
                editor.reviewed, queue.found_wrong(project.work, editor.edited)
            )
            (low, high), left = progress.errors_interval, judge(editor.cells, case).errors
            rows.append((share, visited, left, progress.errors_left, 1, left < low, left > high))
    columns = ["share of the queue", "visited", "errors left", "estimated", "runs"]
    table = pd.DataFrame(rows, columns=[*columns, "below the interval", "above it"])
    click.echo(table.groupby(columns[0]).sum().round(1).to_string())
    wrong = [grades for grades in graded if grades is not None]
    click.echo(
        f"Of {len(wrong)} wrong cells visited, an alternative mends "
        f"{sum(MENDS in grades for grades in wrong)}, and the first one "
        f"{sum(MENDS in grades[:1] for grades in wrong)}. One lowers the count of errors for "
        f"{sum(max(grades, default=0) >= HELPS for grades in wrong)}."
    )


if __name__ == "__main__":
    main()
