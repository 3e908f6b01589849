"""The classes that a crowd's outlines carry, and which of them lie inside others."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from napari_iastaple.geometry.paint import without_say
from napari_iastaple.geometry.runs import patches
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import MOST_CLASSES, Crowd, Outline, Task, Tile, class_key
from napari_iastaple.model.result import Result

_COMPARED = 12
"""Only so many of the commonest classes are tried for nesting."""
_FEW = 3
_SAMPLE = 200
_IMAGES = 8
_NESTED = 1.8
"""Times as large as what it holds: less is the same object drawn loosely."""
_CONFUSED = 0.05
"""Classes that share this much of their objects are told apart by vote, and so fused together."""
_NOWHERE = Tile("nothing", 0, 0, 0, 0)


@dataclass(frozen=True)
class Classes:
    """The classes of a whole job, so that each has one spelling and one value on every image."""

    names: tuple[str, ...] = ()
    """Those of the main result."""
    inner: tuple[tuple[str, ...], ...] = ()
    """Those that lie inside others. Each group is fused by itself."""

    @classmethod
    def of(cls, result: Result) -> "Classes":
        return cls(result.class_names, tuple(each.class_names for each in result.inner.values()))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {class_key(name): index for index, name in enumerate(self.names)}

    def indices(self, crowd: Crowd) -> Array:
        """For each outline, the place of its class in `names`, or -1."""
        given = [outline.class_name for task in crowd.tasks for outline in task.outlines]
        index = {name: self._index.get(class_key(name), -1) for name in set(given)}
        return np.array([index[name] for name in given], np.int64)

    def including(self, names: Iterable[str]) -> "Classes":
        """With further classes, such as a user named in a correction."""
        new = {class_key(name): name for name in names if class_key(name) not in self._index}
        return replace(self, names=(*self.names, *filter(None, new.values())))

    def index(self, name: str) -> int:
        return self._index[class_key(name)]

    def respelled(self, crowd: Crowd) -> Crowd:
        """The same tasks, with one spelling for each class."""
        known = {class_key(name): name for group in (self.names, *self.inner) for name in group}
        used = {each.class_name for task in crowd.tasks for each in task.outlines}
        names = {name: known.get(class_key(name), name) for name in used}
        unchanged = all(old == new for old, new in names.items())
        return crowd if unchanged else _renamed(crowd, lambda each: names[each.class_name])

    def from_paint(self, crowd: Crowd) -> Crowd:
        """The crowd as `classed_by_paint`, if these classes are the values of its masks."""
        paints = {each.paint for task in crowd.tasks for each in task.outlines}
        return crowd if paints.isdisjoint(self.names) else classed_by_paint(crowd)

    def outer_crowd(self, crowd: Crowd) -> Crowd:
        inner = {class_key(name) for group in self.inner for name in group}
        return _keeping(crowd, lambda key: key not in inner) if inner else crowd

    def crowd_of(self, crowd: Crowd) -> Crowd:
        """Only the outlines that are of one of `names`."""
        return _keeping(crowd, self._index.__contains__)


def inner_name(group: Sequence[str]) -> str:
    """What the result of a group of inner classes is called."""
    return " or ".join(group)


def find_classes(crowds: Iterable[Crowd], *, nest: bool = True) -> Classes:
    """The classes on a job's images. One name alone, or too many, tell nothing apart."""
    crowds = list(crowds)
    used = Counter(o.class_name for crowd in crowds for t in crowd.tasks for o in t.outlines)
    spelling: dict[str, str] = {}
    for name in sorted(used, key=lambda name: (-used[name], name)):
        spelling.setdefault(class_key(name), " ".join(name.split()))
    spelling.pop("", None)
    if not (2 if nest else 1) <= len(spelling) <= MOST_CLASSES:
        return Classes()
    groups = _inner_groups(crowds, list(spelling)[:_COMPARED]) if nest else []

    def names(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(spelling[key] for key in sorted(keys, key=_natural_order))

    return Classes(names(set(spelling).difference(*groups)), tuple(sorted(map(names, groups))))


def classed_by_paint(crowd: Crowd, silent: Collection[str] | None = None) -> Crowd:
    """Each painted outline that has no class, as its patches, with its value for their class.

    The paint of `silent` workers has no class. By default they are `without_say` in this crowd.
    """
    silent = without_say([crowd]) if silent is None else silent

    def classed(task: Task) -> Task:
        outlines: list[Outline] = []
        for each in task.outlines:
            if each.runs is None or not each.paint or each.class_name not in ("", each.paint):
                outlines.append(each)
            elif task.worker in silent:
                outlines.append(replace(each, class_name="", paint=""))
            elif each.class_name:
                outlines.append(each)
            else:
                outlines += (
                    replace(each, runs=r, class_name=each.paint) for r in patches(each.runs)
                )
        return task if tuple(outlines) == task.outlines else replace(task, outlines=tuple(outlines))

    tasks = tuple(map(classed, crowd.tasks))
    return crowd if tasks == crowd.tasks else replace(crowd, tasks=tasks)


def _renamed(crowd: Crowd, name_of: Callable[[Outline], str]) -> Crowd:
    def renamed(task: Task) -> Task:
        if all(name_of(each) == each.class_name for each in task.outlines):
            return task
        outlines = (replace(each, class_name=name_of(each)) for each in task.outlines)
        return replace(task, outlines=tuple(outlines))

    tasks = tuple(map(renamed, crowd.tasks))
    return crowd if tasks == crowd.tasks else replace(crowd, tasks=tasks)


def _natural_order(key: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", key)]


def _keeping(crowd: Crowd, wanted: Callable[[str], bool]) -> Crowd:
    """The same tasks with fewer outlines. One that is left with none casts no vote."""

    def kept(task: Task) -> Task:
        outlines = tuple(each for each in task.outlines if wanted(class_key(each.class_name)))
        if task.outlines and not outlines:
            return replace(task, outlines=(), tile=_NOWHERE, painted=True)
        return replace(task, outlines=outlines)

    drafts = tuple(draft for draft in map(kept, crowd.drafts) if draft.outlines)
    return replace(crowd, tasks=tuple(map(kept, crowd.tasks)), drafts=drafts)


def _inner_groups(crowds: Sequence[Crowd], keys: Sequence[str]) -> list[set[str]]:
    tried: Counter[str] = Counter()
    inside: Counter[tuple[str, str]] = Counter()
    same: Counter[tuple[str, str]] = Counter()
    held: Counter[str] = Counter()
    for crowd in [each for each in crowds if each.polygon_count][:_IMAGES]:
        own: dict[str, list[Outline]] = {}
        for outline in (each for task in crowd.tasks for each in task.outlines):
            own.setdefault(class_key(outline.class_name), []).append(outline)
        boxes = {key: np.array([each.bounds for each in own[key]]) for key in keys if key in own}
        for key, all_boxes in boxes.items():
            sample = all_boxes[:: len(all_boxes) // _SAMPLE + 1]
            tried[key] += len(sample)
            anywhere = np.zeros(len(sample), np.bool_)
            for other in boxes.keys() - {key}:
                within, alike = _compared(sample, boxes[other])
                # An outline round the others that only one of several drew may be a slip.
                within &= len(boxes[other]) > 1 or len(crowd.tasks) == 1
                inside[key, other] += int(within.sum())
                same[key, other] += int(alike.sum())
                anywhere |= within
            held[key] += int(anywhere.sum())
    inner = {key for key in keys if tried[key] >= _FEW and held[key] > tried[key] / 2}
    # Classes that are each found inside the other do not nest.
    inner -= {
        a for a, b in permutations(inner, 2) if min(inside[a, b], inside[b, a]) > tried[a] / 2
    }
    groups = [{key} for key in inner] if len(inner) < len(keys) else []
    for a, b in combinations(sorted(inner), 2):
        if max(same[a, b] / tried[a], same[b, a] / tried[b]) > _CONFUSED:
            joined = [group for group in groups if group & {a, b}]
            groups = [*(group for group in groups if group not in joined), set().union(*joined)]
    return groups


def _compared(boxes: Array, others: Array) -> tuple[Array, Array]:
    """For each box, whether it lies in a much larger one of the others, and whether it is one."""
    low = np.maximum(boxes[:, None, 0], others[:, 0])
    high = np.minimum(boxes[:, None, 1], others[:, 1])
    shared = (high - low).clip(min=0).prod(axis=2)
    area, other_area = ((each[:, 1] - each[:, 0]).prod(axis=1) for each in (boxes, others))
    area = area[:, None]
    larger = other_area > _NESTED * area
    within = (larger & (shared > 0.9 * area)).any(axis=1)
    return within, (shared > (area + other_area - shared) / 2).any(axis=1)
