"""Any annotations as one crowd table, which has only the columns that it needs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.io.annotations.files import read_files, recognise
from napari_iastaple.io.annotations.formats import COCO, CVAT, LABELME
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions
from napari_iastaple.model.crowd import Crowd, Task

_ALWAYS_NAME_THE_IMAGE = (COCO.name, CVAT.name, LABELME.name)


def convert(
    paths: Sequence[Path],
    out: Path,
    *,
    tiles: Path | None = None,
    axes: str | None = None,
    options: ReadingOptions = DEFAULTS,
    complete: bool | None = None,
) -> Crowd:
    """Write any annotations to `out` as one crowd table, and return the crowd that it holds."""
    # An earlier table in one of the folders would count everybody twice.
    crowd = read_files(paths, options, tiles=tiles, axes=axes, skip=[out]).declared(complete)
    if len(crowd.images) == 1 and not options.drawn_on and not any(t.tile for t in crowd.tasks):
        sources = {task.source for task in crowd.tasks if task.image}
        # One image needs no column. A platform's one picture may be a tile, so it keeps its name.
        if all(recognise(source) in _ALWAYS_NAME_THE_IMAGE for source in sources):
            crowd = replace(crowd, tasks=tuple(replace(task, image=None) for task in crowd.tasks))
    if len({o.class_name for task in (*crowd.tasks, *crowd.drafts) for o in task.outlines}) == 1:
        # Nor does one class need a column.
        tasks, drafts = (tuple(map(_without_classes, each)) for each in (crowd.tasks, crowd.drafts))
        crowd = replace(crowd, tasks=tasks, drafts=drafts)
    write_crowd(crowd, out)
    return crowd


def _without_classes(task: Task) -> Task:
    return replace(task, outlines=tuple(replace(each, class_name="") for each in task.outlines))
