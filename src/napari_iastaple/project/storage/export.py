"""Exporting a whole job: its corrected cells, its workers, and pairs to train on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from napari_iastaple.editing.corrections import current_result
from napari_iastaple.errors import InputError, NotFusedError, count
from napari_iastaple.evaluation.ranking import join_tasks
from napari_iastaple.evaluation.reference import as_result
from napari_iastaple.io.annotations.class_legend import LEGEND, write_legend
from napari_iastaple.io.atomic import check_outputs, drafting
from napari_iastaple.io.exports.datasets import write_coco, write_yolo
from napari_iastaple.io.exports.kinds import EXPORTS, KINDS, TRAINING_CELLS, Finished, TrainingCells
from napari_iastaple.io.exports.movies import write_junctions
from napari_iastaple.io.exports.training import PAIRS, earlier_pairs, write_training
from napari_iastaple.io.exports.writers import (
    lost_to_walls,
    measurements,
    write_counts,
    write_on_grid,
)
from napari_iastaple.io.images.sources import FileImage, Slide, open_frames, read_labels
from napari_iastaple.io.names import frame_name
from napari_iastaple.io.tables import read_table, write_csv
from napari_iastaple.model.arrays import Array, Labels, Mask, Spacing
from napari_iastaple.model.grid import as_grid, grid_of
from napari_iastaple.model.job import NO_FILTER, CellFilter, ImageWork, Job, as_spacing, spacing_for
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.project.storage.class_exports import (
    WITHOUT_CLASSES,
    Images,
    class_images,
    class_notes,
    inner_images,
    with_ending,
    with_result_classes,
)
from napari_iastaple.project.storage.filtered_exports import filtered
from napari_iastaple.project.storage.job_files import JobFiles
from napari_iastaple.project.storage.project_file import SUFFIX, open_project
from napari_iastaple.project.storage.recorded_crowd import CROWD_LEFT_OUT
from napari_iastaple.project.storage.results import folder_names
from napari_iastaple.project.storage.run_record import read_record
from napari_iastaple.project.storage.saved_results import (
    SavedResult,
    load_job,
    saved_inputs,
    saved_results,
    saved_target,
)
from napari_iastaple.project.storage.tracked_exports import earlier_masks, plan_tracks, tracked
from napari_iastaple.project.storage.worker_tables import job_task_rows, tasks_sheet, workers_sheet
from napari_iastaple.tracking.cache import LinkCache

_OnProgress = Callable[[str, float], object]
_Plan = dict[Path, Callable[[Path], object]]
"""Each file, relative to the folder, with what writes it."""

_ON_GRID = {"nifti": "labels.nii.gz", "nrrd": "labels.nrrd"}
_PAIRS = Path(EXPORTS["training"].file_name, PAIRS)
_TRAINER_FILES = {
    "training": _PAIRS,
    "coco": Path(EXPORTS["coco"].file_name, "annotations.json"),
    "yolo": Path(EXPORTS["yolo"].file_name, "data.yaml"),
}


@dataclass(frozen=True, eq=False)
class _Source:
    images: Images
    tasks: Callable[[], pd.DataFrame] | None = None
    """Gives a table like `job_task_rows`. None for a plain label image."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the files, as it comes to light."""
    spacing: Spacing | None = None
    """The pixel size that the user gave earlier."""
    cell_filter: CellFilter = NO_FILTER
    links: LinkCache = field(default_factory=LinkCache)

    @cached_property
    def kept(self) -> Images:
        """The images with the cells that pass the filter. Tracks do not depend on it."""
        images = tracked(self.images, self.links)
        return {key: each and filtered(each, self.cell_filter) for key, each in images.items()}


