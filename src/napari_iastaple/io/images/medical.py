"""NIfTI and NRRD files, whose pixels have a place in the world.

Slicer pairs a mask with its image by that place, whatever the order in which either is stored.
So the order shown here depends only on where the pixels lie.
"""

import bz2
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, permutations, takewhile
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_iastaple.errors import InputError, LimitError
from napari_iastaple.io import limits
from napari_iastaple.io.images.layout import Layout, PictureFormat, Segment, micrometres, unit_name
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.grid import Grid, rows_of

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NIFTI_1_BYTES, _NIFTI_2_BYTES = 348, 540
_SCANNER = 1
_SHEAR = 1e-4
_NRRD_HEADER_BYTES = 1 << 22
_NRRD_SIGNS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
_NRRD_PACKERS: dict[str, Any] = {"gzip": gzip, "gz": gzip, "bzip2": bz2, "bz2": bz2}


def _placed(
    axes: str,
    sizes: Sequence[int],
    affine: Array,
    units: Sequence[str],
    kind: Literal["nifti", "nrrd"],
    oriented: bool,
) -> Layout:
    """The layout of an array whose axes i, j and k lie in the world as `affine` says.

    Columns run to the left and rows to the posterior, as in ITK-SNAP's axial view. An axis that
    ends at the world's origin starts there, as the axes of a TIFF do.
    """
    places = [axes.index(axis) for axis in "ijk" if axis in axes]
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    cosines = affine[:3, :3] / np.where(lengths > 0, lengths, 1)
    world = max(permutations(range(3)), key=lambda to: np.abs(cosines[to, range(3)]).sum())
    letters, flipped, steps = list(axes), [], {}
    # A single slice is the picture, whichever way it faces.
    order = sorted(range(len(places)), key=lambda axis: (sizes[places[axis]] == 1, world[axis]))
    for letter, axis in zip("XYZ", order, strict=False):
        place, step, first = places[axis], affine[world[axis], axis], affine[world[axis], 3]
        last = first + step * (sizes[place] - 1)
        at_origin = np.abs([first, last]) < abs(step) / 100
        if sizes[place] > 1 and not at_origin[0] and (step < 0 or at_origin[1]):
            flipped.append(place)
        letters[place] = letter
        steps[letter] = micrometres(lengths[axis], units[world[axis]])
    shown, reverse = ("".join(letters[at] for at in each) for each in (places, flipped))
    grid = Grid(rows_of(affine), shown, reverse, micrometres(1, units[0]), oriented, kind)
    layout = Layout("".join(letters), tuple(map(int, sizes)), flipped=tuple(flipped), grid=grid)
    # Programs write 1 mm when they know no pixel size.
    if all(steps.get(letter) == 1000 for letter in "YX") and steps.get("Z") in (None, 1000):
        return layout
    return layout.calibrated(*map(steps.get, "ZYX"))


@contextmanager
def _open_nifti(path: Path) -> Iterator[tuple[Any, Any]]:
    """The unpacked file and its header, less the extensions, which can be of any size."""
    from nibabel import Nifti1Header, Nifti2Header

    with path.open("rb") as stored:
        packed = stored.peek(2).startswith(b"\x1f\x8b")
        file = gzip.GzipFile(fileobj=stored) if packed else stored
        start = file.read(_NIFTI_2_BYTES)
        is_second = start[4:7] == b"n+2"
        header = Nifti2Header(start) if is_second else Nifti1Header(start[:_NIFTI_1_BYTES])
        limits.check_bytes(header.get_data_offset(), f"The header of {path}")
        yield file, header


