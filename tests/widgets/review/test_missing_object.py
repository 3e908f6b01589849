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
