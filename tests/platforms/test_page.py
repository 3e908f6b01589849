"""The outlining page in a real Chromium, offline, with real pointer and touch events."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage

from napari_iastaple.cli.main import main
from napari_iastaple.crowdsourcing.pages import render_page
from tests.browser import CHROMIUM, Tab, chromium, make_content, make_tile

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")

# The middles of four red pixels. Screenshots say where they show, so the page is not trusted.
DOTS = np.array([[22.5, 16.5], [38.5, 17.5], [37.5, 31.5], [23.5, 30.5]])
CORNER = np.array([300, 700])
TRIANGLE = np.array([[-60, -40], [60, -40], [0, 60]])


def dotted_tile(name, **fields):
    pixels = np.zeros((48, 60), np.uint8)
    pixels[DOTS[:, 1].astype(int), DOTS[:, 0].astype(int)] = 255
    return make_tile(name, {"#ff0000": pixels}, *CORNER.tolist(), **fields)


def find_dots(tab):
    """Where the dots are in the window, in the order of DOTS."""
    red, green, blue = np.moveaxis(tab.look(), -1, 0)
    weights = np.where((green == 0) & (blue == 0), red, 0)
    ratio = tab.page.evaluate("devicePixelRatio")
    # The panel at the right has a red swatch.
    weights[:, int(2 * tab.middle()[0] * ratio) :] = 0
    labels, count = ndimage.label(weights > 20)
    assert count == len(DOTS)
    found = np.array(ndimage.center_of_mass(weights, labels, range(1, count + 1)))[:, ::-1] + 0.5
    found /= ratio
    x, y = (found - found.mean(axis=0)).T
    return found[np.argsort(np.arctan2(y, x))]


def gap(points, expected):
    """The farthest that either outline strays from the other."""
    return shapely.hausdorff_distance(shapely.LinearRing(points), shapely.LinearRing(expected), 0.1)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_tab(browser, tmp_path):
    """Opens a page in a fresh profile, or beside another tab. No page may log an error."""
    tabs = []

    def open_tab(path=None, beside=None, script="", content=None, **device):
        if path is None:
            path = tmp_path / "page.html"
            content = content or make_content([dotted_tile("a"), dotted_tile("b")])
            path.write_text(render_page(content), encoding="utf-8")
        if beside:
            context = beside.page.context
        else:
            viewport = {"width": 900, "height": 640}
            context = browser.new_context(offline=True, viewport=viewport, **device)
            context.add_init_script(script)
        tabs.append(tab := Tab(context, path))
        if not beside:
            tab.press("Start outlining")
        return tab

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
        assert tab.problems == []


def iastaple(*words):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def zoom_in(tab, pointer):
    middle = tab.middle()
    if pointer == "touch":
        tab.touch(*[[middle + step, middle + 50 + 2 * step] for step in (0, 15, 30)])
    else:
        tab.page.mouse.move(*(middle + 40))
        tab.page.mouse.wheel(0, -100)
        tab.press("Zoom in", "Pan")
        tab.stroke([middle, middle + 25], pointer)
        tab.press("Draw")


def test_from_an_image_to_a_consensus(open_tab, tmp_path):
    """Of two tiles the first is empty. The second shows the dots."""
    expected = DOTS + np.array([40, 0])
    pixels = np.zeros((48, 100, 3), np.uint8)
    pixels[expected[:, 1].astype(int), expected[:, 0].astype(int), 0] = 255
    image, job = tmp_path / "wing.png", tmp_path / "job"
    Image.fromarray(pixels).save(image)
    options = "--people ann,bob,cy --target objects --cell-width 15 --tile-size 60 --overlap 20"
    iastaple("tasks", "start", image, "--out", job, *options.split())

    files = []
    for worker, pointer, ratio in [("ann", "mouse", 1), ("bob", "touch", 2), ("cy", "pen", 1.5)]:
        device = {"device_scale_factor": ratio, "has_touch": pointer == "touch"}
        tab = open_tab(job / "round-01" / f"{worker}.html", **device)
        tab.press("This tile is empty", "Yes, finish")
        tab.wait()
        zoom_in(tab, pointer)
        dots = find_dots(tab)
        # The whole tile would be enlarged less than 10 times.
        assert np.ptp(dots[:, 0]) > 11 * np.ptp(DOTS[:, 0])
        if pointer == "mouse":
            tab.outline(dots)
        elif pointer == "touch":
            tab.stroke([dots[0]], pointer)
            tab.stroke(dots[1:], pointer)
            tab.stroke([dots[0]], pointer)
        else:
            tab.stroke([*dots, dots[0], 0.8 * dots[0] + 0.2 * dots[1]], pointer)
        tab.page.reload()
        tab.wait()
        tab.press("Finish this tile", "Not yet")
        files.append(tab.save(tmp_path))
        assert json.loads(files[-1].read_bytes())["tiles"][1]["seconds"] > 0

    iastaple("tasks", "import", job, *files)
    drawn = pd.read_csv(job / "crowd.csv").dropna(subset="x").groupby("worker")
    assert list(drawn.groups) == ["ann", "bob", "cy"]
    for _, rows in drawn:
        assert gap(rows[["x", "y"]].to_numpy(), expected) < 0.25

    iastaple("fuse", image, job / "crowd.csv", "--target", "objects", "--out", tmp_path / "out")
    labels = tifffile.imread(tmp_path / "out" / "cells.tif")
    y, x = np.indices(labels.shape) + 0.5
    shape = shapely.Polygon(expected)
    assert (labels[shapely.contains_xy(shape.buffer(-0.5), x, y)] == 1).all()
    assert not labels[~shapely.contains_xy(shape.buffer(0.5), x, y)].any()


def test_changing_outlines_and_their_classes(open_tab, tmp_path):
    tricky = "</script><!--<img src=x>$note"
    content = make_content(
        [dotted_tile(tricky)], classes=["nucleus", tricky], note=tricky, worker=tricky
    )
    tab = open_tab(content=content)
    assert tab.text("aside .note") == tricky
    assert tricky in tab.page.title()
    dots = find_dots(tab)
    tab.stroke([dots[0]])
    assert "choose the class" in tab.text("#notice")
    tab.press("nucleus")
    tab.outline([*dots[:3], dots[3] + 30])
    tab.outline(TRIANGLE + tab.middle() + [200, 0])
    tab.press("Change")
    tab.stroke([dots.mean(axis=0)])
    tab.stroke([dots[3] + 30, dots[3]])
    tab.press(tricky, "Delete", "Undo")
    tab.stroke([tab.middle() + np.array([200, 0])])
    tab.press("Delete", "Undo", "Redo")

    (tile,) = tab.saved_tiles(tmp_path)
    (outline,) = tile["outlines"]
    assert (tile["name"], outline["class"]) == (tricky, tricky)
    assert gap(outline["points"], DOTS + CORNER) < 0.25


def test_channels_and_brightness_change_the_picture(open_tab):
    gray = np.full((20, 20), 64, np.uint8)
    tab = open_tab(content=make_content([make_tile("a", {"#ff0000": gray, "#00ff00": gray})]))
    x, y = tab.middle().astype(int)
    assert tab.look()[y, x].tolist() == [64, 64, 0]
    tab.page.get_by_label("Channel 0").uncheck()
    tab.page.get_by_label("Brightness").fill("1")
    assert tab.look()[y, x].tolist() == [0, 128, 0]


def test_a_tile_is_not_finished_by_mistake(open_tab, tmp_path):
    tab = open_tab()
    tab.press("This tile is empty", "Go back")
    tab.stroke([tab.middle()])
    tab.press("Finish this tile")
    assert tab.text("#progress-text") == "0 of 2 finished"
    tab.press("Delete", "This tile is empty", "Yes, finish")
    first, second = tab.saved_tiles(tmp_path)
    assert (first["state"], first["outlines"], second["state"]) == ("finished", [], "open")


def test_loading_keeps_newer_work_and_refuses_bad_files(open_tab, tmp_path):
    home, lab = open_tab(), open_tab()
    home.outline(TRIANGLE + home.middle())
    home.press("Finish this tile")
    home.wait()
    home.outline(TRIANGLE + home.middle())
    text = home.save(tmp_path).read_text(encoding="utf-8")
    lab.outline(TRIANGLE * 2 + lab.middle())
    lab.press("Finish this tile")
    lab.wait()

    def drawn():
        return [tile["outlines"] for tile in lab.saved_tiles(tmp_path)]

    before = drawn()
    good = json.loads(text)
    first, second = good["tiles"]
    line = {**first, "outlines": [{"class": "", "points": [[310, 710], [320, None], [0, 0]]}]}
    for bad, reason in [
        (text[:-20], "damaged"),
        (json.dumps({**good, "job": "other"}), "another job"),
        (json.dumps({**good, "worker": "bob"}), "answers of bob"),
        (json.dumps({**good, "round": 2}), "round 2"),
        (json.dumps({**good, "tiles": [second, line]}), "damaged at tile 1"),
    ]:
        assert reason in lab.load(bad)
    assert drawn() == before
    assert "On tile 1 your work is further on" in lab.load(text)
    assert drawn() == [before[0], second["outlines"]]


def test_a_stray_click_does_not_keep_finished_work_from_loading(open_tab, tmp_path):
    home, lab = open_tab(), open_tab()
    home.outline(TRIANGLE + home.middle())
    home.press("Finish this tile")
    text = home.save(tmp_path).read_text(encoding="utf-8")
    lab.stroke([lab.middle()])
    lab.load(text)
    again = open_tab(beside=lab)
    loaded, saved = again.saved_tiles(tmp_path)[0], json.loads(text)["tiles"][0]
    assert loaded | {"seconds": 0} == saved | {"seconds": 0}

    # Work that goes on from a finished tile is not set back by the old file.
    again.page.select_option("#tile", index=0)
    again.wait()
    again.outline(TRIANGLE / 2 + again.middle() + (0, 130))
    assert "further on, and was kept" in again.load(text)
    assert len(again.saved_tiles(tmp_path)[0]["outlines"]) == 2


def test_the_side_panel_shows_all_or_says_that_it_goes_on(open_tab):
    tile = make_tile("a", dict.fromkeys(["#ff0000", "#00ff00"], np.zeros((48, 60), np.uint8)))
    content = make_content([tile], classes=["nucleus", "cytoplasm", "debris"], note="Skip dust.")
    page = open_tab(content=content).page
    expect(page.locator("#more")).to_be_visible()
    page.set_viewport_size({"width": 1366, "height": 650})
    expect(page.locator("#more")).to_be_hidden()
    for part in ("#channels", "aside .note"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_work_survives_a_closed_tab_and_a_stale_one(open_tab, tmp_path):
    first = open_tab()
    stale = open_tab(beside=first)
    first.outline(TRIANGLE + first.middle())
    first.stroke([first.middle() + 100])
    first.page.close()
    stale.page.close()
    tile = open_tab(beside=first).saved_tiles(tmp_path)[0]
    assert (len(tile["outlines"]), len(tile["draft"])) == (1, 1)


def test_refused_storage_is_said_and_requests_are_refused(open_tab, tmp_path):
    tab = open_tab(script="Storage.prototype.setItem = () => { throw new Error('full'); }")
    assert tab.page.get_by_text("not keeping your work").is_visible()
    assert not tab.page.get_by_text("keeps your work").is_visible()
    tab.outline(TRIANGLE + tab.middle())
    assert len(tab.saved_tiles(tmp_path)[0]["outlines"]) == 1

    assert tab.problems == []
    # Without the policy even an offline page could fetch this.
    assert not tab.page.evaluate("fetch('data:,').then(() => true, () => false)")
    tab.page.close()
    tab.problems.clear()


def test_the_answers_file_keeps_the_combining_marks_of_a_name(open_tab, tmp_path):
    tab = open_tab(content=make_content([dotted_tile("a")], worker="राम"))
    assert tab.save(tmp_path).name == "राम-round-1.answers.json"
