"""CVAT, COCO, LabelMe, QuPath, ImageJ, napari and masks."""

import base64
import gzip
import zipfile

import numpy as np
import pytest
import shapely
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi
from scipy import ndimage

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.files import read_crowd, recognise
from tests.io import scenes
from tests.io.scenes import L_MASK, L_SHAPE, SHAPE, enclosed, reasons, rings, square, task_from_mask

# L_MASK, as encoded by pycocotools.
L_COMPRESSED = "63202N000000002"


def painted(path, shape=SHAPE):
    (task,) = read_crowd(path).tasks
    assert task.painted
    assert all(outline.runs is not None for outline in task.outlines)
    return enclosed(task.outlines, shape)


@pytest.mark.parametrize("kind", scenes.WRITERS)
def test_the_format_is_recognised_whatever_the_file_is_called(tmp_path, kind):
    path = scenes.write_as(kind, tmp_path, [L_SHAPE]).rename(tmp_path / "download.dat")
    assert recognise(path) == recognise(tmp_path) == kind
    assert read_crowd(path).polygon_count == 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "index,axis-0,axis-1\n0,1,2\n",
        "x,y,area\n1,2,3\n",
        "tile,x,y,width,height\na.png,0,0,1,1\n",
        '{"name": "a package", "images": []}',
        "<svg><polygon points='1,1 2,2 3,1'/></svg>",
    ],
)
def test_other_files_are_not_claimed(tmp_path, text):
    assert recognise(scenes.write_text(tmp_path / "other.csv", text)) is None


def test_images_and_other_archives_are_not_claimed(tmp_path):
    with zipfile.ZipFile(tmp_path / "papers.zip", "w") as archive:
        archive.writestr("notes.txt", "worker,task,polygon,x,y")
    scenes.write_png(tmp_path / "mask.png", L_MASK)
    assert not any(map(recognise, [*tmp_path.iterdir(), tmp_path, tmp_path / "missing"]))


@pytest.mark.parametrize(
    "counts", [[6, 3, 2, 3, 4, 1, 4, 1, 4, 1, 4, 1, 4, 1, 6], L_COMPRESSED], ids=["list", "text"]
)
def test_coco_run_lengths(tmp_path, counts):
    path = scenes.coco_file(tmp_path / "ann.json", [{"size": SHAPE, "counts": counts}])
    assert (painted(path) == L_MASK).all()


def test_the_parts_of_a_coco_object_are_one_outline(tmp_path):
    parts = [np.ravel(square(x, 0, 2)).tolist() for x in (0, 5)]
    crowd = read_crowd(scenes.coco_file(tmp_path / "ann.json", [parts, [], [[1, 2, 3]]]))
    (whole,) = crowd.tasks[0].outlines
    assert whole.runs.tolist() == [[0, 0, 2], [0, 5, 7], [1, 0, 2], [1, 5, 7]]
    assert len(reasons(crowd)) == 2


def test_a_cvat_mask_inside_its_archive(tmp_path):
    mask = '<mask rle="0, 2, 5, 2, 5, 7" left="1" top="1" width="7" height="3"/>'
    with zipfile.ZipFile(tmp_path / "ann.zip", "w") as archive:
        archive.writestr("annotations.xml", scenes.cvat_text(mask))
    assert (painted(tmp_path / "ann.zip") == L_MASK).all()


def test_cvat_tracks_give_the_frames_that_were_drawn(tmp_path):
    shapes = "".join(
        f'<polygon frame="{frame}" keyframe="{key}" outside="{out}" points="1,1;4,1;4,4"/>'
        for frame, key, out in ((2, 1, 0), (3, 0, 0), (4, 1, 0), (5, 1, 1))
    )
    text = f'<annotations><track id="0" label="cell">{shapes}</track></annotations>'
    crowd = read_crowd(scenes.write_text(tmp_path / "ann.xml", text))
    assert crowd.images == ("t002", "t004")
    assert reasons(crowd) == ["the shape was interpolated, not drawn"]


