"""What a user asks of a search space: the contents of a space file, and the presets."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dlasplit_spaces.plan import Device, Precision, TacticSource

_Item = TypeVar("_Item")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: Any) -> Any:
    """Take `FP16`, `[fp16, int8]` and `fp16, int8` alike."""
    words = value.split(",") if isinstance(value, str) else value
    return [_word(str(word)) for word in words] if isinstance(words, list) else words


_Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
_Words = Annotated[tuple[_Item, ...], BeforeValidator(_words)]
_SomeWords = Annotated[tuple[_Item, ...], BeforeValidator(_words), Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class LayerRule(_Section):
    """Limits the layers that have a matching name and, if both are given, a matching operator."""

    match: _Names | None = None
    op: _Names | None = None
    device: _SomeWords[Device] | None = None
    precision: _SomeWords[Precision] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> "LayerRule":
        if not (self.match or self.op):
            raise ValueError("say which layers are meant, with `match` or `op`")
        if not (self.device or self.precision):
            raise ValueError("say what the layers may use, with `device` or `precision`")
        return self


class BuildSection(_Section):
    tactic_sources: _Words[TacticSource] | None = None
    workspace_mib: Annotated[int, Field(gt=0)] | None = None


class SpaceDefinition(_Section):
    version: Literal["1"] = "1"
    precisions: _SomeWords[Precision] = ("fp16", "int8")
    grouping: Annotated[Literal["fused", "layer"], BeforeValidator(_word)] = "fused"
    layers: tuple[LayerRule, ...] = ()
    build: BuildSection = Field(default_factory=BuildSection)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp16": {"precisions": ["fp16"]},
    "int8": {"precisions": ["int8"]},
    "full": {"precisions": ["fp32", "fp16", "int8"]},
    "per-layer": {"grouping": "layer"},
}
