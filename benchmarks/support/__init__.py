"""Timing and data sets for the benchmarks."""
