"""`iastaple simulate`: a simulated crowd, driven through the protocol of `iastaple tasks`."""

from pathlib import Path
from typing import Any

import click

from napari_iastaple.cli.options import EXISTING, FOLDER
from napari_iastaple.cli.rule_options import rule_options
from napari_iastaple.progress import progress_bar

_SHARE = click.FloatRange(0, 1)


@click.command("simulate", context_settings={"show_default": True})
@click.argument("reference", required=False, type=EXISTING)
@click.option("--out", required=True, type=FOLDER, help="The folder for the crowd's tables.")
@click.option("--image", type=EXISTING, help="The image of REFERENCE, for --mode doubt.")
@click.option("--workers", default=14, type=click.IntRange(1, 100_000), help="How many take part.")
@click.option("--cheats", default=0.15, type=_SHARE, help="The share who scribble or copy.")
@click.option("--sloppy", default=0.3, type=_SHARE, help="The share who are honest but hasty.")
@rule_options()
@click.option("--seed", default=0, type=click.IntRange(0), help="One seed gives one crowd.")
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier simulation.")
def command(
    reference: Path | None,
    out: Path,
    image: Path | None,
    workers: int,
    cheats: float,
    sloppy: float,
    seed: int,
    overwrite: bool,
    **chosen: Any,
) -> None:
    """Have simulated workers outline the cells of REFERENCE.

    REFERENCE is a label image, a membrane mask or a skeleton. Without one, a synthetic epithelium
    is made, and written with its reference.
    """
    from napari_iastaple.evaluation.reference import as_cells
    from napari_iastaple.io.images import open_images, read_labels
    from napari_iastaple.simulate import job as simulation
    from napari_iastaple.simulate.sample import SHAPE
    from napari_iastaple.simulate.tissue import make_tissue
    from napari_iastaple.simulate.workers import hire_workers

    names = simulation.CROWD_FILES + (() if reference else simulation.TISSUE_FILES)
    if not overwrite and (taken := [name for name in names if (out / name).exists()]):
        raise click.ClickException(
            f"{out / taken[0]} already exists. Use --overwrite to replace it."
        )
    if image and not reference:
        raise click.ClickException(f"Simulated workers need a REFERENCE for {image}.")
    hired = hire_workers(workers, cheats=cheats, sloppy=sloppy, seed=seed)
    tissue = pixels = None
    if reference is None:
        tissue = make_tissue(SHAPE, seed=seed)
        cells, pixels = tissue.reference, tissue.image
    else:
        cells = as_cells(read_labels(reference), "cells", str(reference))
    if image:
        first, *more = open_images(image)
        if more:
            raise click.ClickException(f"{image} holds {len(more) + 1} images, and one is needed.")
        pixels = first.load()
    with progress_bar() as show:
        done = simulation.simulate_job(cells, hired, pixels=pixels, seed=seed, show=show, **chosen)
    simulation.write_simulation(done, out, tissue)
    ledger, tasks = done.ledger, len(done.ledger.requests)
    click.echo(
        f"{done.ending}\nRounds: {len(ledger.rounds)}. Tasks: {tasks:,}, which would cost "
        f"{tasks * ledger.rules.price:,.2f}. Outlines: {ledger.crowd.polygon_count:,}.\n"
        f"Wrote the simulated crowd to {out / 'crowd.csv'}."
    )
