import json

import pytest

from graphclust import InputError
from graphclust.neo4j.reading.selection import build_selection, is_same_selection, restore_selection


def test_restore_selection_with_mappings_returns_equal_selection():
    options = {"relationship": {"B": 0.5, "A": 1}, "similarity": {"A": "w"}, "key": {"P": "id"}, "must_link": "SAME"}
    selection = build_selection(options)
    assert restore_selection(json.loads(json.dumps(selection.to_record()))) == selection
    assert (selection.label, selection.relationship_types) == (("P",), ("A", "B", "SAME"))


def test_is_same_selection_ignores_decisions_but_not_weights():
    def get_record(**options):
        return build_selection({"relationship": {"A": 1, "B": 1}} | options).to_record()

    assert is_same_selection(get_record(), get_record(cannot_link="DIFFERENT"))
    assert not is_same_selection(get_record(), get_record(relationship={"A": 1, "B": 2}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relationship": {"A": -1}}, r"relationship\['A'\]=.* must be"),
        ({"relationship": {"A": "w"}}, r"relationship\['A'\]=.* must be"),
        ({"relationship": {"A": 0}}, "selects no relationship"),
        ({"relationship": {}}, "empty"),
        ({"relationship": {"A": 1}, "distance": "km"}, "conflicts with distance="),
        ({"relationship": ["A", "B"], "distance": {"A": "km"}}, "no property for the relationship 'B'"),
        ({"relationship": "A", "similarity": {"B": "w"}}, "'B', which is not in relationship="),
        ({"label": ["P", "Q"], "key": {"P": "id"}}, "no property for the label 'Q'"),
        ({"label": {"P": 1}}, "Only relationship= takes weights"),
        ({"label": "P", "through": {"Q": 1}}, "Only relationship= takes weights"),
        ({"relationship": "A", "must_link": "A"}, "Name it once"),
    ],
)
def test_build_selection_with_invalid_mapping_raises(options, message):
    with pytest.raises(InputError, match=message):
        build_selection(options)
