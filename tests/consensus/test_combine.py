import tracemalloc

import igraph as ig
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import graphclust
from graphclust import InputError, consensus_clusters
from graphclust.consensus import dendrogram
from graphclust.consensus.agreement import compute_mean_adjusted_rand


def make_noisy_runs(seed, n_items, n_clusters, count, noise, missing=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_clusters, size=n_items)
    runs = np.where(
        rng.random((count, n_items)) < noise, rng.integers(n_clusters, size=(count, n_items)), truth
    ).astype(float)
    runs[1:][rng.random((count - 1, n_items)) < missing] = np.nan
    return runs, truth


def compute_dense_counts(runs, weights=None):
    weights = np.ones(len(runs)) if weights is None else weights
    together = sum(weight * (run[:, None] == run) for run, weight in zip(runs, weights, strict=True))
    present = sum(weight * ~np.isnan(run[:, None] + run) for run, weight in zip(runs, weights, strict=True))
    return together, present


def compute_dense_frequencies(runs, weights=None):
    together, present = compute_dense_counts(runs, weights)
    return together / np.where(present > 0, present, 1)


def assert_cuts_match_scipy(runs, weights, counts):
    tree = linkage(squareform(1 - compute_dense_frequencies(runs, weights), checks=False), "average")
    for count in counts:
        expected = fcluster(tree, count, "maxclust")  # fewer clusters if heights tie
        assert adjusted_rand_score(expected, consensus_clusters(runs, expected.max(), weights).labels) == 1


@pytest.mark.parametrize("seed", range(12))
def test_consensus_linkage_matches_scipy_including_ties(seed):
    runs, _ = make_noisy_runs(seed, 90, 4, 3 + seed, 0.5, missing=0.4 * (seed % 2))
    weights = np.random.default_rng(seed).integers(1, 6, len(runs)) if seed % 3 else None
    assert_cuts_match_scipy(runs, weights, (2, 3, 4, 7, 20))


@pytest.mark.parametrize("seed", range(4))
def test_consensus_duplicate_rows_count_with_multiplicity(monkeypatch, seed):
    monkeypatch.setattr(dendrogram, "MAX_EXACT_ROWS", 40)
    rng = np.random.default_rng(seed)
    runs = make_noisy_runs(seed, 40, 3, 25, 0.8)[0][:, rng.geometric(0.08, 400) % 40]
    assert_cuts_match_scipy(runs, rng.random(25), (2, 3, 5, 11))
    many = consensus_clusters(runs, 100)
    assert many.n_clusters == 100 and not many.approximate


def test_consensus_statistics_match_dense_frequencies():
    runs, _ = make_noisy_runs(0, 60, 3, 9, 0.3, missing=0.3)
    weights = np.random.default_rng(0).random(9)
    result, frequencies = consensus_clusters(runs, 3, weights), compute_dense_frequencies(runs, weights)
    is_same_cluster = (result.labels[:, None] == result.labels) & ~np.eye(60, dtype=bool)
    together, present = ((counts * is_same_cluster).sum(axis=1) for counts in compute_dense_counts(runs, weights))
    assert result.confidence == pytest.approx(together / present)
    assert result.stability == pytest.approx([result.confidence[result.labels == c].mean() for c in range(3)])
    pairs = frequencies[np.triu_indices(60, 1)]
    assert result.ambiguous_share == pytest.approx(((pairs > 0.1) & (pairs < 0.9)).mean())
    assert result.same_cluster(3, 41) == pytest.approx(frequencies[3, 41])
    edges = result.consensus_edges()
    assert edges["probability"].tolist() == pytest.approx(frequencies[edges["source"], edges["target"]].tolist())
    is_cut = result.labels[edges["source"]] != result.labels[edges["target"]]
    assert is_cut.any() and not is_cut.all() and len(edges) <= 4 * 60
    assert result.probability_kind == "share"


