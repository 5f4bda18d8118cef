"""The phrases and number formats that the terminal and the HTML pages share."""

import functools
import re
from functools import lru_cache

from dlasplit.changes import count_operators
from dlasplit.explain.records import Border, Cause, Check, DlaOnly, Run, Subgraph
from dlasplit.figures import FIGURES
from dlasplit.results import Summary
from dlasplit_spaces.dla.fixes import LEAVE_ON_GPU
from dlasplit_spaces.ends.obstacles import END_LIMIT
from dlasplit_spaces.text import count, format_bytes

UNKNOWN = "unknown"

_MILLISECONDS = "{:.3f} ms"


@functools.lru_cache(maxsize=1024)
@lru_cache(maxsize=1024)
def rule_of(reason: str) -> str:
    """Return a reason with its numbers masked, so that reasons from one rule compare equal."""
    return re.sub(r"\b\d[\dx.]*", "#", reason)


def heading(figure: str) -> str:
    """Return the label of the figure with this name, capitalized for a table."""
    label = FIGURES[figure].label
    return label[0].upper() + label[1:]


def known(value: float | None, template: str = "{:,}") -> str:
    """Format a value with `template`, or return "unknown" for `None`."""
    return UNKNOWN if value is None else template.format(value)


def ms(value: float | None) -> str:
    return known(value, _MILLISECONDS)


def fitted(text: str, max_length: float) -> str:
    """Shorten a text by cutting out its middle, since a layer's name tells most at its ends."""
    third = int(max_length) // 3
    return text if len(text) <= max_length else f"{text[: third - 1]}\u2026{text[-2 * third :]}"


def size(value: int | None) -> str:
    return UNKNOWN if value is None else format_bytes(value)


def way(border: Border) -> str:
    """Say in which direction a tensor crosses."""
    text = "into the DLA" if border.direction == "in" else "out of the DLA"
    return _marked(text, is_inferred=border.inferred)


def cost(border: Border) -> str:
    """Say how long a tensor takes to cross, or that it needs no copy."""
    return "no copy" if border.copied is False else ms(border.ms)


def fix(cause: Cause) -> str:
    """Say how to remove a cause, by hand or with a rewrite, if a way is known."""
    is_replaced = bool(cause.rewrites) and cause.fix == LEAVE_ON_GPU
    sentences = [cause.fix] if cause.fix and not is_replaced else []
    if cause.rewrites:
        sentences.append(f"`dlasplit rewrite` fixes this ({', '.join(cause.rewrites)}).")
    return " ".join(sentences)


def verdict_source(check: Check) -> str:
    """Say whether a check's verdicts come from a board or from the rules."""
    if check.by_rules:
        return f"By the rules for {check.board}. No board was asked."
    return f"As {check.board} answers."


def outcome(check: Check) -> str:
    """Sum up how much of the model the DLA can take."""
    taken = sum(layer.dla for layer in check.layers)
    supported = (
        f"{taken:,} of {count(len(check.layers), 'node')} and {check.dla_share:.1%} of the "
        f"arithmetic, in {count(check.dla_subgraphs, 'subgraph')}"
    )
    if check.dla_subgraphs <= check.max_subgraphs:
        return f"The DLA can take {supported} (a core takes {check.max_subgraphs})."
    return (
        f"The DLA can take at most {known(check.usable_share, '{:.1%}')} of the arithmetic, since "
        f"a core takes {check.max_subgraphs} subgraphs. It supports {supported}."
    )


def dla_only(found: DlaOnly) -> str:
    """Say whether the DLA can run a model alone, and what a search changes for that."""
    sentences = [f"The DLA {'can' if found.is_possible else 'cannot'} run it alone."]
    if found.rewrites:
        sentences.append(f"A search rewrites it by {', '.join(found.rewrites)}.")
    for side, nodes in ("Before", found.before), ("After", found.after):
        if nodes:
            ops = count_operators(nodes.values(), most=8)
            sentences.append(f"{side} the engine, the CPU runs {ops}.")
    return " ".join(sentences if found.is_possible else [*sentences, END_LIMIT])


def constants(check: Check) -> str:
    """Explain that TensorRT's warnings about the model's constants are harmless."""
    in_doubt = {name for caution in check.cautions for name in caution.layers}
    on_dla = {layer.name for layer in check.layers if layer.dla} - in_doubt
    readers = [name for names in check.constants.values() for name in names if name in on_dla]
    example = f", as {readers[0]} does" if readers else ""
    return (
        f"TensorRT will call {count(len(check.constants), 'constant')} unsupported. That is "
        f"harmless: a layer that reads one can still run on the DLA{example}."
    )


def source(summary: Summary) -> str:
    """Say on which board a study's figures were measured or simulated."""
    how = "Not measured: these figures are from a" if summary.simulated else "Measured on"
    return f"{how} {summary.board}"


def setting(run: Run) -> str:
    """List a run's status and the known facts of its setup, on one line."""
    templates = {"tensorrt": "TensorRT {}", "dla_core": "DLA core {}"}
    facts = [templates.get(key, "{}").format(value) for key, value in run.facts.items()]
    status = [run.status.replace("-", " ").capitalize()] if run.status else []
    return ", ".join(status + [fact for fact in facts if fact != UNKNOWN])


def figures(run: Run) -> list[tuple[str, str]]:
    """Return a run's figures as labels and texts: the main ones always, the others if known."""

    def cell(field: str, template: str = "{:,}") -> str:
        value = getattr(run, field)
        is_inferred = value is not None and field in run.inferred
        return _marked(known(value, template), is_inferred=is_inferred)

    subgraphs = cell("dla_subgraphs")
    if run.dla_subgraphs is None and run.subgraphs and not run.subgraphs[0].inferred:
        subgraphs = f"at least {len(run.subgraphs)}"
    rows = [
        ("DLA subgraphs", subgraphs),
        ("DLA layers", cell("dla_layers")),
        ("GPU layers", cell("gpu_layers")),
        ("DLA time", cell("dla_ms", _MILLISECONDS)),
        (heading("transfer_ms"), cell("transfer_ms", _MILLISECONDS)),
        (f"{heading('latency_ms')} (median)", cell("latency_ms", _MILLISECONDS)),
    ]
    for label, value, template in (
        ("All reformats", run.reformat_ms, _MILLISECONDS),
        ("Whole profile", run.profile_ms, _MILLISECONDS),
        ("Throughput", run.throughput_qps, "{:.1f} per s"),
        ("Build time", run.build_s, "{:.1f} s"),
    ):
        if value is not None:
            rows.append((label, template.format(value)))
    return rows


def nodes(subgraph: Subgraph) -> str:
    """Say how many nodes a subgraph has."""
    if subgraph.nodes is None:
        return UNKNOWN
    return _marked(f"{len(subgraph.nodes):,}", is_inferred=subgraph.inferred)


def _marked(text: str, *, is_inferred: bool) -> str:
    return f"{text} (inferred)" if is_inferred else text
