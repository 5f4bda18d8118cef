"""Writing a plan file, with one line for each run of layers that have the same choice."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby, takewhile
from typing import Any

import yaml

from dlasplit.plans.ranges import labels_of
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import BuildOptions, Plan

_HEAD = "# A plan for `dlasplit measure --plan` and `search --start-from`. A later rule wins.\n"


def plan_file_text(plan: Plan, graph: Graph) -> str:
    """Return the file of a plan for `graph`. It has no figures, so only a new plan changes it."""
    lines = ["version: 1"]
    if plan.automatic:
        lines.append(f"default: {next(iter(plan.layers.values()))}  # TensorRT chooses the rest")
    if plan.rewrites:
        lines.append(f"rewrites: {_flow(plan.rewrites)}")
    if build := _build_section(plan.options, graph):
        lines.append(f"build: {_flow(build)}")
    if not plan.automatic:
        lines += ["layers:", *(f"  - {_flow(rule)}" for rule in _rules(plan, graph))]
    return _HEAD + "\n".join(lines) + "\n"


def _build_section(options: BuildOptions, graph: Graph) -> dict[str, Any]:
    usual = asdict(BuildOptions())
    section = {key: value for key, value in asdict(options).items() if value != usual[key]}
    section.pop("io", None)
    for key, tensors in ("inputs", graph.inputs), ("outputs", graph.outputs):
        if formats := [port.format for port in options.io if port.tensor in tensors]:
            section[key] = list(dict.fromkeys(formats))
    return section


def _rules(plan: Plan, graph: Graph) -> Iterator[dict[str, Any]]:
    labels = labels_of(graph)
    for choice, run in groupby(graph.named, plan.layers.__getitem__):
        names = list(run)
        ends = {"from": labels[names[0]], "to": labels[names[-1]], "count": len(names)}
        pattern = _pattern_of(names, graph) if labels[names[0]] == names[0] else None
        yield {**choice._asdict(), **({"match": pattern} if pattern else ends)}


def _pattern_of(names: Sequence[str], graph: Graph) -> str | None:
    """Return a pattern that selects these layers alone: the name of one, or a path and a star."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    path = "".join(
        f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels)
    )
    if re.search(r"[*?]", path if names[1:] else names[0]):
        return None
    if not names[1:]:
        return names[0]
    within = {name for name in graph.named if name.startswith(path)}
    within.update(
        part for node in graph.changed if node.name.startswith(path) for part in node.parts
    )
    return f"{path}*" if within == set(names) else None


def _flow(value: object) -> str:
    options: dict[str, Any] = {"width": math.inf, "sort_keys": False, "allow_unicode": True}
    return str(yaml.safe_dump(value, default_flow_style=True, **options)).strip()
