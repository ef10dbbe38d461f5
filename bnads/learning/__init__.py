"""Counts in, networks out: pooled tables, priors, delays and the structure search."""
