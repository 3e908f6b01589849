"""What a neighbouring frame of a movie has to say about a frame's cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from napari_iastaple.geometry.labels import areas
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.result import Corrections, Result
from napari_iastaple.tracking.motion import MovedFrame

REACH = 3
"""So many frames on either side vote."""
_LOG_ODDS = 2.5
"""Of a sure cell's vote where its frame fits fully: as much as the best worker's."""
_SURE = 5.0
"""A cell is sure if it has these log odds of being right, and has no say if it has none."""


@dataclass(frozen=True, eq=False)
class Witness:
    """A neighbouring frame's cells, moved to where they would be in this one."""

    cells: Labels
    say: Array
    """By id, the log odds of each cell's votes."""
    earlier: bool

    @classmethod
    def of(
        cls, moved: MovedFrame, result: Result, corrections: Corrections | None, earlier: bool
    ) -> "Witness":
        """From the neighbour's result and corrections. A cell over background has no say."""
        ids, suspicion = (result.cell_table[name].to_numpy() for name in ("cell", "suspicion"))
        area = areas(moved.cells, ids.max(initial=0) + 1)
        sure = np.zeros(len(area))
        sure[ids] = (-logit(suspicion) / _SURE).clip(0, 1)
        if corrections is not None:
            # The user's word outweighs all other frames, which may well share one error.
            sure[np.unique(corrections.cells)] = 2 * REACH
        held = np.bincount(moved.other, moved.shared, len(area))
        fit = np.bincount(moved.other, moved.shared * moved.fit[moved.own], len(area))
        say = _LOG_ODDS * sure * fit / held.clip(min=1) * (held > area / 2)
        return cls(moved.cells, say, earlier)
