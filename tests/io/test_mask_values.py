"""Which values of a mask are background, not annotated, objects or classes."""

import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

import napari_iastaple as ia
from napari_iastaple.cli.main import main
from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.io.annotations.reading import summarise

TRUTH = np.zeros((48, 72), np.uint8)
for number in range(6):
    top, left = 6 + 22 * (number // 3), 6 + 22 * (number % 3)
    TRUTH[top : top + 12, left : left + 12] = number + 1
INSIDE = TRUTH > 0
RIM = ndimage.binary_dilation(INSIDE, iterations=2) & ~INSIDE
ILASTIK = np.where(INSIDE, 1, 2).astype(np.uint8)
CLASSES = np.where(INSIDE, 1 + (TRUTH > 2), 0).astype(np.uint8)
PICTURE = np.random.default_rng(0).normal(50 + 100 * INSIDE, 5).astype(np.uint8)
COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255], *([9 * n, 99, 0] for n in range(4))])
QUICK = {"method": "vote", "progress": False}


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels)
    else:
        Image.fromarray(pixels).save(path)
    return path


def painted(task):
    return paint_outlines(task.outlines, TRUTH.shape) > 0


def unseen(task):
    mask = np.zeros(TRUTH.shape, bool)
    for row, start, stop in () if task.ignored is None else task.ignored:
        mask[row, start:stop] = True
    return mask


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize("mask", [ILASTIK, np.where(INSIDE, 10 + CLASSES, 2).astype(np.uint8)])
def test_a_mask_without_0_is_asked_about_wherever_it_is_given(tmp_path, mask):
    file = save(tmp_path / "ann.tif", mask)
    calls = [
        lambda **options: ia.fuse(PICTURE, file, **QUICK, **options).cells,
        lambda **options: ia.fuse(PICTURE, {"ann": file}, **QUICK, **options).cells,
        lambda **options: ia.fuse(PICTURE, [mask], **QUICK, **options).cells,
        lambda **options: painted(ia.read_crowd(file, **options).tasks[0]),
        lambda **options: painted(ia.Project(PICTURE, draft=file, **options).crowd.drafts[0]),
        lambda **options: INSIDE * (ia.score(TRUTH, file, **options).jaccard == 1),
        lambda **options: INSIDE * (ia.score(mask, TRUTH, **options).jaccard == 1),
    ]
    for call in calls:
        with pytest.raises(OptionError, match="background=2"):
            call()
        assert np.array_equal(call(background=2) > 0, INSIDE)


def test_the_commands_take_the_options_and_record_them(tmp_path):
    for name in ("ann", "bob"):
        save(tmp_path / "masks" / name / "x.png", ILASTIK)
    image, truth = save(tmp_path / "x.tif", PICTURE), save(tmp_path / "truth.tif", TRUTH)
    out = tmp_path / "out"
    fuse = ["fuse", image, tmp_path / "masks", "--method", "vote", "--out", out]
    assert "add --background 2" in run(*fuse).output
    done = run(*fuse, "--background", 2, "--pattern", "{worker}/{image}", "--reference", truth)
    assert "the background is 2" in done.output
    options = json.loads((out / "run.json").read_text())["options"]
    assert (options["background"], options["pattern"]) == (2, "{worker}/{image}")
    project = ia.Project.open(out)
    assert np.array_equal(project.result.cells > 0, INSIDE)
    # The reference's object 2 is no background.
    assert np.array_equal(project.job.images[0].reference, TRUTH)
    scored = run("score", truth, tmp_path / "masks/ann/x.png", "--background", 2, "--json")
    assert json.loads(scored.output)["jaccard"] == 1
    run("convert", tmp_path / "masks", "--background", 2, "--out", tmp_path / "crowd.csv")
    assert ia.read_crowd(tmp_path / "crowd.csv").polygon_count == 12


