"""COCO and YOLO data sets, read back by pycocotools and by scikit-image's rasteriser."""

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from skimage.draw import polygon2mask

import napari_iastaple as ia
from napari_iastaple.io.exports.datasets import write_coco, write_yolo
from napari_iastaple.io.exports.kinds import Finished
from tests.jobs import scenes
from tests.jobs.scenes import iastaple

FORMATS = pytest.mark.parametrize("kind", ["coco", "yolo"])


def read(folder, stem):
    """A picture, and the class and mask of each of its objects."""
    if folder.name == "coco":
        coco = COCO(folder / "annotations.json")
        (image,) = (each for each in coco.imgs.values() if each["file_name"] == f"{stem}.png")
        found = []
        for each in coco.imgToAnns[image["id"]]:
            mask = coco.annToMask(each) > 0
            y, x = np.nonzero(mask)
            assert each["bbox"] == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
            assert each["area"] == len(x)
            found.append((coco.cats[each["category_id"]]["name"], mask))
        return np.asarray(Image.open(folder / "images" / image["file_name"])), found
    settings = yaml.safe_load((folder / "data.yaml").read_text())
    picture = np.asarray(Image.open(folder / settings["train"] / f"{stem}.png"))
    found, shape = [], picture.shape[:2]
    for line in (folder / f"labels/train/{stem}.txt").read_text().splitlines():
        number, *shares = line.split()
        points = np.array(shares, np.float32).reshape(-1, 2)[:, ::-1]
        assert 0 <= points.min() <= points.max() <= 1
        found.append((settings["names"][int(number)], polygon2mask(shape, points * shape - 0.5)))
    return picture, found


def assert_objects(found, expected):
    assert [name for name, _ in found] == [name for name, _ in expected]
    np.testing.assert_array_equal([mask for _, mask in found], [mask for _, mask in expected])


def finished(labels, classes, reviewed=True, **more):
    columns = {"class": classes, "class_probability": 1.0, "reviewed": reviewed}
    return Finished(
        name="a",
        shape=labels.shape,
        cells=lambda: labels,
        review=lambda: pd.DataFrame({"cell": np.unique(labels[labels > 0]), **columns}),
        pixels=lambda: np.full(labels.shape, 9, np.uint8),
        answered=lambda: np.ones(labels.shape, bool),
        coverage=lambda: np.full(labels.shape, 3),
        target="objects",
        class_names=tuple(filter(None, dict.fromkeys(classes))),
        **more,
    )


def write(kind, tmp_path, image, cells="all"):
    notes, folder = [], tmp_path / kind
    writer, name = {"coco": (write_coco, "annotations.json"), "yolo": (write_yolo, "data.yaml")}[
        kind
    ]
    writer(folder / name, {"a": image}, cells, notes.append)
    return *read(folder, "a"), notes


@FORMATS
def test_every_pixel_and_class_name_comes_back(kind, tmp_path):
    labels = np.zeros((40, 70), np.int32)
    labels[2:20, 2:20] = 1
    labels[6:16, 6:16] = 0
    labels[9:12, 9:12] = labels[30:35, 3:9] = 1
    labels[2:20, 20:25] = 2
    labels[0, 0], labels[-1, -1] = 3, 900
    labels[5:30, 35:65] = np.random.default_rng(0).choice([0, 5, 6], (25, 30))
    names = ["yes", "007", "a: b #c", "null", 'é"\n🙂', "[x]"]
    picture, found, notes = write(kind, tmp_path, finished(labels, names))
    masks = (labels == cell for cell in (1, 2, 3, 5, 6, 900))
    assert_objects(found, list(zip(names, masks, strict=True)))
    assert (picture == 9).all()
    assert not notes


def test_yolo_vertices_round_down_into_their_object(tmp_path):
    labels = np.zeros((30, 70), np.int32)
    labels[3:9, 11:20] = 1
    write("yolo", tmp_path, finished(labels, ["a"]))
    points = np.loadtxt(tmp_path / "yolo/labels/train/a.txt", np.float32)[1:].reshape(-1, 2)
    corners = (points * (70, 30)).astype(int).tolist()
    assert sorted(corners) == [[11, 3], [11, 8], [19, 3], [19, 8]]


@FORMATS
def test_what_is_left_out_is_hidden_with_all_that_it_overlaps(kind, tmp_path):
    cells, nuclei = np.zeros((2, 20, 80), np.int32)
    for at in range(4):
        cells[3:17, 20 * at + 3 : 20 * at + 17] = nuclei[8:12, 20 * at + 8 : 20 * at + 12] = at + 1
    inner = {"nucleus": finished(nuclei, ["nucleus"] * 4, [True, True, False, True])}
    image = finished(cells, ["cell", "cell", "cell", ""], [True, False, True, True], inner=inner)
    picture, found, notes = write(kind, tmp_path, image, "reviewed")
    assert_objects(found, [("cell", cells == 1), ("nucleus", nuclei == 1)])
    assert (picture[cells == 1] == 9).all()
    assert (picture[cells > 1] == 114).all()
    assert "6 objects" in notes[0]


@FORMATS
def test_the_command_exports_packed_cells(kind, tmp_path):
    image = scenes.save_image(tmp_path / "wing.tif", scenes.sample().image)
    crowd = scenes.save_crowds(tmp_path / "crowd.csv", {None: 0})
    iastaple("fuse", image, crowd, "--out", tmp_path / "results", "--method", "vote")
    options = "--format", kind, "--format", "labels", "--training-cells", "all"
    iastaple("export", tmp_path / "results", "--out", tmp_path / "out", *options)
    cells = np.asarray(Image.open(tmp_path / "out/labels.tif"))
    found = read(tmp_path / "out" / kind, "wing")[1]
    assert_objects(found, [("cell", cells == cell) for cell in np.unique(cells)[1:]])


def fused(images, mask, **options):
    crowd = {name: [mask, mask] for name in images}
    project = ia.Project(images, crowd, method="vote", target="objects", **options)
    project.fuse(progress=False)
    return project


@FORMATS
def test_a_second_export_replaces_the_images_of_the_first(kind, tmp_path):
    mask = np.zeros((30, 40), bool)
    mask[5:15, 5:20] = True
    image = (mask * 3000 + 500).astype(np.uint16)
    fused({"a": image, "b": image}, mask).export(tmp_path, kind)
    for stem in "ab":
        picture, found = read(tmp_path / kind, stem)
        assert_objects(found, [("object", mask)])
        np.testing.assert_array_equal(picture, np.dstack([mask * 255] * 3))
    files = fused({"c": image}, mask).export(tmp_path, kind, overwrite=True)
    assert set(files) == {path for path in tmp_path.rglob("*") if path.is_file()}


@FORMATS
def test_a_volume_is_refused(kind, tmp_path):
    mask = np.zeros((5, 30, 40), bool)
    mask[1:4, 5:15, 5:20] = True
    with pytest.raises(ia.InputError, match="cannot hold a volume"):
        fused({"a": mask * 200}, mask, axes="ZYX").export(tmp_path, kind)
