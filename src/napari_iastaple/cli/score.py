"""`iastaple score`."""

import json
from pathlib import Path

import click

from napari_iastaple.cli.options import EXISTING
from napari_iastaple.parameters import TARGETS, Target

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("result", type=FILE)
@click.argument("reference", type=FILE)
@click.option(
    "--target",
    type=click.Choice(TARGETS, case_sensitive=False),
    help="cells: packed cells parted by membranes. objects: separate things on a background. By "
    "default it is told from how the cells lie in the two images.",
)
@click.option("--region", type=FILE, metavar="MASK", help="Compare only where this mask is not 0.")
@click.option(
    "--membrane-width",
    type=float,
    metavar="PX",
    help="The width at which both sides' membranes are drawn for the pixel scores.  [default: 3]",
)
@click.option(
    "--crowd",
    type=EXISTING,
    multiple=True,
    help="The annotations behind the result, to add the scores of the annotated area and the mean "
    "rank difference. May be repeated.",
)
@click.option("--tiles", type=FILE, help="The tiles.csv that places the crowd's tiles.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with null for undefined values.")
def command(
    result: Path,
    reference: Path,
    target: Target | None,
    region: Path | None,
    membrane_width: float | None,
    crowd: tuple[Path, ...],
    tiles: Path | None,
    as_json: bool,
) -> None:
    """Measure how well a result fits a reference.

    Each is a label image, a mask or a skeleton. A reference of packed cells may cover only a part
    of the image, and nothing beyond it is judged.
    """
    from napari_iastaple.io.annotations import read_crowd
    from napari_iastaple.scoring import score

    scores = score(
        result,
        reference,
        target=target,
        region=region,
        membrane_width=membrane_width,
        crowd=read_crowd(crowd, tiles=tiles) if crowd else None,
    )
    click.echo(json.dumps(scores.as_dict(), indent=2) if as_json else scores)
