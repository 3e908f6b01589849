"""Joining the files of a job: tiles are placed, and nothing counts twice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_iastaple.crowd import Crowd, Note, Outline, Task, Tile
from napari_iastaple.errors import InputError, some_of
from napari_iastaple.io.names import NameIndex
from napari_iastaple.io.reading import PRELOADED, Reading
from napari_iastaple.io.summary import describe_task
from napari_iastaple.io.tiles import place_on_tile


def merge_readings(
    readings: Sequence[Reading], manifest: Sequence[Tile], pictures: NameIndex
) -> Crowd:
    notes = [note for reading in readings for note in reading.notes]
    tasks = [task for reading in readings for task in reading.tasks]
    offered = {outline for reading in readings for outline in reading.preloaded}
    unchanged = [[o in offered for o in task.outlines] for task in tasks] if offered else []
    if manifest:
        tasks = _placed(tasks, manifest, pictures)
    _check_mask_sizes(tasks)
    kept = _each_answer_once(tasks, notes)
    tasks = list(kept.values())
    if offered:
        tasks = _without_returned_outlines(tasks, [unchanged[index] for index in kept], notes)
        if not any(reading.keep_empty for reading in readings):
            tasks = [task for task in tasks if task.outlines or task.painted]
    return Crowd(tuple(tasks), tuple(notes))


def _placed(tasks: list[Task], manifest: Sequence[Tile], pictures: NameIndex) -> list[Task]:
    tiles = {tile.name: tile for tile in manifest}
    index = NameIndex(tiles)
    found = {t.image: index.find(t.image) for t in tasks if t.image and t.tile is None}
    if len(found) > 1 and not any(index.find(name) or pictures.find(name) for name in found):
        source = next(task.source for task in tasks if task.image in found)
        raise InputError(
            f"{source} was drawn on {some_of(list(found))}, but the tile manifest lists "
            f"{some_of(list(tiles))}. Do they belong to different jobs?"
        )
    names = (found.get(task.image) if task.image and not task.tile else None for task in tasks)
    return [
        task if name is None else place_on_tile(task, tiles[name])
        for task, name in zip(tasks, names, strict=True)
    ]


def _check_mask_sizes(tasks: list[Task]) -> None:
    first_on: dict[str | None, Task] = {}
    for task in tasks:
        if task.painted and task.canvas:
            first = first_on.setdefault(task.image, task)
            if first.canvas and first.canvas != task.canvas:
                raise InputError(
                    f"The masks differ in size: {first.source} is {first.canvas[1]} x "
                    f"{first.canvas[0]} px and {task.source} is {task.canvas[1]} x "
                    f"{task.canvas[0]} px."
                )


def _each_answer_once(tasks: list[Task], notes: list[Note]) -> dict[int, Task]:
    """The tasks to keep, by position. Different answers under one name get numbered names."""
    repeats = Counter((task.key, task.image) for task in tasks)
    taken = {key for key, _ in repeats}
    seen: set[object] = set()
    versions: Counter[object] = Counter()
    kept = {}
    for position, task in enumerate(tasks):
        key = task.key, task.image
        if repeats[key] > 1:
            content = key, tuple(_fingerprint(outline) for outline in task.outlines)
            if content in seen:
                reason = "the same answer was read before"
                notes.append(Note("dropped", task.source, describe_task(task), reason))
                continue
            seen.add(content)
            versions[key] += 1
            if versions[key] > 1:
                while (task.worker, f"{task.name} ({versions[key]})") in taken:
                    versions[key] += 1
                task = replace(task, name=f"{task.name} ({versions[key]})")
        kept[position] = task
    return kept


def _without_returned_outlines(
    tasks: list[Task], unchanged: list[list[bool]], notes: list[Note]
) -> list[Task]:
    """A preloaded outline counts for its author, or else for the first to return it."""
    seen = {
        (task.image, _fingerprint(outline))
        for task, flags in zip(tasks, unchanged, strict=True)
        for outline, preloaded in zip(task.outlines, flags, strict=True)
        if not preloaded
    }
    cleaned = []
    for task, flags in zip(tasks, unchanged, strict=True):
        own = []
        for number, (outline, preloaded) in enumerate(zip(task.outlines, flags, strict=True), 1):
            mark = task.image, _fingerprint(outline)
            if preloaded and mark in seen:
                place = f"{describe_task(task)}, polygon {number}"
                notes.append(Note("dropped", task.source, place, PRELOADED))
            else:
                own.append(outline)
                seen.add(mark)
        cleaned.append(replace(task, outlines=tuple(own)))
    return cleaned


def _fingerprint(outline: Outline) -> bytes:
    # The odd shift keeps round numbers away from the points where rounding flips.
    return np.floor(outline.points * 10 + 0.4371).astype(np.int64).tobytes()
