"""Options that several subcommands share, and the project that they describe."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.io.annotations.options import CHOICES, OPTIONS, ReadingOptions
from napari_iastaple.model.parameters import SETTINGS, Parameters, Setting

if TYPE_CHECKING:
    from napari_iastaple.project.project import Project
    from napari_iastaple.project.storage.job_files import JobFiles

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
OUTPUT_FOLDER = click.Path(file_okay=False, path_type=Path)
_METAVARS = {"background": "VALUE", "ignore": "VALUES", "drawn_on": "IMAGE"}


def _spacing(text: str) -> tuple[float, ...]:
    sizes = [float(each) for each in text.lower().split("x")]
    if len(sizes) > 3 or not all(1e-6 <= size <= 1e6 for size in sizes):
        raise ValueError("give a width from 0.000001 to 1000000, then any height and depth.")
    return tuple(sizes[::-1] if sizes[1:] else sizes * 2)


AXES = click.option(
    "--axes", help="The axes of a stack that does not state them: TYX, ZYX, CYX and so on."
)
EXCLUDE = click.option(
    "--exclude", multiple=True, metavar="WORKER", help="Leave a worker out; repeatable."
)


def pixel_size_option(replaced: str) -> Callable[[Command], Command]:
    return click.option(
        "--pixel-size",
        "spacing",
        type=_spacing,
        metavar="UM",
        help=f"In micrometres, in place of {replaced}: 0.2, or width by height as 0.2x0.4, "
        "or for a volume also by depth as 0.2x0.2x1.",
    )


def _setting_option(name: str, setting: Setting, default: Any) -> Callable[[Command], Command]:
    if name == "complete":
        return click.option("--complete/--partial", default=None, help=setting.help)
    return click.option(
        f"--{name.replace('_', '-')}",
        type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
        default=default,
        metavar="PX" if name.endswith(("width", "scale")) else None,
        show_default=True,
        help=setting.help,
    )


def setting_options(
    settings: Mapping[str, Setting], defaults: object, *names: str
) -> Callable[[Command], Command]:
    """Add an option for each named setting. `defaults` may have an attribute for each."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = _setting_option(name, settings[name], getattr(defaults, name, None))(command)
        return command

    return decorate


parameter_options = partial(setting_options, SETTINGS, Parameters)


def reading_options(*names: str) -> Callable[[Command], Command]:
    """Add the named fields of `ReadingOptions`, or all. The command gets them as `reading`."""
    names = names or tuple(OPTIONS)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> Any:
            values = {name: value for name in names if (value := given.pop(name)) is not None}
            if "ignore" in values:
                values["ignore"] = ",".join(values["ignore"])
            return command(reading=ReadingOptions(**values), **given)

        for name in reversed(names):
            click.option(
                f"--{name.replace('_', '-')}",
                type=click.Choice(CHOICES[name], False) if name in CHOICES else str,
                multiple=name == "ignore",
                metavar=_METAVARS.get(name),
                help=OPTIONS[name].metadata["help"],
            )(gathered)
        return gathered

    return decorate


def annotations_of(image: Path, given: tuple[Path, ...], needed: bool = True) -> tuple[Path, ...]:
    """A folder of samples holds its own annotations."""
    from napari_iastaple.io.annotations.samples import find_samples

    if not given and not find_samples(image):
        if not needed:
            return ()
        raise click.UsageError(
            "Missing argument 'ANNOTATIONS...'. Only a sample's folder, with a picture called "
            "`image` and a subfolder of masks, or a folder of such folders, needs none."
        )
    return given or (image,)


def project_from(files: "JobFiles", exclude: Iterable[str], settings: dict[str, Any]) -> "Project":
    """Read the files, leave out the excluded workers, and take the options that are parameters."""
    from napari_iastaple.io.images.sources import shapes_of
    from napari_iastaple.project.plan import check_room
    from napari_iastaple.project.project import Project

    # A mistyped number, or a volume that is too large, is refused before the long reading.
    check_room(Parameters(**settings), shapes_of(files.opened))
    project = Project.from_job(files.job())
    project.set_parameters(**settings)
    project.exclude(*exclude)
    files.check_reference(project.job)
    return project
