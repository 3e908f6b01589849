"""Sorting the shapes of one file by the frame and the slice on which they were drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.geometry.runs import encode, union
from napari_iastaple.io.annotations.reading import Answer, Reading
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.images.sources import FileImage, has_movie
from napari_iastaple.io.names import frame_reference, is_bare_frame, names_frame
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Note, Outline, Task
from napari_iastaple.model.job import ImageSource

FLATTENED = "shapes from several slices or frames are laid on one image"


@dataclass
class PlaneAnswers:
    """One answer for each frame. Each outline keeps its slice as `z`."""

    reading: Reading
    always_stated: bool = False
    """The format puts a still's shapes on plane 0, so that plane alone names no frame."""
    _answers: dict[tuple[int | None, int | None], Answer] = field(default_factory=dict)

    @property
    def answers(self) -> list[Answer]:
        return [part for each in self._answers.values() for part in each.with_parts]

    def on(self, frame: int | None, z: int | None = None) -> Answer:
        """Both are counted from 0."""
        if self.reading.stack == "Z" and z is None:
            # A file that knows only one axis calls it a position or a frame.
            frame, z = None, frame
        if (frame, z) not in self._answers:
            self._answers[frame, z] = Answer(self.reading, "")
        return self._answers[frame, z]

    def finish(self) -> None:
        if not self._answers:
            self.on(None)
        volume = self.reading.stack == "Z"
        by_slice = not volume and self._goes_by_slice()
        frame_of = {plane: plane[1] if by_slice else plane[0] for plane in self._answers}
        drawn_on = {
            frame_of[plane]
            for plane, each in self._answers.items()
            if any(part.outlines for part in each.with_parts)
        }
        still = bool(self.reading.images) and not has_movie(self.reading.images)
        unplaced = self.always_stated and self._answers.keys() == {(0, 0)}
        unplaced |= volume and not any(frame_of.values()) and not has_movie(self.reading.images)
        if unplaced or (still and len(drawn_on - {None}) < 2):
            frame_of = dict.fromkeys(frame_of)
        merged: dict[int | None, Answer] = {}
        for plane, answer in self._answers.items():
            frame = frame_of[plane]
            image = None if frame is None else frame_reference(None, frame)
            merged.setdefault(frame, Answer(self.reading, "", image=image)).absorb(answer, plane[1])
        for answer in merged.values():
            slices = {each.z for part in answer.with_parts for each in part.outlines}
            if not volume and len(slices - {None}) > 1:
                self.reading.repair(answer.image or "", FLATTENED)
            answer.finish()

    def _goes_by_slice(self) -> bool:
        """Whether the slices are the only axis of the stack, and so may be a movie's frames."""
        frames, slices = ({plane[axis] for plane in self._answers} - {None} for axis in (0, 1))
        if not frames or any(frames):
            return not frames
        images = self.reading.images
        if has_movie(images) and isinstance(first := images[0], FileImage):
            # A viewer shows a movie as slices unless its file says that they are frames.
            kind = picture_format(first.path)
            return (
                kind is not None and kind.layouts(first.path)[first.layout.scene or 0].frames == 1
            )
        return len(slices) > 1


def flattened(crowd: Crowd, image: str) -> Crowd:
    """The shapes that were drawn on a stack, laid on `image` if that is a still.

    A file's planes become one task, or each would say that the others' objects are background.
    """
    if names_frame(image) or sum(map(is_bare_frame, crowd.images)) < 2:
        return crowd
    return _merged(crowd, FLATTENED)


# A crowd is placed again and again, and what follows is cached by its identity.
@lru_cache(maxsize=2)
def frames_as_slices(crowd: Crowd) -> Crowd:
    """For one volume: the frames of shapes that were read without knowing it are its slices."""
    if not any(map(is_bare_frame, crowd.images)):
        return crowd

    def with_slice(task: Task) -> Task:
        if task.painted or not task.image or not is_bare_frame(task.image):
            return task
        z = int(task.image[1:])
        outlines = (replace(each, z=z) if each.z is None else each for each in task.outlines)
        flat = task.ignored is not None and task.ignored.shape[1] == 3
        ignored = _on_slice(task.ignored, z) if flat and task.ignored is not None else task.ignored
        return replace(task, outlines=tuple(outlines), ignored=ignored)

    return _merged(replace(crowd, tasks=tuple(map(with_slice, crowd.tasks))), None)


