"""Each kind of image file, against what its own library or another reader shows."""

import gzip
import json
import pickle
import struct
import sys
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK
import tifffile
import zarr

from napari_iastaple.errors import InputError, LimitError, OptionError
from napari_iastaple.io.annotations.files import read_crowd
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.images.sources import open_frames, open_images, read_labels

PIXELS = np.random.default_rng(0).integers(0, 255, (12, 20), np.uint8)
MOVIE = np.random.default_rng(1).integers(0, 4000, (3, 2, 12, 20), np.uint16)
LABELS = np.zeros((12, 20), np.uint8)
LABELS[1:5, 2:9], LABELS[7:10, 12:15] = 1, 2
same = np.testing.assert_array_equal


def only(path, **options):
    (image,) = open_images(path, **options)
    return image


def exif(turn):
    tags = PIL.Image.Exif()
    tags[274] = turn
    return tags


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_an_exif_turn_is_applied_unless_the_stored_axes_are_stated(tmp_path, name, turn):
    path = tmp_path / name
    PIL.Image.fromarray(np.dstack([PIXELS, PIXELS[::-1], LABELS])).save(path, exif=exif(turn))
    with PIL.Image.open(path) as stored:
        shown = np.array(PIL.ImageOps.exif_transpose(stored))
        same(only(path, axes="YX").load(), stored)
    assert only(path).shape == shown.shape[:2]
    same(only(path).load(), shown)


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_palette_mask_is_turned_too(tmp_path, turn):
    mask = PIL.Image.fromarray(LABELS)
    mask.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    mask.save(tmp_path / "a.png", exif=exif(turn))
    with PIL.Image.open(tmp_path / "a.png") as stored:
        same(read_labels(tmp_path / "a.png"), PIL.ImageOps.exif_transpose(stored))


def test_broken_exif_is_no_turn(tmp_path):
    PIL.Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    same(only(tmp_path / "a.png").load(), PIXELS)


def test_a_turned_tiff_is_asked_about(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, extratags=[(274, "H", 1, 3)])
    with pytest.raises(OptionError, match=r"turns or mirrors.*axes='YX'"):
        only(tmp_path / "a.tif")
    same(only(tmp_path / "a.tif", axes="YX").load(), PIXELS)


def test_an_inverting_lut_does_not_turn_a_mask_inside_out(tmp_path):
    values, ramp = (LABELS > 0) * np.uint8(255), np.arange(255, -1, -1)
    mask = PIL.Image.fromarray(values)
    mask.putpalette(np.repeat(ramp, 3).tolist())
    for name in ("a.png", "a.bmp", "palette.tif"):
        mask.save(tmp_path / name)
    tifffile.imwrite(tmp_path / "white.tif", values, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "bits.tif", values > 0, photometric="miniswhite")
    for path in tmp_path.iterdir():
        same(read_labels(path) != 0, LABELS > 0)


