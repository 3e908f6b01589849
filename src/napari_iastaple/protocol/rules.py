"""The settings of a crowd job, which stay fixed from its first round to its last."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from napari_iastaple.model.errors import InputError

Mode = Literal["passes", "doubt"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Lengths are in pixels of the image."""

    cell_width: float
    tile_size: int
    overlap: int
    membrane_width: float
    threshold: int
    """A tile with more uncovered pixels than this needs another task."""
    cells_per_task: int = 20
    passes: int = 3
    mode: Mode = "passes"
    price: float = 0.5
    """What a worker earns for a task."""

    def __post_init__(self) -> None:
        ranges = {
            "The cell width": (self.cell_width, 2, 4096),
            "The tile size": (self.tile_size, 16, 4096),
            "The overlap": (self.overlap, 0, self.tile_size * 3 // 4),
            "The membrane width": (self.membrane_width, 1, 64),
            "The threshold": (self.threshold, 0, self.tile_size**2 - 1),
            "The number of cells in a task": (self.cells_per_task, 1, 1000),
            "The number of passes": (self.passes, 1, 100),
            "The price": (self.price, 0, 1_000_000),
        }
        for name, (value, lowest, highest) in ranges.items():
            if not lowest <= value <= highest:
                raise InputError(f"{name} must be from {lowest} to {highest}, not {value}.")
        if self.mode not in MODES:
            raise InputError(f"The mode must be one of {', '.join(MODES)}, not {self.mode!r}.")


def rules_for(cell_width: float, **chosen: Any) -> Rules:
    """Rules that suit cells of this width. A setting that is chosen, and not None, stands."""
    chosen = {name: value for name, value in chosen.items() if value is not None}
    size = chosen.get("tile_size", min(max(round(7 * cell_width), 16), 4096))
    derived = {
        "tile_size": size,
        # Every cell up to twice the typical width then lies whole in some tile.
        "overlap": min(round(2 * cell_width), size // 2),
        "membrane_width": min(max(round(cell_width / 7), 2), 64),
        "threshold": round(min(cell_width, size / 4) ** 2 / 2),
    }
    return Rules(cell_width=round(cell_width, 1), **derived | chosen)
