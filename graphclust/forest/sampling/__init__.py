"""Samplers and exact formulas for random rooted spanning forests."""
