"""What a file says about its shapes: who drew them, what they are, and which belong together."""

import json

import numpy as np
import pytest
import roifile
import tifffile

import napari_iastaple as ia
from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.conversion import convert
from napari_iastaple.io.annotations.files import read_crowd
from napari_iastaple.io.annotations.nesting import settled
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.job import ArrayImage
from tests.io import scenes
from tests.io.scenes import enclosed, square

SIZE = (40, 60)
IMAGES = [ArrayImage("wing.png", np.zeros(SIZE))]


# Each writer takes shapes as (ring, label, object's id, author).
def labelme(folder, shapes):
    listed = [{"points": r, "label": n, "group_id": i, "annotator": a} for r, n, i, a in shapes]
    return scenes.write_json(folder / "all.json", {"shapes": listed, "imagePath": "wing.png"})


def cvat(folder, shapes):
    body = "".join(
        f'<polygon label="{name}" group_id="{group or 0}" '
        f'points="{";".join(f"{x},{y}" for x, y in ring)}">'
        f'<attribute name="annotator">{author}</attribute></polygon>'
        for ring, name, group, author in shapes
    )
    text = f'<annotations><image name="wing.png">{body}</image></annotations>'
    return scenes.write_text(folder / "all.xml", text)


def grouped(shapes):
    objects = {}
    for index, (ring, name, group, author) in enumerate(shapes):
        objects.setdefault((name, author, group or -index - 1), []).append(ring)
    return [(rings, name, author) for (name, author, _), rings in objects.items()]


def coco(folder, shapes):
    annotations = [
        {"image_id": 1, "category_id": n, "annotator": a, "segmentation": np.reshape(r, (-1, 8))}
        for r, n, a in grouped(shapes)
    ]
    data = {"images": [{"id": 1, "file_name": "wing.png"}], "annotations": annotations}
    return scenes.write_text(folder / "all.json", json.dumps(data, default=np.ndarray.tolist))


def qupath(folder, shapes):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "MultiPolygon", "coordinates": [[ring] for ring in rings]},
            "properties": {
                "classification": {"names": name.split(": ")},
                "metadata": {"Annotator": author},
            },
        }
        for rings, name, author in grouped(shapes)
    ]
    return scenes.write_json(folder / "all.geojson", features)


def via_csv(folder, shapes):
    rows = [["filename", "region_shape_attributes", "region_attributes"]]
    for ring, name, group, author in shapes:
        x, y = zip(*ring, strict=True)
        shape = {"name": "polygon", "all_points_x": x, "all_points_y": y}
        stated = {"annotator": author, "object_id": group, "type": name}
        rows.append(["wing.png", json.dumps(shape), json.dumps(stated)])
    return scenes.write_rows(folder / "all.csv", rows)


def table(folder, shapes):
    rows = [["worker", "task", "polygon", "x", "y", "label", "object"]]
    for number, (ring, name, group, author) in enumerate(shapes, 1):
        rows += [[author or "ann", 1, number, x, y, name, group] for x, y in ring]
    return scenes.write_rows(folder / "all.csv", rows)


def studio(folder, shapes):
    regions = [scenes.region(ring, SIZE) for ring, *_ in shapes]
    for index, (region, (_, name, group, _)) in enumerate(zip(regions, shapes, strict=True)):
        region["id"] = f"group{group}" if group else f"own{index}"
        region["value"]["polygonlabels"] = [name]
    return scenes.write_json(folder / "all.json", [scenes.studio_task({"result": regions})])


WRITERS = [labelme, cvat, coco, qupath, via_csv, table, studio]
each_format = pytest.mark.parametrize("write", WRITERS)


def areas(task):
    return sorted(int(enclosed([each], SIZE).sum()) for each in task.outlines)


