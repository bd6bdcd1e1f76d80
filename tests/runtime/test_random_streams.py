import numpy as np
from scipy import stats

from graphclust.runtime.random_streams import create_rng_states, draw_integer


def test_create_rng_states_does_not_depend_on_stream_count():
    assert np.array_equal(create_rng_states(3, 10)[:4], create_rng_states(3, 4))


def test_draw_integer_is_uniform():
    rng_state = create_rng_states(0, 1)[0]
    assert stats.chisquare(np.bincount([draw_integer(rng_state, 7) for _ in range(7000)])).pvalue > 0.001
