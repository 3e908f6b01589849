"""What one worker gets from a few outlines, and what their corrections teach.

IASTAPLE_TEST_DATA=... python -m benchmarks.few_outlines [TISSUE ...]
"""

import sys

import numpy as np

from benchmarks.cases import (
    DRAWS_OF_FEW,
    HARDER_CASES,
    OBJECT_CASES,
    SMALL_CASES,
    Case,
    few_outlines,
    judge,
    load,
)
from benchmarks.scripted_reviewer import review_cell
from napari_iastaple import Project
from napari_iastaple.editing.queue import queue_of
from napari_iastaple.model.arrays import Array

TISSUES = {
    "Epithelia": SMALL_CASES,
    "Cornea": HARDER_CASES[:3],
    "Neurites": HARDER_CASES[3:],
    "Nuclei": OBJECT_CASES[:1],
    "Axons": OBJECT_CASES[1:],
}
CORRECTIONS = 10


def started(name: str, count: int, draw: int) -> Project:
    case = load(name)
    project = Project(case.image, few_outlines(name, count, draw), target=case.target)
    project.fuse(progress=False)
    return project


def wrong_and_stated(project: Project, case: Case) -> Array:
    table, verdict = project.result.cell_table, judge(project.result.cells, case)
    stated = table.suspicion[table.cell.isin(verdict.judged)].sum() + project.result.missed
    return np.array([verdict.errors, stated, verdict.cells])


def taught(project: Project, case: Case) -> Array:
    """The errors at first, after the head of the queue is reviewed, and after fusing again."""
    editor, queue, first = (
        project.editor(),
        queue_of(project.result),
        judge(project.result.cells, case),
    )
    visited = 0
    for entry in (queue[at] for at in range(len(queue))):
        # The script cannot judge a cell that the reference leaves out.
        if (entry.cell < 0 or entry.cell in first.judged) and entry.cell not in editor.reviewed:
            review_cell(editor, entry, case)
            if (visited := visited + 1) == CORRECTIONS:
                break
    others = judge(editor.cells, case).errors
    return np.array([first.errors, others, judge(project.fuse(progress=False).cells, case).errors])


def main() -> None:
    print("| Tissue | 5 outlines | 10 | 20 | Errors from 5: at first, reviewed, fused again |")
    print("| --- " * 5 + "|")
    for tissue in sys.argv[1:] or TISSUES:
        runs = [(name, draw) for name in TISSUES[tissue] for draw in range(DRAWS_OF_FEW)]
        row = [tissue]
        for count in (5, 10, 20):
            wrong, stated, cells = sum(
                wrong_and_stated(started(name, count, draw), load(name)) for name, draw in runs
            )
            row.append(f"{100 * wrong / cells:.1f} ({100 * stated / cells:.1f})")
        errors = sum(taught(started(name, 5, draw), load(name)) for name, draw in runs)
        print("|", " | ".join(row), "|", ", ".join(map(str, errors)), "|", flush=True)


if __name__ == "__main__":
    main()
