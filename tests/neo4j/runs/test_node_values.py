import numpy as np
import pytest

from tests.support.sample_graph import PEOPLE, THIRDS, create_sample_graph, make_result

PAIRS = "MATCH (run:GraphclustRun), (a:Person), (b:Person) WHERE a.id < b.id RETURN a.id, b.id, "
MEMBERSHIP_OVERLAP = """reduce(p = 0.0, i IN range(0, size(a.cCandidates) - 1) |
    p + reduce(q = 0.0, j IN range(0, size(b.cCandidates) - 1) |
        q + CASE WHEN a.cCandidates[i] = b.cCandidates[j] THEN a.cProbabilities[i] * b.cProbabilities[j] ELSE 0 END))
    / reduce(larger = 0.0, total IN [n IN [a, b] | reduce(t = 0.0, p IN n.cProbabilities | t + p)] |
        CASE WHEN total > larger THEN total ELSE larger END)"""
PARTITION_SHARE = """
    reduce(p = 0.0, i IN [i IN range(0, size(a.cPartitions) - 1) WHERE 0 <= a.cPartitions[i] = b.cPartitions[i]] |
        p + run.partitionWeights[i])
    / reduce(p = 0.0, i IN [i IN range(0, size(a.cPartitions) - 1) WHERE a.cPartitions[i] >= 0 <= b.cPartitions[i]] |
        p + run.partitionWeights[i])"""


def assert_pair_probabilities(cypher, result, expression):
    first, second, actual = np.array(cypher(PAIRS + expression)).T
    assert actual == pytest.approx(result.pair_probabilities(first.astype(int), second.astype(int)), abs=1e-3)


def test_candidates_give_every_pair_probability_under_the_stored_labels(db, cypher):
    create_sample_graph(cypher)
    graph = db.read(**PEOPLE)
    db.write(make_result(graph, THIRDS), "c")
    result = db.write(make_result(graph, 2 - THIRDS, seed=1), "c")  # relabeled
    assert_pair_probabilities(cypher, result, MEMBERSHIP_OVERLAP)
    assert cypher("MATCH (n:Person) RETURN DISTINCT n.cCandidates[0] = n.c") == [(True,)]


def test_partitions_give_every_pair_probability(db, cypher):
    create_sample_graph(cypher)
    cypher("MATCH (n:Person) SET n.a = n.id / 6, n.b = n.id / 5, n.d = CASE WHEN n.id % 4 > 0 THEN n.id / 7 END")
    options = {"label": "Person", "key": "id", "properties": ["a", "b", "d"], "weights": [3, 1, 2], "k": 3}
    assert_pair_probabilities(cypher, db.cluster("consensus", name="c", **options), PARTITION_SHARE)


def test_default_write_leaves_patterns_and_plain_delete_unchanged(db, cypher):
    create_sample_graph(cypher)
    before = cypher("MATCH (a)--(b) RETURN count(*)")
    db.write(make_result(db.read(**PEOPLE), THIRDS), "c")
    assert cypher("MATCH (a)--(b) RETURN count(*)") == before
    cypher("MATCH ()-[r:KNOWS]->() DELETE r")
    cypher("MATCH (n:Person) DELETE n")
