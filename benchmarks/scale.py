"""A large database against a small one."""

from collections.abc import Sequence
from functools import partial
from statistics import median

from sqlalchemy import Engine, LargeBinary, func, select

from benchmarks.harness import (
    measure_enrollment,
    measure_seconds,
    print_ratio,
    print_value,
    render_references,
    render_scan,
)
from inkproof.db.tables import samples, templates, users
from tests.support.servers import Server

_SMALL_USER_COUNT = 100
_FIRST_WRITER = 20


def measure_large_database(server: Server, database: Engine, user_count: int, writer_count: int) -> None:
    with database.connect() as connection:
        size = connection.scalar(select(func.avg(func.length(samples.c.features) + func.length(samples.c.image))))
    print_value("stored size of a sample", float(size or 0) / 1000, "KB")
    print_value("page of the review queue", 1000 * _measure_list(server, "/reviews"), "ms")

    writers = range(_FIRST_WRITER, _FIRST_WRITER + writer_count)
    _insert_filler_users(database, range(_SMALL_USER_COUNT))
    _enroll_users(server, "small", writers)
    _measure_verification(server, "small", writers)  # fills the template cache
    cached_seconds, small_list_seconds = (
        _measure_verification(server, "small", writers),
        _measure_list(server, "/users"),
    )

    _insert_filler_users(database, range(_SMALL_USER_COUNT, user_count))
    _enroll_users(server, "large", writers)
    uncached_seconds = _measure_verification(server, "large", writers)
    print_ratio(f"uncached user of {user_count:,} / cached user of 100", uncached_seconds, cached_seconds)
    large_list_seconds = _measure_list(server, "/users", after=server.get_json("/users", search="filler-5")["next"])
    print_ratio(f"page of users: {user_count:,} / 100", large_list_seconds, small_list_seconds)


def _enroll_users(server: Server, prefix: str, writers: Sequence[int]) -> None:
    for writer in writers:
        measure_enrollment(server, f"{prefix}-{writer}", partial(render_references, writer))


def _measure_verification(server: Server, prefix: str, writers: Sequence[int]) -> float:
    return median(measure_seconds(server.verify, render_scan(writer), f"{prefix}-{writer}") for writer in writers)


def _measure_list(server: Server, path: str, **params: str) -> float:
    return median(measure_seconds(server.get, path, params=params) for _ in range(30))


def _insert_filler_users(database: Engine, indices: range) -> None:
    """Copy the rows of the user "0" without their blobs, which would take about 20 GB for 100,000 users."""
    with database.begin() as connection:
        source_id = connection.scalar(select(users.c.id).where(users.c.user_id == "0"))
        for table, key in ((users, "id"), (templates, "owner"), (samples, "owner")):
            empty_blobs = {column.name: b"" for column in table.c if isinstance(column.type, LargeBinary)}
            id_columns = [name for name in (key, "user_id", "normal_id", "folded_id") if name in table.c]
            for row in connection.execute(select(table).where(table.c[key] == source_id)).mappings().all():
                copies = [{**row, **empty_blobs, **dict.fromkeys(id_columns, f"filler-{index}")} for index in indices]
                connection.execute(table.insert(), copies)
