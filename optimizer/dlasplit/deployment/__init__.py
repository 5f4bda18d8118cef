"""The search for a deployment: which engines run together, on which DLA cores, in how many copies.

It is a level above plans. Each model keeps its own study and cost model, which offer engines along
the trade-off between latency and GPU time. A model of contention, fitted to joint runs, predicts
how those engines do together, and `planner.py` picks the next deployment to build or to run.
docs/deployments.md has the method.
"""
