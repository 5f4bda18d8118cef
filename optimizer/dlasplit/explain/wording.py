"""Phrases that the terminal and the pages share."""

import functools
import re

from dlasplit.explain.records import Border, Cause, Check, Run, Subgraph
from dlasplit.results import Summary
from dlasplit_spaces.text import amount, count

UNKNOWN = "unknown"


@functools.lru_cache(maxsize=1024)
def rule_of(reason: str) -> str:
    """What reasons have in common that differ in their numbers alone."""
    return re.sub(r"\b\d[\dx.]*", "#", reason)


def known(value: float | None, form: str = "{:,}") -> str:
    return UNKNOWN if value is None else form.format(value)


def ms(value: float | None) -> str:
    return known(value, "{:.3f} ms")


def fitted(text: str, most: float) -> str:
    """Without its middle if it is too long. A layer's name tells most at its two ends."""
    third = int(most) // 3
    return text if len(text) <= most else f"{text[: third - 1]}\u2026{text[-2 * third :]}"


def size(value: int | None) -> str:
    return UNKNOWN if value is None else amount(value)


def way(border: Border) -> str:
    text = "into the DLA" if border.direction == "in" else "out of the DLA"
    return text + " (inferred)" * border.inferred


def cost(border: Border) -> str:
    return "no copy" if border.copied is False else ms(border.ms)


def fix(cause: Cause) -> str:
    by_rewrite = f"`dlasplit rewrite` mends this ({', '.join(cause.rewrites)})."
    return " ".join(filter(None, (cause.fix, by_rewrite * bool(cause.rewrites))))


def judged_by(check: Check) -> str:
    if check.by_rules:
        return f"By the rules for {check.board}. No board was asked."
    return f"As {check.board} answers."


def outcome(check: Check) -> str:
    taken = sum(layer.dla for layer in check.layers)
    return (
        f"The DLA can take {taken:,} of {count(len(check.layers), 'node')} and "
        f"{check.dla_share:.1%} of the arithmetic, in {count(check.dla_subgraphs, 'subgraph')} "
        f"(a core takes {check.max_subgraphs})."
    )


def constants(check: Check) -> str:
    in_doubt = {name for caution in check.cautions for name in caution.layers}
    on_dla = {layer.name for layer in check.layers if layer.dla} - in_doubt
    readers = [name for names in check.constants.values() for name in names if name in on_dla]
    example = f", as {readers[0]} does" if readers else ""
    return (
        f"TensorRT will call {count(len(check.constants), 'constant')} unsupported. That is "
        f"harmless: a layer that reads one can still run on the DLA{example}."
    )


def source(summary: Summary) -> str:
    how = "Not measured: these figures are from a" if summary.simulated else "Measured on"
    return f"{how} {summary.board}"


def setting(run: Run) -> str:
    forms = {"tensorrt": "TensorRT {}", "dla_core": "DLA core {}"}
    facts = [forms.get(key, "{}").format(value) for key, value in run.facts.items()]
    status = [run.status.replace("-", " ").capitalize()] if run.status else []
    return ", ".join(status + [fact for fact in facts if fact != UNKNOWN])


def figures(run: Run) -> list[tuple[str, str]]:
    """The main ones always, and the others where the files have them."""
    least = (
        f"at least {len(run.subgraphs)}"
        if run.subgraphs and not run.subgraphs[0].inferred
        else UNKNOWN
    )

    def marked(key: str, text: str) -> str:
        return text + " (inferred)" * (key in run.inferred and text != UNKNOWN)

    main = [
        (
            "DLA subgraphs",
            least
            if run.dla_subgraphs is None
            else marked("dla_subgraphs", known(run.dla_subgraphs)),
        ),
        ("DLA layers", known(run.dla_layers)),
        ("GPU layers", marked("gpu_layers", known(run.gpu_layers))),
        ("DLA time", marked("dla_ms", ms(run.dla_ms))),
        ("Transfer time", marked("transfer_ms", ms(run.transfer_ms))),
        ("Latency (median)", ms(run.latency_ms)),
    ]
    others = [
        ("All reformats", ms(run.reformat_ms)),
        ("Whole profile", ms(run.profile_ms)),
        ("Throughput", known(run.throughput_qps, "{:.1f} per s")),
        ("Build time", known(run.build_s, "{:.1f} s")),
    ]
    return main + [(name, value) for name, value in others if value != UNKNOWN]


def nodes(subgraph: Subgraph) -> str:
    if subgraph.nodes is None:
        return UNKNOWN
    return f"{len(subgraph.nodes):,}{' (inferred)' * subgraph.inferred}"
