"""The settings of a crowd job, declared once for the form, the command line and `job.json`."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from napari_iastaple.errors import InputError
from napari_iastaple.model.parameters import Setting

Mode = Literal["passes", "doubt"]

# Tiles are enlarged to about this many pixels, which a laptop shows without scrolling.
_SHOWN_SIZE = 800

RULE_SETTINGS = {
    "mode": Setting(
        "Mode",
        "passes: cover the whole image several times, as in the paper. doubt: after one "
        "pass, ask only for the suspect cells, which takes fewer tasks.",
        str,
        choices=get_args(Mode),
        advanced=False,
    ),
    "passes": Setting(
        "Passes",
        "How many different workers get each place.",
        int,
        lowest=1,
        highest=100,
        advanced=False,
    ),
    "price": Setting(
        "Price per task",
        "What a task pays, in any currency, for the cost estimate.",
        float,
        highest=10_000,
        advanced=False,
    ),
    "cells_per_task": Setting(
        "Cells per task", "How many cells a worker outlines in a task.", int, lowest=1, highest=1000
    ),
    "cell_width": Setting(
        "Cell width",
        "The width of a typical cell in pixels, or how far apart separate objects lie. By default "
        "it is estimated.",
        float,
        lowest=2,
        highest=4096,
    ),
    "tile_size": Setting(
        "Tile size",
        "The side of a tile in pixels. By default 12 cell widths, or 7 for a platform.",
        int,
        lowest=16,
        highest=4096,
    ),
    "overlap": Setting(
        "Overlap",
        "How many pixels neighbouring tiles share; a wider cell may be whole in none. By default "
        "4 cell widths, or 2 for a platform.",
        int,
        highest=3072,
    ),
    "membrane_width": Setting(
        "Membrane width",
        "Outlines are dilated by this many pixels before coverage is judged. By default a seventh "
        "of the cell width.",
        float,
        lowest=1,
        highest=64,
    ),
    "threshold": Setting(
        "Threshold",
        "A tile with more uncovered pixels than this needs another task. By default half a cell.",
        int,
        highest=4096**2,
    ),
}
CHANGEABLE = ("mode", "passes", "price")
"""The rules that may change from one round to the next."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """See `RULE_SETTINGS`."""

    cell_width: float
    tile_size: int
    overlap: int
    membrane_width: float
    threshold: int
    cells_per_task: int = 20
    passes: int = 3
    mode: Mode = "passes"
    price: float = 0.6
    whole_tiles: bool = False
    """A task is to outline all that reaches into its tile's core, and not just some cells."""

    def __post_init__(self) -> None:
        for name, setting in RULE_SETTINGS.items():
            setting.check(getattr(self, name))
        if self.overlap > self.tile_size * 3 / 4:
            raise InputError(
                f"Overlap must be at most three quarters of the tile size of {self.tile_size} px, "
                f"not {self.overlap}."
            )

    @property
    def copies(self) -> int:
        """How many workers finish each whole tile."""
        return self.passes if self.mode == "passes" else 1

    @property
    def zoom(self) -> int:
        """How many times the workers' pictures are enlarged."""
        return max(1, _SHOWN_SIZE // self.tile_size)


def rules_for(cell_width: float, **chosen: Any) -> Rules:
    """Rules that suit cells of this width. A setting that is chosen, and not None, stands."""
    RULE_SETTINGS["cell_width"].check(cell_width)
    chosen = {name: value for name, value in chosen.items() if value is not None}
    # A core needs room on both of its sides, and a large one has fewer cells on its seams.
    across, shared, largest = (12, 4, 2048) if chosen.get("whole_tiles") else (7, 2, 4096)
    size = chosen.get("tile_size", min(max(round(across * cell_width), 16), largest))
    RULE_SETTINGS["tile_size"].check(size)
    if size < 1.5 * cell_width:
        raise InputError(
            f"Tiles of {size} px would show hardly any whole cell, as the cells are taken to be "
            f"{cell_width:.0f} px wide. Choose larger tiles, or set the cell width."
        )
    derived = {
        "tile_size": size,
        # Every cell up to twice the typical width then lies whole in some tile.
        "overlap": min(round(shared * cell_width), size // 2),
        "membrane_width": min(max(round(cell_width / 7), 2), 64),
        "threshold": round(min(cell_width, size / 4) ** 2 / 2),
    }
    return Rules(cell_width=round(cell_width, 1), **derived | chosen)
