"""`iastaple agreement`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from napari_iastaple.cli.options import (
    AXES,
    EXCLUDE,
    EXISTING,
    OUTPUT_FOLDER,
    PATH,
    annotations_of,
    parameter_options,
    project_from,
    reading_options,
)
from napari_iastaple.io.annotations.options import ReadingOptions


@click.command("agreement")
@click.argument("image", type=PATH)
@click.argument("annotations", type=PATH, nargs=-1)
@click.option(
    "--out", type=OUTPUT_FOLDER, required=True, metavar="DIR", help="The folder to write to."
)
@click.option("--overwrite", is_flag=True, help="Replace an agreement that is already in DIR.")
@parameter_options("target", "complete")
@click.option("--tiles", type=EXISTING, help="A tiles.csv, which says where each tile lies.")
@reading_options()
@EXCLUDE
@click.option("--tissue", type=EXISTING, help="Compare only where this mask is not 0.")
@AXES
@parameter_options("channel", "membrane_width")
def agreement_command(
    image: Path,
    annotations: tuple[Path, ...],
    out: Path,
    overwrite: bool,
    tiles: Path | None,
    reading: ReadingOptions,
    exclude: tuple[str, ...],
    tissue: Path | None,
    axes: str | None,
    **settings: Any,
) -> None:
    """Measure how far workers agree with each other.

    IMAGE and ANNOTATIONS are as for `iastaple fuse`. It needs no reference. DIR gets pairs.csv,
    workers.csv, counts.csv, overall.csv, and heat maps as agreement.png and agreement.pdf. Where
    there are classes, it also gets class_agreement.csv and class_pairs.csv.
    """
    from napari_iastaple.fusion.prepare.target import announce
    from napari_iastaple.io.annotations.reading import summarise
    from napari_iastaple.project.agreement import check_folder, planned_agreement
    from napari_iastaple.project.plan import plan_job
    from napari_iastaple.project.storage.job_files import JobFiles, with_masks

    annotations = annotations_of(image, annotations)
    check_folder(
        out, overwrite=overwrite, inputs=filter(None, (image, *annotations, tiles, tissue))
    )
    files = JobFiles(image, annotations, tiles=tiles, tissue=tissue, axes=axes, options=reading)
    job = project_from(files, exclude, settings).job
    works = [with_masks(work, files.masks, job.parameters.target, reading) for work in job.images]
    plan = plan_job(replace(job, images=works))
    click.echo(summarise(plan.placed_crowd))
    if job.exclusions.workers:
        click.echo(f"Excluded: {', '.join(sorted(job.exclusions.workers))}")
    if job.parameters.target == "auto":
        click.echo(announce(plan.choice))
    agreement = planned_agreement(plan)
    agreement.save(out, overwrite=overwrite)
    click.echo(f"\n{agreement}\n\nThe tables and the figure are in {out}")
