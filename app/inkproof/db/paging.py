"""Keyset pagination: every page costs the same, and concurrent changes do not shift it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Double, RowMapping, Select, func, select, tuple_

from inkproof.exceptions import InvalidInputError


@dataclass(frozen=True)
class PageRequest:
    after: str | None = None
    limit: int = 50
    reverse: bool = False
    count: bool = False


class PageResult[Item](NamedTuple):
    items: list[Item]
    next: str | None  # the `after` of the next page
    total: int | None = None


def read_page[Item](
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: Column[str],
    page: PageRequest,
    convert_row: Callable[[RowMapping], Item],
    descending: bool = False,
    sort_column: Column[Any] | None = None,
) -> PageResult[Item]:
    """Read one page of `query`, ordered by the unique `key`, or by a time or float `sort_column` and then `key`."""
    total = connection.scalar(select(func.count()).select_from(query.subquery())) if page.count else None
    descending ^= page.reverse
    columns = [key] if sort_column is None else [sort_column, key]
    if page.after and sort_column is not None:
        cursor = _parse_cursor(page.after, sort_column)
        query = query.where(tuple_(*columns) < cursor if descending else tuple_(*columns) > cursor)
    elif page.after:
        query = query.where(key < page.after if descending else key > page.after)
    query = query.order_by(*(column.desc() if descending else column for column in columns))
    rows = connection.execute(query.limit(page.limit + 1)).mappings().all()
    next_cursor = None
    if len(rows) > page.limit:
        next_cursor = rows[-2][key.name]
        if sort_column is not None:
            next_cursor = json.dumps([str(rows[-2][sort_column.name]), next_cursor], ensure_ascii=False)
    return PageResult([convert_row(row) for row in rows[: page.limit]], next_cursor, total)


def _parse_cursor(cursor: str, sort_column: Column[Any]) -> tuple[float | datetime, str]:
    try:
        value, key = json.loads(cursor)
        if key.encode().find(b"\0") < 0:  # PostgreSQL cannot compare a NUL or a lone surrogate
            return float(value) if isinstance(sort_column.type, Double) else datetime.fromisoformat(value), str(key)
    except ValueError, TypeError, AttributeError:
        pass
    raise InvalidInputError("invalid_field", "after: Expected the `next` of a page with the same `sort`.")