def test_each_ome_series_has_its_own_unit(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(PIXELS, metadata={"PhysicalSizeX": 0.2})
        file.write(PIXELS[:5], metadata={"PhysicalSizeX": 900, "PhysicalSizeXUnit": "nm"})
    assert [each.spacing[0] for each in open_images(tmp_path / "a.ome.tif")] == [0.2, 0.9]


def test_an_ome_unit_may_be_a_character_reference(tmp_path):
    path = tmp_path / "a.ome.tif"
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 400, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(path, PIXELS, metadata=sizes | {"PhysicalSizeXUnit": "µm"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("µ", "&#181;"))
    assert only(path).spacing == pytest.approx((0.4, 0.2))


def test_an_imagej_volume_keeps_all_three_spacings(tmp_path):
    path, stated = tmp_path / "a.tif", {"axes": "ZYX", "unit": "um", "spacing": 1.5}
    tifffile.imwrite(path, MOVIE[:, 0], imagej=True, resolution=(5, 2.5), metadata=stated)
    (layout,) = picture_format(path).layouts(path)
    assert (layout.axes, layout.z_spacing, layout.spacing) == ("ZYX", 1.5, (0.4, 0.2))


def test_ome_zarr_0_6(tmp_path):
    def system(name, unit):
        return {"name": name, "axes": [{"name": a, "type": "space", "unit": unit} for a in "yx"]}

    steps = [{"type": "scale", "scale": [400, 200]}, {"type": "translation", "translation": [1, 1]}]
    transform = {"type": "sequence", "transformations": steps, "output": {"name": "physical"}}
    multiscale = {
        "coordinateSystems": [system("stage", "millimeter"), system("physical", "nanometer")],
        "datasets": [{"path": "0", "coordinateTransformations": [transform]}],
    }
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("0", shape=PIXELS.shape, dtype=PIXELS.dtype)[:] = PIXELS
    group.attrs["ome"] = {"version": "0.6", "multiscales": [multiscale]}
    assert only(tmp_path / "a.zarr").spacing == pytest.approx((0.4, 0.2))
    same(only(tmp_path / "a.zarr").load(), PIXELS)


MEDICAL = ["a.nii", "a.nii.gz", "a.nrrd"]


@pytest.mark.parametrize("name", MEDICAL)
@pytest.mark.parametrize("values", [LABELS, np.dstack([PIXELS, LABELS, PIXELS[::-1]])])
def test_what_itk_saves_lies_as_a_tiff_does(tmp_path, name, values):
    image = SimpleITK.GetImageFromArray(values, isVector=values.ndim == 3)
    SimpleITK.WriteImage(image, tmp_path / name, useCompression=True)
    same(only(tmp_path / name).load(), values)
    assert only(tmp_path / name).spacing is None


@pytest.mark.parametrize("name", MEDICAL)
@pytest.mark.parametrize("origin", [(0, 0, 0), (-3.5, 7, 2)])
@pytest.mark.parametrize("order", ["LPS", "RAS", "LAI", "PLS", "ARS", "SRP"])
def test_the_stored_order_does_not_matter(tmp_path, name, origin, order):
    image = SimpleITK.GetImageFromArray(LABELS[None])
    image.SetSpacing((0.002, 0.004, 0.01))
    image.SetOrigin(origin)
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, order), tmp_path / name)
    same(read_labels(tmp_path / name), LABELS)
    assert only(tmp_path / name).spacing == pytest.approx((4, 2))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_nifti_movie_with_a_bare_affine(tmp_path, kind):
    kind(MOVIE[:, :1].T, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    frames = open_images(tmp_path / "a.nii.gz")
    assert frames[1].name == "a_t001.nii.gz"
    same([frame.load() for frame in frames], MOVIE[:, 0])


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
def test_nrrd_encodings_and_units(tmp_path, encoding):
    header = {"encoding": encoding, "spacings": [200, 0.4], "units": ["nm", "um"]}
    nrrd.write(str(tmp_path / "a.nrrd"), PIXELS.T, header)
    same(only(tmp_path / "a.nrrd").load(), PIXELS)
    assert only(tmp_path / "a.nrrd").spacing == pytest.approx((0.4, 0.2))


@pytest.mark.parametrize("name", MEDICAL)
def test_a_volume_is_described_and_read(tmp_path, name):
    image, path = SimpleITK.GetImageFromArray(MOVIE[:, 0]), tmp_path / name
    image.SetSpacing((0.5, 0.5, 2))
    image.SetOrigin((1, 2, 3))
    SimpleITK.WriteImage(image, path)
    (layout,) = picture_format(path).layouts(path)
    assert (layout.axes, layout.z_spacing) == ("ZYX", 2000)
    same(np.array(layout.grid.affine) @ [2, 4, 1, 1], [2, 4, 5, 1])
    (volume,) = open_images(path)
    assert volume.spacing == (2000, 500, 500)
    same(volume.load(), MOVIE[:, 0])


@pytest.mark.parametrize(
    ("lines", "content", "cause"),
    [
        ("sizes: 90000 90000", b"", "limit"),
        ("sizes: 4 4", bytes(10**6), "more pixels than its header"),
        ("sizes: 4 4\ndata file: other.raw", b"", "another file"),
        ("sizes: 4 4\nSegmentation_ReferenceImageExtentOffset:=3 0 0", bytes(16), "cropped"),
        ("sizes: 4 4\nkinds: domain", bytes(16), "damaged"),
    ],
    ids=["huge", "overlong", "detached", "cropped", "inconsistent"],
)
def test_nrrd_refusals(tmp_path, lines, content, cause):
    header = f"NRRD0004\ntype: uint8\ndimension: 2\nencoding: gzip\n{lines}\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + gzip.compress(content))
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "a.nrrd")


