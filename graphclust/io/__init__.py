"""Readers for tables and graph files, writers for result tables, and the serialization of results."""
