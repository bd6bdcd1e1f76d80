"""Distances between points, and exact and approximate nearest-neighbor search."""
