import stat
import sys

import pytest

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.io.atomic import check_outputs, drafting
from tests.jobs.scenes import contents


def fail_in_a_draft(folder, **options):
    with drafting(folder, **options) as draft:
        (draft / "a").write_text("new")
        raise KeyboardInterrupt


def test_a_failed_draft_leaves_no_trace(tmp_path):
    (tmp_path / "a").write_text("old")
    for folder in (tmp_path, tmp_path / "new" / "deep"):
        with pytest.raises(KeyboardInterrupt):
            fail_in_a_draft(folder, replaces=["a"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_draft_joins_what_the_folder_holds(tmp_path):
    for name in ("kept", "outdated"):
        (tmp_path / name).write_text("old")
    with drafting(tmp_path, replaces=["outdated"]) as draft:
        (draft / "a" / "b").mkdir(parents=True)
        (draft / "a" / "b" / "c").write_text("new")
    assert contents(tmp_path) == {"kept": b"old", "a/b/c": b"new"}
    with pytest.raises(InputError, match="not an empty folder"):
        fail_in_a_draft(tmp_path, new=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_drafted_folder_has_the_permissions_of_any_other(tmp_path):
    (tmp_path / "plain").mkdir()
    with drafting(tmp_path / "drafted"):
        pass
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1


def test_an_input_is_known_under_another_name(tmp_path):
    (tmp_path / "input").write_text("mine")
    (tmp_path / "output").hardlink_to(tmp_path / "input")
    with pytest.raises(OptionError, match="pass overwrite=True"):
        check_outputs([tmp_path / "output"], overwrite=False)
    with pytest.raises(InputError, match="would replace the input"):
        check_outputs([tmp_path / "output"], overwrite=True, inputs=[tmp_path / "input"])
