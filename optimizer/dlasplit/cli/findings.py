"""Printing the results of `check`, `rewrite`, `inspect`, `compare` and `doctor` for people."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from dlasplit.cli.deployments import print_side_by_side
from dlasplit.cli.terminal import labelled, plain
from dlasplit.doctor.records import Diagnosis
from dlasplit.explain import wording
from dlasplit.explain.records import (
    Border,
    Cause,
    Change,
    Check,
    Comparison,
    DlaOnly,
    Inspection,
    Rewriting,
    Run,
    Side,
    Verdict,
)
from dlasplit_spaces.text import count, first_few

_MOST_ROWS = 8
_MOST_CAUSES = 12
_MOST_RUNS = 4
_LONGEST_NAME = 110


def print_check(screen: Console, check: Check, every_layer: bool) -> None:
    _heading(screen, check.model)
    _say(screen, wording.verdict_source(check), wording.outcome(check))
    if check.dla_only and not every_layer:
        _print_dla_only(screen, check.dla_only)
        return
    if check.causes:
        _heading(screen, "What keeps layers off the DLA, the worst first")
        _causes(screen, check.causes, every_layer)
    if check.borders:
        total = wording.size(sum(border.bytes or 0 for border in check.borders))
        _heading(
            screen, f"{count(len(check.borders), 'border')}: {total} in INT8, twice that in FP16"
        )
        largest = sorted(check.borders, key=lambda border: -(border.bytes or 0))
        rows = [
            (wording.size(border.bytes), wording.way(border), border.name) for border in largest
        ]
        _rows(screen, rows, "rll", None if every_layer else _MOST_ROWS)
    if check.cautions or check.constants:
        screen.print()
    for caution in check.cautions:
        screen.print(
            labelled("Caution: ", "yellow", f"{caution.message} {first_few(caution.layers, 2)}")
        )
    if check.constants:
        _say(screen, wording.constants(check))
    if every_layer:
        _heading(screen, "Every node")
        rows = [
            (f"DLA {verdict.subgraph}" if verdict.dla else "GPU", verdict.op, _node_line(verdict))
            for verdict in check.layers
        ]
        _rows(screen, rows, "lll", None)
    if check.dla_only:
        _print_dla_only(screen, check.dla_only)


def _print_dla_only(screen: Console, found: DlaOnly) -> None:
    screen.print()
    _say(screen, wording.dla_only(found))
    if not found.is_possible:
        _heading(screen, "In the way")
        _causes(screen, found.obstacles, every_layer=True)
        return
    _heading(screen, "The engine's tensors")
    rows = [
        (side, "x".join(map(str, shape or ())), name)
        for side, tensors in (("in", found.inputs), ("out", found.outputs))
        for name, shape in tensors.items()
    ]
    _rows(screen, rows, "lrl", None)


def _node_line(verdict: Verdict) -> str:
    name = f"{verdict.name}, in {verdict.module}" if verdict.module else verdict.name
    return f"{name}: {verdict.reason}" if verdict.reason else name


def print_rewriting(screen: Console, rewriting: Rewriting) -> None:
    errors: dict[str, list[float]] = {}
    for step in rewriting.steps:
        errors.setdefault(step.rewrite, []).append(step.error)
    _heading(screen, "Rewrites" if errors else "No rewrite fits this model.")
    rows = [
        (name, count(len(own), "place"), f"error {max(own):.0e}") for name, own in errors.items()
    ]
    _rows(screen, rows, "lrl", None)
    screen.print()
    _say(
        screen,
        wording.verdict_source(rewriting.after),
        f"Before: {wording.outcome(rewriting.before)}",
        f"After: {wording.outcome(rewriting.after)}",
        "The outputs' relative error on a random input: "
        f"{wording.known(rewriting.output_error, '{:.0e}')}.",
    )


def print_inspection(
    screen: Console, inspection: Inspection, every_layer: bool, every_node: bool
) -> None:
    """Print the last few runs in full, after a list of all runs if there are several.

    `every_layer` lifts every limit on length, and `every_node` the one on a subgraph's nodes.
    """
    runs = inspection.runs
    if len(runs) > 1:
        _heading(screen, count(len(runs), "run"))
        rows = [
            (
                str(number),
                run.status or "",
                wording.known(run.dla_subgraphs),
                wording.ms(run.latency_ms),
                run.files[0],
            )
            for number, run in enumerate(runs, 1)
        ]
        _rows(screen, [("run", "", "subgraphs", "latency", "file"), *rows], "rlrrl", 100)
    numbered = list(enumerate(runs, 1))
    for number, run in numbered if every_layer else numbered[-_MOST_RUNS:]:
        files = ", ".join(run.files)
        _heading(screen, f"Run {number}: {files}" if len(runs) > 1 else files)
        _print_run(screen, run, every_layer, every_node)


def _print_run(screen: Console, run: Run, every_layer: bool, every_node: bool) -> None:
    most = None if every_layer else _MOST_ROWS
    _say(screen, wording.setting(run))
    if run.fatal:
        screen.print(labelled("Fatal: ", "bold red", run.fatal.line or "unknown"))
        screen.print(labelled("Next: ", "bold", run.fatal.advice))
        if run.fatal.source:
            screen.print(labelled("Source: ", "bold", run.fatal.source))
    _rows(screen, wording.figures(run), "ll", None)
    if run.subgraphs:
        _heading(screen, "DLA subgraphs: time, nodes, name")
        rows = [
            (
                f"{number}.",
                wording.ms(subgraph.ms),
                wording.nodes(subgraph),
                _nodes_below(subgraph.name, subgraph.nodes, every_layer or every_node),
            )
            for number, subgraph in enumerate(run.subgraphs, 1)
        ]
        _rows(screen, rows, "rrrl", None if every_layer else 16)
    if run.on_gpu and (run.subgraphs or every_layer):
        _heading(screen, "On the GPU")
        _rows(screen, [(_short(name),) for name in run.on_gpu], "l", most)
    if run.causes:
        _heading(screen, f"Why layers fell back: {count(run.fallback_warnings or 0, 'warning')}")
        _causes(screen, run.causes, every_layer)
    if run.borders:
        _heading(screen, "Borders, the costliest first: time, size, way")
        _rows(screen, [_border(border) for border in run.borders], "rrll", most)
    if run.notes:
        screen.print()
    _say(screen, *run.notes)


def print_comparison(screen: Console, comparison: Comparison, every_layer: bool) -> None:
    a, b = comparison.a, comparison.b
    screen.print()
    _say(screen, f"A: {_side(a)}", f"B: {_side(b)}")
    for what, a_ms, b_ms in (
        ("Latency", a.latency_ms, b.latency_ms),
        ("Profile", a.profile_ms, b.profile_ms),
    ):
        if a_ms and b_ms:
            _heading(screen, f"{what}: {a_ms:.3f} to {b_ms:.3f} ms ({b_ms / a_ms - 1:+.1%})")
    if comparison.identity:
        _heading(screen, "What differs")
        differences = [
            (key, f"{in_a} -> {in_b}") for key, (in_a, in_b) in comparison.identity.items()
        ]
        _rows(screen, differences, "ll", None)
    if a.deployment and b.deployment:
        print_side_by_side(screen, {"A": a.deployment, "B": b.deployment})
    new = [change for change in comparison.reformats if change.a_ms is None]
    others = [change for change in comparison.reformats if change.a_ms is not None]
    for title, changes in (
        ("Layers", comparison.layers),
        ("New reformats", new),
        ("Other reformats", others),
    ):
        if changes := [change for change in changes if change.delta_ms]:
            _heading(screen, f"{title}: {sum(change.delta_ms for change in changes):+.3f} ms")
            rows = [("B - A", "A", "B", ""), *map(_change, changes)]
            _rows(screen, rows, "rrrl", None if every_layer else 1 + _MOST_ROWS)
    if comparison.shared_plans:
        _heading(screen, "Plans that both measured")
        rows = [
            (
                f"{plan.b_ms / plan.a_ms - 1:+.1%}",
                f"{plan.a_ms:.3f}",
                wording.ms(plan.b_ms),
                plan.name,
            )
            for plan in comparison.shared_plans
        ]
        _rows(screen, rows, "rrrl", None if every_layer else _MOST_ROWS)
    if comparison.notes:
        screen.print()
    _say(screen, *comparison.notes)


def print_diagnosis(screen: Console, diagnosis: Diagnosis) -> None:
    rows = []
    for finding in diagnosis.findings:
        lines = (finding.found, finding.meaning, finding.fix and f"Fix: {finding.fix}")
        rows.append((finding.state, finding.topic, "\n".join(filter(None, lines))))
    _rows(screen, rows, "lll", None)


def _side(side: Side) -> str:
    parts = [side.source]
    if side.trial is not None:
        parts.append(f"trial {side.trial}")
    if side.simulated:
        parts.append("simulated")
    return ", ".join([*parts, f"DLA subgraphs: {wording.known(side.dla_subgraphs)}"])


def _change(change: Change) -> tuple[str, ...]:
    times = ("none" if ms is None else f"{ms:.3f}" for ms in (change.a_ms, change.b_ms))
    kinds = dict.fromkeys(filter(None, (change.kind_a, change.kind_b)))
    return f"{change.delta_ms:+.3f}", *times, f"{_short(change.name)} ({' -> '.join(kinds)})"


def _border(border: Border) -> tuple[str, ...]:
    return (
        wording.cost(border),
        wording.size(border.bytes),
        wording.way(border),
        _short(border.name),
    )


def _nodes_below(name: str, nodes: Sequence[str] | None, every_node: bool) -> str:
    """Return a subgraph's name, with its nodes on the next line."""
    listed = first_few(nodes, len(nodes) if every_node else 4) if nodes else ""
    return "\n".join(filter(None, (_short(name), listed)))


