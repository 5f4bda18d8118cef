"""Searching the neighbours of good plans, under the whole surrogate and all its samples at once.

The MILP sees one sample and a linear form of the residual. This search sees them all, and so finds
the plans near to its solutions and to the best known plans about which the model is most hopeful.

It is an evolutionary search. Each generation moves borders, merges or drops subgraphs, and gives
runs of groups another choice. The survivors are the plan that is best under each posterior sample,
and those with the highest expected improvement.
"""

from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Domains, Floats, Indices, as_mask
from dlasplit.cost_model.plan_costs import FigureSamples
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.predictor import Predictor
from dlasplit.strategy.scores import (
    excess,
    feasible_objective,
    improvements,
    objective_samples,
    priorities,
)
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, CHOICES

_GENERATION_SIZE = 400
_MOST_CHOICES = 150_000
"""The most groups' choices in one generation, which makes those of a large model smaller."""

_N_PROMISING = 12
_MOVE_PROBABILITIES = (1, 0.55, 0.2)  # of a first, a second and a third move in one child
_PENALTY_RANGE = (0.3, 10)  # on the relative excess over a limit, for the plans just beyond it

_DISTANCES = np.array(
    [
        [
            10 * (other.device != choice.device)
            + abs(BYTES_PER_ELEMENT[other.precision] - BYTES_PER_ELEMENT[choice.precision])
            for other in CHOICES
        ]
        for choice in CHOICES
    ]
)
_ON_OTHER_DEVICE = np.argmin(np.where(_DISTANCES < 10, np.inf, _DISTANCES), axis=1).astype(np.int8)


class Population(NamedTuple):
    """Plans of one variant with their figures. The most promising come first."""

    assignments: Indices
    figures: FigureSamples


def evolve(
    predictor: Predictor,
    goal: SolverGoal,
    starts: Indices,
    incumbent: Floats,
    generations: int,
) -> Population:
    """Return the best plans that descend from `starts`, which has an assignment in each row.

    `incumbent` is the objective to improve on under each sample.
    """
    rng, times = predictor.rng, {goal.minimize, *goal.max_ms}
    domains = predictor.domains(bisect_failures=predictor.failures.has_unexplained_failures)
    nearest, groups = _nearest_choices(domains), np.arange(len(domains))
    size = max(min(_GENERATION_SIZE, _MOST_CHOICES // len(domains)), _N_PROMISING)
    # The smallest types that will do, since the time goes with the size of the arrays.
    penalties = np.geomspace(*_PENALTY_RANGE, len(incumbent), dtype=np.float32)
    starts, incumbent = starts.astype(np.int8), incumbent.astype(np.float32)

    def predicted(assignments: Indices) -> Population:
        allowed = np.take(nearest, groups * len(CHOICES) + assignments)
        distinct = allowed[_distinct(allowed)]
        return Population(distinct, predictor.costs.figures(distinct, times))

    def survivors(population: Population) -> Population:
        figures = population.figures
        objective, over = objective_samples(figures, goal), excess(figures, goal)
        penalized = objective * (1 + penalties * over)
        # Where no plan is expected to improve anything, the nearest to doing so leads.
        expected = priorities(improvements(figures, goal, incumbent, predictor.noise))
        promising = np.lexsort((penalized.mean(axis=1), -expected))[: 4 * _N_PROMISING]
        feasible = feasible_objective(figures, goal, time_margin=predictor.noise)
        best = feasible.argmin(axis=0), penalized.argmin(axis=0)
        order = np.concatenate([promising, *best])
        rows = order[_distinct(population.assignments[order])]
        return Population(population.assignments[rows], figures.map(lambda array: array[rows]))

    population = survivors(predicted(starts))
    for _ in range(generations):
        plans = population.assignments
        parents = np.vstack(
            [
                rng.choice(plans[:_N_PROMISING], size * 5 // 10),
                rng.choice(plans, size * 4 // 10),
                rng.choice(starts, size // 10),
            ]
        )
        children = predicted(_mutated(parents, rng))
        figures = population.figures.followed_by(children.figures)
        population = survivors(Population(np.vstack([plans, children.assignments]), figures))
    return population


def _distinct(assignments: Indices) -> list[int]:
    """Return the number of one row for each different assignment, in the order of first sight."""
    return list({row.tobytes(): number for number, row in enumerate(assignments)}.values())


def _nearest_choices(domains: Domains) -> Indices:
    """Return, for each group and each choice, the nearest choice in that group's domain."""
    distances = np.where(as_mask(domains)[:, None], _DISTANCES, np.inf)
    return np.asarray(distances.argmin(axis=2), np.int8)


def _mutated(parents: Indices, rng: np.random.Generator) -> Indices:
    """Return a child of each parent, which is one to three moves away from it."""
    children = parents.copy()
    for probability in _MOVE_PROBABILITIES:
        rows = np.flatnonzero(rng.random(len(children)) < probability)
        children[rows] = _moved(children[rows], rng.choice(parents, len(rows)), rng)
    return children


def _moved(plans: Indices, others: Indices, rng: np.random.Generator) -> Indices:
    """Give one run of consecutive groups in each plan new choices.

    The run mostly starts at a border, and has a random length or ends at another border. It gets
    the choice from across that border, any one choice, the other device, or another plan's choices.
    """
    n_plans, n_groups = plans.shape
    rows, positions = np.arange(n_plans), np.arange(n_groups + 1, dtype=np.int32)

    def either(probability: float, first: Indices, second: Indices) -> Indices:
        is_first = rng.random((n_plans, *[1] * (second.ndim - 1))) < probability
        return np.where(is_first, first, second)

    # A border mostly means a change of device, and else one of precision too.
    kinds = either(0.75, np.take(ON_DLA, plans), plans)
    is_border = np.ones((n_plans, n_groups + 1), bool)
    is_border[:, 1:-1] = kinds[:, 1:] != kinds[:, :-1]
    row_of_border, borders = np.divmod(np.flatnonzero(is_border), n_groups + 1)
    n_borders = np.bincount(row_of_border, minlength=n_plans)
    first_border = np.cumsum(n_borders) - n_borders
    number, direction = rng.integers(n_borders), rng.choice((-1, 1), n_plans)
    start = either(0.7, borders[first_border + number], rng.choice(positions, n_plans))
    end_number = np.clip(number + direction * rng.geometric(0.6, n_plans), 0, n_borders - 1)
    length = np.exp(rng.random(n_plans) ** 2 * np.log(n_groups + 1)).astype(np.intp)
    end = either(0.3, borders[first_border + end_number], start + direction * length)

    across = plans[rows, np.clip(np.where(end > start, start - 1, start), 0, n_groups - 1)]
    in_use = others[rows, rng.integers(n_groups, size=n_plans)]
    any_choice = rng.integers([len(CHOICES)] * n_plans).astype(plans.dtype)
    single = either(0.5, across, either(0.5, in_use, any_choice))
    choices = either(0.7, single[:, None], either(0.5, np.take(_ON_OTHER_DEVICE, plans), others))
    low, high = np.sort([start, end], axis=0).astype(np.int32)[..., None]
    return np.where((low <= positions[:-1]) & (positions[:-1] < high), choices, plans)
