from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score

import graphclust
from graphclust import InputError

CAPPED = {"hierarchy": True, "max_cluster_size": 10}
MODES = pytest.mark.parametrize(
    "options",
    [CAPPED, {"max_cluster_size": 10}, {"hierarchy": True}, {}, {"n_clusters": 12}, CAPPED | {"n_clusters": 12}],
    ids=str,
)


def make_graph(seed=0, n_groups=12, group_size=50):
    """Groups with hubs and triangles, joined by a few edges. Nodes are in random order, and have a ``group``."""
    rng = np.random.default_rng(seed)
    parts = [nx.powerlaw_cluster_graph(group_size, 3, 0.6, seed=seed + group) for group in range(n_groups)]
    graph = nx.disjoint_union_all(parts)
    graph.add_edges_from(rng.choice(len(graph), (len(graph) // 4, 2), replace=False).tolist())
    shuffled = nx.Graph()
    shuffled.add_nodes_from((f"n{node}", {"group": str(node // group_size)}) for node in rng.permutation(len(graph)))
    shuffled.add_edges_from((f"n{source}", f"n{target}") for source, target in graph.edges)
    return shuffled


def take_first_nodes(graph, share):
    return graph.subgraph(list(graph)[: round(share * len(graph))]).copy()


def get_level_table(result):
    return pd.DataFrame(np.atleast_2d(result.labels if result.levels is None else result.levels).T, result.nodes)


def get_members(result):
    """Return the nodes of each (level, cluster)."""
    table = get_level_table(result)
    return {(level, label): set(nodes) for level in table for label, nodes in table.groupby(level).groups.items()}


def assert_valid_hierarchy(result, max_size=None):
    table = get_level_table(result)
    assert table.min(axis=None) >= 0 and any(np.array_equal(table[level], result.labels) for level in table)
    for level in table.columns[1:]:
        assert table.groupby(level)[level - 1].nunique().max() == 1
    if max_size:
        assert np.array_equal(table.iloc[:, -1], result.labels) and np.bincount(result.labels).max() <= max_size
    assert np.all((result.confidence >= 0) & (result.confidence <= 1))


@pytest.mark.parametrize("max_size", [1, 2, 10, 1000])
@pytest.mark.parametrize(
    "graph",
    [nx.star_graph(99), nx.complete_graph(35), nx.path_graph(60), nx.empty_graph(4), nx.gnm_random_graph(200, 150, 0)],
    ids=["star", "clique", "path", "no edges", "many components"],
)
def test_max_cluster_size_holds_for_any_graph(graph, max_size):
    assert_valid_hierarchy(graphclust.forest_clusters(graph, hierarchy=True, max_cluster_size=max_size), max_size)


@pytest.mark.parametrize("graph", [nx.star_graph(99), nx.complete_graph(100)], ids=["star", "clique"])
def test_max_cluster_size_indivisible_graph_gives_full_clusters(graph):
    assert np.bincount(graphclust.forest_clusters(graph, max_cluster_size=10).labels).tolist() == [10] * 10


def test_max_cluster_size_recovers_planted_levels():
    graph = nx.disjoint_union_all([nx.ring_of_cliques(4, 8) for _ in range(200)])
    graph.add_edges_from((32 * group + 3, 32 * group + 37) for group in range(199))
    result = graphclust.forest_clusters(graph, **CAPPED)
    assert adjusted_mutual_info_score(np.arange(len(graph)) // 8, result.labels) == pytest.approx(1)
    assert all(nx.is_connected(graph.subgraph(members)) for members in get_members(result).values())


@pytest.mark.parametrize(
    "graph", [nx.star_graph(42), nx.complete_graph(21), make_graph()], ids=["star", "clique", "hubs"]
)
def test_max_cluster_size_with_min_cluster_size_holds_both(graph):
    result = graphclust.forest_clusters(graph, min_cluster_size=4, **CAPPED)
    assert_valid_hierarchy(result, 10)
    assert result.get_hierarchy()["size"].min() >= 4


def test_max_cluster_size_on_points_splits_forest_clusters():
    points = np.random.default_rng(0).normal(size=(120, 2)) + np.repeat([0, 20], 60)[:, None]
    result = graphclust.forest_clusters(points, 2, **CAPPED)
    assert_valid_hierarchy(result, 10)
    assert np.bincount(result.levels[0]).tolist() == [60, 60]


def test_max_cluster_size_node_tied_to_two_cliques_has_half_confidence():
    graph = nx.disjoint_union(nx.complete_graph(5), nx.complete_graph(5))
    graph.add_edges_from([(10, 0), (10, 1), (10, 5), (10, 6)])
    confidence = graphclust.forest_clusters(graph, max_cluster_size=6).confidence
    assert confidence[10] == pytest.approx(0.5) and confidence[:10].min() > 0.9


def test_get_hierarchy_describes_levels():
    result = graphclust.forest_clusters(make_graph(), **CAPPED)
    table, members = result.get_hierarchy().set_index("community"), get_members(result)
    assert len(table) == len(members) and table.index.is_unique and table["changed"].all()
    for row in table.itertuples():
        assert row.size == len(members[row.level, row.cluster]) and (row.parent == -1) == (row.level == 0)
        if row.level:
            assert members[row.level, row.cluster] <= members[row.level - 1, table.loc[row.parent, "cluster"]]


@MODES
def test_previous_same_graph_in_other_order_changes_nothing(options, tmp_path):
    graph = make_graph()
    replace(before := graphclust.forest_clusters(graph, **options), data=None).save(tmp_path / "before.graphclust")
    reordered = nx.Graph(sorted(graph.edges))
    after = graphclust.forest_clusters(reordered, previous=graphclust.load(tmp_path / "before.graphclust"), **options)
    assert get_members(after) == get_members(before) and not after.get_hierarchy()["changed"].any()
    assert np.allclose(after.to_frame()["confidence"][before.nodes], before.confidence, atol=0.05)


@MODES
def test_previous_one_new_leaf_moves_hardly_any_node(options):
    graph = make_graph()
    before = graphclust.forest_clusters(graph, **options)
    graph.add_edge("leaf", "n40")
    after = graphclust.forest_clusters(graph, previous=before, **options)
    assert (get_level_table(after).loc[before.nodes] != get_level_table(before)).any(axis=1).sum() <= 5
    assert 1 <= after.get_hierarchy().groupby("level")["changed"].sum().max() <= 3


@MODES
@pytest.mark.parametrize("seed", range(3))
def test_previous_random_changes_keep_untouched_communities(options, seed):
    graph, rng = make_graph(seed), np.random.default_rng(seed)
    old_graph = take_first_nodes(graph, [0.95, 0.98, 0.995][seed])
    graph.remove_nodes_from(rng.choice(list(old_graph), 2))
    graph.remove_edges_from(list(graph.edges)[::700])
    before = graphclust.forest_clusters(old_graph, **options)
    after = graphclust.forest_clusters(graph, previous=before, **options)
    assert_valid_hierarchy(after, options.get("max_cluster_size"))
    assert after.n_clusters == 12 or options != {"n_clusters": 12}
    shared = [node for node in old_graph if node in graph]
    assert (get_level_table(after).loc[shared] == get_level_table(before).loc[shared]).mean().min() >= 0.9

    touched = {node for node in old_graph if node not in graph or set(graph[node]) != set(old_graph[node])}
    old_members, members = get_members(before), get_members(after)
    assert all(members[community] == nodes for community, nodes in old_members.items() if not nodes & touched)
    for row in after.get_hierarchy().itertuples():
        nodes = members[row.level, row.cluster]
        is_same = nodes == old_members.get((row.level, row.cluster))
        assert row.changed != (
            is_same and nx.utils.edges_equal(graph.subgraph(nodes).edges, old_graph.subgraph(nodes).edges)
        )


@pytest.mark.parametrize("options", [{"hierarchy": True, "max_cluster_size": 50}, {}], ids=str)
def test_previous_real_merge_and_split_happen(options):
    apart = nx.ring_of_cliques(6, 20)
    joined = nx.compose(apart, nx.complete_graph(40))
    before = graphclust.forest_clusters(apart, **options)
    merged = graphclust.forest_clusters(joined, previous=before, **options)
    split = graphclust.forest_clusters(apart, previous=merged, **options)
    assert set(range(40)) in merged.to_sets() and np.array_equal(merged.labels[40:], before.labels[40:])
    assert sorted(split.to_sets(), key=min) == sorted(before.to_sets(), key=min)
    assert split.labels.max() == 6  # the number that the merge retired is not used again


@pytest.mark.parametrize("options", [CAPPED, {}], ids=str)
def test_previous_twenty_updates_stay_near_fresh_quality(options):
    graph, result = make_graph(n_groups=20), None
    for share in np.geomspace(0.5, 1, 21):
        result = graphclust.forest_clusters(take_first_nodes(graph, share), previous=result, **options)
    groups = [graph.nodes[node]["group"] for node in result.nodes]
    fresh_labels = get_level_table(graphclust.forest_clusters(graph, **options)).loc[result.nodes, 0]
    fresh_score, score = (
        adjusted_mutual_info_score(groups, labels) for labels in (fresh_labels, get_level_table(result)[0])
    )
    assert score > fresh_score - 0.02


def test_previous_small_community_grows_beyond_cap_adds_level():
    before = graphclust.forest_clusters(nx.disjoint_union(nx.complete_graph(10), nx.cycle_graph(3)), **CAPPED)
    graph = nx.disjoint_union(nx.complete_graph(10), nx.cycle_graph(3))
    graph.add_edges_from((13, node) for node in range(10))
    after = graphclust.forest_clusters(graph, previous=before, **CAPPED)
    assert_valid_hierarchy(after, 10)
    assert (len(before.levels), len(after.levels)) == (1, 2) and np.array_equal(after.labels[:13], before.labels)


def test_previous_levels_that_become_equal_keep_their_numbers():
    graph = nx.disjoint_union_all([nx.complete_graph(6)] * 2 + [nx.path_graph(2)])
    graph.add_edge(0, 6)
    levels = np.array([[0] * 12 + [1] * 2, [0] * 6 + [1] * 6 + [2] * 2])
    before = replace(graphclust.forest_clusters(graph, hierarchy=True), labels=levels[0], levels=levels, details={})
    graph.remove_edge(0, 6)
    after = graphclust.forest_clusters(graph, hierarchy=True, previous=before)
    assert after.levels[:, -1].tolist() == [1, 2] and after.labels[-1] == 1


def test_max_cluster_size_no_component_reaches_min_cluster_size_gives_singletons():
    assert graphclust.forest_clusters(nx.empty_graph(4), min_cluster_size=2, **CAPPED).n_clusters == 4


def test_previous_without_digests_compares_members():
    graph = make_graph()
    before = replace(graphclust.forest_clusters(graph, **CAPPED), data=None, details={}, parameters={})
    graph.add_edge("leaf", "n40")
    graph.remove_node("n140")
    after = graphclust.forest_clusters(graph, previous=before, **CAPPED)
    old_members, members, table = get_members(before), get_members(after), after.get_hierarchy()
    assert table["changed"].tolist() == [
        members[key] != old_members.get(key) for key in zip(table.level, table.cluster, strict=True)
    ]
    assert table["changed"].mean() < 0.15  # it is 0.06 to 0.13, depending on the seed


def test_previous_unrelated_edges_cluster_again_under_cap():
    before = graphclust.forest_clusters(nx.path_graph(10), max_cluster_size=5)
    assert_valid_hierarchy(graphclust.forest_clusters(nx.star_graph(40), max_cluster_size=5, previous=before), 5)


def test_previous_other_cap_clusters_again_and_matches_numbers():
    graph = make_graph()
    before = graphclust.forest_clusters(graph, **CAPPED)
    after = graphclust.forest_clusters(graph, hierarchy=True, max_cluster_size=5, previous=before)
    assert_valid_hierarchy(after, 5)
    assert np.array_equal(after.levels[0], before.levels[0])


@pytest.mark.parametrize("options", [CAPPED, {}], ids=str)
def test_previous_changed_features_mark_only_their_communities(options):
    graph = make_graph(n_groups=4)
    groups = [int(group) for _, group in graph.nodes(data="group")]
    features = np.eye(4)[groups] + np.random.default_rng(0).normal(0, 0.2, (len(graph), 4))
    before = graphclust.forest_clusters(graph, features=features, **options)
    features = features + 0.001 * (np.arange(len(graph)) == 7)[:, None]
    after = graphclust.forest_clusters(graph, features=features, previous=before, **options)
    assert np.array_equal(after.get_levels(), before.get_levels())
    assert after.get_hierarchy().query("changed")["cluster"].tolist() == after.get_levels()[:, 7].tolist()


def test_previous_new_points_join_existing_clusters():
    rng = np.random.default_rng(0)
    points = pd.DataFrame(rng.normal(size=(303, 2)) + 20 * (np.arange(303) % 3)[:, None])
    before = graphclust.forest_clusters(points[:300], 3)
    after = graphclust.forest_clusters(points[::-1], 3, previous=before)
    assert np.array_equal(after.labels[::-1], np.resize(before.labels, 303))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_cluster_size": 3, "min_cluster_size": 4}, "max_cluster_size=3 is less than min_cluster_size=4"),
        ({"max_cluster_size": 0}, "max_cluster_size"),
        ({"previous": "before.graphclust"}, "previous must be a result, not str"),
        ({"previous": nx.path_graph("abc")}, "shares no key.*'a'.*0, 1, 2"),
    ],
)
def test_invalid_hierarchy_options_raise(options, message):
    if isinstance(options.get("previous"), nx.Graph):
        options = {"previous": graphclust.forest_clusters(options["previous"])}
    with pytest.raises(InputError, match=message):
        graphclust.forest_clusters(nx.path_graph(9), **options)
