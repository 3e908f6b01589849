"""The files of one round, with instructions, for Label Studio and Zooniverse."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from PIL import Image, ImageDraw
from scipy import ndimage as ndi

from napari_iastaple.crowdsourcing.folder import JobFolder
from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.pictures import as_png, draw_rings, draw_tile, gray_image
from napari_iastaple.crowdsourcing.rules import rules_for
from napari_iastaple.crowdsourcing.status import describe_cost
from napari_iastaple.io.annotations.tiles import write_tiles
from napari_iastaple.io.images.formats import data_url
from napari_iastaple.io.tables import write_table
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Outline, Tile
from napari_iastaple.runtime.parallel import each

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html", "xml"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TILES_A_REPORT = 32


def write_handout(job: JobFolder, folder: Path, on_progress: Callable[[float], object]) -> None:
    """Write the job's latest round into `folder`."""
    rules, url, requests = job.rules, job.setup.url, job.requests
    for name in ("tiles", "label-studio", "zooniverse"):
        (folder / name).mkdir()

    def write_tile(
        gray: Array, request: Request
    ) -> tuple[tuple[str, str, int, int], dict[str, Any]]:
        name, picture = request.tile.name, draw_tile(gray, request, rules)
        (folder / "tiles" / name).write_bytes(as_png(picture))
        # With the picture inside its task, Label Studio needs no file server.
        source = url + name if url else data_url(picture)
        task = {"data": {"image": source, "tile": name, "request": request.wording}}
        return (name, request.wording, *picture.size), task

    written: list[tuple[tuple[str, str, int, int], dict[str, Any]]] = []
    for index, own in job.latest.items():
        gray = gray_image(job.open_image(index).load(), job.setup.channel)
        for done in range(0, len(own), _TILES_A_REPORT):
            on_progress(len(written) / len(requests))
            written += each(partial(write_tile, gray), own[done : done + _TILES_A_REPORT])
    rows, studio = zip(*written, strict=True)
    write_tiles([request.tile for request in requests], folder / "tiles.csv")
    with (folder / "label-studio" / "tasks.json").open("w", encoding="utf-8") as file:
        json.dump(studio, file, indent=1)
    # Zooniverse wants its manifest beside the images, and hides the columns that start with #.
    subjects = pd.DataFrame(rows, columns=["filename", "request", "#width", "#height"])
    write_table(subjects, folder / "tiles" / "manifest.csv")

    marked = bool(requests[0].marks)
    examples = _make_examples(marked=marked, dark=job.setup.dark)
    for example in examples:
        example.picture.save(folder / "zooniverse" / example.file_name)
    facts: dict[str, Any] = {
        "number": job.round_number,
        "tasks": len(requests),
        "cells": rules.cells_per_task,
        "marked": marked,
        "lines": "dark" if job.setup.dark else "bright",
        "examples": examples,
        "url": url,
        "cost": describe_cost(job),
    }
    for name in _TEMPLATES.list_templates(filter_func=lambda name: not name.startswith("_")):
        (folder / name).write_text(_TEMPLATES.get_template(name).render(facts), "utf-8")


_CELL_WIDTH = 38
_TILE = Tile("example", 110, 110, 170, 170)
_RIGHT, _WRONG = "#f0e442", "#ff5a36"


@dataclass(frozen=True, eq=False)
class _Example:
    """A captioned picture for the workers' instructions."""

    name: str
    right: bool
    caption: str
    picture: Image.Image

    @property
    def file_name(self) -> str:
        return f"{'right' if self.right else 'wrong'}-{self.name}.png"

    @property
    def url(self) -> str:
        return data_url(self.picture, quality=75)


@cache
def _make_examples(*, marked: bool, dark: bool) -> tuple[_Example, ...]:
    """One synthetic patch, outlined well and then with each of the usual mistakes."""
    every, pixels = _example_tissue(dark)
    corner = np.array([_TILE.x, _TILE.y])
    frame = shapely.box(*corner + 1, *corner + _TILE.width - 2)
    whole = [shape for shape in every if frame.contains(shape)]
    # The pair with the longest wall between them, and the cell that the edge cuts most evenly.
    first, second = max(combinations(whole, 2), key=lambda two: (two[0].buffer(2) & two[1]).area)
    others = [shape for shape in whole if shape not in (first, second)]
    cut = frame & max(every, key=lambda shape: min((shape & frame).area, (shape - frame).area))

    def ring(shape: shapely.Polygon) -> Array:
        return shapely.get_coordinates(shapely.simplify(shape, 1.5))[:-1]

    def example(
        name: str, caption: str, *shapes: shapely.Polygon, asked: Request | None = None
    ) -> _Example:
        # A tile of the largest size is not enlarged.
        picture = draw_tile(
            pixels, asked or Request(_TILE, 1), rules_for(_CELL_WIDTH, tile_size=4096)
        ).convert("RGB")
        draw_rings(picture, (ring(shape) - corner for shape in shapes), _RIGHT if asked else _WRONG)
        return _Example(name, asked is not None, caption, picture)

    if marked:
        dots = tuple(shape.centroid.coords[0] for shape in (first, second))
        which = (
            "Outline the cells with an orange dot, and no others.",
            Request(_TILE, 2, marks=dots),
        )
    else:
        shown = tuple(Outline(ring(shape)) for shape in others)
        which = "Blue cells are done. Outline others.", Request(_TILE, 2, shown)
    return (
        example(
            "middle",
            "One outline for each cell, along the middle of its lines.",
            first,
            second,
            asked=Request(_TILE, 2),
        ),
        example("which", which[0], first, second, asked=which[1]),
        example("merged", "Two cells in one outline.", first | second),
        example(
            "inside", "The outline lies inside the lines.", first.buffer(-6), second.buffer(-6)
        ),
        example("cut", "The edge of the picture cuts this cell.", cut),
    )


def _example_tissue(dark: bool) -> tuple[list[shapely.Polygon], Array]:
    """A Voronoi diagram around the example tile, and a noisy image of its walls."""
    rng, side = np.random.default_rng(3), 2 * _TILE.x + _TILE.width
    rows, columns = np.indices((12, 11)).reshape(2, -1)
    seeds = np.column_stack([columns + rows % 2 / 2, 0.87 * rows])
    seeds = (seeds + rng.normal(0, 0.16, seeds.shape)) * _CELL_WIDTH
    cells = list(shapely.voronoi_polygons(shapely.multipoints(seeds)).geoms)
    walls = Image.new("F", (side, side))
    for cell in cells:
        ring = shapely.get_coordinates(cell).ravel().tolist()
        ImageDraw.Draw(walls).line(ring, rng.uniform(0.7, 1), 3)
    light = ndi.gaussian_filter(np.asarray(walls), 1.6) + rng.normal(0, 0.04, (side, side))
    return cells, -light if dark else light
