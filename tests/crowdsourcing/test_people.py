"""Jobs for workers who are known by name, from the images to the consensus."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile

import napari_iastaple as ia
from napari_iastaple.crowdsourcing import worker_pages
from napari_iastaple.crowdsourcing.folder import open_folder
from tests.crowdsourcing import browser, folders
from tests.crowdsourcing.test_job_folder import contents, tasks
from tests.jobs.scenes import iastaple

# Seams run along x = 50 and y = 50, and tiles end 10 px beyond them.
TILES = ("--cell-width", 10, "--tile-size", 60, "--overlap", 20)
BOXES = {
    "within a core": (8, 8, 20, 20),
    "on a seam": (44, 10, 56, 22),
    "on four tiles": (43, 44, 57, 56),
    "whole on no tile": (25, 70, 78, 80),
    "at the image's edge": (88, 30, 100, 42),
}
SHAPES = [("", shapely.box(*box)) for box in BOXES.values()]
LATER = "2026-01-02T10:00:00.000Z"


def labels():
    drawn = np.zeros((100, 100), np.int32)
    for label, (left, top, right, bottom) in enumerate(BOXES.values(), 1):
        drawn[top:bottom, left:right] = label
    return drawn


def assert_same_objects(found):
    pairs = np.unique(np.c_[labels().ravel(), found.ravel()], axis=0)
    assert len(pairs) == len(np.unique(found)) == len(BOXES) + 1
    assert np.array_equal(found > 0, labels() > 0)


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images").mkdir()
    for seed, name in enumerate(["a.tif", "b, day 2.tif"]):
        noise = np.random.default_rng(seed).normal(60, 10, (100, 100))
        tifffile.imwrite(tmp_path / "images" / name, (noise + 90 * (labels() > 0)).astype("u1"))
    return tmp_path / "images"


def start(images, people="ann,bob,cy", *options):
    job = images.parent / "job"
    tasks(
        "start", images, "--people", people, "--out", job, "--target", "objects", *TILES, *options
    )
    return job


def answer_all(job, shapes=SHAPES, number=1):
    for page in (job / f"round-{number:02}").glob("*.html"):
        browser.save(browser.answers_to(page, shapes), job.parent / "back")
    return job.parent / "back"


def places(page):
    return [(tile["image"], *tile["core"]) for tile in browser.content_of(page)["tiles"]]


def test_names_that_differ_only_in_combining_marks_keep_their_own_pages(images):
    pages = start(images, "राम,रीम").glob("round-01/*.html")
    whose = {page.stem: browser.content_of(page)["worker"] for page in pages}
    assert whose == {"राम": "राम", "रीम": "रीम"}


def test_work_is_shared_evenly_and_nobody_gets_a_place_twice(images):
    job = start(images, "a,b,c,d,e", "--passes", 2)
    given = [places(page) for page in job.glob("round-01/*.html")]
    assert sorted(map(len, given)) == [3, 3, 3, 3, 4]
    assert all(len(set(own)) == len(own) for own in given)
    assert Counter(place for own in given for place in own) == {
        (name, x, y, 50, 50): 2
        for name in ("a.tif", "b, day 2.tif")
        for x in (0, 50)
        for y in (0, 50)
    }


def test_several_files_are_images_and_no_price_is_named(images, tmp_path):
    said = tasks("start", *images.iterdir(), "--people", "ann", "--out", tmp_path / "job", *TILES)
    # Each core of 50 px and the cells that reach in make 6 x 6 cells, at 10 s each.
    assert "ann: 8 tiles, about 48 minutes" in said
    assert "pays" not in said


def test_names_stay_text_and_pages_hold_no_paths(images):
    names, note = ["../x", "..?x", "CON", "Zoë"], "</script><b>"
    job = start(images, ",".join(names), "--note", note, "--classes", "<i>,b")
    found = [browser.content_of(page) for page in job.glob("round-01/*.html")]
    assert sorted(each["worker"] for each in found) == sorted(names)
    assert (found[0]["note"], found[0]["classes"]) == (note, ["<i>", "b"])
    assert images.parent.name not in json.dumps(found)


def test_a_large_page_comes_in_parts(images, monkeypatch):
    empty = len(worker_pages.render_page({}).encode())
    monkeypatch.setattr(worker_pages, "MOST_BYTES", empty + 12_000)
    pages = list(start(images, "ann").glob("round-01/*.html"))
    assert {"ann.html", "ann (part 2).html"} < {page.name for page in pages}
    assert max(page.stat().st_size for page in pages) < empty + 12_000
    assert len({place for page in pages for place in places(page)}) == 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--people", "ann,Ann"], "Two workers"),
        (["--people", "ann", "--passes", 2], "you named 1"),
        (["--people", "ann", "--target", "classes"], "--classes"),
        (["--target", "objects"], "--people"),
    ],
)
def test_a_job_that_cannot_be_done_is_refused(images, tmp_path, options, cause):
    assert cause in tasks("start", images, "--out", tmp_path / "job", *options, fails=True)
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize(("people", "passes"), [("a", 1), ("a,b,c,d", 1), ("a,b,c,d,e", 3)])
def test_objects_on_seams_come_back_whole(images, people, passes):
    back = answer_all(start(images, people, "--passes", passes))
    assert_same_objects(ia.fuse(images / "a.tif", back, target="objects").cells)


def test_an_invention_on_a_seam_is_outvoted_though_it_is_drawn_twice(images):
    job = start(images)
    back = answer_all(job)
    invented = [*SHAPES, ("", shapely.box(10, 44, 22, 56))]
    browser.save(browser.answers_to(job / "round-01/ann.html", invented), back)
    assert_same_objects(ia.fuse(images / "a.tif", back, target="objects").cells)


def test_empty_tiles_outvote_too(images):
    job = start(images)
    back = answer_all(job, [])
    browser.save(browser.answers_to(job / "round-01/ann.html", SHAPES), back)
    tasks("import", job, back)
    for crowd in (back, job / "crowd.csv"):
        assert not ia.fuse(images / "a.tif", crowd, target="objects").cells.any()


def test_an_image_that_all_found_empty_stays_empty_and_holds_nothing_up(images, tmp_path):
    job = start(images, "ann,bob")
    for page in job.glob("round-01/*.html"):
        answers = browser.answers_to(page, SHAPES)
        for tile in answers["tiles"][:4]:
            tile["outlines"] = []
        browser.save(answers, tmp_path / "back")
    tasks("next", job, tmp_path / "back", "--mode", "doubt")
    iastaple("fuse", images, job / "crowd.csv", "--target", "objects", "--out", tmp_path / "out")
    assert [len(pd.read_csv(f)) for f in sorted(tmp_path.glob("out/*/cells.csv"))] == [0, 5]


def test_an_invention_is_outvoted_though_one_worker_on_each_side_of_a_seam_makes_it(images):
    job = start(images, "a,b,c,d,e,f,g,h,i,j,k,l", "--frame", 0)
    back, invented = answer_all(job), [*SHAPES, ("", shapely.box(10, 44, 22, 56))]
    for page in {places(each)[0]: each for each in job.glob("round-01/*.html")}.values():
        browser.save(browser.answers_to(page, invented), back)
    assert_same_objects(ia.fuse(images / "a.tif", back, target="objects").cells)


def test_classes_come_back(images):
    job = start(images, "ann,bob", "--target", "classes", "--classes", "axon,myelin")
    shapes = [("axon", SHAPES[2][1]), ("myelin", SHAPES[3][1])]
    result = ia.fuse(images / "a.tif", answer_all(job, shapes), target="classes")
    assert result.class_image.names == ("axon", "myelin")
    assert np.array_equal(result.class_image.values, (labels() == 3) + 2 * (labels() == 4))


@pytest.mark.parametrize(
    ("pictures", "crowd"), [("images", "job/crowd.csv"), ("job/images", "back")]
)
def test_the_command_fuses_either_copy_and_times_the_workers(images, tmp_path, pictures, crowd):
    job = start(images)
    assert "bob: 8 of 8 tiles finished" in tasks("import", job, answer_all(job))
    assert "Every place is finished" in tasks("next", job)
    out = tmp_path / "out"
    iastaple("fuse", tmp_path / pictures, tmp_path / crowd, "--target", "objects", "--out", out)
    assert [len(pd.read_csv(file)) for file in out.glob("*/cells.csv")] == [5, 5]
    assert list(pd.read_csv(out / "workers.csv")["seconds_per_outline"]) == pytest.approx([4] * 3)


def test_the_latest_save_counts_in_whatever_order_files_come(images, tmp_path):
    job = start(images)
    first = browser.save(browser.answers_to(job / "round-01/ann.html", SHAPES), tmp_path, "z")
    second = browser.answers_to(job / "round-01/ann.html", SHAPES[:2], LATER)
    second["tiles"] = [tile | {"revised": True} for tile in second["tiles"]]
    second = browser.save(second, tmp_path, "a")
    tasks("import", job, first)
    assert open_folder(job).crowd.polygon_count == 10
    tasks("import", job, second)
    before = contents(job)
    assert "New answers: 0" in tasks("import", job, second, first)
    assert contents(job) == before
    for files in (job / "crowd.csv", [first, second], [second, first]):
        assert ia.read_crowd(files).polygon_count == 4


@pytest.mark.parametrize(("state", "kept"), [("open", 0), ("open", 1), ("finished", 0)])
def test_an_unfinished_or_empty_tile_never_replaces_finished_work(images, tmp_path, state, kept):
    job = start(images, "ann", "--frame", 0)
    good = browser.save(browser.answers_to(job / "round-01/ann.html", SHAPES), tmp_path, "good")
    stray = browser.answers_to(job / "round-01/ann.html", SHAPES, LATER)
    stray["tiles"] = [
        t | {"state": state, "outlines": t["outlines"][:kept]} for t in stray["tiles"]
    ]
    stray = browser.save(stray, tmp_path, "stray")
    other = shutil.copytree(job, tmp_path / "other")
    for folder, first, second in ((job, good, stray), (other, stray, good)):
        tasks("import", folder, first)
        assert "left out for their earlier work: 4" in tasks("import", folder, second)
        assert open_folder(folder).crowd.polygon_count == len(SHAPES)
        copies = {file.read_bytes() for file in folder.glob("received/*")}
        assert copies == {good.read_bytes(), stray.read_bytes()}
    crowd = ia.read_crowd([good, stray])
    assert crowd.polygon_count == len(SHAPES)
    assert sum("unfinished or empty" in note.reason for note in crowd.notes) == 4


def test_the_answers_the_table_and_the_folder_keep_the_target(images, tmp_path):
    job = start(images, "ann,bob", "--target", "classes", "--classes", "axon,myelin")
    assert "no answers yet" in iastaple("fuse", job, "--out", tmp_path / "out", fails=True)
    back = answer_all(job, [("axon", SHAPES[2][1]), ("myelin", SHAPES[3][1])])
    tasks("import", job, back)
    for crowd in (back, job / "crowd.csv", job):
        assert ia.fuse(images / "a.tif", crowd).parameters.target == "classes"
    iastaple("fuse", job, "--out", tmp_path / "out")
    found = tifffile.imread(tmp_path / "out/a/classes.tif")
    assert np.array_equal(found, (labels() == 3) + 2 * (labels() == 4))


def test_answers_to_two_jobs_are_not_mixed_in_silence(images, tmp_path):
    job, other = start(images, "ann"), tmp_path / "other"
    tasks("start", images, "--people", "bob", "--out", other, *TILES)
    back = answer_all(job)
    assert not any("jobs" in note.reason for note in ia.read_crowd(back).notes)
    answer_all(other)
    assert any("2 different jobs" in note.reason for note in ia.read_crowd(back).notes)
    assert "--target objects" in iastaple("fuse", images, back, "--out", job / "x", fails=True)


def test_doubt_recovers_a_cell_that_the_first_worker_overlooked(tmp_path):
    tifffile.imwrite(tmp_path / "wing.tif", folders.tissue().image)
    truth, job = folders.ReferenceCells(folders.tissue().reference), tmp_path / "job"
    shapes = [("", truth.polygon(cell)) for cell in range(truth.labels.max())]
    overlooked = shapes[40][1]
    tasks("start", tmp_path / "wing.tif", "--people", "a,b,c", "--mode", "doubt", "--out", job)
    tasks("next", job, answer_all(job, shapes[:40] + shapes[41:]))
    for number in (2, 3):
        # Each by another hand, since exact copies count as one opinion.
        own = [("", shape.simplify(0.2 * number).buffer(0.1 * number)) for _, shape in shapes]
        tasks("next", job, answer_all(job, own, number))
    cells = ia.fuse(tmp_path / "wing.tif", job).cells
    x, y = map(int, overlooked.centroid.coords[0])
    assert np.sum(cells == cells[y, x]) == pytest.approx(overlooked.area, rel=0.3)
    assert cells[y, x]


def test_three_exact_outlines_on_unfinished_tiles_raise_no_alarm(tmp_path):
    tifffile.imwrite(tmp_path / "wing.tif", folders.tissue().image)
    truth, job = folders.ReferenceCells(folders.tissue().reference), tmp_path / "job"
    tasks("start", tmp_path / "wing.tif", "--people", "a,b,c", "--out", job)
    for page in job.glob("round-01/*.html"):
        answers = browser.answers_to(page, [("", truth.polygon(cell)) for cell in (20, 40, 60)])
        answers["tiles"] = [tile | {"state": "open"} for tile in answers["tiles"]]
        browser.save(answers, tmp_path / "back")
    assert "Do not trust" not in str(ia.fuse(tmp_path / "wing.tif", tmp_path / "back").messages)


def test_an_unfinished_tile_is_partial_and_goes_to_somebody_else(images, tmp_path):
    job = start(images, "ann", "--frame", 0)
    answers = browser.answers_to(job / "round-01/ann.html", SHAPES)
    answers["tiles"][0]["state"] = "open"
    assert "ann: 3 of 4" in tasks("import", job, browser.save(answers, tmp_path))
    assert [task.is_complete for task in open_folder(job).crowd.tasks] == [True, False]
    assert "name a further worker" in tasks("next", job, "--skip-unanswered")
    tasks("next", job, "--skip-unanswered", "--people", "ann,bob")
    (page,) = job.glob("round-02/*.html")
    assert (page.name, places(page)) == ("bob.html", [("a.tif", 0, 0, 50, 50)])


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: text.replace('"job": "', '"job": "other'),
        lambda text: text.replace('"name": "', '"name": "other'),
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace('"points": [', '"points": [[NaN, 1], '),
        lambda text: text.replace('"points": [', '"points": [[900, 1], '),
        lambda text: text.replace('"state"', '"status"'),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(images, damage):
    job = start(images)
    back, before = answer_all(job), contents(job)
    bad = back / "cy-1-1.answers.json"
    bad.write_text(damage(bad.read_text()))
    assert bad.name in tasks("import", job, back, fails=True)
    assert contents(job) == before


def test_a_second_page_asks_a_fresh_worker_about_doubtful_cells(tmp_path):
    tifffile.imwrite(tmp_path / "wing.tif", folders.tissue().image)
    truth, job = folders.ReferenceCells(folders.tissue().reference), tmp_path / "job"
    cells = [truth.polygon(cell) for cell in range(truth.labels.max())]
    merged = cells[40] | cells[truth.neighbours(40)[0]]
    merged = merged.buffer(1).buffer(-1)
    shapes = [
        ("", each)
        for each in [merged, *cells]
        if each is merged or not merged.contains(each.centroid)
    ]
    tasks("start", tmp_path / "wing.tif", "--people", "ann,bob", "--mode", "doubt", "--out", job)
    (first,) = job.glob("round-01/*.html")
    tasks("next", job, answer_all(job, shapes))
    (second,) = job.glob("round-02/*.html")
    marks = [mark for tile in browser.content_of(second)["tiles"] for mark in tile["marks"]]
    assert second.name != first.name
    assert merged.intersects(shapely.multipoints(marks))
    tasks("import", job, answer_all(job, [("", each) for each in cells], 2))
    assert not open_folder(job).waiting


def test_a_platform_takes_several_images(images, tmp_path):
    job = tmp_path / "job"
    tasks("start", images, "--out", job, *TILES)
    ring = np.array([[130.0, 130], [260, 130], [260, 260]])
    tiles = pd.read_csv(job / "tiles.csv")
    drawn = dict.fromkeys(tiles["tile"], ("w1", [ring], (780, 780)))
    tasks("next", job, folders.label_studio(job / "round-01", drawn, tmp_path / "batch"))
    found = {
        (t.image, *t.outlines[0].points[0].round()) for t in ia.read_crowd(job / "crowd.csv").tasks
    }
    assert found == {(row.image, row.x + 10, row.y + 10) for row in tiles.itertuples()}
    assert len(found) == 8


def test_a_job_of_the_first_release_goes_on_with_pages(tmp_path):
    job = tmp_path / "job"
    shutil.unpack_archive(Path(__file__).with_name("job-81c1a9d.zip"), job)
    tasks("next", job, "--skip-unanswered", "--people", "ann")
    tiles = browser.content_of(job / "round-03/ann.html")["tiles"]
    assert all(tile["done"] and tile["cells"] for tile in tiles)
    tasks("import", job, answer_all(job, [("", shapely.box(40, 20, 55, 35))], 3))
    assert open_folder(job).crowd.polygon_count == 15 + len(tiles)
