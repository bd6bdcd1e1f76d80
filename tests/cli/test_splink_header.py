import csv
import io

import pytest

from tests.support.cli_runner import run_cli

HEADER = "match_probability,source_dataset_l,source_dataset_r,unique_id_l,unique_id_r"


@pytest.mark.parametrize("header", [HEADER, HEADER.upper(), HEADER.title()])
def test_cluster_splink_pairs_in_any_letter_case_keeps_data_sets_apart(tmp_path, header):
    (path := tmp_path / "pairs.csv").write_text(f"{header}\n0.99,a,b,1,2\n0.99,a,b,2,3\n")
    output = run_cli("cluster", path, "--method", "entities", "--similarity", "match_probability").stdout
    labels = {row["node"]: row["cluster"] for row in csv.DictReader(io.StringIO(output))}
    assert labels["a:1"] == labels["b:2"] != labels["a:2"] == labels["b:3"]