def export_job(
    job: Job,
    folder: str | Path,
    kinds: Collection[str] | None = None,
    *,
    spacing: Spacing | None = None,
    training_cells: TrainingCells = "all",
    overwrite: bool = False,
    on_progress: _OnProgress | None = None,
    on_note: Callable[[str], object] = lambda note: None,
    links: LinkCache | None = None,
) -> list[Path]:
    """Write the cells as the user has edited them, and return the files.

    `kinds` are keys of `EXPORTS`; by default those of `KINDS` that can hold the cells. `spacing`
    replaces that of the images. `on_note` gets each sentence on what the files lack. A failure
    leaves the folder as it was.
    """
    source = replace(_of_job(job), links=links or LinkCache())
    plan = _plan(source, kinds, spacing, training_cells)
    files = _export(plan, Path(folder), overwrite, on_progress)
    for note in _notes(source, plan, Path(folder)):
        on_note(note)
    return files


def existing_exports(job: Job, folder: str | Path, kinds: Collection[str]) -> list[Path]:
    """The files that `export_job` would have to replace."""
    return [path for place in _plan(_of_job(job), kinds) if (path := Path(folder, place)).exists()]


def export_file(
    source: Path,
    folder: Path,
    kinds: Collection[str] | None = None,
    *,
    spacing: Spacing | None = None,
    training_cells: TrainingCells = "all",
    axes: str | None = None,
    edge: bool | None = None,
    min_pixels: int | None = None,
    overwrite: bool = False,
    on_progress: _OnProgress | None = None,
) -> tuple[list[Path], list[str]]:
    """Export a project, a folder from `iastaple fuse`, or a label image or movie.

    `edge` and `min_pixels` replace those of a project's `CellFilter`.
    Returns the files written, and sentences on what they lack.
    """
    if source.suffix.lower() == SUFFIX:
        found = _of_job(open_project(source))
    elif source.is_dir() and source.suffix != ".zarr":
        found = _of_results(source)
    else:
        found = _Source({each.name: _of_labels(each) for each in open_frames(source, axes)})
    found = replace(found, cell_filter=found.cell_filter.changed(edge, min_pixels))
    plan = _plan(found, kinds, spacing, training_cells)
    check_outputs((folder / place for place in plan), overwrite=True, inputs=[source])
    return _export(plan, folder, overwrite, on_progress), _notes(found, plan, folder)


def _notes(source: _Source, plan: _Plan, folder: Path) -> list[str]:
    """What the files lack, once they are written."""
    notes = list(dict.fromkeys(source.notes))
    missing = [name for name, image in source.images.items() if image is None]
    # The tables of workers and tasks cover those images too.
    if missing and {place.name for place in plan} - {EXPORTS["workers"].file_name, "tasks.csv"}:
        notes.insert(0, f"Left out, for lack of a result: {', '.join(missing)}")
    if _PAIRS in plan and "cellpose" not in set(read_table(folder / _PAIRS)["trainer"]):
        notes.append("The chosen cells are too scattered to give Cellpose a crop.")
    walls = EXPORTS["tissue-analyzer"]
    if any(place.name == walls.file_name for place in plan):
        lost = sum(lost_to_walls(image.cells()) for image in source.kept.values() if image)
        if lost:
            notes.append(
                f"A {walls.title} holds only walls, so {count(lost, 'cell')} with several parts or "
                "a thin shape will not read back whole. The other formats keep every pixel."
            )
    return notes


def finished(work: ImageWork, spacing: Spacing | None = None) -> Finished | None:
    if (result := work.result) is None:
        return None
    image = Finished(
        name=work.image.name,
        shape=result.cells.shape,
        # An array that lies on disk takes memory for as long as it is held.
        cells=lambda: result.cells if work.cells is None else work.cells,
        links=work.links,
        review=lambda: current_result(work).cell_table,
        pixels=work.image.load,
        answered=lambda: _answered(result.probability, work.tissue),
        coverage=lambda: result.coverage,
        target=result.parameters.target,
        spacing=work.image.spacing,
        grid=grid_of(work.image),
        on_slide=on_slide_of(work.image),
        # Edits do not move the true count, so the fusion's interval still holds after them.
        count_interval=lambda: current_result(work).count_interval or result.count_interval,
    )
    inner = {key: (own.class_names, own.parameters.target) for key, own in result.inner.items()}
    image = with_result_classes(image, partial(current_result, work), result.class_names, inner)
    return _with_spacing(image, spacing)


