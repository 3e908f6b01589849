"""The files of one round for workers who are known by name: a page for each."""

import base64
import itertools
import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import png_encode

from napari_iastaple.crowdsourcing.folder import JobFolder
from napari_iastaple.crowdsourcing.pages import render_page
from napari_iastaple.errors import InputError
from napari_iastaple.io.atomic import safe_name
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Box

MOST_BYTES = 20_000_000
"""Of a page, so that it can be mailed."""
_CLIPPED_PERCENT = 0.1
"""Of the darkest and of the brightest pixels, so that a hot one does not dim the rest."""
_RGB = ("#ff0000", "#00ff00", "#0000ff")
_COLOURS = ("#00ff00", "#ff00ff", "#00ffff", "#ffff00", "#ff0000", "#0000ff")

Content = dict[str, Any]


def write_pages(job: JobFolder, folder: Path, on_progress: Callable[[float], object]) -> None:
    """Write the job's latest round into `folder`."""
    tiles: dict[str, list[Content]] = defaultdict(list)
    for index, requests in job.latest.items():
        on_progress(index / len(job.ledgers))
        planes = _stretched(job.open_image(index).load(), job.setup.channel)
        channels = cache(partial(_channels, planes))
        for request in requests:
            partly = not request.core and not request.marks
            tiles[request.worker].append(
                {
                    "name": request.tile.name,
                    "image": job.setup.images[index].name,
                    **dict(zip(("x", "y", "width", "height"), request.box, strict=True)),
                    "core": request.core or request.box,
                    "channels": channels(request.box),
                    "done": [each.points.round(2).tolist() for each in request.shown],
                    "marks": request.marks,
                    "cells": request.cells if partly else None,
                    # The answers repeat each tile, and so tell `fuse` what was asked.
                    "target": job.setup.target,
                }
            )
    taken: set[str] = set()
    for worker in filter(tiles.__contains__, job.setup.people):
        about = {
            "job": job.token,
            "round": job.round_number,
            "worker": worker,
            "target": job.setup.target,
            "classes": job.setup.classes,
            "note": job.setup.note,
        }
        # No page has more parts than tiles.
        most = len(tiles[worker])
        frame = render_page(about | {"part": most, "parts": most, "tiles": []})
        parts = list(_in_parts(tiles[worker], MOST_BYTES - len(frame.encode())))
        for number, part in enumerate(parts, 1):
            page = render_page(about | {"part": number, "parts": len(parts), "tiles": part})
            stem = _page_name(worker) + f" (part {number})" * (number > 1)
            (folder / f"{_unused(stem, taken)}.html").write_bytes(page.encode())


def _page_name(worker: str) -> str:
    """Hindi and Thai write vowels as combining marks, without which two names can look alike."""
    marks = "".join(each for each in worker if unicodedata.category(each).startswith("M"))
    return safe_name(worker, keep=marks)


def _stretched(pixels: Array, channel: int | None) -> dict[int, Array]:
    """The channels as uint8. All tiles share one range, or an empty one would show loud noise."""
    planes = {}
    for index, plane in enumerate(np.moveaxis(np.atleast_3d(pixels), 2, 0)):
        if channel in (None, index):
            plane = np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)
            low, high = np.percentile(plane, (_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT))
            if low == high:
                low, high = plane.min(), plane.max()
            planes[index] = np.rint(255 * ((plane - low) / (high - low or 1)).clip(0, 1))
    return {index: plane.astype(np.uint8) for index, plane in planes.items()}


def _channels(planes: dict[int, Array], box: Box) -> list[Content]:
    x, y, width, height = box
    colours = {1: ("#ffffff",), 3: _RGB}.get(len(planes), _COLOURS)
    channels = []
    for (index, plane), colour in zip(planes.items(), itertools.cycle(colours)):
        data = png_encode(np.ascontiguousarray(plane[y : y + height, x : x + width]))
        picture = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        channels.append({"name": str(index), "colour": colour, "picture": picture})
    return channels


def _in_parts(tiles: Sequence[Content], room: int) -> Iterator[list[Content]]:
    part: list[Content] = []
    used = 0
    for tile in tiles:
        size = len(json.dumps(tile).replace("<", r"\u003c"))
        if size >= room:
            raise InputError(
                f"One tile of {tile['image']} would make a page of over {MOST_BYTES / 1e6:.0f} MB. "
                "Choose a smaller tile size, or one channel."
            )
        if used + size >= room:
            yield part
            part, used = [], 0
        part.append(tile)
        used += size
    yield part


def _unused(stem: str, taken: set[str]) -> str:
    """Two workers' names may be alike once they are safe for a file."""
    names = itertools.chain([stem], (f"{stem} ({number})" for number in itertools.count(2)))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
