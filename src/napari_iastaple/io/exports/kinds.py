"""The exports on offer, declared once for the command line, the dock and the docs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd

    from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Spacing
    from napari_iastaple.model.grid import Grid
    from napari_iastaple.model.parameters import Target
    from napari_iastaple.model.slide import OnSlide


@dataclass(frozen=True, eq=False, kw_only=True)
class Finished:
    """One image's cells. They are fetched on demand, so that a movie need not fit in memory."""

    name: str
    shape: "Shape"
    cells: Callable[[], "Labels"]
    review: Callable[[], "pd.DataFrame"] | None = None
    """Columns `cell`, `support`, `suspicion` and `reviewed`. None for a plain label image."""
    pixels: Callable[[], "Array"] | None = None
    answered: Callable[[], "Mask"] | None = None
    """Where the fusion looked for cells, so that a 0 there means that it found none."""
    coverage: Callable[[], "Array"] | None = None
    target: "Target | None" = None
    spacing: "Spacing | None" = None
    grid: "Grid | None" = None
    on_slide: "OnSlide | None" = None
    """All else is in the region's own coordinates and ids, which the writers turn into these."""
    frame: int | None = None
    """Its place in a movie, counted from 0."""
    frames: int = 1
    """The length of that movie."""
    time: int | None = None
    """As `frame`, but also in a job that holds more than that movie."""
    links: Mapping[int, int] = field(default_factory=dict)
    """As in `ImageWork`."""
    tracks: Callable[[], "pd.DataFrame"] | None = None
    """In a movie: the columns `cell`, `track` and `parent`, for every cell in rising order."""
    class_names: tuple[str, ...] = ()
    """With these, `review` has the class columns of `Result.cell_table`."""
    classes: Callable[[], "Array"] | None = None
    inner: "Mapping[str, Finished]" = field(default_factory=dict)
    """Both as in `Result`."""
    unfiltered: Callable[[], "Labels"] | None = None
    """If a filter leaves some out of `cells` and `classes`: every cell."""
    count_interval: Callable[[], tuple[int, int] | None] = lambda: None
    """For the number of all cells."""

    def all_cells(self) -> "Labels":
        """The cells, with those that a filter leaves out."""
        return (self.unfiltered or self.cells)()

    def class_rows(self, place: "OnSlide | None" = None) -> dict[int, dict[str, Any]]:
        """Each cell's `class`, `class_probability` and any `parent`, if there are classes."""
        if self.review is None or not self.class_names:
            return {}
        from napari_iastaple.io.exports.slides import slide_table  # Loads pandas.

        table = slide_table(self.review(), place).set_index("cell")
        table = table.filter(["class", "class_probability", "parent"])
        return dict(zip(table.index, table.to_dict("records"), strict=True))


@dataclass(frozen=True)
class Export:
    title: str
    file_name: str
    holds_volumes: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class CellExport(Export):
    """A file of cells."""

    covers: Literal["image", "movie", "job"]
    """The most that one file can hold."""
    writer: str
    """A function of `writers`, only named, so that `iastaple --help` can list the kinds at once."""
    spans_slide: bool = False
    """One file holds all regions of a slide."""

    def write(self, path: Path, images: "Sequence[Finished]") -> None:
        resolve_name(f"{__package__}.writers:{self.writer}")(path, images)


KINDS = {
    "labels": CellExport("Label TIFF", "labels.tif", "movie", "write_label_tiff"),
    "tissue-analyzer": CellExport(
        "Tissue Analyzer mask",
        "handCorrection.tif",
        "image",
        "write_tissue_analyzer",
        holds_volumes=False,
    ),
    "rois": CellExport("ImageJ RoiSet", "RoiSet.zip", "movie", "write_roi_set", spans_slide=True),
    "geojson": CellExport(
        "GeoJSON for QuPath", "cells.geojson", "movie", "write_geojson", spans_slide=True
    ),
    "table": CellExport("Table of cells", "measurements.csv", "job", "write_measurements"),
}
"""These are written by default, less those that cannot hold a volume if there is one."""

TRAINERS = {
    "training": Export("Cellpose and StarDist pairs", "training", holds_volumes=False),
    "coco": Export("COCO data set", "coco", holds_volumes=False),
    "yolo": Export("YOLO data set", "yolo", holds_volumes=False),
}
"""Each is a folder of images and labels, which holds the chosen `TRAINING_CELLS`."""

EXPORTS: dict[str, Export] = {
    **KINDS,
    "counts": Export("Counts with intervals", "cell_counts.csv"),
    "junctions": Export("Table of junctions", "junctions.csv", holds_volumes=False),
    "tracks": Export("Cell Tracking Challenge", "tracks"),
    "workers": Export("Workers and tasks", "workers.csv"),
    **TRAINERS,
}

TrainingCells = Literal["all", "supported", "reviewed"]
TRAINING_CELLS: dict[TrainingCells, str] = {
    "all": "All cells",
    "supported": "Well supported",
    "reviewed": "Reviewed only",
}
