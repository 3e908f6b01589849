"""The last step of all reading: what the readers found becomes one crowd."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from napari_iastaple.errors import InputError, count, mid_sentence, size_text, some_of
from napari_iastaple.io.annotations.composition import with_numbered_objects
from napari_iastaple.io.annotations.reading import (
    PRELOADED,
    Reading,
    describe_task,
)
from napari_iastaple.io.annotations.tiles import place_on_tile
from napari_iastaple.io.names import NameIndex, nfc
from napari_iastaple.model.crowd import PREDICTIONS, Crowd, Note, Outline, Task, Tile
from napari_iastaple.model.grid import check_grids


def merge_readings(readings: Collection[Reading], manifest: Sequence[Tile] = ()) -> Crowd:
    """Join the files of a job: tiles are placed, and nothing counts twice."""
    notes = [note for reading in readings for note in reading.notes]
    tasks = [_respelled(task) for reading in readings for task in reading.tasks]
    drafts = [_respelled(draft) for reading in readings for draft in reading.drafts]
    notes += _mixed_jobs(tasks)
    if from_pages := [task for task in tasks if task.saved]:
        from napari_iastaple.io.annotations.seams import join_tiles, outranked  # Loads numba.

        reason = "this tile is unfinished or empty, so an earlier version with more work counts"
        notes += [
            Note("dropped", t.source, describe_task(t), reason) for t in outranked(from_pages)
        ]
        tasks = [task for task in tasks if not task.saved] + join_tiles(from_pages)
    if manifest and readings:
        pictures = next(iter(readings)).pictures
        tasks, drafts = (_placed(each, manifest, pictures) for each in (tasks, drafts))
    _check_mask_sizes(tasks)
    if all(reading.masks.options.mask_kind != "classes" for reading in readings):
        tasks = with_numbered_objects(tasks, notes)
    tasks = each_answer_once(tasks, notes)
    if drafts:
        drafts = _without_returned_outlines(drafts, tasks, notes)
    one_draft = _one_draft(drafts, notes)
    return Crowd(tuple(tasks), tuple(notes), one_draft)


def _mixed_jobs(tasks: Sequence[Task]) -> list[Note]:
    """A note for each job, if pages of several were answered."""
    jobs = {dict(t.ids).get("job_id"): t.source for t in tasks if t.saved or t.target}
    reason = f"these answers are to {len(jobs)} different jobs, and are fused as if to one"
    return [Note("kept", file, f"job {job}", reason) for job, file in jobs.items() if len(jobs) > 1]


def _respelled(task: Task) -> Task:
    names = {task.worker, task.image or "", *(each.class_name for each in task.outlines)}
    if all(map(str.isascii, names)):
        return task
    outlines = tuple(
        replace(each, class_name=name, paint=nfc(each.paint))
        if (name := nfc(each.class_name)) != each.class_name
        else each
        for each in task.outlines
    )
    image = task.image and nfc(task.image)
    return replace(task, worker=nfc(task.worker), image=image, outlines=outlines)


def _one_draft(drafts: list[Task], notes: list[Note]) -> tuple[Task, ...]:
    """The fullest of the machine's answers on each picture, as the work of one author."""
    kept: dict[object, Task] = {}
    for draft in sorted(drafts, key=lambda each: -len(each.outlines)):
        place = count(len(draft.outlines), "polygon")
        if kept.setdefault((draft.image, draft.tile), draft) is draft:
            reason = "a machine made these outlines, so they are the draft and nobody's vote"
            notes.append(Note("kept", draft.source, place, reason))
        else:
            reason = "a machine made these outlines, and their picture has a draft already"
            notes.append(Note("dropped", draft.source, place, reason))
    return tuple(
        replace(draft, worker=PREDICTIONS, name=str(number))
        for number, draft in enumerate(kept.values(), 1)
    )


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
    names = [found.get(task.image) if task.image and not task.tile else None for task in tasks]
    for task, name in zip(tasks, names, strict=True):
        if name and len(task.canvas or ()) == 3:
            raise InputError(f"{task.source} is a volume, and only 2D masks can lie on a tile.")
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
                    f"The masks differ in size: {mid_sentence(first.source)} is "
                    f"{size_text(first.canvas)} and {mid_sentence(task.source)} is "
                    f"{size_text(task.canvas)}."
                )
            if not task.tile:
                check_grids({first.source: first.grid, task.source: task.grid}, task.canvas)


def _without_returned_outlines(
    drafts: list[Task], tasks: list[Task], notes: list[Note]
) -> list[Task]:
    """A worker's outline that was preloaded as a prediction counts for that worker alone."""
    drawn = {(task.image, _fingerprint(outline)) for task in tasks for outline in task.outlines}
    cleaned = []
    for draft in drafts:
        own = tuple(o for o in draft.outlines if (draft.image, _fingerprint(o)) not in drawn)
        if returned := len(draft.outlines) - len(own):
            notes.append(Note("dropped", draft.source, count(returned, "polygon"), PRELOADED))
        if own:
            cleaned.append(replace(draft, outlines=own))
    return cleaned


def _fingerprint(outline: Outline) -> bytes:
    if outline.runs is not None:
        return outline.runs.tobytes()
    # The odd shift keeps round numbers away from the points where rounding flips.
    return np.append(np.floor(outline.points * 10 + 0.4371), outline.z or 0).astype(int).tobytes()


def each_answer_once(tasks: Iterable[Task], notes: list[Note]) -> list[Task]:
    """A repeated answer is dropped, and different answers under one name get numbered names."""
    kept: dict[object, Task] = {}
    for task in tasks:
        for number in itertools.count(1):
            named = task if number == 1 else replace(task, name=f"{task.name} ({number})")
            if (there := kept.get((named.image, named.key))) is None:
                kept[named.image, named.key] = named
                break
            if [*map(_fingerprint, there.outlines)] == [*map(_fingerprint, task.outlines)]:
                reason = "the same answer was read before"
                notes.append(Note("dropped", task.source, describe_task(task), reason))
                break
    return list(kept.values())
