"""A user's hands: mouse and key events that enter Qt where the window system's do."""

from itertools import pairwise

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget, QScrollArea, QTabBar

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
_Modifier = Qt.KeyboardModifier
PLAIN, CONTROL = _Modifier.NoModifier, _Modifier.ControlModifier
ALT, SHIFT = _Modifier.AltModifier, _Modifier.ShiftModifier
SMALL_WINDOW = 1000, 640
"""Without a graphics card, each pixel costs time."""


def _rest():
    """vispy drops moves within 10 ms of each other, and napari passes them on from a timer."""
    for _ in range(3):  # One slow repaint can use up a whole wait.
        QTest.qWait(6)


class Hands:
    """Whatever lies at a position gets the event, so a hidden or covered widget gets none."""

    def __init__(self, dock):
        self.workspace = dock.workspace
        self._dock = dock
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)

    @property
    def window(self):
        return self._dock.window()  # Not kept, or napari's fixture would report a leak.

    def click(self, widget, at=None):
        spot = self._reach(widget, at)
        QTest.mouseClick(widget.window().windowHandle(), LEFT, PLAIN, spot)
        QTest.qWait(5)

    def double_click(self, widget):
        spot = self._reach(widget)
        QTest.mouseDClick(widget.window().windowHandle(), LEFT, PLAIN, spot)
        QTest.qWait(5)

    def hover(self, widget):
        spot = self._reach(widget)
        QTest.mouseMove(widget.window().windowHandle(), spot)
        QTest.qWait(5)

    def pick(self, menu, title):
        """Click an item of an open menu."""
        (item,) = (each for each in menu.actions() if each.text().split("\t")[0] == title)
        assert QTest.qWaitForWindowExposed(menu)
        spot = menu.actionGeometry(item).center()
        QTest.mouseMove(menu.windowHandle(), spot)
        self.click(menu, spot)

    def _reach(self, widget, at=None):
        """Scroll a widget into view, and give its place in its window."""
        parent = widget.parentWidget()
        while parent is not None:
            if isinstance(parent, QScrollArea):
                parent.ensureWidgetVisible(widget)
            parent = parent.parentWidget()
        QTest.qWait(5)
        return widget.mapTo(widget.window(), widget.rect().center() if at is None else at)

    def click_row(self, table, row):
        index = table.model().index(row, 0)
        table.scrollTo(index)
        self.click(table.viewport(), table.visualRect(index).center())

    def open_tab(self, title):
        (bar, index), *_ = (
            (bar, index)
            for bar in self.window.findChildren(QTabBar)
            for index in range(bar.count())
            if bar.isVisible() and bar.tabText(index) == title
        )
        self.click(bar, bar.tabRect(index).center())

    def press(self, keys):
        # On a user's own screen, another window may have taken the keyboard.
        if QApplication.activeWindow() is None:
            self.window.activateWindow()
            QTest.qWaitForWindowActive(self.window)
        QTest.keySequence(self.window.windowHandle(), QKeySequence(keys))
        QTest.qWait(5)

    def drag(self, pixels, button=LEFT, modifier=PLAIN, moves=4, until=None):
        """Drag through (row, column) positions of the image. A single one makes a click.

        A busy window drops moves, so the hand trembles at the end `until` they have had an effect.
        """
        handle = self.window.windowHandle()
        QTest.mouseMove(handle, self._spot(pixels[0]))
        QTest.mousePress(handle, button, modifier, self._spot(pixels[0]))
        for start, end in pairwise(pixels):
            for pixel in np.linspace(start, end, moves + 1)[1:]:
                _rest()
                QTest.mouseMove(handle, self._spot(pixel))
        _rest()
        for tremble in range(500 if until else 0):
            if until():
                break
            QTest.mouseMove(handle, self._spot(pixels[-1]) + QPoint(0, tremble % 2))
            _rest()
        QTest.mouseRelease(handle, button, modifier, self._spot(pixels[-1]))
        QTest.qWait(5)

    def flick(self, pixels, midway=lambda: None):
        """Drag so fast that the moves come in one burst, as they do after the window was busy."""
        handle, spots = self.window.windowHandle(), [self._spot(pixel) for pixel in pixels]
        QTest.mousePress(handle, LEFT, PLAIN, spots[0])
        midway()
        for spot in spots[1:]:
            QTest.mouseMove(handle, spot)
        QTest.mouseRelease(handle, LEFT, PLAIN, spots[-1])

    def _spot(self, pixel):
        top, left, bottom, right = self.workspace.layers.view_box()
        canvas = self.window.findChild(QOpenGLWidget)
        x = (pixel[1] + 0.5 - left) / (right - left) * canvas.width()
        y = (pixel[0] + 0.5 - top) / (bottom - top) * canvas.height()
        return canvas.mapTo(self.window, QPoint(round(x), round(y)))
