"""The folder of files that `iastaple fuse` writes for one image."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.crowd import Crowd
from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.io.atomic import drafting, safe_name
from napari_iastaple.io.names import stem_of
from napari_iastaple.io.tables import table_text
from napari_iastaple.io.writers import write_labels, write_plane
from napari_iastaple.job import ImageWork
from napari_iastaple.parallel import each
from napari_iastaple.result import Result
from napari_iastaple.storage.run_record import RECORD, Record, describe_result, write_record
from napari_iastaple.workflow.request import Inputs

IMAGE_FILES = (
    *("probability.tif", "mask.tif", "cells.tif", "coverage.tif"),
    *("workers.csv", "cells.csv", "walls.csv", "tasks.csv", "true_tasks.csv"),
    RECORD,
)
JOB_FILES = ("workers.csv", "images.csv", RECORD)


def write_outputs(
    folder: Path,
    work: ImageWork,
    crowd: Crowd,
    result: Result,
    record: Record,
    replaces: Sequence[str] = IMAGE_FILES,
) -> Scores | None:
    """Write all of one image's files in place of any earlier ones, or else none of them.

    `record` is the start of `run.json`. The scores come back if the image has a reference.
    """
    image, scores = work.image, None
    planes = {
        "probability.tif": result.probability,
        "mask.tif": result.mask.astype(np.uint8),
        "coverage.tif": result.coverage,
    }
    tables = {
        "workers.csv": result.workers,
        "cells.csv": result.cell_table,
        "walls.csv": result.walls,
        "tasks.csv": result.tasks,
    }
    if work.reference is not None:
        scores, judged = _against_reference(work, crowd, result)
        tables |= judged
        record = record | {"scores": scores.as_dict()}
    with drafting(folder, replaces=replaces, last=RECORD) as draft:

        def write_tables() -> None:
            for name, table in tables.items():
                (draft / name).write_bytes(table_text(table).encode())

        def write_images() -> None:
            write_labels(draft / "cells.tif", result.cells, image.pixel_size)
            for name, plane in planes.items():
                write_plane(draft / name, plane, image.pixel_size)

        # Compression releases the GIL, so the two overlap.
        each(lambda write: write(), [write_tables, write_images])
        write_record(draft, record | describe_result(image, result))
    return scores


def _against_reference(
    work: ImageWork, crowd: Crowd, result: Result
) -> tuple[Scores, dict[str, pd.DataFrame]]:
    from napari_iastaple.evaluation import ranking
    from napari_iastaple.scoring import score

    assert work.reference is not None
    scores = score(result, work.reference, region=work.region)
    if not crowd.tasks:
        return replace(scores, annotated=None), {}
    tasks = ranking.true_task_table(
        crowd, work.reference, result.parameters.target, result.model.membrane_width, work.region
    )
    workers = ranking.with_true_ranks(result.workers, tasks)
    scores = replace(scores, rank_difference=ranking.mean_rank_difference(workers))
    return scores, {"workers.csv": workers, "true_tasks.csv": tasks}


def existing(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).exists()]


def check_destination(folder: Path, inputs: Inputs, replaced: Sequence[Path]) -> None:
    """Refuse, before the long part, a folder that cannot be written or would lose an input."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"The results cannot go in {folder}, because {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The results cannot go in {folder}: {nearest} is read-only.")
    if not replaced:
        return
    read = {file.resolve() for named in inputs.request.paths for file in inputs.files(*named)}
    for path in replaced:
        if path.resolve() in read:
            raise InputError(f"The results would replace the input {path}. Choose another --out.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a result must go. Choose another --out.")


def refusal(path: Path, why: str = "already exists") -> InputError:
    return InputError(f"{path} {why}. Add --overwrite to replace it, or choose another --out.")


def earlier_folders(folder: Path, record: Record | None) -> list[Path]:
    """The images' folders, if `record` is that of a job of several images."""
    return [folder / safe_name(name) for name in (record or {}).get("folders", {}).values()]


def remove_image_results(folder: Path) -> None:
    """Remove our own files, and the folder too unless the user keeps something else in it."""
    remove_files(folder, IMAGE_FILES)
    with suppress(OSError):
        folder.rmdir()


def remove_files(folder: Path, names: Sequence[str]) -> None:
    for name in sorted(names, key=lambda name: name != RECORD):
        (folder / name).unlink(missing_ok=True)


def folder_names(images: Sequence[str]) -> list[str]:
    """A folder name for each image: its stem, numbered where two would otherwise share one."""
    taken = set(JOB_FILES)
    names = []
    for image in images:
        name = stem = safe_name(stem_of(image))
        copies = 1
        # Windows and macOS do not tell letter cases apart.
        while name.casefold() in taken:
            copies += 1
            name = safe_name(f"({copies}) {stem}")
        taken.add(name.casefold())
        names.append(name)
    return names
