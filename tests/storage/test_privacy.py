"""What is passed to colleagues holds no absolute path, and a report no email address."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_iastaple.errors import InputError
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage.input_paths import describe_path
from napari_iastaple.project.storage.privacy import public_names, without_folders
from napari_iastaple.reports.report import write_report
from tests.jobs import scenes
from tests.jobs.scenes import contents, iastaple, sample


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/home/ann/My Data/wing.tif is blank.", "wing.tif is blank."),
        (r"Drawn on C:\Users\Ann Lee\wing.tif.", "Drawn on wing.tif."),
        (r"(\\server\lab\wing.tif)", "(wing.tif)"),
        ("'file:///data/a.tif' and /data/b/c.tif", "'a.tif' and c.tif"),
        ("/data/a.tif has 3 px/um", "a.tif has 3 px/um"),
        *((same, same) for same in ("ann/wing.png", "1 / 2 and/or 3/4", "https://a.org/b/c")),
    ],
)
def test_absolute_paths_are_cut_to_their_names(text, left):
    assert without_folders(text) == left


@given(st.sets(st.sampled_from(["a", "a (2)", "a@x.org", "a@y.org", "b@x.org", "/x/a", "A@x.org"])))
def test_two_people_never_share_a_public_name(workers):
    names = public_names(workers)
    assert len(set(names.values())) == len(workers)
    assert not any("@" in name for name in names.values())


def test_a_way_through_the_root_is_not_recorded(tmp_path):
    assert describe_path(Path(tmp_path.anchor, "far", "ann", "wing.tif"), tmp_path) == "wing.tif"
    assert describe_path(tmp_path / "wing.tif", tmp_path / "out") == "../wing.tif"


def test_results_and_reports_name_no_folder_of_this_computer(tmp_path):
    inputs, out = tmp_path / "in, here", tmp_path / "in, here" / "out"
    inputs.mkdir()
    images, crowd = scenes.folder_of_images(inputs)
    (images / "wing2.tif").write_bytes(b"II")
    assert "wing2" in iastaple("fuse", images, crowd, "--out", out, "--method=vote", fails=True)
    iastaple("report", out, "--out", out / "report.html")
    for name, data in contents(out).items():
        assert tmp_path.name.encode() not in data, name
        assert b"here/" not in data, name
    assert str(Path("images", "wing2.tif")) in (out / "images.csv").read_text()


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: tmp_path / "state")
    inputs = scenes.one_image(tmp_path / "inputs")
    iastaple("fuse", *inputs, "--out", tmp_path / "out", "--method", "vote")
    (tmp_path / "far" / "away").mkdir(parents=True)
    return (tmp_path / "out").rename(tmp_path / "far" / "away" / "out")


def test_results_that_moved_alone_still_find_their_inputs(out):
    (out.parent / "wing.tif").write_text("another file of that name")
    assert Project.open(out).result.cells.any()


def test_a_colleague_is_told_where_to_put_the_inputs(out, tmp_path, monkeypatch):
    moved = (tmp_path / "inputs").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"wing\.tif, which is gone\. Put it beside"):
        Project.open(out)
    shutil.move(moved / "wing.tif", out.parent)
    monkeypatch.chdir(moved)
    assert Project.open(out).result.cells.any()


def test_the_absolute_paths_of_a_released_record_are_followed(out, tmp_path):
    moved = (tmp_path / "inputs").rename(tmp_path / "elsewhere")
    record = json.loads((out / "run.json").read_text())
    for entry in record["inputs"]:
        entry |= {"relative_path": entry["path"], "path": str(moved / Path(entry["path"]).name)}
    (out / "run.json").write_text(json.dumps(record))
    assert Project.open(out).result.cells.any()


def test_a_report_tells_people_apart_without_their_addresses(tmp_path):
    emails = ["ann@one.org", "ann@two.org", "bo@one.org", "cy@one.org", "di@one.org", "ed@one.org"]
    names = dict(zip(sample().crowd.workers, emails, strict=True))
    tasks = (
        replace(task, worker=names[task.worker], name=f"{task.name} by {names[task.worker]}")
        for task in sample().crowd.tasks
    )
    project = Project(sample().image, Crowd(tuple(tasks)), method="vote", exclude="ed@one.org")
    result = project.fuse(progress=False)
    message = f"{tmp_path / 'crowd.csv'} has little by ann@two.org."
    project.work.result = replace(result, messages=(message,))
    write_report(project.job, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "one.org" not in page
    assert "two.org" not in page
    assert ">crowd.csv has little by ann (2).<" in page
    assert all(f"<bdi>{name}</bdi>" in page for name in ("ann", "ann (2)", "bo", "ed"))
