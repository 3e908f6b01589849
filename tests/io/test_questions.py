"""What cannot be people's work is asked about, and the advice works when it is followed."""

import json
from itertools import product

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_iastaple import Project, fuse, read_crowd
from napari_iastaple.errors import InputError, OptionError
from tests.io import scenes
from tests.jobs.scenes import iastaple

WORKERS = ("ann", "bob", "cy")
CORNERS = [(x, y) for y in (6, 36, 66) for x in (6, 36, 66, 96)]
LABELS = np.zeros((96, 126), np.uint8)
for number, (x, y) in enumerate(CORNERS, 1):
    LABELS[y : y + 16, x : x + 16] = number
PAGES = np.uint8([number == LABELS for number in range(1, 13)]) * 255
IMAGE = np.random.default_rng(0).normal(9.0 * (LABELS > 0))
VOTE = {"method": "vote", "target": "objects", "progress": False}


def advised(crowd, cause, choice=0):
    with pytest.raises(OptionError, match=cause) as asked:
        fuse(IMAGE, crowd, **VOTE)
    remedy = asked.value.remedies[choice]
    assert remedy.preview.any()
    return fuse(IMAGE, crowd, **VOTE, **{remedy.option: remedy.value})


def assert_whole(result):
    assert sorted(result.workers.worker) == list(WORKERS)
    assert len(result.cell_table) == 12
    np.testing.assert_array_equal(result.mask, LABELS > 0)


