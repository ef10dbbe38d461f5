"""History in, networks out: a model of terms for each stage, its solver, and the graph's search."""
