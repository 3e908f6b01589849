"""Python saves an agreement as the command does."""

import numpy as np
import pytest
import tifffile

import napari_iastaple as ia
from tests.jobs.scenes import iastaple


def test_python_and_the_command_write_the_same_files(tmp_path):
    masks = np.zeros((2, 40, 60), np.uint8)
    masks[:, 10:20, 10:20] = masks[0, 25:35, 40:50] = 1
    image, *people = paths = [tmp_path / f"{name}.tif" for name in ("wing", "ann", "bob")]
    for path, pixels in zip(paths, [masks[0] * 200, *masks], strict=True):
        tifffile.imwrite(path, pixels)
    iastaple("agreement", *paths, "--out", tmp_path / "command")
    agreement = ia.agreement(image, people)
    assert isinstance(agreement, ia.Agreement)
    saved = {path.name: path.read_bytes() for path in agreement.save(str(tmp_path / "python"))}
    assert saved == {path.name: path.read_bytes() for path in (tmp_path / "command").iterdir()}
    with pytest.raises(ia.InputError, match="already exists"):
        agreement.save(tmp_path / "python")
    (tmp_path / "python/run.json").write_text("{}")
    with pytest.raises(ia.InputError, match="results of a fusion"):
        agreement.save(tmp_path / "python", overwrite=True)
