"""The records that `check`, `rewrite`, `inspect` and `compare` return.

`--json` prints them with their field names as keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from dlasplit.results import Deployment
from dlasplit_workers.board import Row


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether the DLA can take one ONNX node and, if it cannot, the reason and a fix."""

    name: str
    op: str
    dla: bool
    reason: str | None
    fix: str | None
    subgraph: int | None
    """The number of the node's DLA subgraph, counted from 1."""

    rewrite: str | None
    """For a refused node, the name of the rewrite that moves its work onto the DLA."""

    module: str | None = None
    """The path of the PyTorch module that the node came from, where the file says it."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A rule or warning that keeps layers off the DLA. `reason` is that of its first layer."""

    reason: str
    fix: str | None
    layers: tuple[str, ...]

    share: float | None = None
    """The layers' share of the model's arithmetic."""

    bytes: int | None = None
    """The size, in INT8, of the tensors that cross between these layers and the DLA."""

    rewrites: tuple[str, ...] = ()
    """The rewrites that, between them, move the work of all these layers onto the DLA."""

    harmless: bool = False
    """True if the layers are constants, which do not keep their readers off the DLA."""


@dataclass(frozen=True, kw_only=True)
class Border:
    """A tensor that crosses into or out of a DLA subgraph."""

    name: str
    """The tensor's name or, if the files do not give that, the name of the layer that copies it."""

    direction: Literal["in", "out"]
    """Whether the tensor goes into the DLA or comes out of it."""

    bytes: int | None = None
    ms: float | None = None

    copied: bool | None = None
    """False where the two devices share the tensor as it is."""

    inferred: bool = False
    """True if only the copy's position beside a subgraph suggests that it crosses."""


@dataclass(frozen=True)
class Caution:
    """A warning that the verdicts on single nodes do not show, with the nodes that it concerns."""

    message: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DlaOnly:
    """How a model becomes an engine that leaves the GPU alone, or what is in the way."""

    is_possible: bool
    rewrites: tuple[str, ...]

    before: Mapping[str, str]
    after: Mapping[str, str]
    """The nodes that are cut off to run before the engine and after it, with their operators."""

    inputs: Mapping[str, tuple[int, ...] | None]
    outputs: Mapping[str, tuple[int, ...] | None]
    """The engine's own inputs and outputs, with their shapes."""

    obstacles: tuple[Cause, ...]


@dataclass(frozen=True, kw_only=True)
class Check:
    """The result of `check`: what the DLA can take of a model, and what keeps the rest off it."""

    model: str
    board: str
    by_rules: bool
    """True if no board was asked, so that the verdicts follow from the published limits."""

    dla_subgraphs: int
    max_subgraphs: int
    dla_share: float
    usable_share: float | None = None
    """The share of the arithmetic in the largest subgraphs, as many as a core takes."""

    layers: tuple[Verdict, ...]
    causes: tuple[Cause, ...]
    """The reasons for which nodes are refused, the costliest first."""

    borders: tuple[Border, ...]
    cautions: tuple[Caution, ...]

    constants: Mapping[str, tuple[str, ...]]
    """Each constant that TensorRT will call unsupported, harmlessly, with the nodes that read it.
    """

    dla_only: DlaOnly | None = None
    """The answer to `--dla-only`, if that was asked."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """One application of a rewrite, with the nodes that it replaced."""

    rewrite: str
    nodes: tuple[str, ...]
    error: float
    """The relative error that the rewrite causes at the output of those nodes."""


@dataclass(frozen=True, kw_only=True)
class Rewriting:
    """The result of `rewrite`: the rewrites applied, and a check of the model before and after."""

    steps: tuple[Step, ...]
    output_error: float | None
    """The largest relative error of an output for one random input, if it could be measured."""

    before: Check
    after: Check


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """A DLA subgraph of an inspected engine. Its time and its nodes are `None` if unknown."""

    name: str
    ms: float | None
    nodes: tuple[str, ...] | None
    inferred: bool
    """True if the files do not name the nodes, which were worked out from the model."""


@dataclass(frozen=True)
class Fatal:
    """The log line that ended a failed build or run, if there is one, and what to do about it."""

    line: str | None
    advice: str
    source: str | None = None
    """Where the error is reported, if it is a known one."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One build or timing that `inspect` found. Whatever its files do not say is `None`."""

    files: tuple[str, ...]
    status: Literal["passed", "failed", "cut-short"] | None
    fatal: Fatal | None
    facts: Mapping[str, str]
    """What the files say of the setup, under keys such as `tensorrt`, `device` and `precision`."""

    dla_subgraphs: int | None
    dla_layers: int | None
    gpu_layers: int | None

    latency_ms: float | None
    latency_mean_ms: float | None
    host_latency_mean_ms: float | None
    throughput_qps: float | None
    build_s: float | None

    profile_ms: float | None
    dla_ms: float | None
    transfer_ms: float | None
    reformat_ms: float | None
    """The time of all copies, whether they cross a border or join two GPU layers."""

    inferred: tuple[str, ...]
    """The names of the fields above whose values rest only on the rows' names or order."""

    subgraphs: tuple[Subgraph, ...]
    on_gpu: tuple[str, ...]
    fallback_warnings: int | None
    causes: tuple[Cause, ...]
    borders: tuple[Border, ...]
    """The tensors that cross into or out of the DLA, the costliest first."""

    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Inspection(Run):
    """The result of `inspect`. The inherited fields describe the last of `runs`."""

    runs: tuple[Run, ...]


@dataclass(frozen=True, kw_only=True)
class Side:
    """One of the two engines in a comparison: a trial of a study, or a run from a file."""

    source: str
    trial: int | None
    simulated: bool
    latency_ms: float | None
    profile_ms: float | None
    dla_subgraphs: int | None

    has_best: bool = True
    """This is false for a study in which nothing keeps the limits. Its closest then stands in."""

    deployment: Deployment | None = None
    """For the study of a deployment, its best. `trial` is then that joint run."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """The profile rows that do the same work in both engines, and the difference in their time.

    The kind and the time are `None` for an engine that has no such rows.
    """

    name: str
    kind_a: str | None
    kind_b: str | None
    """Like `kind_a`: `gpu`, `dla`, `transfer`, `reformat`, or `gpu+dla` for rows on both."""

    a_ms: float | None
    b_ms: float | None
    delta_ms: float


@dataclass(frozen=True, kw_only=True)
class SharedPlan:
    """A plan that both studies measured, with its latency in each."""

    name: str
    a_ms: float
    b_ms: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `compare`: the layers and copies behind the difference between two engines."""

    a: Side
    b: Side
    identity: Mapping[str, tuple[str, str]]
    """The facts of the setup that are known for both engines and differ, with both values."""

    slowdown: float | None
    """The share by which B takes longer than A, or `None` if they have no time in common.

    For deployments it is in the time for an image if they run flat out, and else in the worst p99.
    """

    layers: tuple[Change, ...]
    """The changes in the layers. Here and in `reformats`, the largest difference comes first."""

    reformats: tuple[Change, ...]
    shared_plans: tuple[SharedPlan, ...]
    notes: tuple[str, ...]

    passes: bool | None = None
    """Whether B keeps the limit on the slowdown, if one was given. The last note says why."""


@dataclass(frozen=True, kw_only=True)
class BestEngine:
    """What a service tells of a study's best engine, for a comparison on another machine."""

    side: Side
    setup: Mapping[str, str]
    tensorrt: tuple[int, ...]
    rows: tuple[Row, ...]
