"""Anticlustering: partition items into groups that are as similar as possible. The entry point is ``api.anticlusters``.

``inputs``, ``encoding`` and ``constraint_inputs`` read the arguments. ``constraints`` expresses every constraint as
bounds on per-group counts, and ``initialization`` finds labels that satisfy them. ``local_search`` then optimizes one
of the ``objectives`` by linear ``assignment`` and simulated ``annealing``. Every step preserves feasibility.

A *unit* is a connected component of the must-link relation, usually one item. Units have the same *type* if they count
equally in every constraint, so that swapping them preserves feasibility. *Work* is a deterministic cost measure, in
swap evaluations of a few nanoseconds each.
"""
