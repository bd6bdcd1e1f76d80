import pytest

from graphclust.neo4j.reading.query_text import find_relationship_patterns, split_options


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("(a)<--(b)", [("", "", True, True)]),
        ("(a) - [`r r`:`A]`|B {x: [1, [2]]}] - (b)", [("`r r`", "`A]`|B", False, True)]),
        ("(a)-[r IS !A*1..2]->(b)", [("r", " !A", True, False)]),
        ("(a)-[WHERE a.x]-{1,3}(b)", [("", "", False, False)]),
        ("(a)-[r:A WHERE EXISTS { (a)--() }]->(b)", [("r", "A", True, True), ("", "", False, True)]),
        ('(a) /* (a)--(b) */ WHERE a.x = "(a)--(b)" AND (a.y) - (a.z) > 0', []),
    ],
)
def test_find_relationship_patterns_returns_variable_types_direction_and_length(query, expected):
    assert [pattern[1:5] for pattern in find_relationship_patterns(f"MATCH {query}")] == expected


def test_split_options_without_prefix_returns_whole_query():
    assert split_options("MATCH (cypher) RETURN cypher") == ("", "MATCH (cypher) RETURN cypher")
