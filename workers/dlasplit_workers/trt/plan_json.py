"""Writing a plan as JSON. With the model, that is all that `build_engine.py` needs."""

from collections.abc import Iterator
from typing import Any

from dlasplit_spaces.calibration.scales import PLACEHOLDER_SCALE
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.plan import Plan, Port
from dlasplit_workers.board import Workload
from dlasplit_workers.machine.subprocesses import RUNNER

BUNDLE_SCRIPTS = tuple(
    RUNNER / f"{name}.py"
    for name in ("build_engine", "weak_typing", "strong_typing", "load_engine")
)
"""The files that go into a bundle as they are."""

DEPLOYMENT_SCRIPTS = (RUNNER / "run_deployment.py", RUNNER / "load_engine.py")
"""The same for the bundle of a whole deployment."""


def plan_json(workload: Workload, plan: Plan) -> dict[str, Any]:
    """Return what a trial is built from, which is also the start of a bundle's plan.json.

    `build_engine.py` ignores any further keys.
    """
    has_int8 = any(choice.precision == "int8" for choice in plan.layers.values())
    options, sources = plan.options, plan.options.tactic_sources
    return {
        "format": 1,
        "model_sha256": workload.model_sha256,
        "automatic": plan.automatic,
        "dla_core": workload.dla_core,
        "timing_only": workload.timing_only and has_int8,
        "options": {
            "tactic_sources": None if sources is None else list(sources),
            "workspace_mib": options.workspace_mib,
            "optimization_level": options.optimization_level,
            "dla_sram_kib": options.dla_sram_kib,
            "sparse_weights": options.sparse_weights,
            "adjust_for_dla": options.adjust_for_dla,
            "dla_only": options.dla_only,
            "io": [
                {"tensor": port.tensor, "type": port.type, "format": port.format, "scale": scale}
                for port, scale in _ports_with_scales(workload, plan)
            ],
        },
        "plugins": list(workload.plugins),
        "rewrites": list(plan.rewrites),
        "layers": [
            {**node_entry(node), "asked": str(plan.layers[node.name])}
            for node in workload.graph.nodes
        ],
        "scales": {name: float(scale) for name, scale in workload.scales_for(plan).items()}
        if has_int8
        else {},
    }


def io_scales(workload: Workload, plan: Plan) -> dict[str, float]:
    """Return the scale of each INT8 input and output, which an engine does not record."""
    return {port.tensor: scale for port, scale in _ports_with_scales(workload, plan) if scale}


def _ports_with_scales(workload: Workload, plan: Plan) -> Iterator[tuple[Port, float | None]]:
    scales = workload.scales_for(plan) if plan.options.io else {}
    for port in plan.options.io:
        scale = float(scales.get(port.tensor, PLACEHOLDER_SCALE))
        yield port, scale if port.type == "int8" else None


def node_entry(node: Node) -> dict[str, Any]:
    """Return what the runner, which cannot read ONNX, must know to find a node's layers."""
    return {"name": node.name, "op": node.op, "outputs": list(node.outputs)}
