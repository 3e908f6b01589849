import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner

from napari_iastaple import read_crowd
from napari_iastaple.cli.main import main
from napari_iastaple.crowdsourcing import handout
from napari_iastaple.crowdsourcing.folder import open_folder, pixel_hash
from napari_iastaple.crowdsourcing.steps import Feedback, add_answers, next_round, start_job
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Outline, Task
from napari_iastaple.model.job import ArrayImage
from napari_iastaple.project.project import Project
from napari_iastaple.simulate.job import simulate_crowd
from tests.crowdsourcing import folders as scenes


def tasks(*arguments, fails=False):
    result = CliRunner().invoke(main, ["tasks", *map(str, arguments)], catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output


@pytest.fixture
def image(tmp_path):
    tifffile.imwrite(tmp_path / "Flügel <1>.tif", scenes.tissue().image)
    return tmp_path / "Flügel <1>.tif"


@pytest.fixture
def job(image, tmp_path):
    tasks("start", image, "--out", tmp_path / "job", "--passes", 2, "--cell-width", 16)
    return tmp_path / "job"


def export(job, platform=scenes.mturk, drawn=None):
    latest = sorted(job.glob("round-*"))[-1]
    return platform(latest, drawn or scenes.drawings(job), job.parent / latest.name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("platform", [scenes.mturk, scenes.zooniverse, scenes.label_studio])
def test_answers_come_back_in_place_and_count_once(job, platform):
    drawn, tiles = scenes.drawings(job), pd.read_csv(job / "round-01/tiles.csv", index_col="tile")
    empty = tiles.index[0]
    drawn[empty] = (drawn[empty][0], [], drawn[empty][2])
    batch = export(job, platform, drawn)
    assert "4 of 4 tasks answered" in tasks("import", job, batch)
    for crowd in (read_crowd(job / "crowd.csv"), read_crowd(batch, tiles=job / "tiles.csv")):
        assert len(crowd.tasks) == 3
        for task in crowd.tasks:
            (_, rings, size), tile = drawn[task.tile.name], tiles.loc[task.tile.name]
            wanted = np.vstack(rings) * tile.width / size[0] + (tile.x, tile.y)
            assert np.vstack([o.points for o in task.outlines]) == pytest.approx(wanted, abs=0.01)
    before = contents(job)
    assert "New answers: 0" in tasks("import", job, batch, batch)
    assert contents(job) == before


def test_an_export_that_gives_no_size_is_scaled_too(job, tmp_path):
    tile = open_folder(job).ledgers[0].requests[-1].tile
    ring = [[70, 70], [140, 70], [140, 210], [70, 70]]
    (tmp_path / "ann").mkdir()
    file = tmp_path / "ann" / tile.name.replace(".png", ".geojson")
    file.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    tasks("import", job, tmp_path / "ann")
    points = open_folder(job).ledgers[0].answers[0].outlines[0].points
    assert (points - (tile.x, tile.y)).tolist() == [[10, 10], [20, 10], [20, 30]]


def test_a_job_runs_to_its_end_though_its_folder_moves(job, image):
    image.unlink()
    for day in range(12):
        job = job.rename(job.with_name(f"day-{day}"))
        if "All 2 passes are done" in tasks("next", job, export(job)):
            break
    assert "pass 2 of 2" in tasks("status", job)
    assert "All 2 passes are done" in tasks("next", job)
    fused = CliRunner().invoke(
        main, ["fuse", str(job / "image.tif"), str(job / "crowd.csv"), "--out", str(job / "out")]
    )
    assert fused.exit_code == 0, fused.output
    found = len(pd.read_csv(job / "out" / "cells.csv"))
    assert found == pytest.approx(scenes.tissue().reference.max(), rel=0.2)
    assert "Wrote" in tasks("next", job, "--passes", 3)


def test_the_next_round_waits_for_the_answers(job):
    assert "lacks 4 of 4 answers" in tasks("next", job, fails=True)
    late = export(job)
    tasks("next", job, "--skip-unanswered")
    assert "New answers: 4" in tasks("import", job, late)


def test_an_excluded_workers_outlines_are_not_shown(job):
    tasks("import", job, export(job))
    assert "no worker called nobody" in tasks("next", job, "--exclude", "nobody", fails=True)
    first = open_folder(job).ledgers[0].answers[0]
    tasks("next", job, "--exclude", first.worker)
    again = open_folder(job).ledgers[0].rounds[1].requests[0]
    assert (again.box[:2], again.shown) == ((first.tile.x, first.tile.y), ())


def test_the_files_of_a_round_agree_with_each_other(job):
    folder = job / "round-01"
    names = sorted(path.name for path in (folder / "tiles").glob("*.png"))
    assert all(re.fullmatch(r"[a-z0-9-]+\.png", name) for name in names)
    assert list(pd.read_csv(folder / "tiles/manifest.csv")["filename"]) == names
    assert not re.search("turk", (folder / "README.txt").read_text("utf-8"), re.IGNORECASE)
    config = ElementTree.parse(folder / "label-studio/config.xml")
    used = {tag.get("value")[1:] for tag in config.iter() if tag.get("value", "").startswith("$")}
    assert used <= set(json.loads((folder / "label-studio/tasks.json").read_text())[0]["data"])
    pictures = re.findall(r"\]\((.+)\)", (folder / "zooniverse/tutorial.md").read_text())
    assert sorted(pictures) == sorted(path.name for path in folder.glob("zooniverse/*.png"))
    assert "This round: 4 tasks, 2.40." in (folder / "cost.txt").read_text("utf-8")


def test_a_web_address_goes_before_each_tile(image, tmp_path):
    tasks("start", image, "--out", tmp_path / "job", "--url", "https://example.org/wing")
    first = json.loads((tmp_path / "job/round-01/label-studio/tasks.json").read_text())[0]
    assert first["data"]["image"].startswith("https://example.org/wing/flgel1-")


def test_the_doubt_mode_starts_from_earlier_outlines(image, tmp_path):
    crowd = simulate_crowd(scenes.tissue().reference, passes=1)
    crowd = crowd.by([crowd.tasks[0].worker])
    write_crowd(crowd, tmp_path / "old.csv")
    tasks("start", image, tmp_path / "old.csv", "--out", tmp_path / "job", "--mode", "doubt")
    ledger = open_folder(tmp_path / "job").ledgers[0]
    assert all(request.marks for request in ledger.requests)
    assert ledger.crowd.workers == crowd.workers
    assert "orange dot" in (tmp_path / "job/round-01/instructions.html").read_text()


@pytest.mark.parametrize("channels", [2, 3, 5])
def test_the_folder_keeps_the_image_as_it_was(tmp_path, channels):
    pixels = np.dstack([scenes.tissue().image // (1 + i) for i in range(channels)])
    start_job([ArrayImage("wing", pixels, (0.5, 0.25))], tmp_path, channel=1, cell_width=30)
    kept = open_folder(tmp_path).open_image()
    assert np.array_equal(kept.load(), pixels)
    assert kept.spacing == pytest.approx((0.5, 0.25))


def test_any_name_can_submit_and_nobody_overwrites_another(job):
    tile = open_folder(job).ledgers[0].requests[0].tile
    names = ["../=1+1", "007", "Zoë", "zoë"]
    for index, name in enumerate(names):
        outline = Outline(np.array([[0, 0], [9, 0], [9, 9.0]]) + 10 * index)
        add_answers(job, [Task(name, "", (outline,), tile)])
    assert read_crowd(job / "crowd.csv").workers == tuple(sorted(names))


def test_colleagues_who_answer_at_once_are_all_in_the_table(job):
    tile = open_folder(job).ledgers[0].requests[0].tile
    corners = np.array([[20.0, 20], [40, 20], [40, 40]]) + np.array([tile.x, tile.y])
    answers = [
        [Task(name, "", (Outline(corners + 3 * at),), tile)] for at, name in enumerate("abcdef")
    ]
    with ThreadPoolExecutor(len(answers)) as colleagues:
        list(colleagues.map(add_answers, [job] * len(answers), answers))
    assert read_crowd(job / "crowd.csv").workers == tuple("abcdef")


def test_another_jobs_batch_is_refused(job, image, tmp_path):
    tasks("start", image, "--out", tmp_path / "other")
    before = contents(tmp_path / "other")
    assert "round-01.csv" in tasks("import", tmp_path / "other", export(job), fails=True)
    assert contents(tmp_path / "other") == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--channel", 2], "no channel 2"),
        (["--url", "www"], "https://"),
        (["--frame", 3], "--frame"),
    ],
)
def test_a_failed_start_leaves_nothing(image, tmp_path, options, cause):
    assert cause in tasks("start", image, "--out", tmp_path / "job", *options, fails=True)
    assert list(tmp_path.iterdir()) == [image]


def test_a_job_is_never_overwritten(job, image):
    assert "already exists" in tasks("start", image, "--out", job, fails=True)


def test_a_full_disk_leaves_no_half_round(job, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    tasks("import", job, export(job))
    before = contents(job)
    monkeypatch.setattr(handout, "write_table", full)
    assert "No space left" in tasks("next", job, fails=True)
    assert contents(job) == before


def test_damage_is_named(job):
    tasks("next", job, export(job))
    answer = next((job / "answers").iterdir())
    answer.write_text("{")
    assert f"{answer.name} is damaged" in tasks("status", job, fails=True)
    shutil.rmtree(job / "round-01")
    assert "round.json is missing" in tasks("status", job, fails=True)
    (job / "job.json").write_text('{"version": 4}')
    assert "newer version" in tasks("status", job, fails=True)
    assert "no job.json" in tasks("status", job.parent, fails=True)


def test_a_task_that_is_excluded_on_the_jobs_image_is_not_shown(job):
    tasks("import", job, export(job))
    ledger = open_folder(job).ledgers[0]
    first, project = ledger.answers[0], Project([ArrayImage("wing", scenes.tissue().image)])
    project.set_crowd(ledger.crowd)
    project.exclude_task(*first.key)
    requests = (
        next_round(job, feedback=lambda at: Feedback.of(project.job, at))[0]
        .ledgers[0]
        .rounds[1]
        .requests
    )
    assert (requests[0].box[:2], requests[0].shown) == ((first.tile.x, first.tile.y), ())
    assert any(request.shown for request in requests)


def test_a_painted_answer_is_kept_as_polygons_and_shown_in_the_next_round(job):
    tile = open_folder(job).ledgers[0].requests[0].tile
    runs = np.array([[row, 20, 35] for row in range(30, 42)], np.int32)
    add_answers(job, [Task("painter", "", (Outline(runs=runs),), tile)])
    tasks("next", job, "--skip-unanswered")
    (shown,) = open_folder(job).ledgers[0].rounds[1].requests[0].shown
    assert sorted(shown.points.tolist()) == [[20, 30], [20, 42], [35, 30], [35, 42]]


def test_an_earlier_mask_of_membranes_gives_one_polygon_for_each_cell(tmp_path):
    membranes = np.zeros(scenes.tissue().image.shape, np.uint8)
    membranes[20:62:20, 20:81] = membranes[20:61, 20:82:20] = 255
    tifffile.imwrite(tmp_path / "ann.tif", membranes)
    image = ArrayImage("wing", scenes.tissue().image)
    start_job([image], tmp_path / "job", earlier=[read_crowd(tmp_path / "ann.tif")], cell_width=16)
    (task,) = open_folder(tmp_path / "job").ledgers[0].earlier
    assert [np.ptp(outline.points, axis=0).tolist() for outline in task.outlines] == [
        pytest.approx([20, 20], abs=1)
    ] * 6


def test_a_folder_of_the_first_release_opens_whole_and_goes_on(tmp_path):
    """Commit 81c1a9d wrote it for a simulated crowd. Its rounds lack the platforms' files."""
    job = tmp_path / "job"
    shutil.unpack_archive(Path(__file__).with_name("job-81c1a9d.zip"), job)
    opened, before = open_folder(job), read_crowd(job / "crowd.csv")
    ledger, image = opened.ledgers[0], opened.open_image()
    assert (opened.setup.images[0].name, opened.setup.url) == (
        "wing.tif",
        "https://example.org/wing/",
    )
    assert pixel_hash(image.load()) == opened.setup.images[0].fingerprint
    assert image.spacing == pytest.approx((0.25, 0.25))
    assert (ledger.rules.tile_size, ledger.rules.passes, ledger.rules.price) == (80, 2, 0.4)
    assert ledger.tissue.sum() == 80 * 94
    assert [[len(r.shown) for r in each.requests] for each in ledger.rounds] == [[0, 0], [4, 4]]
    assert [(task.worker, len(task.outlines)) for task in ledger.earlier] == [("before", 3)]
    assert [task.worker for task in ledger.answers] == ["w001", "w002", "w003"]
    in_table = {task.key: task for task in before.tasks}
    for task in ledger.crowd.tasks:
        for kept, listed in zip(task.outlines, in_table[task.key].outlines, strict=True):
            assert kept.points == pytest.approx(listed.points, abs=0.01)

    (waiting,) = ledger.waiting
    triangle = Outline(np.array([[60, 20], [75, 20], [70, 35.0]]))
    add_answers(job, [Task("later", "", (triangle,), waiting.tile)])
    assert "round-03" in tasks("next", job)
    after = read_crowd(job / "crowd.csv")
    assert (before.polygon_count, after.polygon_count) == (15, 16)
    assert [len(each.shown) for each in open_folder(job).ledgers[0].rounds[2].requests] == [8, 5]
