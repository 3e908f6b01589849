"""Times every feature through the command line, Python and the dock, beside a peer if there is one.

    IASTAPLE_TEST_DATA=... xvfb-run -a -s "-screen 0 1600x1000x24" python -m benchmarks.speed

Name some parts to run only those. A time is the median of three runs with the kernels compiled, or
of one if that takes long. A command is timed as a whole process, and a peer by its filter alone.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.metrics import variation_of_information

import napari_iastaple as ia
from benchmarks.cases import DATA, load
from benchmarks.process import iastaple
from napari_iastaple.fusion.checks import memory_needed
from napari_iastaple.geometry.labels import fill_walls
from napari_iastaple.geometry.votes import MEMBRANE, cast_votes
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters

METHODS = "staple", "iastaple", "iastaple-plus"
INPUTS = "cells/embryo-0", "objects/nuclei", "cells/mosaic"
MOSAIC = DATA / "cells" / "mosaic"
_LONG = 5.0

fuse = partial(ia.fuse, progress=False)


def seconds(work: Callable[[], object]) -> float:
    """The first call is not counted if it is followed by others, since it loads kernels."""
    times: list[float] = []
    while len(times) < 4 and (not times or times[0] < _LONG):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return float(np.median(times[1:] or times))


def command(*arguments: object, out: Path | None = None) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a command, which writes to a new `out`."""
    runs: list[tuple[float, float]] = []
    while len(runs) < 3 and (not runs or runs[0][0] < _LONG):
        if out is not None:
            shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        runs.append(iastaple(*arguments, *(("--out", out) if out else ())))
    times, peaks = zip(*runs, strict=True)
    return float(np.median(times)), max(peaks)


def say(job: str, ours: float, peer: float | None = None, peak: float | None = None) -> None:
    versus = "" if peer is None else f"  peer {peer:.3f} s, {peer / ours:.2f} times ours"
    print(f"{job:48}{ours:8.3f} s{versus}{f'  {peak:.2f} GB' if peak else ''}", flush=True)


def files(case: Path) -> tuple[Path, Path]:
    return case / "image.tif", case / "crowd.csv"


def simpleitk(masks: list[Array]) -> float:
    images = [sitk.GetImageFromArray((each > 0).view(np.uint8)) for each in masks]
    return seconds(lambda: sitk.STAPLE(images, 1))


def start(scratch: Path) -> None:
    say("--help", command("--help")[0])
    job = "fuse", *files(DATA / INPUTS[0])
    cache = str(scratch / "cache")
    say("The first fusion", iastaple(*job, "--out", scratch / "first", NUMBA_CACHE_DIR=cache)[0])
    imports = [sys.executable, "-c", "import numba, pandas, scipy, tifffile"]
    floor = seconds(lambda: subprocess.run(imports, check=True))
    say("embryo-0, beside the imports alone", command(*job, out=scratch / "out")[0], floor)


def commands(scratch: Path) -> None:
    for name in INPUTS:
        case, results = DATA / name, scratch / "results"
        image, crowd = files(case)
        jobs = {
            "fuse": (("fuse", image, crowd), results),
            "apply": (("apply", results, image), scratch / "applied"),
            "agreement": (("agreement", image, crowd), scratch / "agreement"),
            "score": (("score", results / "cells.tif", case / "reference.tif"), None),
            "export": (("export", results), scratch / "exports"),
            "report": (("report", results), scratch / "report.html"),
            "convert": (("convert", crowd), scratch / "crowd.csv"),
            "tasks start": (("tasks", "start", image), scratch / "tasks"),
        }
        if name.startswith("objects"):
            del jobs["tasks start"]  # It is for packed cells.
        for job, (arguments, out) in jobs.items():
            ours, peak = command(*arguments, out=out)
            say(f"iastaple {job}, {case.name}", ours, peak=peak)


def experiment(scratch: Path) -> None:
    case = DATA / "cells" / "epicure-0"
    arguments = *files(case), "--reference", case / "reference.tif"
    say("iastaple experiment, epicure-0", command("experiment", *arguments, out=scratch / "out")[0])


