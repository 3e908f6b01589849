import numpy as np
import pytest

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
    assert "Reviewed 0 of 29 cells and 1 empty place." in page.progress.text.text()
    assert workspace.layers.is_visible(FOCUS)
    frame = workspace.layers.get(FOCUS).data[:, 0]
    assert (frame.min(axis=0) + frame.max(axis=0)) / 2 == pytest.approx(centre(DISPUTED), abs=1)
    ((line,),) = page.choices.keep.picture.subjects
    assert line.boundingRect().width() == pytest.approx(np.ptp(frame[:, 1]), abs=1)
    guide.open("Results")
    guide.open("Review")
    assert camera.zoom == zoom
