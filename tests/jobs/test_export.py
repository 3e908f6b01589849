"""Each export is read back by a library that had no part in writing it."""

import csv
import json

import npe2
import numpy as np
import pytest
import shapely
import SimpleITK
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from napari.layers import Labels
from npe2.manifest.utils import import_python_name
from PIL import Image, ImageSequence
from read_roi import read_roi_zip
from scipy import ndimage
from skimage.measure import points_in_poly, regionprops

from napari_iastaple.errors import InputError
from napari_iastaple.io.exports.kinds import KINDS, Finished
from napari_iastaple.model.job import as_spacing
from napari_iastaple.project.storage.export import existing_exports, export_job
from napari_iastaple.project.storage.project_file import save_project
from napari_iastaple.project.storage.saved_results import load_job
from tests.jobs import scenes
from tests.jobs.scenes import PIXEL_SIZE, QUICK, contents, iastaple

# An L, a ring round another cell, and a cell in two parts, on an image that is not square.
SCENE = np.array(
    [
        [1, 0, 7, 7, 7, 7, 7, 0, 9],
        [1, 0, 7, 0, 0, 0, 7, 0, 0],
        [1, 0, 7, 0, 4, 0, 7, 0, 9],
        [1, 0, 7, 0, 0, 0, 7, 0, 9],
        [1, 0, 7, 7, 7, 7, 7, 0, 9],
        [1, 0, 0, 0, 0, 0, 0, 0, 9],
        [1, 1, 1, 0, 0, 0, 0, 0, 9],
    ],
    np.int32,
)


def write(kind, folder, cells, pixel_size=None):
    path = folder / KINDS[kind].file_name
    image = Finished(
        name="wing.tif", shape=cells.shape, cells=lambda: cells, spacing=as_spacing(pixel_size)
    )
    KINDS[kind].write(path, [image])
    return path


def centres(shape, origin=(0, 0)):
    return np.argwhere(np.ones(shape))[:, ::-1] + 0.5 + origin


def paint_rois(path, shape, frame=None, origin=(0, 0)):
    cells = np.zeros(shape, int)
    for name, roi in read_roi_zip(str(path)).items():
        if frame is None or roi["position"] == frame + 1:
            rings = roi.get("paths") or [list(zip(roi["x"], roi["y"], strict=True))]
            inside = sum(points_in_poly(centres(shape, origin), ring) for ring in rings) % 2 == 1
            cells[inside.reshape(shape)] = int(name.rpartition("-")[2])
    return cells


def paint_geojson(path, shape, frame=None):
    cells = np.zeros(shape, int)
    for feature in json.loads(path.read_text())["features"]:
        if frame is None or feature["geometry"]["plane"]["t"] == frame:
            polygon = shapely.geometry.shape(feature["geometry"])
            assert polygon.is_valid
            inside = shapely.contains_xy(polygon, *centres(shape).T).reshape(shape)
            assert polygon.area == inside.sum()
            cells[inside] = int(feature["properties"]["name"])
    return cells


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("factor", "kind"), [(1, np.uint16), (70_000, np.uint32)])
def test_label_tiff_keeps_ids_and_pixel_size(tmp_path, factor, kind):
    path = write("labels", tmp_path, SCENE * factor, pixel_size=0.25)
    cells = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
    np.testing.assert_array_equal(cells, (SCENE * factor).astype(kind), strict=True)
    with Image.open(path) as image:
        assert image.info["resolution"] == (4, 4)
        assert "unit=um" in image.tag_v2[270].splitlines()