def named(*names):
    return [(square(6 * (i % 9), 6 * (i // 9)), name, None, "") for i, name in enumerate(names)]


def classes(crowd):
    return [each.class_name for task in crowd.tasks for each in task.outlines]


@pytest.mark.parametrize("write", WRITERS[:5])
def test_each_shape_is_its_stated_authors(tmp_path, write):
    shapes = [(square(1, 1, 4 + i), "cell", None, who) for i, who in enumerate(["cy", "al", "cy"])]
    crowd = read_crowd(write(tmp_path, shapes))
    assert {task.worker: areas(task) for task in crowd.tasks} == {"cy": [16, 36], "al": [25]}
    assert set(classes(crowd)) == {"cell"}
    assert {n.reason for n in crowd.notes if "named" in n.reason} == {
        "workers are named in the file"
    }


@pytest.mark.parametrize(
    ("assignees", "pattern", "workers"),
    [("xy", None, "xy"), ("xx", None, "ab"), ("xy", "{worker}", "ab")],
)
def test_an_assignee_counts_unless_shared_or_overruled(tmp_path, assignees, pattern, workers):
    for name, assignee in zip("ab", assignees, strict=True):
        meta = f"<meta><job><assignee><username>{assignee}</username></assignee></job></meta>"
        image = '<image name="wing.png"><polygon points="1,1;9,1;9,9"/></image>'
        scenes.write_text(tmp_path / f"{name}.xml", f"<annotations>{meta}{image}</annotations>")
    assert read_crowd(tmp_path, pattern=pattern).workers == tuple(workers)


@each_format
def test_parts_are_one_object_and_stay_so_in_a_table(tmp_path, write):
    parts = [(square(1, 1), "cell", 7, ""), (square(10, 1, 3), "cell", 7, "")]
    for others, expected in (([], [25]), ([(square(20, 20), "cell", None, "")], [16, 25])):
        path = write(tmp_path, parts + others)
        convert([path], tmp_path / "out.csv")
        for (task,) in (read_crowd(path).tasks, read_crowd(tmp_path / "out.csv").tasks):
            assert areas(task) == expected
            assert not task.painted
            assert all(o.runs is None or o.runs.shape[1] == 3 for o in task.outlines)


def test_parts_stay_one_object_in_a_saved_project(tmp_path):
    parts = [(square(1, 1), "cell", 7, ""), (square(10, 1, 3), "cell", 7, "")]
    tifffile.imwrite(tmp_path / "wing.tif", np.zeros(SIZE, np.uint8))
    ia.Project(tmp_path / "wing.tif", qupath(tmp_path, parts)).save(tmp_path / "a.iastaple")
    assert areas(ia.Project.open(tmp_path / "a.iastaple").crowd.tasks[0]) == [25]


def test_a_box_in_an_objects_group_is_no_part_of_it(tmp_path):
    shapes = [(square(0, 0, 9), "cell", 1, ""), (scenes.L_SHAPE, "cell", 1, "")]
    assert areas(read_crowd(labelme(tmp_path, shapes)).tasks[0]) == [scenes.L_MASK.sum()]


@each_format
@pytest.mark.parametrize("label", [None, "cell"])
def test_background_is_a_hole_and_ignore_is_not_annotated(tmp_path, write, label):
    shapes = [
        (square(0, 0, 39), "Background", None, ""),
        (square(1, 1, 10), "cell", None, ""),
        (square(3, 3), "_background_", None, ""),
        (square(40, 5, 6), "Ignore*", None, ""),
    ]
    (task,) = read_crowd(write(tmp_path, shapes), label=label).tasks
    assert areas(task) == [100 - 16]
    unseen = enclosed([Outline(runs=task.ignored)], SIZE)
    assert unseen.sum() == unseen[5:11, 40:46].sum() == 36


@pytest.mark.parametrize(
    ("background", "z_order", "left"),
    [
        (square(3, 3), -1, [100]),
        (square(3, 3), 1, [84]),
        (square(0, 0, 20), -1, [100]),
        (square(0, 0, 20), 1, []),
    ],
)
def test_cvats_background_cuts_only_what_lies_below_it(tmp_path, background, z_order, left):
    cells = [(ring, "cell", None, "") for ring in (square(1, 1, 10), square(30, 1, 20))]
    path = cvat(tmp_path, [(background, "background", None, ""), *cells])
    path.write_text(path.read_text().replace("<polygon", f'<polygon z_order="{z_order}"', 1))
    assert areas(read_crowd(path).tasks[0]) == [*left, 400]


@each_format
def test_numbered_names_are_objects_unless_used_again_and_again(tmp_path, write):
    path = write(tmp_path, named("cell-1", "cell-2", "cell-3", "cell-4", "cell-2"))
    for crowd in (read_crowd(path), read_crowd(path, label="cell")):
        assert classes(crowd) == ["cell"] * 4
        assert areas(crowd.tasks[0]) == [16, 16, 16, 32]
    for names in (["CD4", "CD8"], ["grade-1", "grade-2", "grade-3"] * 3):
        assert classes(read_crowd(write(tmp_path, named(*names)))) == names


def test_a_derived_class_is_one_class(tmp_path):
    names = ["Tumor: Positive", "Tumor: Negative", "Stroma"]
    path = qupath(tmp_path, named(*names))
    assert classes(read_crowd(path)) == names
    assert classes(read_crowd(path, label="Tumor")) == ["Tumor"] * 2


def test_a_half_bent_bezier_is_a_curve(tmp_path):
    points = [(10, 10), (20, 4), (30, 10), (30, 20), (30, 30), (20, 36), (10, 30), (10, 20)]
    mark = {"tool": 0, "closed": True, "points": [{"x": x, "y": y} for x, y in points]}
    header = ["user_name", "annotations", "subject_data", "metadata"]
    row = ["ann", json.dumps([{"task": "T0", "value": [mark]}]), "{}", "{}"]
    (task,) = read_crowd(scenes.write_rows(tmp_path / "a.csv", [header, row])).tasks
    x, y = task.outlines[0].points.T
    # A parabola encloses two thirds of the triangle of its control.
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(400 + 80, abs=1)


def test_cellposes_rois_run_through_pixel_centres(tmp_path):
    up, down = range(5, 19), range(19, 5, -1)
    ring = [(5, i) for i in up] + [(i, 19) for i in up]
    ring += [(19, i) for i in down] + [(i, 5) for i in down]
    roifile.roiwrite(tmp_path / "wing_rois.zip", [roifile.ImagejRoi.frompoints(np.array(ring))])
    mask = enclosed(read_crowd(tmp_path / "wing_rois.zip").tasks[0].outlines, SIZE)
    assert mask.sum() == mask[5:20, 5:20].sum() == 225


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "names: [a, nucleus]"),
        ("data.yaml", "names:\n  1: nucleus"),
        ("classes.txt", "a\nnucleus\n"),
    ],
)
def test_yolo_polygons_are_shares_of_the_image(tmp_path, name, text):
    scenes.write_text(tmp_path / "ann" / name, text)
    scenes.write_text(tmp_path / "ann/labels/train/wing.txt", "1 0.1 0.1 0.5 0.1 0.5 1\n")
    scenes.write_text(tmp_path / "bob/labels/train/wing.txt", "")
    crowd = read_crowd(tmp_path, images=IMAGES)
    assert (crowd.workers, classes(crowd)) == (("ann", "bob"), ["nucleus"])
    assert scenes.rings(crowd) == [[(6, 4), (30, 4), (30, 40)]]
    assert crowd.tasks[1].is_complete
    with pytest.raises(InputError, match="size of an image that is not known"):
        read_crowd(tmp_path / "ann")
    scenes.write_png(tmp_path / "ann/images/train/wing.png", np.zeros(SIZE, np.uint8))
    assert scenes.rings(read_crowd(tmp_path / "ann/labels")) == scenes.rings(crowd)


def test_aperios_regions(tmp_path):
    def layer(name, *regions):
        body = "".join(
            f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>'
            + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
            + "</Vertices></Region>"
            for kind, negative, points in regions
        )
        return f'<Annotation Name="{name}"><Regions>{body}</Regions></Annotation>'

    cells = layer("cell", (1, 0, square(1, 1, 10)), (0, 1, square(3, 3)), (4, 0, [(0, 0), (9, 9)]))
    others = layer("gland", (0, 0, square(2, 2, 8)), (2, 0, [(20, 10), (50, 30)]))
    path = scenes.write_text(tmp_path / "ann.xml", f"<Annotations>{cells}{others}</Annotations>")
    crowd = read_crowd(path)
    assert classes(crowd) == ["cell", "gland", "gland"]
    assert areas(crowd.tasks[0]) == [64, 84, pytest.approx(np.pi * 150, rel=0.02)]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.txt", "0 0.5 0.5 0.2 0.2\n", "boxes for detection"),
        ("a.json", '{"project": {"vid_list": ["1"]}, "metadata": {}}', "VIA 3"),
        ("a.csv", "# Exported using VGG Image Annotator (VIA)\n", "VIA 3"),
    ],
)
def test_a_refusal_gives_the_true_reason(tmp_path, name, text, reason):
    with pytest.raises(InputError, match=reason):
        read_crowd(scenes.write_text(tmp_path / name, text), images=IMAGES)


