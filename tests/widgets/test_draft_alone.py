import numpy as np
import tifffile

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
    click(guide.run_bar.main)
    settle()
    np.testing.assert_array_equal(workspace.work.cells, sample.reference)
    assert not workspace.layers.is_visible(DRAFT)
    workspace.display.show_draft()
    settle()
    assert workspace.layers.is_visible(DRAFT)
    workspace.project.set_draft(None)
    settle()
    assert workspace.layers.get(DRAFT) is None
