"""The Review dock."""

from collections.abc import Callable
from functools import partial

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QPushButton

from napari_iastaple.editing.corrections import ACCEPTED, DELETED, EDITED
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import button, heading, row
from napari_iastaple.widgets.common.dock import Dock
from napari_iastaple.widgets.common.run_bar import RunBar
from napari_iastaple.widgets.project.bar import ProjectBar
from napari_iastaple.widgets.review.editor import Editor
from napari_iastaple.widgets.review.gestures import Gestures
from napari_iastaple.widgets.review.overlay import HATCHES, Overlay
from napari_iastaple.widgets.review.queue_panel import Card, Progress, QueueTable
from napari_iastaple.widgets.review.session import session_for
from napari_iastaple.widgets.review.tools import TOOLS, spell

LEGEND = "Every later fusion keeps the hatched cells:<br>" + " &nbsp; ".join(
    f"<b style='color:{HATCHES[kind]}'>{pattern}</b> {name}"
    for kind, pattern, name in (
        (ACCEPTED, "///", "accepted"),
        (EDITED, "\\" * 3, "edited"),
        (DELETED, "XXX", "deleted"),
    )
)
RELEASE_ALL = (
    "Take back the edits made to this image since it was last fused, and let the next fusion "
    "change any of its cells?"
)


class ReviewDock(Dock):
    """Leads through the doubtful cells of the current image, and corrects them."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.session = session_for(self.workspace)
        self.overlay = Overlay(self.session, self)
        self.gestures = Gestures(self.session, self)
        self.progress = Progress(self.session)
        self.card = Card(self.session)
        self.table = QueueTable(self.session)
        self.run_bar = RunBar(self.workspace)
        self.project_bar = ProjectBar(self.workspace)
        self.buttons: dict[str, QPushButton] = {}
        self._keys: dict[str, Callable[[ViewerModel], None]] = {}

        self.body.addWidget(self.progress)
        self.body.addWidget(self.card)
        self._add_queue_buttons()
        self.body.addWidget(self.table, 1)
        self._add_tools()
        self.footer.addWidget(self.run_bar)
        self.footer.addWidget(self.project_bar)

        self.gestures.drawing.connect(self.overlay.show_stroke)
        session, fusion = self.session, self.workspace.fusion
        for signal in (session.restarted, session.focused, session.corrected, fusion.state_changed):
            signal.connect(self._show_state)
        self.gestures.armed_changed.connect(self._show_state)
        self._show_state()
        self.on_show_changed.connect(self._on_show_changed)

    def _on_show_changed(self) -> None:
        """Behind another dock's tab, a stray key or right click must not change any cell."""
        self.overlay.set_shown(self.on_show)
        self.gestures.listen(self.on_show)
        for key, function in self._keys.items():
            self.workspace.viewer.bind_key(key, function if self.on_show else None, overwrite=True)

    def _add_queue_buttons(self) -> None:
        session = self.session
        back = self._action("Previous", "Shift+N", session.previous, "Go back in the queue.")
        on = self._action("Next", "N", session.next, "Go to the next cell that is not reviewed.")
        accept = self._action(
            "Accept", "K", session.accept, "Keep this cell as it is for good, and go to the next."
        )
        fix = self._action("Apply fix", "G", session.fix, "Make the change shown in magenta.")
        self.body.addWidget(row(accept, fix))
        self.body.addWidget(row(back, on))

    def _add_tools(self) -> None:
        self.body.addWidget(heading("Correct"))
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        for at, tool in enumerate(TOOLS):
            arm = partial(self.gestures.toggle, tool)
            grid.addWidget(self._action(tool.title, tool.key, arm, tool.instruction), at, 0)
            grid.addWidget(QLabel(f"or {tool.gesture()}"), at, 1)
            self.buttons[tool.title].setCheckable(True)
        self.body.addLayout(grid)

        attempt = self.session.attempt
        undo = partial(attempt, lambda editor: editor.layer.undo())
        redo = partial(attempt, lambda editor: editor.layer.redo())
        self.body.addWidget(
            row(
                self._action("Undo", "Control+Z", undo, "Take back a step.", bind=False),
                self._action("Redo", "Control+Shift+Z", redo, "Make it again.", bind=False),
            )
        )
        peek = self._action(
            "Image only", "H", self.overlay.toggle_image_only, "Hide or show what covers the image."
        )
        release = self._action(
            "Release all…", "", self._release_all, "Take back every correction on this image."
        )
        self.body.addWidget(row(peek, release))
        self.body.addWidget(QLabel(LEGEND))

    def _action(
        self, title: str, key: str, act: Callable[[], object], tip: str, *, bind: bool = True
    ) -> QPushButton:
        widget = self.buttons[title] = button(f"{title} ({spell(key)})" if key else title, act, tip)
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if key and bind:

            def on_key(_: ViewerModel) -> None:
                act()

            on_key.__doc__ = tip
            self._keys[key] = on_key
        return widget

    def _release_all(self) -> None:
        if dialogs.confirm(self, RELEASE_ALL):
            self.session.attempt(Editor.release_all)

    def _show_state(self) -> None:
        session, editor = self.session, self.session.editor
        ready = session.queue is not None and not self.workspace.fusion.running
        focus = session.focus
        possible = {
            "Accept": focus is not None,
            "Apply fix": focus is not None
            and bool(focus.fix)
            and focus.cell not in session.reviewed,
            "Undo": editor is not None and bool(editor.history.done),
            "Redo": editor is not None and bool(editor.history.undone),
        }
        for title, widget in self.buttons.items():
            widget.setEnabled(ready and possible.get(title, True))
        for tool in TOOLS:
            self.buttons[tool.title].setChecked(tool is self.gestures.armed)