def test_an_aperio_layer_named_background_cuts_the_others(tmp_path):
    def region(points, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'

    layers = {
        "Background": region(square(3, 3, 6)) + region(square(5, 5, 2), negative=1),
        "cell": region(square(1, 1, 10)),
    }
    text = "".join(
        f'<Annotation Name="{name}"><Regions>{regions}</Regions></Annotation>'
        for name, regions in layers.items()
    )
    crowd = read_crowd(scenes.write_text(tmp_path / "a.xml", f"<Annotations>{text}</Annotations>"))
    assert areas(crowd.tasks[0]) == [100 - 36 + 4]


def test_a_few_numbered_names_stay_classes_and_more_on_request(tmp_path):
    grades = ["grade 1", "grade 2", "grade 3"]
    assert classes(read_crowd(qupath(tmp_path, named(*grades)))) == grades
    grades += ["grade 4", "grade 2"]
    assert classes(read_crowd(qupath(tmp_path, named(*grades)), mask_kind="classes")) == grades


def test_accents_are_the_same_however_they_are_stored(tmp_path):
    for number, name in enumerate(["Zo\u00eb", "Zoe\u0308"]):
        shape = {"label": name, "points": square(number, 0)}
        scenes.labelme_file(tmp_path / str(number) / f"{name}.json", [shape], f"{name}_1.png")
    crowd = read_crowd(tmp_path, pattern="{worker}", label="Zoe\u0308")
    assert (crowd.workers, crowd.images) == (("Zo\u00eb",), ("Zo\u00eb_1.png",))
    assert [task.outlines[0].class_name for task in crowd.tasks] == ["Zo\u00eb"] * 2


def test_yolo_lines_with_a_confidence_are_a_draft(tmp_path):
    path = scenes.write_text(tmp_path / "labels/wing.txt", "0 0.1 0.1 0.5 0.1 0.5 1 0.93\n")
    crowd = read_crowd(path, images=IMAGES)
    assert (crowd.tasks, scenes.rings(crowd.draft)) == ((), [[(6, 4), (30, 4), (30, 40)]])
    assert any("confidence" in reason for reason in scenes.reasons(crowd, "kept"))


def titled_rois(folder, shapes):
    rois = [roifile.ImagejRoi.frompoints(np.array(r, float), name=n) for r, n, *_ in shapes]
    roifile.roiwrite(folder / "all.zip", rois, name=[f"{i}.roi" for i in range(len(rois))])
    return folder / "all.zip"


def titled_features(folder, shapes):
    features = [
        {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"name": name}}
        for ring, name, *_ in shapes
    ]
    return scenes.write_json(folder / "all.geojson", features)


