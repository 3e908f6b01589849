"""`iastaple report`."""

from pathlib import Path

import click

from napari_iastaple.cli.options import EXISTING
from napari_iastaple.errors import InputError


@click.command()
@click.argument("work", type=EXISTING)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The page to write.",
)
@click.option(
    "--reference",
    type=EXISTING,
    help="Labels, a mask or a skeleton to score the result against, in place of the job's own. For "
    "several images, a stack, or a folder of files named after them.",
)
@click.option("--region", type=EXISTING, metavar="MASK", help="Score only where this is not 0.")
@click.option("--pseudonyms", is_flag=True, help="Replace the workers' names.")
@click.option("--overwrite", is_flag=True, help="Replace the page if it exists.")
def command(
    work: Path,
    out: Path,
    reference: Path | None,
    region: Path | None,
    pseudonyms: bool,
    overwrite: bool,
) -> None:
    """Write a web page about a result and its workers.

    WORK is a project file, or the output folder of `iastaple fuse`. The page is one file that needs
    no network, and holds the scores, the ranking, the best and worst annotations and a methods
    paragraph.
    """
    if out.exists() and out.samefile(work):
        raise InputError(f"{out} is the project itself. Give the page another name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Pass --overwrite to replace it.")

    from napari_iastaple.reports.report import write_report
    from napari_iastaple.storage.results import open_work
    from napari_iastaple.workflow.job_masks import Masks, find_masks

    job = open_work(work)
    images = [each.image for each in job.images]
    masks = Masks(
        reference=find_masks(reference, images, shared=False),
        region=find_masks(region, images, shared=True),
    )
    for each in job.images:
        given = masks.load(each.image, job.parameters.target)
        if given.reference is not None:
            each.reference, each.region = given.reference, None
        if given.region is not None:
            each.region = given.region
    write_report(job, out, pseudonyms=pseudonyms)
    click.echo(f"Wrote {out}.")
