"""The search loop, which proposes plans, has them measured and records the results."""
