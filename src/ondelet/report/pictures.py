"""Thumbnails that travel inside the page."""

import base64
import io

from PIL import Image

_SIDE = 192


def data_url(picture: Image.Image) -> str:
    picture.thumbnail((_SIDE, _SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
