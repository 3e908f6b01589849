"""Masks, label images and skeletons."""

from pathlib import Path

import numpy as np

from napari_iastaple.arrays import Array, box_of
from napari_iastaple.crowd import Outline, Task
from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.files import UnknownFormatError
from napari_iastaple.io.images import open_frames
from napari_iastaple.io.names import frame_reference
from napari_iastaple.io.reading import Reading
from napari_iastaple.io.tiles import moved


def read(path: Path, reading: Reading) -> None:
    for frame in open_frames(path):
        mask = frame.load_labels()
        place = "" if frame.frame is None else f"frame {frame.frame}"
        if _has_soft_edges(mask):
            reading.repair(place, "the mask's blurred edges were cut at half its brightness")
            mask = mask > mask.max() // 2
        elif _is_photograph(mask):
            raise UnknownFormatError(path, "it looks like a photograph, not a mask or label image")
        if reading.label is not None and reading.label.isdecimal():
            reading.wants(np.unique(mask[mask != 0]).tolist())
            mask = mask == int(reading.label)
        if place and not mask.any():
            reading.drop(place, "nothing is painted on this frame")
            continue
        image = None if frame.frame is None else frame_reference(None, frame.frame)
        outlines = tuple(trace_mask(mask, path))
        task = Task("", "", outlines, None, image, True, frame.shape, reading.source)
        reading.tasks.append(task)


def trace_mask(mask: Array, source: object, left: float = 0, top: float = 0) -> list[Outline]:
    from napari_iastaple.geometry.trace import trace_labels

    window = box_of(mask != 0)
    if window is None:
        return []
    box = mask[window]
    corners = (box[1:, 1:] != box[:-1, 1:]) & (box[1:, 1:] != box[1:, :-1])
    if np.count_nonzero(corners) > limits.MASK_CORNERS:
        raise InputError(
            f"{source} is too speckled for a mask: its patches have over the limit of "
            f"{limits.MASK_CORNERS:,} top-left corners."
        )
    outlines = (outline for parts in trace_labels(box).values() for outline in parts)
    return list(moved(outlines, (1, 1), (left + window[1].start, top + window[0].start)))


def _has_soft_edges(mask: Array) -> bool:
    """Whether this is a 0/255 mask after JPEG or smooth resizing, whose grays come in specks."""
    if mask.dtype != np.uint8 or mask.max() != 255:
        return False
    counts = np.bincount(mask.ravel())
    near_black, middling, near_white = counts[:32].sum(), counts[96:160].sum(), counts[224:].sum()
    two_toned = near_black + near_white > 0.6 * mask.size and near_white > middling
    gray = (mask > 0) & (mask < 255)
    flat = (mask[1:, 1:] == mask[:-1, 1:]) & (mask[1:, 1:] == mask[1:, :-1]) & gray[1:, 1:]
    # The grays of a label image come in flat patches instead.
    speckled = np.count_nonzero(counts) > 5 and gray.sum() > max(2 * flat.sum(), 12)
    return bool(two_toned and speckled and counts[255] > counts[1:255].max() / 4)


def _is_photograph(mask: Array) -> bool:
    painted = mask[:, 1:] != 0
    changes = np.count_nonzero((mask[:, 1:] != mask[:, :-1]) & painted & (mask[:, :-1] != 0))
    return bool(changes > max(painted.sum() / 2.5, 500)) and len(np.unique(mask)) > 16
