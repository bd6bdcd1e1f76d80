import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import graphclust
from graphclust.entities import calibration, scored_pairs
from graphclust.entities.neighbor_rows import MAX_NEIGHBORS, select_neighbors
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.edge_shards import Grid, count_degrees, hash_nodes
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.runtime import memory
from graphclust.runtime.shards import Shards
from tests.support.dask_cluster import close_worker_before, create_client
from tests.support.scored_pairs import make_scored_pairs


def make_table(seed):
    """Return pairs with a hub, ties, repeated and reversed rows, and self-loops, in random order."""
    rng, graph = np.random.default_rng(seed), make_scored_pairs(seed, 150, false_per_record=4)[0]
    pairs = pd.DataFrame({"source": graph.source, "target": graph.target, "score": graph.weight})
    hub = pd.DataFrame({"source": range(100), "target": 50, "score": rng.uniform(0.2, 0.7, 100)})
    repeated = pairs[::7].rename(columns={"source": "target", "target": "source"}).assign(score=0.5)
    table = pd.concat([pairs, hub, repeated]).round(2).sample(frac=1, random_state=seed, ignore_index=True)
    return table.assign(weight=logit(table.score), count=100 * table.score)


def assert_same_result(actual, expected):
    assert actual.nodes == expected.nodes
    for name in ("labels", "confidence", "consensus_pairs"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name)), name
    assert actual.details.keys() == expected.details.keys()
    for name, values in expected.details.items():
        assert np.array_equal(actual.details[name], values), name


@pytest.mark.parametrize(
    "options",
    [
        {"similarity": "weight", "threshold": 0.8},
        {"similarity": "count", "record_sources": {key: key % 5 for key in range(200)}, "cannot_link": [(1, 2)]},
        {"similarity": "score", "threshold": 0.7, "must_link": [(3, 90)], "cannot_link": [(50, 51)]},
    ],
    ids=["weights", "sources", "answers"],
)
def test_resolve_entities_partitioned_table_matches_single_machine(options, monkeypatch):
    monkeypatch.delattr(PartitionedEdgeTable, "load_edges")
    monkeypatch.setattr(scored_pairs, "_MAX_SAMPLE_PAIRS", 500)
    table = make_table(len(options))
    actual = graphclust.resolve_entities(dd.from_pandas(table, npartitions=3), **options)
    assert 50 < actual.n_clusters < len(actual.labels) * 0.8
    assert_same_result(actual, graphclust.resolve_entities(table, **options))


def test_resolve_entities_lost_worker_changes_nothing(monkeypatch):
    table = make_table(0)
    expected = graphclust.resolve_entities(table, similarity="score")
    with create_client(2) as client:
        close_worker_before(calibration.CalibratedPairs, "select_stored_pairs", client, monkeypatch)
        actual = graphclust.resolve_entities(dd.from_pandas(table, npartitions=2), similarity="score", client=client)
        assert len(client.nthreads()) == 1
    assert_same_result(actual, expected)


def test_select_neighbors_grid_matches_sorting_each_row():
    rng, n_records, grid = np.random.default_rng(0), 70, Grid(5)
    source, target = np.argwhere(np.triu(rng.random((n_records, n_records)) < 0.5, 1)).T.astype(np.int32, order="C")
    edges = EdgeList(source, target, rng.integers(5, size=len(source)) / 4)
    assignment = grid.assign_edges(source, target)
    shards = Shards([edges.take(assignment == shard) for shard in range(grid.n_shards)], is_local=True)
    groups = hash_nodes(np.arange(n_records, dtype=np.int32), grid.n_groups)
    selected = select_neighbors(shards, grid, count_degrees(shards, n_records)).compute()
    for (indptr, indices, scores), *shard_groups in zip(selected, *grid.shard_groups, strict=True):
        for record in range(n_records):
            row = [(-w, a + b - record) for a, b, w in zip(*edges, strict=True) if record in (a, b)]
            best = sorted(row)[: MAX_NEIGHBORS * (groups[record] in shard_groups)]
            entries = slice(indptr[record], indptr[record + 1])
            assert list(zip(indices[entries], scores[entries], strict=True)) == sorted((i, -w) for w, i in best)


def test_resolve_entities_many_plausible_pairs_stores_the_least_predictable(monkeypatch):
    table = make_table(0)
    complete = graphclust.resolve_entities(table, similarity="score")
    monkeypatch.setattr(calibration, "_MAX_STORED_PAIRS", 0)
    monkeypatch.setattr(calibration, "_MAX_STORED_PER_RECORD", 1)
    bounded = graphclust.resolve_entities(table, similarity="score")
    assert 0 < len(bounded.details["pair_codes"]) <= len(bounded.labels) < len(complete.details["pair_codes"])
    assert np.array_equal(bounded.confidence, complete.confidence)
    pairs = np.divmod(complete.details["pair_codes"], 1 << 32)
    assert np.abs(bounded.pair_probabilities(*pairs) - complete.pair_probabilities(*pairs)).max() < 0.02


@pytest.mark.parametrize(("bytes_per_pair", "message"), [(10, "Keeping the .* edges"), (90, "Merging records along")])
def test_resolve_entities_partitioned_table_without_memory_raises(bytes_per_pair, message, monkeypatch):
    clique = pd.DataFrame(np.argwhere(np.triu(np.ones((20, 20)), 1)), columns=["source", "target"]).assign(score=0.9)
    monkeypatch.setattr(memory, "_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_memory", lambda: bytes_per_pair * len(clique))
    with pytest.raises(graphclust.LimitError, match=message):
        graphclust.resolve_entities(dd.from_pandas(clique, npartitions=1), similarity="score")
