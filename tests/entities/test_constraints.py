import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphclust import InputError
from graphclust.entities.resolution import resolve_entities
from tests.support.scored_pairs import build_scored_graph, compute_pair_f1, make_scored_pairs, score_clique


def make_triangle():
    graph = nx.Graph([(*pair, {"score": 0.95}) for pair in ("ab", "ac", "bc")])
    nx.set_node_attributes(graph, {"a": "crm", "b": "crm", "c": None}, "origin")
    return graph


@pytest.mark.parametrize("seed", range(25))
def test_resolve_entities_random_constraints_hold_or_raise(seed):
    rng = np.random.default_rng(seed)
    graph, labels = make_scored_pairs(seed, n_entities=20, false_mean=0.8, false_per_record=3)
    must_link = rng.integers(len(labels), size=(8, 2)).tolist()
    cannot_link = np.column_stack([graph.source, graph.target])[rng.choice(graph.n_edges, 15)].tolist()
    sources = rng.choice([None] * 8 + list("abcd"), len(labels))
    separated = cannot_link + [
        (i, j) for i, j in score_clique(range(len(labels)), 1) if sources[i] == (sources[j] or 0)
    ]
    required = nx.empty_graph(len(labels))
    required.add_edges_from(must_link)
    options = {"must_link": must_link, "cannot_link": cannot_link, "record_sources": sources}
    options["threshold"] = 0.5 if seed % 2 else None
    if any(nx.has_path(required, *pair) for pair in separated):
        with pytest.raises(InputError, match="contradict"):
            resolve_entities(graph, **options)
        return
    result = resolve_entities(graph, **options)
    for first, second in separated:
        for member in nx.node_connected_component(required, first):
            assert result.labels[member] != result.labels[second] and result.same_cluster(member, second) == 0
    for first, *others in map(list, nx.connected_components(required)):
        for other in others:
            assert result.labels[first] == result.labels[other] and result.same_cluster(first, other) == 1


def test_resolve_entities_must_link_without_scored_pair_joins_both_entities():
    graph = build_scored_graph(score_clique(range(3), 0.95) | score_clique(range(3, 6), 0.95))
    assert resolve_entities(graph, must_link=[(0, 5)]).n_clusters == 1


def test_resolve_entities_rejected_match_yields_to_next_best():
    graph = build_scored_graph({(0, 1): 0.97, (0, 2): 0.95})
    result = resolve_entities(graph, record_sources=["a", "b", "b"], cannot_link=[(1, 0)], threshold=0.9)
    assert result.to_sets() == [{0, 2}, {1}]


@pytest.mark.parametrize("name", ["must_link", "cannot_link"])
def test_resolve_entities_answers_of_one_kind_do_not_bias_model(name):
    graph, labels = make_scored_pairs(0, n_entities=800, true_mean=0.8, false_mean=0.55)
    pairs = np.column_stack([graph.source, graph.target])
    answers = pairs[np.equal(*labels[pairs].T) == (name == "must_link")][::3]
    baseline = compute_pair_f1(labels, resolve_entities(graph).labels)
    assert compute_pair_f1(labels, resolve_entities(graph, **{name: answers}).labels) > baseline - 0.01


@pytest.mark.parametrize(
    "record_sources",
    [["crm", "crm", None], {"b": 1, "a": 1}, pd.Series({"c": np.nan, "b": 7, "a": 7}), pd.Series([0, 0, 1]), "origin"],
    ids=["list", "mapping", "series by key", "series by row", "attribute"],
)
def test_resolve_entities_record_sources_in_any_form_separate_records(record_sources):
    result = resolve_entities(make_triangle(), similarity="score", record_sources=record_sources)
    assert result.labels[0] != result.labels[1] and result.n_clusters == 2


def test_resolve_entities_decisions_table_ignores_unanswered_rows():
    decisions = pd.DataFrame({"source": list("aab"), "target": list("bcc"), "decision": [" No", "MATCH", None]})
    assert resolve_entities(make_triangle(), similarity="score", decisions=decisions).to_sets() == [{"a", "c"}, {"b"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"must_link": [("a", "c"), ("b", "c")], "cannot_link": [("a", "b")]}, "cannot_link.*'a' - 'c' - 'b'"),
        ({"must_link": [("a", "c"), ("b", "c")], "record_sources": "origin"}, "record_sources.*'a' - 'c' - 'b'"),
        ({"cannot_link": [("a", "a")]}, "'a' from itself"),
        ({"must_link": [("a", "z")]}, "must_link contains the key 'z'"),
        ({"must_link": ("a", "b")}, "'a', which is not a pair"),
        ({"cannot_link": 3}, "cannot_link=3"),
        ({"record_sources": ["crm"]}, r"shape \(1,\), but there are 3 records"),
        ({"record_sources": "orign"}, "record_sources='orign'.*'origin'"),
        ({"record_sources": {0: "crm"}}, "record_sources contains the key 0"),
        ({"decisions": pd.DataFrame({"source": ["a"], "target": ["b"]})}, "columns source, target and decision"),
        ({"decisions": pd.DataFrame({"source": ["a"], "target": ["b"], "decision": ["ok"]})}, "decision='ok'"),
    ],
)
def test_resolve_entities_invalid_constraints_raise(options, message):
    with pytest.raises(InputError, match=message):
        resolve_entities(make_triangle(), similarity="score", **options)
