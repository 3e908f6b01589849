"""napari offers readers by a file's name, before it asks any of them."""

import npe2
import pytest

from napari_iastaple.plugin.reader import PLUGIN


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        *((name, False) for name in ("Points.csv", "tiffs/", "a.zarr/", "a.nii.gz", "a_seg.npy")),
        *((name, True) for name in ("crowd.csv", "Batch_1_batch_results.csv", "RoiSet.zip")),
    ],
)
def test_what_napari_reads_is_not_offered_to_us(tmp_path, name, ours):
    path = tmp_path / name
    path.mkdir() if name.endswith("/") else path.touch()
    manager = npe2.PluginManager.instance()
    manager.discover()
    offered = {each.plugin_name for each in manager.iter_compatible_readers([str(path)])}
    assert (PLUGIN in offered) == ours
