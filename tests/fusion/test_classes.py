from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy.ndimage import label

from napari_iastaple import Project, fuse
from napari_iastaple.cli.main import main
from napari_iastaple.errors import OptionError
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.project.live_ranking import RankingCache
from napari_iastaple.project.scoring import ranked_workers
from tests.fusion.class_scenes import class_image, class_mask, class_scene

HABITS = [(0.5, 0.02), (1, 0.05), (1.5, 0.1), (2, 0.3), (2.5, 0.4)]
CENTRES = [(x, y) for y in range(25, 200, 50) for x in range(25, 250, 50)]
SHAPE = 200, 250


def painted(kind="axons", shape=(128, 128), habits=HABITS, seed=0, contrast=4):
    rng = np.random.default_rng(seed)
    truth = class_scene(kind, shape, rng)
    masks = [class_mask(truth, rng, *each) for each in habits]
    return class_image(truth, rng, contrast), masks, truth


def classes_of(image, masks, **options):
    return fuse(image, masks, **{"target": "classes", "progress": False, **options})


def disc(centre, radius, name, rng):
    turn = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring = radius * np.c_[np.cos(turn), np.sin(turn)] + centre + rng.normal(0, 0.3, 2)
    return Outline(ring, class_name=name)


def drawn(outlines_by_worker):
    tasks = tuple(Task(name, "1", tuple(each)) for name, each in outlines_by_worker.items())
    image = sum(paint_outlines([each], SHAPE) > 0 for each in tasks[0].outlines)
    return 60.0 * image + np.random.default_rng(0).normal(0, 5, SHAPE), Crowd(tasks)


def labelled(names_by_worker):
    rng = np.random.default_rng(0)
    return drawn(
        {
            worker: [disc(at, 12, name, rng) for at, name in zip(CENTRES, names, strict=True)]
            for worker, names in names_by_worker.items()
        }
    )


def nested(centres=CENTRES, offsets=((0, 0),)):
    rng = np.random.default_rng(0)

    def work():
        cells = [disc(at, 21, "cell", rng) for at in centres]
        return cells + [disc(np.add(at, by), 5, "nucleus", rng) for at in centres for by in offsets]

    return drawn({worker: work() for worker in "abc"})


def rows_at(result, centres=CENTRES):
    return result.cell_table.set_index("cell").loc[[result.cells[y, x] for x, y in centres]]


@pytest.mark.parametrize("method", ["vote", "staple", "iastaple", "iastaple-plus"])
def test_objects_get_their_class_however_it_is_spelled(method):
    truth = ["T cell", "tumour"] * 10
    image, crowd = labelled(
        {"a": truth, "b": truth, "c": ["tcell ", "Tumour"] * 9 + ["tumour"] * 2}
    )
    result = fuse(image, crowd, method=method, target="objects", progress=False)
    rows = rows_at(result)
    assert result.class_names == ("T cell", "tumour")
    assert rows["class"].tolist() == truth
    assert rows.class_votes.tolist()[-2:] == ["T cell: 2; tumour: 1", "tumour: 3"]
    assert rows.class_probability.iloc[-2] < rows.class_probability.iloc[0]
    assert [result.classes[y, x] for x, y in CENTRES] == [1, 2] * 10


def test_workers_who_always_say_the_same_are_outweighed():
    truth = ["a", "b"] * 10
    image, crowd = labelled({"1": truth, "2": truth} | dict.fromkeys("345", ["a"] * 20))
    result = fuse(image, crowd, method="vote", target="objects", progress=False)
    assert rows_at(result)["class"].tolist() == truth
    share = result.class_confusion.set_index(["worker", "class", "called"]).share
    assert share["3", "b", "a"] > 0.95 > 0.05 > share["1", "b", "a"]


def test_a_class_has_one_value_on_all_images():
    image, both = labelled({"a": ["x", "y"] * 10})
    crowds = {"image_0": both, "image_1": labelled({"a": ["y"] * 20})[1]}
    project = Project([image, image], crowds, method="vote")
    project.fuse(progress=False)
    assert np.unique(project.results["image_1"].classes).tolist() == [0, 2]


def test_a_corrected_class_lasts_through_fusing_and_saving(tmp_path):
    project = Project(*labelled(dict.fromkeys("ab", ["x", "y"] * 10)), method="vote")
    project.fuse(progress=False)
    project.editor().set_class(project.result.cells[25, 25], "y")
    project.fuse(progress=False)
    project.save(tmp_path / "p.iastaple")
    result = Project.open(tmp_path / "p.iastaple").fuse(progress=False)
    assert rows_at(result)["class"].tolist()[:3] == ["y", "y", "x"]
    assert result.classes[25, 25] == 2


