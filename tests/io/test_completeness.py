"""A mask is complete unless the user says otherwise, and they are asked where it looks partial."""

import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import napari_iastaple as ia
from napari_iastaple.cli.main import main
from napari_iastaple.errors import OptionError
from napari_iastaple.project.plan import plan_job

ROW, COLUMN = np.indices((60, 120))
DISCS = (np.hypot(ROW % 20 - 10, COLUMN % 20 - 10) < 6) * (1 + ROW // 20 * 6 + COLUMN // 20)
BLANK = 0 * DISCS
THIRDS = [DISCS * (each == COLUMN // 40) for each in range(3)]


def on(planes, depth):
    return np.array([DISCS * (z in planes) for z in range(depth)])


def planned(masks, axes=None, **settings):
    project = ia.Project(np.zeros(masks[0].shape), dict(enumerate(masks)), axes=axes, **settings)
    return plan_job(project.job)


ASKED = {
    "own parts": (THIRDS, None),
    "own objects": ([DISCS * (each == DISCS % 3) for each in range(3)], None),
    "two teams": ([THIRDS[0], THIRDS[0], THIRDS[2], THIRDS[2]], None),
    "own slices": ([on(range(3), 6), on(range(3, 6), 6)], "ZYX"),
    "some slices": ([on([1, 4, 7], 9)] * 2, "ZYX"),
    "own frames": ([on([0, 1], 4), on([2, 3], 4)], "TYX"),
    "the first frame": ([on([0], 5)] * 2, "TYX"),
}
NOT_ASKED = {
    "alone": ([THIRDS[0]], None),
    "a control": ([DISCS, *[BLANK] * 9], None),
    "two who invent on a control": ([THIRDS[0], THIRDS[1], *[BLANK] * 8], None),
    "one missed much": ([DISCS, THIRDS[0]], None),
    "one painted elsewhere": ([THIRDS[0], THIRDS[0], THIRDS[2]], None),
    "two layers": ([on([0, 1, 7, 8], 9)] * 3, "ZYX"),
    "a blank frame": ([on([0, 1], 3)] * 2, "TYX"),
}


@pytest.mark.parametrize("case", ASKED)
def test_masks_that_look_partial_raise_a_question_that_either_answer_settles(case):
    with pytest.raises(OptionError, match=r"complete=False.*complete=True"):
        planned(*ASKED[case])
    for complete in (True, False):
        crowds = planned(*ASKED[case], complete=complete).crowds.values()
        assert {task.is_complete for crowd in crowds for task in crowd.tasks} == {complete}


@pytest.mark.parametrize("case", NOT_ASKED)
def test_other_masks_are_complete(case):
    masks, axes = NOT_ASKED[case]
    for crowd in planned(masks, axes).crowds.values():
        assert [task.is_complete for task in crowd.tasks] == [True] * len(masks)


@pytest.mark.parametrize(("complete", "tasks"), [(None, [1, 1, 1]), (False, [1, 1, 0])])
def test_a_blank_frame_of_a_file_is_an_answer_unless_partial(tmp_path, complete, tasks):
    tifffile.imwrite(tmp_path / "ann.tif", on([0, 1], 3).astype("u1"), photometric="minisblack")
    project = ia.Project(on([], 3), tmp_path / "ann.tif", axes="TYX", complete=complete)
    assert [len(crowd.tasks) for crowd in plan_job(project.job).crowds.values()] == tasks


@pytest.mark.parametrize(("complete", "dice"), [(None, 0.8), (False, 1)])
def test_a_missed_lesion_lowers_the_agreement(complete, dice):
    three, two = on([], 15), on([], 15)
    for top in (0, 5, 10):
        three[top : top + 3] = DISCS == 1
    two[:9] = three[:9]
    found = ia.agreement(three, {"ann": three, "bob": two}, axes="ZYX", complete=complete)
    assert found.pairs.dice.item() == pytest.approx(dice)


def test_the_advice_of_the_command_works_and_the_answer_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", (DISCS > 0).astype("u1") * 100)
    for name, mask in zip("abc", THIRDS, strict=True):
        tifffile.imwrite(f"{name}.tif", mask.astype("u1"))
    command = ["fuse", "image.tif", "a.tif", "b.tif", "c.tif", "--out", "out", "--method", "vote"]
    asked = CliRunner().invoke(main, command)
    assert (asked.exit_code, "add --partial" in asked.output) == (1, True)
    assert CliRunner().invoke(main, [*command, "--partial"]).exit_code == 0
    assert json.loads((tmp_path / "out/run.json").read_text())["parameters"]["complete"] is False
    ia.Project.open("out").save("work.iastaple")
    assert ia.Project.open("work.iastaple").parameters.complete is False
