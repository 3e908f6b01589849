"""`iastaple fuse` for a single image."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.result import Result
from napari_iastaple.storage import outputs
from napari_iastaple.storage.run_record import read_record
from napari_iastaple.workflow.request import Inputs
from napari_iastaple.workflow.scheduling import Fusion, Scheduler, cluster


def fuse_one_image(
    inputs: Inputs,
    folder: Path,
    show: Callable[[str, float], None],
    *,
    overwrite: bool = False,
    address: str | None = None,
) -> tuple[Result, Scores | None]:
    """Fuse the job's only image into `folder`. `show` takes the phase and the fraction done."""
    earlier = outputs.earlier_folders(folder, read_record(folder))
    names = outputs.IMAGE_FILES + (outputs.JOB_FILES if earlier else ())
    replaced = outputs.existing(folder, names)
    inside = [path for each in earlier for path in outputs.existing(each, outputs.IMAGE_FILES)]
    outputs.check_destination(folder, inputs, replaced + inside)
    if replaced and not overwrite:
        raise outputs.refusal(replaced[0])

    job, crowd = inputs.job, inputs.crowds[0]
    work = inputs.masks.load(job.images[0].image, job.parameters.target)
    record = inputs.describe(folder)
    fusion = Fusion(work.image.load(), crowd, job.parameters, work.tissue)
    with cluster(address, show) if address else nullcontext(Scheduler(1)) as scheduler:
        result = scheduler.fuse(fusion, lambda progress: show(progress.phase, progress.fraction))
    show("Writing the results", 0.97)
    scores = outputs.write_outputs(folder, work, crowd, result, record, names)
    for each in earlier:
        outputs.remove_image_results(each)
    return result, scores
