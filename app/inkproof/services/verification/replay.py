"""Replay detection: recognizes a copy of an earlier probe, or of a sample that is not in the template.

An act of signing is identified by the item in which it first appeared. Its fingerprint is kept whatever the decision,
because a reviewer may accept the document later. Fingerprints are encrypted, bounded, and erased with the user.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.repositories import fingerprints, verifications
from inkproof.db.repositories.fingerprints import FingerprintRow
from inkproof.db.repositories.users import UserRow
from inkproof.inference.features import Features
from inkproof.services.container import EnrolledUser, ServiceContainer

MAX_FORMER_SAMPLES = 60  # two full templates
MAX_UNACCEPTED_PROBES = 1000  # including those of open and refused documents, which are otherwise not evicted


@dataclass(frozen=True)
class ProbeHistory:
    """One signer's fingerprints, as read before the transaction."""

    signer: EnrolledUser
    rows: list[FingerprintRow]
    superseded_id: str = ""  # the record that this verification replaces, whose probes are no replays


@dataclass(frozen=True)
class ReplayResult:
    history: ProbeHistory
    probe: Features
    is_former_sample: bool
    original: FingerprintRow | None  # of an earlier probe of the same act of signing
    replayed_item_id: str | None  # the item of an accepted, open or refused document that bears it

    @property
    def original_id(self) -> str | None:
        return self.original.verification if self.original else None

    @property
    def is_known_genuine(self) -> bool:
        """Whether the probe is a copy of a former sample or of an accepted signature."""
        return self.is_former_sample or bool(self.original and self.original.accepted_in)


def read_history(connection: Connection, signer: EnrolledUser, superseded_id: str = "") -> ProbeHistory:
    return ProbeHistory(signer, fingerprints.read_fingerprints(connection, signer.cipher), superseded_id)


def detect_replay(service: ServiceContainer, history: ProbeHistory, probe: Features) -> ReplayResult:
    samples, accepted, unaccepted = _group_fingerprints(history.rows)
    original = _find_match(service, probe, accepted) or _find_match(service, probe, unaccepted)
    replayed_item_id = original.accepted_in if original else None
    if original and not replayed_item_id:
        with service.database.connect() as connection:
            replayed_item_id = _find_replayed_item(connection, history, original)
    return ReplayResult(history, probe, _find_match(service, probe, samples) is not None, original, replayed_item_id)


def save_probe(
    service: ServiceContainer,
    connection: Connection,
    result: ReplayResult,
    item_id: str,
    new_fingerprints: Sequence[bytes],
    is_accepted: bool,
) -> None:
    """Store the probe of `item_id`. Lock the user first. Raise `ConcurrentChangeError` if `result` is stale."""
    history, limit = result.history, service.settings.remembered_probes
    cipher = history.signer.cipher
    if result.original and result.original_id:
        if not result.replayed_item_id and _find_replayed_item(connection, history, result.original):
            raise ConcurrentChangeError
        if is_accepted:
            fingerprints.mark_accepted(connection, cipher.owner, result.original_id, item_id)
        return
    if not (limit and new_fingerprints):
        return
    newer_rows = fingerprints.read_fingerprints(connection, cipher, after=fingerprints.get_last_number(history.rows))
    if _find_match(service, result.probe, newer_rows):
        raise ConcurrentChangeError
    rows = history.rows + newer_rows
    numbered = enumerate(new_fingerprints[-limit:], fingerprints.get_last_number(rows) + 1)
    new_rows = [FingerprintRow(number, item_id, item_id if is_accepted else None, value) for number, value in numbered]
    _, accepted, unaccepted = _group_fingerprints(rows)
    if is_accepted:
        evicted = _select_excess(accepted, limit - len(new_rows))
    else:
        evicted = _select_evictable(connection, cipher.owner, unaccepted, limit - len(new_rows))
    fingerprints.delete_fingerprints(connection, cipher.owner, evicted)
    fingerprints.add_fingerprints(connection, cipher, new_rows)


def save_former_samples(
    service: ServiceContainer, connection: Connection, user: UserRow, samples: Sequence[Features]
) -> None:
    """Store the fingerprints of samples that leave the template or stay out of it. Lock the user first."""
    if not samples:
        return
    cipher = user.create_cipher(service.keyring)
    rows = fingerprints.read_fingerprints(connection, cipher)
    existing_rows, _, _ = _group_fingerprints(rows)
    # Enrolling the same images repeatedly must not evict the others.
    existing_values = {row.fingerprint for row in existing_rows}
    new_values = [value for value in map(service.engine.create_fingerprint, samples) if value not in existing_values]
    numbered = enumerate(new_values, fingerprints.get_last_number(rows) + 1)
    new_rows = [FingerprintRow(number, None, None, value) for number, value in numbered]
    evicted = _select_excess(existing_rows, MAX_FORMER_SAMPLES - len(new_rows))
    fingerprints.delete_fingerprints(connection, user.id, evicted)
    fingerprints.add_fingerprints(connection, cipher, new_rows)


def _group_fingerprints(
    rows: Sequence[FingerprintRow],
) -> tuple[list[FingerprintRow], list[FingerprintRow], list[FingerprintRow]]:
    """Return the rows of samples, of accepted probes and of other probes."""
    return (
        [row for row in rows if row.verification is None],
        [row for row in rows if row.accepted_in],
        [row for row in rows if row.verification and not row.accepted_in],
    )


def _select_excess(rows: list[FingerprintRow], max_count: int) -> list[FingerprintRow]:
    """Return the oldest rows, so that `max_count` remain."""
    return rows[: max(len(rows) - max(max_count, 0), 0)]


def _select_evictable(
    connection: Connection, owner: str, unaccepted: list[FingerprintRow], max_count: int
) -> list[FingerprintRow]:
    """Return the excess among `unaccepted`, except the probes of open or refused documents and those just accepted."""
    excess = _select_excess(unaccepted, max_count)
    if not excess:
        return []
    contested = verifications.find_contested_items(connection, {str(row.verification) for row in excess})
    overflow = _select_excess(unaccepted, MAX_UNACCEPTED_PROBES)
    return [
        row
        for row in excess
        if (row.verification not in contested or row in overflow)
        and not fingerprints.get_accepting_item(connection, owner, str(row.verification))
    ]


def _find_replayed_item(connection: Connection, history: ProbeHistory, original: FingerprintRow) -> str | None:
    original_id = str(original.verification)
    return fingerprints.get_accepting_item(
        connection, history.signer.user.id, original_id
    ) or verifications.find_contested_items(connection, [original_id], history.superseded_id).get(original_id)


def _find_match(service: ServiceContainer, probe: Features, rows: Sequence[FingerprintRow]) -> FingerprintRow | None:
    index = service.engine.find_fingerprint(probe, [row.fingerprint for row in rows]) if rows else None
    return None if index is None else rows[index]
