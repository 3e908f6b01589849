"""How messages name an array, which has no file."""

import pytest

from napari_iastaple.errors import InputError
from napari_iastaple.io.images.layout import Layout


@pytest.mark.parametrize(("name", "shown"), [("The image", "the image"), ("The wing.tif",) * 2])
def test_only_a_file_keeps_its_capital_in_mid_sentence(tmp_path, monkeypatch, name, shown):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "The wing.tif").touch()
    with pytest.raises(InputError, match=f"The axes of {shown} are ambiguous"):
        Layout("QYX", (5, 8, 8)).checked(name, None)
