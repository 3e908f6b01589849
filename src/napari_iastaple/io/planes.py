"""Sorting the shapes of one file by the frame and the slice on which they were drawn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_iastaple.crowd import Crowd, Note, Task
from napari_iastaple.io.images import FileImage
from napari_iastaple.io.names import frame_reference, is_bare_frame, names_frame, stem_of
from napari_iastaple.io.pictures import picture_format
from napari_iastaple.io.reading import Answer, Reading
from napari_iastaple.job import ImageSource

_FLATTENED = "shapes from several slices or frames are laid on one image"


@dataclass
class PlaneAnswers:
    """One answer for each frame. Each outline keeps its slice as `z`."""

    reading: Reading
    always_stated: bool = False
    """The format puts a still's shapes on plane 0, so that plane alone names no frame."""
    _answers: dict[tuple[int | None, int | None], Answer] = field(default_factory=dict)

    def on(self, frame: int | None, z: int | None = None) -> Answer:
        """Both are counted from 0."""
        if (frame, z) not in self._answers:
            self._answers[frame, z] = Answer(self.reading, "")
        return self._answers[frame, z]

    def finish(self) -> None:
        if not self._answers:
            self.on(None)
        by_slice = self._goes_by_slice()
        frame_of = {plane: plane[1] if by_slice else plane[0] for plane in self._answers}
        drawn_on = {frame_of[plane] for plane, each in self._answers.items() if each.outlines}
        still = bool(self.reading.images) and not has_movie(self.reading.images)
        unplaced = self.always_stated and self._answers.keys() == {(0, 0)}
        if unplaced or (still and len(drawn_on - {None}) < 2):
            frame_of = dict.fromkeys(frame_of)
        merged: dict[int | None, Answer] = {}
        for plane, answer in self._answers.items():
            frame = frame_of[plane]
            image = None if frame is None else frame_reference(None, frame)
            answer.outlines = [replace(each, z=plane[1]) for each in answer.outlines]
            merged.setdefault(frame, Answer(self.reading, "", image=image)).absorb(answer)
        for answer in merged.values():
            if len({each.z for each in answer.outlines} - {None}) > 1:
                self.reading.repair(answer.image or "", _FLATTENED)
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
            first = replace(first, outlines=outlines, incomplete=incomplete)
            notes.append(Note("repaired", first.source, "", _FLATTENED))
        tasks.append(first if first.painted else replace(first, image=_unless_frame(first.image)))
    return replace(crowd, tasks=tuple(tasks), notes=tuple(notes))


def _unless_frame(name: str | None) -> str | None:
    return None if name and is_bare_frame(name) else name


def has_movie(images: Sequence[ImageSource]) -> bool:
    return len(images) > 1 and any(re.search(r"_t000$", stem_of(each.name)) for each in images)
