"""What every reader fills in: the tasks of one file, its notes, and the summary of those."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError, count, some_of
from napari_iastaple.geometry.runs import label_outlines
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.composition import composed
from napari_iastaple.io.annotations.label_names import meaning, without_number
from napari_iastaple.io.annotations.mask_values import MaskReader
from napari_iastaple.io.names import PICTURE_SUFFIX, NameIndex, file_name, path_parts
from napari_iastaple.io.tables import tidy_name
from napari_iastaple.model.arrays import Array, Shape, box_of, corner
from napari_iastaple.model.crowd import (
    PLATFORM_IDS,
    Crowd,
    Note,
    Outline,
    PlatformIds,
    Task,
    class_key,
)
from napari_iastaple.model.job import ImageSource

BAD_VERTEX = "a vertex that is blank or not a usable number was left out"
TOO_FEW_POINTS = "a polygon needs three points that have numbers for x and y"
OTHER_LABEL = "it has another label than the chosen one"
EMPTY_ANSWER = "the answer was submitted empty, which is no vote"
UNTOUCHED = "nobody has annotated this image"
CUT_SHORT = "its JSON is broken; spreadsheets cut cells at 32,767 characters, so use the download"
PRELOADED = "the outline was preloaded for the worker, and came back unchanged"

MALFORMED = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)
"""What a reader meets when a record lacks the structure of its format."""

# A line counts as a loop if its ends are within this share of its length.
_LOOP_GAP = 0.1
_NO_AREA = re.compile(r"(multi)?points?|line|angle|tag|skeleton", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"^(?:[0-9a-f]{8}|[0-9a-f]{32})(?:-|__)(?=.)")

NOTE_EXAMPLES = 5


@dataclass
class Reading:
    """One file being read: the user's options, and what its reader has found so far."""

    source: str
    label: str | None = None
    keep_empty: bool = False
    pictures: NameIndex = field(default_factory=lambda: NameIndex(()))
    """The names of the tiles and images of the job, as far as they are known."""
    images: Sequence[ImageSource] = field(default=(), kw_only=True)
    """The job's images, if they are known."""
    stack: str | None = field(default=None, kw_only=True)
    """Whether the third axis of a mask or a shape is "Z" or "T", if that is known."""
    axes: str | None = field(default=None, kw_only=True)
    """Those that the user stated, where the images are not known."""
    masks: MaskReader = field(default_factory=MaskReader, kw_only=True)
    """Shared by all files that are read together."""
    tasks: list[Task] = field(default_factory=list)
    """A task whose worker is "" is named after its file later."""
    drafts: list[Task] = field(default_factory=list)
    """The answers that a machine made."""
    notes: list[Note] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)
    authors: set[str] = field(default_factory=set, kw_only=True)
    """Those whom the file credits with shapes. Each is the `user_id` of their tasks."""
    picture_paths: set[str] = field(default_factory=set)
    """The paths by which tasks name their pictures, until `shorten_picture_paths`."""
    lost_shapes: bool = False
    """A shape could not be read."""
    incomplete: bool = False
    """Nor is it known to which of the file's tasks that shape belonged."""

    def lose(self, place: str, reason: str) -> None:
        self.lost_shapes = self.incomplete = True
        self.drop(place, reason)

    def keep(self, place: str, reason: str) -> None:
        self.notes.append(Note("kept", self.source, place, reason))

    def drop(self, place: str, reason: str) -> None:
        self.notes.append(Note("dropped", self.source, place, reason))

    def repair(self, place: str, reason: str) -> None:
        self.notes.append(Note("repaired", self.source, place, reason))

    def name_tasks(self, default: str) -> None:
        """A task that has no name takes that of its image, or else `default`."""
        self.tasks = [t if t.name else replace(t, name=t.image or default) for t in self.tasks]

    @contextmanager
    def record(self, place: str, lose: Callable[[str, str], None] | None = None) -> Iterator[None]:
        """Drop this one record, and go on, if it proves malformed."""
        try:
            yield
        except InputError:
            raise
        except MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "it is malformed"
            (lose or self.lose)(place, cause)

    def wants(self, labels: Iterable[object]) -> bool:
        """Whether a shape with these labels is to be kept."""
        names = {str(label).strip() for label in labels if label is not None}
        self.labels |= names - {""}
        if self.label is None:
            return True
        if any(map(self.is_chosen, names)):
            self.labels.add(self.label)
            return True
        return False

    def is_chosen(self, name: str) -> bool:
        """The label "cell" chooses "cell-1" too."""
        chosen = class_key(self.label or "")
        return bool(chosen) and chosen in (class_key(name), class_key(without_number(name)))

    def picture(self, candidates: Iterable[object]) -> str | None:
        """Which of a record's fields names the picture that was drawn on."""
        texts = (each for each in candidates if isinstance(each, str))
        names = [text for text in texts if len(text) < 4096 and text[:5] != "data:"]
        files = [name for name in names if PICTURE_SUFFIX.search(file_name(name))]
        known = [name for name in (*files, *names) if not name.isdigit() and self._knows(name)]
        return next(map(self.picture_at, (*known, *files)), None)

    def picture_at(self, address: str) -> str:
        """The picture at a path or URL, as named before Label Studio prefixed it."""
        *folders, name = path_parts(address)
        name = name if self._knows(name) else _UPLOAD_PREFIX.sub("", name)
        self.picture_paths.add(path := "/".join([*folders, name]))
        return path

    def _knows(self, name: str) -> bool:
        return self.pictures.find(name) is not None


