from datetime import datetime
from zoneinfo import ZoneInfo


def test_query_accepts_datetimes_with_a_named_zone(db):
    value = datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))
    rows = db.query(
        "UNWIND [$one, $many[0], $map.at] AS at RETURN DISTINCT toString(at) AS text",
        one=value,
        many=[value],
        map={"at": value},
    )
    assert rows == [{"text": "2026-07-01T12:00:00+02:00[Europe/Oslo]"}]
