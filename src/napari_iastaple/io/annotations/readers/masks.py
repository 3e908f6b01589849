"""Masks, label images and skeletons: as files, and as the codes that JSON and XML hold."""

import base64
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.geometry.photographs import has_soft_edges, is_photograph
from napari_iastaple.geometry.runs import encode, patches, union
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.authorship import BRUSH_FILE
from napari_iastaple.io.annotations.class_legend import legend_of
from napari_iastaple.io.annotations.formats import UnknownFormatError
from napari_iastaple.io.annotations.label_names import meaning, without_number
from napari_iastaple.io.annotations.mask_values import VOID, Paint
from napari_iastaple.io.annotations.reading import Reading, mask_outlines
from napari_iastaple.io.images.sources import (
    FileImage,
    UnreadableImage,
    named_in,
    open_frames,
    open_scenes,
)
from napari_iastaple.io.names import frame_reference, stem_of
from napari_iastaple.io.text import read_text
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import MOST_CLASSES, Outline, Task

CVAT_CLASSES, CVAT_OBJECTS = "SegmentationClass", "SegmentationObject"
"""The folders in which CVAT and Pascal VOC keep two masks of one answer."""

RENUMBERED = "each slice was numbered by itself, so sections are joined where they overlap"

_CHANNELS = 4
_UNNAMED = "Segment"
"""Slicer calls new segments Segment_1, Segment_2 and so on."""


def read_mask_file(path: Path, reading: Reading) -> None:
    """One painted task for each frame of each series."""
    for frame in open_scenes(path, reading.axes, reading.stack, like=reading.images):
        if isinstance(frame, UnreadableImage):
            # Work may be left out only if its image cannot be fused anyway.
            failed = (i.scene for i in reading.images if isinstance(i, UnreadableImage))
            if frame.scene not in failed:
                raise InputError(frame.problem)
            reading.drop("", frame.problem)
            continue
        place = "" if frame.frame is None else f"frame {frame.frame}"
        if frame.layout.segments and reading.masks.options.mask_kind != "binary":
            task = _segment_task(reading.masks.read_layers(frame), reading)
        else:
            classed = path.parent.name == CVAT_CLASSES or bool(legend_of(path))
            task = painted_task(read_paint(frame, reading, place), reading, place, classed=classed)
        if path.parent.name in (CVAT_CLASSES, CVAT_OBJECTS):
            task = _with_meanings(task, _with_cvat_classes(task.outlines, path))
        elif brush := BRUSH_FILE.fullmatch(path.stem):
            named = [replace(each, class_name=brush["label"]) for each in task.outlines]
            task = _with_meanings(task, named)
        image = _image_of(frame, reading)
        keep_painted(replace(task, image=image, grid=frame.grid), reading, place)


def _image_of(frame: FileImage, reading: Reading) -> str | None:
    """A series of masks belongs to the series of images that has its number."""
    if frame.layout.scene is None:
        return None if frame.frame is None else frame_reference(None, frame.frame)
    ending = stem_of(frame.name).removeprefix(stem_of(frame.path.name))
    images = named_in(frame.path, [i for i in reading.images if stem_of(i.name).endswith(ending)])
    return images[0].name if len(images) == 1 else frame.name


def _segment_task(layers: Sequence[Paint], reading: Reading) -> Task:
    """A name is a class, whose patches are objects. A numbered name is one object."""
    kind, segments = reading.masks.options.mask_kind, []
    for layer in layers:
        for each in mask_outlines(layer.labels, reading.source, by_patch=False):
            assert each.runs is not None
            name = layer.name_of(int(_value_under(each, layer.labels)))
            segments.append((name, each.runs, patches(each.runs)))
    # CD4 and CD8 are numbered too, but come in many patches.
    in_one_piece: Counter[str] = Counter()
    for name, _, parts in segments:
        in_one_piece[without_number(name)] += 1 if len(parts) == 1 else -1
    outlines = []
    for name, runs, parts in segments:
        stem, numbered = without_number(name), meaning(name) == "instance" and kind != "classes"
        if numbered and stem in (_UNNAMED, ""):
            # These say no more than the values of a label image do.
            paint = name * (kind != "labels" and len(segments) <= MOST_CLASSES)
            whole, class_name = len(segments) > 1, ""
        elif numbered and (in_one_piece[stem] >= 0 or kind == "labels"):
            whole, class_name, paint = True, stem, ""
        else:
            # Classes that overlap cannot be the values of one class image.
            whole, class_name, paint = False, name, name * (kind == "classes" or len(layers) == 1)
        instances = [runs] if whole or kind == "labels" else parts
        outlines += [Outline(runs=each, class_name=class_name, paint=paint) for each in instances]
    unseen = np.logical_or.reduce([each.unseen for each in layers])
    return _mask_task(tuple(outlines), unseen, reading)


