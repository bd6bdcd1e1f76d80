"""Errors, validation, type aliases and option declarations. Nothing here imports another graphclust package."""
