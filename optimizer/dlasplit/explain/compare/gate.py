"""Holding a comparison to a limit on the slowdown, as `compare --max-slowdown` does."""

from dataclasses import replace

from dlasplit.explain.records import Comparison
from dlasplit_spaces.errors import InputError


def held_to(comparison: Comparison, most: float | None) -> Comparison:
    """Return the comparison with its verdict under any limit. Raise if it cannot be judged."""
    slowdown = comparison.slowdown
    if most is None:
        return comparison
    if not 0 <= most < 1:
        raise InputError(f"--max-slowdown {most:g} means {most:.0%}. Give one like 5% or 0.05.")
    if comparison.a.simulated != comparison.b.simulated or "module" in comparison.identity:
        raise InputError("A and B are from different kinds of board. Time both on one kind.")
    if slowdown is None:
        raise InputError("A and B have no time in common. Give both a latency, or both a profile.")
    passes = slowdown <= most and comparison.b.has_best
    side = "within" if slowdown <= most else "past"
    verdict = f"B's time is {slowdown:+.1%} against A's, {side} the limit of {100 * most:g}%."
    if not comparison.b.has_best:
        verdict = "B fails, since none of its plans keeps the limits of its own search."
    return replace(comparison, passes=passes, notes=(*comparison.notes, verdict))
