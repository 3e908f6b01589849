"""The shapes and planes of ImageJ, QuPath, napari, VIA and Cellpose."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from skimage.draw import ellipse

from napari_iastaple.errors import InputError, LimitError, OptionError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.files import read_crowd, recognise
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.io.values import pack_tasks, unpack_tasks
from tests.io import scenes
from tests.io.scenes import enclosed, reasons, rings, square

NOISE = np.random.default_rng(0).integers(0, 255, (100, 100), np.uint8)
BOX = {"left": 10, "top": 20, "right": 70, "bottom": 60}


def polygons(crowd):
    return [shapely.Polygon(o.points, o.holes) for task in crowd.tasks for o in task.outlines]


def stack(folder, axes, planes, stated=None):
    pixels = np.broadcast_to(NOISE, (*planes, *NOISE.shape))
    tifffile.imwrite(folder / "wing.tif", pixels, imagej=True, metadata={"axes": axes})
    return open_images(folder / "wing.tif", axes=stated)


def placed(path, images, **options):
    """For each image, the number of outlines in each of its tasks."""
    crowd = read_crowd(path, images=images, **options)
    return [[len(t.outlines) for t in crowd_for_image(crowd, i, images).tasks] for i in images]


def on_planes(folder, *planes):
    features = [
        {"type": "Polygon", "coordinates": [square(20 * i, 9, 15)], "plane": {"z": z, "t": t}}
        for i, (t, z) in enumerate(planes)
    ]
    return scenes.write_json(folder / "ann.geojson", features)


def on_positions(folder, *positions):
    rois = [scenes.roi(square(20 * i, 9, 15), **each) for i, each in enumerate(positions)]
    return scenes.roi_set(folder / "ann.zip", rois)


@given(st.floats(1, 500), st.floats(1, 500), st.floats(-360, 360))
def test_turned_shapes_agree_with_shapely(width, height, angle):
    box = shapely.box(-width / 2, -height / 2, width / 2, height / 2)
    oval = shapely.affinity.scale(shapely.Point(0, 0).buffer(1, 64), width, height)
    for ours, upright in (
        (shapes.rectangle((3 - width / 2, 4 - height / 2), (width, height), angle), box),
        (shapes.ellipse((3, 4), (width, height), angle), oval),
    ):
        theirs = shapely.affinity.rotate(upright, angle, (0, 0))
        gap = shapely.hausdorff_distance(shapely.Polygon(ours - (3, 4)), theirs)
        assert gap < 0.001 * max(width, height)
        assert shapely.Polygon(ours).area == pytest.approx(theirs.area, rel=0.002)


@pytest.mark.parametrize(
    ("settings", "area"),
    [
        ({"roitype": ROI_TYPE.OVAL}, np.pi * 30 * 20),
        ({"roitype": ROI_TYPE.RECT}, 2400),
        ({"roitype": ROI_TYPE.RECT, "rounded_rect_arc_size": 20}, 2400 - (4 - np.pi) * 100),
    ],
)
def test_imagej_ovals_and_rectangles(tmp_path, settings, area):
    ImagejRoi(**BOX, **settings).tofile(tmp_path / "ann.roi")
    (found,) = polygons(read_crowd(tmp_path / "ann.roi"))
    assert found.area == pytest.approx(area, rel=0.002)
    assert found.bounds == pytest.approx((10, 20, 70, 60))


def test_a_spline_through_six_points_of_a_circle_is_nearly_that_circle(tmp_path):
    nodes = 50 + 30 * np.exp(1j * np.pi / 3 * np.arange(6))
    roi = ImagejRoi.frompoints(np.c_[nodes.real, nodes.imag + 50])
    roi.options |= ROI_OPTIONS.SPLINE_FIT
    roi.tofile(tmp_path / "ann.roi")
    (found,) = polygons(read_crowd(tmp_path / "ann.roi"))
    assert found.area == pytest.approx(np.pi * 900, rel=0.01)


def test_a_composite_with_curved_segments(tmp_path):
    # A parabola encloses 2/3 of base times height, and this cubic 3/5 of its control box.
    path = [0, 0, 50, 2, 30, 10, 60, 50, 3, 60, 80, 0, 80, 0, 50, 4]
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, **BOX, shape_roi_size=len(path))
    roi.multi_coordinates = np.array(path, np.float32)
    roi.tofile(tmp_path / "ann.roi")
    (found,) = polygons(read_crowd(tmp_path / "ann.roi"))
    assert found.area == pytest.approx(800 + 1080, rel=0.01)


def with_overlay(path, pixels, rois):
    overlays = [roi.tobytes() for roi in rois]
    tifffile.imwrite(path, pixels, imagej=True, metadata={"Overlays": overlays})
    return path


def test_an_overlay_is_read_without_its_text_and_scale_bar(tmp_path, monkeypatch):
    text = ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, text="5 um", **BOX)
    bar = ImagejRoi(roitype=ROI_TYPE.RECT, name="|SB|", **BOX)
    path = with_overlay(tmp_path / "ann.tif", NOISE, [scenes.roi(square(5, 5, 9)), text, bar])
    crowd = read_crowd(path)
    assert (rings(crowd), len(reasons(crowd))) == ([square(5, 5, 9)], 2)
    assert recognise(path) is None
    monkeypatch.setattr(limits, "FILES", 2)
    with pytest.raises(LimitError):
        read_crowd(path)


def test_a_mask_with_an_overlay_stays_a_mask(tmp_path):
    mask = np.pad(np.full((9, 9), 255, np.uint8), 20)
    (task,) = read_crowd(
        with_overlay(tmp_path / "a.tif", mask, [scenes.roi(square(0, 0, 5))])
    ).tasks
    assert task.painted


def test_napari_ellipses_and_rectangles_may_be_turned(tmp_path):
    from napari_builtins.io import napari_write_shapes

    box = np.array([(10, 40), (40, 80), (56, 68), (26, 28)], float)
    kinds = {"shape_type": ["rectangle", "ellipse", "path"]}
    crowd = read_crowd(napari_write_shapes(str(tmp_path / "ann.csv"), [box] * 3, kinds))
    rectangle, oval = polygons(crowd)
    assert (rectangle.area, oval.area) == pytest.approx((1000, 250 * np.pi), rel=0.002)
    assert rectangle.buffer(0.01).contains(oval)
    assert reasons(crowd) == ["an open line is not an outline"]


def test_a_slice_is_not_a_frame(tmp_path):
    path = on_planes(tmp_path, (0, 3), (1, 3), (1, 2))
    tasks = unpack_tasks(json.loads(json.dumps(pack_tasks(read_crowd(path).tasks))))
    assert {t.image: [o.z for o in t.outlines] for t in tasks} == {"t000": [3], "t001": [3, 2]}
    assert placed(on_planes(tmp_path, (0, 2)), stack(tmp_path, "TYX", [3])) == [[1], [], []]


def test_slices_are_frames_where_the_movie_was_saved_as_slices(tmp_path):
    images = stack(tmp_path, "ZYX", [3], stated="TYX")
    assert placed(on_planes(tmp_path, (0, 2)), images) == [[], [], [1]]


def test_a_position_is_a_channel_of_a_still_and_a_frame_of_a_movie(tmp_path):
    path = on_positions(tmp_path, {"position": 1}, {"position": 2})
    assert placed(path, stack(tmp_path, "CYX", [2])) == [[2]]
    assert placed(path, stack(tmp_path, "TYX", [2])) == [[1], [1]]
    assert placed(path, stack(tmp_path, "TCYX", [2, 2])) == [[1], [1]]


@pytest.mark.parametrize("axis", ["position", "z_position", "t_position"])
def test_rois_of_several_slices_are_one_task_on_their_mean_if_asked(tmp_path, axis):
    path = on_positions(tmp_path, {axis: 1}, {axis: 4}, {axis: 7}, {})
    images = stack(tmp_path, "YX", [])
    with pytest.raises(OptionError, match=r"mean or projection, pass drawn_on='wing\.tif'"):
        placed(path, images)
    assert placed(path, images, drawn_on="wing.tif") == [[4]]


def test_naming_a_frame_leaves_other_frames_alone(tmp_path):
    path = on_positions(tmp_path, {"position": 1}, {"position": 2}, {})
    assert placed(path, stack(tmp_path, "TYX", [3]), drawn_on="2") == [[1], [1], [1]]


def test_a_shape_that_is_lost_leaves_its_own_frame_incomplete(tmp_path):
    path = on_planes(tmp_path, (0, 0), (1, 0), (1, 1))
    features = json.loads(path.read_text())
    del features[2]["coordinates"]
    scenes.write_json(path, features)
    assert [task.incomplete for task in read_crowd(path).tasks] == [False, True]
    assert [task.incomplete for task in read_crowd(path, drawn_on="mean.tif").tasks] == [True]


def test_cellpose_outlines_give_back_the_mask(tmp_path):
    mask = np.zeros((40, 50), bool)
    mask[ellipse(20, 22, 9, 15, rotation=0.5)] = True
    # Cellpose lists the mask's outermost pixels in turn.
    edge = mask & ~np.all([np.roll(mask, s, axis) for s in (1, -1) for axis in (0, 1)], axis=0)
    y, x = np.nonzero(edge)
    line = ",".join(f"{x[i]},{y[i]}" for i in np.argsort(np.arctan2(y - 20, x - 22)))
    for name in ("wing_cp_outlines.txt", "renamed.txt"):
        crowd = read_crowd(scenes.write_text(tmp_path / name, f"{line}\n\n1,1,1,3,3,3\n1,2,x\n"))
        np.testing.assert_array_equal(enclosed(crowd.tasks[0].outlines[:1], mask.shape) > 0, mask)
        assert (crowd.polygon_count, reasons(crowd)) == (2, ["it is malformed"])


def test_a_table_of_numbers_is_not_cellposes(tmp_path):
    with pytest.raises(InputError, match="not an annotation file"):
        read_crowd(scenes.write_text(tmp_path / "counts.txt", "1,2,3,4,5,6\n" * 9))


@pytest.mark.parametrize("saved_as", ["export", "project", "version 1"])
def test_via_shapes(tmp_path, saved_as):
    drawn = [
        {"name": "polygon", "all_points_x": [0, 9, 9], "all_points_y": [0, 0, 8]},
        {"name": "rect", "x": 5, "y": 6, "width": 10, "height": 20},
        {"name": "circle", "cx": 50, "cy": 40, "r": 10},
        {"name": "ellipse", "cx": 50, "cy": 40, "rx": 20, "ry": 5, "theta": np.pi / 2},
        {"name": "polyline", "all_points_x": [0, 9, 19, 29], "all_points_y": [0, 0, 8, 8]},
        {"name": "point", "cx": 1, "cy": 1},
    ]
    regions = [{"shape_attributes": each, "region_attributes": {"type": "cell"}} for each in drawn]
    regions = dict(enumerate(regions)) if saved_as == "version 1" else regions
    data = {"wing.png12": {"filename": "wing.png", "regions": regions, "file_attributes": {}}}
    data = {"_via_settings": {}, "_via_img_metadata": data} if saved_as == "project" else data
    crowd = read_crowd(scenes.write_json(tmp_path / "ann.json", data), label="cell")
    expected = [(0, 0, 9, 8), (5, 6, 15, 26), (40, 30, 60, 50), (45, 20, 55, 60)]
    np.testing.assert_allclose(shapely.bounds(polygons(crowd)), expected)
    assert (crowd.images, len(reasons(crowd))) == (("wing.png",), 2)


def test_cellpose_outlines_obey_the_limit_on_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 9999)
    with pytest.raises(LimitError):
        read_crowd(scenes.write_text(tmp_path / "a_cp_outlines.txt", "1,1,1,3,3,3\n" * 999))
