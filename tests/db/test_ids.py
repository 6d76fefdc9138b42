from datetime import UTC, datetime, timedelta, timezone

from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.db.ids import generate_id, get_id_prefix

times = st.datetimes(datetime(1971, 1, 1), timezones=st.just(UTC))
zones = st.integers(-23, 23).map(lambda hours: timezone(timedelta(hours=hours)))


@settings(derandomize=True, deadline=None)
@given(times, st.datetimes(timezones=zones))
def test_ids_sort_by_time(created_at, bound):
    assert (generate_id(created_at) >= get_id_prefix(bound)) == (created_at >= bound)
