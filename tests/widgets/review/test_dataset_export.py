"""COCO and YOLO in the dock."""

import json


def test_both_data_sets_hold_every_cell(page, guide, dialogs, settle, tmp_path):
    form = guide.open("Results").summary.export
    assert not form.training_cells.isEnabled()
    for key, box in form.boxes.items():
        box.setChecked(key in ("coco", "yolo"))
    assert form.training_cells.isEnabled()
    dialogs.paths = [tmp_path]
    guide.run_bar.main.click()
    settle()
    (labels,) = tmp_path.glob("yolo/labels/train/*.txt")
    coco = json.loads((tmp_path / "coco/annotations.json").read_text())
    assert len(coco["annotations"]) == len(labels.read_text().splitlines()) == 11
