"""From an image alone to a result, in a real window, with only the mouse and the keys."""

import numpy as np
import pytest
from skimage.measure import find_contours, regionprops

from napari_iastaple import Project
from napari_iastaple.editing.drawing import own_outlines
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.widgets.data.drawing import DRAWN, NEXT
from napari_iastaple.widgets.dock import open_guide
from napari_iastaple.widgets.frame.steps import STEPS
from tests.widgets.hands import RIGHT, SHIFT, Hands

CORNERS = [(20, 30), (20, 60), (50, 60), (50, 30)]


@pytest.fixture
def viewer(window_viewer):
    from npe2 import PluginManager

    PluginManager.instance().discover()
    window_viewer.window.resize(1400, 900)
    return window_viewer


@pytest.fixture
def tissue():
    return make_tissue((128, 160), 22, 0)


@pytest.fixture
def guide(viewer, tissue, settle):
    guide = open_guide(viewer)
    guide.workspace.set_project(Project(tissue.image))
    settle()
    Hands(guide).click(guide.data.draw)
    return guide


def test_the_result_follows_the_outlines_and_is_not_green_too_soon(guide, tissue, viewer, settle):
    hands, workspace, panel = Hands(guide), guide.workspace, guide.data.drawing
    truth, active, view = (
        tissue.reference,
        viewer.layers.selection.active,
        workspace.layers.view_box(),
    )
    hands.drag([(0, 0)])  # A stray click must not become a corner of the first outline.
    rim = np.r_[truth[[0, -1]].ravel(), truth[:, [0, -1]].ravel()]
    for cell in [each for each in regionprops(truth) if each.label not in rim][:5]:
        ring = find_contours(truth == cell.label, 0.01)[0]
        hands.drag(ring[:: len(ring) // 10], moves=1)
        settle()
    assert len(own_outlines(workspace.job)) == 5
    assert np.abs(own_outlines(workspace.job)[0].points - 0.5).sum(axis=1).min() > 2
    assert len(workspace.work.result.cell_table) == pytest.approx(len(regionprops(truth)), rel=0.3)
    assert (viewer.layers.selection.active, workspace.layers.view_box()) == (active, view)
    assert panel.taken_for.text() == "Taken for packed cells."
    assert "done" not in [step(workspace).level for step in STEPS.values()]
    assert "5 more cells" in panel.advice.text()

    assert workspace.layers.is_visible(NEXT)
    hands.click(panel.go)
    assert viewer.scene.camera.center[-2:] == pytest.approx(panel.place[::-1] - 0.5)
    first = panel.place
    hands.click(panel.skip)
    assert not np.array_equal(first, panel.place)

    hands.click(guide.run_bar.main)
    assert guide.current == "Review"
    assert viewer.layers.selection.active == workspace.layers.cells
    assert "5 more cells" in guide.page("Review").progress.text.text()
    summary = guide.open("Results").summary
    settle()
    assert "not to be relied on" in summary.headline.text()
    workspace.project.editor().accept(*workspace.work.result.cell_table.cell[:5])
    assert guide.steps["Results"].state.text() != "Not to be relied on yet"

    hands.click(guide.steps["Data"])
    assert guide.data.draw.text() == "Draw more cells"
    hands.click(guide.data.draw)
    hands.click(panel.switch)
    settle()
    assert workspace.work.result.parameters.target == "objects"


def test_clicks_make_an_outline_that_can_be_deleted_and_brought_back(guide, viewer, settle):
    hands, workspace, panel = Hands(guide), guide.workspace, guide.data.drawing
    hands.drag([(90, 90)])
    hands.press("Escape")
    for corner in (*CORNERS, (90, 90)):
        hands.drag([corner])
    hands.press("Ctrl+Z")
    hands.drag(CORNERS[:1])
    settle()
    (outline,) = own_outlines(workspace.job)
    assert outline.points[:4] == pytest.approx(np.array(CORNERS)[:, ::-1] + 0.5, abs=0.5)
    hands.drag([(35, 45)], RIGHT)
    settle()
    assert not workspace.job.crowd.tasks
    assert not workspace.layers.is_visible(DRAWN)
    hands.press("Ctrl+Z")
    assert own_outlines(workspace.job) == (outline,)

    for corner in [(70, 70), (70, 100), (100, 100)]:
        hands.drag([corner])
    hands.press("Return")
    settle()
    assert len(own_outlines(workspace.job)) == 2

    before = np.array(viewer.scene.camera.center[-2:])
    hands.drag([(60, 60), (70, 80)], modifier=SHIFT, moves=1)
    assert (viewer.scene.camera.center[-2:] < before).all()
    hands.click(panel.done)
    hands.drag(CORNERS + CORNERS[:1])
    assert len(own_outlines(workspace.job)) == 2


def test_a_fast_stroke_keeps_every_corner(guide):
    angles = np.linspace(0, 2 * np.pi, 21)
    star = 60 + np.resize([30, 15], (21,))[:, None] * np.c_[np.sin(angles), np.cos(angles)]
    Hands(guide).flick(star)
    (outline,) = own_outlines(guide.workspace.job)
    assert outline.points[:20] == pytest.approx(star[:20, ::-1] + 0.5, abs=0.5)


@pytest.mark.parametrize("escapes", [False, True])
def test_what_the_background_finds_waits_for_the_end_of_a_stroke(guide, qtbot, settle, escapes):
    hands, workspace, made, shown = Hands(guide), guide.workspace, [], []

    def midway():
        workspace.background.run("answer", lambda: made.append(1), shown.append)
        qtbot.waitUntil(lambda: bool(made))
        qtbot.wait(50)
        assert not shown
        if escapes:
            hands.press("Escape")

    hands.flick(CORNERS + CORNERS[:1], midway)
    settle()
    assert shown
    assert len(own_outlines(workspace.job)) == (0 if escapes else 1)
