"""PNG, JPEG and BMP files."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_iastaple.arrays import Array
from napari_iastaple.io.pictures.layout import Layout

_FORMATS = ("PNG", "JPEG", "BMP")


def read_layout(path: Path) -> Layout:
    with Image.open(path, formats=_FORMATS) as image:
        return Layout("YX", (image.height, image.width))


def read_frame(path: Path, layout: Layout, frame: int) -> Array:
    with Image.open(path, formats=_FORMATS) as image:
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            # Pillow would cut 16-bit colours to 8 bits.
            from imagecodecs import png_decode

            return png_decode(path.read_bytes())[..., : len(image.mode)]
        plain = image.convert("RGB") if image.mode in ("P", "CMYK") else image
        return np.atleast_3d(np.array(plain))


def has_alpha(path: Path) -> bool:
    with Image.open(path, formats=_FORMATS) as image:
        return image.mode in ("LA", "RGBA")


def read_palette_indices(path: Path) -> Array | None:
    """The indices of a palette image, with its transparent or black entry as 0."""
    with Image.open(path, formats=_FORMATS) as image:
        if image.mode != "P":
            return None
        indices = np.array(image)
        colours = np.asarray(image.convert("RGBA"))
    blank = colours[..., 3] == 0
    if not blank.any():
        blank = ~colours[..., :3].any(axis=-1)
    if blank.any() and not blank[indices == 0].any():
        return np.where(blank, 0, indices.astype(np.int32) + 1)
    return indices