def test_partitions_need_no_background_even_if_one_has_two_regions(tmp_path):
    stripes = np.broadcast_to(np.arange(72, dtype=np.uint8), TRUTH.shape)
    save(tmp_path / "ann.tif", stripes // 9 + 1)
    save(tmp_path / "bob.tif", np.uint8(1 + (TRUTH == 1)))
    crowd = ia.read_crowd(tmp_path)
    assert [len(task.outlines) for task in crowd.tasks] == [8, 2]
    assert "there is no background" in summarise(crowd)
    with pytest.raises(OptionError, match="background=1"):
        ia.read_crowd(tmp_path / "bob.tif")
    assert ia.read_crowd(tmp_path / "bob.tif", background=0).polygon_count == 2


def test_scribbles_vote_only_where_they_are(tmp_path):
    file = save(tmp_path / "ann.png", np.uint8(INSIDE + 2 * RIM))
    (task,) = ia.read_crowd(file, background=2, ignore=0).tasks
    assert np.array_equal(painted(task), INSIDE)
    assert np.array_equal(unseen(task), ~INSIDE & ~RIM)


@pytest.mark.parametrize("name", ["ann.png", "ann.jpg"])
def test_black_on_white(tmp_path, name):
    file = save(tmp_path / name, np.uint8(255 * ~INSIDE))
    for background in (255, "#FFFFFF"):
        assert np.array_equal(painted(ia.read_crowd(file, background=background).tasks[0]), INSIDE)


@pytest.mark.parametrize("labels", [TRUTH, CLASSES])
def test_a_rim_of_255_is_not_annotated(tmp_path, labels):
    picture = Image.fromarray(np.where(RIM, 255, labels).astype(np.uint8))
    picture.putpalette([0, 0, 0, *np.random.default_rng(0).integers(1, 255, 765).tolist()])
    picture.save(file := tmp_path / "ann.png")
    (task,) = ia.read_crowd(file).tasks
    assert np.array_equal(painted(task), INSIDE)
    assert np.array_equal(unseen(task), RIM)
    assert ia.score(INSIDE | RIM, file, target="objects").jaccard == 1
    assert np.array_equal(painted(ia.read_crowd(file, mask_kind="labels").tasks[0]), INSIDE | RIM)


def test_a_patch_of_255_is_asked_about_unless_the_values_are_spread_out(tmp_path):
    file = save(tmp_path / "ann.png", np.where(TRUTH == 6, 255, TRUTH).astype(np.uint8))
    with pytest.raises(OptionError, match="ignore=255"):
        ia.read_crowd(file)
    assert np.array_equal(unseen(ia.read_crowd(file, ignore="255, 9").tasks[0]), TRUTH == 6)
    spread = save(tmp_path / "bob.png", np.uint8([0, 128, 255])[CLASSES])
    assert [each.paint for each in ia.read_crowd(spread).tasks[0].outlines] == ["128", "255"]


@pytest.mark.parametrize(
    "mask", [ILASTIK, np.uint8(255 * ~INSIDE), np.where(TRUTH == 6, 255, TRUTH).astype(np.uint8)]
)
def test_each_answer_gives_what_its_preview_shows(tmp_path, mask):
    with pytest.raises(OptionError) as asked:
        ia.read_crowd(file := save(tmp_path / "ann.tif", mask))
    for remedy in asked.value.remedies:
        (task,) = ia.read_crowd(file, **{remedy.option: remedy.value}).tasks
        assert np.array_equal(painted(task), remedy.preview > 0)
        assert np.array_equal(unseen(task), remedy.preview < 0)


def test_nan_in_a_file_is_not_annotated(tmp_path):
    mask = TRUTH.astype(np.float32)
    mask[24:] = np.nan
    (task,) = ia.read_crowd(file := save(tmp_path / "ann.tif", mask)).tasks
    assert np.array_equal(unseen(task), np.isnan(mask))
    assert ia.score(TRUTH, file, target="objects").jaccard == 1
    with pytest.raises(InputError, match="no pixel is annotated"):
        ia.read_crowd(save(file, mask * np.nan))


def test_touching_labels_stay_apart_unless_the_mask_is_binary(tmp_path):
    labels = TRUTH.copy()
    labels[:12][INSIDE[:12]] += 10
    files = [save(tmp_path / f"{name}.tif", labels) for name in "abc"]
    assert len(ia.fuse(PICTURE, files, target="objects", progress=False).cell_table) == 9
    assert ia.read_crowd(files[0], mask_kind="binary").polygon_count == 6


@pytest.mark.parametrize(
    ("mask", "first", "second"), [(CLASSES, "1", "2"), (COLOURS[CLASSES], "#ff0000", "#0000ff")]
)
def test_values_and_colours_as_classes(tmp_path, mask, first, second):
    file = save(tmp_path / "ann.png", mask)
    for given in (file, [mask]):
        (task,) = ia.Project(PICTURE, given, mask_kind="classes").crowd.tasks
        assert sorted(o.class_name for o in task.outlines) == sorted([first] * 2 + [second] * 4)
    (task,) = ia.read_crowd(file, mask_kind="classes", label=second).tasks
    assert np.array_equal(painted(task), CLASSES == 2)
    (task,) = ia.read_crowd(file, ignore=second).tasks
    assert np.array_equal(unseen(task), CLASSES == 2)


def test_label_studio_saves_a_file_for_each_brushed_region(tmp_path):
    for answer, worker in enumerate(("7", "ann@example.org")):
        for part in range(6):
            label = "dead-cell" if part else "nucleus"
            name = f"task-3-annotation-{answer}-by-{worker}-tag-{label}-{part}.png"
            save(tmp_path / name, np.uint8(255 * (part + 1 == TRUTH)))
    crowd = ia.read_crowd(tmp_path)
    assert [task.worker for task in crowd.tasks] == ["7", "ann@example.org"]
    assert all(np.array_equal(painted(task), INSIDE) for task in crowd.tasks)
    assert ia.read_crowd(tmp_path, label="dead-cell").polygon_count == 10


def test_the_class_and_instance_masks_of_cvat_are_one_answer(tmp_path):
    for name in ("ann", "bob"):
        save(tmp_path / name / "SegmentationObject" / "x.png", COLOURS[TRUTH])
        save(tmp_path / name / "SegmentationClass" / "x.png", COLOURS[CLASSES])
    (tmp_path / "ann" / "labelmap.txt").write_text("background:0,0,0::\nnucleus:255,0,0::\n")
    ann, bob = ia.Project({"x.tif": PICTURE}, tmp_path).crowd.tasks
    assert (ann.worker, bob.worker) == ("ann", "bob")
    assert sorted(o.class_name for o in ann.outlines) == ["#0000ff"] * 4 + ["nucleus"] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"mask_kind": "rois"},
        {"background": "pale"},
        {"ignore": 0.5},
        {"background": 1, "ignore": 1},
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError):
        ia.Project(PICTURE, [TRUTH], **options)


