"""Images that are too large to fuse whole are fused where they are annotated."""

import gc
import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
import roifile
import shapely
import tifffile

import napari_iastaple as ia
from napari_iastaple.errors import InputError, LimitError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from tests.jobs import slides
from tests.jobs.scenes import PIXEL_SIZE, QUICK, iastaple, sample


@pytest.fixture(autouse=True)
def _lowered_limit(monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", slides.LIMIT)


@pytest.fixture
def slide(tmp_path):
    return slides.save(tmp_path)[0]


def box(x, y, side=20):
    return Outline(np.array([(0, 0), (side, 0), (side, side), (0, side)], float) + np.array([x, y]))


def triangle(x, y):
    return Outline(box(x, y).points[:3])


def drawn(*outlines, **fields):
    return Crowd((Task("ann", "1", outlines, **fields),))


def boxes(project):
    return [(each.on_slide.x, each.on_slide.y, *each.shape[::-1]) for each in project.images]


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    ("save", "name"), [(slides.save_tiff, "a.tif"), (slides.save_zarr, "a.zarr")]
)
def test_regions_are_joined_and_hold_the_slides_pixels(tmp_path, save, name, channels):
    image = np.random.default_rng(0).integers(0, 255, (*slides.SHAPE, *channels), np.uint8)
    # The third touches neither of the first two, but lies in the box round both.
    corners = (200, 200), (340, 340), (480, 100), (1070, 870)
    project = ia.Project(save(tmp_path / name, image), drawn(*(triangle(*at) for at in corners)))
    assert boxes(project) == [(136, 36, 428, 388), (1006, 806, 94, 94)]
    for region, (x, y, width, height) in zip(project.images, boxes(project), strict=True):
        np.testing.assert_array_equal(region.load(), image[y : y + height, x : x + width])


def test_an_image_within_the_limit_stays_whole(slide, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 900 * 1100)
    assert [each.shape for each in ia.Project(slide, slides.crowd()).images] == [slides.SHAPE]


def test_a_tile_and_an_empty_box_are_regions_and_no_objects(slide):
    cells = [triangle(110 + 25 * at, 110) for at in range(3)]
    tiled = Task("bob", "1", (triangle(710, 110),), tile=Tile("t", 700, 100, 90, 80))
    crowd = Crowd((*drawn(box(100, 100, 100), *cells, box(500, 600, 100)).tasks, tiled))
    project = ia.Project(slide, crowd)
    assert boxes(project) == [(36, 36, 228, 228), (636, 36, 218, 208), (436, 536, 228, 228)]
    placed = [crowd_for_image(crowd, each, project.images).tasks for each in project.images]
    assert [(task.worker, len(task.outlines), task.tile.box) for (task,) in placed] == [
        ("ann", 3, (64, 64, 100, 100)),
        ("bob", 1, (64, 64, 90, 80)),
        ("ann", 0, (64, 64, 100, 100)),
    ]


