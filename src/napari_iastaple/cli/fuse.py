"""`iastaple fuse` and `apply`, and `iastaple demo`, which fuses the sample."""

import os
import signal
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.cli.main import INTERRUPTED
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
from napari_iastaple.errors import ClusterError, InputError, count, some_of
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.model.parameters import SETTINGS
from napari_iastaple.runtime.progress import print_above_bar, progress_bar

if TYPE_CHECKING:
    from pandas import DataFrame

    from napari_iastaple.evaluation.scores import Scores
    from napari_iastaple.model.result import Progress, Result
    from napari_iastaple.project.plan import Plan
    from napari_iastaple.project.storage.results import ResultsFolder


_MOST_LINES = 10
_SCALES = {
    "cells": ("membrane_width", "cell_width", "shading_scale"),
    "objects": ("cell_width", "shading_scale"),
}
"""Those that a fusion of each target uses."""


@click.command("fuse")
@click.argument("image", type=PATH)
@click.argument("annotations", type=PATH, nargs=-1)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the results.")
@click.option("--overwrite", is_flag=True, help="Replace results that are already in DIR.")
@parameter_options("method", "target", "complete")
@click.option(
    "--draft",
    type=PATH,
    help="A machine's segmentation to start from, which workers overrule. With no ANNOTATIONS, "
    "its cells are kept and ranked for review. For many images, a movie or a folder.",
)
@click.option("--tiles", type=PATH, help="A tiles.csv, which says where each tile lies.")
@reading_options()
@EXCLUDE
@click.option("--tissue", type=PATH, help="A mask of where there may be cells.")
@click.option("--reference", type=PATH, help="True cells, to score the result and the workers.")
@click.option("--region", type=PATH, help="A mask of where the reference applies.")
@AXES
@click.option("--scheduler", metavar="ADDRESS", help="Fuse on this dask cluster.")
@parameter_options(*(name for name in SETTINGS if name not in ("method", "target", "complete")))
def fuse_command(
    out: Path,
    overwrite: bool,
    scheduler: str | None,
    exclude: tuple[str, ...],
    reading: ReadingOptions,
    **options: Any,
) -> None:
    """Fuse the outlines of an image, a volume, a movie or a folder of images.

    IMAGE is a TIFF, PNG, JPEG, OME-Zarr, NIfTI or NRRD, or a folder of them. ANNOTATIONS are files
    or folders in any format that `iastaple convert` reads. A folder with a folder for each sample,
    which holds the image and its annotations, needs no ANNOTATIONS. Nor does a --draft, or the
    folder of a job from `iastaple tasks`.

    With several images, each gets a folder in DIR, and the workers get one ranking. If such a job
    is interrupted, the same command takes it up where it stopped.
    """
    _check_region(options)
    _take_from_job(options)
    options["annotations"] = annotations_of(
        options["image"], options["annotations"], needed=not options["draft"]
    )

    from napari_iastaple.fusion.prepare.target import announce
    from napari_iastaple.io.annotations.reading import summarise
    from napari_iastaple.project.plan import plan_job
    from napari_iastaple.project.storage.job_files import JobFiles
    from napari_iastaple.project.storage.results import writing_results

    settings = {name: options.pop(name) for name in SETTINGS}
    files = JobFiles(**options, options=reading.for_target(settings["target"]))
    project = project_from(files, exclude, settings)
    _expect_compiling()
    plan = plan_job(project.job)
    if files.annotations:
        click.echo(summarise(plan.placed_crowd))
    if excluded := project.exclusions.workers:
        click.echo(f"Excluded: {', '.join(sorted(excluded))}")
    if files.draft:
        click.echo(f"Draft: {count(project.crowd.draft.polygon_count, 'outline')} in {files.draft}")
    elif drafted := sum(crowd.draft.polygon_count for crowd in plan.crowds.values()):
        click.echo(f"Draft: {count(drafted, 'outline')} that a program made, in the annotations")
    if project.parameters.target == "auto":
        click.echo(announce(plan.choice))
    with writing_results(out, files, plan, overwrite=overwrite) as folder:
        _run(plan, folder, scheduler)
    if folder.only_result:
        _report_image(*folder.only_result, out)
    else:
        _report_images(folder, "Fused")