def test_ambiguous_share_estimate_is_within_its_error(monkeypatch):
    runs, _ = make_noisy_runs(1, 400, 3, 20, 0.2)
    exact = consensus_clusters(runs, 3)
    monkeypatch.setattr(dendrogram, "MAX_EXACT_ROWS", 40)
    sampled = consensus_clusters(runs, 3)
    assert exact.details["ambiguous_share_error"] == 0
    assert abs(sampled.ambiguous_share - exact.ambiguous_share) < 4 * sampled.details["ambiguous_share_error"]


def test_confidence_item_between_two_clusters_is_one_half():
    result = consensus_clusters([[0] * 5 + [1] * 5 + [side] for side in (0, 1) * 10], 2)
    assert result.confidence[10] == 0.5
    assert result.confidence[:10].min() >= 0.9


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([[0, 0, 0]] * 3, [0, 0, 0]),
        ([[0, 1, 2]] * 3, [0, 1, 2]),
        ([[5]], [0]),
        ([[0, 0, 0, 0]] * 2 + [[0, 0, 1, 1]], [0, 0, 0, 0]),
        ([np.arange(60) // 3] * 2 + [np.arange(60) // 30], list(np.arange(60) // 3)),
        ([[0, 0, None, None], [None, None, 0, 0]], [0, 0, 1, 1]),
        ([{"a": 0, "b": 0}, {"c": 0, "d": 0}], [0, 0, 1, 1]),
    ],
)
def test_consensus_default_cut_follows_majority(runs, expected):
    assert consensus_clusters(runs).labels.tolist() == expected


def test_consensus_finds_n_clusters_without_majority():
    runs, truth = make_noisy_runs(2, 400, 8, 60, 0.45)
    assert compute_dense_frequencies(runs)[truth[:, None] == truth].mean() < 0.45
    assert adjusted_rand_score(truth, consensus_clusters(runs).labels) > 0.98


def test_refine_improves_accuracy_and_confidence():
    runs, truth = make_noisy_runs(5, 600, 8, 10, 0.4)
    plain, refined = (consensus_clusters(runs, 8, refine=refine) for refine in (False, True))
    assert refined.n_clusters == 8 and not refined.approximate
    assert adjusted_rand_score(truth, refined.labels) > max(0.95, adjusted_rand_score(truth, plain.labels))
    assert refined.confidence.mean() > plain.confidence.mean()


