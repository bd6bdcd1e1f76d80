"""Cluster descriptions: findings, representative members and titles, from labels and attribute tables."""
