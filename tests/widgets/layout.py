"""Finding the widgets that a user cannot see whole."""

from itertools import combinations

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QApplication,
    QComboBox,
    QLabel,
    QTabBar,
    QTabWidget,
    QWidget,
)
from superqt import QElidingLabel

from napari_iastaple.widgets.common.controls import Section

# Qt lays out the insides of these itself.
_WHOLE = QAbstractItemView, QComboBox, QTabBar
_WORDED = QLabel, QAbstractButton


def faults(parent):
    """A line for each widget in `parent` that is covered or cut. Scrolling down is allowed."""
    children = [
        child
        for child in parent.children()
        if isinstance(child, QWidget) and child.isVisible() and not child.isWindow()
    ]
    holder = parent.parentWidget()
    scrolls = isinstance(holder, QAbstractScrollArea) and holder.viewport() is parent
    for child in children:
        box = child.geometry()
        if box.isEmpty():
            continue
        if scrolls and box.width() > parent.width():
            yield f"{_name(child)} is {box.width()} wide, in a view of {parent.width()}"
        elif not scrolls and not parent.rect().contains(box):
            yield f"{_name(child)} sticks out of its parent"
        if _lacks_room(child):
            yield f"{_name(child)} is cut at {box.width()} x {box.height()}"
        if not isinstance(child, _WHOLE):
            yield from faults(child)
    if not isinstance(parent, QTabWidget | QAbstractScrollArea):
        for first, second in combinations(children, 2):
            if first.geometry().intersects(second.geometry()):
                yield f"{_name(second)} covers {_name(first)}"


def _lacks_room(widget):
    if isinstance(widget, QElidingLabel):
        return widget.fontMetrics().horizontalAdvance(widget.text()) > widget.width()
    if isinstance(widget, QLabel) and widget.text() and widget.wordWrap():
        return widget.heightForWidth(widget.width()) > widget.height()
    if isinstance(widget, _WORDED) and widget.text():
        metrics, lines = widget.fontMetrics(), widget.text().splitlines()
        fixed = widget.minimumWidth() == widget.maximumWidth()
        text = max(map(metrics.horizontalAdvance, lines))
        wanted = text if fixed else widget.sizeHint().width()
        return wanted > widget.width() or metrics.height() * len(lines) > widget.height()
    return isinstance(widget, QTabBar) and widget.sizeHint().width() > widget.width()


def _name(widget):
    texts = (e.text() for e in (widget, *widget.findChildren(QLabel)) if isinstance(e, _WORDED))
    return f"{type(widget).__name__} {next((t for t in texts if t), '')[:60]!r}"


class _LayoutWatch(QObject):
    asked = True

    def eventFilter(self, watched, event):
        self.asked |= event.type() == QEvent.Type.LayoutRequest
        return False


def lay_out():
    """Return once every layout is up to date. Each asks its parent's only in a later event."""
    watch, application = _LayoutWatch(), QApplication.instance()
    application.installEventFilter(watch)
    while watch.asked:
        watch.asked = False
        application.processEvents()
    application.removeEventFilter(watch)


def views(guide):
    """Open every page, with its folded sections and each of its tabs, and yield its name."""

    def tabs_in(widget, name):
        tabs = next((each for each in widget.findChildren(QTabWidget) if each.isVisible()), None)
        if tabs is None:
            yield name
            return
        for index in range(tabs.count()):
            if tabs.isTabVisible(index):
                tabs.setCurrentIndex(index)
                yield from tabs_in(tabs.widget(index), f"{name}, {tabs.tabText(index)}")
        tabs.setCurrentIndex(0)

    for title in (*guide.steps, "Tasks"):
        page = guide.open(title)
        for section in page.findChildren(Section):
            section.toggle.setChecked(True)
        yield from tabs_in(page, title)
