"""Who drew what, judged from the names of files and folders."""

import numpy as np
import pytest
import tifffile

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.io.annotations.files import read_crowd
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.model.job import ArrayImage
from tests.io import scenes
from tests.io.scenes import L_MASK, L_SHAPE, reasons


def write(path):
    if path.suffix == ".png":
        scenes.write_png(path, L_MASK)
    elif path.suffix == ".roi":
        path.parent.mkdir(exist_ok=True)
        scenes.roi(L_SHAPE).tofile(path)
    else:
        writers = {".zip": scenes.imagej, ".json": scenes.labelme, ".xml": scenes.cvat}
        writers[path.suffix](path, [L_SHAPE])


def credited(crowd):
    return sorted("@".join(filter(None, (task.worker, task.image))) for task in crowd.tasks)


@pytest.mark.parametrize(
    ("files", "images", "credits"),
    [
        ("ann.png bob.zip", "", "ann bob"),
        ("1.png 2.png", "m_t000.tif m_t001.tif m_t002.tif", "1 2"),
        ("mask.png labels.png", "", "mask labels"),
        ("ann/RoiSet.zip bob/RoiSet.zip", "", "ann bob"),
        ("ann/cells.zip bob/cells.zip", "", "ann bob"),
        ("ann/out/cells.zip bob/out/cells.zip", "", "ann bob"),
        ("ann/0001-0002.roi ann/0003-0004.roi bob/0001-0002.roi", "", "ann bob"),
        ("ann/wing.json bob/wing.json", "", "ann@wing.png bob@wing.png"),
        ("ann/annotations/annotations.xml", "", "ann@wing.png"),
        ("round1/ann.png round1/bob.png round2/cy.png round2/cy2.png", "", "ann bob cy cy2"),
        ("ann/a.png ann/b.png bob/a.png", "a.tif b.tif", "ann@a.tif ann@b.tif bob@a.tif"),
        ("a/masks/ann.png b/masks/ann.png", "a.tif b.tif", "ann@a.tif ann@b.tif"),
        ("1/expert_2.png", "1.tif 2.tif", "expert_2@1.tif"),
        ("ann_a_1.png b-bob.zip", "a.tif a_1.tif b.tif", "ann@a_1.tif bob@b.tif"),
        ("ann/masks/a.png", "a.tif b.tif", "ann@a.tif"),
        (
            "ann/out/a.png ann/out/b.png bob/out/a.png",
            "a.tif b.tif",
            "ann@a.tif ann@b.tif bob@a.tif",
        ),
        ("ann/a_mask.png", "a.tif b.tif", "ann@a.tif"),
    ],
)
def test_workers_and_images_from_paths(tmp_path, files, images, credits):
    for name in files.split():
        write(tmp_path / name)
    crowd = read_crowd(tmp_path, images=[ArrayImage(name, L_MASK) for name in images.split()])
    assert credited(crowd) == sorted(credits.split())


@pytest.mark.parametrize(
    "files",
    [
        "wing/ann.zip wing/bob.zip leg/ann.zip leg/bob.zip leg/cy.zip",
        "wing/ann.zip leg/ann.zip wing/bob.zip",
        "wing/ann/RoiSet.zip wing/bob/RoiSet.zip leg/ann/RoiSet.zip leg/bob/RoiSet.zip",
        "ann/wing.zip ann/leg.zip ann/arm.zip bob/wing.zip bob/leg.zip",
        "ann/wing.png ann/leg.png bob/wing.png bob/leg.png",
        "ann/wing.png ann/leg.png bob/wing.png",
        "ann/wing.png ann/leg.png bob/wing.png cy/leg.png",
        "ann_wing.png ann_leg.png bob_wing.png",
        "ann/wing/cells.zip ann/leg/cells.zip bob/wing/cells.zip bob/leg/cells.zip",
    ],
)
def test_files_for_another_image_stay_off_the_only_one(tmp_path, files):
    for name in files.split():
        write(tmp_path / name)
    wing = ArrayImage("wing.tif", L_MASK)
    crowd = crowd_for_image(read_crowd(tmp_path, images=[wing]), wing, [wing])
    own = [str(tmp_path / name) for name in files.split() if "wing" in name]
    assert [(task.worker, task.source) for task in crowd.tasks] == list(
        zip(["ann", "bob"], own, strict=True)
    )
    assert sum(note.outcome == "dropped" for note in crowd.notes) == len(files.split()) - 2


def test_folders_that_could_be_workers_images_or_rounds_are_refused(tmp_path):
    for name in ("a/ann.zip", "a/bob.zip", "b/ann.zip", "b/bob.zip", "cy.json"):
        write(tmp_path / name)
    with pytest.raises(InputError, match=r"not clear who drew .*ann\.zip.*pattern='\{worker\}'"):
        read_crowd(tmp_path, images=[ArrayImage("wing.png", L_MASK)])
    assert read_crowd(tmp_path, pattern="{worker}").workers == ("ann", "bob", "cy")