@pytest.mark.parametrize("method", ["staple", "iastaple-plus"])
def test_each_nucleus_knows_its_cell(method):
    image, crowd = nested()
    # One worker outlined only cells, and says nothing against the nuclei.
    cells_only = replace(crowd.tasks[0], worker="d", outlines=crowd.tasks[0].outlines[:20])
    result = fuse(image, Crowd((*crowd.tasks, cells_only)), method=method, progress=False)
    nuclei = result.inner["nucleus"]
    assert len(result.cell_table) == len(nuclei.cell_table) == 20
    assert nuclei.parameters.target == "objects"
    assert nuclei.coverage.max() == 3
    assert rows_at(nuclei).parent.tolist() == rows_at(result).index.tolist()
    assert result.cell_table.area.min() > 10 * nuclei.cell_table.area.max()


def test_a_lone_cell_round_three_nuclei_is_no_region():
    image, crowd = nested([(100, 100)], [(-11, 5), (11, 5), (0, -10)])
    result = fuse(image, crowd, method="vote", progress=False)
    assert len(result.cell_table) == 1
    assert result.inner["nucleus"].cell_table.parent.tolist() == [1, 1, 1]


def test_folders_and_projects_keep_inner_classes(tmp_path):
    image, crowd = nested()
    tifffile.imwrite(tmp_path / "image.tif", image.astype(np.float32))
    write_crowd(crowd, tmp_path / "crowd.csv")
    out = tmp_path / "out"
    command = ["fuse", *(str(tmp_path / name) for name in ("image.tif", "crowd.csv"))]
    command += ["--out", str(out), "--method", "vote"]
    CliRunner().invoke(main, command, catch_exceptions=False)
    assert tifffile.imread(out / "cells_nucleus.tif").max() == 20
    assert set(pd.read_csv(out / "cells.csv")["class"]) == {"cell"}
    Project.open(out).save(tmp_path / "p.iastaple")
    result = Project.open(tmp_path / "p.iastaple").result
    assert rows_at(result.inner["nucleus"]).parent.tolist() == rows_at(result).index.tolist()
    assert np.array_equal(result.classes > 0, result.cells > 0)

    CliRunner().invoke(main, [*command, "--label", "cell", "--overwrite"], catch_exceptions=False)
    assert not [*out.glob("*nucleus*"), *out.glob("class*")]


@pytest.mark.parametrize("kind", ["axons", "nuclei", "regions"])
def test_staple_agrees_with_simpleitk(kind):
    sitk = pytest.importorskip("SimpleITK")
    image, masks, _ = painted(kind)
    theirs = sitk.MultiLabelSTAPLE([sitk.GetImageFromArray(each) for each in masks], 255)
    theirs = sitk.GetArrayFromImage(theirs)
    ours = classes_of(image, masks, method="staple").classes
    assert np.mean((ours == theirs)[theirs != 255]) >= 0.999


def test_vote_is_the_plurality_of_those_who_saw_the_pixel():
    image, masks, _ = painted("regions")
    masks = np.array(masks, float)
    masks[:2, :60] = masks[:, -5:] = np.nan
    tally = np.array([(masks == kind).sum(axis=0) for kind in range(4)])
    result = classes_of(image, masks, method="vote")
    assert np.array_equal(result.classes, tally.argmax(axis=0))
    assert np.array_equal(result.coverage, tally.sum(axis=0))
    assert np.array_equal(np.isnan(result.probability), result.coverage == 0)


@pytest.mark.parametrize("kind", ["axons", "nuclei", "regions"])
@pytest.mark.parametrize(("contrast", "share"), [(4, 0.8), (0, 1.0)])
def test_the_image_helps_and_noise_does_no_harm(kind, contrast, share):
    image, masks, truth = painted(kind, contrast=contrast)
    staple, default = (
        np.mean(classes_of(image, masks, method=method).classes != truth)
        for method in ("staple", "iastaple-plus")
    )
    assert default < share * staple


def test_an_image_that_is_out_of_register_does_no_harm():
    image, masks, truth = painted("nuclei", habits=[(1.2, 0.05)] * 3)
    staple = classes_of(image, masks, method="staple").classes
    default = classes_of(np.roll(image, 3, axis=1), masks).classes
    assert np.mean(default != truth) < 1.02 * np.mean(staple != truth)


