"""Choosing the next plan to build, by Thompson sampling and expected improvement."""
