import pytest

from graphclust import InputError
from tests.support.sample_graph import PEOPLE, create_sample_graph

SPORTS = ["chess", "rowing", "tennis"]
OPTIONS = PEOPLE | {"k": 3, "name": "community"}


@pytest.fixture(autouse=True)
def teams(cypher):
    create_sample_graph(cypher, size=12)
    cypher("MATCH (n:Person) SET n.sport = $sports[n.id / 12]", sports=SPORTS)


def read_titles(cypher):
    return [title for (title,) in cypher("MATCH (c:GraphclustCluster) RETURN c.title ORDER BY c.id")]


def test_describe_stores_titles_and_keeps_that_of_the_user(db, cypher):
    db.cluster("mst", **OPTIONS)
    assert read_titles(cypher) == [None] * 3
    table = db.describe("community")
    assert table["title"].tolist() == read_titles(cypher)
    assert all(sport in title.lower() for sport, title in zip(SPORTS, table["title"], strict=True))
    cypher("MATCH (c:GraphclustCluster {id: 1}) SET c.title = 'Mine'")
    table = db.describe("community", "sport", title_function=lambda row: f"{row['size']} in {row['cluster']}")
    assert table["title"].tolist() == read_titles(cypher) == ["12 in 0", "Mine", "12 in 2"]
    assert db.show("community").clusters()["title"].tolist() == read_titles(cypher)
    assert db.drop("community")["archived"] == 1
    assert cypher("MATCH (c:GraphclustArchive) RETURN c.title") == [("Mine",)]


def test_rerun_generates_titles_for_changed_clusters_only(db, cypher):
    db.cluster("mst", describe=True, **OPTIONS)
    assert None not in read_titles(cypher)
    db.describe("community", title_function=lambda row: "Costly")
    cypher("MATCH (n:Person {id: 30}) CREATE (n)-[:KNOWS {weight: 5}]->(:Person {id: 36, sport: 'tennis'})")
    db.cluster("mst", **OPTIONS)
    *unchanged, changed = read_titles(cypher)
    assert (unchanged, "tennis" in changed.lower()) == (["Costly"] * 2, True)


def test_dry_run_with_unknown_attribute_is_refused(db):
    with pytest.raises(InputError, match="Did you mean 'sport'"):
        db.dry_run("mst", attributes="sprot", **OPTIONS)
