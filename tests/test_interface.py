"""What `import napari_iastaple` offers, and the forms that its inputs may take."""

import base64
import inspect
import io
import re
import subprocess
import sys
from dataclasses import asdict

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_iastaple as ia

SHAPE = 40, 60
IMAGE = np.random.default_rng(0).integers(0, 200, SHAPE).astype(np.uint8)
MASKS = np.zeros((3, *SHAPE), np.uint8)
MASKS[:, 5:15, 5:15] = 1
MASKS[:2, 20:30, 30:40] = 2
MASKS[2, 25:35, 45:55] = 3
MAJORITY = MASKS[0] > 0
TABLE = pd.DataFrame(
    {"worker": "a", "task": 1, "polygon": 1, "x": [5, 15, 15, 5], "y": [5, 5, 15, 15]}
)
VOTE = {"method": "vote", "target": "objects"}
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)


def vote(image=IMAGE, crowd=MASKS, **options):
    return ia.fuse(image, crowd, **{**VOTE, "progress": False, **options})


def saved(folder):
    paths = [folder / f"{name}.tif" for name in "abc"]
    for path, mask in zip(paths, MASKS, strict=True):
        tifffile.imwrite(path, mask)
    return paths


def test_every_name_is_listed_and_none_is_loaded_early():
    names = {"fuse", "Project", "Crowd", "Result", "Parameters", "InputError", "view", "score"}
    assert names | {"read_crowd"} <= set(dir(ia))
    script = (
        "import sys, napari_iastaple as ia; dir(ia); assert 'numpy' not in sys.modules;"
        "[getattr(ia, name) for name in dir(ia)]; assert 'qtpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("function", [ia.fuse, ia.Project])
def test_the_keywords_are_the_parameters(function):
    keywords = inspect.signature(function).parameters
    defaults = asdict(ia.Parameters())
    assert {name: keywords[name].default for name in defaults} == defaults
    assert all(name in ia.fuse.__doc__ for name in keywords if name != "images")


def test_every_keyword_reaches_the_result():
    settings = VOTE | {"channel": 0, "membrane_width": 2, "cell_width": 9, "shading_scale": 30}
    settings |= {"learning_sweeps": 3, "averaging_sweeps": 2, "seed": 5, "threads": 1}
    settings |= {"complete": True}
    assert settings.keys() == asdict(ia.Parameters()).keys()
    assert asdict(vote(**settings).parameters) == settings


CROWDS = {
    "stack": lambda: MASKS,
    "list": lambda: list(MASKS),
    "generator": lambda: (mask for mask in MASKS),
    "dict": lambda: dict(zip("abc", MASKS, strict=True)),
    "numbered dict": lambda: dict(enumerate(MASKS)),
    "nested lists": lambda: MASKS.tolist(),
    "bool": lambda: MASKS > 0,
    "float": lambda: MASKS.astype(np.float32),
    "spare axis": lambda: MASKS[:, None],
    "gray RGB": lambda: np.stack([MASKS] * 3, axis=-1),
    "colours": lambda: list(COLOURS[MASKS]),
    "opaque RGBA": lambda: [Image.fromarray(each).convert("RGBA") for each in COLOURS[MASKS]],
    "only alpha": lambda: np.stack([0 * MASKS] * 3 + [MASKS], axis=-1),
    "dask": lambda: da.from_array(MASKS),
}


@pytest.mark.parametrize("form", CROWDS)
def test_masks_in_any_form(form):
    result = vote(crowd=CROWDS[form]())
    np.testing.assert_array_equal(result.mask, MAJORITY)
    assert len(result.workers) == 3


def test_masks_in_files(tmp_path):
    paths = saved(tmp_path)
    for crowd in paths, tmp_path, tmp_path.glob("*.tif"), [*paths[:2], MASKS[2]]:
        np.testing.assert_array_equal(vote(crowd=crowd).mask, MAJORITY)
    result = vote(crowd=dict(zip("xyz", paths, strict=True)))
    np.testing.assert_array_equal(result.mask, MAJORITY)
    assert set(result.workers.worker) == set("xyz")


def test_read_crowd_says_where_arrays_go():
    with pytest.raises(ia.InputError, match="straight to `fuse`"):
        ia.read_crowd(list(MASKS))


def test_a_dataframe_is_read_as_its_file_is(tmp_path):
    TABLE.to_csv(tmp_path / "crowd.csv", index=False)
    np.testing.assert_array_equal(vote(crowd=TABLE).mask, MASKS[0] == 1)
    np.testing.assert_array_equal(vote(crowd=tmp_path / "crowd.csv").mask, MASKS[0] == 1)


@pytest.mark.parametrize("form", ["nan", "masked", "masked dask"])
def test_pixels_that_are_not_annotated_cast_no_vote(form):
    unseen = np.zeros(MASKS.shape, bool)
    unseen[:2, :, 42:] = True
    crowd = np.where(unseen, np.nan, MASKS) if form == "nan" else np.ma.array(MASKS, mask=unseen)
    result = vote(crowd=da.from_array(crowd, asarray=False) if "dask" in form else crowd)
    np.testing.assert_array_equal(result.mask, MASKS.any(axis=0))
    assert (result.coverage[0, 0], result.coverage[0, -1]) == (3, 1)


@pytest.mark.parametrize(
    ("channels", "crowd", "axes"), [(2, TABLE, None), (7, MASKS, None), (7, TABLE, "cyx")]
)
def test_channels_first_or_last(channels, crowd, axes):
    first = np.stack([IMAGE + each for each in range(channels)])
    last = np.moveaxis(first, 0, -1)
    for project in ia.Project(first, crowd, axes=axes), ia.Project(last, crowd):
        (image,) = project.images
        np.testing.assert_array_equal(image.load(), last)


def test_an_xarray_names_its_axes():
    xarray = pytest.importorskip("xarray")
    movie = xarray.DataArray(np.stack([IMAGE] * 2), dims=("time", "y", "x"))
    assert [each.shape for each in ia.Project(movie).images] == [SHAPE] * 2
    result = vote(movie[0], xarray.DataArray(MASKS))
    np.testing.assert_array_equal(result.mask, MAJORITY)


@pytest.mark.parametrize(
    ("frames", "crowd"),
    [(7, TABLE), (3, {"a": MASKS}), (3, TABLE.assign(image="t001")), (3, {"a": list(MASKS)})],
)
def test_a_stack_that_may_be_a_movie_asks_for_its_axes(frames, crowd):
    with pytest.raises(ia.OptionError, match="axes='TYX'"):
        ia.Project(np.stack([IMAGE] * frames), crowd)


FLIPPED = MASKS[:, ::-1]
BY_WORKER = dict(zip("abc", np.stack([MASKS, FLIPPED], axis=1), strict=True))
MANY = {
    "stack for each worker": BY_WORKER,
    "list for each worker": {name: list(each) for name, each in BY_WORKER.items()},
    "dict for each worker": {name: {"right": b, 0: a} for name, (a, b) in BY_WORKER.items()},
    "workers first": np.stack([MASKS, FLIPPED], axis=1),
    "dict of crowds": {"right": FLIPPED, "left": dict(zip("abc", MASKS, strict=True))},
}


@pytest.mark.parametrize("form", MANY)
def test_each_mask_reaches_its_own_image(form):
    project = ia.Project({"left": IMAGE, "right": IMAGE[::-1]}, MANY[form], **VOTE)
    project.fuse(progress=False)
    np.testing.assert_array_equal(project.results["left"].mask, MAJORITY)
    np.testing.assert_array_equal(project.results["right"].mask, MAJORITY[::-1])


def test_a_frame_of_nan_is_an_image_that_nobody_annotated():
    project = ia.Project([IMAGE, IMAGE], {"a": [MASKS[0], MASKS[0] * np.nan]})
    assert project.crowd.images == ("image_0",)
    assert "no pixel is annotated" in [note.reason for note in project.crowd.notes]


def test_the_names_of_images(tmp_path):
    def names(images, **options):
        return [each.name for each in ia.Project(images, **options).images]

    paths = saved(tmp_path)
    assert names(tmp_path) == names(paths) == ["a.tif", "b.tif", "c.tif"]
    assert names({"left": paths[0], "right": IMAGE}) == ["left", "right"]
    assert names([IMAGE, IMAGE]) == ["image_0", "image_1"]
    assert names(MASKS[:2], axes="TYX") == ["image_t000", "image_t001"]
    with pytest.raises(ia.InputError, match="Two images are called a"):
        names(paths * 2)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"image": None}, "array or a file, not None"),
        ({"image": IMAGE[0]}, "rows and columns"),
        ({"image": IMAGE[:0]}, "rows and columns"),
        ({"image": IMAGE.astype(complex)}, "not complex128"),
        ({"image": [[1, 2], [3]]}, "no regular array"),
        ({"image": "missing.tif"}, "missing.tif"),
        ({"image": []}, "Choose an image"),
        ({"image": MASKS, "crowd": {"a": MASKS}, "axes": "TYX"}, "Project"),
        ({"axes": "CYX"}, "do not fit"),
        ({"axes": "YY"}, "do not fit"),
        ({"axes": 2}, "must be letters"),
        ({"crowd": None}, "annotations"),
        ({"crowd": 3}, "type int"),
        ({"crowd": []}, "empty"),
        ({"crowd": {}}, "empty"),
        ({"crowd": [MASKS[0], None]}, "worker_1 must be an array or a file, not None"),
        ({"crowd": {"a": MASKS[0].T}}, "swapped"),
        ({"crowd": {"a": MASKS}}, "3 pages"),
        ({"crowd": {"": MASKS[0]}}, "name is empty"),
        ({"crowd": {1: MASKS[0], "1": MASKS[1]}}, "twice"),
        ({"crowd": np.moveaxis(MASKS, 0, -1)}, "first axis"),
        ({"crowd": [IMAGE]}, "photograph"),
        ({"crowd": MASKS * np.nan}, "annotations first"),
        ({"crowd": MASKS / 7}, "whole numbers|fractions"),
        ({"crowd": ["missing.csv"]}, "missing.csv"),
        ({"crowd": TABLE[["x"]]}, "the table"),
        ({"exclude": "worker_9"}, "no worker 'worker_9'"),
        ({"exclude": 4}, "no worker '4'"),
        ({"exclude": ["worker_0", "worker_1", "worker_2"]}, "Every task is excluded"),
        ({"tissue": MAJORITY[1:]}, "tissue mask is 60 × 39 px"),
        ({"tissue": 1}, "type int"),
        ({"method": "best"}, "Method must be one of"),
        ({"seed": "1"}, "Seed must be"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_wrong_input_is_refused_with_its_cause(wrong, cause):
    with pytest.raises(ia.InputError, match=cause):
        vote(**wrong)


@pytest.mark.parametrize(
    ("crowd", "cause"),
    [
        (list(MASKS), "on which of the 2 images"),
        ({"a": MASKS}, "3 items for 2 images"),
        ({"a": {"other": MASKS[0]}}, "no image 'other'"),
        ([MASKS, FLIPPED], "worker_0 holds 3 items for 2 images"),
    ],
)
def test_masks_that_fit_no_one_image_are_refused(crowd, cause):
    with pytest.raises(ia.InputError, match=cause):
        ia.Project([IMAGE, IMAGE], crowd)


def test_tissue_and_exclusions():
    left = np.indices(SHAPE)[1] < 18
    np.testing.assert_array_equal(vote(tissue=left).cells > 0, MASKS[0] == 1)
    np.testing.assert_array_equal(vote(exclude=["worker_0", "worker_1"]).mask, MASKS[2] > 0)


def test_tissue_from_a_file_or_a_folder(tmp_path):
    paths = saved(tmp_path)
    images = {"c": IMAGE, "other": IMAGE}
    for work in ia.Project(images, tissue=paths[0]).job.images:
        np.testing.assert_array_equal(work.tissue, MAJORITY)
    named, other = ia.Project(images, tissue=tmp_path).job.images
    np.testing.assert_array_equal(named.tissue, MASKS[2] > 0)
    assert other.tissue is None


def test_progress_is_a_bar_or_a_function_or_nothing(capsys):
    reports = []
    vote(progress=reports.append)
    vote(progress=False)
    assert not capsys.readouterr().err
    vote(progress=True)
    assert reports[0].phase in capsys.readouterr().err


def test_score_takes_masks_as_the_crowd():
    scores = ia.score(vote(), MASKS[0], crowd=MASKS)
    assert (scores.jaccard, scores.rank_difference) == (1, 0)
    with pytest.raises(ia.InputError, match="The reference must be an array"):
        ia.score(vote(), None)


def test_a_notebook_gets_a_picture_and_names_stay_text():
    name = "<script>alert(1)</script>"
    project = ia.Project({name: IMAGE}, {f"{name}!": MASKS[0]}, **VOTE)
    assert repr(project) == "<Project: 1 image, 1 worker, 1 task, not fused>"
    assert "not fused" in project._repr_html_()
    result = project.fuse(progress=False)
    assert re.fullmatch("<Result: 2 objects .*from 1 worker, 60 × 40 px, by vote>", repr(result))
    for page in project._repr_html_(), result._repr_html_():
        assert "<script" not in page
        assert "&lt;script" in page
    picture = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', page)[1])))
    np.testing.assert_array_equal(np.asarray(picture).any(axis=2), MAJORITY)