@given(
    arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 3))
)
def test_polygons_enclose_exactly_their_pixels(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("polygons")
    np.testing.assert_array_equal(paint_rois(write("rois", folder, cells), cells.shape), cells)
    np.testing.assert_array_equal(
        paint_geojson(write("geojson", folder, cells), cells.shape), cells
    )


def test_rois_far_from_the_corner_stay_in_place(tmp_path):
    path = write("rois", tmp_path, np.pad(SCENE, ((6000, 0), (500, 0))))
    np.testing.assert_array_equal(paint_rois(path, SCENE.shape, origin=(500, 6000)), SCENE)


@pytest.mark.parametrize("touching", [False, True])
def test_tissue_analyzer_mask_has_thin_walls_round_the_same_cells(tmp_path, touching):
    cells = walled = scenes.sample().reference
    if touching:
        cells = cells[tuple(ndimage.distance_transform_edt(cells == 0, return_indices=True)[1])]
    with Image.open(write("tissue-analyzer", tmp_path, cells)) as image:
        mask = np.array(image)
    assert set(np.unique(mask)) == {0, 255}
    assert ndimage.binary_erosion(mask, np.ones((2, 2))).sum() < 0.01 * np.count_nonzero(mask)
    found, count = ndimage.label(mask == 0)
    pairs = np.unique(np.c_[found[found > 0], cells[found > 0]], axis=0)
    assert len(pairs) == count
    assert scenes.share_found(found, walled) > 0.95


def test_table_measures_the_cells(tmp_path):
    rows = rows_of(write("table", tmp_path, SCENE, pixel_size=0.5))
    for row, cell in zip(rows, regionprops(SCENE), strict=True):
        assert (int(row["cell"]), int(row["pixels"])) == (cell.label, cell.area)
        assert float(row["area_um2"]) == pytest.approx(float(row["area_px"]) / 4, rel=1e-5)
        centre = float(row["y_px"]) - 0.5, float(row["x_px"]) - 0.5
        assert centre == pytest.approx(cell.centroid, abs=0.01)
    assert [row["neighbour_ids"] for row in rows] == ["7", "7", "1 4 9", "7"]
    assert [row["at_edge"] for row in rows] == ["True", "False", "True", "True"]

    disc = (np.hypot(*np.mgrid[-40:41, -40:41]) < 30).astype(np.int32)
    (row,) = rows_of(write("table", tmp_path, disc))
    assert float(row["perimeter_px"]) == pytest.approx(2 * np.pi * 30, rel=0.02)
    assert row["area_um2"] == row["support"] == row["reviewed"] == ""


@pytest.mark.parametrize("kind", KINDS)
def test_no_cells_make_an_empty_export(tmp_path, kind):
    assert write(kind, tmp_path, np.zeros((4, 5), np.int32)).stat().st_size


@pytest.fixture(scope="module")
def fused_movie(tmp_path_factory):
    folder = tmp_path_factory.mktemp("movie")
    iastaple("fuse", *scenes.movie(folder), "--out", folder / "out", *QUICK)
    return folder / "out"


def test_tracks_and_junctions_of_a_folder_are_those_of_its_project(fused_movie, tmp_path):
    formats = "--format", "tracks", "--format", "junctions"
    iastaple("export", fused_movie, "--out", tmp_path / "a", *formats)
    export_job(load_job(fused_movie), tmp_path / "b", formats[1::2])
    assert len(scenes.contents(tmp_path / "a")) == 5
    assert scenes.contents(tmp_path / "a") == scenes.contents(tmp_path / "b")


@pytest.fixture
def corrected(fused_movie):
    """The movie, with one cell deleted and one accepted on its last frame."""
    job = load_job(fused_movie)
    work = job.images[2]
    deleted, accepted = np.unique(work.cells)[[5, 6]]
    work.cells[work.cells == deleted] = 0
    work.accepted.add(int(accepted))
    return job


def test_a_project_exports_the_whole_movie_as_corrected(corrected, tmp_path):
    save_project(corrected, tmp_path / "work.iastaple")
    out = tmp_path / "out"
    iastaple("export", tmp_path / "work.iastaple", "--out", out)
    with Image.open(out / "labels.tif") as stack:
        assert "frames=3" in stack.tag_v2[270]
        frames = [np.array(page) for page in ImageSequence.Iterator(stack)]
    np.testing.assert_array_equal(frames, [work.cells for work in corrected.images])
    cells = corrected.images[2].cells
    np.testing.assert_array_equal(paint_rois(out / "RoiSet.zip", cells.shape, 2), cells)
    np.testing.assert_array_equal(paint_geojson(out / "cells.geojson", cells.shape, 2), cells)
    assert len(list(out.glob("movie_t00?/handCorrection.tif"))) == 3
    rows = [row for row in rows_of(out / "measurements.csv") if row["frame"] == "2"]
    assert [int(row["cell"]) for row in rows] == list(np.unique(cells)[1:])
    reviewed = {int(row["cell"]) for row in rows if row["reviewed"] == "True"}
    assert reviewed == corrected.images[2].accepted
    assert {row["support"] for row in rows} == {"image", "corrected"}
    assert float(rows[0]["area_um2"]) == pytest.approx(
        float(rows[0]["area_px"]) * PIXEL_SIZE**2, rel=1e-5
    )


def test_a_result_folder_a_job_and_their_labels_export_alike(fused_movie, tmp_path):
    iastaple("export", fused_movie, "--out", tmp_path / "a")
    export_job(load_job(fused_movie), tmp_path / "b")
    iastaple("export", tmp_path / "a" / "labels.tif", "--out", tmp_path / "c")
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a["measurements.csv"] == b["measurements.csv"]
    for name in ("labels.tif", "cells.geojson"):
        assert a[name] == b[name] == c[name]


def test_a_frame_without_a_result_keeps_its_place(corrected, tmp_path):
    corrected.images[0].result = corrected.images[0].cells = None
    export_job(corrected, tmp_path, ["labels"])
    stack = tifffile.imread(tmp_path / "labels.tif")
    assert not stack[0].any()
    np.testing.assert_array_equal(stack[2], corrected.images[2].cells)


def test_separate_images_get_folders_and_share_the_table(tmp_path):
    out = tmp_path / "out"
    iastaple("fuse", *scenes.folder_of_images(tmp_path, count=2), "--out", out, "--method", "vote")
    before = contents(out)
    formats = ("--format", "rois", "--format", "table")
    iastaple("export", out, "--out", out, *formats, "--pixel-size", "2")
    added = {"wing0/RoiSet.zip", "wing1/RoiSet.zip", "measurements.csv"}
    assert {name: data for name, data in contents(out).items() if name not in added} == before
    assert added < contents(out).keys()
    rows = rows_of(out / "measurements.csv")
    assert {row["image"] for row in rows} == {"wing0.tif", "wing1.tif"}
    assert float(rows[0]["area_um2"]) == pytest.approx(4 * float(rows[0]["area_px"]), rel=1e-5)


def test_one_images_mask_goes_where_tissue_analyzer_looks(tmp_path):
    tifffile.imwrite(tmp_path / "wing 1.tif", SCENE)
    iastaple("export", tmp_path / "wing 1.tif", "--out", tmp_path, "--format", "tissue-analyzer")
    files = contents(tmp_path)
    assert files["wing 1/handCorrection.tif"] == files["handCorrection.tif"]


def test_exports_are_replaced_only_on_request(corrected, tmp_path):
    (tmp_path / "labels.tif").write_text("mine")
    assert existing_exports(corrected, tmp_path, KINDS) == [tmp_path / "labels.tif"]
    with pytest.raises(InputError, match="already exists"):
        export_job(corrected, tmp_path)
    assert contents(tmp_path) == {"labels.tif": b"mine"}
    export_job(corrected, tmp_path, ["labels"], overwrite=True)
    again = ("export", tmp_path / "labels.tif", "--out", tmp_path, "--overwrite")
    assert "would replace the input" in iastaple(*again, fails=True)


def test_a_bad_source_names_the_cause_and_writes_nothing(fused_movie, tmp_path):
    out = ("--out", tmp_path / "out")
    assert "no run.json" in iastaple("export", tmp_path, *out, fails=True)
    probability = fused_movie / "movie_t000" / "probability.tif"
    assert "holds fractions" in iastaple("export", probability, *out, fails=True)
    assert not (tmp_path / "out").exists()


def save_layer(layer, title, path):
    """Call a writer as napari's Save dialog does."""
    manifest = npe2.PluginManifest.from_distribution("napari-iastaple")
    (writer,) = (each for each in manifest.contributions.writers if title in each.display_name)
    (command,) = (each for each in manifest.contributions.commands if each.id == writer.command)
    data, meta, _ = layer.as_layer_data_tuple()
    assert import_python_name(command.python_name)(str(path), data, meta) == [str(path)]
    return path


@pytest.mark.parametrize(
    ("title", "kind"),
    [
        ("pixel size", "labels"),
        ("Tissue Analyzer", "tissue-analyzer"),
        ("GeoJSON", "geojson"),
        ("Table", "table"),
    ],
)
def test_a_writer_gives_the_same_file_with_the_layers_scale(tmp_path, title, kind):
    layer = Labels(SCENE.astype(np.uint8), name="wing.tif", scale=(250, 250), units="nm")
    saved = save_layer(layer, title, tmp_path / "saved")
    assert saved.read_bytes() == write(kind, tmp_path, SCENE, pixel_size=0.25).read_bytes()


def test_the_docks_layer_is_saved_with_what_the_job_knows(corrected, tmp_path):
    corrected.current = 2
    cells = corrected.images[2].cells
    layer = Labels(cells, metadata={"iastaple_job": lambda: corrected})
    rows = rows_of(save_layer(layer, "Table", tmp_path / "cells.csv"))
    assert sum(row["reviewed"] == "True" for row in rows) == 1
    assert float(rows[0]["area_um2"]) == pytest.approx(
        float(rows[0]["area_px"]) * PIXEL_SIZE**2, rel=1e-5
    )
    rois = save_layer(layer, "RoiSet", tmp_path / "rois.zip")
    np.testing.assert_array_equal(paint_rois(rois, cells.shape), cells)


def test_a_volume_is_saved_as_tiff_and_refused_as_polygons(tmp_path):
    layer = Labels(np.stack([SCENE] * 3))
    saved = save_layer(layer, "pixel size", tmp_path / "volume.tif")
    np.testing.assert_array_equal(tifffile.imread(saved), layer.data)
    with pytest.raises(InputError, match="2D"):
        save_layer(layer, "RoiSet", tmp_path / "rois.zip")


@pytest.mark.parametrize("stated", [False, True])
def test_pixels_that_are_not_square(tmp_path, stated):
    y, x = (np.indices((100, 200)) + 0.5) * np.array([0.4, 0.2])[:, None, None]
    disc = (np.hypot(y - 18, x - 22) < 15).astype(np.uint8) * 3
    tags = {} if stated else {"resolution": (5, 2.5), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "disc.tif", disc, imagej=True, **tags)
    option = ["--pixel-size", "0.2x0.4"] * stated
    iastaple("export", tmp_path / "disc.tif", "--out", tmp_path / "out", *option)
    (row,) = rows_of(tmp_path / "out" / "measurements.csv")
    measured = [float(row[name]) for name in ("area_um2", "perimeter_um", "x_um", "y_um")]
    assert measured == pytest.approx([np.pi * 15**2, np.pi * 30, 22, 18], rel=0.015)
    with tifffile.TiffFile(tmp_path / "out" / "labels.tif") as file:
        assert file.pages.first.resolution == pytest.approx((5, 2.5))
