"""Finding the layers and copies that are behind the difference between two engines."""

from collections.abc import Hashable, Iterator, Sequence

from dlasplit.explain.compare.inputs import ComparedEngine, counterparts
from dlasplit.explain.records import Change, Comparison, SharedPlan
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.snapshot import Snapshot
from dlasplit_spaces.dla.known_build_failures import odd_group_width
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.text import count
from dlasplit_workers.board import Row
from dlasplit_workers.parsers.names import parse_copy_name, parts

_Pair = tuple[list[Row], list[Row]]
"""The rows of the first engine and of the second that do the same work."""


def compare_engines(a: ComparedEngine, b: ComparedEngine) -> Comparison:
    """Match the two engines' profile rows, and rank the differences in their times."""
    by_tensor = bool(a.study and b.study)
    has_rows = bool(a.rows and b.rows)
    layers = _matched_layers(a.rows, b.rows) if has_rows else []
    copies = _matched_copies(a.rows, b.rows, by_tensor) if has_rows else []
    times = (a.side.latency_ms, b.side.latency_ms), (a.side.profile_ms, b.side.profile_ms)
    return Comparison(
        a=a.side,
        b=b.side,
        identity={
            key: (value, b.identity[key])
            for key, value in a.identity.items()
            if b.identity.get(key, value) != value
        },
        slowdown=next((new / old - 1 for old, new in times if old and new), None),
        layers=_changes(layers),
        reformats=_changes(copies),
        shared_plans=tuple(_shared_plans(a.study, b.study)) if a.study and b.study else (),
        notes=tuple(_notes(a, b, layers)),
    )


def _is_copy(row: Row) -> bool:
    return row.kind in ("transfer", "reformat")


def _matched_layers(a: Sequence[Row], b: Sequence[Row]) -> list[_Pair]:
    """Pair the rows that are not copies, joining all rows that share a node.

    Rows cannot be paired by name, since two builds may fuse the nodes differently.
    """
    parent: dict[str, str] = {}

    def key(row: Row) -> str:
        """Prefer a row's first node, since in another export its name may be another node's."""
        return row.nodes[0] if row.nodes else row.name

    def find(name: str) -> str:
        """Return the root of a node's set in the union-find forest, shortening the path to it."""
        while parent.setdefault(name, name) != name:
            grandparent = parent[parent[name]]
            parent[name] = grandparent
            name = grandparent
        return name

    rows = [(side, row) for side, own in enumerate((a, b)) for row in own if not _is_copy(row)]
    for _, row in rows:
        for node in row.nodes:
            parent[find(node)] = find(key(row))
    pairs: dict[str, _Pair] = {}
    for side, row in rows:
        pairs.setdefault(find(key(row)), ([], []))[side].append(row)
    return list(pairs.values())


def _matched_copies(a: Sequence[Row], b: Sequence[Row], by_tensor: bool) -> list[_Pair]:
    """Pair the copies by their tensor if `by_tensor`, or else by the layer that they serve."""

    def key(row: Row) -> Hashable:
        if by_tensor and row.tensor:
            return row.tensor
        copy = parse_copy_name(row.name)
        return (copy.side, copy.number, *parts(copy.layer)[:1]) if copy else row.name

    pairs: dict[Hashable, _Pair] = {}
    for side, rows in enumerate((a, b)):
        for row in filter(_is_copy, rows):
            pairs.setdefault(key(row), ([], []))[side].append(row)
    return list(pairs.values())


def _changes(pairs: Sequence[_Pair]) -> tuple[Change, ...]:
    """Return the difference within each pair, the largest first.

    A pair is named after the slowest row of the engine that needs fewer rows for the work.
    """
    changes = []
    for a, b in pairs:
        a_ms, b_ms = (sum(row.ms for row in rows) if rows else None for rows in (a, b))
        kind_a, kind_b = ("+".join(sorted({r.kind for r in rows}, reverse=True)) for rows in (a, b))
        fewest = min((rows for rows in (b, a) if rows), key=len)
        more = f" and {count(len(fewest) - 1, 'more row')}" if len(fewest) > 1 else ""
        changes.append(
            Change(
                name=max(fewest, key=lambda row: row.ms).name + more,
                kind_a=kind_a or None,
                kind_b=kind_b or None,
                a_ms=a_ms,
                b_ms=b_ms,
                delta_ms=(b_ms or 0) - (a_ms or 0),
            )
        )
    return tuple(sorted(changes, key=lambda change: -abs(change.delta_ms)))


def _shared_plans(a: Snapshot, b: Snapshot) -> Iterator[SharedPlan]:
    """Yield the plans that both studies measured, even under other names for the nodes."""

    def key(plan: Plan) -> Hashable:
        return plan.automatic, plan.options, frozenset(plan.layers.items())

    theirs = {key(trial.plan): trial for trial in b.trials if trial.figures}
    by_variant = {trial.plan.variant: trial.plan for trial in a.trials}
    names = {variant: counterparts(a, b, plan) for variant, plan in by_variant.items()}
    for ours in a.trials:
        match = theirs.get(key(names[ours.plan.variant].translate(ours.plan)))
        if ours.figures and match and match.figures:
            numbers = f"trials {ours.number}, {match.number}"
            name = baseline_name(ours.baseline) if ours.baseline else numbers
            yield SharedPlan(name=name, a_ms=ours.figures.latency_ms, b_ms=match.figures.latency_ms)


def _notes(a: ComparedEngine, b: ComparedEngine, layers: Sequence[_Pair]) -> Iterator[str]:
    """Yield what to bear in mind when reading the comparison."""
    if a.side.simulated != b.side.simulated:
        yield "One side is simulated and the other measured, so their difference says little."
    for letter, engine in ("A", a), ("B", b):
        yield from (f"{letter}: {note}" for note in engine.notes)
        if not engine.rows:
            yield f"{engine.side.source} has no whole profile, so no layer can be named."
    if layers and not any(ours and theirs for ours, theirs in layers):
        yield "The two have no layer in common. Are they of one model?"
    if a.study and b.study and a.plan != b.plan:
        yield "The two plans differ. `search --start-from` measures one study's best in another."
    if b.study and b.plan and a.tensorrt and a.tensorrt < (8, 6) <= b.tensorrt:
        graph = b.study.space.variant_of(b.plan).graph
        on_gpu = (graph.named[name] for row in b.rows if row.kind == "gpu" for name in row.nodes)
        if odd := sum(bool(odd_group_width(graph, node)) for node in on_gpu):
            yield (
                f"The GPU runs {count(odd, 'grouped convolution')} of a width that is reported to "
                "be slower from TensorRT 8.6 on. See `dlasplit check`."
            )
