"""`iastaple demo`."""

import os
import sys
from pathlib import Path

import click

from napari_iastaple.cli.options import FOLDER


@click.command()
@click.option(
    "--out",
    type=FOLDER,
    help="Write the results and a picture to this folder, and open no window. With no display "
    "they go to iastaple-demo.",
)
@click.option("--overwrite", is_flag=True, help="Replace results that are already in the folder.")
def command(out: Path | None, overwrite: bool) -> None:
    """Fuse a synthetic epithelium and its simulated crowd, live in napari."""
    if out is None and _has_display():
        from napari_iastaple.widgets.demo import run_demo

        run_demo()
        return
    from napari_iastaple.reports.demo import unused_folder, write_demo

    if out is None:
        out = Path("iastaple-demo") if overwrite else unused_folder(Path("iastaple-demo"))
        click.echo("There is no display, so the results go to files.", err=True)
    click.echo(write_demo(out, overwrite=overwrite))


def _has_display() -> bool:
    if os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        return False
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or bool(named)
