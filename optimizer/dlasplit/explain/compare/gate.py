"""Holding a comparison to a limit on the slowdown, as `compare --max-slowdown` does."""

from dlasplit.explain.records import Comparison
from dlasplit_spaces.errors import InputError


def slowdown_verdict(comparison: Comparison, most: float) -> tuple[bool, str]:
    """Tell whether B keeps the limit, with a sentence. What cannot be judged never passes."""
    slowdown = comparison.slowdown
    if not 0 <= most < 1:
        raise InputError(f"--max-slowdown {most:g} means {most:.0%}. Give one like 5% or 0.05.")
    if comparison.a.simulated != comparison.b.simulated:
        raise InputError(
            "A simulated time cannot be held against a measured one. Give two of a kind."
        )
    if slowdown is None:
        raise InputError("A and B have no time in common. Give both a latency, or both a profile.")
    is_kept = slowdown <= most
    change = f"{abs(slowdown):.1%} {'longer' if slowdown > 0 else 'less'}"
    return (
        is_kept,
        f"B takes {change} than A, {'within' if is_kept else 'past'} the limit of {100 * most:g}%.",
    )
