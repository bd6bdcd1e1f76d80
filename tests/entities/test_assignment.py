import numpy as np
import pytest

from graphclust import InputError
from graphclust.entities.assignment import assign_records
from tests.support.scored_pairs import build_scored_graph, compute_pair_f1, make_scored_pairs, score_clique

GRAPH = build_scored_graph(score_clique([0, 1, 4], 0.95) | {(2, 3): 0.95, (5, 6): 0.95}, n_records=8)
LABELS = np.array([7, 7, 2, 2, -1, -1, -1, -1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [7, 8, 8, 9]),
        ({"first_unused_label": 20}, [7, 20, 20, 21]),
        ({"cannot_link": [(4, 1)]}, [8, 9, 9, 10]),
        ({"record_sources": {0: "crm", 4: "crm"}}, [8, 9, 9, 10]),
        ({"must_link": [(5, 2)]}, [7, 2, 2, 8]),
        ({"threshold": 0.99}, [8, 9, 10, 11]),
    ],
)
def test_assign_records_follows_constraints(options, expected):
    assert assign_records(GRAPH, LABELS, **options)[0].tolist() == [7, 7, 2, 2, *expected]


def test_assign_records_never_merges_existing_entities():
    labels, _ = assign_records(build_scored_graph(score_clique(range(3), 0.99)), np.array([0, 1, -1]))
    assert labels[:2].tolist() == [0, 1] and labels[2] in (0, 1)


def test_assign_records_recovers_hidden_labels():
    graph, true_labels = make_scored_pairs(0)
    is_new = np.random.default_rng(0).random(len(true_labels)) < 0.3
    labels, confidence = assign_records(graph, np.where(is_new, -1, true_labels))
    assert np.array_equal(labels[~is_new], true_labels[~is_new])
    assert compute_pair_f1(true_labels, labels) > 0.95 and confidence[is_new].mean() > 0.8


@pytest.mark.parametrize("options", [{"must_link": [(0, 7), (7, 2)]}, {"cannot_link": [(0, 1)]}])
def test_assign_records_constraint_against_existing_entities_raises(options):
    with pytest.raises(InputError, match="Run the entity resolution again"):
        assign_records(GRAPH, LABELS, **options)
