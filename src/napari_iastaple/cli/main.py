"""The entry point, which finds subcommands and turns errors into short messages."""

import io
import logging
import os
import re
import signal
import sys
import warnings
from pkgutil import resolve_name
from shlex import quote
from typing import Any

import click

from napari_iastaple import __version__
from napari_iastaple.errors import IastapleError, OptionError, Remedy

COMMANDS = {
    "demo": "fuse:demo_command",
    "fuse": "fuse:fuse_command",
    "agreement": "agreement:agreement_command",
    "apply": "fuse:apply_command",
    "score": "evaluate:score_command",
    "report": "evaluate:report_command",
    "export": "files:export_command",
    "convert": "files:convert_command",
    "tasks": "tasks:tasks_command",
    "simulate": "tasks:simulate_command",
    "experiment": "evaluate:experiment_command",
}
"""Where each subcommand lies in this package. Each loads its libraries only when it runs."""
INTERRUPTED = "Interrupted by Ctrl+C."


def instruction(remedy: Remedy) -> str:
    """How to set an option on the command line, such as "add --axes TYX"."""
    if (remedy.option, remedy.value) == ("complete", False):
        return "add --partial"
    option = f"--{remedy.option.replace('_', '-')}"
    return f"add {option}" if remedy.value is True else f"add {option} {_quoted(str(remedy.value))}"


def _quoted(text: str) -> str:
    """One argument. Double quotes work in every shell, and single ones not in cmd.exe."""
    if re.fullmatch(r"[\w.:/+-]+", text):
        return text
    # Within double quotes a Unix shell still acts on these, and PowerShell on $ and `.
    active = r'["$`]' if os.name == "nt" else r'["$`!\\]'
    return quote(text) if re.search(active, text) else f'"{text}"'


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return resolve_name(f"{__package__}.{COMMANDS[cmd_name]}")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OptionError as error:
            raise click.ClickException(error.worded(instruction)) from error
        except IastapleError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt as error:
            raise click.ClickException(str(error) or INTERRUPTED) from error
        except MemoryError as error:
            raise click.ClickException(
                "There is not enough memory for this. Close other programs, ask your cluster for "
                "more, or use a smaller image."
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Fuse many workers' rough outlines of cells into one segmentation."""


def _terminate(*_: object) -> None:
    """End as tidily as after Ctrl+C."""
    raise KeyboardInterrupt("Stopped from outside (SIGTERM), as by a time limit or a shutdown.")


def console() -> None:
    """`main`, for a process of its own. Only here are settings of the whole process changed."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives redirected output an encoding that lacks most letters.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Our matrices are small, and OpenBLAS's idle threads would spin on the cores that we use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On losing its scheduler the client logs a long traceback, and we have a message for that.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    # The figures' font lacks some scripts. The tables hold such names in full.
    warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
    signal.signal(signal.SIGTERM, _terminate)
    main()
