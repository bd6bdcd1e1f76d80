"""Every method through every interface, on many shapes and sizes: ``python -m benchmarks.suite --help``."""
