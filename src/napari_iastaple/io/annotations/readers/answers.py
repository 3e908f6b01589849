"""The file of answers that the outlining page saves.

The page writes it whole, so any flaw means damage, and the file is refused.
"""

from datetime import UTC, datetime
from math import isfinite
from pathlib import PurePath
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.reading import Reading, platform_ids
from napari_iastaple.io.annotations.tiles import is_box
from napari_iastaple.io.tables import tidy_name
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.crowd import Box, Outline, Task, Tile
from napari_iastaple.model.parameters import JOB_TARGETS

_VERSION = 1


def read_answers(text: str, reading: Reading) -> None:
    """A task for each tile that was worked on, as drawn. `seams.join_tiles` makes votes of them."""
    content = parse_json(text, reading.source)
    if content["version"] > _VERSION:
        raise InputError(f"{reading.source} is from a newer napari-iastaple. Please update.")
    if not isinstance(content["tiles"], list):
        raise ValueError("it lists no tiles")
    for tile in content["tiles"]:
        if tile["state"] not in ("open", "finished"):
            raise ValueError("a tile is neither open nor finished")
        if tile["state"] == "finished" or tile["outlines"] or tile.get("changed"):
            reading.tasks.append(_task(tile, content, reading))


def _task(tile: Any, content: Any, reading: Reading) -> Task:
    box = _box([tile[name] for name in ("x", "y", "width", "height")])
    core, name, image = _box(tile["core"]), _text(tile["name"]), _text(tile["image"])
    _check_within(np.cumsum([core[:2], core[2:]], axis=0), box)
    outlines = [_outline(each, box) for each in tile["outlines"]]
    asked_for_all = not tile.get("marks") and not tile.get("done") and tile.get("cells") is None
    complete = asked_for_all and tile["state"] == "finished"
    seconds = float(tile.get("seconds") or 0)
    if not isfinite(seconds) or seconds < 0:
        raise ValueError("a tile's time is no number of seconds")
    times = tile.get("changed") or content["saved"], content["saved"]
    return Task(
        tidy_name(_text(content["worker"])),
        PurePath(name).stem,
        tuple(each for each in outlines if reading.wants([each.class_name])),
        Tile(name, *box, image),
        image,
        source=reading.source,
        ids=platform_ids(job_id=_text(content["job"])),
        complete=complete,
        core=core if complete else None,
        seconds=seconds or None,
        saved=tuple(map(_moment, times)),
        final=tile["state"] == "finished" and bool(outlines or tile.get("revised")),
        target=JOB_TARGETS.get(tile.get("target")),
    )


def _outline(drawn: Any, box: Box) -> Outline:
    points = np.array(drawn["points"], float)
    if points.shape[1:] != (2,) or len(points) < 3:
        raise ValueError("an outline has fewer than three points")
    _check_within(points, box)
    return Outline(points, class_name=tidy_name(drawn.get("class") or ""))


def _check_within(points: Any, box: Box) -> None:
    # A pixel is allowed for rounding.
    if not (abs(points - box[:2] - np.divide(box[2:], 2)) <= np.divide(box[2:], 2) + 1).all():
        raise ValueError("a point lies outside its tile")


def _box(numbers: Any) -> Box:
    if not is_box(np.array(numbers, float)):
        raise ValueError("a tile's box is not in whole pixels")
    x, y, width, height = map(int, numbers)
    return x, y, width, height


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("a name is missing")
    return value


def _moment(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
