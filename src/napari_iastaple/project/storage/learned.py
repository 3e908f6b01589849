"""What a project or a results folder learned, as a job for new images."""

from dataclasses import replace
from pathlib import Path

from napari_iastaple.errors import InputError
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.model.job import Job
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import LearnedModel
from napari_iastaple.project import pipeline
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.storage.saved_results import open_work, saved_model


def learned_in(path: Path, on_progress: pipeline.OnProgress | None = None) -> Job:
    """As `learned_by`. A folder whose record holds a whole model does without its inputs."""
    if path.is_dir() and (saved := saved_model(path)):
        model, parameters = saved
        check_method(parameters)
        if model.looks is not None and model.segments_images:
            return _job_with(model, parameters)
    return learned_by(open_work(path), on_progress)


def learned_by(job: Job, on_progress: pipeline.OnProgress | None = None) -> Job:
    """A job without images, which has the settings of `job` and the model that its work teaches."""
    check_method(job.parameters)
    plan = plan_job(job)
    if plan.parameters.kind.by_pixel:
        raise InputError("Masks of classes teach nothing that could segment new images.")
    model = pipeline.learn(plan, on_progress)
    if not model.segments_images:
        raise InputError(
            "Nothing was learned that could segment new images: the outlines are too few, or do "
            "not follow anything that shows in the image. Add outlines or choose another channel, "
            "and fuse again."
        )
    return _job_with(model, plan.parameters)


def check_method(parameters: Parameters) -> None:
    """Refuse a method that has no answer for an image that nobody annotated."""
    if not METHODS[parameters.method].reads_image:
        raise InputError(
            f"The method {parameters.method} ignores the image, so it learned nothing that could "
            "segment new images. Fuse again with the method iastaple-plus first."
        )


def _job_with(model: LearnedModel, parameters: Parameters) -> Job:
    # The new results are passed on, and have no use for the workers' names.
    model = replace(
        model, workers=(), confusion=None, class_counts=None, draft_checks=None, crowd_shift=None
    )
    return Job(parameters=replace(parameters, threads=None), learned=model)
