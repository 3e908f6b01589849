import numpy as np
import pandas as pd
import tifffile
from click.testing import CliRunner

from napari_iastaple import read_crowd
from napari_iastaple.cli.main import main
from napari_iastaple.simulate.tissue import make_tissue


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def test_without_a_reference_it_makes_a_tissue(tmp_path):
    assert simulate("--out", tmp_path, "--passes", 1).exit_code == 0
    rounds, crowd = pd.read_csv(tmp_path / "rounds.csv"), read_crowd(tmp_path / "crowd.csv")
    assert rounds["outlines"].sum() == crowd.polygon_count
    assert crowd.polygon_count > tifffile.imread(tmp_path / "reference.tif").max()
    assert len(pd.read_csv(tmp_path / "tiles.csv")) == rounds["tasks"].sum()
    assert pd.read_csv(tmp_path / "simulated_workers.csv")["cheats"].sum() == 2
    assert "--overwrite" in simulate("--out", tmp_path).stderr


def test_a_skeleton_serves_as_the_reference(tmp_path):
    cells = make_tissue((120, 120), 16).reference
    tifffile.imwrite(tmp_path / "walls.tif", (cells == 0).astype(np.uint8) * 255)
    result = simulate(tmp_path / "walls.tif", "--out", tmp_path, "--passes", 2)
    assert "All 2 passes are done" in result.stdout
    assert read_crowd(tmp_path / "crowd.csv").polygon_count > cells.max()


def test_the_doubt_mode_needs_the_image_and_ends_by_itself(tmp_path):
    tissue = make_tissue((150, 150), 18)
    tifffile.imwrite(tmp_path / "cells.tif", tissue.reference)
    tifffile.imwrite(tmp_path / "wing.tif", tissue.image)
    arguments = tmp_path / "cells.tif", "--out", tmp_path / "out", "--mode", "doubt"
    assert "needs the image" in simulate(*arguments).stderr
    assert not (tmp_path / "out").exists()
    assert "would not help" in simulate(*arguments, "--image", tmp_path / "wing.tif").stdout
    passes = pd.read_csv(tmp_path / "out" / "rounds.csv")["pass"].fillna(0)
    assert passes.is_monotonic_decreasing
    assert list(passes[:2]) == [1, 1]
