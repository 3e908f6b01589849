import tifffile
from click.testing import CliRunner
from PIL import Image

from napari_iastaple.cli.main import main
from napari_iastaple.reports.demo import unused_folder


def test_with_no_display_the_demo_writes_results_and_replaces_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    done = CliRunner().invoke(main, ["demo"])
    assert done.exit_code == 0, done.output
    folder = tmp_path / "iastaple-demo"
    assert tifffile.imread(folder / "cells.tif").max() > 100
    with Image.open(folder / "demo.png") as picture:
        assert picture.width > 1000

    refused = CliRunner().invoke(main, ["demo", "--out", str(folder)])
    assert refused.exit_code == 1
    assert "--overwrite" in refused.output
    assert unused_folder(folder).name == "iastaple-demo-2"
