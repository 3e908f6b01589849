"""Nothing in the dock is covered or cut, in a window of 1440 x 900."""

import numpy as np
import pytest
from qtpy.QtWidgets import QLabel, QWidget

from napari_iastaple.model.result import TIME_REASONS
from napari_iastaple.project.project import Project
from napari_iastaple.project.recovery import Copy
from napari_iastaple.widgets.dock import GuideDock
from tests.widgets.layout import faults, lay_out, views


@pytest.fixture
def viewer(window_viewer):
    window_viewer.window.resize(1440, 900)
    return window_viewer


@pytest.fixture
def movie(workspace, settle, sample):
    masks = np.stack([sample.reference] * 3)
    frames = np.stack([sample.image] * 3)
    project = Project(frames, {"a": masks, "b": masks}, axes="TYX", method="vote")
    project.fuse(progress=False)
    workspace.set_project(project)
    settle()


def test_the_search_finds_what_is_covered_or_cut(qtbot):
    qtbot.addWidget(parent := QWidget())
    QLabel("A long caption", parent).setGeometry(0, 0, 20, 30)
    QLabel("B", parent).setGeometry(10, 0, 40, 30)
    parent.show()
    assert list(faults(parent)) == [
        "QLabel 'A long caption' is cut at 20 x 30",
        "QLabel 'B' covers QLabel 'A long caption'",
    ]


@pytest.mark.parametrize("state", ["workspace", "fused", "movie"])
def test_no_page_covers_or_cuts_anything(viewer, workspace, settle, request, state):
    dock = GuideDock(viewer)
    viewer.window.add_dock_widget(dock)
    guide, found = dock.guide, []
    request.getfixturevalue(state)
    for crowded in False, True:
        if crowded:
            dock.window().setUpdatesEnabled(False)  # Every page has been painted, which is slow.
            workspace.saver.offers = [Copy(Copy.new().path, "wing.tif")]
            workspace.saver.changed.emit()
        for view in views(guide):
            settle()
            workspace.report("A message of many words. " * 8 * crowded)
            lay_out()
            assert guide.notices.offer.isVisible() == crowded
            found += [f"{view}: {fault}" for fault in faults(guide)]
    assert not found, "\n".join(dict.fromkeys(found))
    assert dock.window().height() == 900


@pytest.mark.usefixtures("movie")
def test_the_review_of_a_movie_needs_no_scrolling(viewer, settle):
    dock = GuideDock(viewer)
    viewer.window.add_dock_widget(dock)
    page = dock.guide.open("Review")
    settle()
    for picture in page.choices.pictures:
        picture.show()
    for reason in TIME_REASONS:
        page.choices.caption.setText(f"Cell 1234, 100% suspicion. {reason}")
        lay_out()
        assert not list(faults(page))
        assert page.scroll_area.verticalScrollBar().maximum() == 0
