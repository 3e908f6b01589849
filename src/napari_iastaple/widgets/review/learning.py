"""The offer to learn from the corrections so far, and the cells that this changed."""

from functools import partial

import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_iastaple.errors import count
from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import LEARNED, PINK, classes
from napari_iastaple.widgets.common.controls import PlainLabel, button, line_up
from napari_iastaple.widgets.review.overlay import TINT
from napari_iastaple.widgets.state.review import ReviewSession

_LEAST_EDITED = 3
"""More than one split or merge makes, since a single slip says little about the rest."""


class Learning(QWidget):
    """It keeps its room while it has nothing to say, so that no picture moves under the pointer."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session, workspace = session, session.workspace
        self._asked = self._shown = False
        self._changes: pd.DataFrame | None = None
        self._picture: Array | None = None
        self._visited = 0
        self.text = PlainLabel()
        self.learn = button(
            "Learn",
            self._learn,
            "Fuse again, with the cells that you reviewed as examples. Those never change, but "
            "Undo cannot go back past this.",
        )
        self.visit = button("Show ▶", self._visit, "Go to the next of the cells that changed.")
        for widget in (self.learn, self.visit):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        line_up(self, self.text, self.visit, self.learn, stretch=self.text)
        self.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 6)
        workspace.result_changed.connect(self._forget)
        workspace.fusion.finished.connect(self._compare)
        workspace.fusion.state_changed.connect(self._on_run_state)
        workspace.crowd_changed.connect(self._show)
        session.restarted.connect(self._show)
        session.corrected.connect(self._show)
        self._show()

    def set_shown(self, shown: bool) -> None:
        self._shown = shown
        self._draw()
        self._show()

    def _learn(self) -> None:
        self._asked = True
        self._session.workspace.fuse()

    def _on_run_state(self) -> None:
        self._asked &= self._session.workspace.fusion.running
        self._show()

    def _forget(self) -> None:
        self._session.workspace.background.cancel(LEARNED)
        self._changes = self._picture = None
        self._draw()
        self._show()

    def _compare(self) -> None:
        workspace = self._session.workspace
        if self._asked and (before := workspace.project.earlier_cells) is not None:
            compare = partial(workspace.project.analysis().changes_since, before)
            workspace.background.run(LEARNED, compare, self._on_compared, owner=self)
            if self._shown:
                self._session.resume(move=True)

    def _on_compared(self, found: tuple[pd.DataFrame, Array]) -> None:
        self._changes, self._visited = found[0], 0
        self._picture = found[1] if len(found[0]) else None
        self._draw()
        self._show()

    def _draw(self) -> None:
        layers, picture = self._session.workspace.layers, self._picture if self._shown else None
        layers.show_picture(LEARNED, picture, opacity=TINT, **classes(LEARNED, PINK))

    def _visit(self) -> None:
        assert self._changes is not None
        change = self._changes.iloc[self._visited % len(self._changes)]
        self._visited += 1
        box = np.s_[change.top : change.bottom, change.left : change.right]
        self._session.look_at(box, change.get("z"))
        self._session.workspace.select_cell(0 if change.change == "gone" else change.cell)

    def _show(self) -> None:
        editor, workspace = self._session.editor, self._session.workspace
        ready = self._shown and not workspace.fusion.running and workspace.inner is None
        edited = len(editor.edited) if editor and ready else 0
        offered = edited >= _LEAST_EDITED and workspace.project.corrections_teach(
            workspace.included
        )
        if self._asked:
            text = "Learning from your corrections…"
        elif offered:
            text = "Your corrections may mend other cells too. Reviewed cells never change."
        elif self._changes is None:
            text = ""
        elif changed := len(self._changes):
            text = f"Learning changed {count(changed, 'unreviewed cell')}, tinted pink."
        else:
            text = "Learning changed no cell, though walls may have moved a little."
        self.text.setText(workspace.worded(text))
        self.learn.setVisible(offered)
        self.visit.setVisible(ready and not offered and self._picture is not None)
