from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import graphclust
from graphclust import InputError
from graphclust.entities.resolution import resolve_entities
from tests.support.scored_pairs import build_scored_graph, compute_pair_f1, make_scored_pairs, score_clique


@pytest.mark.parametrize(
    "transform",
    [lambda s: s, lambda s: 100 * s, lambda s: 30 * (s - 0.65), lambda s: logit(s) / np.log(2)],
    ids=["cosines", "percentages", "match weights", "log odds"],
)
def test_resolve_entities_any_score_scale_recovers_entities(transform):
    graph, labels = make_scored_pairs(0)
    result = resolve_entities(replace(graph, weight=transform(graph.weight)))
    assert compute_pair_f1(labels, result.labels) > 0.93


def test_resolve_entities_saturated_probabilities_equal_their_match_weights():
    graph, _ = make_scored_pairs(1)
    weights = 50 * (graph.weight - 0.65)
    from_probabilities = resolve_entities(replace(graph, weight=1 / (1 + 2**-weights)))
    assert np.array_equal(from_probabilities.labels, resolve_entities(replace(graph, weight=weights)).labels)


@pytest.mark.parametrize("size", [3, 5, 40])
@pytest.mark.parametrize("bridge_score", [0.72, 0.99])
@pytest.mark.parametrize("threshold", [None, 0.7])
def test_resolve_entities_one_false_link_keeps_entities_apart(size, bridge_score, threshold):
    scores = score_clique(range(size), 0.9) | score_clique(range(size, 2 * size), 0.9) | {(0, size): bridge_score}
    result = resolve_entities(build_scored_graph(scores), threshold=threshold)
    assert result.to_sets() == [set(range(size)), set(range(size, 2 * size))]


@pytest.mark.parametrize(("score", "n_entities"), [(0.97, 1), (0.05, 2), (12.0, 1), (-12.0, 2)])
def test_resolve_entities_single_pair_follows_its_score(score, n_entities):
    assert resolve_entities(build_scored_graph({(0, 1): score})).n_clusters == n_entities


@pytest.mark.parametrize("score", [0.1, -8.0])
def test_resolve_entities_only_low_scores_merges_nothing(score):
    graph, _ = make_scored_pairs(2)
    scores = score * np.random.default_rng(0).uniform(0.5, 1.5, graph.n_edges)
    is_kept = np.random.default_rng(1).random(graph.n_edges) < 0.3
    graph = replace(graph, source=graph.source[is_kept], target=graph.target[is_kept], weight=scores[is_kept])
    assert resolve_entities(graph).n_clusters == graph.n_nodes


def test_resolve_entities_entity_of_hundreds_stays_whole():
    graph, labels = make_scored_pairs(3)
    rng, n_records = np.random.default_rng(0), len(labels)
    scores = dict(zip(zip(graph.source, graph.target, strict=True), graph.weight, strict=True))
    large_pairs = n_records + np.argwhere(np.triu(rng.random((300, 300)) < 0.1, 1))
    scores |= dict(zip(map(tuple, large_pairs), rng.uniform(0.75, 0.99, len(large_pairs)), strict=True))
    assert len(set(resolve_entities(build_scored_graph(scores)).labels[n_records:])) == 1


@pytest.mark.parametrize("is_weighted", [False, True])
def test_resolve_entities_fraud_rings_leave_unrelated_accounts_alone(is_weighted):
    accounts, rng = nx.gnm_random_graph(3000, 3000, seed=0), np.random.default_rng(0)
    labels = np.arange(3000)
    labels[:64] = np.repeat(np.arange(8), 8)
    accounts.add_edges_from(pair for pair in score_clique(range(64), 1) if labels[pair[0]] == labels[pair[1]])
    accounts.remove_edges_from([pair for pair in accounts.edges if rng.random() < 0.2])
    for source, target, values in accounts.edges(data=True):
        values["shared"] = 1 + rng.poisson(1.5 if labels[source] == labels[target] else 0.05)
    result = resolve_entities(accounts, **({"similarity": "shared"} if is_weighted else {"weighted": False}))
    assert compute_pair_f1(labels, result.labels) > 0.85


def test_resolve_entities_hub_with_many_pairs_is_no_entity():
    result = resolve_entities(build_scored_graph({(0, leaf): 0.5 for leaf in range(1, 20_000)} | {(1, 2): 0.98}))
    assert result.labels[1] == result.labels[2] and np.bincount(result.labels).max() < 10


def test_resolve_entities_threshold_decides_in_place_of_model():
    graph = build_scored_graph({(0, 1): 0.3, (1, 2): 0.35, (3, 4): 0.29, (5, 6): 0.95})
    assert resolve_entities(graph, threshold=0.3).to_sets() == [{0, 1, 2}, {5, 6}, {3}, {4}]
    strict = resolve_entities(graph, threshold=0.96)
    assert strict.n_clusters == 7 and strict.select_review_pairs(1).loc[0, ["source", "target"]].tolist() == [5, 6]


def test_resolve_entities_pair_probabilities_are_calibrated():
    graph, labels = make_scored_pairs(4, n_entities=1500, true_mean=0.8, false_mean=0.6)
    probabilities = resolve_entities(graph).pair_probabilities(graph.source, graph.target)
    errors = probabilities - (labels[graph.source] == labels[graph.target])
    assert np.abs(np.bincount((probabilities * 9.999).astype(int), errors)).sum() / graph.n_edges < 0.1


def test_resolve_entities_record_tied_to_two_entities_has_low_confidence():
    scores = score_clique(range(4), 0.95) | score_clique(range(4, 8), 0.95) | {(member, 8): 0.9 for member in range(8)}
    confidence = resolve_entities(build_scored_graph(scores)).confidence
    assert confidence[8] < 0.7 and confidence[8] <= confidence.min()


def test_resolve_entities_no_pairs_gives_singletons():
    result = resolve_entities(nx.empty_graph(3), must_link=[(0, 2)])
    assert result.to_sets() == [{0, 2}, {1}] and result.confidence.tolist() == [1, 1, 1]
    assert result.select_review_pairs(5).empty


def test_resolve_entities_pair_listed_in_both_directions_counts_once():
    pairs = pd.DataFrame({"source": list("abcd"), "target": list("badc"), "score": [0.9, 0.9, 0.2, 0.2]})
    assert resolve_entities(pairs, similarity="score").data.weight.tolist() == [0.9, 0.2]


def test_resolve_entities_thread_count_changes_nothing():
    graph, _ = make_scored_pairs(5, n_entities=1000, false_per_record=8)
    results = []
    for n_threads in (1, 3):
        with graphclust.threads(n_threads):
            results.append(resolve_entities(graph))
    assert np.array_equal(results[0].labels, results[1].labels)
    assert np.array_equal(results[0].confidence, results[1].confidence)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[0.0, 1.0], [2.0, 5.0], [3.0, 3.0]], {}, "needs scored pairs"),
        (nx.Graph([(0, 1, {"km": 2.0})]), {"distance": "km"}, "similarity="),
        (nx.path_graph(3), {"threshold": 0.5}, "threshold=0.5 needs scores"),
        (nx.path_graph(3), {"threshold": "high"}, "threshold"),
    ],
)
def test_resolve_entities_invalid_input_raises(data, options, message):
    with pytest.raises(InputError, match=message):
        resolve_entities(data, **options)
