"""The search for a deployment, beside exhaustive search and what users do without it."""
