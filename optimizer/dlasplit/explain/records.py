"""What `check`, `rewrite`, `inspect` and `compare` find, under the names that `--json` prints."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether the DLA can take an ONNX node."""

    name: str
    op: str
    dla: bool
    reason: str | None
    fix: str | None
    subgraph: int | None
    """Counted from 1."""

    rewrite: str | None
    """For a node that is refused, the one that gets its work onto the DLA."""

    module: str | None = None
    """The path of the PyTorch module that the node came from, where the file says it."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """The layers that one rule or warning keeps off the DLA. `reason` is that of the first."""

    reason: str
    fix: str | None
    layers: tuple[str, ...]

    share: float | None = None
    """Their part of the model's arithmetic."""

    bytes: int | None = None
    """What crosses the DLA's borders to reach or leave them, in INT8."""

    rewrites: tuple[str, ...] = ()
    """Those that get some of them onto the DLA."""

    harmless: bool = False
    """They are constants, which keep no layer that reads them off the DLA."""


@dataclass(frozen=True, kw_only=True)
class Border:
    name: str
    """The tensor or, where the file does not name that, the copy."""

    direction: Literal["in", "out"]
    """Into the DLA, or out of it."""

    bytes: int | None = None
    ms: float | None = None

    copied: bool | None = None
    """False where the two devices share the tensor as it is."""

    inferred: bool = False
    """Only the copy's place beside a subgraph says that it crosses."""


@dataclass(frozen=True)
class Caution:
    message: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Check:
    model: str
    board: str
    by_rules: bool
    """No board was asked: the verdicts are those of the published limits."""

    dla_subgraphs: int
    max_subgraphs: int
    dla_share: float
    layers: tuple[Verdict, ...]
    causes: tuple[Cause, ...]
    """The worst first."""

    borders: tuple[Border, ...]
    cautions: tuple[Caution, ...]

    constants: Mapping[str, tuple[str, ...]]
    """The nodes that read each constant which TensorRT will call unsupported, to no effect."""


@dataclass(frozen=True, kw_only=True)
class Step:
    rewrite: str
    nodes: tuple[str, ...]
    error: float
    """Relative, at the output of those nodes."""


@dataclass(frozen=True, kw_only=True)
class Rewriting:
    steps: tuple[Step, ...]
    output_error: float | None
    before: Check
    after: Check


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    name: str
    ms: float | None
    nodes: tuple[str, ...] | None
    inferred: bool
    """The file does not name its nodes. They were worked out from the model."""


@dataclass(frozen=True)
class Fatal:
    line: str | None
    advice: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """One build or timing. Whatever its files do not say is `None`."""

    files: tuple[str, ...]
    status: Literal["passed", "failed", "cut-short"] | None
    fatal: Fatal | None
    facts: Mapping[str, str]
    """Such as `tensorrt`, `device` and `precision`."""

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
    """All copies, whether they cross a border or join two GPU layers."""

    inferred: tuple[str, ...]
    """The figures above that rest on the rows' names or order alone."""

    subgraphs: tuple[Subgraph, ...]
    on_gpu: tuple[str, ...]
    fallback_warnings: int | None
    causes: tuple[Cause, ...]
    borders: tuple[Border, ...]
    """The costliest first."""

    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Inspection(Run):
    """The last run, and all of them."""

    runs: tuple[Run, ...]


@dataclass(frozen=True, kw_only=True)
class Side:
    source: str
    trial: int | None
    simulated: bool
    latency_ms: float | None
    profile_ms: float | None
    dla_subgraphs: int | None


@dataclass(frozen=True, kw_only=True)
class Change:
    """The rows that do the same work on both sides. A time is `None` on a side without any."""

    name: str
    kind_a: str | None
    kind_b: str | None
    """`gpu`, `dla`, `transfer` or `reformat`; `gpu+dla` for rows on both devices."""

    a_ms: float | None
    b_ms: float | None
    delta_ms: float


@dataclass(frozen=True, kw_only=True)
class SharedPlan:
    """A plan that both studies measured."""

    name: str
    a_ms: float
    b_ms: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: Side
    b: Side
    identity: Mapping[str, tuple[str, str]]
    """What is known of both and differs."""

    layers: tuple[Change, ...]
    """The largest difference first, here and in `reformats`."""

    reformats: tuple[Change, ...]
    shared_plans: tuple[SharedPlan, ...]
    notes: tuple[str, ...]