def _with_spacing(image: Finished, given: Spacing | None) -> Finished:
    return replace(image, spacing=spacing_for(image, given))


def _noting(load: Callable[[], Array], notes: list[str]) -> Array:
    try:
        return load()
    except InputError as error:
        notes.append(f"Intensities are left out. {error}")
        raise


def job_measurements(job: Job, links: LinkCache) -> pd.DataFrame:
    """The table of the current image's corrected cells. Any thread may measure a snapshot."""
    work = job.images[job.current]
    images = {each.image.name: finished(each) for each in job.images}
    if (image := tracked(images, links)[work.image.name]) is None:
        raise NotFusedError(f"{work.image.name} has not been fused yet.")
    image = _with_spacing(image, job.spacing)
    return measurements(filtered(image, job.cell_filter)).drop(columns=["image", "frame"])


def _answered(probability: Array, tissue: Mask | None) -> Mask:
    return ~np.isnan(probability) & (True if tissue is None else tissue)


def _of_job(job: Job) -> _Source:
    source = _Source(
        {}, partial(job_task_rows, job), spacing=job.spacing, cell_filter=job.cell_filter
    )
    for work in job.images:
        image, pixels = finished(work), partial(_noting, work.image.load, source.notes)
        source.images[work.image.name] = image and replace(image, pixels=pixels)
    return source


def _of_results(folder: Path) -> _Source:
    results, target, notes = saved_results(folder), saved_target(folder), list[str]()

    @cache
    def checked() -> JobFiles | str:
        """The inputs, or what is wrong with them. A check reads every image, so it is made once."""
        try:
            return saved_inputs(folder)
        except InputError as error:
            return str(error)

    def inputs() -> JobFiles:
        if isinstance(found := checked(), str):
            raise InputError(found)
        return found

    def pixels(name: str, saved: SavedResult) -> Array:
        place = saved.on_slide
        image = {image.name: image for image in inputs().images}[place.slide if place else name]
        if place and isinstance(image, Slide):
            image = image.region(place, tuple(saved.image["shape"]))
            saved.check_region(image)
        return image.load()

    def answered(name: str, saved: SavedResult) -> Mask:
        tissue = inputs().masks["tissue"].get(name)
        probability = open_frames(saved.folder / "probability.tif")[0].load()
        return _answered(probability, None if tissue is None else tissue.load_labels() != 0)

    def tasks() -> pd.DataFrame:
        try:
            job = load_job(folder)
            if any(work.result and CROWD_LEFT_OUT in work.result.messages for work in job.images):
                raise InputError(CROWD_LEFT_OUT)
            return job_task_rows(job)
        except InputError as error:
            notes.append(f"Only the tasks that were fused are listed. {error}")
        tables = [(n, read_table(s.folder / "tasks.csv")) for n, s in results.items() if s]
        if not tables:
            raise InputError(f"{folder} holds no finished result.")
        return join_tasks(tables).assign(excluded=False, fused=True)

    images: Images = {
        name: None
        if saved is None
        else Finished(
            name=name,
            shape=tuple(saved.image["shape"]),
            cells=saved.cells,
            review=partial(_unreviewed, saved),
            pixels=partial(_noting, partial(pixels, name, saved), notes),
            answered=partial(answered, name, saved),
            coverage=partial(read_labels, saved.folder / "coverage.tif"),
            target=target,
            spacing=as_spacing(saved.image["pixel_size"]),
            grid=as_grid(saved.image.get("grid")),
            on_slide=saved.on_slide,
            count_interval=partial(saved.image.get, "count_interval"),
        )
        for name, saved in results.items()
    }
    # Each file of an inner class asks for the whole result, and one image's is enough to hold.
    load = lru_cache(maxsize=1)(lambda name: cast(SavedResult, results[name]).load())
    for name, saved in results.items():
        if saved and (image := images[name]):
            inner = {
                key: (tuple(own["image"]["classes"]), own["parameters"]["target"])
                for key, own in saved.image.get("inner", {}).items()
            }
            images[name] = with_result_classes(
                image, partial(load, name), tuple(saved.image.get("classes", ())), inner
            )
    return _Source(images, tasks, notes)


