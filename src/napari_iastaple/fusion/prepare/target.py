"""Tells from a job's annotations whether they are of packed cells, separate objects or classes.

Masks tell by themselves. Polygons seldom cover their tissue, so for them the image is asked too.
Each sign gives evidence: above 0 for packed cells, below 0 for separate objects, and 1 in size
where it is plain. The weights were set by hand on the data of docs/accuracy.md.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_low

import numpy as np
import scipy

from napari_iastaple.errors import InputError, OptionError, Remedy
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.fusion.prepare.registration import find_shift
from napari_iastaple.fusion.prepare.scales import probes, profiles_across
from napari_iastaple.geometry.crowd_classes import find_classes
from napari_iastaple.geometry.labels import areas, components
from napari_iastaple.geometry.masks import shows_membranes, without_dots
from napari_iastaple.geometry.outlines import Outlines, pack
from napari_iastaple.geometry.paint import are_class_masks
from napari_iastaple.geometry.runs import decode, pixel_count, shifted_crowd
from napari_iastaple.geometry.slices import as_sheet, fullest_plane, sheet_shape, unrolled
from napari_iastaple.geometry.tiling import closure, lie_apart, tiling
from napari_iastaple.model.arrays import Array, Shape, box_of
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.parameters import TARGET_KINDS, Parameters, Target

_MOST_IMAGES = 8
_MOST_TASKS = 16
_CLEAR = 0.8
_PARTITION = 0.85
"""Outlines with this much contact tile their region, whatever the image shows."""
_EVEN_CONTACT = 0.35
"""Patches of packed cells mostly have more contact, and clumps of objects less."""
_TILED = 0.7
"""A mask with this much contact is of packed cells. A colony of three by four has as much."""
_COARSER = 2.0
"""Noise alone leaves the grain within outlines less than this many times that beside them."""
_BARE_RIM = 0.5
"""Walls that meet a membrane are about as strong as it is. Below this share, there are none."""
_RARE = 0.1
"""A value that covers more of an image is its background, and no border round it."""
_OPEN_MESH, _CLOSED_MESH = 0.85, 0.95
"""Lines with less closure are things themselves, such as vessels, and with more are membranes."""
_DOUBTS: dict[Target, tuple[str, list[Remedy]]] = {
    "cells": (
        "The painted lines enclose rooms, but have many loose ends.",
        [
            Remedy("If they are the membranes of packed cells,", "target", "cells"),
            Remedy("If they are the objects themselves, such as vessels,", "target", "objects"),
        ],
    ),
    "classes": (
        "The masks have a few values, which may be classes or the numbers of objects.",
        [
            Remedy("If each value is a class,", "target", "classes"),
            Remedy("If each value is one object,", "target", "objects"),
            Remedy(
                "If the values mean nothing, and each patch is an object,", "mask_kind", "binary"
            ),
        ],
    ),
}


@dataclass(frozen=True)
class TargetChoice:
    """The target that the outlines suggest, and whether they leave little doubt."""

    target: Target
    clear: bool
    rival: Target | None = None
    """Another target that fits as well, so that the user has to say."""
    of_jobs: tuple[Target, ...] = ()
    """What the workers were asked to outline, where their answers say so."""

    def question(self, asked: Target) -> OptionError | None:
        if asked == "auto" and len(self.of_jobs) > 1:
            return OptionError(
                "The answers are to jobs that asked for different things.",
                *(Remedy(f"For {TARGET_KINDS[t].title},", "target", t) for t in self.of_jobs),
            )
        if asked != "auto" or self.rival is None:
            return None
        cause, remedies = _DOUBTS[self.rival]
        return OptionError(cause, *remedies)

    def settle(self, asked: Target) -> Target:
        return self.target if asked == "auto" else asked

    def warnings(self, asked: Target) -> tuple[str, ...]:
        """A sentence, if the user named a target that the outlines plainly belie."""
        if not self.clear or asked in ("auto", self.target):
            return ()
        return (f"The target is {asked}, but {self.reason}.",)

    @property
    def reason(self) -> str:
        sign = "the job asked for" if self.of_jobs else "the outlines look like"
        return f"{sign} {TARGET_KINDS[self.target].title}"


def announce(choice: TargetChoice) -> str:
    """The sentence that tells the user what "auto" chose."""
    return f"Chose the target {choice.target}: {choice.reason}."


def choose_target(placed: Iterable[tuple[ImageSource, Crowd]]) -> TargetChoice:
    """One choice for a whole job, from its first few annotated images and the tasks on each."""
    annotated = list(islice((each for each in placed if each[1].polygon_count), _MOST_IMAGES))
    if asked := sorted({t.target for _, crowd in annotated for t in crowd.tasks if t.target}):
        return TargetChoice(asked[0], clear=len(asked) == 1, of_jobs=tuple(asked))
    by_value = are_class_masks([(image.shape, crowd) for image, crowd in annotated])
    if by_value:
        return TargetChoice("classes", clear=False)
    if by_value is None:
        return TargetChoice("objects", clear=False, rival="classes")
    classes = find_classes(crowd for _, crowd in annotated)
    return cells_or_objects((image, classes.outer_crowd(crowd)) for image, crowd in annotated)


def cells_or_objects(placed: Iterable[tuple[ImageSource, Crowd]]) -> TargetChoice:
    """The choice for outlines that are known to be of instances, none inside another."""
    total = weight = unclear = 0.0
    # A draft has its say as it would alone, so that a few outlines do not overturn its target.
    witnesses = ((image, each) for image, crowd in placed for each in (crowd, crowd.draft))
    for image, crowd in witnesses:
        masks = [task for task in crowd.tasks if task.painted and task.outlines]
        drawn = replace(crowd, tasks=tuple(task for task in crowd.tasks if not task.painted))
        if masks:
            say = np.sqrt(sum(len(task.outlines) for task in masks))
            evidence = _median_evidence(_some(masks), image.shape)
            if crowd.drafts and _draft_contact(crowd, image.shape) > _PARTITION:
                evidence = 1
            total, weight, unclear = (
                total + say * evidence,
                weight + say,
                unclear + say * (not evidence),
            )
        if say := np.sqrt(drawn.polygon_count):
            total, weight = total + say * np.clip(_evidence(image, drawn), -1, 1), weight + say
    if unclear > abs(total):
        return TargetChoice("objects", clear=False, rival="cells")
    clear = bool(abs(total) > _CLEAR * weight)
    return TargetChoice("cells" if weight and total >= 0 else "objects", clear)


def _median_evidence(masks: Sequence[Task], shape: Shape) -> float:
    """Once a majority of the masks agree, the others cannot move the median."""
    found = []
    for task in masks:
        found.append(_mask_evidence(task, shape))
        if 2 * found.count(found[-1]) > len(masks):
            return found[-1]
    return median_low(found)


def _mask_evidence(task: Task, shape: Shape) -> float:
    """Cells only where they are plain, and 0 for lines that may or may not be membranes."""
    if len(shape) == 2 and lie_apart(task):
        return -1
    labels, corner = fullest_plane(task)
    beyond = np.c_[corner > 0, corner + labels.shape < shape[-2:]]
    contact = tiling(labels, beyond.astype(int))
    if contact > _TILED:
        return 1
    closed = 0 if len({each.paint for each in task.outlines}) > 1 else closure(labels > 0)
    if closed > _CLOSED_MESH:
        return 1
    if len(shape) > 2 and _is_foam(task):
        return 0
    return 0 if closed > _OPEN_MESH else -1 if contact < _EVEN_CONTACT else -_CLEAR / 2


def _is_foam(task: Task) -> bool:
    """Whether a volume's paint is one body that shuts in many rooms. Its slices may not show it."""
    parts = [each.runs for each in task.outlines if each.runs is not None]
    largest = max(parts, key=pixel_count)
    whole = pixel_count(largest) > (1 - _RARE) * sum(map(pixel_count, parts))
    if not whole:
        return False
    marked = decode(largest)[0]
    # The corners of its own box make a room each.
    rooms = areas(without_dots(components(~marked)))[1:]
    return np.count_nonzero(rooms) > 2**marked.ndim and shows_membranes(marked, None)


