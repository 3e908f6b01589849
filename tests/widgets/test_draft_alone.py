import numpy as np
import tifffile

from napari_iastaple import Project
from napari_iastaple.plugin.styles import DRAFT, OUTLINES
from tests.widgets.clicks import click, drop


def test_a_draft_has_a_layer_and_is_fused_alone(guide, sample, settle, tmp_path):
    tifffile.imwrite(tmp_path / "wing.tif", sample.image)
    tifffile.imwrite(tmp_path / "masks.tif", sample.reference)
    drop(guide, tmp_path / "wing.tif")
    settle()
    guide.data.draft.open(tmp_path / "masks.tif")
    settle()
    workspace = guide.workspace
    assert workspace.layers.is_visible(DRAFT)
    assert workspace.layers.get(DRAFT).data.any()
    assert workspace.layers.get(OUTLINES) is None
    assert guide.steps["Workers"].state.text() == "None: the draft is alone"
    click(guide.run_bar.main)
    settle()
    assert guide.run_bar.main.text() == "Review the cells →"
    np.testing.assert_array_equal(workspace.work.cells, sample.reference)
    assert not workspace.layers.is_visible(DRAFT)
    workspace.display.show_draft()
    settle()
    assert workspace.layers.is_visible(DRAFT)
    workspace.project.set_draft(None)
    settle()
    assert workspace.layers.get(DRAFT) is None


def test_an_image_alone_leads_to_drawing(guide, sample, settle, tmp_path):
    tifffile.imwrite(tmp_path / "wing.tif", sample.image)
    drop(guide, tmp_path / "wing.tif")
    settle()
    assert guide.run_bar.main.text() == "Draw some cells"
    click(guide.run_bar.main)
    settle()
    assert guide.data.drawing.pen.down
    guide.workspace.project.set_draft(sample.reference)
    settle()
    assert guide.run_bar.main.text() == "Fuse"


def test_review_of_a_draft_offers_no_workers(guide, sample, settle):
    guide.workspace.set_project(Project(sample.image, draft=sample.reference))
    settle()
    guide.fuse()
    settle()
    assert guide.workspace.job.fused
    assert guide.open("Review").legend.isHidden()


def test_results_are_ready_only_when_no_wrong_cell_is_expected(guide, sample, settle):
    draft = sample.reference.astype(np.int32)
    draft[64:][np.isin(draft[64:], draft[63]) & (draft[64:] > 0)] += 1000
    guide.workspace.set_project(Project(sample.image, draft=draft))
    settle()
    guide.fuse()
    settle()
    editor = guide.workspace.project.editor()
    cells = editor.queue.cells
    editor.accept(*cells[-10:])
    assert guide.steps["Results"].state.text() == "Review first, or export as it is"
    editor.accept(*cells)
    assert guide.steps["Results"].state.text() == "Ready to export"