@click.command("apply")
@click.argument("learned", type=EXISTING)
@click.argument("images", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the results.")
@click.option("--overwrite", is_flag=True, help="Replace results that are already in DIR.")
@click.option("--tissue", type=PATH, help="A mask of where there may be cells.")
@click.option("--reference", type=PATH, help="True cells, to score the result.")
@click.option("--region", type=PATH, help="A mask of where the reference applies.")
@AXES
@click.option("--channel", type=int, help="The channel to use, counted from 0; else as learned.")
@click.option("--scheduler", metavar="ADDRESS", help="Work on this dask cluster.")
@parameter_options("threads")
def apply_command(
    learned: Path,
    images: Path,
    out: Path,
    overwrite: bool,
    scheduler: str | None,
    channel: int | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Segment new images with what a fusion learned.

    LEARNED is a folder from `iastaple fuse`, or a project file, whose corrections count too.
    IMAGES is an image, a movie or a folder of images.

    Each image gets a folder in DIR, and images.csv marks any that is unlike those learned from. If
    the job is interrupted, the same command takes it up where it stopped.
    """
    _check_region(options)
    if learned.resolve() == out.resolve():
        raise InputError(f"{out} holds what was learned. Choose another folder for the results.")

    from napari_iastaple.project.plan import plan_job
    from napari_iastaple.project.storage.job_files import JobFiles
    from napari_iastaple.project.storage.learned import learned_in
    from napari_iastaple.project.storage.results import writing_results

    files = JobFiles(images, (), **options)
    new = files.job().images
    with progress_bar() as show:
        job = learned_in(learned, lambda progress: show("Learning", progress.fraction))
    channel = job.parameters.channel if channel is None else channel
    parameters = replace(job.parameters, channel=channel, threads=threads)
    _expect_compiling()
    plan = plan_job(replace(job, images=new, parameters=parameters))
    with writing_results(out, files, plan, overwrite=overwrite) as folder:
        _run(plan, folder, scheduler)
    _report_images(folder, "Segmented")


def _expect_compiling() -> None:
    """Until the command ends, say so once if it has to compile."""
    from napari_iastaple.runtime.parallel import COMPILING, on_compiling

    command = click.get_current_context()
    command.with_resource(on_compiling(cache(lambda: print_above_bar(f"{COMPILING}."))))


def _take_from_job(options: dict[str, Any]) -> None:
    """A job's folder stands for its images, its answers and its target."""
    if not (options["image"] / "job.json").is_file():
        return
    from napari_iastaple.crowdsourcing.folder import open_folder

    job = open_folder(options["image"])
    if not options["annotations"]:
        if not job.crowd.tasks:
            raise InputError(f"{job.path} has no answers yet. Add them with iastaple tasks import.")
        options["annotations"] = (job.path / "crowd.csv",)
    options["image"] = job.images_path
    if job.setup.people and options["target"] == "auto":
        options["target"] = job.setup.target


def _check_region(options: dict[str, Any]) -> None:
    if options["region"] and not options["reference"]:
        raise InputError("--region says where the reference applies, so it needs --reference.")


def _run(plan: "Plan", folder: "ResultsFolder", scheduler: str | None) -> None:
    from napari_iastaple.project import pipeline
    from napari_iastaple.project.cluster import connect

    images = len(plan.job.images)
    with progress_bar() as show:

        def report(progress: "Progress") -> None:
            # Several images report at once, and their own phases would flood a log.
            overall = f"Fusing the images: {len(folder.done)} of {images} done"
            show(overall if progress.image else progress.phase, progress.fraction)

        with connect(scheduler, report) if scheduler else nullcontext() as cluster:
            try:
                folder.finish(*pipeline.run(plan, folder, executor=cluster, on_progress=report))
            except (KeyboardInterrupt, ClusterError) as error:
                if images == 1:
                    raise
                cause = str(error) or INTERRUPTED
                if folder.drafted:
                    advice = "The earlier results are kept. Run the same command to start again."
                else:
                    advice = "Run the same command to resume."
                raise click.ClickException(f"{cause} {advice}") from None


def _report_image(result: "Result", scores: "Scores | None", out: Path) -> None:
    from napari_iastaple.project.storage.saved_results import record_in

    parameters = result.parameters
    for name in _SCALES.get(parameters.target, ()):
        origin = "estimated" if getattr(parameters, name) is None else "given"
        click.echo(f"{SETTINGS[name].label}: {getattr(result.model, name):.1f} px ({origin})")
    _echo_lines(list(result.messages))
    _report_workers(result.workers)
    if scores is not None:
        click.echo(f"\n{scores}\n")
    _report_classes(result)
    if drafted := int((result.cell_table.support == "draft").sum()):
        click.echo(f"From the draft, with no outline: {count(drafted, result.noun)}.")
    if lack := record_in(out)["shortfall"]:
        click.echo(f"Not to be relied on yet: {lack}")
    click.echo(f"Found {result.count_text}. The results are in {out}")


def _report_classes(result: "Result") -> None:
    # A name from a file must not steer the terminal, so each is shown as Python writes it.
    if len(result.class_names) > 1:
        sizes = result.cell_table["class"].value_counts()
        found = [f"{name!r} ({sizes.get(name, 0):,})" for name in result.class_names]
        click.echo(f"Classes: {some_of(found, _MOST_LINES)}. classes.tif shows them.")
    for name, inner in result.inner.items():
        held = int((inner.cell_table.parent > 0).sum())
        click.echo(
            f"{name!r} was fused apart: {inner.count_text}, of which {held:,} have a parent."
        )


def _report_images(folder: "ResultsFolder", verb: str) -> None:
    from napari_iastaple.io.tables import read_table

    out = folder.path
    images = read_table(out / "images.csv", ["image", "notes", "unlike", "shortfall"])
    failed = images[images.status == "failed"]
    fused = images.drop(failed.index)
    if folder.resumed:
        click.echo(f"Resumed: {folder.resumed} of the images were already done.")
    noted = fused[fused.notes != ""].groupby("notes", sort=False).image
    _echo_lines([f"{some_of(list(names), 5)}: {notes}" for notes, names in noted], "images.csv")
    _report_workers(read_table(out / "workers.csv"))
    if unlike := list(fused.image[fused.unlike != ""]):
        click.echo(f"Unlike the images learned from, so check these first: {some_of(unlike, 5)}")
    lacking = fused[(fused.shortfall != "") & (fused.unlike == "")].groupby("shortfall").image
    _echo_lines(
        [f"Not to be relied on yet: {some_of(list(names), 5)}: {lack}" for lack, names in lacking],
        "images.csv",
    )
    click.echo(f"{verb} {len(fused):,} of {len(images):,} images. The results are in {out}")
    if len(failed):
        _echo_lines(list(failed.notes), "images.csv", err=True)
        raise click.ClickException(
            f"{len(failed)} of the images failed. Mend them, and run the same command again."
        )


def _report_workers(workers: "DataFrame") -> None:
    if flagged := list(workers.worker[workers.flag != ""][::-1]):
        click.echo(f"Flagged workers: {some_of(flagged, 5)}. workers.csv says why.")


def _echo_lines(lines: list[str], rest_in: str = "run.json", *, err: bool = False) -> None:
    for line in lines[:_MOST_LINES]:
        click.echo(line, err=err)
    if len(lines) > _MOST_LINES:
        click.echo(f"{rest_in} has {len(lines) - _MOST_LINES} more.", err=err)


@click.command("demo")
@click.option(
    "--out",
    type=OUTPUT_FOLDER,
    help="Write the results and a picture to this folder, and open no window. With no display "
    "they go to iastaple-demo.",
)
@click.option("--overwrite", is_flag=True, help="Replace results that are already in the folder.")
def demo_command(out: Path | None, overwrite: bool) -> None:
    """Fuse a synthetic epithelium and its simulated crowd, live in napari."""
    if out is None and _has_display():
        from napari_iastaple.widgets.demo import run_demo

        # Qt would show the exception that `console` makes of this signal, and carry on.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        run_demo()
        return
    from napari_iastaple.reports.demo import unused_folder, write_demo

    if out is None:
        out = Path("iastaple-demo") if overwrite else unused_folder(Path("iastaple-demo"))
        click.echo("There is no display, so the results go to files.", err=True)
    click.echo(write_demo(out, overwrite=overwrite))


def _has_display() -> bool:
    if os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        return False
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or bool(named)
