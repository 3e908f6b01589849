"""Exporting the corrected cells of a whole job."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from napari_iastaple.arrays import Labels, Spacing
from napari_iastaple.editing.corrections import current_cell_table
from napari_iastaple.errors import InputError, NotFusedError
from napari_iastaple.evaluation.reference import as_result
from napari_iastaple.io.atomic import check_outputs, drafting
from napari_iastaple.io.export_kinds import KINDS, Finished, Kind
from napari_iastaple.io.images import FileImage, open_frames
from napari_iastaple.io.names import frame_name
from napari_iastaple.io.tables import read_table
from napari_iastaple.io.writers import measurements
from napari_iastaple.job import ImageWork, Job, as_spacing
from napari_iastaple.storage.project_file import SUFFIX, open_project
from napari_iastaple.storage.results import folder_names, saved_results

__all__ = ["KINDS", "existing_exports", "export_file", "export_job", "finished", "job_measurements"]

Images = dict[str, Finished | None]
"""Every image of a job by name, with None for one that has no result."""
OnProgress = Callable[[str, float], object]


def export_job(
    job: Job,
    folder: str | Path,
    kinds: Collection[str] = tuple(KINDS),
    *,
    spacing: Spacing | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> list[Path]:
    """Write the cells as the user has edited them, and return the files.

    `kinds` are keys of `KINDS`. `spacing` replaces that of the images. A
    failure leaves the folder as it was.
    """
    return _export(_of_job(job), Path(folder), kinds, spacing, overwrite, on_progress)


def existing_exports(job: Job, folder: str | Path, kinds: Collection[str]) -> list[Path]:
    """The files that `export_job` would have to replace."""
    return [path for place in _plan(_of_job(job), kinds) if (path := Path(folder, place)).exists()]


def export_file(
    source: Path,
    folder: Path,
    kinds: Collection[str] = tuple(KINDS),
    *,
    spacing: Spacing | None = None,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> tuple[list[Path], list[str]]:
    """Export a project, a folder from `iastaple fuse`, or a label image or movie.

    Returns the files written, and the names of the images that had no result.
    """
    if source.suffix.lower() == SUFFIX:
        images = _of_job(open_project(source))
    elif source.is_dir() and source.suffix != ".zarr":
        images = _of_results(source)
    else:
        images = {each.name: _of_labels(each) for each in open_frames(source, axes)}
    check_outputs(
        (folder / place for place in _plan(images, kinds)), overwrite=True, inputs=[source]
    )
    missing = [name for name, image in images.items() if image is None]
    return _export(images, folder, kinds, spacing, overwrite, on_progress), missing


def finished(work: ImageWork, spacing: Spacing | None = None) -> Finished | None:
    if work.result is None:
        return None
    cells = work.result.cells if work.cells is None else work.cells
    return Finished(
        name=work.image.name,
        shape=cells.shape,
        cells=lambda: cells,
        review=partial(current_cell_table, work),
        pixels=work.image.load,
        target=work.result.parameters.target,
        spacing=spacing or work.image.spacing,
    )


def job_measurements(job: Job) -> pd.DataFrame:
    """The table of the current image's corrected cells. Any thread may measure a snapshot."""
    work = job.images[job.current]
    if (image := finished(work, job.spacing)) is None:
        raise NotFusedError(f"{work.image.name} has not been fused yet.")
    return measurements(image).drop(columns=["image", "frame"])


def _of_job(job: Job) -> Images:
    return {work.image.name: finished(work, job.spacing) for work in job.images}


def _of_results(folder: Path) -> Images:
    images: Images = {}
    for name, saved in saved_results(folder).items():
        images[name] = (
            None
            if saved is None
            else Finished(
                name=name,
                shape=tuple(saved.image["shape"]),
                cells=saved.cells,
                review=partial(_unreviewed, saved.folder / "cells.csv"),
                spacing=as_spacing(saved.image["pixel_size"]),
            )
        )
    return images


def _unreviewed(path: Path) -> pd.DataFrame:
    return read_table(path, ["support"]).assign(reviewed=False)


def _of_labels(image: FileImage) -> Finished:
    def cells() -> Labels:
        return as_result(image.load_labels(), None, str(image.path))

    return Finished(name=image.name, shape=image.shape, cells=cells, spacing=image.spacing)


def _export(
    images: Images,
    folder: Path,
    kinds: Collection[str],
    spacing: Spacing | None,
    overwrite: bool,
    on_progress: OnProgress | None,
) -> list[Path]:
    if spacing is not None:
        images = {key: each and replace(each, spacing=spacing) for key, each in images.items()}
    plan = _plan(images, kinds)
    if not plan:
        raise InputError(
            "There is nothing to export: " + ("fuse first." if kinds else "no format is chosen.")
        )
    check_outputs((folder / place for place in plan), overwrite=overwrite)
    with drafting(folder, overwrite=overwrite) as draft:
        for done, (place, (kind, content)) in enumerate(plan.items()):
            if on_progress is not None:
                on_progress(f"Writing {kind.file_name}", done / len(plan))
            (draft / place).parent.mkdir(exist_ok=True)
            kind.write(draft / place, content)
    return [folder / place for place in plan]


def _plan(images: Images, kinds: Collection[str]) -> dict[Path, tuple[Kind, Sequence[Finished]]]:
    """Each file to write, relative to the folder, with its kind and its images."""
    if unknown := sorted(set(kinds) - KINDS.keys()):
        raise InputError(f"There is no export {unknown[0]!r}. Choose from {', '.join(KINDS)}.")
    movie = _is_movie(images)
    folders = folder_names(list(images)) if len(images) > 1 else [""] * len(images)
    placed = {
        folder: replace(image, frame=frame, frames=len(images)) if movie else image
        for frame, (folder, image) in enumerate(zip(folders, images.values(), strict=True))
        if image is not None
    }
    plan: dict[Path, tuple[Kind, Sequence[Finished]]] = {}
    for kind in (kind for key, kind in KINDS.items() if key in kinds and placed):
        if kind.covers == "job" or (kind.covers == "movie" and movie):
            plan[Path(kind.file_name)] = kind, list(placed.values())
        else:
            plan |= {Path(name, kind.file_name): (kind, [each]) for name, each in placed.items()}
        if kind is KINDS["tissue-analyzer"] and len(images) == 1:
            # Tissue Analyzer looks in a folder that is named after the image.
            plan[Path(*folder_names(list(images)), kind.file_name)] = kind, [placed[""]]
    return plan


def _is_movie(images: Images) -> bool:
    """Whether these are all the frames of one movie, in order and of one size."""
    stem, _, suffix = next(iter(images), "").rpartition("_t000")
    names = [frame_name(stem + suffix, frame) for frame in range(len(images))]
    shapes = {image.shape for image in images.values() if image is not None}
    return len(images) > 1 and list(images) == names and len(shapes) == 1
