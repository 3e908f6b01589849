"""Failed writes, kills and second writers: the old files or the new, whole."""

import errno
import os
import signal
import stat
import struct
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from napari_iastaple.errors import InputError
from napari_iastaple.io.atomic import claiming, drafting, recover, replacing
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage import results as results_module
from tests.jobs import scenes
from tests.jobs.scenes import contents, iastaple, results

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")
OLD = {"record": b"old", "a/cells": b"old", "gone": b"old", "a/notes": b"mine"}
NEW = {"record": b"new", "a/cells": b"new", "b/cells": b"new", "a/notes": b"mine"}
NOTES = {"notes.txt": b"mine", "movie_t001/notes.txt": b"mine"}


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def visible(files):
    return {name: data for name, data in files.items() if "/." not in f"/{name}"}


REPLACE_AND_DIE = """
import os, sys
from pathlib import Path
from napari_iastaple.io.atomic import drafting

left = int(sys.argv[2])

def die(event, _):
    global left
    if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") and (left := left - 1) == 0:
        os._exit(9)

import filelock
sys.addaudithook(die)
with drafting(Path(sys.argv[1]), replaces=["gone"], last="record") as draft:
    for name in ("record", "a/cells", "b/cells"):
        (draft / name).parent.mkdir(exist_ok=True)
        (draft / name).write_text("new")
"""


@pytest.mark.parametrize("before", [OLD, {}], ids=["over results", "new folder"])
def test_a_death_at_any_step_leaves_the_old_files_or_the_new(tmp_path, before):
    after = NEW if before else {name: data for name, data in NEW.items() if data == b"new"}
    outcomes = []
    for step in count(1):
        folder = fill(tmp_path / str(step) / "out", before)
        if not subprocess.call([sys.executable, "-c", REPLACE_AND_DIE, folder, str(step)]):
            break
        seen = visible(contents(folder))
        assert not {b"old", b"new"} <= set(seen.values())
        assert "record" not in seen or seen in (before, after)
        recover(folder)
        outcomes.append(visible(contents(folder)))
        with drafting(folder):
            pass
        assert contents(folder) == outcomes[-1]
        assert not list(folder.parent.glob(".partial*"))
    assert all(outcome in (before, after) for outcome in outcomes)
    assert (outcomes[0], outcomes[-1]) == (before, after)


@pytest.mark.parametrize("step", range(1, 8))
@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_move_that_fails_brings_the_old_files_back(tmp_path, monkeypatch, step, error):
    """As when Excel holds one of the files open on Windows."""
    steps, replace = count(1), Path.replace

    def failing(source, target):
        if next(steps) == step:
            raise error
        return replace(source, target)

    fill(tmp_path, OLD)
    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(error), drafting(tmp_path, replaces=["gone"]) as draft:
        fill(draft, {"record": b"new", "a/cells": b"new", "b/cells": b"new"})
    assert contents(tmp_path) == OLD


def test_a_list_of_moves_cannot_reach_outside_its_folder(tmp_path):
    fill(tmp_path, {"mine": b"mine", "out/.iastaple-moves.json": b'[["taken", "../mine"]]'})
    with pytest.raises(InputError, match="cannot be used"):
        recover(tmp_path / "out")
    assert (tmp_path / "mine").exists()


def test_the_next_save_clears_the_draft_of_a_killed_one(tmp_path):
    script = (
        "import os, sys; from napari_iastaple.io.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.write_text('half'); os._exit(9)"
    )
    subprocess.call([sys.executable, "-c", script, tmp_path / "file"])
    assert b"half" in contents(tmp_path).values()
    with replacing(tmp_path / "file") as draft:
        draft.write_text("whole")
    assert contents(tmp_path) == {"file": b"whole"}


def test_a_draft_does_not_replace_what_arrived_meanwhile(tmp_path):
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(InputError), drafting(folder, overwrite=False) as draft:  # noqa: PT012
            fill(draft, {"cells": b"second"})
            fill(folder, {"cells": b"first"})
        assert (folder / "cells").read_bytes() == b"first"


@pytest.fixture
def job(tmp_path):
    return ("fuse", *scenes.movie(tmp_path), "--threads", "1", "--out", tmp_path / "out")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    iastaple("fuse", *scenes.movie(folder), "--method", "staple", "--out", folder / "out")
    return results(fill(folder / "out", NOTES))


