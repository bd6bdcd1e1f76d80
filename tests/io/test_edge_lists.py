import pytest

from graphclust import InputError
from tests.support.edge_weights import get_edge_weights

SPLINK = """\
match_weight,match_probability,source_dataset_l,source_dataset_r,unique_id_l,unique_id_r,name_l,name_r,gamma_name
3.2,0.9,crm,shop,1,1,Ann,Anne,1
-3.2,0.1,crm,shop,2,1,Bo,Anne,0
"""


def test_apoc_export_is_split_into_nodes_and_relationships(read_file):
    text = '"_id","_labels","age","_start","_end","_type","since"\n'
    text += '"0",":P","30",,,,\n"1",":P","",,,,\n"7",":Q","41",,,,\n,,,"0","1","KNOWS","3"\n'
    dataset = read_file(text, data_options={"similarity": "since"})
    assert get_edge_weights(dataset.data) == {("0", "1"): 3}
    assert dataset.get_text("_labels").to_dict() == {"0": ":P", "1": ":P", "7": ":Q"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("out.films", "% bip unweighted\n% 2 2 1\n1 1 \n2\t1\n", [("left:1", "right:1"), ("left:2", "right:1")]),
        ("out.friends", "% sym unweighted\n1 2\n", [("1", "2")]),
        ("a.csv", ":START_ID(User),:END_ID(Film),:TYPE\n1,1,SAW\n", [("Film:1", "User:1")]),
        ("a.csv", ":START_ID(User),:END_ID(User),:TYPE\n1,2,KNOWS\n", [("1", "2")]),
    ],
)
def test_read_edge_list_keeps_id_spaces_apart(read_file, name, text, expected):
    assert list(get_edge_weights(read_file(text, name).data)) == expected


def test_splink_pairs_need_no_option_and_give_records(read_file):
    dataset = read_file(SPLINK)
    assert get_edge_weights(dataset.data) == {("crm:1", "shop:1"): 0.9, ("crm:2", "shop:1"): 0.1}
    assert dataset.get_text("name").to_dict() == {"crm:1": "Ann", "shop:1": "Anne", "crm:2": "Bo"}
    assert dataset.get_text("source_dataset").tolist() == ["crm", "shop", "crm"]
    assert dataset.get_text("unique_id").tolist() == ["1", "1", "2"]
    signed = read_file(SPLINK, data_options={"similarity": "match_weight"}, weight_domain="signed")
    assert signed.data.weight.tolist() == [3.2, -3.2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#node1\tnode2\ta\tb\tcombined_score\nA\tB\t0\t1\t0.5\nB\tC\t0\t2\t0.7\n", "similarity='combined_score'"),
        ("protein1 protein2 score\nA B 5\nB C 7\n", "--kind edges.*similarity='score'"),
        ("# FromNodeId\tToNodeId\n1\t2\n2 3\n3\t4\n4\t5\n5\t1\n", "--delimiter space"),
    ],
)
def test_read_edge_list_first_error_names_all_options(read_file, text, message):
    with pytest.raises(InputError, match=message):
        read_file(text, "edges.txt")


def test_join_tables_wrong_id_column_suggests_matching_one(read_file, tmp_path):
    (nodes := tmp_path / "nodes.csv").write_text("id,title\nu1,A\nu2,B\n")
    with pytest.raises(InputError, match="--id 'title'"):
        read_file("source,target\nA,B\n", nodes=nodes)
    assert read_file("source,target\nA,B\n", nodes=nodes, id="title").data.n_edges == 1


def test_node_features_may_be_missing(read_file, tmp_path):
    (nodes := tmp_path / "nodes.csv").write_text('id,embedding\na,"[1, 0]"\nb,\nc,"[0, 2]"\n')
    graph = read_file("source,target\na,b\n", nodes=nodes, features=("embedding",)).data
    assert (graph.features.mask.tolist(), graph.features.points.values.tolist()) == ([1, 0, 1], [[1, 0], [0, 2]])
