import numpy as np
import pytest
from qtpy.QtWidgets import QAbstractButton, QLabel

from napari_iastaple.widgets.review.lines import FOCUS
from tests.editing.test_missed_objects import DISPUTED, disputed_project
from tests.fusion.test_objects import centre


def test_the_review_shows_a_missing_object_and_adds_it(guide):
    guide.workspace.set_project(disputed_project())
    page = guide.open("Review")
    session = page.session
    session.go_to(0)
    assert "missed" in page.choices.caption.text()
    assert page.choices.keep.picture is not None
    session.choose(0)
    assert session.editor.cells[centre(DISPUTED)]
    session.undo()
    session.go_to(0)
    session.accept()
    assert session.editor.work.erased[centre(DISPUTED)]


def test_the_place_is_framed_and_not_counted_as_a_cell(guide, workspace, settle):
    workspace.set_project(disputed_project())
    settle()
    page = guide.open("Review")
    camera = workspace.viewer.scene.camera
    zoom = camera.zoom
    assert "Reviewed 0 of 30 objects and empty places." in page.progress.text.text()
    assert workspace.layers.is_visible(FOCUS)
    frame = workspace.layers.get(FOCUS).data[:, 0]
    assert (frame.min(axis=0) + frame.max(axis=0)) / 2 == pytest.approx(centre(DISPUTED), abs=1)
    ((line,),) = page.choices.keep.picture.subjects
    assert line.boundingRect().width() == pytest.approx(np.ptp(frame[:, 1]), abs=1)
    guide.open("Results")
    guide.open("Review")
    assert camera.zoom == zoom


def test_the_review_of_objects_never_says_cell(guide, workspace, settle):
    workspace.set_project(disputed_project())
    page = guide.open("Review")
    page.session.go_to(1)
    settle()
    page.toolbar.buttons["Delete"].click()
    assert guide.message_line.text() == "Delete: Click the object to delete."
    assert page.toolbar.buttons["Cut"].toolTip().count("across an object") == 1
    parts = [*page.findChildren((QLabel, QAbstractButton)), *page.toolbar.menu.actions()]
    texts = [text for part in parts for text in (part.text(), part.toolTip())]
    texts.append(guide.steps["Review"].state.text())
    assert [text for text in texts if "cell" in text.lower()] == []
