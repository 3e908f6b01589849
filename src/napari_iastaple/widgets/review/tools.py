"""The correction tools, each declared once for its button, its key and its gesture."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from napari_iastaple.arrays import Array
from napari_iastaple.editing import edits
from napari_iastaple.editing.edits import trace
from napari_iastaple.editing.patches import EditError
from napari_iastaple.editing.splitting import split_between
from napari_iastaple.widgets.review.editor import Editor
from napari_iastaple.widgets.review.session import Session

LEFT, RIGHT = 1, 2


@dataclass(frozen=True)
class Tool:
    title: str
    key: str
    modifier: str
    button: int
    drags: bool
    instruction: str
    use: Callable[[Session, Editor, Array], None]

    def gesture(self, platform: str = sys.platform) -> str:
        """The gesture as the user's keyboard spells it."""
        mouse = f"{'left' if self.button == LEFT else 'right'}-{'drag' if self.drags else 'click'}"
        return spell(f"{self.modifier}+{mouse}" if self.modifier else mouse, platform)


def spell(keys: str, platform: str = sys.platform) -> str:
    """On macOS, Qt reports the Command key as Control."""
    if platform == "darwin":
        return keys.replace("Control", "Cmd").replace("Alt", "Option")
    return keys.replace("Control", "Ctrl")


def _merge(_: Session, editor: Editor, path: Array) -> None:
    editor.apply(edits.merge(editor.cells, path))


def _split(session: Session, editor: Editor, path: Array) -> None:
    editor.apply(split_between(editor.cells, path, session.evidence, editor.fresh_ids()))


def _cut(_: Session, editor: Editor, path: Array) -> None:
    editor.apply(edits.split_along(editor.cells, path, editor.fresh_ids()))


def _redraw(_: Session, editor: Editor, path: Array) -> None:
    editor.apply(edits.redraw_wall(editor.cells, path))


def _add(_: Session, editor: Editor, path: Array) -> None:
    editor.apply(edits.add(editor.cells, path, editor.fresh_ids()))


def _delete(session: Session, editor: Editor, path: Array) -> None:
    editor.apply(edits.delete(editor.cells, path))
    session.workspace.report(f"The cell is deleted. {spell('Control+Z')} brings it back.")


def _release(_: Session, editor: Editor, path: Array) -> None:
    pixels = trace(path[:1], editor.cells.shape)
    if not len(pixels):
        raise EditError("To release a correction, click on it.")
    editor.release(tuple(pixels[0]))


TOOLS = (
    Tool("Merge", "J", "Control", LEFT, True, "Drag from one cell into its neighbour.", _merge),
    Tool(
        "Split",
        "W",
        "Control",
        RIGHT,
        True,
        "Drag from the middle of one half to the middle of the other. A watershed finds the wall.",
        _split,
    ),
    Tool("Cut", "Q", "Alt", RIGHT, True, "Draw a line across a cell, to split it there.", _cut),
    Tool("Redraw wall", "8", "Alt", LEFT, True, "Draw where a wall should run.", _redraw),
    Tool("Add", "9", "Shift", LEFT, True, "Draw round a new cell, or click in a gap.", _add),
    Tool("Delete", "0", "", RIGHT, False, "Click the cell to delete.", _delete),
    Tool(
        "Release",
        "U",
        "Shift",
        RIGHT,
        False,
        "Click a hatched cell to take back its edits and leave it to the fusion.",
        _release,
    ),
)