def python(scratch: Path) -> None:
    for name in INPUTS:
        _python(DATA / name, scratch)


def _python(case: Path, scratch: Path) -> None:
    image, truth = (tifffile.imread(case / f"{each}.tif") for each in ("image", "reference"))
    table, file = case / "crowd.csv", scratch / f"{case.name}.iastaple"
    read = seconds(lambda: ia.read_crowd(table))
    say(f"read_crowd, {case.name}, beside pandas", read, seconds(lambda: pd.read_csv(table)))
    crowd = ia.read_crowd(table)
    say(f"fuse, {case.name}", seconds(lambda: fuse(image, crowd)))
    project = ia.Project(image, crowd)
    cells = project.fuse(progress=False).cells
    ids = iter(project.result.cell_table.cell[::7])

    def correct() -> None:
        project.editor().delete(next(ids))
        project.fuse(progress=False)

    voi = seconds(lambda: variation_of_information(truth, cells))
    say(f"score, {case.name}, beside VoI alone", seconds(lambda: ia.score(cells, truth)), voi)
    for job, work in {
        "correct and fuse again": correct,
        "measurements": project.measurements,
        "agreement": project.agreement,
        "save": lambda: project.save(file),
        "open": lambda: ia.Project.open(file),
    }.items():
        say(f"{job}, {case.name}", seconds(work))


def masks(_scratch: Path) -> None:
    for case in sorted((DATA / "experts").glob("*/")):
        image = np.array(Image.open(case / "image.png"))
        drawn = [np.array(Image.open(file).convert("L")) for file in (case / "masks").iterdir()]
        peer = simpleitk(drawn)
        for method in "staple", "iastaple-plus":
            ours = seconds(partial(fuse, image, drawn, method=method))
            say(f"Five masks, {case.name}, {method}", ours, peer)
    case, random = load("mosaic"), np.random.default_rng(0)
    truth = fill_walls(tifffile.imread(MOSAIC / "reference.tif").astype(np.int32))

    def warped() -> Array:
        slips = random.normal(0, 1, (2, *np.floor_divide(truth.shape, 16)))
        slips = ndimage.zoom(slips, np.divide((2, *truth.shape), slips.shape), order=1)
        return ndimage.map_coordinates(truth, np.indices(truth.shape) + slips, None, 0, "nearest")

    labels, crowd = [warped() for _ in range(5)], case.crowd()
    fuse(case.image[:256, :256], [each[:256, :256] for each in labels])
    ours = seconds(lambda: fuse(case.image, labels))
    say(
        "Five label images of mosaic, beside polygons",
        ours,
        seconds(lambda: fuse(case.image, crowd)),
    )


def methods(scratch: Path) -> None:
    """SimpleITK gets one full-size mask for each worker, with 3 px outlines as foreground."""
    case = load("mosaic")
    votes = cast_votes(case.crowd(), case.image.shape, "cells", 3)
    own = (np.flatnonzero(votes.task_worker == worker) for worker in range(len(votes.workers)))
    peer = simpleitk([votes.dense(each) == MEMBRANE for each in own])
    for method in METHODS:
        ours, peak = command("fuse", *files(MOSAIC), "--method", method, out=scratch / "out")
        say(f"mosaic, {method}", ours, peer, peak)


