import shlex

import pytest

from napari_iastaple.cli.main import instruction
from napari_iastaple.errors import Remedy


@pytest.mark.parametrize(
    ("remedy", "words"),
    [
        (Remedy("", "skip_unanswered"), ["--skip-unanswered"]),
        (Remedy("", "drawn_on", 1), ["--drawn-on", "1"]),
        (Remedy("", "exclude", "Ann's $HOME; b"), ["--exclude", "Ann's $HOME; b"]),
    ],
)
def test_a_remedy_can_be_pasted_into_a_shell(remedy, words):
    assert shlex.split(instruction(remedy)) == ["add", *words]
