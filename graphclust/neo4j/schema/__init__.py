"""The labels, properties and options of stored runs."""