def test_a_nifti_header_that_claims_too_much(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000, 30_000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock))
    with pytest.raises(LimitError, match="megapixels"):
        open_images(tmp_path / "a.nii.gz")


def save_seg(path, masks=LABELS, protocol=4, **more):
    flows = [np.zeros((1, 12, 20, 3), np.float32), []]
    saved = {"outlines": LABELS * 0, "masks": masks, "flows": flows, "diameter": np.float64(9)}
    saved |= {"filename": Path("a.tif"), "normalize": {"range": (1.0, None), "on": True}} | more
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|O", "fortran_order": False, "shape": ()}
        )
        pickle.dump(np.array(saved), file, protocol)
    return path


@pytest.mark.parametrize("protocol", [3, 4])
@pytest.mark.parametrize("masks", [LABELS, np.asfortranarray(LABELS, ">u2"), LABELS[None]])
def test_cellpose_masks(tmp_path, masks, protocol):
    same(read_labels(save_seg(tmp_path / "a_seg.npy", masks, protocol)), LABELS)


def test_a_pickle_runs_nothing(tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match="more than arrays and plain values"):
        read_labels(save_seg(tmp_path / "a_seg.npy", extra=Call()))
    assert not (tmp_path / "ran").exists()


def test_a_pickle_obeys_the_limit_on_nesting(tmp_path):
    with pytest.raises(LimitError, match="nested"):
        read_labels(save_seg(tmp_path / "a_seg.npy", extra=json.loads("[" * 70 + "]" * 70)))


def test_a_cellpose_folder_gives_its_images_or_its_masks(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS)
    np.save(tmp_path / "a_seg.npy", {"masks": LABELS})
    same(only(tmp_path).load(), PIXELS)
    same(only(tmp_path, masks=True).load(), LABELS)


def test_each_new_kind_of_mask_is_a_worker(tmp_path):
    for name in ("ann.nii.gz", "bob.seg.nrrd"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(LABELS), tmp_path / name)
    save_seg(tmp_path / "cy_seg.npy")
    crowd = read_crowd(tmp_path)
    assert {task.worker: len(task.outlines) for task in crowd.tasks} == dict.fromkeys(
        ("ann", "bob", "cy"), 2
    )


