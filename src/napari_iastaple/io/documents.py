"""Users' bytes as text and as JSON, within the limits."""

import json
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits

CUT_SHORT = "its JSON is broken; spreadsheets cut cells at 32,767 characters, so use the download"

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    limits.check_bytes(path.stat().st_size, path)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def decode(content: bytes, source: object) -> str:
    # Numbers and JSON look like noise beside prose, so no text is turned down for being messy.
    match = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252.")
    return str(match)


def parse_json(text: str, source: object) -> Any:
    """Raises ValueError for broken JSON, and InputError for JSON that is nested too deeply."""
    try:
        data = json.loads(text, strict=False)
    except RecursionError:
        raise limits.too_deep(source) from None
    level: list[Any] = [[data]]
    for _ in range(limits.NESTING + 1):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
        if not level:
            return data
    raise limits.too_deep(source)