@pytest.mark.parametrize(
    "layout",
    ["{w}/masks/{w}{n}.png", "{w}_cell{n}.png", "{w}/{w}{n}.zip"],
)
def test_a_file_for_each_object(tmp_path, layout):
    for worker in WORKERS:
        for number, corner in enumerate(CORNERS):
            path = tmp_path / layout.format(w=worker, n=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".png":
                scenes.write_png(path, PAGES[number])
            else:
                scenes.imagej(path, [scenes.square(*corner, 16)])
    assert_whole(advised(tmp_path, "one object each"))


def assert_whole_once_the_workers_are_chosen(folder):
    with pytest.raises(OptionError, match="not clear who drew") as asked:
        fuse(IMAGE, folder, **VOTE)
    (remedy,) = (each for each in asked.value.remedies if "workers are ann" in each.lead)
    assert_whole(fuse(IMAGE, folder, pattern=remedy.value, **VOTE))


def test_a_folder_for_each_object(tmp_path):
    for worker in WORKERS:
        for number, page in enumerate(PAGES):
            scenes.write_png(tmp_path / worker / f"cell{number}" / "mask.png", page)
    assert_whole_once_the_workers_are_chosen(tmp_path)


def test_channels_are_offered_for_a_stack_that_does_not_state_its_axes(tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", np.array([IMAGE, IMAGE]), metadata=None)
    with pytest.raises(OptionError, match="axes") as asked:
        Project(tmp_path / "image.tif")
    assert [each.value for each in asked.value.remedies] == ["TYX", "ZYX", "CYX"]
    tifffile.imwrite(tmp_path / "ann.tif", PAGES, metadata=None)
    with pytest.raises(OptionError, match="axes") as asked:
        read_crowd(tmp_path / "ann.tif")
    assert [each.value for each in asked.value.remedies] == ["TYX", "ZYX"]


def test_a_json_for_each_object(tmp_path):
    for worker in WORKERS:
        for number, corner in enumerate(CORNERS):
            shape = {"label": "cell", "shape_type": "polygon", "points": scenes.square(*corner, 16)}
            content = {"shapes": [shape], "imagePath": "image.png"}
            scenes.write_json(tmp_path / worker / f"cell{number}.json", content)
    assert_whole_once_the_workers_are_chosen(tmp_path)


def test_labels_saved_as_jpeg_are_asked_about(tmp_path):
    for worker in WORKERS:
        Image.fromarray(LABELS * 9).save(tmp_path / f"{worker}.jpg", quality=90)
    with pytest.raises(InputError, match=r"blended edges|photograph"):
        fuse(IMAGE, tmp_path, **VOTE)


def test_an_array_for_each_object():
    with pytest.raises(OptionError, match="one object each") as asked:
        fuse(IMAGE, PAGES, progress=False)
    (remedy,) = asked.value.remedies
    assert len(fuse(IMAGE, PAGES, progress=False, **{remedy.option: remedy.value}).cell_table) == 12


def test_a_stack_of_objects_for_each_worker():
    assert_whole(advised(dict.fromkeys(WORKERS, PAGES), "12 pages"))
    assert len(advised({"all": np.array([LABELS] * 5)}, "5 pages", 1).workers) == 5


def test_many_workers_on_one_object_are_not_asked():
    assert len(fuse(IMAGE, [np.roll(PAGES[5], n) for n in range(7)], **VOTE).cell_table) == 1


@pytest.mark.parametrize("metadata", [{}, {"axes": "ZYX"}, {"axes": "TYX"}])
def test_a_page_for_each_object(tmp_path, metadata):
    for worker in WORKERS:
        tifffile.imwrite(tmp_path / f"{worker}.tif", PAGES, metadata=metadata)
    assert_whole(advised(tmp_path, "12 pages"))


def test_a_page_for_each_worker(tmp_path):
    tifffile.imwrite(tmp_path / "all.tif", np.array([LABELS] * 5))
    result = advised(tmp_path, "5 pages", 1)
    assert (len(result.workers), len(result.cell_table)) == (5, 12)


def test_one_object_that_is_the_background():
    crowd = dict.fromkeys(WORKERS, LABELS == 0)
    assert_whole(advised(crowd, "background"))
    np.testing.assert_array_equal(advised(crowd, "background", 1).mask, LABELS == 0)


def test_blended_edges():
    rows, columns = np.indices((64, 84))
    discs = (rows % 21 - 10) ** 2 + (columns % 21 - 10) ** 2 < 40
    small = np.uint8(discs * (rows // 21 * 4 + columns // 21 + 1) * 9)
    blended = np.array(Image.fromarray(small).resize((126, 96), Image.Resampling.BILINEAR))
    assert len(advised(dict.fromkeys(WORKERS, blended), "blended edges").cell_table) == 12


def test_reading_options_are_saved(tmp_path):
    project = Project(IMAGE, {"ann": LABELS == 0}, background=0, ignore=[7], pattern="{worker}")
    project.save(tmp_path / "a.iastaple")
    options = Project.open(tmp_path / "a.iastaple").reading_options
    assert (options.background, options.ignore, options.pattern) == (0, (7,), "{worker}")


def discs(number):
    rows, columns = np.indices((48, 63))
    inside = (rows % 21 - 10) ** 2 + (columns % 21 - 10) ** 2 < 40
    labels = inside * (rows // 21 * 3 + columns // 21 + 1)
    return np.uint8(labels * (labels <= number))


@pytest.mark.parametrize("number", [4, 6])
def test_blended_edges_of_a_few_objects(number):
    blended = np.array(Image.fromarray(discs(number)).resize((126, 96), Image.Resampling.BILINEAR))
    assert len(advised(dict.fromkeys(WORKERS, blended), "blended edges").cell_table) == number


def test_resized_floats_are_told_to_be_resized_again(tmp_path):
    blended = Image.fromarray(np.float32(discs(5))).resize((126, 96), Image.Resampling.BILINEAR)
    tifffile.imwrite(tmp_path / "ann.tif", np.array(blended))
    for crowd in (tmp_path, [np.array(blended)]):
        with pytest.raises(InputError, match="nearest neighbour"):
            fuse(IMAGE, crowd, **VOTE)


def test_an_inverted_mask_is_named():
    crowd = {"ann": LABELS == 0, "bob": LABELS > 0, "cy": LABELS == 0}
    assert_whole(advised(crowd, "bob is inverted"))


@pytest.mark.parametrize("method", ["vote", "staple"])
def test_with_partial_nobody_votes_against_objects_that_they_left_out(method):
    labels = LABELS.copy()
    labels[6:22, 22:30] = 13
    crowd = [labels == number for number in range(1, 14) for _ in range(3)]
    # Those who outlined an object still outvote one who drew it too large.
    crowd[3][22:25, 36:52] = True
    result = fuse(IMAGE, crowd, complete=False, **VOTE | {"method": method})
    assert len(result.cell_table) == 13
    np.testing.assert_array_equal(result.mask, labels > 0)


@pytest.mark.parametrize("file", ["SegmentationClass/wing.png", "classes.tif"])
def test_a_legend_makes_each_patch_an_object(tmp_path, file):
    path = scenes.write_png(tmp_path / file, np.uint8((LABELS > 0) * (1 + LABELS % 2)))
    scenes.write_text(tmp_path / "labelmap.txt", "live:1,1,1::\ndead:2,2,2::\n")
    scenes.write_text(tmp_path / "classes.csv", "class,value\nlive,1\ndead,2\n")
    assert read_crowd(path).polygon_count == 12


@pytest.mark.parametrize("on_white", [False, True])
def test_results_from_before_a_question_was_asked_still_open(tmp_path, on_white):
    image = scenes.write_png(tmp_path / "wing.png", LABELS)
    for worker, day in product(WORKERS, ("early", "late")):
        mask = np.where(LABELS, LABELS + 100, 255 * on_white).astype(np.uint8)
        scenes.write_png(tmp_path / "masks" / day / f"{worker}.png", np.roll(mask, len(day)))
    options = ("--pattern", "{worker}", "--background", "0", "--method", "vote", "--complete")
    iastaple("fuse", image, tmp_path / "masks", *options, "--out", tmp_path / "out")
    before = Project.open(tmp_path / "out").crowd
    record = json.loads((tmp_path / "out/run.json").read_text())
    record["version"] = "0.1.0"
    record["options"] |= {"pattern": None, "background": None}
    note = {"place": "", "reason": "workers are named by the file pattern {worker}"}
    record["import_notes"].append(record["import_notes"][0] | note)
    scenes.write_json(tmp_path / "out/run.json", record)
    crowd = Project.open(tmp_path / "out").crowd
    assert (crowd.workers, len(crowd.tasks)) == (WORKERS, 6)
    assert crowd.polygon_count == before.polygon_count
