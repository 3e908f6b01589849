"""From shapes to objects: joining parts, cutting holes, and setting aside what is ignored."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from napari_iastaple.io.annotations.label_names import are_instances, meaning, without_number
from napari_iastaple.model.crowd import Note, Outline, Task

NUMBERED = "numbered names, such as cell-1, name objects, unless the mask kind is classes"


def composed(
    shapes: Sequence[Outline],
    object_of: Mapping[Outline, Hashable],
    source: str,
    label: str | None,
    level_of: Mapping[Outline, int] | None = None,
) -> tuple[list[Outline], list[Outline]]:
    """The objects, and the shapes round what was not annotated. A chosen `label` is a class."""
    names = {each.class_name for each in shapes}
    role = {name: meaning(name) for name in names if name.casefold() != (label or "").casefold()}
    objects: dict[Hashable, list[Outline]] = {}
    aside: dict[str, list[Outline]] = {"background": [], "ignore": []}
    for index, each in enumerate(shapes):
        if (kind := role.get(each.class_name, "class")) in aside:
            aside[kind].append(each)
        else:
            key = (object_of[each], each.class_name, each.z) if each in object_of else index
            objects.setdefault(key, []).append(each)
    if len(objects) == len(shapes):
        return list(shapes), []
    from napari_iastaple.io.annotations.areas import cut, one_object  # Loads numba.

    outlines, levels = [], dict(level_of or {})
    for parts in objects.values():
        whole = one_object(parts, source) if len(parts) > 1 else parts
        levels |= dict.fromkeys(whole, max(levels.get(each, 0) for each in parts))
        outlines += whole
    if outlines and aside["background"]:
        outlines = cut(outlines, aside["background"], levels, source)
    return outlines, aside["ignore"]


def with_numbered_objects(tasks: list[Task], notes: list[Note]) -> list[Task]:
    """Where names such as cell-1 tell objects apart, their class is "cell"."""
    names = {each.class_name for task in tasks for each in task.outlines}
    stems = {name: without_number(name) for name in names if meaning(name) == "instance"}
    if not stems:
        return tasks

    def numbered(task: Task) -> list[Outline]:
        # The values of a mask are settled with the mask.
        found = (each for each in task.outlines if each.class_name in stems and not each.paint)
        return [each for each in found if stems[each.class_name] or not task.painted]

    uses: dict[str, dict[object, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for task in tasks:
        for each in numbered(task):
            uses[stems[each.class_name]][task, each.z][each.class_name] += 1
    single = {stem for stem, own in uses.items() if are_instances(own.values(), len(stems))}
    renamed, sources = [], set()
    for task in tasks:
        own = {o.class_name for o in numbered(task) if stems[o.class_name] in single}
        if own:
            keys = {each: each.class_name for each in task.outlines if each.class_name in own}
            objects = composed(task.outlines, keys, task.source, None)[0]
            plain = (
                replace(o, class_name=stems[o.class_name]) if o.class_name in own else o
                for o in objects
            )
            task = replace(task, outlines=tuple(plain))
            sources.add(task.source)
        renamed.append(task)
    notes += [Note("kept", source, "", NUMBERED) for source in sorted(sources)]
    return renamed