def _nifti_layouts(path: Path) -> list[Layout]:
    with _open_nifti(path) as (_, header):
        sizes = header.get_data_shape()[::-1]
        axes = "ijkTCQQ"[: len(sizes)][::-1]
        if colours := header.get_data_dtype().names:
            axes, sizes = f"{axes}S", (*sizes, len(colours))
        forms = [_RAS_TO_LPS @ each for each in _nifti_forms(header)]
        affine = forms[0] if forms else np.diag([*header["pixdim"][1:4], 1.0])
        units = [header.get_xyzt_units()[0]] * 3
    layout = _placed(axes, sizes, affine, units, "nifti", bool(forms))
    if layout.grid and len(forms) > 1:
        layout = replace(layout, other_grid=layout.grid._replace(affine=rows_of(forms[1])))
    return [layout]


def _nifti_forms(header: Any) -> list[Array]:
    """The stated affines. ITK puts the sform first only if it is the scanner's, and not sheared."""
    (sform, code), qform = header.get_sform(coded=True), None
    # A quaternion that is no rotation is no affine.
    with suppress(ValueError):
        qform, _ = header.get_qform(coded=True)
    forms = [qform, sform]
    if code == _SCANNER:
        directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0).clip(1e-30)
        if np.allclose(directions.T @ directions, np.eye(3), atol=_SHEAR):
            forms.reverse()
    return [each for each in forms if each is not None]


def _nifti_values(path: Path, layout: Layout, frame: int) -> Array:
    from nibabel.arrayproxy import ArrayProxy

    with _open_nifti(path) as (file, header):
        index = layout.frame_index(frame)[: len(header.get_data_shape())]
        values = np.ascontiguousarray(ArrayProxy(file, header, mmap=False)[index[::-1]].T)
        step = abs(header.get_slope_inter()[0] or 1)
    # Labels that were scaled to fill an integer type come back up to half a step off. With steps
    # of a half or more, every value is that near to a whole number.
    if step < 0.5 and np.abs(values - np.rint(values)).max() <= 0.51 * step:
        values = np.rint(values)
    return values.view(np.uint8) if values.dtype.names else values


def _nrrd_header(path: Path) -> tuple[dict[str, Any], int]:
    """The header, and where the pixels begin."""
    import nrrd

    with path.open("rb") as file:
        start = io.BytesIO(file.read(_NRRD_HEADER_BYTES))
    header = nrrd.read_header(start)
    # pynrrd drops all but ASCII, and Slicer writes names in UTF-8.
    names = re.findall(rb"^(Segment\d+_Name):=(.*)$", start.getvalue()[: start.tell()], re.M)
    header |= {key.decode(): name.decode(errors="replace") for key, name in names}
    if header.keys() & {"data file", "datafile"}:
        raise InputError(f"{path} keeps its pixels in another file. Save it as one .nrrd file.")
    return header, start.tell()


def _nrrd_layouts(path: Path) -> list[Layout]:
    header, _ = _nrrd_header(path)
    sizes = header["sizes"].tolist()
    if prod(sizes) > limits.PIXELS:
        raise LimitError(
            f"{path} holds {prod(sizes):,} values, and the limit for a NRRD file, which is read "
            f"whole, is {limits.PIXELS:,}."
        )
    kinds = header.get("kinds", ["domain"] * len(sizes))
    if len(kinds) != len(sizes):
        raise ValueError(f"it names {len(kinds)} axes and gives {len(sizes)} sizes")
    spacings = np.nan_to_num(header.get("spacings", np.ones(len(sizes))), nan=1)
    directions = header.get("space directions")
    affine, axes, units = np.eye(4), "", header.get("space units", [])
    for at, kind in enumerate(kinds):
        axis = sum(letter in "ijk" for letter in axes)
        direction = None if directions is None else np.asarray(directions[at], float)
        if kind == "time":
            axes += "T"
        elif kind not in ("domain", "space", "???", "none") or (
            direction is not None and np.isnan(direction).any()
        ):
            axes += "C"
        elif axis == 3:
            axes += "Q"
        else:
            axes += "ijk"[axis]
            if direction is None:
                affine[axis, axis] = spacings[at]
                units = [*units, header.get("units", [""] * len(sizes))[at]]
            else:
                affine[:3, axis] = np.pad(direction, (0, 3))[:3]
    affine[:3, 3] = np.pad(np.nan_to_num(header.get("space origin", [0.0])), (0, 3))[:3]
    space = header.get("space", "").lower().removesuffix("-time")
    affine[:3] *= np.array(_NRRD_SIGNS.get(space, (1, 1, 1)))[:, None]
    # ITK and Slicer mean millimetres where they name an anatomical space and no unit.
    units = [*units, *["mm" if space else ""] * 3]
    layout = _placed(axes[::-1], sizes[::-1], affine, units, "nrrd", directions is not None)
    offset = header.get("Segmentation_ReferenceImageExtentOffset", "").split()[::-1]
    segments = _slicer_segments(header, layout.size("C"))
    return [replace(layout, offset=tuple(map(int, offset)), segments=segments)]