def test_compute_mean_adjusted_rand_matches_sklearn():
    runs, truth = make_noisy_runs(6, 80, 4, 20, 0.4, missing=0.3)
    weights, cuts = np.arange(1.0, 21), [truth, truth // 2, np.arange(80), np.zeros(80, int)]
    is_present = ~np.isnan(runs)
    expected = [
        np.average(
            [adjusted_rand_score(run[present], cut[present]) for run, present in zip(runs, is_present, strict=True)],
            weights=weights * is_present.sum(axis=1),
        )
        for cut in cuts
    ]
    assert compute_mean_adjusted_rand(consensus_clusters(runs, 2, weights).coclustering, cuts) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("refine", [False, True])
def test_approximation_ignores_noise_and_absent_items(refine):
    runs, truth = make_noisy_runs(7, 9_000, 6, 12, 0.2)
    runs[:, :3_000], runs[:, 3_000:3_010] = -1, np.nan
    result = consensus_clusters(runs, noise=-1, refine=refine)
    assert result.approximate and result.strays.sum() == 10
    assert np.bincount(result.labels)[result.labels[:3_010]].max() == 1
    assert adjusted_rand_score(truth[3_010:], result.labels[3_010:]) > 0.98


def test_consensus_aligns_all_partition_forms_by_key():
    frame = pd.DataFrame({"x": [0, 1, 2, 10, 11]}, index=list("abcde"))
    graph = ig.Graph(3, vertex_attrs={"name": ["e", "a", "d"]})
    partitions = [
        graphclust.mst_clusters(frame, 2),
        ig.VertexClustering(graph, [0, 1, 0]),
        pd.Series(["u", "v", "u"], index=["f", "b", "e"]),
        {"c": 1, "a": 1},
        [{"d", "f"}, {"b"}],
    ]
    result = consensus_clusters(partitions)
    assert result.to_sets() == [{"a", "b", "c"}, {"d", "e", "f"}]
    assert (result.same_cluster("e", "f"), result.same_cluster("c", "f")) == (1, 0)


def test_consensus_frame_has_one_partition_per_column():
    table = pd.DataFrame({"a": [1, 1, 2, None], "b": ["x", "x", "y", None], "c": [0, 1, 1, None]}, index=list("pqrs"))
    before = table.copy()
    result = consensus_clusters(table, 2)
    assert result.to_frame()["cluster"].to_dict() == {"p": 0, "q": 0, "r": 1, "s": 2}
    assert (result.n_clusters, result.strays.tolist()) == (2, [False, False, False, True])
    assert consensus_clusters(table, weights=[1, 0, 5]).to_sets()[0] == {"q", "r"}
    assert consensus_clusters(table, weights=pd.Series({"c": 5, "a": 1, "b": 0})).parameters["weights"] == [1, 0, 5]
    pd.testing.assert_frame_equal(table, before)
    assert consensus_clusters(pl.from_pandas(table), weights={"c": 5, "a": 1, "b": 0}).to_sets()[0] == {1, 2}


def test_consensus_noise_applies_only_when_declared():
    runs = [[0, 0, -1, -1]] * 2
    assert consensus_clusters(runs).same_cluster(2, 3) == 1
    with_noise = consensus_clusters(runs, noise=-1)
    assert (with_noise.labels.tolist(), with_noise.confidence.tolist()) == ([0, 0, 1, 2], [1, 1, 1, 1])


def test_consensus_large_input_needs_no_square_matrix():
    runs, truth = make_noisy_runs(3, 40_000, 12, 100, 0.3, missing=0.1)
    tracemalloc.start()
    result = consensus_clusters(runs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6  # one byte for each pair would be 1.6 GB
    assert result.approximate and "approximate" in repr(result)
    assert adjusted_rand_score(truth, result.labels) > 0.999


@pytest.mark.parametrize("n_clusters", [5, 1_500])
def test_approximation_is_accurate_at_any_thread_count(n_clusters):
    runs, truth = make_noisy_runs(4, 6_000, n_clusters, 30, 0.25)
    result = consensus_clusters(runs, len(set(truth)))
    assert result.approximate and result.n_clusters == len(set(truth))
    assert adjusted_rand_score(truth, result.labels) > 0.99
    with graphclust.threads(1):
        single_threaded = consensus_clusters(runs, len(set(truth)))
    for name in ("labels", "confidence", "consensus_pairs"):
        assert np.array_equal(getattr(result, name), getattr(single_threaded, name))


def test_consensus_supports_labels_beyond_int16():
    items = np.arange(70_000)
    result = consensus_clusters([items // 7] * 16 + [items // 2])
    assert np.array_equal(result.labels, items // 7)
    assert result.same_cluster(69_992, 69_993) == pytest.approx(1 / 17)


@pytest.mark.parametrize(
    ("partitions", "options", "message"),
    [
        ([], {}, "no partitions"),
        ([0, 0, 1], {}, "single labels"),
        (7, {}, "list of partitions"),
        ([[0, 1], [0, 1, 2]], {}, "Partition 0 has 2 labels and Partition 1 has 3"),
        ([[None, None]], {}, "no label at all"),
        *(([[0, 1]], {"n_clusters": n_clusters}, "from 1 to 2") for n_clusters in (0, 3, 1.5)),
        ([[0, 1]], {"weights": [1, 2]}, "one for each partition"),
        ([[0, 1]], {"weights": [-1]}, r"weights\[0\]=.* must be"),
        ([[0, 1]], {"weights": [np.nan]}, r"weights\[0\]=.* must be"),
        ({"a": [0, 1]}, {"weights": {"b": 1}}, "matched by name"),
        ([{"a": 0}, pd.Series([0])], {}, "share no key"),
        ([[0, 1]], {"weights": [0]}, "All weights are 0"),
        ([pd.Series([0, 1]), pd.Series([0, 1], index=[1, 0]), [0, 1]], {}, "different orders"),
    ],
)
def test_consensus_invalid_input_raises(partitions, options, message):
    with pytest.raises(InputError, match=message):
        consensus_clusters(partitions, **options)
