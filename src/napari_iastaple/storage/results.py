"""Reading back what `iastaple fuse` wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_iastaple.arrays import Labels
from napari_iastaple.errors import InputError
from napari_iastaple.io.images import open_frames, read_labels
from napari_iastaple.io.tables import read_table
from napari_iastaple.job import Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Result
from napari_iastaple.storage.outputs import earlier_folders
from napari_iastaple.storage.project_file import open_project
from napari_iastaple.storage.run_record import RECORD, Record, read_record, unpack_model
from napari_iastaple.workflow.request import recorded_request


@dataclass(frozen=True)
class SavedResult:
    """One image's folder, and its `run.json` less the learned model, which is large."""

    folder: Path
    image: Record

    def cells(self) -> Labels:
        cells = read_labels(self.folder / "cells.tif").astype(np.int32)
        if cells.shape != tuple(self.image["shape"]):
            raise InputError(f"{self.folder / 'cells.tif'} no longer has the size of its image.")
        return cells

    def load(self) -> Result:
        folder, record = self.folder, _record_in(self.folder)
        workers = read_table(folder / "workers.csv")
        return Result(
            probability=open_frames(folder / "probability.tif")[0].load(),
            mask=read_labels(folder / "mask.tif") != 0,
            cells=self.cells(),
            coverage=read_labels(folder / "coverage.tif"),
            workers=workers.drop(columns=["true_accuracy", "true_rank"], errors="ignore"),
            tasks=read_table(folder / "tasks.csv"),
            cell_table=read_table(folder / "cells.csv", ["support"]),
            walls=read_table(folder / "walls.csv"),
            model=unpack_model(record["model"]),
            parameters=Parameters(**record["parameters"]),
            messages=tuple(record["messages"]),
            timings=record["timings"],
        )


def open_work(path: str | Path) -> Job:
    """A project file, or a folder from `iastaple fuse`."""
    return load_job(path) if Path(path).is_dir() else open_project(path)


def saved_results(folder: Path) -> dict[str, SavedResult | None]:
    """Each image of the job by name, with None where it failed or was not reached."""
    record = _record_in(folder)
    with _reading(folder):
        if "folders" not in record:
            return {record["image"]["name"]: SavedResult(folder, record["image"])}
        saved: dict[str, SavedResult | None] = {}
        for name, place in zip(record["folders"], earlier_folders(folder, record), strict=True):
            own = read_record(place)
            saved[name] = SavedResult(place, own["image"]) if own else None
        return saved


def load_job(folder: str | Path) -> Job:
    """The job behind a folder of results. Its inputs are read again, and must be unchanged."""
    folder = Path(folder)
    record = _record_in(folder)
    if "fingerprint" in record:
        raise InputError(f"{folder} is one image of a larger job. Name the folder above it.")
    with _reading(folder):
        inputs = recorded_request(record, folder).open()
        for then, now in zip(record["inputs"], inputs.describe(folder)["inputs"], strict=True):
            if then["sha256"] != now["sha256"]:
                raise InputError(f"{now['path']} has changed since {folder} was made from it.")
        job, saved = inputs.job, saved_results(folder)
        for index, work in enumerate(job.images):
            if found := saved.get(work.image.name):
                work = job.images[index] = inputs.masks.load(work.image, job.parameters.target)
                work.result = found.load()
                work.cells = work.result.cells.copy()
    job.current = next((index for index, work in enumerate(job.images) if work.result), 0)
    return job


def _record_in(folder: Path) -> Record:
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
