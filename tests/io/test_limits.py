"""Oversized and hostile files are refused before they cost anything."""

import gzip
import zipfile

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import example, given
from hypothesis import strategies as st

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.files import read_crowd
from napari_iastaple.io.annotations.reading import summarise
from napari_iastaple.io.images.sources import open_images
from tests.io import scenes
from tests.io.scenes import L_SHAPE, write_text


@pytest.mark.parametrize(
    ("start", "opening", "closing", "end"),
    [
        ("", "[", "]", ""),
        ('{"imagePath": "a", "shapes": ', "[", "]", "}"),
        ("<annotations><image>", "<a>", "</a>", "</image></annotations>"),
    ],
)
@pytest.mark.parametrize("depth", [70, 200_000])
def test_deep_nesting(tmp_path, depth, start, opening, closing, end):
    with pytest.raises(InputError, match="limit of 64 levels"):
        read_crowd(write_text(tmp_path / "a", start + opening * depth + closing * depth + end))


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "other.txt"'])
def test_xml_entities_are_not_expanded(tmp_path, entity):
    text = f"<!DOCTYPE annotations [<!ENTITY e {entity}>]>" + scenes.cvat_text("&e;")
    with pytest.raises(InputError, match="entities"):
        read_crowd(write_text(tmp_path / "ann.xml", text))


def test_archives_are_never_unpacked_to_disk(tmp_path):
    path = tmp_path / "inner" / "ann.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("../escaped.roi", scenes.roi(L_SHAPE).tobytes())
    assert read_crowd(path).polygon_count == 1
    assert set(tmp_path.rglob("*")) == {path, path.parent}


def test_size_is_limited_before_and_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    content = b"worker,task,polygon,x,y\n" + b"a,1,1,1,1\n" * 2000
    (tmp_path / "a.csv").write_bytes(content)
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.roi", content)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="the limit for one annotation file"):
            read_crowd(path)


def test_sizes_that_a_file_only_claims(tmp_path):
    huge = (10**6, 10**6)
    path = scenes.coco_file(tmp_path / "a.json", [{"size": huge, "counts": [0, 10**12]}], huge)
    with pytest.raises(InputError, match="megapixels"):
        read_crowd(path)
    zarr.create_array(tmp_path / "a.zarr", shape=huge, chunks=(100, 100), dtype="u1")
    with pytest.raises(InputError, match="megapixels"):
        open_images(tmp_path / "a.zarr")[0].load()


def test_a_mask_of_too_many_specks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MASK_CORNERS", 100)
    tifffile.imwrite(tmp_path / "ann.tif", np.indices((20, 20)).sum(axis=0) % 2)
    with pytest.raises(InputError, match="too speckled"):
        read_crowd(tmp_path / "ann.tif")


def test_deep_folders(tmp_path):
    tmp_path.joinpath(*"abcdefg").mkdir(parents=True)
    with pytest.raises(InputError, match="limit of 6 levels"):
        read_crowd(tmp_path)


def test_the_summary_holds_no_terminal_codes(tmp_path):
    shapes = [{"points": L_SHAPE}, {"shape_type": "\x1b[2J"}]
    assert "\x1b" not in summarise(read_crowd(scenes.labelme_file(tmp_path / "a.json", shapes)))


@pytest.mark.parametrize("kind", scenes.WRITERS)
@given(start=st.integers(0, 600), length=st.integers(0, 30), filler=st.binary(max_size=2))
@example(start=0, length=0, filler=b"")
def test_damage_gives_a_crowd_or_a_clear_error(tmp_path_factory, kind, start, length, filler):
    path = scenes.write_as(kind, tmp_path_factory.mktemp("damaged"), [L_SHAPE])
    content = path.read_bytes()
    start %= len(content)
    path.write_bytes(content[:start] + filler + content[start + length :])
    try:
        outcome = summarise(read_crowd(path))
    except InputError as error:
        outcome = str(error)
    assert path.name in outcome
    if path.read_bytes() == content:
        assert outcome.startswith("Read 1 worker, 1 task and 1 polygon")


def test_a_huge_stranger_in_a_folder_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    (tmp_path / "raw.czi").write_bytes(bytes(20_000))
    scenes.labelme(tmp_path / "ann.json", [L_SHAPE])
    assert read_crowd(tmp_path).workers == ("ann",)
