"""The installation's signatures, labeled by enrollment and by verdicts, for evaluation and calibration."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, reviews, samples, users, verifications
from inkproof.db.repositories.users import UserRow
from inkproof.inference.decision import COPY_OF_REFERENCE
from inkproof.services.api_keys import OPERATOR
from inkproof.services.installation import Storage
from inkproof.services.verification.state import ACCEPTING_VERDICTS

# A replay is the user's own signature whoever sent it, and may already be counted.
_REPLAY_CODES = {COPY_OF_REFERENCE.code, "seen_before"}


@dataclass(frozen=True)
class LabeledUser:
    """JPEGs as `Engine.extract_from_jpeg` reads them."""

    id: str  # internal, so that a report names nobody
    genuine: list[bytes]  # the samples first
    forged: list[bytes]


def iter_labeled_users(storage: Storage) -> Iterator[LabeledUser]:
    """Yield each user's samples and the stored probes of their decided reviews. A `mismatch` has no label."""
    with storage.database.begin_write() as connection:
        audit.record_event(connection, storage.keyring, OPERATOR, "view_picture", details={"picture": "all"})
    after: str | None = ""
    while after is not None:
        with storage.database.connect() as connection:
            batch, after, _ = users.search_users(connection, PageRequest(after))
        for user in batch:
            with storage.database.begin_snapshot() as connection:
                labeled_user = _label_user(storage, connection, user)
            if labeled_user.genuine:  # empty if the user has just been erased
                yield labeled_user


def _label_user(storage: Storage, connection: Connection, user: UserRow) -> LabeledUser:
    rows = samples.read_samples(connection, user.create_cipher(storage.keyring))
    sample_ids = {row.id for row in rows}
    labeled_user = LabeledUser(user.id, [row.image for row in rows], [])
    item_ids = reviews.list_decided_probes(connection, user.id)
    records = verifications.load_verifications(connection, storage.keyring, item_ids)
    for item_id in item_ids:
        record, item = records[item_id], records[item_id].get_item(item_id)
        is_overruled = record.overruled and item is not record.primary_item
        if is_overruled or item.added_sample in sample_ids or not _REPLAY_CODES.isdisjoint(item.reason_codes):
            continue
        image = reviews.read_image(connection, storage.keyring, item_id, "probe") or b""
        if item.verdict in ACCEPTING_VERDICTS:
            labeled_user.genuine.append(image)
        elif item.verdict == "forged":
            labeled_user.forged.append(image)
    return labeled_user
