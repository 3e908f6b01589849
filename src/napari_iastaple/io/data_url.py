"""A picture as text, for a page or a task that needs no file beside it."""

import base64
import io
from typing import Any

from PIL import Image


def data_url(picture: Image.Image, quality: int = 85, **jpeg_options: Any) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality, optimize=True, **jpeg_options)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
