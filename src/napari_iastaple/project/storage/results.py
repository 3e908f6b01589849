"""Writes a folder of results an image at a time, and takes up one that was interrupted.

The files of a job's only image lie in the folder itself. With several images, or a model to apply,
each has a subfolder, and the job can be resumed: every saved model and result carries a fingerprint
of all that went into it, and is taken up again only by a run that would compute the very same
thing. A job that replaces earlier results is drafted whole in a hidden subfolder, and starts again
if it is interrupted.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from napari_iastaple import __version__
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import InputError, count
from napari_iastaple.evaluation.ranking import (
    join_tasks,
    mean_rank_difference,
    true_task_table,
    with_true_ranks,
    worker_table,
)
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.geometry.crowd_classes import Classes, inner_name
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.io.annotations.class_legend import CLASS_IMAGE, LEGEND, legend_table
from napari_iastaple.io.atomic import (
    UNFINISHED,
    check_outputs,
    claiming,
    drafting,
    move_in,
    remove,
    replacing,
    reserving,
    safe_name,
)
from napari_iastaple.io.exports.slides import slide_labels, slide_table
from napari_iastaple.io.exports.writers import write_labels, write_plane
from napari_iastaple.io.names import stem_of
from napari_iastaple.io.tables import read_table, write_csv
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.model.slide import OnSlide, on_slide_of
from napari_iastaple.project.plan import Plan
from napari_iastaple.project.storage.job_files import JobFiles, with_masks
from napari_iastaple.project.storage.run_record import (
    PROGRAM,
    RECORD,
    Record,
    crowd_hash,
    describe_result,
    fingerprint,
    pack_model,
    read_record,
    region_hash,
    unpack_model,
    write_record,
)
from napari_iastaple.project.storage.saved_results import image_folders, inner_file, record_in
from napari_iastaple.project.storage.worker_tables import with_ids
from napari_iastaple.runtime.parallel import both

_ALWAYS = (
    *("probability.tif", "mask.tif", "cells.tif", "coverage.tif"),
    *("workers.csv", "cells.csv", "walls.csv", "tasks.csv"),
)
_CLASS_FILES = CLASS_IMAGE, LEGEND, "class_confusion.csv"
IMAGE_FILES = (*_ALWAYS, "true_tasks.csv", RECORD)
JOB_FILES = ("workers.csv", "images.csv", RECORD)
MODELS = ".iastaple-models"
"""The subfolder that holds what each image taught, until the job is complete."""
_COUNTS = "tasks", "cells", "cells_low", "cells_high"
_OTHER_JOB = "is from a run with other inputs or settings"


class ResultsFolder:
    """A `pipeline.Store` on disk, which holds no finished image of a larger job in memory.

    It refuses at once a folder that has results, unless they are this job's unfinished ones or
    `overwrite` is set. Get one from `writing_results`, and call `finish` with what `pipeline.run`
    returned.

    Attributes
    ----------
    only_result
        The result of a job's only image, and its scores if it has a reference.
    done, resumed
        The indices of the images whose files are written, and how many an earlier run wrote.
    """

    def __init__(self, path: Path, files: JobFiles, plan: Plan, *, overwrite: bool = False) -> None:
        self.path, self._files, self._plan, self._overwrite = path, files, plan, overwrite
        self.only_result: tuple[Result, Scores | None] | None = None
        self.done: set[int] = set()
        self.resumed = 0
        self._started = self._learned = perf_counter()
        self._names = [work.image.name for work in plan.job.images]
        self._several = len(self._names) > 1 or plan.job.learned is not None
        self._folders = [path / name for name in folder_names(self._names)] if self._several else []
        self._record = _describe_job(files, plan, path)
        parameters = vars(replace(plan.parameters, threads=None))
        learned = plan.job.learned and pack_model(plan.job.learned)
        options, classes = self._record["options"], asdict(plan.classes)
        self._settings = fingerprint(__version__, parameters, options, learned, classes)

        earlier = read_record(path) or {}
        self._all_folders = {*image_folders(path, earlier), *self._folders}
        self._own_files = [*IMAGE_FILES, *_class_files(plan.classes)]
        self._top_files = [
            *(self._files_in(path) if "image" in earlier or not self._several else ()),
            *(JOB_FILES if "folders" in earlier or self._several else ()),
        ]
        unfinished = self._several and earlier.get("complete") is False
        self._resuming = unfinished and earlier.get("settings") == self._settings
        check_outputs(
            (path / name for name in self._replaced_files()),
            overwrite=overwrite or self._resuming,
            inputs=files.all_read(),
            why=_OTHER_JOB if unfinished else "already exists",
        )
        self._writing_in = path
        """A draft in place of `path`, while earlier results fill that."""
        files.remember(self._record["inputs"])
        self._keys = {index: self._fingerprint(index) for index in plan.crowds if self._several}
        self._result_keys: dict[int, str] = {}

    @property
    def drafted(self) -> bool:
        """Whether this run's results wait in a draft, to replace earlier ones at the end."""
        return self._writing_in != self.path

    def work(self, index: int) -> ImageWork:
        plan = self._plan
        return with_masks(
            plan.job.images[index], self._files.masks, plan.parameters.target, self._files.options
        )

    def model(self, index: int) -> LearnedModel | None:
        file = self._model_file(index)
        return unpack_model(json.loads(file.read_bytes())) if file.exists() else None

    def put_model(self, index: int, model: LearnedModel) -> None:
        with replacing(self._model_file(index)) as draft:
            draft.write_text(json.dumps(pack_model(model)), encoding="utf-8")

    def begin(self, wanted: Sequence[int], taught_by: Sequence[int]) -> Sequence[int]:
        """Take up the results that this very run would give, and return the images left to do."""
        self._learned = perf_counter()
        if not self._several:
            # Its earlier files stay until the new ones are complete.
            return wanted
        lessons = fingerprint([self._keys[index] for index in taught_by])
        self._result_keys = {index: fingerprint(self._keys[index], lessons) for index in wanted}
        held = {index for index in wanted if self._resuming and self._holds(index)}
        # A frame is fused again if a neighbour has changed, or was missing.
        self.done = {
            index
            for index in held
            if record_in(self._place(index)).get("neighbours", [])
            == [self._keys[at] for at in self._plan.neighbours(index, self._result_keys)]
        }
        in_the_way = self._image_files(self._all_folders - {self._folders[at] for at in held})
        in_the_way += [] if self._resuming else self._top_files
        present = [path for name in in_the_way if (path := self.path / name).exists()]
        check_outputs(present, overwrite=self._overwrite, why=_OTHER_JOB)
        if present:
            self.done, self._writing_in = set(), self.path / UNFINISHED
            self._writing_in.mkdir()
        else:
            with drafting(self.path, replaces=self._top_files, last=RECORD) as draft:
                write_record(draft, self._job_record(complete=False))
        self.resumed = len(self.done)
        return [index for index in wanted if index not in self.done]

    def put_result(
        self, index: int, work: ImageWork, result: Result, neighbours: Sequence[int] = ()
    ) -> None:
        crowd = self._plan.crowds[index]
        messages = tuple(map(self._files.without_folders, result.messages))
        recorded = replace(result, messages=messages)
        lack = shortfall(self._plan.job, replace(work, result=result))
        verdict = {"shortfall": str(lack or "")}
        if self._several:
            record, place = self._image_record(index) | verdict, self._place(index)
            if neighbours:
                record["neighbours"] = [self._keys[at] for at in neighbours]
            _write_image(place, work, crowd, recorded, record, self._files_in(place))
        else:
            scores = _write_image(
                self.path, work, crowd, recorded, self._record | verdict, self._replaced_files()
            )
            self.only_result = result, scores
        self.done.add(index)

    def finish(self, pooled: LearnedModel | None, failures: dict[int, str]) -> None:
        """Put the results in place, and clear away what only an unfinished job needs."""
        if self.drafted:
            self._keep_if_lacking(failures)
            self._write_summary(self._writing_in, pooled, failures)
            move_in(self._writing_in, replaces=self._replaced_files(), last=RECORD)
        elif self._several:
            with drafting(self.path, last=RECORD) as draft:
                self._write_summary(draft, pooled, failures)
        for folder in self._all_folders:
            # Reserving it also clears away the draft of a run that was killed.
            with reserving(folder), suppress(OSError):
                folder.rmdir()
        if not failures:
            remove(self.path / MODELS)

    def _keep_if_lacking(self, failures: dict[int, str]) -> None:
        """Refuse to give up an image's earlier result for none."""
        if lost := [why for index, why in failures.items() if read_record(self._folders[index])]:
            raise InputError(
                f"{lost[0]}\n{count(len(failures), 'image')} failed, so the earlier results in "
                f"{self.path} were kept. Mend that and run the same command again, or choose "
                "another folder."
            )

    def _write_summary(
        self, draft: Path, pooled: LearnedModel | None, failures: dict[int, str]
    ) -> None:
        """What concerns the whole job: `images.csv`, the ranking and the pooled model."""
        images = pd.DataFrame([self._row(index, failures) for index in range(len(self._names))])
        workers = worker_table(join_tasks(self._tables("tasks.csv")))
        if true_tasks := self._tables("true_tasks.csv"):
            workers = with_true_ranks(workers, join_tasks(true_tasks))
        timings = {
            "Learning": round(self._learned - self._started, 3),
            "Fusing": round(perf_counter() - self._learned, 3),
        }
        record = self._job_record(complete=not failures)
        write_csv(images.astype(dict.fromkeys(_COUNTS, "Int64")), draft / "images.csv")
        write_csv(workers, draft / "workers.csv")
        write_record(draft, record | {"timings": timings, "model": pooled and pack_model(pooled)})

    def _place(self, index: int) -> Path:
        """Where an image's files are written, which may not be where they end up."""
        return self._writing_in / self._folders[index].name

    def _replaced_files(self) -> list[str]:
        """All that this job or the earlier one writes, as seen from the folder."""
        return self._top_files + self._image_files(self._all_folders)

    def _image_files(self, folders: Iterable[Path]) -> list[str]:
        return [f"{each.name}/{name}" for each in sorted(folders) for name in self._files_in(each)]

    def _files_in(self, folder: Path) -> list[str]:
        """What this run writes for an image, and what an earlier one wrote in this folder."""
        image = (read_record(folder) or {}).get("image", {})
        inner = tuple(tuple(each["image"]["classes"]) for each in image.get("inner", {}).values())
        earlier = _class_files(Classes(tuple(image.get("classes", ())), inner))
        return list(dict.fromkeys([*self._own_files, *earlier]))

    def _model_file(self, index: int) -> Path:
        return self.path / MODELS / f"{self._keys[index]}.json"

    def _fingerprint(self, index: int) -> str:
        """Of everything that the image's own model depends on."""
        files, name = self._files, self._names[index]
        masks = [by_image.get(name) for by_image in files.masks.values()]
        image, pixels = self._plan.job.images[index].image, files.hash_of(files.image_file(index))
        # A region that cannot be read fails in its turn, and the others go on.
        with suppress(InputError):
            pixels = region_hash(image) if on_slide_of(image) else pixels
        return fingerprint(
            self._settings,
            name,
            pixels,
            [mask and (files.hash_of(mask.path), mask.frame) for mask in masks],
            crowd_hash(self._plan.crowds[index]),
        )

    def _holds(self, index: int) -> bool:
        folder = self._place(index)
        whole = all((folder / name).exists() for name in _ALWAYS)
        return whole and (read_record(folder) or {}).get("fingerprint") == self._result_keys[index]

    def _job_record(self, *, complete: bool) -> Record:
        folders = {name: path.name for name, path in zip(self._names, self._folders, strict=True)}
        return self._record | {"complete": complete, "settings": self._settings, "folders": folders}

    def _image_record(self, index: int) -> Record:
        """The job's record, as seen from one image's folder."""
        entries = self._files.describe_for_image(
            index, self._record["inputs"], self._folders[index]
        )
        record = self._record | {"inputs": entries, "fingerprint": self._result_keys[index]}
        del record["import_notes"]
        return record

    def _tables(self, name: str) -> list[tuple[str, pd.DataFrame]]:
        files = [(self._names[index], self._place(index) / name) for index in sorted(self.done)]
        return [(image, read_table(file)) for image, file in files if file.exists()]

    def _row(self, index: int, failures: dict[int, str]) -> Record:
        row: Record = {"image": self._names[index], "folder": "", "status": "failed"}
        if index in failures:
            notes = self._files.without_folders(failures[index])
            return row | dict.fromkeys(_COUNTS) | {"notes": notes, "unlike": "", "shortfall": ""}
        record = record_in(self._place(index))
        image = record["image"]
        low, high = image.get("count_interval") or (None, None)
        row |= {
            "folder": self._folders[index].name,
            "status": "annotated" if image["annotated"] else "not annotated",
            "tasks": image["tasks"],
            "cells": image["cells"],
            "cells_low": low,
            "cells_high": high,
            "notes": " ".join(record["messages"]),
            "unlike": image.get("unlike", ""),
            "shortfall": record.get("shortfall", ""),
        }
        return row | ({"wrong": record["scores"]["wrong"]} if "scores" in record else {})


