"""Decoding images of 8 or 16 bits a channel, and finding how many of 16 bits a set uses.

Cameras store 8, 10, 12 or 14 bits in 16-bit files, and the files do not say so. Read as 16 bits,
such an image is nearly black, and would give ranges that clip every real input.
"""

import logging
import statistics
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import count

_log = logging.getLogger("dlasplit.samples")

_USUAL_BITS = (8, 10, 12, 14, 16)
_NEARLY_BLACK = 1 / 16
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def decode(path: Path) -> NDArray[Any]:
    """Return an image's upright pixels, in grey or RGB.

    They are uint16 if the file has 16 bits and does not declare a smaller range, and else uint8.
    """
    with warnings.catch_warnings(), Image.open(path) as file:
        warnings.simplefilter("ignore")  # about damaged metadata, which is not needed
        if file.mode == "F" or (file.mode == "I" and file.format == "TIFF"):
            raise ValueError("its pixels are signed or have 32 bits, and no known range")
        tags = getattr(file, "tag_v2", {})
        tiff_bits = max(tags.get(ExifTags.Base.BitsPerSample, [0]))
        raw_mode, maxval = _raw_mode(file), _maxval(file)
        if file.mode.startswith("I"):
            grey = np.asarray(ImageOps.exif_transpose(file)).astype(np.uint16)
            if tiff_bits == 12:
                return to_8_bits(grey, 12)
            # Pillow has stretched a PGM file with a smaller maxval over all 16 bits.
            return grey if maxval in (None, 65535) else to_8_bits(grey, 16)
        if maxval == 65535:
            return _deep_ppm(path, file)
        if tiff_bits == 16 and tags.get(ExifTags.Base.PlanarConfiguration) == 2:
            raise ValueError("its 16-bit colours are in separate planes. Save it as a PNG")
        if raw_mode == "LA;16B":
            both_bytes = _unpacked_as(file, "RGBA").astype(np.uint16)
            return both_bytes[..., 0] << 8 | both_bytes[..., 1]
        if raw_mode[:-1] not in ("RGB;16", "RGBA;16", "RGBX;16"):
            return np.asarray(ImageOps.exif_transpose(file).convert("RGB"))
        # Pillow keeps only the high byte of a colour. Told the other byte order, it keeps the low.
        high = _unpacked_as(file, raw_mode)
        with Image.open(path) as again:
            low = _unpacked_as(again, raw_mode[:-1] + _OTHER_BYTE[raw_mode[-1]])
        return np.asarray(high.astype(np.uint16) << 8 | low)[..., :3]


def to_8_bits(pixels: NDArray[Any], bits: int) -> NDArray[Any]:
    """Keep the highest 8 of the `bits` that are in use. Pixels of 8 bits stay as they are."""
    return pixels if pixels.dtype == np.uint8 else (pixels >> (bits - 8)).astype(np.uint8)


def bits_in_use(peaks: Sequence[tuple[int, Path]], stated: int | None) -> int:
    """Return the bit depth of a set of 16-bit images: as `stated`, or from their largest values.

    One depth serves all, so that a dark image stays darker than the others.
    """
    if not peaks:
        return stated or 16
    peak, brightest = max(peaks)
    if stated:
        if peak >> stated:
            raise InputError(
                f"The space file gives the images {stated} bits, but {brightest} holds the value "
                f"{peak}, which takes {peak.bit_length()}. Correct `bits`, or remove that image."
            )
        return stated
    bits = next(bits for bits in _USUAL_BITS if not peak >> bits)
    usual_peak = statistics.median_low(value for value, _ in peaks)
    if bits < 16:
        _log.warning(
            "The largest value in %s is %d, so they are read as %d-bit images, with %d for white. "
            "If that is wrong, give `bits` in a space file's `images` section.",
            *(count(len(peaks), "16-bit image"), peak, bits, 2**bits - 1),
        )
    if usual_peak < 2**bits * _NEARLY_BLACK:
        _log.warning(
            "Half or more of the 16-bit images stay below %d, and so are nearly black beside %s, "
            "which reaches %d. If they use fewer bits than it, keep to images of one kind.",
            *(usual_peak + 1, brightest, peak),
        )
    return bits


def _raw_mode(file: ImageFile.ImageFile) -> str:
    """Return Pillow's name for how the file stores a pixel, such as `RGB;16B`."""
    if file.format not in ("PNG", "TIFF") or not file.tile:
        return ""
    arguments = file.tile[0][3]
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _maxval(file: ImageFile.ImageFile) -> int | None:
    """Return the value for white in a PGM or PPM file, where Pillow scales the pixels by it."""
    if file.format != "PPM":
        return None
    decoder, _, _, arguments = file.tile[0]
    return int(arguments[-1]) if decoder != "raw" and isinstance(arguments, tuple) else None


def _deep_ppm(path: Path, file: ImageFile.ImageFile) -> NDArray[Any]:
    decoder, _, offset, _ = file.tile[0]
    data = path.read_bytes()[offset:]
    size = file.height * file.width * 3
    values = data.split()[:size] if decoder == "ppm_plain" else np.frombuffer(data, ">u2", size)
    return np.array(values).astype(np.uint16).reshape(file.height, file.width, 3)


def _unpacked_as(file: ImageFile.ImageFile, raw_mode: str) -> NDArray[Any]:
    """Return the upright pixels of a file that is not yet loaded, decoded as `raw_mode`."""
    tiles: list[Any] = []
    for tile in file.tile:
        arguments = (raw_mode, *tile[3][1:]) if isinstance(tile[3], tuple) else raw_mode
        # A tile is a named tuple from Pillow 11 on, and a plain one before.
        tiles.append(getattr(tile, "_make", tuple)((*tile[:3], arguments)))
    file.tile = tiles
    return np.asarray(ImageOps.exif_transpose(file))
