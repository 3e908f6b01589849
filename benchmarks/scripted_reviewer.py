"""A reviewer who knows the answer, and may use only what the review offers."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from skimage.measure import find_contours

from benchmarks.cases import Case, judge
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.edits import add
from napari_iastaple.editing.patches import EditError, ids_in
from napari_iastaple.editing.queue import QueueEntry
from napari_iastaple.model.arrays import Labels, Mask, Window

NO_HELP, HELPS, MENDS = range(3)


def cropped(case: Case, window: Window) -> Case:
    empty = None if case.empty is None else case.empty[window]
    return replace(case, reference=case.reference[window], empty=empty)


def grader(before: Labels, cell: int, case: Case) -> Callable[[Labels], int]:
    """Grades changes to a wrong cell.

    One HELPS if it lowers the count of errors. It MENDS if, besides, it puts right every true
    cell that the wrong one lay on. To delete a part of a true cell does neither.
    """
    was, here = judge(before, case), before == cell
    under = was.touching[was.touching[:, 1] == cell, 0]

    def grade(after: Labels) -> int:
        now = judge(after, case)
        if now.errors >= was.errors or (was.home[cell] and not after[here].any()):
            return NO_HELP
        wrong = np.isin(under, now.missed).any() or np.isin(after[here], now.extra).mean() > 0.25
        return HELPS if wrong else MENDS

    return grade


def review_cell(editor: Editor, entry: QueueEntry, case: Case) -> list[int] | None:
    """Choose the best alternative, and go on by hand. For a wrong cell, returns their grades."""
    grades, here = None, editor.cells == entry.cell
    if entry.cell < 0:
        _add_if_real(editor, entry, case)
    elif entry.cell in judge(editor.cells, case).at_fault:
        offered, grade, grades = (
            editor.alternatives(entry),
            grader(editor.cells, entry.cell, case),
            [],
        )
        for alternative in offered:
            editor.choose(entry, alternative)
            grades.append(grade(editor.cells))
            editor.undo()
        if any(grades):
            editor.choose(entry, offered[int(np.argmax(grades))])
        if MENDS not in grades:
            _mend_by_hand(editor, here, case)
    if entry.cell in editor.cells:
        editor.accept(entry.cell)
    return grades


def _add_if_real(editor: Editor, entry: QueueEntry, case: Case) -> None:
    wrong = judge(editor.cells, case).errors
    for alternative in editor.alternatives(entry):
        editor.choose(entry, alternative)
        if judge(editor.cells, case).errors >= wrong:
            editor.undo()
    editor.accept(entry.cell)


def _mend_by_hand(editor: Editor, here: Mask, case: Case) -> None:
    wrong = judge(editor.cells, case).errors
    for edit in _ideas(editor, here, case.reference):
        with suppress(EditError):
            edit()
            if (now := judge(editor.cells, case).errors) < wrong:
                wrong = now
            else:
                editor.undo()


def _ideas(editor: Editor, here: Mask, reference: Labels) -> Iterator[Callable[[], object]]:
    """The edits that a person who saw the truth would try."""
    cells = editor.cells
    truths, shared = np.unique(reference[here & (reference > 0)], return_counts=True)
    truths = [truths[at] for at in np.argsort(-shared)[:4] if shared[at] > 2]
    if not len(truths) or 2 * shared.sum() < here.sum():
        yield partial(editor.delete, *ids_in(cells[here]))
    for truth in truths[1:]:
        seeds = [_middle(here & (reference == each)) for each in (truths[0], truth)]
        yield partial(editor.split_at, np.array(seeds))
    for truth in truths[:1]:
        for other in set(cells[reference == truth].tolist()) - {0}:
            yield partial(editor.merge, int(cells[tuple(_middle(here))]), other)
    for truth in truths:
        path = max(find_contours(np.pad(reference == truth, 1)), key=len) - 1
        yield lambda path=path: editor.apply(
            add(cells, path, editor.fresh_ids(), walls=editor.walls)
        )


def _middle(mask: Mask) -> np.ndarray:
    pixels = np.argwhere(mask)
    return pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
