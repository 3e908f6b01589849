"""Any annotations as one crowd table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_iastaple.crowd import Crowd
from napari_iastaple.io.annotations import read_crowd, recognise
from napari_iastaple.io.crowd_table import write_crowd
from napari_iastaple.io.recognition import COCO, CVAT, LABELME

_ALWAYS_NAME_THE_IMAGE = (COCO.name, CVAT.name, LABELME.name)


def convert(
    paths: Sequence[Path],
    out: Path,
    *,
    tiles: Path | None = None,
    label: str | None = None,
    drawn_on: str | None = None,
) -> Crowd:
    """Write the table, and return the crowd that it holds."""
    # An earlier table in one of the folders would count everybody twice.
    crowd = read_crowd(paths, tiles=tiles, label=label, drawn_on=drawn_on, ignore=[out])
    if len(crowd.images) == 1 and drawn_on is None and not any(t.tile for t in crowd.tasks):
        sources = {task.source for task in crowd.tasks if task.image}
        # One image needs no column. A platform's one picture may be a tile, so it keeps its name.
        if all(recognise(source) in _ALWAYS_NAME_THE_IMAGE for source in sources):
            crowd = replace(crowd, tasks=tuple(replace(task, image=None) for task in crowd.tasks))
    write_crowd(crowd, out)
    return crowd
