"""How large an input may be. Each limit is far beyond any real job, and is checked first."""

from napari_iastaple.errors import InputError

FILE_BYTES = 500_000_000
"""One annotation file, or all that one archive unpacks to."""
FILES = 100_000
"""The files in a folder or an archive."""
NESTING = 64
"""Levels of JSON or XML."""
FOLDER_DEPTH = 6
PIXELS = 170_000_000
"""One image, frame or mask."""
CHANNELS = 64
COLUMNS = 2_000
MASK_CORNERS = 5_000_000
"""The top-left corners of the patches in one mask."""
COORDINATE = 1e7
"""The distance of a vertex from the corner, in pixels."""


def check_bytes(size: int, source: object) -> None:
    if size > FILE_BYTES:
        raise InputError(
            f"{source} holds {size / 1e6:,.0f} MB, and the limit for one annotation file is "
            f"{FILE_BYTES / 1e6:,.0f} MB. Export it in several parts."
        )


def check_file_count(count: int, source: object) -> None:
    if count > FILES:
        raise InputError(f"{source} holds more than the limit of {FILES:,} files.")


def check_pixels(height: int, width: int, source: object) -> None:
    if height < 1 or width < 1:
        raise InputError(f"{source} has no pixels: its size is {width} x {height}.")
    if height * width > PIXELS:
        raise InputError(
            f"{source} is {width} x {height} px, and the limit is {PIXELS / 1e6:,.0f} megapixels."
        )


def too_deep(source: object) -> InputError:
    return InputError(f"{source} is nested more deeply than the limit of {NESTING} levels.")
