"""What either solver gives the planner."""

from collections.abc import Sequence
from typing import NamedTuple

from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.deployment.engines import Slot, Slots


class Candidates(NamedTuple):
    """Deployments that could be tried. Of two that promise the same, the earlier is preferred."""

    options: Sequence[Slot]

    choices: Indices
    """A row for each deployment, which picks from `options`. There, -1 stands for no engine."""

    costs: Floats
    """The predicted objective, as `runs.cost_of` defines it."""

    probabilities: Floats
    """The probability that every model keeps its rate and its deadline."""

    def slots(self, row: int) -> Slots:
        return tuple(self.options[choice] for choice in self.choices[row] if choice >= 0)
