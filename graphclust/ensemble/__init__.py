"""Run several clustering methods and combine their partitions."""
