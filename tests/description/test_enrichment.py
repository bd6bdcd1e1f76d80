"""The significance tests, against scipy and simulation."""

import numpy as np
import pandas as pd
from scipy import stats

from graphclust.description.encoding import Numbers
from graphclust.description.enrichment import Candidates, compute_p_values, select_discoveries
from graphclust.description.ranges import find_enriched_ranges


def test_compute_p_values_bounds_hypergeometric_tail_tightly():
    rng = np.random.default_rng(0)
    totals, sizes = rng.integers(1, 250, (2, 2000))
    counts = rng.integers(np.minimum(totals, sizes) + 1)
    expected, bound = stats.hypergeom.sf(counts - 1, 500, totals, sizes), compute_p_values(counts, totals, sizes, 500)
    assert (bound >= expected * (1 - 1e-9)).all()
    assert (bound <= 1.15 * expected)[expected < 0.001].all()


def test_select_discoveries_equals_scipy():
    p_values = np.random.default_rng(0).random(200) ** 4
    selected = select_discoveries(Candidates(pd.DataFrame({"p_value": p_values}), 200), 0.05)
    assert selected.index.tolist() == np.flatnonzero(stats.false_discovery_control(p_values) <= 0.05).tolist()


def test_find_enriched_ranges_with_random_labels_has_valid_p_values():
    rng = np.random.default_rng(0)
    candidates = find_enriched_ranges(np.arange(40_000) % 5000, Numbers(rng.normal(size=40_000), "number"))
    assert 0.005 < (candidates.table["p_value"] <= 0.01).sum() / candidates.n_tests < 0.013