@pytest.mark.parametrize(
    ("pattern", "files", "images", "credits"),
    [
        ("{worker}/{image}", "a/x.png a/y.png b/x.png", "", "a@x a@y b@x"),
        ("{image}/{worker}", "a/x.png a/y.png b/x.png", "", "x@a y@a x@b"),
        ("{worker}_{image}", "a_lee_x_1.png b_x.zip", "x_1.tif x.tif", "a_lee@x_1.tif b@x.tif"),
        ("{worker}/*/{image}_gt.png", "a/1/x_gt.png a/1/x_raw.png", "x.tif", "a@x.tif"),
        ("{worker}\\{image}", "mask/Y.json", "x.tif y.tif", "mask@y.tif"),
        ("{worker}/*", "a/1.png a/2.png b/1.png", "", "a b"),
        ("{worker} (*)", "a+(b).png", "", ""),
    ],
)
def test_a_pattern_settles_workers_and_images(tmp_path, pattern, files, images, credits):
    for name in files.split():
        write(tmp_path / name)
    sources = [ArrayImage(name, L_MASK) for name in images.split()]
    crowd = read_crowd(tmp_path, pattern=pattern, images=sources, keep_empty=True)
    assert credited(crowd) == sorted(credits.split())


@pytest.mark.parametrize("pattern", ["{image}", "{worker}/{worker}", "{rater}", "*a*b*c*{worker}"])
def test_a_pattern_that_cannot_work_is_refused(tmp_path, pattern):
    with pytest.raises(InputError, match="The pattern"):
        read_crowd(tmp_path, pattern=pattern)


@pytest.mark.parametrize(
    ("files", "images", "pattern", "credits"),
    [
        ("a/ann.xml a/bob.xml b/bob.xml", "", "{worker}", "ann@wing.png bob@wing.png"),
        ("ann/x.png ann/y.png bob/x.png", "", "{worker}/{image}", "ann@x ann@y bob@x"),
        ("x/ann.png x/bob.png y/ann.png", "", "{image}/{worker}", "ann@x bob@x ann@y"),
        ("ann/1.png ann/2.png bob/1.png", "x.tif", "{worker}/*", "ann bob"),
        ("x/ann.png more/bob.png", "x.tif", "{worker}", "ann bob"),
        ("ann/x.png ann/y.png", "x.tif", "{worker}/{image}", "ann@x.tif ann@y"),
        (
            "ann/0.zip ann/1.zip bob/0.zip",
            "m_t000.tif m_t001.tif",
            "{worker}/{image}",
            "ann@m_t000.tif ann@m_t001.tif bob@m_t000.tif",
        ),
        (
            "x/ann/mask.png x/bob/mask.png y/ann/mask.png",
            "",
            "{image}/{worker}/*",
            "ann@x bob@x ann@y",
        ),
    ],
)
def test_what_the_conventions_leave_open_is_asked(tmp_path, files, images, pattern, credits):
    for name in files.split():
        write(tmp_path / name)
    sources = [ArrayImage(name, L_MASK) for name in images.split()]
    with pytest.raises(OptionError, match="not clear who drew") as asked:
        read_crowd(tmp_path, images=sources)
    crowds = {
        remedy.value: read_crowd(tmp_path, images=sources, pattern=remedy.value)
        for remedy in asked.value.remedies
    }
    assert credited(crowds[pattern]) == sorted(credits.split())


def test_masks_of_several_series_leave_the_images_name_out_of_the_workers(tmp_path):
    for name in ("plate", "plate_ann"):
        with tifffile.TiffWriter(tmp_path / f"{name}.ome.tif") as file:
            for _ in range(2):
                file.write(np.uint8(L_MASK))
    images = open_images(tmp_path / "plate.ome.tif")
    crowd = read_crowd(tmp_path / "plate_ann.ome.tif", images=images)
    assert credited(crowd) == ["ann@plate_s1.ome.tif", "ann@plate_s2.ome.tif"]


def test_rounds_are_further_tasks_of_the_same_workers(tmp_path):
    for number in (1, 2):
        scenes.imagej(tmp_path / f"round{number}" / "ann.zip", [scenes.square(number, 0)])
    crowd = read_crowd(tmp_path)
    assert (crowd.workers, len({task.key for task in crowd.tasks})) == (("ann",), 2)


def test_a_folder_yields_no_image_result_or_stray_file_as_a_worker(tmp_path):
    for name in ("ann.png", "wing.png", "results/mask.png", ".hidden.png"):
        write(tmp_path / name)
    for name in ("notes.txt", "results/run.json", "results/workers.csv"):
        scenes.write_text(tmp_path / name, "words")
    crowd = read_crowd(tmp_path, images=open_images(tmp_path / "wing.png"))
    assert (crowd.workers, len(reasons(crowd))) == (("ann",), 2)


def test_a_reference_beside_the_crowd_table_is_no_worker(tmp_path):
    scenes.crowd_table(tmp_path / "crowd.csv", [L_SHAPE])
    write(tmp_path / "reference.png")
    assert read_crowd(tmp_path).workers == ("ann",)
    assert read_crowd([tmp_path, tmp_path / "reference.png"]).workers == ("ann", "reference")


def test_a_damaged_export_in_a_folder_is_not_passed_over(tmp_path):
    write(tmp_path / "ann.json")
    scenes.write_text(tmp_path / "bob.json", (tmp_path / "ann.json").read_text()[:-9])
    with pytest.raises(InputError, match=r"bob\.json is not valid LabelMe JSON"):
        read_crowd(tmp_path)


def test_a_movie_of_masks_gives_its_blank_frames_too(tmp_path):
    movie = np.uint8([L_MASK & False, L_MASK])
    tifffile.imwrite(tmp_path / "ann.tif", movie, imagej=True, metadata={"axes": "TYX"})
    assert read_crowd(tmp_path).images == ("t000", "t001")


@pytest.mark.parametrize(("name", "message"), [("gone.csv", "does not exist"), ("", "no outlines")])
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_crowd(tmp_path / name)