def _short(name: str) -> str:
    return wording.fitted(name, _LONGEST_NAME)


def _causes(screen: Console, causes: Sequence[Cause], every_layer: bool) -> None:
    rows = []
    for number, cause in enumerate(causes, 1):
        weight = count(len(cause.layers), "layer")
        if cause.harmless:
            weight += ", harmless"
        if cause.share is not None:
            weight += f", {cause.share:.1%} of the arithmetic, {wording.size(cause.bytes)} crossing"
        layers = first_few(cause.layers, len(cause.layers) if every_layer else 2)
        fix = wording.fix(cause)
        lines = (cause.reason, f"{weight}: {layers}", fix and f"Fix: {fix}")
        rows.append((f"{number}.", "\n".join(filter(None, lines))))
    _rows(screen, rows, "rl", None if every_layer else _MOST_CAUSES)


def _heading(screen: Console, text: str) -> None:
    screen.print()
    screen.print(plain(text), style="bold")


def _say(screen: Console, *lines: str) -> None:
    for line in filter(None, lines):
        screen.print(plain(line))


def _rows(screen: Console, rows: Sequence[Iterable[str]], sides: str, most: int | None) -> None:
    """Print rows as aligned columns, and at most `most` of them.

    `sides` has an `l` or `r` for each column. In a file or a pipe, no name is broken in two.
    """
    table = Table.grid(padding=(0, 2))
    for number, side in enumerate(sides, 1):
        justify = "right" if side == "r" else "left"
        table.add_column(justify=justify, overflow="fold", no_wrap=number < len(sides))  # type: ignore[arg-type]
    for row in rows[:most]:
        table.add_row(*(plain(cell) for cell in row))
    options = screen.options if screen.is_terminal else screen.options.update_width(10_000)
    for line in screen.render_lines(Padding.indent(table, 2), options, pad=False):
        screen.print("".join(piece.text for piece in line).rstrip())
    if most is not None and len(rows) > most:
        screen.print(f"  and {len(rows) - most:,} more, which --all shows")
