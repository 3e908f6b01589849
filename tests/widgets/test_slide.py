import numpy as np

from napari_iastaple.io import limits
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.plugin.styles import REGIONS, SLIDE
from tests.jobs import slides
from tests.widgets.clicks import click, drop


def test_regions_lie_on_the_slides_pyramid(guide, settle, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", slides.LIMIT)
    (slide, crowd), workspace = slides.save(tmp_path), guide.workspace
    drop(guide, slide)
    settle()
    assert "only where it is annotated" in guide.message_line.text()
    pyramid = workspace.layers.get(SLIDE)
    np.testing.assert_array_equal(pyramid.data[1], slides.pixels()[::4, ::4])

    scribble = Outline(np.array([(0, 0), (800, 0), (800, 800)], float))
    write_crowd(Crowd((Task("eve", "1", (scribble,)),)), tmp_path / "scribble.csv")
    drop(guide, tmp_path / "scribble.csv")
    settle()
    assert "The annotated region" in guide.message_line.text()

    drop(guide, crowd)
    settle()
    click(guide.run_bar.main)
    settle()
    click(guide.image_list.next)
    settle()
    assert len(workspace.layers.get(REGIONS).data) == 8
    assert tuple(pyramid.translate) == (0, 0)
    image, cells = workspace.layers.image, workspace.layers.cells
    (top, left), (height, width) = map(int, cells.translate), cells.data.shape
    assert top > 500
    assert tuple(image.translate) == (top, left)
    np.testing.assert_array_equal(
        image.data, slides.pixels()[top : top + height, left : left + width]
    )