def test_files_are_in_the_slides_coordinates(tmp_path):
    out, files = tmp_path / "out", tmp_path / "files"
    said = iastaple("fuse", *slides.save(tmp_path), "--out", out, *QUICK)
    iastaple("report", out, "--out", tmp_path / "report.html")
    for text in (said, (tmp_path / "report.html").read_text()):
        assert "Cells were kept only in the boxes and tiles" in text
    cells = pd.concat(map(pd.read_csv, out.glob("*/cells.csv"))).set_index("cell").sort_index()
    assert cells.index.is_unique
    for folder in out.glob("slide_*"):
        own = set(pd.read_csv(folder / "cells.csv").cell)
        assert own == set(np.unique(tifffile.imread(folder / "cells.tif"))) - {0}
        assert own >= set(pd.read_csv(folder / "walls.csv").b)

    formats = ["geojson", "rois", "table", "junctions", "labels"]
    iastaple("export", out, "--out", files, *(f"--format={each}" for each in formats))
    assert list(files.rglob("*.geojson")) == [files / "cells.geojson"]
    features = json.loads((files / "cells.geojson").read_text())["features"]
    shapes = {int(f["properties"]["name"]): shapely.geometry.shape(f["geometry"]) for f in features}
    table = pd.read_csv(files / "measurements.csv").set_index("cell").sort_index()
    assert sorted(shapes) == list(table.index) == list(cells.index)
    centres = shapely.get_coordinates(shapely.centroid([shapes[cell] for cell in table.index]))
    np.testing.assert_allclose(cells[["x", "y"]], centres, atol=0.01)
    np.testing.assert_allclose(table[["x_px", "y_px"]], centres, atol=0.01)
    np.testing.assert_allclose(table[["x_um", "y_um"]], centres * PIXEL_SIZE, atol=0.01)
    assert table.support.tolist() == cells.support.tolist()
    assert table.filter(like="ch0").notna().to_numpy().mean() > 0.9
    rois = {roi.name: (roi.left, roi.top) for roi in roifile.roiread(files / "RoiSet.zip")}
    assert rois == {f"cell-{cell}": shape.bounds[:2] for cell, shape in shapes.items()}
    for wall in pd.read_csv(files / "junctions.csv").itertuples():
        assert str(wall.cell_b) in str(table.neighbour_ids[wall.cell_a]).split()
        assert shapes[wall.cell_a].envelope.distance(shapely.Point(wall.x_px, wall.y_px)) < 3
    for seed, corner in enumerate(slides.CORNERS):
        truth = sample(seed).reference
        true = [np.argwhere(truth == cell).mean(axis=0)[::-1] for cell in np.unique(truth)[1:]]
        nearest = np.linalg.norm(np.add(true, corner)[:, None] - centres, axis=2).min(axis=1)
        assert np.median(nearest) < 2

    ia.Project.open(out).save(tmp_path / "work.iastaple")
    (tmp_path / "slide.ome.tif").unlink()
    project = ia.Project.open(tmp_path / "work.iastaple")
    project.export(tmp_path / "again", formats)
    for name in ("cells.geojson", "measurements.csv", "junctions.csv"):
        assert (tmp_path / "again" / name).read_text() == (files / name).read_text()
    project.fuse(progress=False)
    assert all(len(result.tasks) for result in project.results.values())


def test_regions_follow_the_crowd_and_keep_corrections(slide):
    project = ia.Project(slide, method="vote")
    project.set_crowd(slides.crowd([1]))
    cell = int(project.fuse(progress=False).cell_table.cell.iloc[0])
    project.editor().delete(cell)
    project.set_crowd(both := slides.crowd())
    assert (len(project.images), project.job.current) == (2, 1)
    assert cell not in project.result.cells
    beside = replace(both.tasks[0], name="2", outlines=(triangle(755, 640),))
    with pytest.raises(InputError, match="would be lost"):
        project.set_crowd(Crowd((*both.tasks, beside)))
    assert project.crowd.tasks == both.tasks


def test_refusals(slide, tmp_path):
    with pytest.raises(InputError, match="it has none yet"):
        ia.fuse(slide, drawn(), progress=False)
    with pytest.raises(InputError, match="fuses its annotated regions"):
        ia.fuse(slide, drawn(triangle(20, 20)), progress=False)
    with pytest.raises(InputError, match="They all lie outside it"):
        ia.fuse(slide, drawn(triangle(2000, 2000)), progress=False)
    with pytest.raises(
        LimitError, match=r"region of slide\.ome\.tif at x = 36, y = 36 is 728 x 728"
    ):
        ia.Project(slide, drawn(box(100, 100, 600)))
    tifffile.imwrite(tmp_path / "strips.tif", slides.pixels())
    with pytest.raises(LimitError, match="must be a tiled TIFF"):
        ia.Project(tmp_path / "strips.tif", slides.crowd())
    mask = slides.save_tiff(tmp_path / "ann.tif", np.eye(*slides.SHAPE, dtype=np.uint8))
    for given in ({"crowd": mask}, {"crowd": slides.crowd(), "tissue": mask}):
        with pytest.raises(LimitError, match=r"ann\.tif is 1100 x 900 px.*Masks and arrays"):
            ia.Project(slide, **given)


