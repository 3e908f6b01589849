"""`iastaple fuse` for a folder or a movie, an image at a time, in a way that can be resumed.

The annotated images are first fused alone, and only their models are kept. Then every image is
fused with those models pooled. Each saved model and result carries a fingerprint of all that went
into it, and is taken up again only by a run that would compute the very same thing.
"""

import json
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import pandas as pd

from napari_iastaple.fusion.engine import memory_needed
from napari_iastaple.io.atomic import replacing
from napari_iastaple.job import ImageWork
from napari_iastaple.result import LearnedModel, Result
from napari_iastaple.storage import outputs
from napari_iastaple.storage.run_record import (
    Record,
    as_json,
    crowd_hash,
    describe_path,
    fingerprint,
    pack_model,
    unpack_model,
)
from napari_iastaple.workflow.campaign_folder import CampaignFolder
from napari_iastaple.workflow.job import explain_failure, marked, pool, require_tasks
from napari_iastaple.workflow.request import Inputs
from napari_iastaple.workflow.scheduling import (
    ClusterError,
    Fusion,
    Scheduler,
    cluster,
    local_slots,
)

MODELS = ".iastaple-models"


@dataclass(frozen=True, eq=False)
class Outcome:
    images: pd.DataFrame
    """The content of `images.csv`."""
    workers: pd.DataFrame
    resumed: int
    """How many images an earlier run had already finished."""


def fuse_many_images(
    inputs: Inputs,
    folder: Path,
    show: Callable[[str, float], None],
    *,
    overwrite: bool = False,
    address: str | None = None,
) -> Outcome:
    """Fuse each image into a folder of its own. `show` takes the phase and the fraction done."""
    started = perf_counter()
    results = CampaignFolder(folder, inputs, overwrite)
    campaign = _Campaign(inputs, results, show)
    with cluster(address, show) if address else nullcontext(campaign.here()) as scheduler:
        pooled, taught_by = campaign.learn(scheduler)
        learned = perf_counter()
        resumed = campaign.fuse(scheduler, pooled, taught_by)
    show("Ranking the workers", 1.0)
    timings = {"Learning": learned - started, "Fusing": perf_counter() - learned}
    images, workers = results.finish(campaign.failures, pooled, timings)
    if not campaign.failures:
        shutil.rmtree(folder / MODELS)
    return Outcome(images, workers, resumed)


class _Campaign:
    def __init__(
        self, inputs: Inputs, results: CampaignFolder, show: Callable[[str, float], None]
    ) -> None:
        self._inputs, self._results, self._show = inputs, results, show
        self._job = inputs.job
        self._crowds, self.failures = inputs.crowds, dict(inputs.unreadable)
        self._annotated = [index for index, crowd in self._crowds.items() if crowd.tasks]
        self._keys = {index: self._fingerprint(index) for index in self._crowds}
        self._lock = threading.Lock()
        self._finished = 0
        self._under_way: dict[int, float] = {}

    def here(self) -> Scheduler:
        images, parameters = self._job.images, self._job.parameters
        needs = (
            memory_needed(images[i].image.shape, c, parameters) for i, c in self._crowds.items()
        )
        return Scheduler(local_slots(max(needs), parameters))

    def learn(self, scheduler: Scheduler) -> tuple[LearnedModel, list[int]]:
        """The pooled model, and the images that taught it."""

        def save(index: int, work: ImageWork, result: Result) -> None:
            with replacing(self._model_file(index)) as draft:
                draft.write_text(as_json(pack_model(result.model)), encoding="utf-8")

        todo = [index for index in self._annotated if not self._model_file(index).exists()]
        self._work_through("Learning from", self._annotated, todo, scheduler, save, lambda _: None)
        require_tasks(self._crowds, self.failures)
        taught_by = [index for index in self._annotated if index not in self.failures]
        saved = (json.loads(self._model_file(index).read_bytes()) for index in taught_by)
        return pool(map(unpack_model, saved)), taught_by

    def fuse(self, scheduler: Scheduler, pooled: LearnedModel, taught_by: list[int]) -> int:
        """Write the results that are missing, and return how many were there already."""
        lessons = fingerprint([self._keys[index] for index in taught_by])
        wanted = [index for index in self._crowds if index not in self.failures]
        keys = {index: fingerprint(self._keys[index], lessons) for index in wanted}
        todo = self._results.begin(keys)

        def save(index: int, work: ImageWork, result: Result) -> None:
            record = self._describe(index) | {"fingerprint": keys[index]}
            folder = self._results.folders[index]
            outputs.write_outputs(folder, work, self._crowds[index], marked(result), record)

        def model_for(index: int) -> LearnedModel | None:
            # The only annotated image has nothing to learn from itself.
            return None if taught_by == [index] else pooled

        self._work_through("Fusing", wanted, todo, scheduler, save, model_for)
        return len(wanted) - len(todo)

    def _work_through(
        self,
        stage: str,
        wanted: list[int],
        todo: list[int],
        scheduler: Scheduler,
        save: Callable[[int, ImageWork, Result], None],
        model_for: Callable[[int], LearnedModel | None],
    ) -> None:
        done = len(wanted) - len(todo)
        self._finished += done
        parameters = scheduler.share_cores(self._job.parameters, len(todo))

        def report(index: int, fraction: float | None) -> None:
            nonlocal done
            with self._lock:
                self._under_way[index] = fraction or 0.0
                if fraction is None:
                    del self._under_way[index]
                    done, self._finished = done + 1, self._finished + 1
                steps = self._finished + sum(self._under_way.values())
                phase = f"{stage} the images: {done} of {len(wanted)} done"
                self._show(phase, steps / (len(self._annotated) + len(self._crowds)))

        def task(index: int) -> None:
            report(index, 0.0)
            image = self._job.images[index].image
            try:
                work = self._inputs.masks.load(image, parameters.target)
                crowd = self._crowds[index]
                fusion = Fusion(image.load(), crowd, parameters, work.tissue, model_for(index))
                result = scheduler.fuse(fusion, lambda progress: report(index, progress.fraction))
            except (ClusterError, CancelledError):
                raise
            # Whatever one image does to the engine, the others go on.
            except Exception as error:
                self.failures[index] = explain_failure(image, error)
            else:
                save(index, work, result)
            report(index, None)

        scheduler.for_each(task, todo)

    def _model_file(self, index: int) -> Path:
        return self._results.path / MODELS / f"{self._keys[index]}.json"

    def _fingerprint(self, index: int) -> str:
        inputs, name = self._inputs, self._job.images[index].image.name
        masks = [each.get(name) for each in vars(inputs.masks).values()]
        return fingerprint(
            self._results.settings,
            name,
            inputs.hash_of(inputs.image_file(index)),
            [mask and (inputs.hash_of(mask.path), mask.frame) for mask in masks],
            crowd_hash(self._crowds[index]),
        )

    def _describe(self, index: int) -> Record:
        """The job's record, as seen from one image's folder and with only that image's file."""
        folder, file = self._results.folders[index], self._inputs.image_file(index)
        entries = [
            {"role": "image", **describe_path(file, folder), "sha256": self._inputs.hash_of(file)}
        ]
        for entry in self._results.record["inputs"][1:]:
            place = describe_path(Path(entry["path"]), folder)
            entries.append({"role": entry["role"], **place, "sha256": entry["sha256"]})
        record = self._results.record | {"inputs": entries}
        del record["import_notes"]
        return record
