"""Graphs derived from other data, such as neighbor graphs and bipartite projections."""