def _draft_contact(crowd: Crowd, shape: Shape) -> float:
    return _mean_contact(_sample(unrolled(crowd.draft, shape).tasks, sheet_shape(shape))[1])


def _without_border(pixels: Array, crowd: Crowd) -> tuple[Array, Crowd]:
    """A 2D image less any margin of a value that is rare within, and its outlines moved to suit."""
    for value in (pixels[0, 0], pixels[-1, -1]):
        differs = np.asarray(np.atleast_3d(pixels != value).any(axis=2))
        if (box := box_of(differs)) is not None and differs[box].mean() > 1 - _RARE:
            shift = -np.array([box[1].start, box[0].start])
            return pixels[box], shifted_crowd(crowd, shift) if shift.any() else crowd
    return pixels, crowd


def _evidence(image: ImageSource, crowd: Crowd) -> float:
    drafted = _draft_contact(crowd, image.shape)
    shape, crowd = sheet_shape(image.shape), unrolled(Crowd(crowd.tasks), image.shape)
    tasks, each_task = _sample(crowd.tasks, shape)
    if not tasks:
        return 0
    contact = max(_mean_contact(each_task), drafted)
    if contact > _PARTITION:
        return 1
    evidence = (contact - _EVEN_CONTACT) / 2
    some_of_many = all(task.complete is False for task in tasks)
    if evidence < 0 and not some_of_many and _outline_one_thing(each_task):
        return -_CLEAR / 2
    # An image that cannot be read is reported when it is fused.
    with suppress(InputError):
        pixels, crowd = _without_border(as_sheet(image.load(), image.shape), Crowd(tasks))
        shape = pixels.shape[:2]
        outlines = pack(crowd, shape)
        if not outlines.area.any():
            return evidence
        shown = _image_evidence(pixels, outlines)
        # Outlines that are all shifted cross something else than what was outlined.
        if (
            shown * evidence < 0
            and (shift := find_shift(pixels, outlines, Parameters())) is not None
        ):
            shown = _image_evidence(pixels, pack(shifted_crowd(crowd, shift), shape))
        evidence += shown
    return evidence