def test_labelme_keeps_every_label_unless_one_is_chosen(tmp_path):
    shapes = [
        {"label": "cell", "points": L_SHAPE},
        {"label": "Nucleus", "points": square(0, 0), "shape_type": "polygon"},
        {"label": "cell", "points": [[0, 0], [2, 2]], "shape_type": "rectangle"},
    ]
    path = scenes.labelme_file(tmp_path / "ann.json", shapes)
    assert rings(read_crowd(path)) == [L_SHAPE, square(0, 0), square(0, 0, 2)]
    assert rings(read_crowd(path, label="nucleus")) == [square(0, 0)]
    with pytest.raises(InputError, match="The labels are: Nucleus, cell"):
        read_crowd(path, label="wall")


def test_a_labelme_mask(tmp_path):
    png = scenes.write_png(tmp_path / "crop.png", L_MASK[1:4, 1:8].astype(np.uint8)).read_bytes()
    shape = {
        "shape_type": "mask",
        "points": [[1, 1], [7, 3]],
        "mask": base64.b64encode(png).decode(),
    }
    assert (painted(scenes.labelme_file(tmp_path / "ann.json", [shape])) == L_MASK).all()


@pytest.mark.parametrize("wrapping", ["geometry", "feature", "list"])
def test_geojson_multipolygons_with_holes(tmp_path, wrapping):
    closed = [[*ring, ring[0]] for ring in (square(0, 0, 5), square(1, 1, 2), square(6, 0, 2))]
    geometry = {"type": "MultiPolygon", "coordinates": [closed[:2], closed[2:]]}
    feature = {"type": "Feature", "geometry": geometry}
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}}
    data = {"geometry": geometry, "feature": feature, "list": [feature, point]}[wrapping]
    crowd = read_crowd(scenes.write_json(tmp_path / "ann.json", data))
    assert crowd.polygon_count == 1
    assert enclosed(crowd.tasks[0].outlines, SHAPE).sum() == 25 - 4 + 4


def test_compressed_geojson_on_several_frames(tmp_path):
    first = {"type": "Polygon", "coordinates": [L_SHAPE]}
    plain = scenes.write_json(tmp_path / "x", [first, {**first, "plane": {"z": 0, "t": 3}}])
    (tmp_path / "ann.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    crowd = read_crowd(tmp_path / "ann.geojson.gz")
    assert (crowd.workers, crowd.images) == (("ann",), ("t000", "t003"))


def test_imagej_lines_are_offset_by_half_a_pixel(tmp_path):
    rois = [
        scenes.roi(square(1, 1, 3), ROI_TYPE.TRACED),
        scenes.roi([*square(1, 1, 3), (1, 1)], ROI_TYPE.POLYLINE),
        scenes.roi(square(1, 1, 3), ROI_TYPE.FREELINE),
        scenes.roi(square(1, 1, 3), ROI_TYPE.POINT),
    ]
    crowd = read_crowd(scenes.roi_set(tmp_path / "ann.zip", rois))
    assert rings(crowd) == [square(1, 1, 3), square(1.5, 1.5, 3)]
    assert enclosed(crowd.tasks[0].outlines[:1], SHAPE).sum() == 9
    assert len(reasons(crowd)) == 2


def test_an_imagej_composite_keeps_its_holes(tmp_path):
    path = []
    for first, *others in (square(1, 1, 2), square(0, 0, 5), square(6, 0, 2)):
        path += [0, *first, *(value for point in others for value in (1, *point)), 4]
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, right=8, bottom=5, shape_roi_size=len(path))
    roi.multi_coordinates = np.array(path, np.float32)
    roi.tofile(tmp_path / "ann.roi")
    (task,) = read_crowd(tmp_path / "ann.roi").tasks
    assert len(task.outlines) == 1
    assert enclosed(task.outlines, SHAPE).sum() == 25


@pytest.mark.parametrize("seed", range(8))
def test_a_composite_of_rings_that_touch_is_the_mask_that_it_traces(tmp_path, seed):
    mask = np.random.default_rng(seed).random((14, 14)) < 0.65
    area = shapely.union_all([shapely.box(x, y, x + 1, y + 1) for y, x in np.argwhere(mask)])
    path = []
    for ring in shapely.get_rings(shapely.get_parts(area)):
        first, *others = ring.coords[:-1]
        path += [0, *first, *(value for point in others for value in (1, *point)), 4]
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, right=14, bottom=14, shape_roi_size=len(path))
    roi.multi_coordinates = np.array(path, np.float32)
    roi.tofile(tmp_path / "ann.roi")
    (task,) = read_crowd(tmp_path / "ann.roi").tasks
    assert np.array_equal(enclosed(task.outlines, mask.shape), mask)


