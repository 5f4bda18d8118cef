"""What a user asks of a search space: the contents of a space file, and the presets."""

from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dlasplit_spaces.plan import Device, IoFormat, IoType, Precision, RewriteName, TacticSource

Method = Literal["percentile", "percentile-99.99", "mse", "entropy", "minmax"]
Calibrator = Literal["auto", Method]
"""A method of calibration, or `auto` for the one that is measured to have the least drift."""

DEFAULT_METHOD: Method = "percentile"
"""The method that `auto` stands for where there is nothing to measure."""

_Item = TypeVar("_Item")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def lowercase_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: Any) -> Any:
    """Parse `FP16`, `[fp16, int8]` and `fp16, int8` alike, as lists of lowercase words."""
    words = value.split(",") if isinstance(value, str) else value
    return [lowercase_word(str(word)) for word in words] if isinstance(words, list) else words


def _subset_of(literal: Any) -> BeforeValidator:
    """Return a validator for a list of a literal's values that also accepts `all` and `none`."""

    def read(value: Any) -> Any:
        match words := _words(value):
            case ["all" | "on" | "yes" | "true"]:
                return get_args(literal)
            case ["none" | "off" | "no" | "false"]:
                return ()
        return words

    return BeforeValidator(read)


def _power_of_two(kib: int) -> int:
    if kib < 4 or kib.bit_count() != 1:
        raise ValueError(f"the DLA's SRAM is a power of two of KiB, from 4 up, and not {kib}")
    return kib


def _quotient(value: Any) -> Any:
    """Parse a fraction such as `1/255` as a number. Any other value is returned unchanged."""
    with suppress(ValueError, ZeroDivisionError, AttributeError):
        numerator, denominator = value.split("/")
        return float(numerator) / float(denominator)
    return value


_Number = Annotated[float, BeforeValidator(_quotient), Field(allow_inf_nan=False)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Words = Annotated[tuple[_Item, ...], BeforeValidator(_words)]
_NonEmptyWords = Annotated[tuple[_Item, ...], BeforeValidator(_words), Field(min_length=1)]


class _Section(BaseModel):
    """The base of every part of a space file. It is immutable and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class LayerRule(_Section):
    """A rule that limits the device or the precision of some layers.

    It selects the layers that fit all that it gives of `match` (a name), `module` (a PyTorch
    module) and `op` (an operator).
    """

    match: Names | None = None
    module: Names | None = None
    op: Names | None = None
    device: _NonEmptyWords[Device] | None = None
    precision: _NonEmptyWords[Precision] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> "LayerRule":
        if not (self.match or self.module or self.op):
            raise ValueError("say which layers are meant, with `match`, `module` or `op`")
        if not (self.device or self.precision):
            raise ValueError("say what the layers may use, with `device` or `precision`")
        return self


class BuildSection(_Section):
    """The `build` section of a space file, which holds TensorRT's builder options.

    Where an option lists several values, the baselines use the first and the search tries all.
    """

    tactic_sources: Words[TacticSource] | None = None
    workspace_mib: Annotated[int, Field(gt=0)] | None = None
    optimization_level: _NonEmptyWords[Annotated[int, Field(ge=0, le=5)]] | None = None
    dla_sram_kib: _NonEmptyWords[Annotated[int, AfterValidator(_power_of_two)]] | None = None
    sparse_weights: _NonEmptyWords[bool] | None = None
    adjust_for_dla: _NonEmptyWords[bool] | None = None
    io_formats: Annotated[tuple[IoFormat, ...], _subset_of(IoFormat)] | None = None
    io_types: Annotated[tuple[IoType, ...], _subset_of(IoType)] | None = None


class ImageSection(_Section):
    """The `images` section of a space file, which says how images are preprocessed.

    A pixel from 0 to 255 becomes `(pixel * scale - mean) / std`.
    """

    resize: Annotated[Literal["stretch", "crop", "letterbox"], BeforeValidator(lowercase_word)] = (
        "stretch"
    )
    size: Annotated[int, Field(gt=0)] | None = None
    crop_fraction: Annotated[_Number, Field(gt=0, le=1)] = 1
    pad: Annotated[int, Field(ge=0, le=255)] = 114
    channels: Annotated[Literal["rgb", "bgr"], BeforeValidator(lowercase_word)] = "rgb"
    scale: Annotated[_Number, Field(gt=0)] = 1 / 255
    mean: _NonEmptyWords[_Number] = (0,)
    std: _NonEmptyWords[Annotated[_Number, Field(gt=0)]] = (1,)
    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    """How many of a 16-bit file's bits are in use. By default the whole set of images decides."""

    preset: Annotated[Literal["imagenet", "yolo"], BeforeValidator(lowercase_word)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        given = {"preset": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            return given
        return {**_IMAGE_PRESETS.get(str(lowercase_word(given.get("preset"))), {}), **given}


_IMAGE_PRESETS: dict[str, dict[str, Any]] = {
    "imagenet": {
        "resize": "crop",
        "crop_fraction": 0.875,
        "mean": (0.485, 0.456, 0.406),
        "std": (0.229, 0.224, 0.225),
    },
    "yolo": {"resize": "letterbox"},
}


class SpaceDefinition(_Section):
    """The whole of a space file. A preset is a few of these fields under a name."""

    version: Literal["1"] = "1"
    precisions: _NonEmptyWords[Precision] = ("fp16", "int8")
    grouping: Annotated[Literal["fused", "layer"], BeforeValidator(lowercase_word)] = "fused"
    layers: tuple[LayerRule, ...] = ()
    images: ImageSection | None = None
    calibrator: Annotated[Calibrator, BeforeValidator(lowercase_word)] = "auto"
    rewrites: Annotated[tuple[RewriteName, ...], _subset_of(RewriteName)] = get_args(RewriteName)
    cut_ends: bool | None = None
    """Whether pre- and post-processing may leave the engine. By default only `--dla-only` cuts."""

    build: BuildSection = Field(default_factory=BuildSection)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp16": {"precisions": ["fp16"]},
    "int8": {"precisions": ["int8"]},
    "full": {"precisions": ["fp32", "fp16", "int8"]},
    "per-layer": {"grouping": "layer"},
    "placement": {"rewrites": "none"},
    "imagenet": {"images": "imagenet"},
    "yolo": {"images": "yolo"},
}