@contextmanager
def writing_results(
    path: Path, files: JobFiles, plan: Plan, *, overwrite: bool = False
) -> Iterator[ResultsFolder]:
    """A `ResultsFolder` that no other run can write to meanwhile."""
    with claiming(path):
        yield ResultsFolder(path, files, plan, overwrite=overwrite)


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


def _describe_job(files: JobFiles, plan: Plan, folder: Path) -> Record:
    """The start of every `run.json` of the job."""
    job = plan.job
    options = {"axes": files.axes, **asdict(files.options)}
    options["drawn_on"] = files.options.drawn_on and files.without_folders(files.options.drawn_on)
    return {
        "program": PROGRAM,
        "version": __version__,
        "seed": job.parameters.seed,
        "parameters": asdict(plan.parameters),
        "target_asked": job.parameters.target,
        "applied": job.learned is not None,
        "keeps_predictions": files.keeps_predictions,
        "options": {"exclude": sorted(job.exclusions.workers), **options},
        "inputs": files.describe(folder),
        "import_notes": [
            {name: files.without_folders(text) for name, text in asdict(note).items()}
            for note in plan.placed_crowd.notes
        ],
    }


def _write_image(
    folder: Path,
    work: ImageWork,
    crowd: Crowd,
    result: Result,
    record: Record,
    replaces: Sequence[str],
) -> Scores | None:
    """Write all of one image's files in place of any earlier ones, or else none of them.

    `record` is the start of `run.json`. The scores come back if the image has a reference.
    """
    image, scores = work.image, None
    place = on_slide_of(image)
    files, described = _files_of(result, crowd, place), describe_result(image, result)
    if place:
        described["image"]["sha256"] = region_hash(image)
    for name, inner in result.inner.items():
        files |= {
            inner_file(file, name): each for file, each in _files_of(inner, crowd, place).items()
        }
        own = describe_result(image, inner) | {"parameters": asdict(inner.parameters)}
        described["image"].setdefault("inner", {})[name] = own | {"target_asked": "auto"}
    if work.reference is not None:
        scores, judged = _against_reference(work, crowd, result)
        files |= judged
        record = record | {"scores": scores.as_dict()}
    with drafting(folder, replaces=replaces, last=RECORD) as draft:

        def write_tables() -> None:
            for name, table in files.items():
                if isinstance(table, pd.DataFrame):
                    write_csv(table, draft / name)

        def write_images() -> None:
            for name, plane in files.items():
                if isinstance(plane, np.ndarray):
                    write = write_labels if plane.dtype == np.int32 else write_plane
                    write(draft / name, plane, image.spacing)

        # Compression releases the GIL, so the two overlap.
        both(write_tables, write_images)
        write_record(draft, record | described)
    return scores


