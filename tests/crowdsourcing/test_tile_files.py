"""A tile's file is small enough for Zooniverse."""

import io

import numpy as np
import pytest
from PIL import Image

from napari_iastaple.crowdsourcing.pictures import as_png


@pytest.mark.parametrize(
    ("side", "mode", "error"), [(99, "RGB", 0), (800, "RGB", 1), (1100, "L", 60)]
)
def test_noise_fits_and_keeps_its_size_and_marks(side, mode, error):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (side, side), np.uint8))
    picture = picture.convert(mode)
    picture.paste("#e69f00", (20, 20, 28, 28))
    data = as_png(picture)
    assert len(data) < 1_000_000
    difference = np.abs(np.array(Image.open(io.BytesIO(data)).convert(mode), int) - picture)
    assert difference.mean() <= error
    assert difference[24, 24].max() <= 2
