"""The Optuna samplers that propose plans. None of them touches a board.

The guided sampler is an adapter over `dlasplit.strategy`, where the next plan is chosen.
"""
