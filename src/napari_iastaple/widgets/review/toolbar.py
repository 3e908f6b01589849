"""The row of correction tools, with a menu for those that are seldom needed."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QAction, QPainter, QPaintEvent
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QHBoxLayout, QMenu, QPushButton, QWidget

from napari_iastaple.editing.editor import Editor
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import menu_item, tooltip
from napari_iastaple.widgets.review.overlay import ReviewOverlay
from napari_iastaple.widgets.review.tools import TOOLS, Gestures, accept_all, delete_all, spell
from napari_iastaple.widgets.state.review import ReviewSession

IMAGE_ONLY_KEY = "H"
RELEASE_ALL = (
    "Take back the edits made to this image since it was last fused, and let the next fusion "
    "change any of its cells?"
)
_CELL = "M6 2H14L19 10L14 18H6L1 10Z"
_ICONS = {
    "Merge": "M1 10H8M5 6.5L8.5 10L5 13.5M19 10H12M15 6.5L11.5 10L15 13.5M10 2V5M10 15V18",
    "Split": f"{_CELL}M10 2V18M6 10h.1M14 10h.1",
    "Split in three": f"{_CELL}M10 10V2M10 10L3.5 14M10 10L16.5 14",
    "Cut": "M6 13L15 2M14 13L5 2M2 15a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0"
    "M13 15a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0",
    "Redraw wall": "M3 14L4 10L13 1L16 4L7 13ZM2 18Q6 16 10 18T18 17",
    "Add": f"{_CELL}M10 6V14M6 10H14",
    "Delete": "M3 5H17M8 5V2H12V5M5 5L6 18H14L15 5M8.5 8V15M11.5 8V15",
    "Undo": "M7 3L3 7L7 11M3 7H12a5 5 0 0 1 0 10H7",
    "Redo": "M13 3L17 7L13 11M17 7H8a5 5 0 0 0 0 10H13",
    "Image only": "M1 10Q10 0 19 10Q10 20 1 10M7.5 10a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0",
    "More": "M3 5H17M3 10H17M3 15H17",
}
"""SVG paths in a square of 20."""


class IconButton(QPushButton):
    """Its icon has the colour of the theme's text."""

    def __init__(self, title: str, on_click: Callable[[], object], tip: str) -> None:
        super().__init__()
        self._path = _ICONS[title]
        self.setAccessibleName(title)
        self.setToolTip(tooltip(tip))
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFixedSize(30, 28)
        self.setStyleSheet("QPushButton:checked { background: rgba(86, 180, 233, 140); }")
        self.clicked.connect(lambda: on_click())

    def paintEvent(self, event: QPaintEvent | None) -> None:
        super().paintEvent(event)
        colour = self.palette().color(self.foregroundRole()).name()
        icon = (
            f'<svg viewBox="0 0 20 20"><path d="{self._path}" fill="none" stroke="{colour}" '
            'stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round"/></svg>'
        )
        painter = QPainter(self)
        painter.setOpacity(1 if self.isEnabled() else 0.4)
        QSvgRenderer(icon.encode()).render(painter, QRectF(5, 4, 20, 20))
        painter.end()


class Toolbar(QWidget):
    def __init__(self, session: ReviewSession, gestures: Gestures, overlay: ReviewOverlay) -> None:
        super().__init__()
        self._session, self._gestures, self._overlay = session, gestures, overlay
        self.buttons: dict[str, IconButton] = {}
        self._volume_items: list[QAction] = []
        self.menu = QMenu(self)
        self.menu.setToolTipsVisible(True)
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(2)
        for tool in TOOLS:
            arm = partial(gestures.toggle, tool)
            if tool.title in _ICONS:
                keys = " or ".join(filter(None, (tool.key, tool.gesture())))
                tip = f"{tool.title} ({keys})\n{tool.instruction}"
                self._add_button(tool.title, arm, tip).setCheckable(True)
            else:
                item = menu_item(self.menu, f"{tool.title}\t{tool.key}", arm, tool.instruction)
                self._volume_items += [item] * tool.for_volumes
        menu_item(
            self.menu, "Release all…", self._release_all, "Take back this image's corrections."
        )
        self.menu.addSeparator()
        for verb, act in (("Accept", accept_all), ("Delete", delete_all)):
            title = f"{verb} all at the image's edge"
            menu_item(
                self.menu, title, partial(self._at_edge, act), "The cells that the edge cuts off."
            )

        self._layout.addStretch()
        undo = partial(session.attempt, lambda _: session.undo())
        redo = partial(session.attempt, lambda _: session.redo())
        self._add_button("Undo", undo, f"Undo ({spell('Control+Z')})")
        self._add_button("Redo", redo, f"Redo ({spell('Control+Shift+Z')})")
        tip = f"Image only ({IMAGE_ONLY_KEY})\nHide all that covers the image, or bring it back."
        self._add_button("Image only", overlay.toggle_image_only, tip).setCheckable(True)
        self._add_button(
            "More", self._show_menu, "More tools, such as to accept or delete many cells"
        )
        for signal in (
            session.restarted,
            session.corrected,
            session.links.changed,
            gestures.armed_changed,
            overlay.image_only_changed,
        ):
            signal.connect(self._show_state)
        self._show_state()

    def _add_button(self, title: str, act: Callable[[], object], tip: str) -> IconButton:
        widget = self.buttons[title] = IconButton(title, act, tip)
        self._layout.addWidget(widget)
        return widget

    def _show_menu(self) -> None:
        more = self.buttons["More"]
        self.menu.popup(more.mapToGlobal(more.rect().bottomLeft()))

    def _at_edge(self, act: Callable[[Editor, list[int]], str]) -> None:
        self._session.attempt(lambda editor: self._session.say(act(editor, editor.cells_at_edge())))

    def _release_all(self) -> None:
        if dialogs.confirm(self, self._session.workspace.worded(RELEASE_ALL)):
            self._session.attempt(Editor.release_all)

    def _show_state(self) -> None:
        editor, armed, links = self._session.editor, self._gestures.armed, self._session.links
        for title, widget in self.buttons.items():
            widget.setChecked(armed is not None and armed.title == title)
        for item in self._volume_items:
            item.setVisible(self._session.workspace.layers.volume)
        self.buttons["Image only"].setChecked(self._overlay.image_only)
        self.buttons["Undo"].setEnabled(bool(editor and (editor.undo_steps or links.undo_steps)))
        self.buttons["Redo"].setEnabled(bool(editor and (editor.redo_steps or links.redo_steps)))
