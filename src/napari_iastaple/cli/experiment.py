"""`iastaple experiment`."""

from pathlib import Path
from typing import Any

import click

from napari_iastaple.cli.options import EXISTING, FOLDER, parameter_options
from napari_iastaple.parameters import METHODS, SETTINGS, Parameters


@click.command()
@click.argument("image", type=EXISTING)
@click.argument("annotations", type=EXISTING, nargs=-1, required=True)
@click.option("--reference", type=EXISTING, required=True, help="Labels, a mask or a skeleton.")
@click.option(
    "--out",
    type=FOLDER,
    required=True,
    help="The folder for the tables and the figure.",
)
@click.option("--region", type=EXISTING, metavar="MASK", help="Score only where this is not 0.")
@click.option(
    "--method",
    "methods",
    type=click.Choice([*METHODS, "staple-clean"], case_sensitive=False),
    multiple=True,
    help="A method to run; may be repeated. All of them by default. staple-clean is staple with "
    "specks removed.",
)
@click.option(
    "--fraction",
    "fractions",
    type=click.FloatRange(0, 1, min_open=True),
    multiple=True,
    help="A share of the tasks; may be repeated. 0.1, 0.2 and so on up to 1 by default.",
)
@click.option(
    "--draws",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    help="How many random choices of tasks to try at each share.",
)
@click.option("--tiles", type=EXISTING, help="The tiles.csv that places the crowd's tiles.")
@click.option("--exclude", multiple=True, metavar="WORKER", help="Leave out; may be repeated.")
@parameter_options(*(name for name in SETTINGS if name != "method"))
@click.option("--overwrite", is_flag=True, help="Discard the runs in the folder, and start afresh.")
def command(
    image: Path,
    annotations: tuple[Path, ...],
    reference: Path,
    out: Path,
    region: Path | None,
    methods: tuple[str, ...],
    fractions: tuple[float, ...],
    draws: int,
    tiles: Path | None,
    exclude: tuple[str, ...],
    overwrite: bool,
    **settings: Any,
) -> None:
    """Compare the methods on 10% to 100% of the tasks.

    This redraws Figure 2 of the iaSTAPLE paper for your image, crowd and reference. If it is
    interrupted, the same command carries on where it stopped.
    """
    from napari_iastaple.progress import progress_bar
    from napari_iastaple.reports.experiment import (
        FIGURES,
        RUNS,
        SUMMARY,
        Plan,
        case_of,
        run_experiment,
    )
    from napari_iastaple.workflow.job import open_job

    parameters = Parameters(**settings)
    job = open_job(
        image,
        annotations,
        tiles=tiles,
        exclude=exclude,
        masks=[region],
        reference=reference,
        parameters=parameters,
    )
    case = case_of(job, reference, region)
    plan = Plan(methods or Plan.methods, fractions or Plan.fractions, draws)
    with progress_bar() as show:
        runs = run_experiment(case, plan, out, overwrite=overwrite, on_progress=show)

    wrong = runs.assign(wrong=runs.under_percent + runs.over_percent)
    table = wrong.pivot_table("wrong", "fraction", "method", sort=False).rename_axis(columns=None)
    click.echo("Wrong cells per 100 in the whole image, by share of the tasks:\n")
    click.echo(table.rename("{:.0%}".format).to_string(float_format="%.2f", index_names=False))
    click.echo(f"\nWrote {', '.join((RUNS, SUMMARY, *FIGURES))} to {out}.")
