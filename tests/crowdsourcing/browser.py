"""Simulated workers who get nothing but their page, and save answers as the page does."""

import json
import re

import numpy as np
import shapely


def content_of(page):
    found = re.search(r'<script id="content"[^>]*>(.*?)</script>', page.read_text("utf-8"), re.S)
    return json.loads(found[1])


def asked_for(tile, shapes):
    """The part that shows of each (class, shape) that the tile asks for."""
    x, y, width, height = tile["core"]
    wanted = shapely.box(x, y, x + width, y + height)
    if tile["marks"]:
        wanted = shapely.multipoints(tile["marks"])
    box = shapely.box(tile["x"], tile["y"], tile["x"] + tile["width"], tile["y"] + tile["height"])
    return [
        (name, part)
        for name, shape in shapes
        for part in shapely.get_parts(shape & box if shape.intersects(wanted) else None)
        if part.area > 1 and part.intersects(wanted)
    ][: tile["cells"]]


def answers_to(page, shapes, saved="2026-01-01T10:00:00.000Z"):
    """Every tile finished without a slip, at 4 s an outline."""
    content, tiles = content_of(page), []
    for tile in content["tiles"]:
        outlines = [
            {"class": name, "points": np.round(part.exterior.coords[:-1], 2).tolist()}
            for name, part in asked_for(tile, shapes)
        ]
        del tile["channels"]
        done = {"state": "finished", "changed": saved, "seconds": 4 * len(outlines)}
        tiles.append(tile | done | {"outlines": outlines})
    about = {name: content[name] for name in ("job", "round", "worker", "part")}
    return {"format": "iastaple-answers", "version": 1, **about, "saved": saved, "tiles": tiles}


def save(answers, folder, name=None):
    folder.mkdir(exist_ok=True)
    name = name or f"{answers['worker']}-{answers['round']}-{answers['part']}"
    (folder / f"{name}.answers.json").write_text(json.dumps(answers))
    return folder / f"{name}.answers.json"
