"""A project's tracks, the links that users mend, and the export of both."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner
from traccuracy.loaders import load_ctc_data

import napari_iastaple as ia
from napari_iastaple.cli.files import export_command
from napari_iastaple.errors import InputError
from napari_iastaple.tracking import cache

OPTIONS = {"method": "vote", "target": "objects", "mask_kind": "labels", "threads": 1}


def masks():
    """The first square touches the edge in frame 1 only, and the second divides in frame 2."""
    movie = np.zeros((4, 60, 90), np.uint8)
    for frame, top in zip(movie, (2, 0, 2, 3), strict=True):
        frame[top : top + 14, 8:22] = 1
        frame[20:36, 36:56] = 2
        frame[40:54, 8:22] = 3
        frame[40:54, 66:80] = 4
    movie[2:, 20:36, 46:56] = 5
    return movie


def fused(**movies):
    frames = {f"{n}_t{t:03}": f for n, movie in movies.items() for t, f in enumerate(movie)}
    crowds = {name: {"ann": frame, "bob": frame} for name, frame in frames.items()}
    project = ia.Project({name: 40 * frame for name, frame in frames.items()}, crowds, **OPTIONS)
    project.fuse(progress=False)
    return project


@pytest.fixture
def project():
    return fused(wing=masks())


def cell(project, frame, square):
    return int(project.job.images[frame].cells[masks()[frame] == square].max())


def track(project, frame, square):
    rows = project.tracks().set_index(["frame", "cell"])
    return rows["track"][frame, cell(project, frame, square)]


def spans(folder):
    return np.loadtxt(folder / "res_track.txt", int).tolist()


def test_tracks_are_unique_in_a_job_and_stills_have_none(tmp_path):
    project = fused(wing=masks(), leg=masks()[:2], still=masks()[:1])
    table = project.frozen().tracks()
    assert table.groupby(table.image.str[:3]).track.nunique().to_dict() == {"win": 6, "leg": 4}
    assert table.track.nunique() == 10
    project.export(tmp_path, ["table", "tracks", "junctions"])
    written = pd.read_csv(tmp_path / "measurements.csv")
    assert written[list(table)].dropna().to_numpy().tolist() == table.to_numpy().tolist()
    assert [len(spans(tmp_path / "tracks" / name)) for name in ("wing", "leg")] == [6, 4]


def test_the_measurements_name_the_mother(project):
    project.set_current(3)
    parents = project.measurements().set_index("cell").parent
    mother = track(project, 1, 2)
    assert [parents[cell(project, 3, square)] for square in (1, 2, 5)] == [0, mother, mother]


def test_a_correction_relinks_only_the_pairs_beside_it(project, monkeypatch):
    project.tracks()
    calls, link = [], cache.link
    monkeypatch.setattr(cache, "link", lambda *given: calls.append(1) or link(*given))
    project.set_current(1)
    project.editor().delete(cell(project, 1, 3))
    assert project.frozen().tracks().track.nunique() == 7
    assert track(project, 0, 3) != track(project, 2, 3)
    assert len(calls) == 2


def test_a_mended_link_is_undone_redone_and_saved(project, tmp_path):
    heard, found = [], project.tracks()
    project.links_changed.connect(lambda: heard.append(1))
    project.set_link(1, cell(project, 1, 3), cell(project, 0, 4))
    assert track(project, 3, 3) == track(project, 0, 4)
    assert project.undo_link()
    assert not project.undo_link()
    assert project.tracks().equals(found)
    assert project.redo_link()
    assert len(heard) == 3
    project.save(tmp_path / "wing.iastaple")
    opened = ia.Project.open(tmp_path / "wing.iastaple")
    assert track(opened, 3, 3) == track(opened, 0, 4)
    opened.set_link(1, cell(opened, 1, 3), None)
    assert opened.tracks().equals(found)


def test_a_mended_link_survives_a_fusion_that_numbers_the_cells_anew(project):
    project.set_link(1, cell(project, 1, 3), cell(project, 0, 4))
    pending = project.start_fusion()
    project.adopt(
        pending,
        {
            at: replace(result, cells=(result.cells + 10 * (at + 1)) * (result.cells > 0))
            for at, result in pending.run().items()
        },
    )
    assert cell(project, 0, 4) > 10
    assert track(project, 1, 3) == track(project, 0, 4)


def test_a_mended_link_waits_for_a_deleted_cell_and_passes_to_no_other(project):
    editor = project.editor()
    half = max(editor.split(cell(project, 0, 2)))
    project.set_link(1, cell(project, 1, 3), half)
    editor.delete(half)
    assert track(project, 1, 3) == track(project, 0, 3)
    assert half not in editor.split(cell(project, 0, 1))
    editor.undo()
    editor.undo()
    tracks = project.tracks().set_index(["frame", "cell"]).track
    assert track(project, 1, 3) == tracks[0, half]


def test_impossible_links_are_refused(project):
    mother = cell(project, 1, 2)
    for square in 2, 5:
        project.set_link(2, cell(project, 2, square), mother)
    for words, link in {
        "two daughters already": (2, cell(project, 2, 1), mother),
        "no frame before": (0, 1, 0),
        "no cell 99 in wing_t001": (2, 1, 99),
        "no cell 0 in wing_t002": (2, 0, 1),
    }.items():
        with pytest.raises(InputError, match=words):
            project.set_link(*link)
    assert len(project.job.images[2].links) == 2


def test_traccuracy_loads_the_tracks(project, tmp_path):
    project.export(tmp_path, "tracks")
    loaded = load_ctc_data(str(tmp_path / "tracks"))
    assert (loaded.graph.number_of_nodes(), loaded.graph.number_of_edges()) == (18, 14)
    assert len(loaded.get_divisions()) == 1
    mask = tifffile.imread(tmp_path / "tracks" / "mask003.tif")
    assert mask.dtype == np.uint16
    assert np.array_equal(mask == track(project, 0, 1), masks()[3] == 1)


def test_a_track_that_the_filter_interrupts_goes_on_under_a_new_label(project, tmp_path):
    project.set_cell_filter(edge=True)
    project.export(tmp_path, "tracks")
    first = track(project, 0, 1)
    assert [first, 0, 0, 0] in spans(tmp_path / "tracks")
    assert [7, 2, 3, first] in spans(tmp_path / "tracks")
    assert load_ctc_data(str(tmp_path / "tracks")).graph.number_of_nodes() == 17


def test_a_shorter_movie_leaves_no_masks_of_the_longer_and_a_still_is_refused(tmp_path):
    def export(frames):
        tifffile.imwrite(tmp_path / "labels.tif", frames, imagej=True)
        axes = ["--axes", "TYX"] * (frames.ndim == 3)
        words = [tmp_path / "labels.tif", "--out", tmp_path, "--format", "tracks", "--overwrite"]
        return CliRunner().invoke(export_command, [*map(str, words), *axes])

    assert export(masks()).exit_code == export(masks()[:2]).exit_code == 0
    assert "needs a movie" in str(export(masks()[0]).exception)
    names = sorted(file.name for file in (tmp_path / "tracks").iterdir())
    assert names == ["mask000.tif", "mask001.tif", "res_track.txt"]