def test_a_job_of_class_masks_may_have_blank_and_unannotated_images():
    image, masks, truth = painted(habits=HABITS[:2])
    crowd = {name: [mask, 0 * truth, None] for name, mask in zip("ab", masks, strict=True)}
    project = Project([image] * 3, crowd, target="classes")
    project.fuse(progress=False)
    _, blank, unseen = project.results.values()
    assert blank.cell_table.empty
    assert np.isnan(unseen.probability).all()
    assert "Nobody annotated" in unseen.messages[0]


def test_the_image_fills_what_nobody_saw():
    image, masks, truth = painted("regions", habits=HABITS[:2])
    masks = np.array(masks, float)
    masks[:, :, 100:] = np.nan
    assert np.mean((classes_of(image, masks).classes == truth)[:, 100:]) > 0.85


def test_workers_are_ranked_by_their_classes_live_and_after_a_correction():
    image, _, truth = painted("nuclei")
    masks = {"good": truth, "also": truth, "swaps": np.array([0, 2, 1, 3])[truth]}
    project, live = Project(image, masks, target="classes"), []
    result = project.fuse(lambda step: step.workers and live.append(step.workers()))
    expected = pytest.approx([1, 1, np.mean(masks["swaps"] == truth)])
    assert live[-1].accuracy.tolist() == result.workers.accuracy.tolist() == expected
    cell = result.cell_table.query("`class` == '3'").iloc[0]
    project.editor().set_class(cell.cell, "1")
    best = RankingCache().rank(project.snapshot(), {}).workers.accuracy.max()
    assert best == pytest.approx(1 - cell.area / truth.size)
    again = project.fuse(progress=False)
    assert set(again.classes[again.cells == cell.cell]) == {1}


@pytest.mark.parametrize("values", [(0, 127, 255), (1, 2, 3), (0, 3, 1000), (0, 1, 255)])
def test_the_class_image_holds_the_masks_own_values(values):
    image, _, truth = painted()
    mask = np.array(values)[truth]
    assert np.array_equal(classes_of(image, [mask, mask]).classes, mask)


def test_colours_are_classes_even_if_a_worker_lacks_one(tmp_path):
    image, _, truth = painted()
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)
    for name, mask in {"a": truth, "b": truth, "c": truth * (truth == 1)}.items():
        Image.fromarray(colours[mask]).save(tmp_path / f"{name}.png")
    result = fuse(image, tmp_path, progress=False)
    assert result.class_values == {"#0000ff": 1, "#ff0000": 2}
    assert np.array_equal(result.classes, np.array([0, 2, 1])[truth])


def test_volumes_have_classes():
    image, masks, truth = painted("nuclei", (40, 70, 70), HABITS[:3])
    result = classes_of(image, masks, axes="ZYX")
    assert np.mean(result.classes != truth) < np.mean(masks[0] != truth)
    large = result.cell_table.query("volume > 500")
    centres = tuple(large[list("zyx")].to_numpy(int).T)
    assert len(large) == 4
    assert large["class"].astype(int).tolist() == truth[centres].tolist()


def test_auto_tells_classes_from_numbered_objects():
    image, masks, truth = painted("nuclei", habits=HABITS[:3])
    result = classes_of(image, masks, target="auto", method="vote")
    assert result.parameters.target == "classes"
    assert "taken as classes" in result.messages[0]
    ids, rng = label(truth)[0], np.random.default_rng(0)
    reused = [np.append(0, rng.integers(1, 4, ids.max()))[ids] for _ in range(3)]
    with pytest.raises(OptionError, match="mask_kind='binary'"):
        classes_of(image, reused, target="auto", method="vote")
    for others, kind in ([ids] * 3, "auto"), (reused, "binary"), (masks, "labels"):
        result = classes_of(image, others, target="auto", method="vote", mask_kind=kind)
        assert (result.parameters.target, result.class_names) == ("objects", ())


def test_a_reference_of_numbered_objects_is_not_taken_for_classes():
    image, _, truth = painted("nuclei")
    project = Project(image, [truth, truth], target="classes", method="vote")
    project.set_reference(label(truth)[0])
    project.fuse(progress=False)
    assert ranked_workers(project.job).true_accuracy.tolist() == [1, 1]


def test_what_has_no_classes_is_refused():
    with pytest.raises(OptionError, match="has no classes"):
        classes_of(*labelled({"a": [""] * 20}))
    with pytest.raises(OptionError, match="knows no classes"):
        classes_of(*painted()[:2], method="iastaple")
