"""Reading image files and preprocessing them into a model's input."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.depth import bits_in_use, decode, to_8_bits
from dlasplit_spaces.samples.records import Arrays, Sample
from dlasplit_spaces.space.definition import ImageSection
from dlasplit_spaces.steps import step

_log = logging.getLogger("dlasplit.samples")


class ImageReader:
    """A reader that preprocesses images for a model's only input, as a space file says."""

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
        self._preprocessing, self._dtype, self.rows = how, np.dtype(tensor.dtype), shape[0]
        self._is_planar = shape[1] in (1, 3)
        self._channels, self._height, self._width = (
            shape[1:] if self._is_planar else (shape[3], *shape[1:3])
        )
        self._check()

    def samples(self, files: Sequence[tuple[str, Path]], most: int) -> list[Sample]:
        """Return the first `most` readable files as samples, under the names given with them."""
        readable: list[tuple[str, Path]] = []
        peaks = []
        with step("Reading the images", "image", min(len(files), most)) as reading:
            for name, path in files:
                try:
                    pixels = decode(path)
                except Exception as error:  # Pillow's decoders raise errors of every class
                    why = _why(error)
                    _log.warning("Skipping %s, which cannot be read as an image: %s", path, why)
                    continue
                if pixels.dtype == np.uint16:
                    peaks.append((int(pixels.max()), path))
                readable.append((name, path))
                reading.done += 1
                if len(readable) == most:
                    break
        bits = bits_in_use(peaks, self._preprocessing.bits)
        return [Sample(name, partial(self._read, path, bits)) for name, path in readable]

    def _check(self) -> None:
        how = self._preprocessing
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

    def _read(self, path: Path, bits: int = 16) -> Arrays:
        how = self._preprocessing
        image = Image.fromarray(to_8_bits(decode(path), bits))
        image = self._fitted(image.convert("L" if self._channels == 1 else "RGB"))
        pixels = np.atleast_3d(np.asarray(image, np.float32))
        pixels = pixels[..., ::-1] if how.channels == "bgr" else pixels
        values: NDArray[Any] = (pixels * how.scale - how.mean) / how.std
        values = values.transpose(2, 0, 1) if self._is_planar else values
        return {self._name: np.ascontiguousarray(values[None], self._dtype)}

    def _fitted(self, image: Image.Image) -> Image.Image:
        """Return the image stretched, cropped or letterboxed to the input's size."""
        how, target, smooth = (
            self._preprocessing,
            (self._width, self._height),
            Image.Resampling.BILINEAR,
        )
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


def _why(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "its format is unknown."
    return f"{getattr(error, 'strerror', None) or error}."