@dataclass
class Answer:
    """One task in the making, in the coordinates of the picture that the worker saw."""

    reading: Reading
    place: str
    worker: str = ""
    name: str = ""
    image: str | None = None
    canvas: Shape | None = None
    outlines: list[Outline] = field(default_factory=list)
    class_name: str = ""
    """The class of the shapes that are being added."""
    machine: bool = False
    """A machine drew it, so it is a draft and nobody's vote."""
    incomplete: bool = False
    ids: PlatformIds = ()
    object_id: Hashable = None
    """Shapes of one class that are added under the same id are the parts of one object."""
    level: int = 0
    """Shapes that are added at a higher level lie on top."""
    layer: str | None = None
    """A name that means background or ignore only to the answer that absorbs this one."""
    unseen: list[Outline] = field(default_factory=list, init=False)
    """The shapes round what was not annotated."""
    _offered: int = 0
    _drawn: bool = False
    _object_of: dict[Outline, Hashable] = field(default_factory=dict, init=False)
    _level_of: dict[Outline, int] = field(default_factory=dict, init=False)
    _parts: "dict[tuple[bool, str], Answer]" = field(default_factory=dict, init=False)

    def part(self, *, machine: bool = False, author: str = "") -> "Answer":
        """Where a shape belongs: here, or in a draft or an author's answer that ends with this."""
        if self.machine or not (machine or author):
            return self
        self._offered += 1
        key = machine, "" if machine else author
        if key not in self._parts:
            part = Answer(
                self.reading, self.place, "", "", self.image, self.canvas, machine=machine
            )
            if not machine:
                self.reading.authors.add(author)
                part.name, part.ids = self.name, platform_ids(**dict(self.ids, user_id=author))
            self._parts[key] = part
        return self._parts[key]

    @property
    def with_parts(self) -> list["Answer"]:
        return [self, *self._parts.values()]

    def skip(self, place: str, reason: str, *, lost: bool = True) -> None:
        """Leave a shape out. It is `lost` if it may have outlined something that is wanted."""
        self._offered += 1
        self.incomplete |= lost
        self.reading.lost_shapes |= lost
        self.reading.drop(place, reason)

    def skip_type(self, place: str, kind: object) -> None:
        reason = f"a shape of type {kind} is not an outline"
        self.skip(place, reason, lost=not _NO_AREA.fullmatch(str(kind)))

    @contextmanager
    def shape(self, place: str, object_id: Hashable = None) -> Iterator[None]:
        """All that is added for one shape is one object, with other shapes of this `object_id`."""
        self._offered += 1
        self.object_id = object() if object_id is None else str(object_id)
        with self.reading.record(place, self.skip):
            yield

    def wants(self, place: str, *classes: object, name: object = None) -> bool:
        """Whether the chosen label admits the shape to come, whose class this records.

        A shape can be chosen by its own `name` too, which is no class. Holes and what was not
        annotated hold for every label.
        """
        names = [str(each).strip() for each in classes if each is not None]
        self.class_name = next(filter(self.reading.is_chosen, names), next(iter(names), ""))
        wanted = self.reading.wants([*names, name])
        for each in (str(name or ""), self.class_name):
            if meaning(each) in ("background", "ignore"):
                self.class_name, wanted = each, True
        if not wanted:
            self.skip(place, OTHER_LABEL, lost=False)
        return wanted

    def add_polygon(self, place: str, points: Any, holes: Iterable[Any] = ()) -> None:
        outer = self._ring(place, points)
        if len(outer) < 3:
            self.skip(place, TOO_FEW_POINTS, lost=not is_usable(as_points(points)).all())
            return
        inner = (self._ring(place, hole) for hole in holes)
        kept = tuple(ring for ring in inner if len(ring) >= 3)
        self._drawn |= meaning(self.class_name) not in ("background", "ignore")
        self._add([Outline(outer, kept, class_name=self.class_name)])

    def add_pixel_ring(self, place: str, pixels: Array) -> None:
        """An object given by the (column, row) of the pixels along its inner edge."""
        import shapely

        if not is_usable(pixels).all():
            raise ValueError("not a pixel")
        inside = shapely.make_valid(shapely.Polygon(pixels + 0.5))
        for part in shapely.get_parts(inside.buffer(0.5, quad_segs=2)):
            self.add_polygon(place, shapely.get_coordinates(part.exterior))

    def add_path(self, place: str, points: Any, *, closed: bool) -> None:
        """A polygon, or an open line, which is kept if it was drawn right round something."""
        if closed:
            self.add_polygon(place, points)
            return
        line = as_points(points)
        length = np.hypot(*np.diff(line, axis=0).T).sum()
        if len(line) > 3 and np.hypot(*(line[0] - line[-1])) <= _LOOP_GAP * length:
            self.reading.repair(place, "a line that returns to its start was closed")
            self.add_polygon(place, line)
        else:
            self.skip(place, "an open line is not an outline", lost=len(line) > 2)

    def add_mask(self, place: str, mask: Array, left: int = 0, top: int = 0) -> None:
        """One object; or without an `object_id`, one for each patch."""
        source, by_patch = f"{self.reading.source}, {place}", self.object_id is None
        outlines = mask_outlines(mask != 0, source, left, top, self.class_name, by_patch=by_patch)
        if not outlines:
            self.skip(place, "the mask is empty", lost=False)
        self._add(outlines)

    def _add(self, outlines: Sequence[Outline]) -> None:
        self.outlines += outlines
        self._level_of |= dict.fromkeys(outlines, self.level)
        if self.object_id is not None:
            self._object_of |= dict.fromkeys(outlines, self.object_id)

    def compose(self) -> None:
        """Make objects of the shapes that were added."""
        source, label = self.reading.source, self.layer or self.reading.label
        self.outlines, unseen = composed(
            self.outlines, self._object_of, source, label, self._level_of
        )
        self.unseen += unseen

    def absorb(self, other: "Answer", z: int | None = None) -> None:
        """Take on the objects of another answer, as lying on slice `z`."""
        other.compose()
        self.outlines += [replace(each, z=z) for each in other.outlines]
        self.unseen += [
            replace(o, z=z if self.reading.stack == "Z" else None) for o in other.unseen
        ]
        self._offered += other._offered
        self._drawn |= other._drawn
        self.incomplete |= other.incomplete
        for (machine, author), part in other._parts.items():
            self.part(machine=machine, author=author).absorb(part, z)

    def finish(self, if_empty: str = EMPTY_ANSWER) -> None:
        for part in self._parts.values():
            part.incomplete |= self.incomplete and not part.machine
            part.finish(if_empty)
        self.compose()
        credited = any(author for _, author in self._parts)
        if (self.machine or credited) and not self.outlines:
            return
        if not self.outlines and not (self.reading.keep_empty and if_empty == EMPTY_ANSWER):
            if not self._offered:
                self.reading.drop(self.place, if_empty)
            return
        task = Task(
            self.worker.strip(),
            self.name,
            tuple(self.outlines),
            image=self.image,
            painted=bool(self.outlines) and not self._drawn,
            ignored=pixels_of(self.unseen, self.reading.source),
            canvas=self.canvas,
            source=self.reading.source,
            incomplete=self.incomplete,
            ids=self.ids,
        )
        (self.reading.drafts if self.machine else self.reading.tasks).append(task)

    def _ring(self, place: str, points: Any) -> Array:
        ring = as_points(points)
        usable = is_usable(ring)
        if not usable.all() and usable.sum() >= 3:
            self.reading.repair(place, BAD_VERTEX)
        return without_closing_vertex(ring[usable])


