"""`iastaple export` and `convert`: the commands that write files for other programs."""

from pathlib import Path

import click

from napari_iastaple.cli.options import (
    EXISTING,
    FILE,
    OUTPUT_FOLDER,
    PATH,
    parameter_options,
    pixel_size_option,
    reading_options,
)
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.exports.kinds import EXPORTS, TRAINERS, TRAINING_CELLS, TrainingCells
from napari_iastaple.runtime.progress import progress_bar


@click.command("export")
@click.argument("source", type=EXISTING)
@click.option(
    "--out", type=OUTPUT_FOLDER, required=True, metavar="DIR", help="The folder for the files."
)
@click.option(
    "--format",
    "kinds",
    type=click.Choice(list(EXPORTS), case_sensitive=False),
    multiple=True,
    help="What to write; repeatable. By default labels, tissue-analyzer, rois, geojson and table.",
)
@click.option(
    "--training-cells",
    type=click.Choice(list(TRAINING_CELLS), case_sensitive=False),
    help="Which cells training, coco and yolo teach: all (the default), those that workers "
    "support well or you reviewed, or only those that you reviewed.",
)
@click.option(
    "--leave-out-edge/--keep-edge",
    "edge",
    default=None,
    help="Whether to leave out the cells that the image's edge cuts. By default as in the project.",
)
@click.option(
    "--min-pixels",
    type=click.IntRange(min=0),
    metavar="N",
    help="Leave out specks: cells with fewer pixels than this. By default as in the project.",
)
@pixel_size_option("what the image states")
@click.option("--axes", help="The axes of a label stack that does not state them: TYX or ZYX.")
@click.option("--overwrite", is_flag=True, help="Replace exports that are already in DIR.")
def export_command(
    source: Path,
    out: Path,
    kinds: tuple[str, ...],
    training_cells: TrainingCells | None,
    edge: bool | None,
    min_pixels: int | None,
    spacing: tuple[float, ...] | None,
    axes: str | None,
    overwrite: bool,
) -> None:
    """Write cells for Fiji, Tissue Analyzer, QuPath, a spreadsheet or a trainer.

    SOURCE is a project file with your corrections, a folder from `iastaple fuse`, or a label image.
    The table's areas reach to the middle of the wall; ROIs and polygons leave the wall out.
    """
    from napari_iastaple.project.storage.export import export_file

    if training_cells and TRAINERS.keys().isdisjoint(kinds):
        raise click.UsageError("--training-cells needs --format training, coco or yolo.")
    with progress_bar() as show:
        files, notes = export_file(
            source,
            out,
            kinds or None,
            spacing=spacing,
            training_cells=training_cells or "all",
            axes=axes,
            edge=edge,
            min_pixels=min_pixels,
            overwrite=overwrite,
            on_progress=show,
        )
    for note in notes:
        click.echo(note, err=True)
    folders = [out / EXPORTS[key].file_name for key in (*TRAINERS, "tracks") if key in kinds]
    names = (next(filter(file.is_relative_to, folders), file).name for file in files)
    click.echo(f"Wrote {', '.join(dict.fromkeys(names))} in {out}")


@click.command("convert")
@click.argument("annotations", nargs=-1, required=True, type=PATH)
@click.option("--out", required=True, type=FILE, help="The crowd table to write (CSV).")
@click.option("--tiles", type=FILE, help="The manifest that places each tile in the full image.")
@reading_options()
@parameter_options("complete")
@click.option("--axes", help="ZYX if the annotations are of a volume, or TYX for a movie.")
@click.option("--all-notes", is_flag=True, help="List every repair and omission, not five of each.")
@click.option("--overwrite", is_flag=True, help="Replace the table if it exists.")
def convert_command(
    annotations: tuple[Path, ...],
    out: Path,
    tiles: Path | None,
    reading: ReadingOptions,
    axes: str | None,
    complete: bool | None,
    all_notes: bool,
    overwrite: bool,
) -> None:
    """Turn annotation files into one crowd table.

    ANNOTATIONS are files or folders from MTurk, Zooniverse, Label Studio, CVAT, COCO, LabelMe,
    QuPath, ImageJ or napari, or masks. The format is recognised from the content.
    """
    from napari_iastaple.io.annotations.conversion import convert
    from napari_iastaple.io.annotations.reading import NOTE_EXAMPLES, summarise
    from napari_iastaple.io.atomic import check_outputs, reserving

    check_outputs([out], overwrite=overwrite, inputs=filter(None, (*annotations, tiles)))
    with reserving(out):
        # Another run may have written it while this one waited.
        check_outputs([out], overwrite=overwrite)
        crowd = convert(
            annotations, out, tiles=tiles, axes=axes, options=reading, complete=complete
        )
    click.echo(summarise(crowd, None if all_notes else NOTE_EXAMPLES))
    if crowd.images and tiles is None and reading.drawn_on is None:
        click.echo(
            "The column `image` says which picture each outline was drawn on. If those are tiles, "
            "give their manifest with --tiles, here or when you fuse."
        )
    click.echo(f"Wrote {out}")
