"""Combine given partitions into one, without an n x n matrix."""
