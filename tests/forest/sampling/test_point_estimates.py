from itertools import product

import networkx as nx
import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from graphclust import InputError, Result, forest_posterior, sample_forests

PARTITIONS = np.array(
    [p for p in product(range(6), repeat=6) if all(p[i] <= max(p[:i], default=-1) + 1 for i in range(6))]
)


def compute_reference_losses(partitions, draws, loss):
    """Return the losses (n_partitions, n_draws), from the co-clustering matrices."""
    one, other = ((labels[:, :, None] == labels[:, None, :]) for labels in (partitions, draws))
    if loss == "binder":
        return (one[:, None] != other).sum(axis=(2, 3)) / (draws.shape[1] * (draws.shape[1] - 1))
    return np.log(one.sum(axis=2)[:, None] * other.sum(axis=2) / (one[:, None] & other).sum(axis=3) ** 2).mean(axis=2)


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("seed", range(5))
def test_point_estimate_matches_exhaustive_optimum(seed, loss):
    draws = forest_posterior(np.random.default_rng(seed).normal(size=(6, 2)), 0.7, 0.15, 100)
    result = draws.point_estimate(loss)
    optimum = compute_reference_losses(PARTITIONS, draws.labels, loss).mean(axis=1).min()
    assert compute_reference_losses(result.labels[None], draws.labels, loss).mean() == pytest.approx(optimum)
    assert result.details["expected_loss"] == pytest.approx(optimum) == draws.expected_loss(result, loss)


def test_point_estimate_beats_every_draw():
    draws = sample_forests(nx.les_miserables_graph(), 0.5, 60, similarity="weight")
    result = draws.point_estimate()
    assert isinstance(result, Result)
    assert (
        result.details["expected_loss"] < compute_reference_losses(draws.labels, draws.labels, "vi").mean(axis=1).min()
    )
    assert result.probability_kind == "share"
    assert result.same_cluster("Valjean", "Cosette") == pytest.approx(draws.co_clustering("Valjean", "Cosette"))
    assert len(result.consensus_edges()) > 0
    first, second = draws.labels[:2]
    nats = entropy(np.bincount(first)) + entropy(np.bincount(second)) - 2 * mutual_info_score(first, second)
    assert compute_reference_losses(first[None], second[None], "vi")[0, 0] == pytest.approx(nats)


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_credible_ball_is_smallest_with_level(loss):
    draws = sample_forests(nx.barbell_graph(5, 1), 0.1, 200)
    ball = draws.credible_ball(level=0.8, loss=loss)
    distances = compute_reference_losses(ball.center[None], draws.labels, loss)[0]
    is_inside = distances <= ball.radius + 1e-12
    assert is_inside.mean() >= 0.8 > (distances < ball.radius - 1e-12).mean()
    assert compute_reference_losses(ball.center[None], ball.farthest[None], loss)[0, 0] == pytest.approx(ball.radius)
    assert (ball.coarsest.max() + 1, ball.finest.max() + 1) == (
        draws.n_trees[is_inside].min(),
        draws.n_trees[is_inside].max(),
    )


def test_point_estimate_without_draws_or_unknown_loss_raises():
    with pytest.raises(InputError, match="No draw was kept"):
        sample_forests(nx.path_graph(3), 1, 10, keep=0).point_estimate()
    with pytest.raises(InputError, match="binder"):
        sample_forests(nx.path_graph(3), 1, 10).point_estimate("rand")
    assert sample_forests(nx.path_graph(1), 1, 1).credible_ball().radius == 0