def _unreviewed(saved: SavedResult) -> pd.DataFrame:
    return saved.table("cells.csv", ["support", "class", "class_votes"]).assign(reviewed=False)


def _of_labels(image: FileImage) -> Finished:
    def cells() -> Labels:
        return as_result(image.load_labels(), None, str(image.path))

    return Finished(
        name=image.name, shape=image.shape, cells=cells, spacing=image.spacing, grid=image.grid
    )


def _export(
    plan: _Plan, folder: Path, overwrite: bool, on_progress: _OnProgress | None
) -> list[Path]:
    if not plan:
        raise InputError("There is nothing to export: fuse first.")
    if Path(EXPORTS["workers"].file_name) in plan and read_record(folder):
        raise InputError(
            f"{folder} holds a fusion's own tables of workers and tasks. Choose another folder."
        )
    check_outputs((folder / place for place in plan), overwrite=overwrite)
    # Pairs that were left over from another choice of cells would be trained on too.
    trainers = [place.parent for place in plan if place in _TRAINER_FILES.values()]
    replaces = [f"{own}/{name}" for own in trainers for name in earlier_pairs(folder / own / PAIRS)]
    replaces += [name for place in plan for name in earlier_masks(folder, place)]
    with drafting(folder, replaces=replaces, overwrite=overwrite) as draft:
        for done, (place, write) in enumerate(plan.items()):
            if on_progress is not None:
                on_progress(f"Writing {place.name}", done / len(plan))
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            write(draft / place)
        written = sorted(file.relative_to(draft) for file in draft.rglob("*") if file.is_file())
    return [folder / place for place in dict.fromkeys([*plan, *written])]


def _plan(
    source: _Source,
    kinds: Collection[str] | None,
    spacing: Spacing | None = None,
    training_cells: TrainingCells = "all",
) -> _Plan:
    volumes = [name for name, each in source.images.items() if each and len(each.shape) == 3]
    # The default formats hold the classes between them.
    source.notes.extend(class_notes(source.images, kinds or ()))
    if kinds is None:
        kinds = [key for key, kind in KINDS.items() if kind.holds_volumes or not volumes]
    if not kinds:
        raise InputError("There is nothing to export: no format is chosen.")
    if unknown := sorted(set(kinds) - EXPORTS.keys()):
        raise InputError(f"There is no export {unknown[0]!r}. Choose from {', '.join(EXPORTS)}.")
    if training_cells not in tuple(TRAINING_CELLS):
        choices = ", ".join(TRAINING_CELLS)
        raise InputError(f"The cells to train on are one of {choices}, not {training_cells!r}.")
    if volumes and (flat := [key for key in kinds if not EXPORTS[key].holds_volumes]):
        raise InputError(
            f"The format {flat[0]} ({EXPORTS[flat[0]].title}) cannot hold a volume, and "
            f"{volumes[0]} is one. Export labels instead."
        )
    spacing = spacing or source.spacing
    images = {key: each and _with_spacing(each, spacing) for key, each in source.kept.items()}
    plan = _plan_with_classes(images, kinds)
    for ending, inner in inner_images(images):
        own = _plan_with_classes(inner, set(kinds) - {WITHOUT_CLASSES})
        plan |= {with_ending(place, ending): write for place, write in own.items()}
    if "junctions" in kinds and (found := [image for image in images.values() if image]):
        plan[Path(EXPORTS["junctions"].file_name)] = partial(write_junctions, images=found)
    if "tracks" in kinds and any(images.values()):
        plan |= plan_tracks(images)
    if not (further := [key for key in kinds if key in ("workers", *_TRAINER_FILES)]):
        return plan
    if source.tasks is None:
        raise InputError(
            f"A label image does not hold what the format {further[0]} needs. "
            "Export a project, or a folder from `iastaple fuse`."
        )
    if "workers" in kinds:
        rows = cache(source.tasks)
        plan[Path(EXPORTS["workers"].file_name)] = lambda to: write_csv(workers_sheet(rows()), to)
        plan[Path("tasks.csv")] = lambda to: write_csv(tasks_sheet(rows()), to)
    stems = zip(folder_names(list(images)), images.values(), strict=True)
    fused = {stem: image for stem, image in stems if image}
    writers: dict[str, Callable[..., None]] = {
        "training": write_training,
        "coco": partial(write_coco, on_note=source.notes.append),
        "yolo": partial(write_yolo, on_note=source.notes.append),
    }
    for key, writer in writers.items():
        if key in kinds and fused:
            plan[_TRAINER_FILES[key]] = partial(writer, images=fused, cells=training_cells)
    return plan


