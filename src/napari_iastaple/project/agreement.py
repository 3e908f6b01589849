"""The agreement between the workers of a job, its pictures, and its files."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.agreement import MeasuredAgreement, measure_agreement
from napari_iastaple.evaluation.coincidences import AnnotatedImage
from napari_iastaple.fusion.prepare.scales import estimate_scales
from napari_iastaple.geometry.crowd_classes import (
    Classes,
    classed_by_paint,
    find_classes,
    inner_name,
)
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.io.atomic import check_outputs, drafting
from napari_iastaple.io.names import natural_order
from napari_iastaple.io.tables import write_csv
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.project.plan import Plan, image_crowd, job_target
from napari_iastaple.project.storage.privacy import public_names

TABLES = "pairs.csv", "workers.csv", "counts.csv", "overall.csv"
CLASS_TABLES = "class_agreement.csv", "class_pairs.csv"
FIGURES = "agreement.png", "agreement.pdf"


class Agreement(MeasuredAgreement):
    # Saving is added here, because `evaluation` lies below the code that writes files.
    __doc__ = MeasuredAgreement.__doc__

    def save(self, folder: str | Path, *, overwrite: bool = False) -> list[Path]:
        """Write the files of `iastaple agreement`, and return them.

        The figure shows no email address. Files that exist are replaced only with `overwrite`.
        """
        folder = Path(folder).expanduser()
        paths = check_folder(folder, overwrite=overwrite)
        names = public_names(self.workers.worker)
        tables = self.pairs, self.workers, self.counts, self.overall.reset_index()
        with drafting(folder, replaces=CLASS_TABLES, overwrite=overwrite) as draft:
            for name, table in zip(TABLES, tables, strict=True):
                write_csv(table, draft / name)
            for name, table in zip(CLASS_TABLES, (self.classes, self.class_pairs), strict=True):
                if not table.empty:
                    write_csv(table, draft / name)
                    paths.append(folder / name)
            for name in FIGURES:
                (draft / name).write_bytes(figure_file(self, names, Path(name).suffix[1:]))
        return paths


def planned_agreement(plan: Plan, index: int | None = None) -> Agreement:
    """The agreement on all images, or on one, without the excluded work."""
    job = plan.job
    works = {at: job.images[at] for at, crowd in plan.crowds.items() if crowd.tasks}
    images = (
        annotated_image(
            work, shifted_crowd(plan.crowds[at], work.crowd_shift), plan.parameters, plan.classes
        )
        for at, work in works.items()
        if index in (None, at)
    )
    agreement = measure_agreement(images, sorted(job.crowd.workers, key=natural_order))
    warnings = plan.choice.warnings(job.parameters.target)
    unread = (f"Left out: {why}" for at, why in plan.unreadable.items() if index in (None, at))
    return replace(Agreement(**vars(agreement)), notes=(*agreement.notes, *warnings, *unread))


def annotated_image(
    work: ImageWork, crowd: Crowd, parameters: Parameters, classes: Classes
) -> AnnotatedImage:
    """Some tasks on an image, under settings whose target is settled."""
    image, width = work.image, parameters.membrane_width
    inner = {
        inner_name(group): AnnotatedImage(
            image.name, Classes(group).crowd_of(crowd), image.shape, "objects", 0, work.tissue
        )
        for group in classes.inner
    }
    crowd = classes.outer_crowd(crowd)
    if width is None and parameters.kind.packed:
        sheet = as_sheet(image.load(), image.shape), unrolled(crowd, image.shape)
        width = estimate_scales(*sheet, parameters).membrane_width
    return AnnotatedImage(
        image.name, crowd, image.shape, parameters.target, width or 0, work.tissue, inner
    )


def image_annotations(job: Job, index: int) -> AnnotatedImage:
    """One image's tasks, less the excluded ones. Keep it to draw several pictures quickly."""
    work = job.images[index]
    crowd = shifted_crowd(image_crowd(job, index), work.crowd_shift)
    parameters = replace(job.parameters, target=job_target(job))
    by_pixel = parameters.kind.by_pixel
    crowd = classed_by_paint(crowd) if by_pixel else crowd
    return annotated_image(work, crowd, parameters, find_classes([crowd], nest=not by_pixel))


def check_folder(folder: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> list[Path]:
    """The files that `Agreement.save` writes, or a refusal if they would replace something."""
    if (folder / "run.json").exists():
        raise InputError(
            f"{folder} holds the results of a fusion, with a workers.csv of their own. Choose "
            f"another folder, such as {folder / 'agreement'}."
        )
    paths = [folder / name for name in (*TABLES, *FIGURES)]
    optional = [folder / name for name in CLASS_TABLES]
    check_outputs([*paths, *optional], overwrite=overwrite, inputs=inputs)
    return paths


def figure_file(agreement: MeasuredAgreement, names: Mapping[str, str], kind: str) -> bytes:
    """The heat maps as a "png", "pdf" or "svg" file, whose text stays text."""
    from matplotlib import rc_context

    file = io.BytesIO()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    with rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        agreement.figure(names).savefig(file, format=kind, bbox_inches="tight", metadata=undated)
    return file.getvalue()
