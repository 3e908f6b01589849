"""The verdicts in the table of tasks."""

import json

import numpy as np
import pandas as pd
import pytest

import napari_iastaple as ia

CORNERS = [(x, y) for x in range(4, 200, 40) for y in range(4, 120, 40)]


def answer(shift, count=15):
    square = (0, 0), (14, 0), (14, 14), (0, 14)
    # Without a tremble, the workers would be flagged for copying.
    tremble = np.random.default_rng(round(10 * shift)).uniform(-1.5, 1.5, (count, 4, 2))
    rings = np.array(CORNERS[:count])[:, None] + square + tremble + shift
    return json.dumps([{"vertices": [{"x": x, "y": y} for x, y in ring]} for ring in rings])


def verdicts(tmp_path, honest, suspect):
    answers = [(f"W{n}", answer(n / 10)) for n in range(honest)] * 2 + [("S", a) for a in suspect]
    batch = pd.DataFrame(answers, columns=["WorkerId", "Answer.polygons"])
    batch = batch.assign(HITId="H" + batch.index.astype(str), AssignmentId=batch.index + 100)
    batch.assign(**{"Input.image_url": "wing.png"}).to_csv(tmp_path / "batch.csv", index=False)
    images = {"wing.png": np.random.default_rng(0).random((120, 200))}
    project = ia.Project(images, tmp_path / "batch.csv", method="vote", target="objects")
    project.fuse(progress=False)
    project.export(tmp_path / "out", "workers")
    table = pd.read_csv(tmp_path / "out/tasks.csv", keep_default_na=False)
    assert ((table.Approve == "x") != (table.Reject != "")).all()
    assert sorted(zip(table.HITId, table.AssignmentId, strict=True)) == sorted(
        zip(batch.HITId, batch.AssignmentId, strict=True)
    )
    return table


def test_only_the_poor_tasks_of_a_poor_worker_are_rejected(tmp_path):
    table = verdicts(tmp_path, 4, [answer(18), answer(19), answer(20), answer(0.7)])
    rejected = table[table.Reject != ""]
    assert sorted(rejected.AssignmentId) == [108, 109, 110]
    assert rejected.Reject.str.startswith("0% of your outlines").all()


@pytest.mark.parametrize(
    ("honest", "suspect"),
    [(4, [answer(18)]), (4, [answer(18, 5), answer(19, 5)]), (1, [answer(18), answer(19)])],
    ids=["one task", "few outlines", "one colleague"],
)
def test_thin_evidence_rejects_nothing(tmp_path, honest, suspect):
    assert (verdicts(tmp_path, honest, suspect).Approve == "x").all()
