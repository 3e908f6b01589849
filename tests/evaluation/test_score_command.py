import json

import numpy as np
import tifffile
from PIL import Image

from tests.evaluation.scenes import nine_cells, nuclei, one_merge


def test_json_of_a_merge_inside_and_outside_a_region(iastaple):
    tifffile.imwrite("merged.tif", one_merge())
    Image.fromarray((nine_cells(wall=1) == 0) * np.uint8(255)).save("walls.png")
    Image.fromarray(nine_cells() > 6).save("bottom.png")
    scores = json.loads(iastaple("score merged.tif walls.png --json").stdout)
    assert (scores["under"], scores["over"], scores["target"]) == (1, 0, "cells")
    assert scores["f1"] < 1
    scores = json.loads(iastaple("score merged.tif walls.png --region bottom.png --json").stdout)
    assert (scores["under"], scores["voi"], scores["reference_cells"]) == (0, 0, 3)


def test_distances_follow_the_pixel_size_of_a_file_or_the_option(iastaple):
    tifffile.imwrite("moved.tif", nuclei(3))
    tifffile.imwrite("plain.tif", nuclei())
    size = {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "um"}}
    tifffile.imwrite("sized.tif", nuclei().astype(np.uint16), **size)

    def distances(arguments):
        scores = json.loads(iastaple(f"score moved.tif {arguments} --json").stdout)
        return scores["hausdorff_95"], scores["distance_unit"], scores["surface_dice"] == 1

    assert distances("plain.tif") == (3, "px", False)
    assert distances("plain.tif --tolerance 3") == (3, "px", True)
    assert distances("sized.tif") == (1.5, "µm", False)
    assert distances("sized.tif --pixel-size 0.1x0.02 --tolerance 0.3")[1:] == ("µm", True)
    assert "0.60 µm" in iastaple("score moved.tif sized.tif --pixel-size 0.2").stdout


def test_undefined_is_null_or_a_word(iastaple):
    tifffile.imwrite("empty.tif", np.zeros((9, 9), np.uint8))
    assert json.loads(iastaple("score empty.tif empty.tif --json").stdout)["jaccard"] is None
    assert "undefined" in iastaple("score empty.tif empty.tif").stdout


def test_the_crowd_adds_the_annotated_area_and_the_ranks(iastaple):
    printed = iastaple("score reference.tif reference.tif --crowd crowd.csv").stdout.splitlines()
    assert printed[2].split() == ["whole", "annotated"]
    assert printed[-1].split() == ["Mean", "rank", "difference", "0.00"]


def test_mismatched_shapes_name_both_files(iastaple):
    tifffile.imwrite("small.tif", nine_cells())
    run = iastaple("score small.tif reference.tif")
    assert run.exit_code == 1
    assert "small.tif is 30 × 30" in run.stderr
    assert "reference.tif is 160 × 128" in run.stderr
