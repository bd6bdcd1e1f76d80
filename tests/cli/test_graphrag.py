import networkx as nx
import pandas as pd
import pytest

from tests.support.cli_runner import run_cli, run_cli_json

GRAPHRAG_COLUMNS = "id human_readable_id community level parent children title entity_ids relationship_ids"
GRAPHRAG_COLUMNS += " text_unit_ids period size"


def write_index(directory, graph, id_prefix="e", unlisted=()):
    titles = [node for node in graph if node not in unlisted]
    entities = pd.DataFrame({"id": [f"{id_prefix}{node}" for node in titles], "title": [f"N{node}" for node in titles]})
    entities.assign(description="text").to_parquet(directory / "entities.parquet")
    rows = [(f"r{a}-{b}", f"N{a}", f"N{b}", 1.0, [f"t{a}"]) for a, b in graph.edges]
    columns = ["id", "source", "target", "weight", "text_unit_ids"]
    pd.DataFrame(rows, columns=columns).to_parquet(directory / "relationships.parquet")


def run_graphrag(directory, *arguments):
    run_cli_json("graphrag", directory, "--max-cluster-size", 6, "--out", directory / "out.parquet", *arguments)
    return pd.read_parquet(directory / "out.parquet").set_index("community", drop=False)


@pytest.fixture
def graph():
    graph = nx.disjoint_union_all([nx.ring_of_cliques(6, 5), nx.star_graph(20), nx.path_graph(2)])
    graph.add_node(99)
    return graph


def test_graphrag_writes_consistent_tree_within_cap(graph, tmp_path):
    write_index(tmp_path, graph, unlisted=[0])
    table = run_graphrag(tmp_path)
    assert list(table) == [*GRAPHRAG_COLUMNS.split(), "confidence"]
    assert table["id"].is_unique and table["confidence"].between(0, 1).all()
    leaves, expected_ids = table[table["children"].map(len) == 0], sorted(f"e{node}" for node in graph if node)
    for rows in (leaves, table[table["level"] == 0]):
        assert sorted(rows["entity_ids"].explode()) == expected_ids
    assert leaves["size"].max() <= 6 < table["size"].max()
    for row in table.itertuples():
        members = {int(key[1:]) for key in row.entity_ids}
        edges = [(a, b) for a, b in graph.edges if {a, b} <= members]
        assert {key for key in row.relationship_ids if not key.startswith("r0-")} == {f"r{a}-{b}" for a, b in edges}
        assert set(row.text_unit_ids) - {"t0"} == {f"t{a}" for a, _ in edges}
        assert (row.size, row.parent == -1) == (len(members), row.level == 0)
        children = table[table["parent"] == row.community]
        assert sorted(children.index) == sorted(row.children) and (children["level"] == row.level + 1).all()
        assert children.empty or (len(children) > 1 and children["size"].sum() == row.size)


@pytest.mark.parametrize("is_own_file", [True, False])
def test_graphrag_previous_keeps_numbers_and_marks_changes(graph, tmp_path, is_own_file):
    write_index(tmp_path, graph)
    before = run_graphrag(tmp_path)
    if not is_own_file:  # GraphRAG's own table has no metadata, and other numbers
        before = before.assign(
            community=before["community"] + 7, parent=before["parent"].where(before["level"] == 0, before["parent"] + 7)
        )
        before[GRAPHRAG_COLUMNS.split()].to_parquet(tmp_path / "out.parquet", index=False)
    graph.add_edge(52, 100)
    write_index(tmp_path, graph, id_prefix="new" if is_own_file else "e")
    after = run_graphrag(tmp_path, "--previous", tmp_path / "out.parquet")
    assert (
        after[["community", "id", "parent"]].to_numpy().tolist()
        == before[["community", "id", "parent"]].to_numpy().tolist()
    )
    assert after["changed"].tolist() == [any(key.endswith("100") for key in ids) for ids in after["entity_ids"]]


def test_graphrag_duplicate_titles_count_towards_cap(tmp_path):
    write_index(tmp_path, nx.complete_graph(6))
    pd.DataFrame({"id": list("abcdefg"), "title": [f"N{i % 6}" for i in range(7)]}).to_parquet(
        tmp_path / "entities.parquet"
    )
    leaves = run_graphrag(tmp_path).loc[lambda table: table["children"].map(len) == 0]
    assert (sorted(leaves["entity_ids"].explode()), leaves["size"].max() <= 6) == (list("abcdefg"), True)


def test_graphrag_default_output_never_replaces_foreign_file(graph, tmp_path):
    assert "has no entities.parquet" in run_cli("graphrag", tmp_path).stderr
    write_index(tmp_path, graph)
    assert [run_cli("graphrag", tmp_path).exit_code for _ in range(2)] == [0, 0]
    pd.DataFrame({"community": [0]}).to_parquet(path := tmp_path / "communities.parquet")
    assert (run_cli("graphrag", tmp_path).exit_code, len(pd.read_parquet(path))) == (3, 1)
