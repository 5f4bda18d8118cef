"""The programs that users run their engines in, and the inputs and outputs that each can handle."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import CUT_ENDS, NATIVE_FORMATS, BuildOptions, IoFormat, IoType
from dlasplit_spaces.text import first_few, suggestion

Runtime = Literal["python", "cpp", "trtexec", "deepstream", "triton", "ultralytics", "cudla"]


class IoSupport(NamedTuple):
    """The tensor formats and types that a runtime handles, besides the model's own."""

    formats: tuple[IoFormat, ...] = ()
    types: tuple[IoType, ...] = ()

    can_run_ends: bool = False
    """Whether its caller can run the ends of a model that was cut."""

    needs_dla_only: bool = False

    def takes(self, options: BuildOptions, rewrites: Sequence[str]) -> bool:
        """Return whether the runtime can use an engine with these options and rewrites."""
        return (
            all(port.format in self.formats and port.type in self.types for port in options.io)
            and (self.can_run_ends or CUT_ENDS not in rewrites)
            and (options.dla_only or not self.needs_dla_only)
        )


_ALL = IoSupport(get_args(IoFormat), get_args(IoType), can_run_ends=True)
_HALF = IoSupport(("linear",), ("fp16",))

IO_SUPPORT: Mapping[Runtime, IoSupport] = {
    "python": _ALL,
    "cpp": _ALL,
    "trtexec": _ALL,
    "deepstream": IoSupport(),
    "triton": _HALF,
    "ultralytics": _HALF,
    "cudla": _ALL._replace(formats=NATIVE_FORMATS, needs_dla_only=True),
}
"""The I/O formats and types that each runtime supports."""


def check_runtime(name: str | None) -> None:
    """Raise `InputError` if a runtime is named and is unknown."""
    if name is not None and name not in IO_SUPPORT:
        raise InputError(
            f"There is no runtime {name!r}. Choose one of {', '.join(IO_SUPPORT)}."
            + suggestion(name, IO_SUPPORT)
        )


def check_takes_dla_only(runtime: Runtime | None) -> None:
    """Raise `InputError` if the runtime cannot take an engine that leaves the GPU alone."""
    able = [name for name, one in IO_SUPPORT.items() if set(one.formats) & set(NATIVE_FORMATS)]
    if runtime and runtime not in able:
        raise InputError(
            f"{runtime} cannot take the DLA's own I/O formats. Search without --dla-only, or give "
            f"--for one of {', '.join(able)}."
        )


def check_takes_model(runtime: Runtime | None, graph: Graph) -> None:
    """Raise `InputError` if the runtime cannot serve a model with these inputs and outputs."""
    shapes = {name: graph.tensors[name].shape for name in (*graph.inputs, *graph.outputs)}
    if runtime == "triton" and (scalars := [name for name in shapes if shapes[name] == ()]):
        raise InputError(
            f"Triton serves no tensor without dimensions, such as {scalars[0]!r}. "
            "Give it one in the model, or choose another runtime with --for."
        )
    if runtime == "ultralytics" and (
        graph.inputs != ("images",) or len(shapes["images"] or ()) != 4
    ):
        taken = first_few([f"{name!r}, of shape {shapes[name]}" for name in graph.inputs])
        raise InputError(
            "Ultralytics feeds an engine one NCHW input called 'images', and this model takes "
            f"{taken}. Search a model from `yolo export`, or choose another runtime with --for."
        )
