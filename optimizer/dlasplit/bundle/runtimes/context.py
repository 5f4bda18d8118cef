"""The facts about an exported trial from which a runtime's files are made."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlasplit_spaces.plan import Choice, Plan, Precision, has_dla
from dlasplit_workers.board import ENGINE_FILE, Probe, Workload
from dlasplit_workers.trt.build_input import TYPED_MODEL_FILE


def engine_name(*, timing_only: bool) -> str:
    """Return the engine's file name, which warns of placeholder INT8 ranges if it has them."""
    return "timing-only.engine" if timing_only else ENGINE_FILE


@dataclass(frozen=True, kw_only=True)
class ExportContext:
    """All that a runtime's writer knows about the exported trial and its bundle."""

    bundle: Path
    """The draft folder. It already holds the common files but the manifest, and is moved later."""

    model_name: str
    """The name of the user's model file."""

    engine: str | None
    """The engine's file in the bundle, if it has one."""

    loadable: Path | None = None
    """The plan as a standalone DLA loadable, if a board has built that."""

    workload: Workload
    probe: Probe
    plan: Plan
    placement: Mapping[str, Choice]
    """Where each node really ran."""

    timing_only: bool
    images: Mapping[str, Any] | None
    """How images become inputs, as the `images` section of a space file gives it."""

    copies: int = 1
    """How many frames the engine has in flight, each in an instance of its own."""

    number: int = 1
    """A number that no other engine of the same deployment has."""

    @property
    def engine_file(self) -> str:
        """The bundle's engine, or else the one that build_engine.py will put there."""
        if self.engine:
            return self.engine
        return "rebuilt-timing-only.engine" if self.timing_only else "rebuilt.engine"

    @property
    def first_commands(self) -> list[str]:
        """The commands that create `engine_file`, if the bundle lacks it."""
        return [] if self.engine else ["python3 build_engine.py"]

    @property
    def rebuild_command(self) -> str:
        """The command that builds the engine again, over `engine_file`."""
        return f"python3 build_engine.py --out {self.engine_file}"

    @property
    def tensorrt(self) -> tuple[int, ...]:
        """The board's major and minor version."""
        return tuple(map(int, re.findall(r"\d+", self.probe.identity.tensorrt)[:2]))

    @property
    def is_typed(self) -> bool:
        """Whether the precisions are in a typed model, so that no flag or key asks for them."""
        return self.probe.typing == "strong"

    @property
    def onnx_file(self) -> str:
        """The bundle's model from which the engine is built."""
        return TYPED_MODEL_FILE if self.is_typed else "model.onnx"

    @property
    def ends(self) -> list[str]:
        """The bundle's files of the model's ends, if those were cut off."""
        return [name for name in ("before.onnx", "after.onnx") if (self.bundle / name).exists()]

    @property
    def nodes_on_gpu(self) -> list[str]:
        """The nodes of `onnx_file` that the plan keeps off the DLA, any added ones included."""
        if self.is_typed and not self.plan.automatic:
            nodes = json.loads((self.bundle / "plan.json").read_bytes())["typed"]["nodes"]
            return [node["name"] for node in nodes if node["asked"].startswith("gpu:")]
        return [name for name, choice in self.plan.layers.items() if choice.device == "gpu"]

    @property
    def dla_core(self) -> int | None:
        """The DLA core to load the engine on, or `None` if it runs on the GPU alone."""
        # A rebuilt engine may get layers onto the DLA that the measured one did not.
        choices = self.placement if self.engine else self.plan.layers
        return self.workload.dla_core if has_dla(choices) else None

    @property
    def asks_for_dla(self) -> bool:
        return self.probe.dla_cores > 0 and has_dla(self.plan.layers)

    @property
    def precisions(self) -> set[Precision]:
        """The precisions that the plan asks for."""
        return {choice.precision for choice in self.plan.layers.values()}

    def engine_type(self, tensor: str) -> str:
        """Return NumPy's name for the type in which the engine takes or gives a tensor."""
        for port in self.plan.options.io:
            if port.tensor == tensor:
                return {"fp16": "float16", "int8": "int8"}[port.type]
        dtype = self.workload.graph.tensors[tensor].dtype
        if dtype == "int64" and self.tensorrt < (10, 0):
            return "int32"
        return "float32" if dtype == "float64" else dtype
