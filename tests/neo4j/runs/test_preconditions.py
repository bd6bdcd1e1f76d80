from contextlib import nullcontext

import pytest

from graphclust import DatabaseError
from graphclust.neo4j.runs.preconditions import Privilege, find_missing_privilege
from graphclust.neo4j.schema.run_record import get_node_property_names
from tests.support.sample_graph import PEOPLE, create_sample_graph

EDITOR = [
    Privilege("GRANTED", action, resource, "*", segment)
    for action, resource in (("match", "all_properties"), ("write", "graph"))
    for segment in ("NODE(*)", "RELATIONSHIP(*)")
]


@pytest.mark.parametrize(
    ("denial", "expected"),
    [
        (("read", "property(salary)", "NODE(*)"), None),
        (("match", "all_properties", "NODE(Secret)"), None),
        (("read", "property(community)", "NODE(Person)"), "read the property 'community' of NODE(Person)"),
        (("read", "property(communityMarker)", "NODE(Staff)"), "read the property 'communityMarker' of NODE(Person)"),
        (
            ("read", "property(summary)", "NODE(GraphclustCluster)"),
            "read the property 'title' of NODE(GraphclustCluster)",
        ),
        (("set_property", "property(community)", "NODE(*)"), "set the property 'community' of NODE(Person)"),
    ],
)
def test_find_missing_privilege_reports_only_denials_that_affect_the_run(denial, expected):
    action, resource, segment = denial
    privileges = [*EDITOR, Privilege("DENIED", action, resource, "*", segment)]
    assert find_missing_privilege(privileges, get_node_property_names("community"), ["Person"]) == expected


def test_find_missing_privilege_reports_a_missing_grant():
    assert "set the property" in find_missing_privilege(EDITOR[:2], get_node_property_names("community"), [])


@pytest.mark.clears_query_cache
@pytest.mark.parametrize(
    ("constraint", "is_refused"),
    [
        ("(n:Person) REQUIRE n.community", True),
        ("(n:Person) REQUIRE (n.community, n.age)", True),
        ("(n:GraphclustCluster) REQUIRE n.run", True),
        ("(n:Person) REQUIRE (n.community, n.name)", False),
        ("(n:City) REQUIRE n.community", False),
        ("(n:GraphclustCluster) REQUIRE (n.run, n.id)", False),
    ],
)
def test_dry_run_and_write_agree_on_a_uniqueness_constraint(db, cypher, constraint, is_refused):
    create_sample_graph(cypher)
    cypher(f"CREATE CONSTRAINT one FOR {constraint} IS UNIQUE")
    for run in (db.dry_run, db.cluster):
        with pytest.raises(DatabaseError, match="constraint 'one'") if is_refused else nullcontext():
            run("mst", k=3, name="community", **PEOPLE)