def via_with_remarks(folder, shapes):
    regions = [
        {
            "shape_attributes": {"name": "circle", "cx": ring[0][0] + 3, "cy": 9, "r": 2},
            "region_attributes": {"quality": "good", "cell_type": name},
        }
        for ring, name, *_ in shapes
    ]
    return scenes.write_json(folder / "all.json", [{"filename": "wing.png", "regions": regions}])


def studio_choices(folder, shapes, key="choices"):
    results = []
    for index, (ring, name, *_) in enumerate(shapes):
        region = scenes.region(ring, SIZE) | {"id": f"r{index}"}
        value = {"points": region["value"]["points"]}
        chosen = {key: [name] if key == "choices" else [[name]]}
        results += [region | {"value": value}, region | {"value": value | chosen}]
    return scenes.write_json(folder / "all.json", [scenes.studio_task({"result": results})])


def studio_taxonomy(folder, shapes):
    return studio_choices(folder, shapes, "taxonomy")


@pytest.mark.parametrize(
    "write", [titled_rois, titled_features, via_with_remarks, studio_choices, studio_taxonomy]
)
def test_a_class_is_read_wherever_the_tool_lets_it_be_typed(tmp_path, write):
    path = write(tmp_path, named("live", "dead", "live"))
    assert classes(read_crowd(path)) == ["live", "dead", "live"]
    assert classes(read_crowd(path, label="dead")) == ["dead"]


