"""The one step from a plan to what TensorRT's builder is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.plan import Choice, Plan, Typing
from dlasplit_workers.board import Workload
from dlasplit_workers.parsers.wiring import Origins
from dlasplit_workers.trt.plan_json import plan_json

TYPED_MODEL_FILE = "model-typed.onnx"


@dataclass(frozen=True, kw_only=True)
class BuildInput:
    """An ONNX model with the requests for its nodes, and its relation to the workload's graph."""

    model: Path

    weights: Path | None = None
    """The file of the model's weights, if they are not in it. It is the same for every plan."""

    plan: dict[str, Any]
    """The plan as the runner reads it, which is also the start of a bundle's plan.json."""

    choices: Mapping[str, Choice]
    """The choice that each of the graph's nodes is built with."""

    origins: Origins = field(default_factory=Origins)

    @property
    def nodes(self) -> list[dict[str, Any]]:
        """The nodes of `model`, each with the device and the precision that it is `asked` for."""
        return list(self.plan["typed"]["nodes"] if "typed" in self.plan else self.plan["layers"])

    @property
    def files(self) -> dict[str, Path | None]:
        """The part of a request to the runner that names the files."""
        return {"model": self.model, "weights": self.weights}


def build_input(
    workload: Workload, plan: Plan, typing: Typing, folder: Path, *, is_inline: bool = False
) -> BuildInput:
    """Return what to build a plan from. Under strong typing, its typed model goes into `folder`."""
    if typing == "weak":
        return BuildInput(model=workload.model, plan=plan_json(workload, plan), choices=plan.layers)
    return typed_input(workload, plan, folder, is_inline=is_inline)


def typed_input(
    workload: Workload, plan: Plan, folder: Path, *, is_inline: bool = False, has_fp16: bool = True
) -> BuildInput:
    """Write a plan's typed model into `folder`. The options are those of `typed_model`."""
    try:
        from dlasplit_spaces.typed.model import typed_model
        from dlasplit_spaces.typed.source import WEIGHTS_FILE
    except ModuleNotFoundError as error:
        raise RunError(
            f"TensorRT 11 takes typed models, and writing them needs {error.name}. Run "
            "deploy/install-board.sh on this board again, which installs it."
        ) from error
    scales = workload.typed_scales_for(plan)
    typed = typed_model(
        workload.model, workload.graph, plan, scales, is_inline=is_inline, has_fp16=has_fp16
    )
    model, weights = folder / TYPED_MODEL_FILE, None if is_inline else folder / WEIGHTS_FILE
    model.write_bytes(typed.model.SerializeToString())
    if weights:
        typed.weights.write(weights)
    nodes = [
        {"name": node.name, "op": node.op, "outputs": node.outputs, "asked": str(node.choice)}
        | ({"converts": node.converts} if node.converts else {"part_of": node.part_of})
        for node in typed.nodes
    ]
    described = {"model": model.name, "model_sha256": sha256(model), "nodes": nodes}
    return BuildInput(
        model=model,
        weights=weights,
        plan=plan_json(workload, plan) | {"format": 2, "typed": described},
        choices=typed.choices,
        origins=Origins(
            nodes={node.name: node.part_of for node in typed.nodes if node.part_of},
            conversions={node.name: node.converts for node in typed.nodes if node.converts},
            tensors=typed.origins,
        ),
    )
