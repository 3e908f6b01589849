"""`iastaple tasks` hands out outlining tasks in rounds, and `iastaple simulate` answers them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.cli.options import (
    AXES,
    EXISTING,
    OUTPUT_FOLDER,
    PATH,
    reading_options,
    setting_options,
)
from napari_iastaple.crowdsourcing.rules import CHANGEABLE, RULE_SETTINGS, Rules
from napari_iastaple.errors import refuse_volume, some_of
from napari_iastaple.io.annotations.options import MASK_OPTIONS, ReadingOptions
from napari_iastaple.runtime.progress import progress_bar

if TYPE_CHECKING:
    from napari_iastaple.crowdsourcing.folder import JobFolder


_BATCH_OPTIONS = reading_options("pattern", *MASK_OPTIONS, "label")
_URL = click.option(
    "--url",
    help="A web address from which Label Studio loads the tiles. By default its tasks hold them.",
)
_PEOPLE = click.option(
    "--people",
    default="",
    metavar="NAMES",
    help="The workers, with commas between them. Each gets a page to outline in a browser. A job "
    "that names nobody is for Label Studio or Zooniverse.",
)


@click.group("tasks")
def tasks_command() -> None:
    """Hand out outlining tasks in rounds, and collect the answers.

    \b
    iastaple tasks start images --people ann,bob,cy --out job   # job/round-01/ann.html, ...
    iastaple tasks import job *.answers.json
    iastaple fuse job --out result
    """


@tasks_command.command()
@click.argument(
    "paths", nargs=-1, required=True, type=EXISTING, metavar="IMAGES... [ANNOTATIONS]..."
)
@click.option("--out", required=True, type=PATH, help="The new job folder.")
@_PEOPLE
@click.option(
    "--target",
    type=click.Choice(["cells", "objects", "classes"], False),
    default="cells",
    show_default=True,
    help="What to outline: packed cells, separate objects, or regions of classes.",
)
@click.option("--classes", default="", metavar="NAMES", help="Classes to pick from, with commas.")
@click.option("--note", default="", help="Your own instructions, which each page shows.")
@click.option(
    "--passes",
    type=int,
    help=f"{RULE_SETTINGS['passes'].help}  [default: {Rules.passes}, or all people if fewer]",
)
@setting_options(RULE_SETTINGS, Rules, *(name for name in RULE_SETTINGS if name != "passes"))
@click.option("--tissue", type=EXISTING, help="A mask of where there are cells to outline.")
@click.option("--channel", type=int, help="The channel to show, from 0.  [default: all]")
@click.option("--frame", type=int, help="Only this frame or image, counted from 0.")
@AXES
@click.option("--tiles", type=EXISTING, help="The tiles.csv that places ANNOTATIONS.")
@reading_options()
@_URL
def start(
    paths: tuple[Path, ...],
    out: Path,
    tissue: Path | None,
    frame: int | None,
    axes: str | None,
    tiles: Path | None,
    reading: ReadingOptions,
    url: str | None,
    **settings: Any,
) -> None:
    """Start a job on IMAGES, which are files, folders or movies, and write its first round.

    ANNOTATIONS are outlines that you have already. With --mode doubt they steer the first round.
    """
    from napari_iastaple.crowdsourcing.status import describe_rules
    from napari_iastaple.crowdsourcing.steps import start_job
    from napari_iastaple.io.annotations.files import read_files
    from napari_iastaple.io.annotations.placement import crowd_for_image
    from napari_iastaple.io.images.sources import open_images, read_labels
    from napari_iastaple.io.inputs.pictures import is_image

    pictures = [paths[0], *filter(is_image, paths[1:])]
    images = chosen = [image for path in pictures for image in open_images(path, axes=axes)]
    if frame is not None:
        if not 0 <= frame < len(images):
            raise click.ClickException(f"--frame must be from 0 to {len(images) - 1}.")
        chosen = [images[frame]]
    if annotations := [path for path in paths if path not in pictures]:
        crowd = read_files(
            annotations, reading, tiles=tiles, images=images, skip=filter(None, [tissue])
        )
        click.echo(f"Read as outlines that you have already: {some_of(annotations)}.")
        settings["earlier"] = [crowd_for_image(crowd, image, images) for image in chosen]
    if tissue:
        settings["tissue"] = [read_labels(tissue) != 0] * len(chosen)
    with progress_bar() as show:
        job = start_job(chosen, out, url=url or "", show=show, **settings)
    click.echo(describe_rules(job))
    _announce_round(job)


@tasks_command.command("import")
@click.argument("job", type=EXISTING)
@click.argument("batches", nargs=-1, required=True, type=EXISTING)
@_BATCH_OPTIONS
def import_answers(job: Path, batches: tuple[Path, ...], reading: ReadingOptions) -> None:
    """Add the workers' answers files, or a platform's exports, to JOB. Nothing counts twice."""
    from napari_iastaple.crowdsourcing.status import describe_state
    from napari_iastaple.crowdsourcing.steps import import_batches

    folder, summary = import_batches(job, batches, reading)
    click.echo(f"{summary}\n{describe_state(folder)}")


@tasks_command.command("next")
@click.argument("job", type=EXISTING)
@click.argument("batches", nargs=-1, type=EXISTING)
@click.option("--skip-unanswered", is_flag=True, help="Go on though some tasks have no answer.")
@click.option("--exclude", multiple=True, metavar="WORKER", help="Plan without their outlines.")
@_PEOPLE
@setting_options(RULE_SETTINGS, None, *CHANGEABLE)
@_URL
@_BATCH_OPTIONS
def next_tasks(
    job: Path,
    batches: tuple[Path, ...],
    exclude: tuple[str, ...],
    reading: ReadingOptions,
    **rest: Any,
) -> None:
    """Import any BATCHES, and write JOB's next round if it needs one."""
    from napari_iastaple.crowdsourcing.folder import open_folder
    from napari_iastaple.crowdsourcing.steps import Feedback, import_batches, next_round
    from napari_iastaple.model.crowd import Exclusions

    if batches:
        click.echo(import_batches(job, batches, reading)[1])
    if exclude and (unknown := set(exclude) - set(open_folder(job).crowd.workers)):
        raise click.ClickException(f"{job} has no worker called {', '.join(sorted(unknown))}.")
    feedback = Feedback(Exclusions(frozenset(exclude)))
    with progress_bar() as show:
        folder, ending = next_round(job, feedback=lambda _: feedback, show=show, **rest)
    if ending:
        click.echo(f"{ending}\nTo fuse the answers, give {job} to iastaple fuse.")
    else:
        _announce_round(folder)


