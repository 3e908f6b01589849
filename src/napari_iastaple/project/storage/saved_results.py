"""Reads back a folder of results, as `results.py` writes it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, some_of
from napari_iastaple.io.annotations.class_legend import CLASS_IMAGE
from napari_iastaple.io.atomic import (
    recover,
    safe_name,
)
from napari_iastaple.io.exports.slides import back, slide_labels, slide_table
from napari_iastaple.io.images.sources import UnreadableImage, open_frames, read_labels
from napari_iastaple.io.tables import read_table
from napari_iastaple.io.values import no_archive, unpack_value
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.crowd import PLATFORM_IDS, Exclusions
from napari_iastaple.model.job import ImageSource, ImageWork, Job
from napari_iastaple.model.parameters import Parameters, Target
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.model.slide import OnSlide, as_on_slide
from napari_iastaple.project.storage.job_files import JobFiles, is_current, with_masks
from napari_iastaple.project.storage.project_file import Seen, open_project
from napari_iastaple.project.storage.recorded_crowd import CROWD_LEFT_OUT, as_recorded
from napari_iastaple.project.storage.run_record import (
    RECORD,
    Record,
    fingerprint,
    read_record,
    region_hash,
    unpack_model,
)

INPUTS_LEFT_OUT = (
    "These results are whole, but open without their images and annotations, because "
    "another version made them and this one reads the same files differently."
)


@dataclass(frozen=True)
class SavedResult:
    """One image's folder, and its `run.json` less the learned model, which is large."""

    folder: Path
    image: Record

    @property
    def on_slide(self) -> OnSlide | None:
        return as_on_slide(self.image.get("on_slide"))

    def check_region(self, region: ImageSource) -> None:
        """Refuse a region of a slide whose pixels are not those that were fused."""
        if "sha256" in self.image and self.image["sha256"] != region_hash(region):
            raise InputError(f"{region.name} has changed since {self.folder} was made from it.")

    def table(self, file: str, text: Collection[str] = ()) -> pd.DataFrame:
        """One of cells or walls, in the image's own coordinates and ids."""
        return slide_table(read_table(self.folder / file, text), back(self.on_slide))

    def cells(self, file: str = "cells.tif") -> Labels:
        cells = read_labels(self.folder / file).astype(np.int32)
        if cells.shape != tuple(self.image["shape"]):
            raise InputError(f"{self.folder / file} no longer has the size of its image.")
        return slide_labels(cells, back(self.on_slide))

    def load(self) -> Result:
        record = record_in(self.folder)
        inner = {
            name: self._result(own, name) for name, own in record["image"].get("inner", {}).items()
        }
        return replace(self._result(record, None), inner=inner)

    def _result(self, record: Record, inner: str | None) -> Result:
        def path(file: str) -> Path:
            return self.folder / (file if inner is None else inner_file(file, inner))

        workers = read_table(path("workers.csv"))
        interval = record["image"].get("count_interval")
        names = tuple(record["image"].get("classes", ()))
        return Result(
            probability=open_frames(path("probability.tif"))[0].load(),
            mask=read_labels(path("mask.tif")) != 0,
            cells=self.cells(path("cells.tif").name),
            coverage=read_labels(path("coverage.tif")),
            workers=workers.drop(
                columns=["true_accuracy", "true_overlap", "true_rank"], errors="ignore"
            ),
            tasks=read_table(path("tasks.csv")).drop(columns=[*PLATFORM_IDS], errors="ignore"),
            cell_table=self.table(path("cells.csv").name, ["support", "class", "class_votes"]),
            walls=self.table(path("walls.csv").name),
            class_names=names,
            classes=read_labels(path(CLASS_IMAGE)) if names else None,
            class_confusion=read_table(path("class_confusion.csv"), ["class", "called"])
            if names
            else None,
            model=unpack_model(record["model"]),
            parameters=Parameters(**record["parameters"]),
            messages=tuple(record["messages"]),
            timings=record["timings"],
            count_interval=interval and tuple(interval),
            missed=record["image"].get("missed", 0.0),
            likely_missed=unpack_value(record.get("likely_missed"), no_archive),
            auto_target=record.get("target_asked") == "auto",
            unlike=record["image"].get("unlike", ""),
        )


