"""Kleinberg's table, with every counterexample verified by scipy or by the axiom's definition."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from typer.testing import CliRunner

import graphclust
from graphclust import InputError
from graphclust.axioms import kleinberg_table, probe
from graphclust.axioms.counterexamples import iter_partitions
from graphclust.cli.app import app

NO, NONE = "no", "none found"


def mask_same_cluster(labels):
    return np.equal.outer(labels, labels)


def cluster_with_scipy(matrix, method="single", t=2, criterion="maxclust"):
    return fcluster(linkage(squareform(matrix), method), t, criterion)


def assert_valid_counterexamples(report, function):
    for finding in (report.scale_invariance, report.consistency):
        if (counterexample := finding.counterexample) is None:
            continue
        before, after = counterexample.distances, counterexample.changed_distances
        same = mask_same_cluster(function(before))
        assert np.array_equal(same, mask_same_cluster(counterexample.labels))
        assert np.array_equal(mask_same_cluster(function(after)), mask_same_cluster(counterexample.changed_labels))
        assert not np.array_equal(same, mask_same_cluster(counterexample.changed_labels))
        if finding is report.scale_invariance:
            assert np.array_equal(after, 2 * before)
        else:
            assert np.where(same, after <= before, after >= before).all()


@pytest.fixture(scope="module")
def table():
    return kleinberg_table(max_items=4, n_trials=60)


def test_kleinberg_table_matches_known_verdicts(table):
    verdicts = [[finding.verdict for finding in report.findings] for report in table]
    assert verdicts[:3] == [[NONE, NO, NONE], [NO, NONE, NONE], [NONE, NONE, NO]]
    assert [row[:2] for row in verdicts[3:]] == [[NO, NONE], [NONE, NO]]
    assert all("proved" not in str(report) for report in table)


def test_kleinberg_table_counterexamples_are_valid_and_minimal(table):
    assert_valid_counterexamples(table[1], lambda d: cluster_with_scipy(d, t=np.nextafter(1, 0), criterion="distance"))
    assert_valid_counterexamples(
        table[2], lambda d: cluster_with_scipy(d, t=np.nextafter(d.max() / 2, 0), criterion="distance")
    )
    assert_valid_counterexamples(
        table[4], lambda d: graphclust.diameter_clusters(d, fraction=0.5, metric="precomputed").labels
    )
    assert len(table[1].scale_invariance.counterexample.labels) == 2
    counterexample = table[2].consistency.counterexample
    assert len(counterexample.labels) == 3
    assert np.count_nonzero(counterexample.distances != counterexample.changed_distances) == 2  # one pair
    assert table[0].richness.counterexample.labels == table[4].richness.counterexample.labels == (0, 0, 0)


@pytest.mark.parametrize(("method", "seed"), [("average", 1), ("complete", 0)])
def test_probe_other_linkages_are_inconsistent_from_four_items(method, seed):
    function = partial(cluster_with_scipy, method=method)
    report = probe(function, seed=seed)
    assert [finding.verdict for finding in report.findings] == [NONE, NO, NO]
    assert len(report.consistency.counterexample.labels) == 4
    assert_valid_counterexamples(report, function)


@pytest.mark.parametrize("r", [1e-9, 0.37, 2.5e7])
def test_probe_finds_hidden_scale_and_tests_richness_at_it(r):
    function = partial(cluster_with_scipy, t=r, criterion="distance")
    report = probe(function, max_items=4, n_trials=30)
    assert [finding.verdict for finding in report.findings] == [NO, NONE, NONE]
    assert_valid_counterexamples(report, function)


def test_probe_accepts_estimators_and_graphclust_functions():
    search_options = {"max_items": 3, "n_trials": 10}
    estimator = DBSCAN(3, min_samples=2, metric="precomputed")  # noise points are singletons, not one cluster
    for function, options in ((estimator, {}), (graphclust.threshold_clusters, {"r": 1e30})):
        assert [finding.verdict for finding in probe(function, **search_options, **options).findings] == [
            NO,
            NONE,
            NONE,
        ]
    assert not hasattr(estimator, "labels_")


def test_probe_tolerates_mutating_and_raising_function():
    def mutating_function(matrix):
        labels = graphclust.mst_clusters(matrix, 3, metric="precomputed").to_sets()
        matrix[:] = 0
        return labels

    report = probe(mutating_function, max_items=4, n_trials=10)
    assert [finding.verdict for finding in report.findings] == [NONE, NO, NONE]


def test_iter_partitions_yields_bell_numbers():
    assert [len(set(iter_partitions(n_items))) for n_items in range(1, 7)] == [1, 2, 5, 15, 52, 203]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda d, rng=np.random.default_rng(0): rng.integers(2, size=len(d)), {}, "Fix its random seed"),  # noqa: B008
        (lambda d: 1 / 0, {}, "every distance matrix .* ZeroDivisionError"),
        (lambda d: [0], {}, "1 labels, but there are 2"),
        ("mst", {"k": 7}, "increase max_items"),
        ("mst", {}, "needs the option n_clusters"),
        ("mts", {}, "Did you mean 'mst'"),
        ("mst", {"k": 2, "max_items": 9}, "from 2 to 8"),
        (3, {}, "not int"),
    ],
)
def test_probe_invalid_function_raises(function, options, message):
    with pytest.raises(InputError, match=message):
        probe(function, **options)


def run_axioms_command(*arguments):
    return CliRunner().invoke(app, ["axioms", "--max-items", "3", "--n-trials", "20", *arguments])


def test_axioms_command_prints_table_and_json():
    process = run_axioms_command()
    assert process.exit_code == 0
    assert "threshold(r=1)" in process.stdout
    assert "With d(0,1) = 0.5 it gives {0, 1}" in process.stdout
    [report] = json.loads(run_axioms_command("--method", "mst", "--k", "2", "--json").stdout)
    assert report["richness"]["counterexample"]["labels"] == [0, 0, 0]
    assert report["consistency"]["verdict"] == NONE


def test_axioms_command_probes_function_in_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text("def near_first(d):\n    return d[0] < 7\n")
    [report] = json.loads(run_axioms_command(f"{tmp_path / 'mine.py'}:near_first", "--json").stdout)
    assert report["scale_invariance"]["verdict"] == NO
    for arguments, message in (
        ([f"{tmp_path / 'mine.py'}:near"], "'near_first'"),
        ([f"{tmp_path / 'absent.py'}:f"], "could not be loaded"),
        (["mst"], "FILE.py:NAME"),
        (["--k", "2"], "--method"),
    ):
        failed = run_axioms_command(*arguments)
        assert failed.exit_code == 3
        assert message in failed.stderr
