"""Random spanning forests: samplers, exact formulas and summaries of draws."""