def _with_meanings(task: Task, named: Sequence[Outline]) -> Task:
    """The task with these outlines, less those whose names say that they are no objects."""
    kept = tuple(o for o in named if meaning(o.class_name) not in ("background", "ignore"))
    unseen = [task.ignored, *(o.runs for o in named if meaning(o.class_name) == "ignore")]
    parts = [each for each in unseen if each is not None]
    return replace(task, outlines=kept, ignored=union(parts) if parts else None)


def read_paint(frame: FileImage, reading: Reading, place: str = "") -> Paint:
    """One frame of a mask file, with any blurred edges made sharp."""
    mask, path = frame.load_labels(), frame.path
    if has_soft_edges(mask):
        reading.repair(place, "the mask's blurred edges were cut at half its brightness")
        mask = np.where(mask > mask.max() // 2, mask.max(), mask.dtype.type(0))
        return reading.masks.read(mask, str(path))
    if is_photograph(mask):
        raise UnknownFormatError(path, "it looks like a photograph, not a mask or label image")
    return reading.masks.read_file(frame, mask)


def painted_task(paint: Paint, reading: Reading, place: str = "", *, classed: bool = False) -> Task:
    """A settled mask as a task with no worker yet. A legend may say that it is `classed`."""
    labels, source = paint.labels, reading.source
    if paint.remark:
        reading.keep(place, f"in this mask {paint.remark}")
    kind = reading.masks.options.mask_kind
    by_class = kind == "classes"
    by_patch = by_class or (classed and kind == "auto")
    if not by_class and reading.label is not None and reading.label.isdecimal():
        reading.wants(np.unique(labels[labels != 0]).tolist())
        labels = labels == int(reading.label)
    if labels.ndim == 3 and labels.dtype != np.bool_ and not by_patch:
        from napari_iastaple.geometry.slices import linked_slices, numbered_by_slice  # Loads numba.

        if numbered_by_slice(labels):
            reading.repair(place, RENUMBERED)
            labels, kind = linked_slices(labels), "labels"
    # Even a lone label is one instance if the user says so, but 0 and 255 is a binary mask.
    numbered = kind == "labels" and labels.dtype != np.bool_ and labels.max() != VOID
    outlines = mask_outlines(labels, source, by_patch=by_patch or (False if numbered else None))
    if kind != "labels":
        outlines = _with_values(outlines, paint, as_class=by_class)
    return _mask_task(outlines, paint.unseen, reading)


def _mask_task(outlines: tuple[Outline, ...], unseen: Mask, reading: Reading) -> Task:
    ignored = encode(unseen)[0] if unseen.any() else None
    return Task(
        "", "", outlines, painted=True, canvas=unseen.shape, source=reading.source, ignored=ignored
    )


def _with_values(
    outlines: tuple[Outline, ...], paint: Paint, *, as_class: bool
) -> tuple[Outline, ...]:
    """Each outline with the value that it was painted with, unless that can only be an id."""
    firsts = np.array([each.runs[0] for each in outlines if each.runs is not None], np.int64)
    values = list(map(int, paint.labels[tuple(firsts.T[:-1])].tolist())) if outlines else []
    if len(set(values)) > MOST_CLASSES and not as_class:
        return outlines
    names = {value: paint.name_of(value) for value in set(values)}
    return tuple(
        Outline(
            runs=each.runs, class_name=names[value] * as_class, paint=names[value], label=each.label
        )
        for each, value in zip(outlines, values, strict=True)
    )


def keep_painted(task: Task, reading: Reading, place: str = "") -> None:
    """Add a mask to the reading, less any outlines of another class than the chosen one."""
    wanted = (o for o in task.outlines if not o.class_name or reading.wants([o.class_name]))
    if task.ignored is not None and not task.outlines:
        assert task.canvas is not None
        if np.diff(task.ignored[:, -2:]).sum() == np.prod(task.canvas):
            reading.drop(place, "no pixel is annotated")
            return
    reading.tasks.append(replace(task, outlines=tuple(wanted)))


def _with_cvat_classes(outlines: Sequence[Outline], path: Path) -> tuple[Outline, ...]:
    """CVAT's class mask colours each instance, and `labelmap.txt` names the colours."""
    export = path.parent.parent
    classes, legend = export / CVAT_CLASSES / path.name, export / "labelmap.txt"
    if (
        not classes.is_file()
        or (frame := open_frames(classes)[0]).shape != open_frames(path)[0].shape
    ):
        return tuple(outlines)
    text = read_text(legend) if legend.is_file() else ""
    rows = re.findall(r"^([^#:\n]+):(\d+),(\d+),(\d+):", text, re.MULTILINE)
    names = {tuple(map(int, colour)): name for name, *colour in rows}
    pixels = frame.load()

    def named(outline: Outline) -> Outline:
        value = _value_under(outline, pixels)
        colour = tuple(np.resize(value, 3).tolist())
        unnamed = f"#{value.tobytes().hex()}" if value.ndim else str(value)
        return replace(outline, class_name=names.get(colour, unnamed))

    return tuple(map(named, outlines))


def _value_under(outline: Outline, pixels: Array) -> Array:
    assert outline.runs is not None
    return np.asarray(pixels[tuple(outline.runs[0, :-1])])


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
