"""`iastaple export`."""

from pathlib import Path

import click

from napari_iastaple.cli.options import EXISTING, FOLDER
from napari_iastaple.io.export_kinds import KINDS
from napari_iastaple.progress import progress_bar


@click.command()
@click.argument("source", type=EXISTING)
@click.option(
    "--out",
    type=FOLDER,
    required=True,
    metavar="DIR",
    help="The folder for the files.",
)
@click.option(
    "--format",
    "kinds",
    type=click.Choice(list(KINDS), case_sensitive=False),
    multiple=True,
    help="What to write; repeatable. All of them by default.",
)
@click.option(
    "--pixel-size",
    type=float,
    metavar="UM",
    help="The width of a pixel in micrometres, in place of what the image states.",
)
@click.option("--axes", help="The axes of a label stack that does not state them: TYX.")
@click.option("--overwrite", is_flag=True, help="Replace exports that are already in DIR.")
def command(
    source: Path,
    out: Path,
    kinds: tuple[str, ...],
    pixel_size: float | None,
    axes: str | None,
    overwrite: bool,
) -> None:
    """Write cells for Fiji, Tissue Analyzer, QuPath or a spreadsheet.

    SOURCE is a project file with your corrections, a folder from `iastaple fuse`, or a label image.
    """
    if pixel_size is not None and not 1e-6 <= pixel_size <= 1e6:
        raise click.BadParameter(
            "give a width from 0.000001 to 1000000.", param_hint="--pixel-size"
        )

    from napari_iastaple.storage.export import export_file

    with progress_bar() as show:
        files, missing = export_file(
            source,
            out,
            kinds or tuple(KINDS),
            pixel_size=pixel_size,
            axes=axes,
            overwrite=overwrite,
            on_progress=show,
        )
    if missing:
        click.echo(f"Left out, for lack of a result: {', '.join(missing)}", err=True)
    click.echo(f"Wrote {', '.join(dict.fromkeys(file.name for file in files))} in {out}")
