"""A reviewer who knows the answer, and may use only the Review dock's tools."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from skimage.measure import find_contours

from benchmarks.cases import Case, judge
from napari_iastaple.widgets.review.tools import TOOLS
from napari_iastaple.widgets.review_session import ReviewSession

TOOL = {tool.title: tool for tool in TOOLS}


def review_cell(session: ReviewSession, case: Case) -> str:
    """Keep whatever lowers the count of errors, and say what that was."""
    editor, deed = session.editor, "accepted"
    wrong = judge(editor.cells, case).errors
    for title, path in _ideas(editor.cells, session.focus.cell, case.reference):
        before = editor.cells.copy()
        if path is None:
            session.fix()
        else:
            session.attempt(partial(TOOL[title].use, path=path))
        if np.array_equal(editor.cells, before):
            continue
        if (now := judge(editor.cells, case).errors) < wrong:
            wrong, deed = now, "mended by the fix" if path is None else "mended with a tool"
        else:
            session.undo()
    session.accept()
    return deed


def _ideas(cells: np.ndarray, cell: int, reference: np.ndarray) -> Iterator[tuple]:
    """The proposed fix, and then the gestures that a person who saw the truth would try."""
    here = cells == cell
    yield "fix", None
    truths, shared = np.unique(reference[here & (reference > 0)], return_counts=True)
    truths = [truths[at] for at in np.argsort(-shared)[:4] if shared[at] > 2]
    for truth in truths[1:]:
        yield (
            "Split",
            np.array([_middle(here & (reference == each)) for each in (truths[0], truth)]),
        )
    for truth in truths[:1]:
        for other in set(cells[reference == truth].tolist()) - {0, cell}:
            if (cells == other).any():
                yield "Merge", np.array([_middle(here), _middle(cells == other)])
    for truth in truths:
        yield "Add", max(find_contours(np.pad(reference == truth, 1)), key=len) - 1


def _middle(mask: np.ndarray) -> np.ndarray:
    pixels = np.argwhere(mask)
    return pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
