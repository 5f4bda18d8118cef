"""From image files to a model's input."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.records import Arrays, Sample
from dlasplit_spaces.space.definition import ImageSection

ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
)

_log = logging.getLogger("dlasplit.samples")


class ImageReader:
    def __init__(self, graph: Graph, how: ImageSection | None) -> None:
        if len(graph.inputs) != 1:
            raise InputError(
                f"The model has {len(graph.inputs)} inputs, and an image fills one. "
                "Give --calib .npz files, with an array named after each input."
            )
        (self._name,) = graph.inputs
        tensor = graph.tensors[self._name]
        shape = tensor.shape or ()
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
            raise InputError(
                f"The input {self._name!r} has shape {shape}, which is no batch of grey or colour "
                "images. Give --calib .npy or .npz files."
            )
        if how is None:
            raise InputError(
                "Images need the model's own preprocessing, which cannot be guessed. Give "
                "--space imagenet or --space yolo, or a space file with an `images` section."
            )
        self._how, self._dtype, self.rows = how, np.dtype(tensor.dtype), shape[0]
        self._is_planar = shape[1] in (1, 3)
        self._channels, self._height, self._width = (
            shape[1:] if self._is_planar else (shape[3], *shape[1:3])
        )
        self._check()

    def samples(self, files: Iterable[tuple[str, Path]]) -> Iterator[Sample]:
        """One for each file that can be read, under the name given with it."""
        for name, path in files:
            try:
                _decode(path)
            except Exception as error:  # Pillow's decoders raise errors of every class
                _log.warning("Skipping %s, which cannot be read as an image: %s", path, _why(error))
            else:
                yield Sample(name, partial(self._read, path))

    def _check(self) -> None:
        how = self._how
        for key, values in ("mean", how.mean), ("std", how.std):
            if len(values) not in (1, self._channels):
                raise InputError(
                    f"The images' {key} has {len(values)} numbers, and the model's input "
                    f"{self._channels} channels. Give one, or one for each, in a space file."
                )
        if self._dtype.kind != "f" and (how.scale, *{*how.mean}, *{*how.std}) != (1, 0, 1):
            raise InputError(
                f"The input {self._name!r} is {self._dtype}, so it takes pixels as they are. "
                "In a space file, give the images `scale: 1`, and no other mean or std."
            )
        if how.size and (how.resize != "crop" or how.size < max(self._height, self._width)):
            raise InputError(
                f"The images' size is what their shorter side is resized to before a crop of "
                f"{self._height}x{self._width}. Leave it out, or give a larger with `resize: crop`."
            )

    def _read(self, path: Path) -> Arrays:
        how = self._how
        image = self._fitted(_decode(path).convert("L" if self._channels == 1 else "RGB"))
        pixels = np.atleast_3d(np.asarray(image, np.float32))
        pixels = pixels[..., ::-1] if how.channels == "bgr" else pixels
        values: NDArray[Any] = (pixels * how.scale - how.mean) / how.std
        values = values.transpose(2, 0, 1) if self._is_planar else values
        return {self._name: np.ascontiguousarray(values[None], self._dtype)}

    def _fitted(self, image: Image.Image) -> Image.Image:
        how, target, smooth = self._how, (self._width, self._height), Image.Resampling.BILINEAR
        if how.resize == "stretch":
            return image.resize(target, smooth)
        ratios = self._width / image.width, self._height / image.height
        if how.resize == "letterbox":
            ratio = min(ratios)
        else:
            ratio = how.size / min(image.size) if how.size else max(ratios) / how.crop_fraction
        width, height = (max(1, round(side * ratio)) for side in image.size)
        canvas = Image.new(image.mode, target, (how.pad,) * self._channels)
        corner = (self._width - width) // 2, (self._height - height) // 2
        canvas.paste(image.resize((width, height), smooth), corner)
        return canvas


def _decode(path: Path) -> Image.Image:
    """Upright, and with 8 bits to a channel."""
    with warnings.catch_warnings(), Image.open(path) as file:
        warnings.simplefilter("ignore")  # about damaged metadata, which is not needed
        image = ImageOps.exif_transpose(file)
        if image.mode == "F" or (image.mode == "I" and file.format == "TIFF"):
            raise ValueError("its pixels have 32 bits, and no known range")
        if image.mode.startswith("I"):
            return Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
        return image.convert("RGB")


def _why(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "its format is unknown."
    return f"{getattr(error, 'strerror', None) or error}."