def _files_of(
    result: Result, crowd: Crowd, place: OnSlide | None
) -> dict[str, Array | pd.DataFrame]:
    files = {
        "cells.tif": slide_labels(result.cells, place),
        "probability.tif": result.probability,
        "mask.tif": result.mask.astype(np.uint8),
        "coverage.tif": result.coverage,
        "workers.csv": result.workers,
        "cells.csv": slide_table(result.cell_table, place),
        "walls.csv": slide_table(result.walls, place),
        "tasks.csv": with_ids(result.tasks, crowd.tasks),
    }
    if result.class_names:
        legend = legend_table(result.class_names)
        files |= zip(_CLASS_FILES, (result.classes, legend, result.class_confusion), strict=True)
    return files


def _class_files(classes: Classes) -> list[str]:
    """The files that an image with these classes has besides `IMAGE_FILES`."""
    own = *_ALWAYS, *_CLASS_FILES
    inner = [inner_file(file, inner_name(group)) for group in classes.inner for file in own]
    return [*(_CLASS_FILES if classes.names else ()), *inner]


def _against_reference(
    work: ImageWork, crowd: Crowd, result: Result
) -> tuple[Scores, dict[str, pd.DataFrame]]:
    # It loads much of SciPy, which a fusion without a reference does not need.
    from napari_iastaple.project.scoring import score_work

    assert work.reference is not None
    scores = score_work(work, result)
    if not crowd.tasks:
        return replace(scores, annotated=None), {}
    crowd = shifted_crowd(crowd, result.model.crowd_shift)
    tasks = true_task_table(
        crowd,
        work.reference,
        result.parameters.target,
        result.model.membrane_width,
        work.region,
        work.reference_classes,
    )
    workers = with_true_ranks(result.workers, tasks)
    scores = replace(scores, rank_difference=mean_rank_difference(workers))
    return scores, {"workers.csv": workers, "true_tasks.csv": tasks}