def _slicer_segments(header: dict[str, Any], layers: int) -> tuple[Segment, ...]:
    """Before Slicer 4.11, each segment had a layer to itself and the value 1."""
    segments = tuple(
        Segment(
            int(header.get(f"Segment{at}_Layer", at if layers > 1 else 0)),
            int(header.get(f"Segment{at}_LabelValue", 1 if layers > 1 else at + 1)),
            header.get(f"Segment{at}_Name", "").strip() or f"Segment_{at + 1}",
        )
        for at in takewhile(
            lambda at: f"Segment{at}_ID" in header or f"Segment{at}_Name" in header, count()
        )
    )
    if not all(0 <= each.layer < layers for each in segments):
        raise ValueError("a segment lies in a layer that it does not have")
    return segments


def _nrrd_values(path: Path, layout: Layout, frame: int) -> Array:
    import nrrd

    header, offset = _nrrd_header(path)
    with path.open("rb") as file:
        file.seek(offset)
        packer = _NRRD_PACKERS.get(header["encoding"])
        # pynrrd would unpack all that there is. No value takes 32 bytes, even as text.
        most = prod(layout.sizes) * (8 if packer else 32) + 1024
        content = (packer.open(file) if packer else file).read(most)
    if len(content) == most:
        raise InputError(f"{path} holds more pixels than its header says.")
    plain = header | {"encoding": "raw"} if packer else header
    return nrrd.read_data(plain, io.BytesIO(content), index_order="C")[layout.frame_index(frame)]


def write_nifti(path: Path, values: Array, grid: Grid) -> None:
    """Write an array, given as it is shown, on the grid of the file that it belongs to."""
    import nibabel

    affine = np.array(grid.affine)
    image = nibabel.Nifti1Image(grid.as_stored(values), None)
    if grid.oriented:
        image.set_qform(_RAS_TO_LPS @ affine, "scanner")
        image.set_sform(_RAS_TO_LPS @ affine, "scanner")
    else:
        image.header.set_zooms(affine.diagonal()[: len(grid.axes)])
    image.header.set_xyzt_units({1: "micron", 1e3: "mm", 1e6: "meter"}.get(grid.micrometres or 0))
    image.to_filename(path)


def write_nrrd(path: Path, values: Array, grid: Grid) -> None:
    """As `write_nifti`."""
    import nrrd

    affine, axes = np.array(grid.affine), len(grid.axes)
    space = 3 if axes == 3 or affine[2, [0, 1, 3]].any() else 2
    header: dict[str, Any] = {"kinds": ["domain"] * axes}
    if grid.oriented:
        anatomical = space == 3 and grid.micrometres
        header |= {"space": "left-posterior-superior"} if anatomical else {"space dimension": space}
        header |= {"space directions": affine[:space, :axes].T, "space origin": affine[:space, 3]}
    else:
        header["spacings"] = affine.diagonal()[:axes]
    if unit := unit_name(grid.micrometres):
        header |= {"space units": [unit] * space} if grid.oriented else {"units": [unit] * axes}
    nrrd.write(str(path), grid.as_stored(values), header, compression_level=1)


NIFTI = PictureFormat(_nifti_layouts, _nifti_values)
NRRD = PictureFormat(_nrrd_layouts, _nrrd_values)