@tasks_command.command()
@click.argument("job", type=EXISTING)
def status(job: Path) -> None:
    """Say how far JOB has come."""
    from napari_iastaple.crowdsourcing.folder import open_folder
    from napari_iastaple.crowdsourcing.status import describe_cost, describe_rules, describe_state

    folder = open_folder(job)
    click.echo(f"{describe_rules(folder)}\n{describe_state(folder)}\n{describe_cost(folder)}")


def _announce_round(job: "JobFolder") -> None:
    from napari_iastaple.crowdsourcing.status import describe_cost, describe_round

    click.echo(f"{describe_round(job)}\n{describe_cost(job)}")


_SHARE = click.FloatRange(0, 1)


@click.command("simulate", context_settings={"show_default": True})
@click.argument("reference", required=False, type=EXISTING)
@click.option("--out", required=True, type=OUTPUT_FOLDER, help="The folder for the crowd's tables.")
@click.option("--image", type=EXISTING, help="The image of REFERENCE, for --mode doubt.")
@click.option("--workers", default=14, type=click.IntRange(1, 100_000), help="How many take part.")
@click.option("--cheats", default=0.15, type=_SHARE, help="The share who scribble or copy.")
@click.option("--sloppy", default=0.3, type=_SHARE, help="The share who are honest but hasty.")
@setting_options(RULE_SETTINGS, Rules, *RULE_SETTINGS)
@reading_options(*MASK_OPTIONS)
@click.option("--seed", default=0, type=click.IntRange(0), help="Starts the random numbers.")
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier simulation.")
def simulate_command(
    reference: Path | None,
    out: Path,
    image: Path | None,
    workers: int,
    cheats: float,
    sloppy: float,
    reading: ReadingOptions,
    seed: int,
    overwrite: bool,
    **chosen: Any,
) -> None:
    """Have simulated workers outline the cells of REFERENCE.

    REFERENCE is a label image, a membrane mask or a skeleton. Without one, a synthetic epithelium
    is made, and written with its reference.
    """
    from napari_iastaple.evaluation.reference import as_cells
    from napari_iastaple.io.atomic import check_outputs, drafting
    from napari_iastaple.io.images.sources import open_images, open_mask
    from napari_iastaple.io.inputs import as_reference
    from napari_iastaple.simulate import job as simulation
    from napari_iastaple.simulate.sample import SHAPE
    from napari_iastaple.simulate.tissue import make_tissue
    from napari_iastaple.simulate.workers import hire_workers

    names = simulation.CROWD_FILES + (() if reference else simulation.TISSUE_FILES)
    check_outputs((out / name for name in names), overwrite=overwrite)
    if image and not reference:
        raise click.ClickException(f"Simulated workers need a REFERENCE for {image}.")
    hired = hire_workers(workers, cheats=cheats, sloppy=sloppy, seed=seed)
    tissue = pixels = None
    if reference is None:
        tissue = make_tissue(SHAPE, seed=seed)
        cells, pixels = tissue.reference, tissue.image
    else:
        refuse_volume(open_mask(reference, "Z").shape, str(reference), "A simulation")
        labels, _ = as_reference(reference, str(reference), reading)
        cells = as_cells(labels, "cells", str(reference))
    if image:
        first, *more = open_images(image)
        if more:
            raise click.ClickException(f"{image} holds {len(more) + 1} images, and one is needed.")
        refuse_volume(first.shape, first.name, "A simulation")
        pixels = first.load()
    with progress_bar() as show:
        done = simulation.simulate_job(cells, hired, pixels=pixels, seed=seed, show=show, **chosen)
    with drafting(out, overwrite=overwrite) as draft:
        simulation.write_simulation(done, draft, tissue)
    ledger, tasks = done.ledger, len(done.ledger.requests)
    click.echo(
        f"{done.ending}\nRounds: {len(ledger.rounds)}. Tasks: {tasks:,}, which would cost "
        f"{tasks * ledger.rules.price:,.2f}. Outlines: {ledger.crowd.polygon_count:,}.\n"
        f"Wrote the simulated crowd to {out / 'crowd.csv'}."
    )
