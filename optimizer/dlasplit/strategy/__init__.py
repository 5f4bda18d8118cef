"""Choosing the next plan to build, by Thompson sampling and expected improvement.

Start at `proposer`. It gets candidate plans from `acquisition` and, with `--front`, from `pareto`.
Both use `predictor` to solve the MILP for a posterior sample and to predict a plan's figures.
`margins` adjusts the limits that they solve for, and `option_sweep` tries the build options last.
"""