def pixels_of(unseen: Sequence[Outline], source: str) -> Array | None:
    if not unseen:
        return None
    from napari_iastaple.io.annotations.areas import covered  # Loads numba.

    return covered(unseen, source)


def platform_ids(**given: object) -> PlatformIds:
    """The ids that are filled in, as text."""
    texts = {name: tidy_name(value) for name, value in given.items() if value is not None}
    return tuple((name, texts[name]) for name in PLATFORM_IDS if texts.get(name))


def mask_outlines(
    mask: Array,
    source: object,
    left: int = 0,
    top: int = 0,
    class_name: str = "",
    *,
    by_patch: bool | None = None,
) -> tuple[Outline, ...]:
    """As `label_outlines`, for a mask whose first pixel lies at (`left`, `top`)."""
    window = box_of(mask.astype(np.bool_, copy=False))
    if window is None:
        return ()
    limits.check_patches(mask[window], source)
    start = corner(window)
    start[-2:] += top, left
    return label_outlines(mask[window], start.tolist(), class_name, by_patch=by_patch)


def as_points(points: Sequence[Any] | Array) -> Array:
    """(n, 2) floats from pairs or from {"x", "y"} objects, with NaN for what is unusable."""
    if isinstance(points, np.ndarray):
        return points.astype(np.float64)
    return np.array([_point(point) for point in points], np.float64).reshape(-1, 2)


