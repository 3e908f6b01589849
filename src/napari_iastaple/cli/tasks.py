"""`iastaple tasks`: hand out outlining tasks in rounds, and collect the answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.cli.options import EXISTING
from napari_iastaple.cli.rule_options import rule_options
from napari_iastaple.crowdsourcing.rules import CHANGEABLE
from napari_iastaple.progress import progress_bar

if TYPE_CHECKING:
    from napari_iastaple.crowdsourcing.folder import JobFolder

_URL = click.option(
    "--url", help="The web address at which you will put the tiles. Only MTurk needs one."
)


@click.group("tasks")
def command() -> None:
    """Hand out outlining tasks in rounds, and collect the answers.

    \b
    iastaple tasks start wing.tif --out job    # writes job/round-01
    iastaple tasks next job batch.csv          # reads its answers, writes job/round-02
    iastaple fuse job/image.tif job/crowd.csv --out result
    """


@command.command()
@click.argument("image", type=EXISTING)
@click.argument("annotations", nargs=-1, type=EXISTING)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The new job folder.")
@rule_options()
@click.option("--tissue", type=EXISTING, help="A mask of where there are cells to outline.")
@click.option("--channel", type=int, help="The channel to show, from 0.  [default: their mean]")
@click.option("--frame", type=int, help="Which frame of a movie or image of a folder, from 0.")
@click.option("--tiles", type=EXISTING, help="The tiles.csv that places ANNOTATIONS.")
@_URL
def start(
    image: Path,
    annotations: tuple[Path, ...],
    out: Path,
    tissue: Path | None,
    frame: int | None,
    tiles: Path | None,
    url: str | None,
    **settings: Any,
) -> None:
    """Start a job on IMAGE, and write its first round.

    ANNOTATIONS are outlines that you have already. With --mode doubt they steer the first round.
    """
    from napari_iastaple.crowdsourcing.steps import describe_rules, start_job
    from napari_iastaple.io.annotations import read_crowd
    from napari_iastaple.io.images import open_images, read_labels
    from napari_iastaple.io.placement import crowd_for_image

    images = open_images(image)
    if (frame is None and len(images) > 1) or not 0 <= (frame or 0) < len(images):
        raise click.ClickException(
            f"A job covers one image, and {image} holds {len(images)}. Choose one with --frame, "
            f"from 0 to {len(images) - 1}."
        )
    source = images[frame or 0]
    if annotations:
        crowd = read_crowd(annotations, tiles=tiles, images=images, ignore=filter(None, [tissue]))
        settings["earlier"] = crowd_for_image(crowd, source, images)
    if tissue:
        settings["tissue"] = read_labels(tissue) != 0
    with progress_bar() as show:
        job = start_job(source, out, url=url or "", show=show, **settings)
    click.echo(describe_rules(job.ledger.rules))
    _announce_round(job)


@command.command("import")
@click.argument("job", type=EXISTING)
@click.argument("batches", nargs=-1, required=True, type=EXISTING)
def import_answers(job: Path, batches: tuple[Path, ...]) -> None:
    """Add the answers in the platforms' exports to JOB. Nothing counts twice."""
    from napari_iastaple.crowdsourcing.steps import describe_state, import_batches

    folder, summary = import_batches(job, batches)
    click.echo(f"{summary}\n{describe_state(folder.ledger)}")


@command.command("next")
@click.argument("job", type=EXISTING)
@click.argument("batches", nargs=-1, type=EXISTING)
@click.option("--skip-unanswered", is_flag=True, help="Go on though some tasks have no answer.")
@click.option("--exclude", multiple=True, metavar="WORKER", help="Plan without their outlines.")
@rule_options(*CHANGEABLE, defaults=False)
@_URL
def next_tasks(job: Path, batches: tuple[Path, ...], exclude: tuple[str, ...], **rest: Any) -> None:
    """Import any BATCHES, and write JOB's next round if it needs one."""
    from napari_iastaple.crowd import Exclusions
    from napari_iastaple.crowdsourcing.folder import open_folder
    from napari_iastaple.crowdsourcing.steps import Judgement, import_batches, next_round

    if batches:
        click.echo(import_batches(job, batches)[1])
    if exclude and (unknown := set(exclude) - set(open_folder(job).ledger.crowd.workers)):
        raise click.ClickException(f"{job} has no worker called {', '.join(sorted(unknown))}.")
    judgement = Judgement(Exclusions(frozenset(exclude)))
    with progress_bar() as show:
        folder, ending = next_round(job, judgement=judgement, show=show, **rest)
    if ending:
        click.echo(f"{ending}\nFuse {job / 'image.tif'} with the outlines in {job / 'crowd.csv'}.")
    else:
        _announce_round(folder)


@command.command()
@click.argument("job", type=EXISTING)
def status(job: Path) -> None:
    """Say how far JOB has come."""
    from napari_iastaple.crowdsourcing.cost import describe_cost
    from napari_iastaple.crowdsourcing.folder import open_folder
    from napari_iastaple.crowdsourcing.steps import describe_rules, describe_state

    ledger = open_folder(job).ledger
    click.echo(f"{describe_rules(ledger.rules)}\n{describe_state(ledger)}\n{describe_cost(ledger)}")


def _announce_round(job: "JobFolder") -> None:
    from napari_iastaple.crowdsourcing.cost import describe_cost

    place = job.round_path(len(job.ledger.rounds))
    click.echo(f"Wrote {place}. Its README.txt says how to put the tasks on each platform.")
    click.echo(describe_cost(job.ledger))