def _some(tasks: Sequence[Task]) -> list[Task]:
    """A few of the tasks that have outlines, whatever their order."""
    drawn = sorted(
        (task for task in tasks if task.outlines),
        key=lambda task: (len(task.outlines), np.sum(task.outlines[0].bounds)),
    )
    return drawn[:: len(drawn) // _MOST_TASKS + 1]


def _sample(tasks: Sequence[Task], shape: Shape) -> tuple[tuple[Task, ...], list[Outlines]]:
    """Some tasks that enclose pixels of the image, and the outlines of each."""
    packed = {task: pack(Crowd((task,)), shape) for task in _some(tasks)}
    kept = tuple(task for task, outlines in packed.items() if outlines.area.any())
    return kept, [packed[task] for task in kept]


def _mean_contact(each_task: Sequence[Outlines]) -> float:
    """Without the lowest third, since scribbles have no contact."""
    shares = sorted(map(_contact, each_task))
    return float(np.mean(shares[len(shares) // 3 :])) if shares else 0


def _contact(outlines: Outlines) -> float:
    """The share of a task's edges that face another of its outlines."""
    boxes = outlines.boxes[outlines.area > 0]
    size = int(np.median(boxes[:, 2:] - boxes[:, :2]))
    # A part of a large task tells as much as the whole.
    middle = boxes[np.argmin(abs(boxes - np.median(boxes, axis=0)).sum(axis=1))]
    reach, margin = max(200, 8 * size), size // 2 + 3
    top, left = np.maximum(boxes[:, :2].min(axis=0) - margin, middle[:2] - reach).clip(min=0)
    bottom, right = np.minimum(boxes[:, 2:].max(axis=0) + margin, middle[2:] + reach)
    labels = outlines.painted(top, bottom)[:, left:right].copy()
    contact = Segmentation(labels).contact
    if contact < _PARTITION:
        return contact
    # Some tools give the background a label too, which then touches every object.
    if len(boxes) > 8 and 2 * outlines.area.max() > outlines.area.sum():
        labels[labels == outlines.area.argmax() + 1] = 0
        if (rest := Segmentation(labels).contact) < _EVEN_CONTACT / 2:
            return rest
    return contact


def _outline_one_thing(each_task: Sequence[Outlines]) -> bool:
    """Whether most tasks hold one thing, specks apart, and the same one."""
    if np.median([np.count_nonzero(4 * each.area > each.area.max()) for each in each_task]) > 2:
        return False
    boxes = np.array([each.boxes[each.area.argmax()] for each in each_task])
    usual = np.median(boxes, axis=0)
    return bool(np.median(abs(boxes - usual).max(axis=1)) < (usual[2:] - usual[:2]).max() / 2)


_DEPTHS = np.arange(-32, 9) / 20
"""Of the profiles across the outlines, inwards and in cell widths."""
_INSIDE, _EDGE = _DEPTHS >= 0.25, abs(_DEPTHS + 0.05) < 0.26
_OUTSIDE, _BEYOND = abs(_DEPTHS + 0.75) < 0.26, _DEPTHS <= -0.5


def _image_evidence(pixels: Array, outlines: Outlines) -> float:
    """What the image shows across the outlines. A channel counts as far as it shows anything."""
    seen = outlines.area > 0
    width = max(4, np.median(4 * outlines.area[seen] / outlines.perimeter[seen]))
    on, inward = (each[::3] for each in probes(outlines))
    nearby = on + np.random.default_rng(0).uniform(-4, 4, (4, *on.shape)) * width
    nearby = nearby[((nearby >= 0) & (nearby < outlines.shape[::-1])).all(axis=2)]
    if not len(nearby):
        return 0
    pixels = np.atleast_3d(pixels)
    across = profiles_across(pixels, on, inward, _DEPTHS * width)
    profiles, around = (
        np.moveaxis(np.nan_to_num(values, posinf=0, neginf=0), -1, 0)
        for values in (across, pixels[*nearby.T[::-1].astype(np.intp)].astype(float))
    )
    evidence, weights = np.transpose(list(map(_channel_evidence, profiles, around)))
    # A rim is a ridge as a membrane is, but no walls branch off it.
    for channel in np.flatnonzero((evidence > 0) & (weights > 0)):
        if _branching(pixels[..., channel], outlines, width) < _BARE_RIM:
            evidence[channel] = -1
    return float(evidence @ weights / max(weights.sum(), 1))


def _channel_evidence(profiles: Array, around: Array) -> tuple[float, float]:
    """The evidence and its weight, from a profile in each row and gray values from nearby."""
    low, high = np.percentile(profiles, [1, 99])
    if low == high:
        return 0, 0
    profiles, around = ((each.clip(low, high) - low) / (high - low) for each in (profiles, around))
    mean, spread = profiles.mean(axis=0), profiles.std()
    flanks = mean[_INSIDE].mean(), mean[_OUTSIDE].mean()
    # A membrane is a ridge or a valley between like cells, and an object's edge is a step.
    ridge = max(mean[_EDGE].max() - max(flanks), min(flanks) - mean[_EDGE].min(), 0)
    contrast = ridge + abs(flanks[0] - flanks[1])
    # Packed cells have the grain of their neighbours. An object may differ from its ground only so.
    steps = abs(np.diff(profiles, prepend=profiles[:, :1]))
    grains = [np.median(steps[:, at].mean(axis=1)) for at in (_INSIDE, _OUTSIDE)]
    if grains[0] > _COARSER * grains[1] + 0.01:
        return -1, 1
    if not contrast:
        return 0, 0
    # Packed cells look like their surroundings, which are more of the same.
    standing_out = abs(mean[_DEPTHS >= 0].mean() - around.mean()) / max(around.std(), 1e-9)
    # A halo is a ridge too, but there is nothing like it further out.
    far, near = (np.median(np.ptp(profiles[:, at], axis=1)) for at in (_BEYOND, _DEPTHS >= -0.7))
    calm = max(0, 0.75 - far / near) if near else 0
    evidence = 4 * (ridge / contrast - 0.55) + 2 * (0.4 - min(standing_out, 0.8)) - 8 * calm
    return evidence, float(np.clip((contrast / spread - 0.08) / 0.15, 0, 1))


def _branching(gray: Array, outlines: Outlines, width: float) -> float:
    """How strong the walls are that lead away from a typical outline, as a share of its ridge.

    Every loop round a packed cell crosses walls. Round a separate object, some loop crosses none.
    """
    (starts, spans), seen = outlines.spans, np.flatnonzero(outlines.area)
    reach, shares = int(width / 2) + 2, []
    for each in seen[:: len(seen) // _MOST_TASKS + 1]:
        top, left = (outlines.boxes[each, :2] - reach).clip(min=0)
        bottom, right = outlines.boxes[each, 2:] + reach
        patch = np.nan_to_num(gray[top:bottom, left:right].astype(float), posinf=0, neginf=0)
        inside = np.zeros(patch.shape, np.bool_)
        for row, start, stop in spans[starts[each] : starts[each + 1]] - [top, left, left]:
            inside[row, start:stop] = True
        if inside.all():
            continue
        # A loop is the pixels at one distance from the outline, which is positive outside.
        distance = scipy.ndimage.distance_transform_edt
        loop = np.where(inside, 1 - distance(inside), distance(~inside)).round().astype(int)
        patch = scipy.ndimage.gaussian_filter(patch - np.median(patch), 1)
        near = np.unique(loop[abs(loop) <= reach / 2])
        ridge = max(scipy.ndimage.mean(patch, loop, near), key=abs)
        around = np.unique(loop[(loop > 0) & (loop <= reach)])
        shares.append(min(scipy.ndimage.maximum(patch / ridge, loop, around)) if ridge else np.inf)
    return float(np.median(shares)) if shares else np.inf
