"""Explanations of what runs where and why: `check`, `rewrite`, `inspect` and `compare`."""