def is_usable(points: Array) -> Array:
    near = np.abs(points) < limits.COORDINATE
    return near[:, 0] & near[:, 1]


def without_closing_vertex(ring: Array) -> Array:
    end = len(ring)
    while end > 1 and ring[end - 1, 0] == ring[0, 0] and ring[end - 1, 1] == ring[0, 1]:
        end -= 1
    return ring[:end]


def canvas_of(width: Any, height: Any) -> Shape | None:
    """The (height, width) of a picture, if the file gives a plausible one."""
    x, y = _point((width, height))
    plausible = 1 <= x < limits.COORDINATE and 1 <= y < limits.COORDINATE
    return (round(y), round(x)) if plausible else None


def _point(point: Any) -> tuple[float, float]:
    try:
        x, y = (point["x"], point["y"]) if isinstance(point, dict) else point[:2]
        return (np.nan, np.nan) if isinstance(point, str) else (float(x), float(y))
    except MALFORMED:
        return np.nan, np.nan


def describe_task(task: Task) -> str:
    return f"worker {task.worker}, task {task.name}"


def summarise(crowd: Crowd, examples: int | None = NOTE_EXAMPLES) -> str:
    """What was kept, repaired and dropped, as plain text with some places for each reason."""
    parts = [count(len(crowd.workers), "worker"), count(len(crowd.tasks), "task")]
    lines = [f"Read {', '.join(parts)} and {count(crowd.polygon_count, 'polygon')}"]
    lines[0] += f" on {len(crowd.images):,} images." if len(crowd.images) > 1 else "."
    return "\n".join([*lines, *_class_lines(crowd), *_note_lines(crowd.notes, examples)])


def _class_lines(crowd: Crowd) -> list[str]:
    sizes = Counter(outline.class_name for task in crowd.tasks for outline in task.outlines)
    if len(sizes) < 2:
        return []
    names = [f"{repr(name) if name else 'no label'} ({n:,})" for name, n in sizes.most_common()]
    return [f"Labels: {some_of(names, 10)}. Each is a class; choose a label to fuse only one."]


def explain_nothing_read(paths: Sequence[object], notes: Sequence[Note]) -> str:
    dropped = [note for note in notes if note.outcome == "dropped"]
    heading = f"There are no outlines or masks in {some_of(paths)}."
    return "\n".join([heading, *_note_lines(dropped, 2)[:12]])


def _note_lines(notes: Sequence[Note], examples: int | None) -> list[str]:
    lines = []
    for outcome in ("kept", "repaired", "dropped"):
        by_reason: dict[str, list[Note]] = {}
        for note in notes:
            if note.outcome == outcome:
                by_reason.setdefault(note.reason, []).append(note)
        for reason, group in by_reason.items():
            lines.append(f"{outcome.capitalize()} {len(group):,}: {reason}")
            shown = group[:examples]
            lines += [f"    {', '.join(filter(None, (n.source, n.place)))}" for n in shown]
            if len(shown) < len(group):
                lines.append(f"    and {len(group) - len(shown):,} more")
    # A name from a file must not steer the terminal.
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]