def settle_in_plane(task: Task, image: ImageSource, settle: Callable[[Task], Task]) -> Task:
    if any(map(_is_solid, task.outlines)):
        raise InputError(f"{task.source or task.worker} is for a volume, but {image.name} is 2D.")
    return settle(task)


def settle_in_volume(task: Task, image: ImageSource, settle: Callable[[Task], Task]) -> Task:
    """The task after `settle`, which knows only 2D tasks, has seen each slice that it drew on."""
    if all(map(_is_solid, task.outlines)):
        return task
    by_slice: dict[int, list[Outline]] = {}
    # What is ignored on no stated slice is ignored on each.
    flat = task.ignored if task.ignored is not None and task.ignored.shape[1] == 3 else None
    outlines, unseen = [], [] if task.ignored is None or flat is not None else [task.ignored]
    for each in task.outlines:
        if _is_solid(each):
            outlines.append(each)
        else:
            by_slice.setdefault(_slice_of(each, task, image), []).append(each)
    for z, drawn in sorted(by_slice.items()):
        part = settle(replace(task, outlines=tuple(drawn), ignored=flat))
        outlines += map(in_volume, part.outlines)
        if part.ignored is not None:
            unseen.append(_on_slice(part.ignored, z))
        if part.tile and not task.tile:
            beyond, box = np.ones(image.shape[1:], np.bool_), part.tile
            beyond[box.y : box.y + box.height, box.x : box.x + box.width] = False
            unseen.append(_on_slice(encode(beyond)[0], z))
    unseen = [runs for runs in unseen if len(runs)]
    ignored = union(unseen) if unseen else None
    return replace(task, outlines=tuple(outlines), ignored=ignored, incomplete=False)


def in_volume(outline: Outline) -> Outline:
    """Pixels that were painted on a slice, as those of a volume. Anything else stays as it is."""
    if outline.runs is None or outline.z is None:
        return outline
    return replace(outline, runs=_on_slice(outline.runs, outline.z), z=None)


def _is_solid(outline: Outline) -> bool:
    return outline.runs is not None and outline.runs.shape[1] == 4


def _on_slice(runs: Array, z: int) -> Array:
    return np.insert(runs, 0, z, axis=1)


def _slice_of(outline: Outline, task: Task, image: ImageSource) -> int:
    source, depth = task.source or task.worker, image.shape[0]
    if outline.z is None:
        raise InputError(
            f"{source} does not say on which of the {depth} slices of {image.name} its outlines "
            "lie. A crowd table can say so in a column `z`, counted from 0. In Fiji, draw on the "
            "stack itself, so that each ROI keeps its slice."
        )
    if not 0 <= outline.z < depth:
        raise InputError(
            f"{source} has outlines on slice {outline.z}, counted from 0, but the last slice of "
            f"{image.name} is {depth - 1}."
        )
    return outline.z


def _merged(crowd: Crowd, remark: str | None) -> Crowd:
    """One task of the shapes that a file has on several frames."""
    groups: dict[object, list[Task]] = {}
    for task in crowd.tasks:
        source = Path(task.source)
        drawn_on_stack = not task.painted and (task.image is None or is_bare_frame(task.image))
        name = None if task.name in (task.image, source.name) else task.name
        key = task.worker, source.parent if source.suffix == ".roi" else source, name, task.tile
        groups.setdefault(key if drawn_on_stack else task, []).append(task)
    tasks, notes = [], list(crowd.notes)
    for first, *others in groups.values():
        if others:
            outlines = tuple(each for task in (first, *others) for each in task.outlines)
            incomplete = any(task.incomplete for task in (first, *others))
            unseen = [task.ignored for task in (first, *others) if task.ignored is not None]
            ignored = union(unseen) if unseen else None
            first = replace(first, outlines=outlines, incomplete=incomplete, ignored=ignored)
            notes += [Note("repaired", first.source, "", remark)] if remark else []
        tasks.append(first if first.painted else replace(first, image=_unless_frame(first.image)))
    return replace(crowd, tasks=tuple(tasks), notes=tuple(notes))


def _unless_frame(name: str | None) -> str | None:
    return None if name and is_bare_frame(name) else name
