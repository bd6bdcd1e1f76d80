import numpy as np
import pandas as pd
import pytest

from graphclust.graph.key_lookup import KeyLookup, select_distinct_keys


@pytest.mark.parametrize(("low", "high"), [(-40, 160), (0, 10**6), (-(2**63), 2**63 - 1)])
def test_key_lookup_integer_keys_match_pandas(low, high):
    rng = np.random.default_rng(0)
    values = rng.integers(low, high, 100)
    repeated = pd.Index(rng.choice(values, 200))
    keys = select_distinct_keys(repeated)
    assert keys.equals(repeated.unique())
    source, target = pd.Series(values), pd.Series(np.append(values[2:], [-(2**63), 2**63 - 1]))
    expected = [keys.get_indexer(source), keys.get_indexer(target)]
    assert np.array_equal(KeyLookup.from_keys(keys).find_endpoints(source, target), expected)