def test_imagej_counts_frames_from_one_and_survives_a_damaged_roi(tmp_path):
    path = scenes.roi_set(tmp_path / "ann.zip", [scenes.roi(L_SHAPE, t_position=1)])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("cut.roi", scenes.roi(L_SHAPE).tobytes()[:70])
    crowd = read_crowd(path)
    assert (crowd.images, reasons(crowd)) == (("t000",), ["the ROI is damaged"])


def test_shapes_saved_by_napari_itself(tmp_path):
    from napari_builtins.io import napari_write_shapes

    polygon = np.array([(2, y - 0.5, x - 0.5) for x, y in L_SHAPE])
    kinds = {"shape_type": ["polygon", "line"]}
    crowd = read_crowd(
        napari_write_shapes(str(tmp_path / "ann.csv"), [polygon, polygon[:2]], kinds)
    )
    assert (rings(crowd), crowd.images, len(reasons(crowd))) == ([L_SHAPE], ("t002",), 1)


def _palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette(colours)
    return image


MASK_STYLES = {
    "gray as RGB": lambda m: Image.fromarray(m).convert("RGB"),
    "opaque RGBA": lambda m: Image.fromarray(m).convert("RGBA"),
    "red on black": lambda m: Image.fromarray(np.uint8(m[..., None] * [200, 0, 0])),
    "blue on white": lambda m: Image.fromarray(np.uint8(255 - m[..., None] * [255, 255, 0])),
    "black on clear": lambda m: Image.fromarray(np.uint8(m[..., None] * [0, 0, 0, 255])),
    "palette": lambda m: _palette(m, [0, 0, 0, 128, 0, 0]),
    "palette with white first": lambda m: _palette(~m, [255, 255, 255, 0, 0, 0]),
    "16 bits": lambda m: Image.fromarray(m * np.uint16(256)),
}


@pytest.mark.parametrize("style", MASK_STYLES)
def test_masks_however_they_are_saved(tmp_path, style):
    MASK_STYLES[style](L_MASK).save(tmp_path / "ann.png")
    assert (painted(tmp_path / "ann.png") == L_MASK).all()


@pytest.mark.parametrize("quality", [60, 95])
def test_a_jpeg_mask_loses_its_speckles(tmp_path, quality):
    mask = np.hypot(*(np.indices((60, 60)) - 30)) < 17
    Image.fromarray(mask).convert("L").save(tmp_path / "ann.jpg", quality=quality)
    assert (painted(tmp_path / "ann.jpg", mask.shape) == mask).all()


def test_touching_labels_stay_apart_even_if_they_fill_a_byte(tmp_path):
    labels = np.kron(np.arange(256).reshape(16, 16), np.ones((4, 4))).astype(np.uint8)
    path = scenes.write_png(tmp_path / "ann.png", np.pad(labels, 30))
    assert read_crowd(path).polygon_count == 255
    (first,) = read_crowd(path, label="1").tasks[0].outlines
    assert first.runs.tolist() == [[row, 34, 38] for row in range(30, 34)]


def test_a_photograph_is_not_a_mask(tmp_path):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(120, 99, (64, 64)), 1)
    photograph = scenes.write_png(tmp_path / "wing.png", noise.astype(np.uint8))
    with pytest.raises(InputError, match="looks like a photograph"):
        read_crowd(photograph)
    scenes.labelme(tmp_path / "ann.json", [L_SHAPE])
    assert read_crowd(tmp_path).workers == ("ann",)


def test_probabilities_are_not_a_mask():
    with pytest.raises(InputError, match="ann holds values that are not whole numbers"):
        task_from_mask("ann", L_MASK / 2)


def test_a_long_table_is_recognised_wherever_the_glimpse_ends(tmp_path):
    for padding in ("", " "):
        text = f"worker,task,polygon,x,y{padding}\n" + "я" * 70_000
        assert recognise(scenes.write_text(tmp_path / "a.csv", text)) == "crowd table"
