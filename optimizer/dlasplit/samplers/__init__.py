"""The Optuna samplers that propose plans. None of them touches a board."""
