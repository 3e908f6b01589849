"""What a picture's file says of itself: its place, its segments and its series."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
import zarr
from PIL import Image

import napari_iastaple as ia
from napari_iastaple.errors import InputError, LimitError, OptionError
from napari_iastaple.geometry.runs import pixel_count
from napari_iastaple.io.annotations.options import DEFAULTS
from napari_iastaple.io.images.sources import open_images, open_mask, read_labels
from napari_iastaple.io.inputs.masks import as_classes
from napari_iastaple.model.result import class_values
from tests.io import test_picture_formats as formats

CELLS = np.zeros((8, 30, 40), np.uint8)
CELLS[2:6, 4:12, 5:15], CELLS[1:6, 16:26, 6:14], CELLS[2:7, 8:20, 22:34] = 1, 2, 3
NUCLEI = np.zeros_like(CELLS)
NUCLEI[3:5, 6:9, 8:11] = NUCLEI[3:5, 19:22, 9:12] = NUCLEI[3:5, 12:15, 26:29] = 1
PLANE = CELLS[3]
STACK = np.random.default_rng(0).normal(50 + 100 * (CELLS > 0), 5).astype(np.uint8)
QUICK = {"method": "vote", "progress": False}


def itk(values):
    image = SimpleITK.GetImageFromArray(values)
    image.SetSpacing((0.5, 0.25, 2))
    image.SetOrigin((10, -20, 30))
    return image


def save_itk(path, image):
    SimpleITK.WriteImage(image, path)
    return path


def slicer(path, layers, segments, **more):
    """`segments` holds the layer, the value and the name of each."""
    header = {"space": "left-posterior-superior", "space directions": np.eye(3), **more}
    for at, (layer, value, name) in enumerate(segments):
        stated = {"ID": f"s{at}", "Name": name, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{at}_{key}": str(each) for key, each in stated.items()}
    if len(layers) > 1:
        header["kinds"] = ["list", "domain", "domain", "domain"]
        header["space directions"] = np.vstack([np.full(3, np.nan), np.eye(3)])
    nrrd.write(str(path), np.stack(layers, -1).squeeze(), header, index_order="C")
    return path


def named(path, **options):
    (task,) = ia.read_crowd(path, **options).tasks
    return sorted((each.class_name, pixel_count(each.runs)) for each in task.outlines)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz"])
@pytest.mark.parametrize("stored", ["LPS", "RAS", "SLA", "PIR"])
def test_a_cropped_mask_is_placed_by_its_header(tmp_path, suffix, stored):
    image = save_itk(tmp_path / "stack.nrrd", itk(STACK))
    crop = SimpleITK.DICOMOrient(itk(CELLS)[5:34, 4:26, 1:7], stored)
    mask = save_itk(tmp_path / f"ann{suffix}", crop)
    assert np.array_equal(open_mask(mask, like=open_images(image)).load_labels(), CELLS)
    assert np.array_equal(ia.fuse(image, mask, **QUICK).cells > 0, CELLS > 0)


def test_one_slice_is_placed_in_a_volume(tmp_path):
    images = open_images(save_itk(tmp_path / "stack.nrrd", itk(STACK)))
    mask = save_itk(tmp_path / "ann.nrrd", itk(CELLS)[:, 9:10, :])
    expected = CELLS * (np.arange(30) == 9)[:, None]
    assert np.array_equal(open_mask(mask, "Z", like=images).load_labels(), expected)


@pytest.mark.parametrize("origin", [(10.25, -20, 30), (9, -20, 30), (20, -20, 30)])
def test_a_mask_between_or_beyond_the_pixels_is_refused(tmp_path, origin):
    crop = itk(CELLS[:, :, :30])
    crop.SetOrigin(origin)
    with pytest.raises(InputError):
        ia.fuse(save_itk(tmp_path / "a.nrrd", itk(STACK)), save_itk(tmp_path / "b.nrrd", crop))


def test_a_header_at_its_defaults_states_no_crop(tmp_path):
    for name, values in {"stack.nii": STACK, "ann.nii": CELLS[:, :28]}.items():
        nibabel.Nifti1Image(values.T, np.eye(4)).to_filename(tmp_path / name)
    with pytest.raises(InputError, match="28"):
        ia.fuse(tmp_path / "stack.nii", tmp_path / "ann.nii", **QUICK)


def test_slicers_offset_places_a_crop_on_a_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", STACK, metadata={"axes": "ZYX"})
    more = {"Segmentation_ReferenceImageExtentOffset": "5 4 1", "space origin": [5.0, 4, 1]}
    mask = slicer(tmp_path / "ann.seg.nrrd", [CELLS[1:7, 4:26, 5:34]], [], **more)
    assert np.array_equal(ia.fuse(tmp_path / "stack.tif", mask, **QUICK).cells > 0, CELLS > 0)


def test_masks_fit_either_affine_of_a_nifti_image(tmp_path):
    qform, sform = np.diag([2.0, 2, 2, 1]), np.diag([-2.0, 2, 2, 1])
    qform[:3, 3], sform[:3, 3] = 5, 9
    image = nibabel.Nifti1Image(STACK.T, sform)
    image.set_qform(qform, "scanner")
    image.to_filename(path := tmp_path / "stack.nii")
    by_itk = SimpleITK.GetImageFromArray(CELLS)
    by_itk.CopyInformation(SimpleITK.ReadImage(path))
    nibabel.Nifti1Image(CELLS.T, sform).to_filename(tmp_path / "bob.nii")
    masks = [save_itk(tmp_path / "ann.nii", by_itk), tmp_path / "bob.nii"]
    bright = open_images(path)[0].load() > 100
    assert np.array_equal(ia.fuse(path, masks, **QUICK).cells > 0, bright)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_scaled_labels_are_whole(tmp_path, dtype):
    labels = np.array([0, 1, 6, 19.0])[CELLS]
    image = nibabel.Nifti1Image(labels.T, np.eye(4), dtype=dtype)
    image.to_filename(tmp_path / "ann.nii")
    assert np.array_equal(read_labels(tmp_path / "ann.nii"), labels)


def test_rounding_errors_are_no_fractions(tmp_path):
    tifffile.imwrite(tmp_path / "ann.tif", mask := PLANE * 0.9999999998)
    assert np.array_equal(read_labels(tmp_path / "ann.tif"), PLANE)
    assert ia.Project(STACK[3], [mask]).crowd.polygon_count == 3


def test_segments_pair_up_by_name(tmp_path):
    for worker, values in {"ann": [0, 1, 1, 2], "bob": [0, 2, 2, 1]}.items():
        segments = [(0, values[1], "resting"), (0, values[3], "mitotic")]
        path = slicer(tmp_path / f"{worker}.seg.nrrd", [np.uint8(values)[CELLS]], segments)
        assert named(path) == [("mitotic", 720), ("resting", 320), ("resting", 400)]
    path.write_bytes(path.read_bytes().replace(b"mitotic", "Zellkörper".encode()))
    assert named(path)[0] == ("Zellkörper", 720)


def test_layers_hold_cells_and_their_nuclei(tmp_path):
    segments = [(0, 1, "cell"), (1, 1, "nucleus")]
    for worker in ("ann", "bob"):
        slicer(tmp_path / f"{worker}.seg.nrrd", [CELLS.clip(max=1), NUCLEI], segments)
    result = ia.fuse(STACK, tmp_path, axes="ZYX", **QUICK)
    assert np.array_equal(result.cells > 0, CELLS > 0)
    assert np.array_equal(result.inner["nucleus"].cells > 0, NUCLEI)


@pytest.mark.parametrize("order", [1, -1])
def test_segments_that_overlap_are_no_reference_unless_they_are_classes(tmp_path, order):
    layers, names = [CELLS.clip(max=1), NUCLEI][::order], ["cell", "nucleus"][::order]
    path = slicer(tmp_path / "a.seg.nrrd", layers, [(0, 1, names[0]), (1, 1, names[1])])
    with pytest.raises(OptionError, match="overlap"):
        ia.score(CELLS, path)
    assert ia.score(CELLS, path, mask_kind="binary", target="objects").jaccard == 1
    found = as_classes(path, "The reference", DEFAULTS)
    assert np.array_equal(found.values == class_values(found.names)["nucleus"], NUCLEI)


def test_segments_of_one_name_are_one_class_of_a_reference(tmp_path):
    path = slicer(tmp_path / "a.seg.nrrd", [CELLS], [(0, value, "cell") for value in (1, 2, 3)])
    assert np.array_equal(as_classes(path, "The reference", DEFAULTS).values, CELLS > 0)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("Segment_1", "Segment_2", "Segment_3"), [("", 320), ("", 400), ("", 720)]),
        (("cell-1", "cell-2", "Background"), [("cell", 320), ("cell", 400)]),
        (("cell", "ignore", "cell"), [("cell", 320), ("cell", 720)]),
    ],
)
def test_what_the_names_of_segments_mean(tmp_path, names, expected):
    path = slicer(tmp_path / "a.seg.nrrd", [CELLS], [(0, at + 1, n) for at, n in enumerate(names)])
    assert named(path) == expected
    unseen = ia.read_crowd(path).tasks[0].ignored
    assert (0 if unseen is None else pixel_count(unseen)) == 400 * ("ignore" in names)


def test_a_numbered_name_of_many_patches_is_a_class(tmp_path):
    path = slicer(tmp_path / "a.seg.nrrd", [NUCLEI], [(0, 1, "CD4")])
    assert named(path) == [("CD4", 18)] * 3


def test_what_the_names_of_a_legend_mean(tmp_path):
    (folder := tmp_path / "ann" / "SegmentationClass").mkdir(parents=True)
    Image.fromarray(np.uint8([[0, 0, 0], *np.eye(3) * 200])[PLANE]).save(folder / "x.png")
    legend = "cell:200,0,0::\nbackground:0,200,0::\nvoid:0,0,200::\n"
    (folder.parent / "labelmap.txt").write_text(legend)
    assert named(folder) == [("cell", 80)]
    assert pixel_count(ia.read_crowd(folder).tasks[0].ignored) == 144


def write_series(path, *series):
    with tifffile.TiffWriter(path, ome=True) as file:
        for at, (axes, values) in enumerate(series, 1):
            stated = {"axes": axes, "PhysicalSizeX": at, "PhysicalSizeY": at}
            file.write(values, metadata=stated, photometric="minisblack", compression="zlib")
    return path


def test_each_series_has_its_own_axes_and_an_odd_one_fails_alone(tmp_path):
    series = ("YX", STACK[0]), ("CYX", np.zeros((65, 4, 4), np.uint8)), ("TYX", STACK[2:4, :9])
    first, odd, *movie = open_images(write_series(tmp_path / "a.ome.tif", *series))
    assert (first.name, first.spacing, movie[0].spacing) == ("a_s1.ome.tif", (1, 1), (3, 3))
    assert np.array_equal([each.load() for each in movie], STACK[2:4, :9])
    with pytest.raises(InputError, match=r"Series 2 .* 65 channels"):
        odd.load()


@pytest.mark.parametrize("name", ["{}.ome.tif", "{}/plate.ome.tif"])
@pytest.mark.parametrize("axes", ["YX", "TYX"])
def test_series_of_masks_pair_up_with_series_of_images(tmp_path, name, axes):
    parts = (3, 6) if axes == "YX" else (slice(1, 3), slice(5, 7))
    image = write_series(tmp_path / "plate.ome.tif", *((axes, STACK[at]) for at in parts))
    for worker in ("ann", "bob"):
        (path := tmp_path / "masks" / name.format(worker)).parent.mkdir(parents=True, exist_ok=True)
        write_series(path, *((axes, CELLS[at]) for at in parts))
    project = ia.Project(image, tmp_path / "masks")
    assert project.crowd.workers == ("ann", "bob")
    counts = {task.image: len(task.outlines) for task in project.crowd.tasks}
    found = [counts[each.image.name] for each in project.job.images]
    assert found == ([3, 1] if axes == "YX" else [1, 3, 3, 1])


def test_an_odd_series_of_masks_is_left_out_only_with_its_image(tmp_path):
    odd = "CYX", np.zeros((65, 4, 4), np.uint8)
    masks = write_series(tmp_path / "ann.ome.tif", ("YX", PLANE), odd)
    images = open_images(write_series(tmp_path / "a.ome.tif", ("YX", STACK[3]), odd))
    assert ia.read_crowd(masks, images=images).polygon_count == 3
    with pytest.raises(InputError, match="Series 2"):
        ia.read_crowd(masks, images=images[:1])


def test_each_tile_of_a_lif_scan_is_an_image(tmp_path):
    pytest.importorskip("liffile")
    path = formats.write_lif(tmp_path / "a.lif", [formats.MOVIE])
    # The time axis becomes the mosaic's, in a header of the same length.
    old = 'DimID="4" NumberOfElements="3" Origin="0" Length="1" Unit="m"'
    new = 'DimID="10" NumberOfElements="3" Origin="0" Length="1" Unit=""'
    path.write_bytes(path.read_bytes().replace(old.encode("utf-16-le"), new.encode("utf-16-le")))
    images = open_images(path)
    assert [each.name for each in images] == ["a_s1.lif", "a_s2.lif", "a_s3.lif"]
    assert np.array_equal([each.load() for each in images], np.moveaxis(formats.MOVIE, 1, -1))


@pytest.mark.parametrize("depth", [70, 300])
def test_a_microscopes_metadata_may_be_deep(tmp_path, depth):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path := tmp_path / "a.czi")) as file:
        file.write(PLANE[..., None])
        file.write_metadata(document_name="x" * 7 * depth)
    path.write_bytes(path.read_bytes().replace(b"x" * 7 * depth, b"<a>" * depth + b"</a>" * depth))
    if depth < 256:
        assert np.array_equal(open_images(path)[0].load(), PLANE)
    else:
        with pytest.raises(LimitError, match="256 levels"):
            open_images(path)


def test_a_legacy_nd2_is_named(tmp_path):
    (tmp_path / "a.nd2").write_bytes(b"\0\0\0\x0cjP  \r\n\x87\n")
    with pytest.raises(InputError, match="ND2 file of the old kind"):
        open_images(tmp_path / "a.nd2")


def test_the_labels_group_of_an_ome_zarr(tmp_path):
    labels = zarr.open_group(tmp_path / "labels", mode="w", attributes={"labels": ["cells"]})
    scales = [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]
    labels.create_group("cells", attributes={"multiscales": scales})["0"] = PLANE
    assert np.array_equal(read_labels(tmp_path / "labels"), PLANE)
    labels.attrs["labels"] = ["cells", "nuclei"]
    with pytest.raises(InputError, match=r"several label images: cells.* nuclei"):
        read_labels(tmp_path / "labels")


@pytest.mark.parametrize("values", [[255, 0, 0, 0], [255, 0, 1, 2], [65535, 0, 0, 0]])
def test_dark_objects_on_white_are_asked_about(tmp_path, values):
    mask = np.array(values, np.min_scalar_type(values[0]))[PLANE]
    tifffile.imwrite(tmp_path / "ann.tif", mask)
    for given in (tmp_path / "ann.tif", [mask]):
        with pytest.raises(OptionError, match=f"background={values[0]}"):
            ia.fuse(STACK[3], given, **QUICK)
        cells = ia.fuse(STACK[3], given, background=values[0], **QUICK).cells
        assert np.array_equal(cells > 0, PLANE > 0)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_minus_1_is_not_annotated(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "ann.tif", mask := np.array([0, 1, 2, -1], dtype)[PLANE])
    for given in (tmp_path / "ann.tif", [mask]):
        (task,) = ia.Project(STACK[3], given).crowd.tasks
        assert (len(task.outlines), pixel_count(task.ignored)) == (2, 144)


@pytest.mark.parametrize("method", ["vote", "iastaple-plus"])
def test_a_thin_class_stays_whole(method):
    rows, columns = np.indices((60, 90)) % 30 - 15
    radius = np.hypot(rows, columns)
    truth = np.select([radius < 9, radius < 10], [1, 2]).astype(np.uint8)
    masks = [truth, truth, np.roll(truth, 1, axis=0)]
    image = np.random.default_rng(0).normal(50.0 * truth, 5)
    result = ia.fuse(image, masks, method=method, target="classes", progress=False)
    assert np.array_equal(result.classes, truth)
    assert len(result.cell_table) == 12


def test_a_volume_of_one_slice_keeps_its_shape():
    cells = ia.fuse(STACK[3:4], [CELLS[3:4]] * 3, axes="ZYX", **QUICK).cells
    assert np.array_equal(cells > 0, CELLS[3:4] > 0)
