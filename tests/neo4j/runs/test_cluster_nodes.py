from dataclasses import replace

import numpy as np

from tests.support.sample_graph import THIRDS, make_result, read_labels

LEVELS = np.array([np.arange(18) // 12, THIRDS, np.arange(18) // 3])


def make_hierarchy(graph, levels, primary=1):
    return replace(make_result(graph, levels[primary]), levels=np.array(levels))


def read_tree(cypher):
    """Read (level, id) -> (size, parent) from the cluster nodes."""
    text = "MATCH (c:GraphclustCluster) RETURN c.level, c.id, c.size, [(c)-[:PARENT_CLUSTER]->(p) | [p.level, p.id]]"
    return {(level, label): (size, parents) for level, label, size, parents in cypher(text)}


def compute_tree(cypher):
    """Compute the same from the properties of the members."""
    tree = {}
    for label, path in cypher("MATCH (n:Person) RETURN n.c, coalesce(n.cLevels, [n.c])"):
        assert label in path
        for level, cluster in enumerate(path):
            size = tree.get((level, cluster), (0,))[0]
            tree[level, cluster] = size + 1, [[level - 1, path[level - 1]]] if level else []
    return tree


def test_write_links_the_clusters_of_every_level_to_their_parents(db, cypher, graph):
    db.write(make_hierarchy(graph, LEVELS), "c")
    assert read_tree(cypher) == compute_tree(cypher)
    assert cypher("MATCH (c:GraphclustCluster {primary: true}) RETURN DISTINCT c.level") == [(1,)]
    run = db.show("c")
    assert sorted(run.members(1, level=0).index) == list(range(12, 18))
    assert run.clusters(level=2)["size"].tolist() == [3] * 6
    table = run.get_hierarchy().set_index("community")
    text = "MATCH (c)-[:PARENT_CLUSTER]->(p) RETURN c.community, p.community"
    assert table["parent"][table["level"] > 0].to_dict() == dict(cypher(text))


def test_rerun_keeps_numbers_and_summaries_at_every_level(db, cypher, graph):
    db.write(make_hierarchy(graph, LEVELS), "c")
    cypher("MATCH (c:GraphclustCluster) SET c.summary = c.community")
    levels = LEVELS.max(axis=1, keepdims=True) - LEVELS
    levels[2, 2] = levels[2, 3]
    db.write(make_hierarchy(graph, levels), "c")
    expected = LEVELS.copy()
    expected[2, 2] = 1
    assert read_labels(cypher, "cLevels") == dict(enumerate(expected.T.tolist()))
    assert cypher("MATCH (c:GraphclustCluster) RETURN DISTINCT c.summary = c.community") == [(True,)]
    assert sorted(cypher("MATCH (c:GraphclustCluster {changed: true}) RETURN c.level, c.id")) == [(2, 0), (2, 1)]
    assert cypher("MATCH (c:GraphclustCluster) RETURN DISTINCT c.changeCount = toInteger(c.changed)") == [(True,)]


def test_reruns_with_other_depths_keep_the_primary_clusters_and_a_consistent_tree(db, cypher, graph):
    db.write(make_result(graph, THIRDS), "c")
    cypher("MATCH (c:GraphclustCluster) SET c.title = 'Team ' + c.id")
    reversed_levels = LEVELS.max(axis=1, keepdims=True) - LEVELS
    for result in (
        make_hierarchy(graph, reversed_levels),
        make_hierarchy(graph, reversed_levels[1:], primary=0),
        make_hierarchy(graph, LEVELS[:2]),
        make_result(graph, 2 - THIRDS),
    ):
        db.write(result, "c")
        assert read_tree(cypher) == compute_tree(cypher)
        assert read_labels(cypher, "c") == dict(enumerate(THIRDS))
        text = "MATCH (c:GraphclustCluster) WHERE c.title IS NOT NULL RETURN c.id, c.primary, c.title ORDER BY c.id"
        assert cypher(text) == [(label, True, f"Team {label}") for label in range(3)]
