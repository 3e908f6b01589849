"""Options that several subcommands share, and the project that they describe."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_iastaple.parameters import SETTINGS, Parameters, Setting

if TYPE_CHECKING:
    from napari_iastaple.project import Project
    from napari_iastaple.storage.job_files import JobFiles

Command = Callable[..., Any]
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def setting_option(name: str, setting: Setting, default: Any) -> Callable[[Command], Command]:
    return click.option(
        f"--{name.replace('_', '-')}",
        type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
        default=default,
        metavar="PX" if name.endswith(("width", "scale")) else None,
        show_default=True,
        help=setting.help,
    )


def parameter_options(*names: str) -> Callable[[Command], Command]:
    """Add an option for each named field of `Parameters`."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = setting_option(name, SETTINGS[name], getattr(Parameters, name))(command)
        return command

    return decorate


def project_from(files: "JobFiles", exclude: Iterable[str], settings: dict[str, Any]) -> "Project":
    """Read the files, leave out the excluded workers, and take the options that are parameters."""
    from napari_iastaple.project import Project

    # A mistyped number is refused before the long reading.
    Parameters(**settings)
    project = Project.from_job(files.job())
    project.set_parameters(**settings)
    project.exclude(*exclude)
    files.check_reference(project.job)
    return project
