"""Kernel compilation, SIMD, threads, dask, random streams, memory checks and progress reports."""
