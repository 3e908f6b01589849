"""The output folder of a job of several images: what may be kept, and what may be replaced."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.ranking import join_tasks, with_true_ranks, worker_table
from napari_iastaple.io.atomic import DRAFT_PREFIX
from napari_iastaple.io.tables import read_table, write_table
from napari_iastaple.result import LearnedModel
from napari_iastaple.storage import outputs
from napari_iastaple.storage.outputs import IMAGE_FILES, JOB_FILES
from napari_iastaple.storage.run_record import (
    Record,
    fingerprint,
    pack_model,
    read_record,
    write_record,
)
from napari_iastaple.workflow.request import Inputs

_OTHER_JOB = "is from a run with other inputs or settings"


class CampaignFolder:
    """Refuses at once a folder that holds results, unless they are this job's unfinished ones."""

    def __init__(self, path: Path, inputs: Inputs, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._names = [work.image.name for work in inputs.job.images]
        self.folders = [path / name for name in outputs.folder_names(self._names)]
        self.record = inputs.describe(path)
        parameters = replace(inputs.job.parameters, threads=None)
        self.settings = fingerprint(
            self.record["version"], vars(parameters), self.record["options"]
        )

        earlier = read_record(path) or {}
        self._earlier_folders = set(outputs.earlier_folders(path, earlier))
        # After a run on a single image, that image's files lie at the top.
        self._top_files = JOB_FILES + (IMAGE_FILES if "image" in earlier else ())
        unfinished = earlier.get("complete") is False
        self._resuming = unfinished and earlier.get("settings") == self.settings
        replaced = outputs.existing(path, self._top_files)
        for folder in sorted(self._earlier_folders.union(self.folders)):
            if folder.is_file():
                raise InputError(f"{folder} is a file, where a folder of results must go.")
            replaced += outputs.existing(folder, IMAGE_FILES)
        outputs.check_destination(path, inputs, replaced)
        if replaced and not (overwrite or self._resuming):
            raise outputs.refusal(replaced[0], _OTHER_JOB if unfinished else "already exists")

    def begin(self, keys: dict[int, str]) -> list[int]:
        """Clear away results that lack the given fingerprints, and return the images left to do."""
        kept = {index for index in keys if self._resuming and self._holds(index, keys[index])}
        others = self._earlier_folders.union(self.folders) - {self.folders[i] for i in kept}
        for folder in sorted(others):
            found = outputs.existing(folder, IMAGE_FILES)
            # Without `run.json`, they are the remains of a write that was cut short.
            remains = folder in self._earlier_folders and read_record(folder) is None
            if found and not (self._overwrite or remains):
                raise outputs.refusal(found[0], _OTHER_JOB)
        for folder in (self.path, *others):
            for draft in folder.glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(draft)
        for folder in others:
            outputs.remove_image_results(folder)
        with outputs.drafting(
            self.path, replaces=[each for each in self._top_files if each != outputs.RECORD]
        ) as draft:
            write_record(draft, self._describe(complete=False))
        return [index for index in keys if index not in kept]

    def finish(
        self, failures: dict[int, str], pooled: LearnedModel, timings: dict[str, float]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Write the table of images and the pooled ranking, and return both."""
        images = pd.DataFrame([self._row(index, failures) for index in range(len(self._names))])
        images = images.astype({"tasks": "Int64", "cells": "Int64"})
        workers = worker_table(join_tasks(self._tables("tasks.csv")))
        if true_tasks := self._tables("true_tasks.csv"):
            workers = with_true_ranks(workers, join_tasks(true_tasks))
        rounded = {stage: round(seconds, 3) for stage, seconds in timings.items()}
        record = self._describe(complete=not failures)
        with outputs.drafting(self.path) as draft:
            write_table(images, draft / "images.csv")
            write_table(workers, draft / "workers.csv")
            write_record(draft, record | {"timings": rounded, "model": pack_model(pooled)})
        return images, workers

    def _holds(self, index: int, key: str) -> bool:
        folder = self.folders[index]
        whole = all((folder / name).exists() for name in IMAGE_FILES if name != "true_tasks.csv")
        return whole and (read_record(folder) or {}).get("fingerprint") == key

    def _describe(self, *, complete: bool) -> Record:
        folders = {name: each.name for name, each in zip(self._names, self.folders, strict=True)}
        return self.record | {"complete": complete, "settings": self.settings, "folders": folders}

    def _tables(self, name: str) -> list[tuple[str, pd.DataFrame]]:
        files = zip(self._names, (folder / name for folder in self.folders), strict=True)
        return [(image, read_table(file)) for image, file in files if file.exists()]

    def _row(self, index: int, failures: dict[int, str]) -> Record:
        row = {"image": self._names[index], "folder": "", "status": "failed"}
        if index in failures:
            return row | {"tasks": None, "cells": None, "notes": failures[index]}
        record = read_record(self.folders[index])
        assert record is not None
        image = record["image"]
        row |= {
            "folder": self.folders[index].name,
            "status": "annotated" if image["annotated"] else "not annotated",
            "tasks": image["tasks"],
            "cells": image["cells"],
            "notes": " ".join(record["messages"]),
        }
        return row | ({"wrong": record["scores"]["wrong"]} if "scores" in record else {})
