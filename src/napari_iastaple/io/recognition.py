"""Telling the annotation formats apart by their content."""

import re
from dataclasses import dataclass

from napari_iastaple.io.spreadsheet import Sheet, find_sheet, missing
from napari_iastaple.io.tiles import is_manifest


@dataclass(frozen=True)
class Format:
    name: str
    reader: str
    """The module of `readers`."""
    many_workers: bool = False


CROWD_TABLE = Format("crowd table", "crowd_rows", True)
MTURK = Format("MTurk batch results", "mturk", True)
ZOONIVERSE = Format("Zooniverse classifications", "zooniverse", True)
LABEL_STUDIO = Format("Label Studio JSON", "label_studio", True)
LABEL_STUDIO_CSV = Format("Label Studio CSV", "label_studio", True)
CVAT = Format("CVAT XML", "cvat")
COCO = Format("COCO JSON", "coco")
LABELME = Format("LabelMe JSON", "labelme")
GEOJSON = Format("QuPath GeoJSON", "geojson")
IMAGEJ = Format("ImageJ ROIs", "imagej")
NAPARI_SHAPES = Format("napari Shapes CSV", "napari_shapes")
MASK = Format("mask or label image", "masks")
MANIFEST = Format("tile manifest", "")

CROWD_COLUMNS = {
    "worker": ("workerid", "workername", "annotator", "rater", "user", "username"),
    "task": ("taskid", "taskname"),
    "polygon": ("polygonid", "outline", "outlineid", "cell", "cellid", "roi"),
    "image": ("imagename", "imagefile"),
    "vertex": ("vertexindex",),
    **dict.fromkeys(("frame", "label", "hole", "painted", "image_width", "image_height"), ()),
    **dict.fromkeys(("tile", "tile_x", "tile_y", "tile_width", "tile_height", "x", "y"), ()),
}
_CROWD_NEEDS = ("worker", "polygon", "x", "y")

_JSON_MARKS = (
    (LABEL_STUDIO, r'"(?:completed_by|from_name|was_cancelled|polygonlabels|brushlabels)"\s*:'),
    (LABELME, r'"(?:imagePath|imageData|shape_type)"\s*:'),
    (GEOJSON, r'"type"\s*:\s*"(?:Feature|FeatureCollection|Polygon|MultiPolygon)"'),
    (COCO, r'"segmentation"\s*:\s*(?:\[\s*[\[\d]|\{\s*"(?:size|counts)")|"category_id"\s*:'),
    (COCO, r'"images"\s*:\s*\[\s*\{[^{}]{0,2000}"file_name"\s*:'),
    (LABELME, r'"shapes"\s*:\s*\[\s*\{[^{}]{0,2000}"points"\s*:'),
    (LABEL_STUDIO, r'"(?:total_annotations|completions|annotation_id|drafts)"\s*:'),
)


def identify(text: str, source: str) -> tuple[Format, str | Sheet] | None:
    """The format of a text or of its beginning, and what that format's reader takes."""
    if re.match(r'\s*(?:\{\s*["}]|\[\s*(?:[\[{\]]|(?:null|\d+)\s*,))', text):
        kind = next((kind for kind, mark in _JSON_MARKS if re.search(mark, text)), None)
        return (kind, text) if kind else None
    if re.match(r"\s*<", text):
        is_cvat = re.search(r"<annotations[\s>]", text) and re.search(
            r"<(image|track|meta)\b", text
        )
        return (CVAT, text) if is_cvat else None
    return find_sheet(text, source, _table_format)


def explain_unknown(text: str, source: str) -> str:
    """Why a text is in none of the formats."""
    if not text.strip():
        return "it is empty"
    if near := find_sheet(text, source, _lacking_columns):
        return f"a crowd table has the columns worker, task, polygon, x and y; it lacks {near[0]}"
    return (
        "it is not a crowd table (with the header worker,task,polygon,x,y), a mask, or an export "
        "of MTurk, Zooniverse, Label Studio, CVAT, COCO, LabelMe, QuPath, ImageJ or napari"
    )


def _table_format(headings: list[str]) -> Format | None:
    present = set(headings)
    if not missing(headings, CROWD_COLUMNS, _CROWD_NEEDS):
        return CROWD_TABLE
    if "workerid" in present and any(heading.startswith("answer.") for heading in headings):
        return MTURK
    if {"username", "annotations"} <= present:
        return ZOONIVERSE
    if {"annotator", "annotationid"} <= present:
        return LABEL_STUDIO_CSV
    if {"index", "shapetype", "axis0", "axis1"} <= present:
        return NAPARI_SHAPES
    return MANIFEST if is_manifest(headings) else None


def _lacking_columns(headings: list[str]) -> str | None:
    lacking = missing(headings, CROWD_COLUMNS, _CROWD_NEEDS)
    return " and ".join(lacking) if len(lacking) <= 2 else None
