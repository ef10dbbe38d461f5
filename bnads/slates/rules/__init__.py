"""A policy, and its rules as masks and caps on a catalog."""