def test_arrays_of_the_slides_size_are_read(slide):
    mask = np.zeros(slides.SHAPE, bool)
    mask[100:120, 100:120] = mask[700:720, 900:930] = True
    project = ia.Project(slide, [mask, mask, mask], method="vote", target="objects")
    project.fuse(progress=False)
    project.set_current(1)
    assert project.measurements()[["x_px", "y_px", "pixels"]].values.tolist() == [[915, 710, 600]]


@pytest.mark.parametrize("kind", ["boxes", "tiles", "outlines", "draft"])
def test_no_cell_lies_outside_what_was_annotated(tmp_path, kind):
    rows, columns = np.indices(slides.SHAPE) % 40 - 19.5
    noise = np.random.default_rng(0).integers(0, 20, slides.SHAPE)
    image = (150 * (np.hypot(rows, columns) < 10) + noise).astype(np.uint8)
    # The two overlap, and the image has cells in the corners round them too.
    corners = [(200, 200)] if kind == "outlines" else [(200, 200), (320, 320)]
    steps = range(20, 160, 40)
    inside = [[(x + a, y + b) for a in steps for b in steps] for x, y in corners]
    turn = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring, tasks = 10 * np.c_[np.cos(turn), np.sin(turn)], []
    for worker in ("ann", "bob", "cy"):
        for corner, centres in zip(corners, inside, strict=True):
            frame = [box(*corner, 160)] * (kind in ("boxes", "draft"))
            outlines = (*frame, *(Outline(ring + centre) for centre in centres))
            tile = Tile(str(corner), *corner, 160, 160) if kind == "tiles" else None
            tasks.append(Task(worker, str(corner), outlines, tile=tile))
    everywhere = [(x, y) for x in range(20, 600, 40) for y in range(20, 600, 40)]
    draft = drawn(*(Outline(ring + each) for each in everywhere)) if kind == "draft" else None
    slide = slides.save_tiff(tmp_path / "slide.tif", image)
    project = ia.Project(slide, Crowd(tuple(tasks)), draft=draft, target="objects")
    result = project.fuse(progress=False)
    found = project.measurements()[["x_px", "y_px"]].round(-1).to_numpy().tolist()
    assert sorted(map(tuple, found)) == sorted({each for own in inside for each in own})
    assert np.isnan(result.probability[:60]).all()


def test_a_reopened_project_refuses_annotations_elsewhere(slide, tmp_path):
    ia.Project(slide, drawn(first := triangle(200, 200))).save(tmp_path / "work.iastaple")
    project = ia.Project.open(tmp_path / "work.iastaple")
    project.set_crowd(drawn(first, triangle(230, 200)))
    # The second reaches over the region's edge.
    for x in (700, 275):
        with pytest.raises(InputError, match=f"outside the regions .* x = {x}, y = 200"):
            project.set_crowd(drawn(first, triangle(x, 200)))
    assert project.crowd.tasks[0].outlines[1].points[0, 0] == 230


@pytest.mark.parametrize("ome", [False, True])
@pytest.mark.parametrize("place", [0, 1])
def test_a_slides_label_and_macro_picture_are_no_images(tmp_path, ome, place):
    series = [(np.zeros((60, width), np.uint8), None) for width in (70, 200)]
    series.insert(place, (image := slides.pixels(), (64, 64)))
    with tifffile.TiffWriter(tmp_path / "scan.tif", ome=ome) as file:
        for pixels, tile in series:
            file.write(pixels, tile=tile, metadata={} if ome else None)
    (region,) = ia.Project(tmp_path / "scan.tif", drawn(triangle(164, 164))).images
    assert region.name == ("scan_s2_x100_y100.tif" if place else "scan_x100_y100.tif")
    np.testing.assert_array_equal(region.load(), image[100:248, 100:248])