@pytest.fixture
def overwriting(job, undisturbed, tmp_path):
    """A command that replaces a movie's results, the files before, and those it should give."""
    iastaple(*job, "--method", "vote")
    fill(tmp_path / "out", NOTES)
    command = (*job, "--method", "staple", "--overwrite")
    return command, contents(tmp_path / "out"), undisturbed


HALTING_COMMAND = """
import sys, time
from napari_iastaple.cli.main import console

event_at, name = sys.argv.pop(1), sys.argv.pop(1)

def halt(event, arguments):
    global event_at
    if event == event_at and str(arguments[0]).endswith(name):
        event_at = None
        print("halted", flush=True)
        time.sleep(120)

sys.addaudithook(halt)
console()
"""
WRITING = "open", ".partial-movie_t001/run.json"
MOVING = "os.rename", ".iastaple-unfinished/movie_t001/cells.tif"


@contextmanager
def halted(moment, *arguments):
    """The command in a process of its own, which stands still at that moment."""
    with subprocess.Popen(
        [sys.executable, "-c", HALTING_COMMAND, *moment, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job would inherit a Ctrl+C that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert "halted\n" in process.stdout
            yield process
        finally:
            process.kill()


@posix
@pytest.mark.parametrize(
    ("moment", "sent", "cause"),
    [
        (WRITING, "SIGINT", "Ctrl+C"),
        (MOVING, "SIGTERM", "SIGTERM"),
        (WRITING, "SIGKILL", ""),
        (MOVING, "SIGKILL", ""),
    ],
)
def test_a_stopped_overwrite_keeps_the_earlier_movie(overwriting, tmp_path, moment, sent, cause):
    command, before, after = overwriting
    with halted(moment, *command) as process:
        process.send_signal(getattr(signal, sent))
        printed = process.stdout.read()
    assert cause in printed
    assert "Traceback" not in printed
    if (moment, sent) == (MOVING, "SIGKILL"):
        assert Project.open(tmp_path / "out").parameters.method == "vote"
    assert visible(contents(tmp_path / "out")) == before
    assert "Resumed" not in iastaple(*command)
    assert results(tmp_path / "out") == after
    assert not list((tmp_path / "out").rglob(".*"))
    assert Project.open(tmp_path / "out").parameters.method == "staple"


@pytest.mark.parametrize("write", range(1, 5))
def test_a_full_disk_keeps_the_earlier_movie(overwriting, tmp_path, monkeypatch, write):
    command, before, after = overwriting
    writes, write_record = count(1), results_module.write_record

    def fill_up(*arguments):
        if next(writes) == write:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_record(*arguments)

    monkeypatch.setattr(results_module, "write_record", fill_up)
    printed = iastaple(*command, fails=True)
    assert f"{tmp_path / 'out'}: No space left" in printed
    assert visible(contents(tmp_path / "out")) == before
    iastaple(*command)
    assert results(tmp_path / "out") == after


@posix
def test_a_write_that_the_system_cuts_short_names_the_cause(tmp_path):
    script = """
import resource, sys, numpy
from napari_iastaple.io.atomic import replacing
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
with replacing(sys.argv[1]) as draft:
    numpy.zeros(10**5).tofile(draft)
"""
    command = [sys.executable, "-c", script, tmp_path / "cells.tif"]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "The disk is full" in said.splitlines()[-1]
    assert "cells.tif" in said.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_an_image_that_now_fails_does_not_cost_its_earlier_result(tmp_path):
    images, crowd = scenes.folder_of_images(tmp_path)
    job = ("fuse", images, crowd, "--out", tmp_path / "out", "--method")
    iastaple(*job, "vote")
    before = contents(tmp_path / "out")
    (images / "wing2.tif").write_bytes(b"II")
    printed = iastaple(*job, "staple", "--overwrite", fails=True)
    assert "wing2.tif" in printed
    assert "were kept" in printed
    assert visible(contents(tmp_path / "out")) == before


@posix
def test_a_second_run_into_a_new_folder_is_told(job, tmp_path):
    command = (*job, "--method", "vote")
    with halted(WRITING, *command):
        before = contents(tmp_path / "out")
        for more in ((), ("--overwrite",)):
            assert "Another run is writing" in iastaple(*command, *more, fails=True)
        assert contents(tmp_path / "out") == before
    assert "Resumed: 1" in iastaple(*command)
    assert not list((tmp_path / "out").rglob(".*"))


TAKING_TURNS = """
import sys
from pathlib import Path
from napari_iastaple.io.atomic import replacing

path = Path(sys.argv[1])
for _ in range(100):
    with replacing(path) as draft:
        draft.write_text(str(int(path.read_text()) + 1))
"""


def test_writers_of_one_file_take_turns(tmp_path):
    (tmp_path / "count").write_text("0")
    command = [sys.executable, "-c", TAKING_TURNS, tmp_path / "count"]
    assert [each.wait() for each in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]
    assert contents(tmp_path) == {"count": b"300"}


def test_an_experiment_keeps_its_runs_until_the_new_ones_are_complete(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    truth = scenes.save_image(tmp_path / "true.tif", scenes.sample().reference.astype("u2"))
    out = tmp_path / "out"
    job = ("experiment", *scenes.one_image(tmp_path), "--reference", truth, "--out", out)
    job += ("--fraction", "1", "--draws", "1", "--overwrite", "--method")
    iastaple(*job, "vote")
    before = contents(out)
    with monkeypatch.context() as patch:
        patch.setattr("napari_iastaple.reports.experiment_figure.draw_figure", interrupt)
        assert "Ctrl+C" in iastaple(*job, "staple", fails=True)
    assert visible(contents(out)) == before
    iastaple(*job, "staple")
    assert contents(out).keys() == before.keys()
    assert "vote" not in (out / "runs.csv").read_text()


def test_saving_over_a_project_that_changed_on_disk_is_refused(tmp_path):
    path = tmp_path / "wing.iastaple"
    first = Project(*scenes.one_image(tmp_path))
    first.save(path)
    second = Project.open(path)
    os.utime(path, (0, 0))
    for project, worker in zip((first, second), first.crowd.workers, strict=False):
        project.exclude(worker)
    first.save(path)
    with pytest.raises(InputError, match=r"changed on disk.*another name.*overwrite=True"):
        second.save(path)
    assert second.unsaved
    second.save(tmp_path / "other.iastaple")
    assert Project.open(path).exclusions == first.exclusions
    second.save(path, overwrite=True)
    assert Project.open(path).exclusions == second.exclusions
    with pytest.raises(InputError, match="changed on disk"):
        first.save(path)


def test_a_folder_that_was_claimed_in_vain_is_removed(tmp_path):
    with claiming(tmp_path / "new" / "deep"):
        pass
    assert not list(tmp_path.iterdir())


def permissions(path):
    status = path.stat()
    lists = {name: os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name}
    return stat.S_IMODE(status.st_mode), status.st_gid, lists


@pytest.mark.skipif(sys.platform != "linux", reason="sets a Linux access list")
@pytest.mark.parametrize("sharing", ["umask", "access list"])
def test_all_files_inherit_the_permissions_of_their_folder(job, tmp_path, request, sharing):
    shared = tmp_path / "shared"
    shared.mkdir()
    os.chown(shared, -1, 4321 if os.getuid() == 0 else max(os.getgroups(), default=-1))
    shared.chmod(0o2770)
    umask = os.umask(0o007 if sharing == "umask" else 0o077)
    request.addfinalizer(lambda: os.umask(umask))
    if sharing == "access list":
        # The owner, the user 1234, the group, the mask and others, each with its rights.
        entries = (1, 7, -1), (2, 7, 1234), (4, 5, -1), (16, 7, -1), (32, 0, -1)
        packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        try:
            os.setxattr(shared, "system.posix_acl_default", packed)
        except OSError:
            pytest.skip("this file system has no access lists")
    fill(shared, {"plain/file": b""})

    iastaple(*job, "--out", shared / "out", "--method", "vote")
    iastaple(*job, "--out", shared / "out", "--method", "staple", "--overwrite")
    iastaple("export", shared / "out", "--out", shared / "exports", "--format", "labels")
    iastaple("report", shared / "out", "--out", shared / "report.html")
    Project.open(shared / "out").save(shared / "movie.iastaple")
    for path in shared.rglob("*"):
        plain = shared / ("plain" if path.is_dir() else "plain/file")
        assert permissions(path) == permissions(plain), path
