"""Random numbers inside kernels: SplitMix64, one stream per task, so that the thread count changes no result."""

import numpy as np

from graphclust.core.typing import Array
from graphclust.runtime.jit import kernel

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def create_rng_states(seed: int, n_streams: int, purpose: int = 0) -> Array:
    """Create the initial states of independent random streams.

    Parameters
    ----------
    seed : int
        The user's seed.
    n_streams : int
        The number of streams. Stream i is the same for every value of ``n_streams``.
    purpose : int, default=0
        A second seed, which separates the stages of one job.

    Returns
    -------
    ndarray of shape (n_streams, 1)
        Row i is the ``rng_state`` of task i.
    """
    return np.random.default_rng([seed, purpose]).integers(2**64, size=(n_streams, 1), dtype=np.uint64)


@kernel
def mix_bits(state: np.uint64) -> np.uint64:
    """Return the 64 random bits of a state, by SplitMix64's output function."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def draw_bits(rng_state: Array) -> np.uint64:
    """Advance ``rng_state`` of shape (1,), and return 64 random bits."""
    rng_state[0] += _INCREMENT
    return mix_bits(rng_state[0])


@kernel
def draw_uniform(rng_state: Array) -> float:
    """Return a uniform float in [0, 1)."""
    return float(draw_bits(rng_state) >> np.uint64(11)) * 2.0**-53


@kernel
def draw_integer(rng_state: Array, high: int) -> int:
    """Return a uniform integer in [0, high)."""
    return int(draw_uniform(rng_state) * high)
