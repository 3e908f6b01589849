"""A machine's draft, the chosen target and the count's interval, from the inputs to the files."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile

import napari_iastaple as ia
from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.fusion import engine
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.storage.run_record import crowd_hash
from tests.jobs.scenes import (
    QUICK,
    folder_of_images,
    iastaple,
    movie,
    one_image,
    sample,
    save_image,
)


def labels(seed=0):
    return sample(seed).reference.astype(np.uint16)


def drafted(project):
    """For each image, where its draft has cells; None if it has no draft."""
    crowds = plan_job(project.job).crowds.values()
    return [
        paint_outlines(each.drafts[0].outlines, labels().shape) > 0 if each.drafts else None
        for each in crowds
    ]


def test_the_draft_reaches_the_method_and_is_no_worker(monkeypatch):
    problems, prepare = [], engine.prepare

    def spy(*arguments, **options):
        problems.append(prepare(*arguments, **options))
        return problems[-1]

    monkeypatch.setattr(engine, "prepare", spy)
    result = ia.fuse(sample().image, sample().crowd, draft=labels(), progress=False)
    assert len(problems[0].draft) > 0.8 * (len(np.unique(labels())) - 1)
    assert set(result.workers.worker) == set(sample().crowd.workers)


@pytest.mark.parametrize("method", ["iastaple", "staple", "vote"])
def test_other_methods_refuse_a_draft(method):
    with pytest.raises(OptionError, match="method='iastaple-plus'"):
        ia.fuse(sample().image, sample().crowd, draft=labels(), method=method, progress=False)


def test_a_draft_outlasts_another_crowd_and_a_save(tmp_path):
    project = ia.Project(sample().image, sample().crowd)
    plain = crowd_hash(project.crowd)
    project.set_draft(labels())
    assert crowd_hash(project.crowd) != plain
    project.set_crowd(sample(1).crowd)
    project.save(tmp_path / "wing.iastaple")
    opened = ia.Project.open(tmp_path / "wing.iastaple")
    assert np.array_equal(drafted(opened)[0], labels() > 0)
    opened.set_draft(None)
    assert drafted(opened) == [None]


@pytest.mark.parametrize("form", ["stack", "list", "movie"])
def test_each_frame_gets_its_own_draft(tmp_path, form):
    stack = np.stack([labels(seed) for seed in range(3)])
    draft = {"stack": stack, "list": list(stack), "movie": tmp_path / "machine.tif"}[form]
    save_image(tmp_path / "machine.tif", stack, "TYX")
    assert np.array_equal(drafted(ia.Project(*movie(tmp_path), draft=draft)), stack > 0)


def test_a_folder_of_drafts_is_matched_by_name_and_recorded(tmp_path):
    images, crowd = folder_of_images(tmp_path)
    for seed in (0, 2):
        save_image(tmp_path / "machine" / f"wing{seed}.tif", labels(seed))
    out = tmp_path / "out"
    iastaple("fuse", images, crowd, "--draft", tmp_path / "machine", "--out", out, *QUICK)
    first, second, third = drafted(ia.Project.open(out))
    assert np.array_equal([first, third], [labels(0) > 0, labels(2) > 0])
    assert second is None
    save_image(tmp_path / "machine" / "wing2.tif", labels(1))
    with pytest.raises(InputError, match="machine has changed"):
        ia.Project.open(out)


@pytest.mark.parametrize("named", [False, True])
def test_a_draft_among_the_annotations_is_no_worker(tmp_path, named):
    image = save_image(tmp_path / "wing.tif", sample().image)
    files = [save_image(tmp_path / "masks" / f"{name}.tif", labels()) for name in ("a", "b", "ai")]
    project = ia.Project(image, files if named else tmp_path / "masks", draft=files[-1])
    assert project.crowd.workers == ("a", "b")


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        (labels()[1:], "160 × 127 px"),
        (0 * labels(), "empty"),
        (sample().image, "photograph"),
        (sample().crowd, "one segmentation"),
    ],
)
def test_an_unusable_draft_changes_nothing(draft, cause):
    project = ia.Project(sample().image, sample().crowd)
    with pytest.raises(InputError, match=cause):
        project.set_draft(draft)
    assert not project.unsaved


def test_one_plane_is_no_draft_for_a_movie(tmp_path):
    tifffile.imwrite(tmp_path / "machine.tif", labels())
    for draft in (labels(), tmp_path / "machine.tif"):
        with pytest.raises(InputError, match="which of the 3 images"):
            ia.Project(*movie(tmp_path), draft=draft)


def test_the_command_says_and_records_what_it_chose_and_counted(tmp_path):
    out = tmp_path / "out"
    said = iastaple("fuse", *one_image(tmp_path), "--out", out, *QUICK)
    record = json.loads((out / "run.json").read_text())
    assert (record["target_asked"], record["parameters"]["target"]) == ("auto", "cells")
    project = ia.Project.open(out)
    assert "Chose the target cells" in said
    assert f"Found {project.result.count_text}." in said
    assert list(project.result.count_interval) == record["image"]["count_interval"]
    assert (project.parameters.target, project.outdated) == ("auto", False)


def test_the_interval_is_shown_until_the_cells_are_edited():
    project = ia.Project(sample().image, sample().crowd, method="vote")
    project.fuse(progress=False)
    work = project.job.images[0]
    work.result = replace(work.result, count_interval=(3, 1200))
    assert "cells (probably 3 to 1,200) from" in repr(project.result)
    work.cells[work.cells == work.cells.max()] = 0
    assert project.result.count_interval is None


def test_a_setting_changed_before_saving_leaves_the_project_outdated(tmp_path):
    project, file = (
        ia.Project(sample().image, sample().crowd, method="vote"),
        tmp_path / "a.iastaple",
    )
    project.fuse(progress=False)
    project.save(file)
    assert not ia.Project.open(file).outdated
    project.set_parameters(method="staple")
    project.save(file)
    assert ia.Project.open(file).outdated


@pytest.mark.parametrize(
    "call",
    [
        lambda: ia.Project(method=np.zeros(3)),
        lambda: ia.Project("a\0.tif"),
        lambda: ia.Project(sample().image, "a\0.csv"),
        lambda: ia.Project(sample().image, draft="a\0.tif"),
        lambda: ia.Project().save("a\0.iastaple"),
    ],
)
def test_impossible_values_are_input_errors(call):
    with pytest.raises(InputError, match=r"NUL|must be one of"):
        call()