def open_work(path: str | Path, seen: Seen | None = None) -> Job:
    """A project file, or a folder from `iastaple fuse`."""
    return load_job(path) if Path(path).is_dir() else open_project(path, seen)


def saved_results(folder: Path) -> dict[str, SavedResult | None]:
    """Each image of the job by name, with None where it failed or was not reached."""
    record = record_in(folder)
    with _reading(folder):
        if "folders" not in record:
            return {record["image"]["name"]: SavedResult(folder, record["image"])}
        saved: dict[str, SavedResult | None] = {}
        for name, place in zip(record["folders"], image_folders(folder, record), strict=True):
            own = read_record(place)
            saved[name] = SavedResult(place, own["image"]) if own else None
        return saved


def saved_model(folder: Path) -> tuple[LearnedModel, Parameters] | None:
    """What the whole job learned, and its settings; None if the folder's record does not say."""
    record = record_in(folder)
    if "fingerprint" in record or not record.get("model"):
        return None
    with _reading(folder):
        return unpack_model(record["model"]), Parameters(**record["parameters"])


def saved_inputs(folder: Path) -> JobFiles:
    """The images and the tissue behind a folder of results, which must be unchanged."""
    record = record_in(folder)
    with _reading(folder):
        inputs = [entry for entry in record["inputs"] if entry["role"] in ("image", "tissue")]
        return JobFiles.from_record(record | {"inputs": inputs}, folder)


def saved_target(folder: Path) -> Target:
    with _reading(folder):
        return Parameters(**record_in(folder)["parameters"]).target


def load_job(folder: str | Path) -> Job:
    """The job behind a folder of results. Its inputs are read again, and must be unchanged."""
    folder = Path(folder)
    record = record_in(folder)
    if "fingerprint" in record:
        raise InputError(f"{folder} is one image of a larger job. Name the folder above it.")
    with _reading(folder):
        files, saved = JobFiles.from_record(record, folder), saved_results(folder)
        notes: tuple[str, ...] = ()
        folders = {name: each.folder for name, each in saved.items() if each}
        if files.annotations and not is_current(record):
            files = as_recorded(files, record, folders)
            notes = () if files.annotations else (CROWD_LEFT_OUT,)
        try:
            job, masks = files.job(), files.masks
            if lost := sorted(folders.keys() - {work.image.name for work in job.images}):
                raise InputError(f"{files.image} does not hold {some_of(lost)}.")
        except InputError as error:
            if is_current(record):
                raise
            notes = (f"{INPUTS_LEFT_OUT} {files.without_folders(str(error))}",)
            images = (UnreadableImage(Path(name), notes[0]) for name in folders)
            job, masks = Job(list(map(ImageWork, images))), {}
        used = Parameters(**record["parameters"])
        job = replace(
            job,
            exclusions=Exclusions(frozenset(record["options"]["exclude"])),
            parameters=replace(used, target=record.get("target_asked", used.target)),
        )
        if record.get("applied") and record.get("model"):
            job.learned = unpack_model(record["model"])
        scratch = Scratch()
        for index, work in enumerate(job.images):
            if found := saved.get(work.image.name):
                work = job.images[index] = with_masks(work, masks, used.target, files.options)
                found.check_region(work.image)
                result = found.load()
                work.result = replace(result, messages=(*notes, *result.messages))
                work.cells = work.result.cells.copy()
                if len(job.images) > 1:
                    scratch.stow(work)
    fused = {index: work.result for index, work in enumerate(job.images) if work.result}
    job.current = min(fused, key=lambda index: not fused[index].unlike, default=0)
    return job


def record_in(folder: Path) -> Record:
    recover(folder)
    if record := read_record(folder):
        return record
    raise InputError(f"{folder} is not a folder from `iastaple fuse`: it has no {RECORD} of ours.")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder / RECORD} is damaged, or from another version: {error}"
        ) from error


def inner_file(file: str, name: str) -> str:
    """Such as `cells_nucleus.tif`. A name that is no file name gains a tag, to keep it apart."""
    safe = safe_name(name)
    return file.replace(".", f"_{safe}{f'_{fingerprint(name)[:6]}' * (safe != name)}.")


def image_folders(folder: Path, record: Record) -> list[Path]:
    """The images' folders, if `record` is that of a job of several images."""
    return [folder / safe_name(name) for name in record.get("folders", {}).values()]
