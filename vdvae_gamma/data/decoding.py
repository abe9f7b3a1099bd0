"""From a picture in any usual format, mode, depth and orientation to RGB bytes."""

import os
import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 2**28  # Phones reach 200 million, and Pillow's own limit is lower.

_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF"]  # Not EPS, which is a program.
_SUFFIXES = "jpg jpeg jpe jfif png apng webp bmp gif tif tiff ppm pgm pbm pnm jp2 avif"
_UNREADABLE_SUFFIXES = "heic heif jxl dng cr2 cr3 nef arw psd svg eps exr"  # Refused by name, and not passed over.
_PICTURES = {f".{suffix}" for suffix in f"{_SUFFIXES} {_UNREADABLE_SUFFIXES}".split()}


def is_picture(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _PICTURES


def open_picture(file: Path | IO[bytes]) -> Image.Image:
    """Reads only the header. Of several frames, the first counts."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Past this it warns, and past twice this it refuses.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        raise ValueError(f"it is none of {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels") from None


def rgb(picture: Image.Image, side: int | None = None) -> np.ndarray:
    """Upright, and on white where it is transparent. With a `side`, its central square at that size."""
    if side:
        picture.draft(None, (2 * side, 2 * side))  # A JPEG can skip most of its work.
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "F" or picture.mode.startswith("I"):  # Pillow would clip these.
        values = np.asarray(picture)
        picture = Image.fromarray(to_bytes(values, value_range(values) if picture.mode == "F" else (0, 65535)))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if side and picture.size != (side, side):
        short = min(picture.size)
        left, top = ((length - short) // 2 for length in picture.size)
        box = left, top, left + short, top + short
        picture = picture.resize((side, side), Image.Resampling.LANCZOS, box, reducing_gap=3)
    return np.asarray(picture)


def value_range(values: np.ndarray) -> tuple[int, int]:
    """Black and white: the narrowest of the usual pairs that holds the values."""
    least, most = float(values.min()), float(values.max())
    for black, white in [(0, 1), (-1, 1), (0, 255), *[(0, 65535)] * (values.dtype.kind in "iu")]:
        if black - 1e-3 <= least and most <= white + 1e-3:
            return black, white
    raise ValueError(f"its values run from {least:g} to {most:g}, and must lie in 0 to 1, -1 to 1 or 0 to 255")


def to_bytes(values: np.ndarray, ends: tuple[int, int]) -> np.ndarray:
    black, white = ends
    return ((values.astype(np.float32) - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8)
