"""The files of one round, ready for Label Studio, Zooniverse and Mechanical Turk."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from napari_iastaple.arrays import Array
from napari_iastaple.crowdsourcing.cost import describe_cost
from napari_iastaple.crowdsourcing.examples import make_examples
from napari_iastaple.crowdsourcing.folder import JobFolder
from napari_iastaple.crowdsourcing.pictures import draw_tile
from napari_iastaple.io.data_url import data_url
from napari_iastaple.io.tables import write_table
from napari_iastaple.io.tiles import write_tiles

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html", "xml"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_handout(
    job: JobFolder, gray: Array, folder: Path, on_progress: Callable[[float], object]
) -> None:
    """Write the job's latest round into `folder`."""
    ledger, url = job.ledger, job.setup.url
    requests = ledger.rounds[-1].requests
    for name in ("tiles", "label-studio", "zooniverse", "mturk"):
        (folder / name).mkdir()
    rows, studio = [], []
    for done, request in enumerate(requests):
        on_progress(done / len(requests))
        name, picture = request.tile.name, draw_tile(gray, request, ledger.rules)
        picture.save(folder / "tiles" / name, compress_level=3)
        rows.append((name, request.wording, *picture.size))
        # With the picture inside its task, Label Studio needs no file server.
        source = url + name if url else data_url(picture)
        studio.append({"data": {"image": source, "tile": name, "request": request.wording}})
    write_tiles([request.tile for request in requests], folder / "tiles.csv")
    (folder / "label-studio" / "tasks.json").write_text(json.dumps(studio, indent=1), "utf-8")
    # Zooniverse wants its manifest beside the images, and hides the columns that start with #.
    subjects = pd.DataFrame(rows, columns=["filename", "request", "#width", "#height"])
    write_table(subjects, folder / "tiles" / "manifest.csv")
    hits = pd.DataFrame({"image_url": url + subjects["filename"], "request": subjects["request"]})
    write_table(hits, folder / "mturk" / "input.csv")

    marked = bool(requests[0].marks)
    examples = make_examples(marked=marked, dark=job.setup.dark)
    for example in examples:
        example.picture.save(folder / "zooniverse" / example.file_name)
    facts: dict[str, Any] = {
        "number": ledger.rounds[-1].number,
        "tasks": len(requests),
        "cells": ledger.rules.cells_per_task,
        "price": ledger.rules.price,
        "marked": marked,
        "lines": "dark" if job.setup.dark else "bright",
        "examples": examples,
        "url": url,
        "cost": describe_cost(ledger),
    }
    for name in _TEMPLATES.list_templates(filter_func=lambda name: not name.startswith("_")):
        (folder / name).write_text(_TEMPLATES.get_template(name).render(facts), "utf-8")