@pytest.mark.parametrize("write", [titled_rois, titled_features])
@pytest.mark.parametrize("titles", [("big", "small", "odd"), ("0002-0002", "0002-0002", "odd")])
def test_titles_that_nobody_repeated_are_no_classes(tmp_path, write, titles):
    assert classes(read_crowd(write(tmp_path, named(*titles)))) == ["", "", ""]


@pytest.mark.parametrize(
    ("name", "is_class"),
    [
        ("adipose tissue", True),
        ("Necrotic area", True),
        ("Region*", False),
        ("region of interest 2", False),
    ],
)
@pytest.mark.parametrize("write", [labelme, titled_rois])
def test_only_a_whole_name_makes_a_region(tmp_path, write, name, is_class):
    around = [[0, 0], [50, 1], [48, 30], [20, 35], [0, 30]]
    cells = [(square(x, 10), "cell", None, "") for x in (5, 15, 25)]
    path = write(tmp_path, [(around, name, None, ""), *cells])
    (task,) = read_crowd(path).tasks
    assert len(settled(task, SIZE, []).outlines) == 3 + is_class


def test_a_roi_may_be_the_only_one_with_a_title_and_name_the_region(tmp_path):
    around = [[0, 0], [50, 1], [48, 30], [20, 35], [0, 30]]
    cells = [(square(x, 10), f"0012-{x:04}", None, "") for x in (5, 15, 25)]
    (task,) = read_crowd(titled_rois(tmp_path, [(around, "tissue", None, ""), *cells])).tasks
    assert areas(settled(task, SIZE, [])) == areas(task)[:3]


def test_a_table_that_has_an_object_0_in_parts_is_asked_about(tmp_path):
    def numbered(*numbers):
        return table(tmp_path, [(square(9 * i, 1, 4), "", n, "") for i, n in enumerate(numbers)])

    with pytest.raises(InputError, match="several polygons have the object 0"):
        read_crowd(numbered(0, 0, 1, 1))
    assert areas(read_crowd(numbered(2, 2, 1, 1)).tasks[0]) == [32, 32]
    assert areas(read_crowd(numbered("", "", 1, 1)).tasks[0]) == [16, 16, 32]


@pytest.mark.parametrize("style", [{}, {"fmt": "%.4f"}, {"fmt": "%g", "delimiter": "\t"}])
def test_yolo_numbers_may_be_written_in_any_style(tmp_path, style):
    np.savetxt(tmp_path / "wing.txt", [[1, 0, 0, 0.5, 0, 0.5, 0.5, 0, 0.5]], **style)
    scenes.write_text(tmp_path / "classes.txt", "live\ndead\n")
    tifffile.imwrite(tmp_path / "wing.tif", np.zeros(SIZE, np.uint8))
    crowd = read_crowd(tmp_path / "wing.txt")
    assert (classes(crowd), areas(crowd.tasks[0])) == (["dead"], [600])
