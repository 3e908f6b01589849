"""The entry point, which finds subcommands and turns errors into short messages."""

import gc
from importlib import import_module
from typing import Any

import click

from napari_iastaple import __version__
from napari_iastaple.errors import IastapleError

COMMANDS = (
    "demo",
    "fuse",
    "score",
    "report",
    "export",
    "convert",
    "tasks",
    "simulate",
    "experiment",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name == "simulate":
            return import_module("napari_iastaple.cli.tasks").simulate
        return import_module(f"napari_iastaple.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except IastapleError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Fuse many people's rough outlines of cells into one segmentation."""


def console() -> None:
    """`main`, for a process of its own."""
    # Imports and outlines make many small objects and few cycles; searching them costs 0.15 s.
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()
