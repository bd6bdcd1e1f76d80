"""Test a clustering function against Kleinberg's three axioms, which no function satisfies together.

Examples
--------
>>> report = probe("threshold", r=1, max_items=3, n_trials=20)
>>> report.scale_invariance.counterexample.distances.tolist()
[[0.0, 0.5], [0.5, 0.0]]
>>> report.richness.verdict, report.consistency.verdict
('none found', 'none found')
"""

from graphclust.axioms.probing import kleinberg_table, probe
from graphclust.axioms.results import Change, Finding, Report, Unreached

__all__ = ["Change", "Finding", "Report", "Unreached", "kleinberg_table", "probe"]
