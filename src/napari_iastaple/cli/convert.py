"""`iastaple convert`: any annotations as one crowd table."""

from pathlib import Path

import click

from napari_iastaple.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("convert")
@click.argument("annotations", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=_FILE, help="The crowd table to write (CSV).")
@click.option("--tiles", type=_FILE, help="The manifest that places each tile in the full image.")
@click.option("--label", help="Keep only the shapes of this class.")
@click.option(
    "--drawn-on",
    metavar="IMAGE",
    help="The image, or the frame counted from 0, that the annotations lie on.",
)
@click.option("--all-notes", is_flag=True, help="List every repair and omission, not five of each.")
@click.option("--overwrite", is_flag=True, help="Replace the table if it exists.")
def command(
    annotations: tuple[Path, ...],
    out: Path,
    tiles: Path | None,
    label: str | None,
    drawn_on: str | None,
    all_notes: bool,
    overwrite: bool,
) -> None:
    """Turn annotation files into one crowd table.

    ANNOTATIONS are files or folders from MTurk, Zooniverse, Label Studio, CVAT, COCO, LabelMe,
    QuPath, ImageJ or napari, or masks. The format is recognised from the content.
    """
    if out.exists():
        if any(path.exists() and out.samefile(path) for path in (*annotations, tiles) if path):
            raise InputError(f"{out} is also an input. Choose another name for --out.")
        if not overwrite:
            raise InputError(f"{out} exists already. Add --overwrite to replace it.")

    from napari_iastaple.io.annotations import convert
    from napari_iastaple.io.reading import EXAMPLES, summarise

    crowd = convert(annotations, out, tiles=tiles, label=label, drawn_on=drawn_on)
    click.echo(summarise(crowd, None if all_notes else EXAMPLES))
    if crowd.images and tiles is None and drawn_on is None:
        click.echo(
            "The column `image` says which picture each outline was drawn on. If those are tiles, "
            "give their manifest with --tiles, here or when you fuse."
        )
    click.echo(f"Wrote {out}")
