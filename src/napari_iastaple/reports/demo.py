"""`iastaple demo` without a window: the sample's files, its results, and a picture."""

from itertools import count
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.io.atomic import check_outputs, claiming, drafting
from napari_iastaple.io.exports.writers import write_labels, write_plane
from napari_iastaple.model.result import Result
from napari_iastaple.project import pipeline
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.storage.job_files import JobFiles
from napari_iastaple.project.storage.results import IMAGE_FILES, ResultsFolder
from napari_iastaple.runtime.progress import progress_bar
from napari_iastaple.simulate.sample import Sample, make_sample

PICTURE = "demo.png"
_INPUTS = ("image.tif", "crowd.csv", "reference.tif")


def unused_folder(folder: Path) -> Path:
    """The folder, or else the first of `folder-2`, `folder-3`... that does not exist."""
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
    return next(each for each in numbered if not each.exists()) if folder.exists() else folder


def write_demo(folder: Path, *, overwrite: bool = False) -> str:
    """Fuse the sample into a folder, as `iastaple fuse` would, and say how that went."""
    with claiming(folder):
        check_outputs(
            (folder / name for name in (*_INPUTS, PICTURE, *IMAGE_FILES)), overwrite=overwrite
        )
        sample = make_sample()
        image, crowd, reference = (folder / name for name in _INPUTS)
        with drafting(folder) as draft:
            write_plane(draft / image.name, sample.image, None)
            write_crowd(sample.crowd, draft / crowd.name)
            write_labels(draft / reference.name, sample.reference, None)
        files = JobFiles(image, [crowd], reference=reference)
        plan = plan_job(files.job())
        store = ResultsFolder(folder, files, plan, overwrite=overwrite)
        with progress_bar() as show:
            store.finish(
                *pipeline.run(plan, store, on_progress=lambda at: show(at.phase, at.fraction))
            )
        assert store.only_result is not None
        result, scores = store.only_result
        with drafting(folder) as draft:
            _picture(sample, result).savefig(draft / PICTURE)
    return (
        f"Fused the outlines of {len(sample.crowd.workers)} simulated workers into "
        f"{len(result.cell_table)} cells.\n\n{scores}\n\nThe picture is {folder / PICTURE}, and "
        "the sample and its results lie beside it."
    )


def _picture(sample: Sample, result: Result) -> Figure:
    height, width = sample.image.shape
    figure = Figure(figsize=(12, 4 * height / width + 0.4), dpi=130, layout="constrained")
    drawn, probable, fused = figure.subplots(1, 3)
    extent = (0, width, height, 0)
    for axes in (drawn, fused):
        axes.imshow(sample.image, cmap="gray", extent=extent)
    pen_up = np.full((1, 2), np.nan)
    rings = (outline.points for task in sample.crowd.tasks for outline in task.outlines)
    path = np.concatenate([part for ring in rings for part in (ring, ring[:1], pen_up)])
    drawn.plot(*path.T, color="gold", linewidth=0.3, scalex=False, scaley=False)
    probable.imshow(result.probability, cmap="magma", extent=extent)
    colours = np.ma.masked_where(result.cells == 0, result.cells * 0.618034 % 1)
    fused.imshow(colours, cmap="hsv", alpha=0.35, extent=extent, interpolation="nearest")
    titles = "Outlines of the simulated crowd", "Probability of membrane", "Fused cells"
    for axes, title in zip((drawn, probable, fused), titles, strict=True):
        axes.set_title(title)
        axes.set_axis_off()
    return figure
