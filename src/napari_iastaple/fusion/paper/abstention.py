"""What workers who marked only some objects say to the methods that count votes by pixel."""

from dataclasses import replace

import numpy as np

from napari_iastaple.fusion.instances.pieces import cut_into_pieces
from napari_iastaple.geometry.outlines import Outlines, starts_of
from napari_iastaple.geometry.runs import encode


def abstaining(outlines: Outlines) -> Outlines:
    """The same outlines. Each task ignores the objects of others that it did not outline.

    Two outlines are of one object if they share over half of the smaller. So a task still votes
    on the edges of its own objects.
    """
    if not len(outlines):
        return outlines
    pieces = cut_into_pieces(outlines.shape, outlines, [], [np.arange(len(outlines))])
    shared = (pieces.pixels.T @ pieces.inside).tocoo()
    same = 2 * shared.data > np.minimum(pieces.size[shared.row], pieces.size[shared.col])
    by, matched = pieces.task[shared.row[same]], shared.col[same]
    every, ignored = np.arange(len(pieces.area)), []
    for task, (top, left, bottom, right) in enumerate(outlines.task_box):
        skipped = np.ones(len(outlines))
        skipped[matched[by == task]] = 0
        unseen = (pieces.inside @ skipped > 0) & (pieces.inside @ (pieces.task == task) == 0)
        unseen |= ~pieces.saw(every, np.full_like(every, task))
        runs = encode(unseen[pieces.of_pixel[top:bottom, left:right]])[0]
        ignored.append(runs + np.array([top, left, left], np.int32))
    starts = starts_of([len(runs) for runs in ignored])
    return replace(outlines, ignored_starts=starts, ignored=np.concatenate(ignored))