def test_czi_scenes_frames_and_channels(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene, t, c in np.ndindex(2, 3, 2):
            plane = (MOVIE[t, c] + scene)[..., None]
            file.write(plane, (50 * scene - 7, 3), {"T": t, "C": c}, scene=scene)
        file.write_metadata(scale_x=2e-7, scale_y=4e-7)
    images = open_images(tmp_path / "a.czi")
    assert [image.name for image in images[2:4]] == ["a_s1_t002.czi", "a_s2_t000.czi"]
    assert images[0].spacing == pytest.approx((0.4, 0.2))
    same([image.load() for image in images], np.moveaxis(np.vstack([MOVIE, MOVIE + 1]), 1, -1))


def test_czi_colours(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    rgb = np.dstack([PIXELS, LABELS, PIXELS[::-1]])
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(rgb[..., ::-1].copy())
    same(only(tmp_path / "a.czi").load(), rgb)


def write_lif(path, movies, width=20):
    """The smallest LIF: an XML header, and a block of pixels for each (T, C, Y, X) movie."""
    elements, blocks = "", b""
    for at, movie in enumerate(movies):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="1" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{c * 24 * width}"/>'
            for c in range(2)
        )
        axes = [(1, width, 19 * 2e-7, 2), (2, 12, 11 * 4e-7, 2 * width)]
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{size}" Origin="0" '
            f'Length="{length}" Unit="m" BytesInc="{stride}" BitInc="0"/>'
            for axis, size, length, stride in [*axes, (4, len(movie), 1, 48 * width)]
        )
        elements += (
            f'<Element Name="s{at}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{movie.nbytes}" MemoryBlockID="m{at}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 18, 0x2A, movie.nbytes, 0x2A, 2)
        blocks += f"m{at}".encode("utf-16-le") + movie.tobytes()
    xml = (
        f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{elements}</Children>'
        "</Element></LMSDataContainerHeader>"
    )
    start = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    path.write_bytes(start + xml.encode("utf-16-le") + blocks)
    return path


def test_lif_series_frames_and_channels(tmp_path):
    pytest.importorskip("liffile")
    images = open_images(write_lif(tmp_path / "a.lif", [MOVIE, MOVIE[1:2]]))
    assert [image.name for image in images[2:]] == ["a_s1_t002.lif", "a_s2.lif"]
    assert images[0].spacing == pytest.approx((0.4, 0.2))
    same([image.load() for image in images], np.moveaxis(MOVIE[[0, 1, 2, 1]], 1, -1))
    with pytest.raises(LimitError, match="megapixels"):
        open_images(write_lif(tmp_path / "b.lif", [MOVIE], width=10**9))


def nd2_record(name, value):
    kind = {int: 3, float: 6, dict: 11}[type(value)]
    start = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if not isinstance(value, dict):
        return start + struct.pack("<I" if kind == 3 else "<d", value)
    body = b"".join(nd2_record(*item) for item in value.items())
    sizes = struct.pack("<IQ", len(value), len(start) + 12 + len(body))
    return start + sizes + body + bytes(8 * len(value))


def write_nd2(path, movies, width=20):
    """The smallest ND2, which its library cannot write: a (T, C, Y, X) movie for each position."""
    points = {f"p{at}": {"dPosX": float(at)} for at in range(len(movies))}
    times = {"uiCount": 3, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 3.0}
    positions = {"i0": {"eType": 2, "uLoopPars": {"Points": points}}}
    plane = {"uiCompCount": 1, "pFluorescentProbe": {"m_uiColor": 0}}
    planes = {"uiCount": 2, "sPlaneNew": {"a0": plane, "a1": plane}}
    records = {
        "ImageAttributesLV!": {"uiWidth": width, "uiWidthBytes": 4 * width, "uiHeight": 12}
        | {"uiComp": 2, "uiBpcInMemory": 16, "uiBpcSignificant": 12, "uiSequenceCount": 6},
        "ImageMetadataLV!": {"eType": 1, "uLoopPars": times, "ppNextLevelEx": positions},
        "ImageMetadataSeqLV|0!": {"bCalibrated": 1, "dCalibration": 0.2, "sPicturePlanes": planes},
    }
    roots = "SLxImageAttributes", "SLxExperiment", "SLxPictureMetadata"
    chunks = dict(zip(records, map(nd2_record, roots, records.values()), strict=True))
    for at, frame in enumerate(np.stack(movies, axis=1).reshape(-1, 2, 12, 20)):
        chunks[f"ImageDataSeq|{at}!"] = bytes(8) + np.moveaxis(frame, 0, -1).tobytes()

    def chunk(name, body):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(body)) + name.encode() + body

    content, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, body in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(body))
        content += chunk(name.ljust(4072, "\0"), body)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def test_nd2_positions_frames_and_channels(tmp_path):
    pytest.importorskip("nd2")
    images = open_images(write_nd2(tmp_path / "a.nd2", [MOVIE, MOVIE + 1]))
    assert images[0].spacing == (0.2, 0.2)
    same([image.load() for image in images], np.moveaxis(np.vstack([MOVIE, MOVIE + 1]), 1, -1))
    with pytest.raises(LimitError, match="megapixels"):
        open_images(write_nd2(tmp_path / "b.nd2", [MOVIE], width=10**8))


def test_a_missing_extra_gives_the_line_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    with pytest.raises(InputError, match=r'pip install "\.\[microscopes\]"'):
        open_frames(write_lif(tmp_path / "a.lif", [MOVIE]))
