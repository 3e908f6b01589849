"""`iastaple fuse`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.cli.options import parameter_options
from napari_iastaple.errors import some_of
from napari_iastaple.parameters import SETTINGS, Parameters
from napari_iastaple.progress import progress_bar

if TYPE_CHECKING:
    from pandas import DataFrame

    from napari_iastaple.evaluation.scores import Scores
    from napari_iastaple.result import Result
    from napari_iastaple.workflow.campaign import Outcome

_PATH = click.Path(path_type=Path)
_MOST_LINES = 10


@click.command()
@click.argument("image", type=_PATH)
@click.argument("annotations", type=_PATH, nargs=-1, required=True)
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="The folder for the results.")
@click.option("--overwrite", is_flag=True, help="Replace results that are already in DIR.")
@parameter_options("method", "target")
@click.option("--tiles", type=_PATH, help="A tiles.csv, which says where each tile lies.")
@click.option(
    "--drawn-on",
    metavar="IMAGE",
    help="The image, or the frame counted from 0, that was outlined, if the files do not say.",
)
@click.option("--label", help="Use only the outlines of this class.")
@click.option("--exclude", multiple=True, metavar="WORKER", help="Leave a worker out; repeatable.")
@click.option("--tissue", type=_PATH, help="A mask of where there may be cells.")
@click.option("--reference", type=_PATH, help="True cells, to score the result and the workers.")
@click.option("--region", type=_PATH, help="A mask of where the reference applies.")
@click.option("--axes", help="The axes of a stack that does not state them, such as TYX or CYX.")
@click.option("--scheduler", metavar="ADDRESS", help="Fuse on this dask cluster.")
@parameter_options(*(name for name in SETTINGS if name not in ("method", "target")))
def command(out: Path, overwrite: bool, scheduler: str | None, **options: Any) -> None:
    """Fuse the outlines of an image, a movie or a folder of images.

    IMAGE is a TIFF, PNG, JPEG or OME-Zarr, or a folder of them. ANNOTATIONS are files or folders in
    any format that `iastaple convert` reads.

    With several images, each gets a folder in DIR, and the workers get one ranking. If such a job
    is interrupted, the same command takes it up where it stopped.
    """
    parameters = Parameters(**{name: options.pop(name) for name in SETTINGS})

    from napari_iastaple.io.reading import summarise
    from napari_iastaple.workflow.request import Request

    inputs = Request(parameters=parameters, **options).open()
    click.echo(summarise(inputs.crowd_as_placed))
    if excluded := inputs.job.exclusions.workers:
        click.echo(f"Excluded: {', '.join(sorted(excluded))}")
    if len(inputs.job.images) == 1:
        from napari_iastaple.workflow.one_image import fuse_one_image

        with progress_bar() as show:
            fused = fuse_one_image(inputs, out, show, overwrite=overwrite, address=scheduler)
        _report_image(*fused, out)
    else:
        from napari_iastaple.workflow.campaign import fuse_many_images

        try:
            with progress_bar() as show:
                done = fuse_many_images(inputs, out, show, overwrite=overwrite, address=scheduler)
        except KeyboardInterrupt:
            raise click.ClickException("Interrupted. Run the same command to resume.") from None
        _report_images(done, out)


def _report_image(result: "Result", scores: "Scores | None", out: Path) -> None:
    parameters = result.parameters
    scales = ["membrane_width"] * (parameters.target == "cells") + ["cell_width", "shading_scale"]
    for name in scales:
        origin = "estimated" if getattr(parameters, name) is None else "given"
        click.echo(f"{SETTINGS[name].label}: {getattr(result.model, name):.1f} px ({origin})")
    _echo_lines(list(result.messages))
    _report_workers(result.workers)
    if scores is not None:
        click.echo(f"\n{scores}\n")
    click.echo(f"Found {len(result.cell_table):,} {parameters.target}. The results are in {out}")


def _report_images(outcome: "Outcome", out: Path) -> None:
    images = outcome.images
    failed = images[images.status == "failed"]
    fused = images.drop(failed.index)
    if outcome.resumed:
        click.echo(f"Resumed: {outcome.resumed} of the images were already done.")
    noted = fused[fused.notes != ""].groupby("notes", sort=False).image
    _echo_lines([f"{some_of(list(names), 5)}: {notes}" for notes, names in noted], "images.csv")
    _report_workers(outcome.workers)
    click.echo(f"Fused {len(fused):,} of {len(images):,} images. The results are in {out}")
    if len(failed):
        _echo_lines(list(failed.notes), "images.csv", err=True)
        raise click.ClickException(
            f"{len(failed)} of the images failed. Mend them, and run the same command again."
        )


def _report_workers(workers: "DataFrame") -> None:
    if flagged := list(workers.worker[workers.flag != ""][::-1]):
        click.echo(f"Likely spammers: {some_of(flagged, 5)}. workers.csv says why.")


def _echo_lines(lines: list[str], rest_in: str = "run.json", *, err: bool = False) -> None:
    for line in lines[:_MOST_LINES]:
        click.echo(line, err=err)
    if len(lines) > _MOST_LINES:
        click.echo(f"{rest_in} has {len(lines) - _MOST_LINES} more.", err=err)
