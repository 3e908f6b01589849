"""The exports on offer, declared once for the command line, the docks and the docs."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from napari_iastaple.io.export.finished import Finished


@dataclass(frozen=True)
class Kind:
    title: str
    file_name: str
    covers: Literal["image", "movie", "job"]
    """The most that one file can hold."""
    writer: str
    """Named and not imported, so that `iastaple --help` can list the kinds at once."""

    def write(self, path: Path, images: "Sequence[Finished]") -> None:
        module, function = self.writer.split(".")
        getattr(import_module(f"{__package__}.{module}"), function)(path, images)


KINDS = {
    "labels": Kind("Label TIFF", "labels.tif", "movie", "rasters.write_label_tiff"),
    "tissue-analyzer": Kind(
        "Tissue Analyzer mask", "handCorrection.tif", "image", "rasters.write_tissue_analyzer"
    ),
    "rois": Kind("ImageJ RoiSet", "RoiSet.zip", "movie", "polygons.write_roi_set"),
    "geojson": Kind("GeoJSON for QuPath", "cells.geojson", "movie", "polygons.write_geojson"),
    "table": Kind("Table of cells", "measurements.csv", "job", "measurements.write_measurements"),
}
