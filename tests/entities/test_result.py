from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphclust
from graphclust.entities.resolution import resolve_entities
from tests.support.scored_pairs import build_scored_graph, compute_pair_f1, make_scored_pairs


@pytest.fixture(scope="module")
def result():
    return resolve_entities(make_scored_pairs(0, true_mean=0.8, false_mean=0.6)[0], must_link=[(0, 500)])


def test_chain_within_entity_follows_scored_or_required_pairs(result):
    known_pairs = {*zip(result.data.source.tolist(), result.data.target.tolist(), strict=True), (0, 500)}
    for first, *_, last in (sorted(entity) for entity in result.to_sets() if len(entity) > 1):
        chain = result.chain(first, last)
        assert (chain.nodes[0], chain.nodes[-1]) == (first, last)
        assert {tuple(sorted(step)) for step in pairwise(chain.nodes)} <= known_pairs
        assert len(set(result.labels[chain.nodes])) == 1 and chain.weakest.weight == min(chain.weights) >= 0.4


def test_same_cluster_unscored_pair_equals_weakest_link_on_path(result):
    forest = nx.empty_graph(len(result.labels))
    links = zip(*result.details["link_records"].T.tolist(), result.details["link_probabilities"], strict=True)
    forest.add_weighted_edges_from(links)
    scored_pairs = set(zip(result.data.source.tolist(), result.data.target.tolist(), strict=True))
    for first in range(0, len(result.labels), 40):
        paths = nx.shortest_path(forest, first)
        for second in range(first + 1, len(result.labels)):
            if (first, second) not in scored_pairs:
                weights = [forest.edges[step]["weight"] for step in pairwise(paths.get(second, []))]
                assert result.same_cluster(second, first) == min(weights, default=0)


def test_select_review_pairs_asks_each_pair_of_entities_once(result):
    questions = result.select_review_pairs(60)
    entity_pairs = np.sort(result.labels[questions[["source", "target"]].to_numpy()], axis=1)
    assert len(np.unique(entity_pairs, axis=0)) == 60 and questions.impact.is_monotonic_decreasing
    assert questions.same_entity.tolist() == np.equal(*entity_pairs.T).tolist()
    assert questions.probability.between(0.02, 0.98).all()


def test_select_review_pairs_finds_more_errors_than_random_pairs(result):
    graph, labels = make_scored_pairs(0, true_mean=0.8, false_mean=0.6)
    questions = result.select_review_pairs(40)
    error_rate = np.mean((labels[questions.source] == labels[questions.target]) != questions.same_entity)
    is_joined = result.labels[graph.source] == result.labels[graph.target]
    assert error_rate > 3 * np.mean(is_joined != (labels[graph.source] == labels[graph.target]))


def test_review_rounds_teach_model_what_scores_mean():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.5, 1, 2000)
    graph = build_scored_graph({(2 * pair, 2 * pair + 1): score for pair, score in enumerate(scores)})
    labels = np.arange(4000)
    labels[1::2] -= scores > 0.92  # nothing in the graph reveals this boundary
    result, rounds = resolve_entities(graph), []
    assert compute_pair_f1(labels, result.labels) < 0.7
    for _ in range(5):
        questions = result.select_review_pairs(40)
        rounds.append(questions.assign(decision=labels[questions.source] == labels[questions.target]))
        result = resolve_entities(graph, decisions=pd.concat(rounds))
    assert not pd.concat(rounds).duplicated(["source", "target"]).any()
    assert compute_pair_f1(labels, result.labels) > 0.9


def test_save_and_load_keep_queue_chains_and_probabilities(result, tmp_path):
    result.save(tmp_path / "entities.graphclust")
    loaded = graphclust.load(tmp_path / "entities.graphclust")
    assert loaded.select_review_pairs(20).equals(result.select_review_pairs(20))
    assert loaded.consensus_edges().equals(result.consensus_edges())
    assert loaded.chain(0, 500) == result.chain(0, 500)
