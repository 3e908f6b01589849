"""Install the project as a user would, outside the checkout, and see that it works there.

It is installed twice, each time in a new environment: from a wheel, and from a git URL. Both come
from the last commit, so a file that was never committed shows up as missing. Each fuses `embryo-0`
from IASTAPLE_TEST_DATA, or runs the built-in sample if there is no such folder.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from zipfile import ZipFile

CHECKOUT = Path(__file__).resolve().parents[1]
CASE = Path(os.environ.get("IASTAPLE_TEST_DATA", "no data")).resolve() / "cells" / "embryo-0"
OUTPUTS = ("probability.tif", "mask.tif", "cells.tif", "workers.csv", "cells.csv", "run.json")


def run(*command: str | Path, folder: Path, hidden: tuple[str, ...] = ()) -> str:
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", *hidden)
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check(condition: object, claim: str) -> None:
    print(f"  {'ok    ' if condition else 'FAILED'} {claim}", flush=True)
    if not condition:
        sys.exit(1)


def build_wheel(scratch: Path) -> Path:
    print("Building the wheel", flush=True)
    run("git", "clone", CHECKOUT, "source", folder=scratch)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./source", folder=scratch)
    (wheel,) = scratch.glob("*.whl")
    tracked = set(run("git", "ls-files", folder=scratch / "source" / "src").splitlines())
    with ZipFile(wheel) as archive:
        missing = tracked - set(archive.namelist())
    others = sorted(Path(name).name for name in tracked if not name.endswith(".py"))
    check(not missing, f"it lacks {missing}" if missing else f"it holds {', '.join(others)}")
    return wheel


def try_install(requirement: str, folder: Path) -> None:
    print(f"Installing {requirement}", flush=True)
    venv.create(folder / "env", with_pip=True)
    programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", requirement, folder=folder)

    where = "import napari_iastaple; print(napari_iastaple.__file__)"
    home = Path(run(programs / "python", "-c", where, folder=folder).strip())
    check(home.is_relative_to(folder), "the package is imported from the new environment")
    if CASE.is_dir():
        job = ("fuse", CASE / "image.tif", CASE / "crowd.csv", "--out", "out")
    else:
        job = ("demo", "--out", "out")
    run(programs / "iastaple", *job, folder=folder, hidden=("DISPLAY", "WAYLAND_DISPLAY"))
    check(all((folder / "out" / name).is_file() for name in OUTPUTS), f"iastaple {job[0]} works")
    cells = len((folder / "out" / "cells.csv").read_text(encoding="utf-8").splitlines()) - 1
    check(cells > 100, f"it finds {cells} cells")
    run(programs / "iastaple", "report", "out", "--out", "report.html", folder=folder)
    check((folder / "report.html").is_file(), "iastaple report finds its template")
    listing = run(programs / "napari", "--info", folder=folder)
    check("napari-iastaple" in listing.partition("Plugins")[2], "napari lists the plugin")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        wheel = build_wheel(scratch)
        try_install(f"napari-iastaple[all] @ {wheel.as_uri()}", scratch / "from-wheel")
        # The pip that comes with Python 3.11 refuses a git URL without a host.
        repository = CHECKOUT.as_uri().replace("file://", "git+file://localhost", 1)
        try_install(f"napari-iastaple[all] @ {repository}", scratch / "from-git")


if __name__ == "__main__":
    main()