@pytest.mark.parametrize("tile", [None, (16, 16)])
@pytest.mark.parametrize("name", ["scan.svs", "scan.ome.tif"])
def test_pictures_that_a_small_file_calls_label_or_macro_are_no_images(tmp_path, name, tile):
    with tifffile.TiffWriter(tmp_path / name) as file:
        for width, title in (64, "tissue"), (32, "thumbnail"), (48, "label"), (80, "macro image"):
            said = {"description": f"Aperio Image Library\n{title}", "metadata": None}
            stated = {"metadata": {"Name": title}} if "ome" in name else said
            file.write(np.full((64, width), width, np.uint8), tile=tile, **stated)
    (image,) = ia.Project(tmp_path / name).images
    assert image.name == name
    np.testing.assert_array_equal(image.load(), np.full((64, 64), 64))


def test_results_depend_on_a_slides_regions_and_on_no_other_pixel(tmp_path):
    path, out, pixels = tmp_path / "scan.tif", tmp_path / "out", slides.pixels().copy()
    tifffile.imwrite(path, pixels, tile=(64, 64))
    rows = [f"{w},1,1,{x},{y}" for w in "ab" for x, y in triangle(164, 164).points]
    (tmp_path / "crowd.csv").write_text("\n".join(["worker,task,polygon,x,y", *rows]))
    iastaple("fuse", path, tmp_path / "crowd.csv", "--method", "vote", "--out", out)
    pixels[800, 800] ^= 1
    tifffile.imwrite(path, pixels, tile=(64, 64))
    assert len(ia.Project.open(out).results) == 1

    record = json.loads((out / "run.json").read_text())
    record["inputs"][0]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    whole = shutil.copytree(out, tmp_path / "hashed-whole")
    (whole / "run.json").write_text(json.dumps(record))
    assert len(ia.Project.open(whole).results) == 1

    pixels[170, 170] ^= 1
    tifffile.imwrite(path, pixels, tile=(64, 64))
    for folder in (out, whole):
        with pytest.raises(InputError, match="has changed"):
            ia.Project.open(folder)


@pytest.fixture
def aperio(tmp_path):
    said = "Aperio Image Library v12\r\n1100x900 (64x64)|AppMag = 40|MPP = 0.2520|Left = 25.7"
    path = tmp_path / "he.svs"
    tifffile.imwrite(path, slides.pixels(), tile=(64, 64), description=said, metadata=None)
    return path


def test_an_aperio_slide_has_its_pixel_size(aperio):
    assert ia.Project(aperio, drawn(triangle(164, 164))).images[0].spacing == (0.252, 0.252)


@pytest.mark.filterwarnings(
    "error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning"
)
def test_reading_a_region_leaves_no_file_open(slide):
    ia.Project(slide, drawn(triangle(164, 164))).images[0].load()
    assert str(slide) not in [each.path for each in psutil.Process().open_files()]
    gc.collect()


def test_a_regions_name_ends_in_the_slides_suffix(aperio):
    assert ia.Project(aperio, drawn(triangle(164, 164))).images[0].name == "he_x100_y100.svs"


def test_a_region_whose_workers_are_excluded_has_no_cells(slide):
    lone = replace(slides.crowd([1]).tasks[0], worker="eve")
    project = ia.Project(slide, Crowd((*slides.crowd([0]).tasks, lone)))
    project.exclude("eve")
    project.fuse(progress=False)
    first, second = project.results.values()
    assert first.cells.any()
    assert not second.cells.any()
    assert second.messages[-1].startswith("No annotations are left")