def tenfold(scratch: Path) -> None:
    """Ten copies of the mosaic, five across and two down, drawn by the same workers."""
    image, table = load("mosaic").image, pd.read_csv(MOSAIC / "crowd.csv")
    tifffile.imwrite(scratch / "image.tif", np.tile(image, (2, 5)))
    copies = (
        table.assign(
            task=table.task.astype(str) + f"-{copy}",
            x=(table.x + copy % 5 * image.shape[1]).round(2),
            y=(table.y + copy // 5 * image.shape[0]).round(2),
        )
        for copy in range(10)
    )
    pd.concat(copies).to_csv(scratch / "crowd.csv", index=False)
    for method in METHODS:
        once, (ours, peak) = (
            command("fuse", *files(each), "--method", method, out=scratch / "out")
            for each in (MOSAIC, scratch)
        )
        say(f"Ten mosaics, {method}, beside ten times one", ours, 10 * once[0], peak)


def balls(depth: int = 128) -> tuple[Array, Array, list[Array]]:
    """An image of balls, their true labels, and each person's, who slips and misses one in 20."""
    random, shape = np.random.default_rng(0), (depth, 512, 512)
    side = np.array([16, 32, 32])
    corners = np.argwhere(np.ones(shape // side)) * side
    radii = random.uniform(7, 12, len(corners))
    z, y, x = np.ogrid[-8:8, -16:16, -16:16]

    def labels(slip: float, missed: float) -> Array:
        volume = np.zeros(shape, np.uint16)
        for label, (corner, radius) in enumerate(zip(corners, radii, strict=True), 1):
            if random.random() >= missed:
                dz, dy, dx, larger = random.normal(0, slip, 4)
                square = (1.7 * (z - dz / 2)) ** 2 + (y - dy) ** 2 + (x - dx) ** 2
                box = volume[tuple(map(slice, corner, corner + side))]
                box[square < (radius + larger / 2) ** 2] = label
        return volume

    truth = labels(0, 0)
    image = random.integers(0, 60, shape, np.uint8) + (truth > 0) * np.uint8(80)
    return image, truth, [labels(1, 0.05) for _ in range(5)]


def volume(scratch: Path) -> None:
    image, _, people = balls()
    names = [scratch / f"{name}.tif" for name in ("image", *"abcde")]
    for name, array in zip(names, [image, *people], strict=True):
        tifffile.imwrite(name, array)
    ours, peak = command("fuse", *names, "--axes", "ZYX", out=scratch / "out")
    peer = simpleitk(people)
    say("Five label volumes, whole process", ours, peer, peak)
    fuse(image[:16], [each[:16] for each in people], axes="ZYX")
    say("Five label volumes, from arrays", seconds(lambda: fuse(image, people, axes="ZYX")), peer)


def slide(scratch: Path) -> None:
    """Three boxes of the mosaic on a slide whose other tiles are empty, beside the three alone."""
    side, size, tile = 512, 30_720, 256
    image, table = load("mosaic").image, pd.read_csv(MOSAIC / "crowd.csv")
    polygons = table.groupby(["worker", "task", "polygon"])[["x", "y"]]
    low, high = polygons.transform("min"), polygons.transform("max")
    (scratch / "alone").mkdir()
    # tifffile cannot leave out the first tile.
    tiles, alone, placed = {(0, 0): np.zeros((tile, tile), image.dtype)}, [], []
    for at, (x, y) in enumerate([(1024, 2048), (15_360, 9216), (28_160, 27_648)]):
        pixels, corner = image[:side, at * side : (at + 1) * side], np.array([at * side, 0])
        own = table[((low >= corner) & (high <= corner + side)).all(axis=1)]
        own = own.assign(x=own.x - corner[0], task=own.task.astype(str) + f"-{at}")
        tifffile.imwrite(scratch / "alone" / f"box{at}.tif", pixels)
        alone.append(own.assign(image=f"box{at}.tif"))
        placed.append(own.assign(x=own.x + x, y=own.y + y))
        for top, left in product(range(0, side, tile), repeat=2):
            tiles[y + top, x + left] = pixels[top : top + tile, left : left + tile]
    pd.concat(alone).to_csv(scratch / "alone.csv", index=False)
    pd.concat(placed).to_csv(scratch / "crowd.csv", index=False)
    tifffile.imwrite(
        scratch / "image.tif",
        map(tiles.get, product(range(0, size, tile), repeat=2)),
        shape=(size, size),
        dtype=image.dtype,
        tile=(tile, tile),
        compression="zlib",
    )
    apart, _ = command("fuse", scratch / "alone", scratch / "alone.csv", out=scratch / "out")
    ours, peak = command("fuse", *files(scratch), out=scratch / "out")
    say("Three regions of a slide, beside the three alone", ours, apart, peak)


def _memory_jobs() -> Iterator[tuple[str, Array, Path | list[Array], dict[str, object]]]:
    """A name, the image, a crowd's file or some masks, and the options of `iastaple fuse`."""
    image, crowd = load("mosaic").image, MOSAIC / "crowd.csv"
    cells = fill_walls(tifffile.imread(MOSAIC / "reference.tif").astype(np.int32))
    labels = [np.roll(cells, shift, (0, 1)) for shift in np.ndindex(2, 2)]
    for method in "vote", *METHODS:
        yield "mosaic", image, crowd, {"method": method}
        yield "mosaic", image, crowd, {"method": method, "target": "objects"}
    for method in "staple", "iastaple-plus":
        yield "Four label images", image, labels, {"method": method}
        classes = [(each % 4).astype(np.uint8) for each in labels]
        yield "Four class masks", image, classes, {"method": method, "target": "classes"}
    yield "mosaic in eight channels", np.dstack([np.float32(image)] * 8), crowd, {"axes": "YXC"}
    yield "A draft alone", image, [], {"draft": MOSAIC / "reference.tif"}
    yield "mosaic with a draft", image, crowd, {"draft": MOSAIC / "reference.tif"}
    image, _, people = balls(32)
    for method in "staple", "iastaple-plus":
        yield "Five label volumes", image, people, {"method": method, "axes": "ZYX"}
    flat = [
        np.block([list(row) for row in each.reshape(4, 8, 512, 512)]) for each in (image, *people)
    ]
    for method in METHODS:
        yield "Five masks of objects", flat[0], flat[1:], {"method": method}
    slips = np.random.default_rng(0).integers(-3, 4, (300, 2))
    many = [
        np.roll(people[index % 5][6 + index % 4, :256, :256], slip, (0, 1))
        for index, slip in enumerate(slips)
    ]
    yield "300 masks", image[8, :256, :256], many, {}


def memory(scratch: Path) -> None:
    """Fails if a fusion takes more memory than it was estimated to."""
    too_low = []
    for name, image, drawn, options in _memory_jobs():
        tifffile.imwrite(scratch / "image.tif", image, photometric="minisblack")
        sources = [drawn] if isinstance(drawn, Path) else []
        for index, mask in enumerate([] if isinstance(drawn, Path) else drawn):
            sources.append(scratch / f"worker{index}.tif")
            tifffile.imwrite(sources[-1], mask)
        flags = [word for option, value in options.items() for word in (f"--{option}", value)]
        shutil.rmtree(scratch / "out", ignore_errors=True)
        flags += ["--out", scratch / "out"]
        _, peak = iastaple("fuse", scratch / "image.tif", *sources, *flags)
        shape = image.shape[: 3 if options.get("axes") == "ZYX" else 2]
        axes = "ZYX" if len(shape) > 2 else None
        tasks = ia.read_crowd(sources, axes=axes).tasks if sources else ()
        drafts = ia.read_crowd(options["draft"]).tasks if "draft" in options else ()
        crowd = Crowd(tasks, drafts=drafts)
        chosen = {key: options[key] for key in ("method", "target") if key in options}
        settings = Parameters(**chosen)
        estimate = memory_needed(shape, crowd, settings, image.nbytes // prod(shape)) / 1e9
        job = ", ".join([name, *map(str, chosen.values())])
        print(f"{job:48}{peak:6.2f} GB, estimated {estimate:.2f}", flush=True)
        too_low += [job] * (estimate < peak)
    if too_low:
        sys.exit(f"The estimate is too low for: {'; '.join(too_low)}")


def dock(_scratch: Path) -> None:
    """In a process of its own, so that it pays for its imports as a user's napari does."""
    subprocess.run([sys.executable, "-m", "benchmarks.docks"], check=True)


def main() -> None:
    every = (
        start,
        commands,
        python,
        masks,
        methods,
        tenfold,
        volume,
        slide,
        memory,
        experiment,
        dock,
    )
    parts = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