def _plan_with_classes(images: Images, kinds: Collection[str]) -> _Plan:
    """Beside each label image lie its class image, and the table that names its values."""
    plan = _plan_cells(images, kinds)
    if "counts" in kinds and (fused := [image for image in images.values() if image]):
        plan[Path(EXPORTS["counts"].file_name)] = partial(write_counts, images=fused)
    names = next((each.class_names for each in images.values() if each and each.class_names), ())
    if "labels" in kinds:
        for place, write in _plan_cells(class_images(images), ["labels"]).items():
            plan[place.with_name(place.name.replace("labels", "classes"))] = write
            plan[place.with_name(LEGEND)] = partial(write_legend, names=names)
    return plan


def _plan_cells(images: Images, kinds: Collection[str]) -> _Plan:
    movie = _is_movie(images)
    folders = folder_names(list(images)) if len(images) > 1 else [""] * len(images)
    placed = {
        folder: replace(image, frame=frame, frames=len(images)) if movie else image
        for frame, (folder, image) in enumerate(zip(folders, images.values(), strict=True))
        if image is not None
    }
    plan: _Plan = {}
    for kind in (kind for key, kind in KINDS.items() if key in kinds and placed):
        if kind.covers == "job" or (kind.covers == "movie" and movie):
            contents = {"": list(placed.values())}
        elif kind.spans_slide:
            contents = _by_slide(placed)
        else:
            contents = {name: [each] for name, each in placed.items()}
        if kind is KINDS["tissue-analyzer"] and len(images) == 1:
            # Tissue Analyzer looks in a folder that is named after the image.
            contents[folder_names(list(images))[0]] = contents[""]
        for name, content in contents.items():
            plan[Path(name, kind.file_name)] = partial(kind.write, images=content)
    for name, image in placed.items():
        if "labels" in kinds and image.grid and image.grid.format:
            plan[Path(name, _ON_GRID[image.grid.format])] = partial(write_on_grid, image=image)
    return plan


def _by_slide(placed: dict[str, Finished]) -> dict[str, list[Finished]]:
    """The images by folder. A slide's regions share one, which is the top one if that is all."""
    slides: dict[str, list[Finished]] = {}
    for image in placed.values():
        if image.on_slide:
            slides.setdefault(image.on_slide.slide, []).append(image)
    others = {folder: [image] for folder, image in placed.items() if not image.on_slide}
    folders = folder_names([*others, *slides])[len(others) :]
    if not others and len(slides) == 1:
        folders = [""]
    return others | dict(zip(folders, slides.values(), strict=True))


def _is_movie(images: Images) -> bool:
    """Whether these are all the frames of one movie, in order and of one size."""
    stem, _, suffix = next(iter(images), "").rpartition("_t000")
    names = [frame_name(stem + suffix, frame) for frame in range(len(images))]
    shapes = {image.shape for image in images.values() if image is not None}
    return len(images) > 1 and list(images) == names and len(shapes) == 1
