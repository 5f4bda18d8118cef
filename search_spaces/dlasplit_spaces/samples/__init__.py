"""A user's sample inputs: finding them, reading them, and making batches of them."""
