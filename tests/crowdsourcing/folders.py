"""Simulated workers who get nothing but a round's files, and answer as each platform exports."""

import csv
import json
from functools import cache

import numpy as np
from PIL import Image

from napari_iastaple.crowdsourcing.folder import open_folder
from napari_iastaple.simulate.tissue import ReferenceCells, make_tissue
from napari_iastaple.simulate.workers import answer, hire_workers


@cache
def tissue():
    return make_tissue((130, 170), 16, seed=1)


def drawings(job):
    """For each waiting tile's name: a worker, polygons in the picture's pixels, and its size."""
    folder, truth = open_folder(job), ReferenceCells(tissue().reference)
    number, workers = len(folder.ledgers[0].rounds), hire_workers(5, cheats=0, sloppy=0)
    rng, found = np.random.default_rng(number), {}
    for index, request in enumerate(folder.ledgers[0].waiting):
        tile = request.tile
        with Image.open(folder.round_path(number) / "tiles" / tile.name) as picture:
            size = picture.size
        task = answer(workers[(index + number) % 5], request, truth, rng)
        rings = [(o.points - (tile.x, tile.y)) * size[0] / tile.width for o in task.outlines]
        found[tile.name] = task.worker, rings, size
    return found


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _write(rows, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def _vertices(ring):
    return [{"x": x, "y": y} for x, y in ring.tolist()]


def mturk(round_path, drawn, path):
    rows = []
    for subject in _rows(round_path / "tiles" / "manifest.csv"):
        name = subject["filename"]
        worker, rings, (width, height) = drawn[name]
        polygons = [{"label": "cell", "vertices": _vertices(ring)} for ring in rings]
        rows.append(
            {"HITId": f"H{name}", "AssignmentId": f"A{name}", "WorkerId": worker}
            | {"AssignmentStatus": "Submitted"}
            | {
                "Input.image_url": f"https://example.org/{name}",
                "Input.request": subject["request"],
            }
            | {
                "Answer.annotatedResult.inputImageProperties.height": height,
                "Answer.annotatedResult.inputImageProperties.width": width,
                "Answer.annotatedResult.polygons": json.dumps(polygons),
            }
        )
    return _write(rows, path.with_suffix(".csv"))


def zooniverse(round_path, drawn, path):
    rows = []
    for number, subject in enumerate(_rows(round_path / "tiles" / "manifest.csv")):
        worker, rings, _ = drawn[subject["filename"]]
        marks = [{"tool": 0, "frame": 0, "closed": True, "points": _vertices(r)} for r in rings]
        rows.append(
            {
                "classification_id": number,
                "user_name": worker,
                "workflow_id": 1,
                "workflow_version": "1.1",
                "metadata": json.dumps({"subject_dimensions": [None]}),
                "annotations": json.dumps([{"task": "T0", "value": marks}]),
                "subject_data": json.dumps({number: {"retired": None, **subject}}),
                "subject_ids": number,
            }
        )
    return _write(rows, path.with_suffix(".csv"))


def studio_result(rings, size):
    return [
        {
            "type": "polygon",
            "from_name": "outline",
            "to_name": "image",
            "original_width": size[0],
            "original_height": size[1],
            "value": {"points": (100 * ring / size).tolist(), "closed": True},
        }
        for ring in rings
    ]


def label_studio(round_path, drawn, path):
    tasks = json.loads((round_path / "label-studio" / "tasks.json").read_text())
    for number, task in enumerate(tasks):
        worker, rings, size = drawn[task["data"]["tile"]]
        done = {"id": number, "completed_by": int(worker[1:]), "result": studio_result(rings, size)}
        task.update(id=number, annotations=[done])
    path.with_suffix(".json").write_text(json.dumps(tasks))
    return path.with_suffix(".json")
