"""Builds the monitoring report from the verification records."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from statistics import NormalDist

from inkproof.answers import MonitoringGroup, MonitoringReport, Proportion, QueueStatus
from inkproof.db.ids import get_current_time
from inkproof.db.repositories.monitoring import DocumentCount, ItemCount, count_documents, count_items, count_open_items
from inkproof.db.repositories.verifications import OPEN_STATES
from inkproof.services.installation import Storage
from inkproof.services.verification.state import ACCEPTING_VERDICTS

SCORE_BIN_EDGES = tuple(float(edge) for edge in range(-10, 11, 2))
_Z_95 = NormalDist().inv_cdf(0.975)

type _Count = DocumentCount | ItemCount


def get_queue_status(storage: Storage) -> QueueStatus:
    with storage.database.connect() as connection:
        depth, oldest_created_at = count_open_items(connection)
    return QueueStatus(depth=depth, oldest_age_seconds=_compute_age(oldest_created_at))


def build_report(storage: Storage, week_count: int) -> MonitoringReport:
    """Report on the current week, from Monday in UTC, and the `week_count - 1` weeks before it."""
    now = get_current_time()
    mondays = [now.date() - timedelta(days=now.weekday(), weeks=offset) for offset in reversed(range(week_count))]
    counts_by_week: dict[date, list[_Count]] = {}
    for monday in mondays:
        since = datetime.combine(monday, time(), UTC)
        until = since + timedelta(weeks=1)
        with storage.database.begin_snapshot() as connection:
            item_counts = count_items(connection, since, until, SCORE_BIN_EDGES)
            counts_by_week[monday] = [*count_documents(connection, since, until), *item_counts]
    all_counts = list(chain.from_iterable(counts_by_week.values()))
    return MonitoringReport(
        created_at=now,
        since=mondays[0],
        score_bin_edges=list(SCORE_BIN_EDGES),
        queue=get_queue_status(storage),
        total=_summarize_counts(all_counts),
        by_channel=_summarize_channels(all_counts),
        by_week=[_summarize_counts(counts, week) for week, counts in counts_by_week.items()],
        by_week_and_channel=[
            group for week, counts in counts_by_week.items() for group in _summarize_channels(counts, week)
        ],
    )


def estimate_proportion(count: int, total: int) -> Proportion:
    """Return `count / total` with its 95% Wilson score interval."""
    if not total:
        return Proportion(count=0, total=0, rate=None, interval=None)
    center = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    radius = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    interval = (center - radius if count else 0, center + radius if count < total else 1)
    return Proportion(count=count, total=total, rate=count / total, interval=interval)


def _summarize_channels(counts: Sequence[_Count], week: date | None = None) -> list[MonitoringGroup]:
    return [
        _summarize_counts([row for row in counts if row.channel == channel], week, channel)
        for channel in sorted({row.channel for row in counts})
    ]


def _summarize_counts(
    counts: Sequence[_Count], week: date | None = None, channel: str | None = None
) -> MonitoringGroup:
    documents = [row for row in counts if isinstance(row, DocumentCount)]
    items = [row for row in counts if isinstance(row, ItemCount)]
    signatures = [row for row in items if row.score_bin is not None]
    waiting = [row for row in items if row.state in OPEN_STATES]
    decided = [row for row in items if row.state == "decided"]
    automatic_accepts = [row for row in documents if row.status == "automatic" and row.final_decision == "accept"]
    samples = [row for row in documents if row.is_decided_sample]
    return MonitoringGroup(
        week=week,
        channel=channel,
        document_count=_sum_counts(documents),
        exception_count=_sum_counts([row for row in documents if row.error]),
        signature_count=_sum_counts(signatures),
        score_histogram=[
            _sum_counts([row for row in signatures if row.score_bin == index])
            for index in range(len(SCORE_BIN_EDGES) + 1)
        ],
        mean_score=sum(row.score_sum for row in signatures) / _sum_counts(signatures) if signatures else None,
        waiting_count=_sum_counts(waiting),
        oldest_waiting_seconds=_compute_age(min((row.oldest_created_at for row in waiting), default=None)),
        mean_review_seconds=sum(row.review_seconds_sum for row in decided) / _sum_counts(decided) if decided else None,
        auto_accepted=estimate_proportion(_sum_counts(automatic_accepts), _sum_counts(documents)),
        overturned_accepts=_estimate_overturn_rate(signatures, "accept"),
        overturned_rejects=_estimate_overturn_rate(signatures, "reject"),
        sampled_false_accepts=estimate_proportion(
            _sum_counts([row for row in samples if row.final_decision == "reject"]), _sum_counts(samples)
        ),
    )


def _estimate_overturn_rate(signatures: Sequence[ItemCount], decision: str) -> Proportion:
    reviewed = [row for row in signatures if row.state == "decided" and row.decision == decision]
    overturned = [row for row in reviewed if (row.verdict in ACCEPTING_VERDICTS) != (decision == "accept")]
    return estimate_proportion(_sum_counts(overturned), _sum_counts(reviewed))


def _sum_counts(rows: Sequence[_Count]) -> int:
    return sum(row.count for row in rows)


def _compute_age(created_at: datetime | None) -> float | None:
    return None if created_at is None else max((get_current_time() - created_at).total_seconds(), 0)
