"""What a study stores: its folder, its settings, and its trials in Optuna's database."""
