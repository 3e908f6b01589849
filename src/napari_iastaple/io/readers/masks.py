"""Masks, label images and skeletons: as files, and as the codes that JSON and XML hold."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Task
from napari_iastaple.geometry.photographs import has_soft_edges, is_photograph
from napari_iastaple.io import limits
from napari_iastaple.io.formats import UnknownFormatError
from napari_iastaple.io.images import open_frames
from napari_iastaple.io.names import frame_reference
from napari_iastaple.io.reading import Reading, mask_outlines

_CHANNELS = 4


def read_mask_file(path: Path, reading: Reading) -> None:
    """One painted task for each frame."""
    for frame in open_frames(path):
        mask = frame.load_labels()
        place = "" if frame.frame is None else f"frame {frame.frame}"
        if has_soft_edges(mask):
            reading.repair(place, "the mask's blurred edges were cut at half its brightness")
            mask = mask > mask.max() // 2
        elif is_photograph(mask):
            raise UnknownFormatError(path, "it looks like a photograph, not a mask or label image")
        if reading.label is not None and reading.label.isdecimal():
            reading.wants(np.unique(mask[mask != 0]).tolist())
            mask = mask == int(reading.label)
        if place and not mask.any():
            reading.drop(place, "nothing is painted on this frame")
            continue
        image = None if frame.frame is None else frame_reference(None, frame.frame)
        outlines = mask_outlines(mask, path)
        task = Task("", "", outlines, None, image, True, frame.shape, reading.source)
        reading.tasks.append(task)


def from_counts(counts: Sequence[int], lines: int, width: int, source: str) -> tuple[Mask, int]:
    """Alternating runs of off and on, as just the lines that they paint and the first of those."""
    limits.check_pixels(lines, width, source)
    runs = np.array(counts, np.int64)
    if runs.ndim != 1 or (runs < 0).any() or sum(counts) > lines * width:
        raise ValueError("the runs do not fit the mask")
    runs = runs[: len(runs) // 2 * 2]
    if not len(runs):
        return np.zeros((0, width), bool), 0
    first, runs[0] = divmod(runs[0], width)
    runs = np.append(runs, -runs.sum() % width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, width), int(first)


def coco_counts(text: str) -> list[int]:
    """COCO's compressed counts: signed groups of five bits, each relative to the last but one."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        group = ord(character) - 48
        if not 0 <= group < 64 or shift > 35:
            raise ValueError("not a compressed count")
        value += (group % 32) << shift
        shift += 5
        if group < 32:
            value -= (group >= 16) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def brush_counts(code: Sequence[int], pixels: int) -> list[int]:
    """The alternating runs of a Label Studio brush, which is stored as bit-packed RGBA bytes."""
    bits = (np.unpackbits(np.frombuffer(bytes(code), np.uint8)) + ord("0")).tobytes()
    stream = io.BytesIO(bits)

    def take(size: int) -> int:
        return int(stream.read(size), 2)

    total, word = take(32), take(5) + 1
    length_sizes = [take(4) + 1 for _ in range(4)]
    if total != _CHANNELS * pixels:
        raise ValueError("the brush is not of the image's size")
    values, ends = [0], [0]
    while ends[-1] < total:
        repeats, length = take(1), take(length_sizes[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            values.append(take(word))
            ends.append(ends[-1] + step)
    # Only the alpha byte, the last of each pixel, tells what is painted.
    lengths = np.diff(np.minimum(ends, total) // _CHANNELS)
    alpha, lengths = np.array(values[1:])[lengths > 0], lengths[lengths > 0]
    changes = np.flatnonzero(np.diff(alpha > alpha.max() // 2, prepend=False))
    return np.diff([0, *(np.cumsum(lengths) - lengths)[changes], pixels]).tolist()


def from_png(text: str, source: str) -> Array:
    """A PNG in base64, with or without the prefix of a data URL."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        with PngImageFile(io.BytesIO(base64.b64decode(text.rpartition(",")[2]))) as image:
            limits.check_pixels(image.height, image.width, source)
            colours = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError) as error:
        raise ValueError("not a PNG") from error
    alpha = colours[..., 3]
    return colours[..., :3].max(axis=2) > 0 if alpha.min() == 255 else alpha > alpha.max() // 2
