"""Aggregates of verification records. The database does the counting, and no encrypted column is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap

from sqlalchemy import ColumnElement, Connection, FromClause, Text, and_, case, cast, exists, extract, func, select

from inkproof.db.ids import get_id_prefix
from inkproof.db.tables import IS_OPEN_ITEM, verifications
from inkproof.db.tables import verification_items as items

UNKNOWN_CHANNEL = "unknown"

_siblings = items.alias("siblings")
_IS_SIBLING = _siblings.c.verification == verifications.c.id
_DOCUMENT_CHANNEL = func.coalesce(
    select(func.min(_siblings.c.channel)).where(_IS_SIBLING).scalar_subquery(), UNKNOWN_CHANNEL
)


@dataclass(frozen=True)
class DocumentCount:
    """The number of documents that agree in the other fields."""

    channel: str
    error: str | None
    status: str
    final_decision: str | None
    is_decided_sample: bool
    count: int


@dataclass(frozen=True)
class ItemCount:
    """Sums over the items that agree in `channel`, `score_bin`, `decision`, `state` and `verdict`."""

    channel: str
    score_bin: int | None  # None for an item with no score
    decision: str
    state: str
    verdict: str | None
    count: int
    score_sum: float
    review_seconds_sum: float
    oldest_created_at: datetime


def count_documents(connection: Connection, since: datetime, until: datetime) -> list[DocumentCount]:
    # A sample estimates the automatic acceptances only if nothing else sent its document to review.
    has_other_review = exists().where(
        _IS_SIBLING,
        _siblings.c.state != "automatic",
        ~_is_sampled(_siblings),
        (_siblings.c.kind == "signature") | ~verifications.c.overruled,
    )
    is_decided_sample = and_(
        verifications.c.status == "decided",
        verifications.c.decision == "accept",
        exists().where(_IS_SIBLING, _is_sampled(_siblings)),
        ~has_other_review,
    )
    rows = (
        select(
            _DOCUMENT_CHANNEL.label("channel"),
            verifications.c.error,
            verifications.c.status,
            verifications.c.final_decision,
            case((is_decided_sample, True), else_=False).label("is_decided_sample"),
        )
        .where(_is_in_period(since, until))
        .subquery()
    )
    query = select(*rows.c, func.count()).group_by(*rows.c)
    return list(starmap(DocumentCount, connection.execute(query)))


def count_items(
    connection: Connection, since: datetime, until: datetime, bin_edges: Sequence[float]
) -> list[ItemCount]:
    score_bin = case(
        *((items.c.score < edge, index) for index, edge in enumerate(bin_edges)),
        (items.c.score.is_not(None), len(bin_edges)),
    )
    decided_at = func.coalesce(items.c.first_decided_at, items.c.decided_at)
    rows = (
        select(
            func.coalesce(items.c.channel, _DOCUMENT_CHANNEL).label("channel"),
            score_bin.label("score_bin"),
            items.c.decision,
            items.c.state,
            items.c.verdict,
            items.c.score,
            (extract("epoch", decided_at) - extract("epoch", items.c.created_at)).label("review_seconds"),
            items.c.created_at,
        )
        .join_from(verifications, items)
        .where(_is_in_period(since, until))
        .subquery()
    )
    keys = rows.c.channel, rows.c.score_bin, rows.c.decision, rows.c.state, rows.c.verdict
    sums = (
        cast(func.coalesce(func.sum(column), 0), items.c.score.type) for column in (rows.c.score, rows.c.review_seconds)
    )
    query = select(*keys, func.count(), *sums, func.min(rows.c.created_at)).group_by(*keys)
    return list(starmap(ItemCount, connection.execute(query)))


def count_open_items(connection: Connection) -> tuple[int, datetime | None]:
    """Return the number of items in the review queue, and the creation time of the oldest."""
    query = select(func.count(), func.min(items.c.created_at)).where(IS_OPEN_ITEM)
    count, oldest_created_at = connection.execute(query).one()
    return count, oldest_created_at


def _is_in_period(since: datetime, until: datetime) -> ColumnElement[bool]:
    """Match the documents of the period. A superseded one is counted through its successor."""
    record_id = verifications.c.id
    return and_(
        record_id >= get_id_prefix(since), record_id < get_id_prefix(until), verifications.c.superseded_by.is_(None)
    )


def _is_sampled(item_table: FromClause) -> ColumnElement[bool]:
    return cast(item_table.c.reasons, Text).contains('"random_sample"')
