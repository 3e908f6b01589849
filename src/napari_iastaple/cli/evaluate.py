"""`iastaple score`, `report` and `experiment`: the commands that judge a result."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from napari_iastaple.cli.options import (
    AXES,
    EXCLUDE,
    EXISTING,
    EXISTING_FILE,
    FILE,
    OUTPUT_FOLDER,
    parameter_options,
    pixel_size_option,
    project_from,
    reading_options,
)
from napari_iastaple.io.annotations.options import MASK_OPTIONS, ReadingOptions
from napari_iastaple.model.parameters import METHOD_NAMES, SETTINGS, TARGETS, Target
from napari_iastaple.runtime.progress import progress_bar


@click.command("score")
@click.argument("result", type=EXISTING_FILE)
@click.argument("reference", type=EXISTING_FILE)
@click.option(
    "--target",
    type=click.Choice([*TARGETS, "classes"], case_sensitive=False),
    help="cells: packed cells parted by membranes. objects: separate things on a background. "
    "classes: the values or colours of both images are classes, and each is scored. By "
    "default it is told from how the cells lie in the two images.",
)
@click.option("--axes", help="ZYX for volumes whose files do not state their axes.")
@click.option(
    "--region", type=EXISTING_FILE, metavar="MASK", help="Compare only where this mask is not 0."
)
@click.option(
    "--result-classes",
    type=EXISTING_FILE,
    metavar="MASK",
    help="The classes of the result's cells, such as classes.tif, to score each class.",
)
@click.option(
    "--reference-classes", type=EXISTING_FILE, metavar="MASK", help="The same for the reference."
)
@click.option(
    "--membrane-width",
    type=float,
    metavar="PX",
    help="The width at which both sides' membranes are drawn for the pixel scores.  [default: 3]",
)
@pixel_size_option("what the files state")
@click.option(
    "--tolerance",
    type=float,
    metavar="DISTANCE",
    help="How far apart outlines may lie for the surface Dice: in µm if the pixel size is known, "
    "and else in pixels.  [default: 2 pixels]",
)
@click.option(
    "--crowd",
    type=EXISTING,
    multiple=True,
    help="The annotations behind the result, to add the scores of the annotated area and the mean "
    "rank difference. May be repeated.",
)
@click.option("--tiles", type=EXISTING_FILE, help="The tiles.csv that places the crowd's tiles.")
@reading_options()
@parameter_options("complete")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with null for undefined values.")
def score_command(
    result: Path,
    reference: Path,
    target: Target | None,
    axes: str | None,
    region: Path | None,
    result_classes: Path | None,
    reference_classes: Path | None,
    membrane_width: float | None,
    spacing: tuple[float, float] | None,
    tolerance: float | None,
    crowd: tuple[Path, ...],
    tiles: Path | None,
    reading: ReadingOptions,
    complete: bool | None,
    as_json: bool,
) -> None:
    """Measure how well a result fits a reference.

    Each is a label image, a mask or a skeleton. A reference of packed cells may cover only a part
    of the image. Cells beyond it are not judged, and the output says how many those are.
    """
    from napari_iastaple.io.annotations.files import read_files
    from napari_iastaple.project.scoring import score

    scores = score(
        result,
        reference,
        target=target,
        axes=axes,
        region=region,
        result_classes=result_classes,
        reference_classes=reference_classes,
        membrane_width=membrane_width,
        pixel_size=spacing,
        tolerance=tolerance,
        crowd=read_files(crowd, reading, tiles=tiles, axes=axes).declared(complete)
        if crowd
        else None,
        **{name: getattr(reading, name) for name in MASK_OPTIONS},
    )
    click.echo(json.dumps(scores.as_dict(), indent=2) if as_json else scores)


@click.command("report")
@click.argument("work", type=EXISTING)
@click.option(
    "--out", type=FILE, default="report.html", show_default=True, help="The page to write."
)
@click.option(
    "--reference",
    type=EXISTING,
    help="Labels, a mask or a skeleton to score the result against, in place of the job's own. For "
    "several images, a stack, or a folder of files named after them.",
)
@click.option("--region", type=EXISTING, metavar="MASK", help="Score only where this is not 0.")
@reading_options(*MASK_OPTIONS)
@click.option("--pseudonyms", is_flag=True, help="Replace the workers' names.")
@click.option("--overwrite", is_flag=True, help="Replace the page if it exists.")
def report_command(
    work: Path,
    out: Path,
    reference: Path | None,
    region: Path | None,
    reading: ReadingOptions,
    pseudonyms: bool,
    overwrite: bool,
) -> None:
    """Write a web page about a result and its workers.

    WORK is a project file, or the output folder of `iastaple fuse`. The page is one file that needs
    no network, and holds the agreement between workers, the scores, the ranking, the best and worst
    annotations and a methods paragraph.
    """
    from napari_iastaple.io.atomic import check_outputs, reserving
    from napari_iastaple.project.storage.job_files import find_masks, with_masks
    from napari_iastaple.project.storage.saved_results import open_work
    from napari_iastaple.reports.report import write_report

    check_outputs([out], overwrite=overwrite, inputs=filter(None, (work, reference, region)))
    job = open_work(work)
    images = [each.image for each in job.images]
    paths = {"reference": reference, "region": region}
    masks = {role: find_masks(path, images, role) for role, path in paths.items()}
    fused = (each.result.parameters for each in job.images if each.result)
    target = next(fused, job.parameters).target
    job = replace(job, images=[with_masks(each, masks, target, reading) for each in job.images])
    with reserving(out):
        # Another run may have written it meanwhile.
        check_outputs([out], overwrite=overwrite)
        write_report(job, out, pseudonyms=pseudonyms)
    click.echo(f"Wrote {out}.")


@click.command("experiment")
@click.argument("image", type=EXISTING)
@click.argument("annotations", type=EXISTING, nargs=-1, required=True)
@click.option("--reference", type=EXISTING, required=True, help="Labels, a mask or a skeleton.")
@click.option(
    "--out", type=OUTPUT_FOLDER, required=True, help="The folder for the tables and the figure."
)
@click.option("--region", type=EXISTING, metavar="MASK", help="Score only where this is not 0.")
@click.option(
    "--method",
    "methods",
    type=click.Choice([*METHOD_NAMES, "staple-clean"], case_sensitive=False),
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
@AXES
@reading_options()
@EXCLUDE
@parameter_options(*(name for name in SETTINGS if name != "method"))
@click.option("--overwrite", is_flag=True, help="Discard the runs in the folder, and start afresh.")
def experiment_command(
    image: Path,
    annotations: tuple[Path, ...],
    reference: Path,
    out: Path,
    region: Path | None,
    methods: tuple[str, ...],
    fractions: tuple[float, ...],
    draws: int,
    axes: str | None,
    tiles: Path | None,
    reading: ReadingOptions,
    exclude: tuple[str, ...],
    overwrite: bool,
    **settings: Any,
) -> None:
    """Compare the methods on 10% to 100% of the tasks.

    This redraws Figure 2 of the iaSTAPLE paper for your image, crowd and reference. If it is
    interrupted, the same command carries on where it stopped.
    """
    from napari_iastaple.project.storage.job_files import JobFiles
    from napari_iastaple.reports.experiment import (
        FIGURE_FILES,
        RUNS,
        SUMMARY,
        Design,
        case_of,
        run_experiment,
    )

    files = JobFiles(
        image,
        annotations,
        tiles=tiles,
        reference=reference,
        region=region,
        axes=axes,
        options=reading,
    )
    case = case_of(project_from(files, exclude, settings).job, reference, region, reading)
    design = Design(methods or Design.methods, fractions or Design.fractions, draws)
    with progress_bar() as show:
        runs = run_experiment(case, design, out, overwrite=overwrite, on_progress=show)

    table = runs.pivot_table("wrong", "fraction", "method", sort=False).rename_axis(columns=None)
    click.echo("Wrong cells per 100 in the whole image, by share of the tasks:\n")
    click.echo(table.rename("{:.0%}".format).to_string(float_format="%.2f", index_names=False))
    click.echo(f"\nWrote {', '.join((RUNS, SUMMARY, *FIGURE_FILES))} to {out}.")
