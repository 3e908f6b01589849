"""The annotation formats: finding files, opening them, and telling which reader takes them.

Archives are read in memory, and never unpacked.
"""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from napari_iastaple.errors import InputError, LimitError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.crowd_table import lacking_columns
from napari_iastaple.io.annotations.overlays import overlay_of
from napari_iastaple.io.annotations.reading import MALFORMED, Reading
from napari_iastaple.io.annotations.tiles import is_manifest
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.names import natural_order
from napari_iastaple.io.tables import Sheet, find_sheet
from napari_iastaple.io.text import NOT_TEXT, as_text, read_bytes

_ROI, _ZIP, _GZIP, _OLD_EXCEL = b"Iout", b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_ARCHIVED = re.compile(r"annotations\.xml|instances\w*\.json|.*\.(coco\.json|geojson)|result\.json")
_GLIMPSE_BYTES = 1 << 17
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[{\]]|(?:null|\d+)\s*,))')
_SURE, _LIKELY = 2, 1


@dataclass(frozen=True)
class Format:
    """A kind of annotation file. To add one, write its reader and list it in `FORMATS`."""

    name: str
    reader: str
    """A function `(content, reading)`, as "module:function". It is imported on first use."""
    header: Callable[[list[str]], bool] | None = None
    """For a table: whether these headings are its own. The reader's content is a `Sheet`."""
    text: Callable[[str, str], int] = lambda text, source: 0
    """For other text: how surely a text, or its beginning, is its own; 0 if it is not."""
    many_workers: bool = False
    """The file itself says who drew what."""

    def read(self, content: Any, reading: Reading) -> None:
        """Add the tasks of one document to `reading`."""
        try:
            resolve_name(f"{__package__}.{self.reader}")(content, reading)
        except InputError:
            raise
        except (*MALFORMED, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{reading.source} is not valid {self.name}: {cause}") from error


def _columns(*names: str) -> Callable[[list[str]], bool]:
    """Tells a table by its headings, spelled as in `Sheet.headings`."""
    return set(names).issubset


def _json(sure: str, likely: str = "") -> Callable[[str, str], int]:
    """Tells JSON by a pattern that no other format has, or else by one that few have."""

    def fit(text: str, source: str) -> int:
        if not _JSON_START.match(text):
            return 0
        if re.search(sure, text):
            return _SURE
        return _LIKELY if likely and re.search(likely, text) else 0

    return fit


def _xml(*tags: str) -> Callable[[str, str], int]:
    """Tells XML by the tags that it must all have."""
    patterns = [r"\A\s*<", *(rf"<(?:{tag})[\s/>]" for tag in tags)]
    return lambda text, source: _SURE * all(re.search(each, text) for each in patterns)


def _is_mturk(headings: list[str]) -> bool:
    return "workerid" in headings and any(each.startswith("answer.") for each in headings)


def _is_via(text: str, source: str) -> int:
    """VIA 3 too, so that it is refused and no worker goes missing."""
    keys = "shape_attributes|_via_img_metadata|file_attributes|vid_list|fid_list"
    is_csv = text.startswith("# Exported using VGG Image Annotator")
    return _SURE if is_csv else _json(rf'"(?:{keys})"\s*:')(text, source)


def _is_yolo(text: str, source: str) -> bool:
    """A class and four or more shares; or nothing, among the labels of a data set."""
    path = Path(source).absolute()
    if path.suffix.lower() != ".txt":
        return False
    if not text.strip():
        return "labels" in path.parts[-3:] or path.with_name("classes.txt").is_file()
    try:
        kind, *shares = map(float, text.lstrip().partition("\n")[0].split(maxsplit=5)[:5])
    except ValueError:
        return False
    # A vertex may lie a little beyond the image.
    return kind >= 0 and kind.is_integer() and sum(abs(each) < 2 for each in shares) == 4


def _is_cellpose_text(text: str, source: str) -> bool:
    """Lines of whole numbers. Unlike the rows of a table, they differ in length."""
    if not re.match(r"\s*(?:\d+,){5}\d", text):
        return False
    # The last line may be cut short.
    lines = text[:_GLIMPSE_BYTES].split()[:-1]
    commas = {line.count(",") for line in lines}
    return source.endswith("_outlines.txt") or (len(commas) > 1 and all(n % 2 for n in commas))


FORMATS = (
    CROWD_TABLE := Format(
        "crowd table",
        "crowd_table:read_crowd_table",
        header=lambda headings: not lacking_columns(headings),
        many_workers=True,
    ),
    ANSWERS := Format(
        "iaSTAPLE answers",
        "readers.answers:read_answers",
        text=_json(r'"format"\s*:\s*"iastaple-answers"'),
        many_workers=True,
    ),
    Format("MTurk batch results", "readers.mturk:read_mturk", header=_is_mturk, many_workers=True),
    Format(
        "Zooniverse classifications",
        "readers.zooniverse:read_zooniverse",
        header=_columns("username", "annotations"),
        many_workers=True,
    ),
    Format(
        "Label Studio CSV",
        "readers.label_studio:read_label_studio",
        header=_columns("annotator", "annotationid"),
        many_workers=True,
    ),
    Format(
        "Label Studio JSON",
        "readers.label_studio:read_label_studio",
        text=_json(
            r'"(?:completed_by|from_name|was_cancelled|polygonlabels|brushlabels)"\s*:',
            r'"(?:total_annotations|completions|annotation_id|drafts)"\s*:',
        ),
        many_workers=True,
    ),
    LABELME := Format(
        "LabelMe JSON",
        "readers.labelling_tools:read_labelme",
        text=_json(
            r'"(?:imagePath|imageData|shape_type)"\s*:',
            r'"shapes"\s*:\s*\[\s*\{[^{}]{0,2000}"points"\s*:',
        ),
    ),
    Format(
        "QuPath GeoJSON",
        "readers.viewers:read_geojson",
        text=_json(r'"type"\s*:\s*"(?:Feature|FeatureCollection|Polygon|MultiPolygon)"'),
    ),
    COCO := Format(
        "COCO JSON",
        "readers.labelling_tools:read_coco",
        text=_json(
            r'"segmentation"\s*:\s*(?:\[\s*[\[\d]|\{\s*"(?:size|counts)")|"category_id"\s*:',
            r'"images"\s*:\s*\[\s*\{[^{}]{0,2000}"file_name"\s*:',
        ),
    ),
    CVAT := Format(
        "CVAT XML",
        "readers.labelling_tools:read_cvat",
        text=_xml("annotations", "image|track|meta"),
    ),
    Format(
        "Aperio XML", "readers.labelling_tools:read_aperio", text=_xml("Annotations", "Regions")
    ),
    Format("VIA JSON", "readers.outline_lists:read_via", text=_is_via),
    Format("VIA CSV", "readers.outline_lists:read_via", header=_columns("regionshapeattributes")),
    Format("YOLO polygons", "readers.yolo:read_yolo", text=_is_yolo),
    Format(
        "Cellpose outlines", "readers.outline_lists:read_cellpose_outlines", text=_is_cellpose_text
    ),
    Format(
        "napari Shapes CSV",
        "readers.viewers:read_napari_shapes",
        header=_columns("index", "shapetype", "axis0", "axis1"),
    ),
    MANIFEST := Format("tile manifest", "", header=is_manifest),
    # These two are not text, and `open_annotations` tells them by their first bytes.
    IMAGEJ := Format("ImageJ ROIs", "readers.imagej:read_imagej"),
    MASK := Format("mask or label image", "readers.masks:read_mask_file"),
)
"""Where a file fits several equally well, the first one counts."""


def identify(text: str, source: str) -> tuple[Format, str | Sheet] | None:
    """The format of a text or of its beginning, and what that format's reader takes."""
    best, fit = None, 0
    for kind in FORMATS:
        if fit < _SURE and (own := kind.text(text, source)) > fit:
            best, fit = kind, own
    if best is not None:
        return best, text
    return None if _JSON_START.match(text) else find_sheet(text, source, _table_format)


def explain_unknown(text: str, source: str) -> str:
    """Why a text is in none of the formats."""
    if not text.strip():
        return "it is empty"
    if near := find_sheet(text, source, _nearly_a_crowd_table):
        return f"a crowd table has the columns worker, task, polygon, x and y; it lacks {near[0]}"
    others = ", ".join(kind.name for kind in FORMATS if kind not in (CROWD_TABLE, MANIFEST))
    return f"it is not a crowd table (with the header worker,task,polygon,x,y), nor any of {others}"


def _table_format(headings: list[str]) -> Format | None:
    return next((kind for kind in FORMATS if kind.header and kind.header(headings)), None)


def _nearly_a_crowd_table(headings: list[str]) -> str | None:
    lacking = lacking_columns(headings)
    return " and ".join(lacking) if len(lacking) <= 2 else None


class UnknownFormatError(InputError):
    """The file is nobody's annotation, so a folder that holds it can still be read."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} is not an annotation file: {self.cause}."


def files_in(folder: Path) -> list[Path]:
    """All but hidden files, in natural order. An OME-Zarr counts as a file."""
    found: list[Path] = []
    for visited, (root, folders, names) in enumerate(os.walk(folder)):
        here = Path(root)
        if len(here.parts) - len(folder.parts) > limits.FOLDER_DEPTH:
            raise LimitError(
                f"{folder} has subfolders deeper than the limit of {limits.FOLDER_DEPTH} levels."
            )
        if here != folder and {"run.json", "workers.csv"} <= set(names):
            # The masks in our own results are no worker's.
            folders.clear()
            continue
        if "job.json" in names and "received" in folders:
            # A job's copies of the workers' files have been imported already.
            folders.remove("received")
        stores = [name for name in folders if picture_format(here / name)]
        folders[:] = [name for name in folders if not _is_hidden(name) and name not in stores]
        found += [here / name for name in (*names, *stores) if not _is_hidden(name)]
        limits.check_file_count(len(found) + visited, folder)
    return sorted(found, key=lambda path: [natural_order(part) for part in path.parts])


def open_annotations(path: Path, *, glimpse: bool = False) -> Iterator[tuple[Format, Any]]:
    """Each document in a file, with what its reader takes. A `glimpse` gives just the format."""
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if picture_format(path):
        # At a glimpse it stays a picture, since it may well be the image to segment.
        rois = [] if glimpse else overlay_of(path)
        yield (IMAGEJ, rois) if rois else (MASK, path)
        return
    with path.open("rb") as file:
        start = file.read(_GLIMPSE_BYTES)
    try:
        if start.startswith(_ZIP):
            yield from _open_archive(path, glimpse)
        elif start.startswith(_GZIP):
            with gzip.open(path) as packed:
                content = packed.read(_GLIMPSE_BYTES if glimpse else limits.FILE_BYTES + 1)
            limits.check_bytes(len(content), f"{path}, unpacked,")
            yield _open_text(content, path)
        elif start.startswith(_ROI):
            yield IMAGEJ, [(path.name, start if glimpse else read_bytes(path))]
        elif start.startswith(_OLD_EXCEL):
            raise _workbook(path)
        else:
            yield _open_text(_whole_characters(start) if glimpse else read_bytes(path), path)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is a damaged or locked archive: {error}") from error


def _open_archive(path: Path, glimpse: bool) -> Iterator[tuple[Format, Any]]:
    limits.check_bytes(path.stat().st_size, path)
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.check_file_count(len(members), path)
        named = [(Path(member.filename).name, member) for member in members]
        rois = [(n, m) for n, m in named if n.lower().endswith(".roi") and not _is_hidden(n)]
        texts = [m for name, m in named if _ARCHIVED.fullmatch(name) and not _is_hidden(name)]
        unpacked = sum(member.file_size for member in (*texts, *(m for _, m in rois)))
        limits.check_bytes(unpacked, f"{path}, unpacked,")
        if any(member.filename.startswith("xl/") for member in members):
            raise _workbook(path)
        if not rois and not texts:
            cause = "it holds no ImageJ ROIs and no CVAT, COCO or QuPath export; unzip it first"
            raise UnknownFormatError(path, cause)

        def unpack(member: zipfile.ZipInfo) -> bytes:
            # Reading stops at the stated size, whatever the member really holds.
            with archive.open(member) as file:
                return file.read(_GLIMPSE_BYTES if glimpse else member.file_size + 1)

        if rois:
            yield IMAGEJ, [] if glimpse else [(name, unpack(member)) for name, member in rois]
        for member in texts:
            yield _open_text(unpack(member), path)


def _open_text(content: bytes, path: Path) -> tuple[Format, Any]:
    if (text := as_text(content)) is None:
        raise UnknownFormatError(path, f"{NOT_TEXT}, and it is no image")
    if found := identify(text, str(path)):
        return found
    if re.match(rf"(\s*(\[|\{{\s*\"[^\"]{{0,99}}\"\s*:)){{{limits.NESTING + 1}}}", text):
        raise limits.too_deep(path)
    raise UnknownFormatError(path, explain_unknown(text, str(path)))


def _whole_characters(start: bytes) -> bytes:
    """A glimpse may end in the middle of a UTF-8 character."""
    return start.rstrip(bytes(range(128, 256)))


def _workbook(path: Path) -> UnknownFormatError:
    return UnknownFormatError(path, "it is a workbook; save the sheet as CSV")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