@pytest.mark.parametrize(
    "mask",
    [TRUTH.astype(">i8"), np.asfortranarray(TRUTH), INSIDE, TRUTH[None, ..., None], COLOURS[TRUTH]],
)
def test_an_array_that_numpy_saved_is_a_mask(tmp_path, mask):
    np.save(tmp_path / "ann.npy", mask)
    np.save(tmp_path / "areas.npy", np.arange(6))
    (task,) = ia.read_crowd(tmp_path).tasks
    assert (task.worker, len(task.outlines)) == ("ann", 6)
    assert np.array_equal(painted(task), INSIDE)


@pytest.mark.parametrize(
    ("mask", "value"), [(TRUTH + 1, 1), (COLOURS[TRUTH] | np.uint8(64), "#404040")]
)
def test_a_value_round_many_separate_objects_may_be_the_background(tmp_path, mask, value):
    file = save(tmp_path / "ann.png", mask)
    with pytest.raises(OptionError, match="has no 0") as asked:
        ia.read_crowd(file)
    assert asked.value.remedies[0].value == value
    assert np.array_equal(painted(ia.read_crowd(file, background=value).tasks[0]), INSIDE)
    assert ia.read_crowd(file, background=0).polygon_count == 7


def test_a_region_round_regions_that_adjoin_is_no_background(tmp_path):
    mask = np.ones_like(TRUTH)
    mask[10:30, 6:66] = 2 + np.arange(60) // 10
    assert ia.read_crowd(save(tmp_path / "ann.png", mask)).polygon_count == 7


@pytest.mark.parametrize("layout", ["{}.png", "{}/masks.png"])
@pytest.mark.parametrize("again", ["ann (1)", "ann - Copy", "ann_v2", "ann_round2"])
def test_versions_of_an_answer_are_not_taken_for_workers_unasked(tmp_path, layout, again):
    for name in ("ann", again):
        save(tmp_path / layout.format(name), TRUTH)
    # With nobody else, the versions are what is being compared.
    assert len(ia.read_crowd(tmp_path).workers) == 2
    save(tmp_path / layout.format("bob"), TRUTH)
    with pytest.raises(OptionError, match="versions of one worker") as asked:
        ia.read_crowd(tmp_path)
    crowd = ia.read_crowd(tmp_path, pattern=asked.value.remedies[0].value)
    assert set(crowd.workers) == {"ann", again, "bob"}


@pytest.mark.parametrize(
    ("mask", "option", "value"),
    [
        (TRUTH.astype(np.int16) - 1, "background", -1),
        (np.where(RIM, np.int16(-100), TRUTH), "ignore", -100),
    ],
)
def test_a_negative_value_that_may_mean_two_things_is_asked_about(tmp_path, mask, option, value):
    file = save(tmp_path / "ann.tif", mask)
    with pytest.raises(OptionError) as asked:
        ia.read_crowd(file)
    assert (asked.value.remedies[0].option, asked.value.remedies[0].value) == (option, value)
    assert np.array_equal(painted(ia.read_crowd(file, **{option: value}).tasks[0]), INSIDE)
    for remedy in asked.value.remedies:
        assert ia.read_crowd(file, **{remedy.option: remedy.value}).tasks


def test_the_pages_of_an_array_may_come_last(tmp_path):
    np.save(tmp_path / "ann.npy", TRUTH[..., None] == np.arange(1, 7))
    (task,) = ia.Project(PICTURE, tmp_path, pages="parts").crowd.tasks
    assert len(task.outlines) == 6
    assert np.array_equal(painted(task), INSIDE)
