"""Builds a record for every verification from the audit log and the reviews, and merges the three sample tables."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from inkproof.db.encryption import Keyring
from inkproof.db.errors import DecryptionError
from inkproof.db.ids import normalize_id
from inkproof.db.migrate import reflect_schema
from inkproof.db.tables import Name, Time, create_owner_column, create_required_column, create_sparse_index

revision = "0004"
down_revision = "0003"

BATCH_SIZE = 200
OPEN_STATES = {"waiting", "escalated", "needs_second_key"}
DETAIL_FIELDS = ("reasons", "warnings", "reliability", "page", "region")
REVIEW_COLUMNS = ("claimed_by", "claimed_at_desk", "claimed_until", "escalated_by", "called_forged_by")

Row = dict[str, Any]


def upgrade() -> None:
    merge_sample_tables()
    create_record_tables()
    op.add_column("fingerprints", sa.Column("accepted_in", Name))
    op.execute("UPDATE fingerprints SET accepted_in = verification")
    op.drop_column("fingerprints", "reference_digest")
    allow_notes_without_owner()
    op.create_table(
        "dismissed_duplicates",
        create_owner_column(primary_key=True),
        sa.Column("other", Name, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True, index=True),
    )
    RecordBuilder(op.get_bind(), context.config.attributes["keyring"]).build_records()
    op.execute(
        "INSERT INTO review_images (id, owner, probe, page) SELECT id, owner, picture, page_picture FROM reviews "
        "WHERE EXISTS (SELECT 1 FROM verification_items WHERE id = reviews.id AND state != 'unreviewed')"
    )
    op.drop_table("reviews")


def merge_sample_tables() -> None:
    op.rename_table("samples", "old_samples")
    op.create_table(
        "samples",
        create_owner_column(primary_key=True),
        sa.Column("id", Name, primary_key=True),
        create_required_column("status", sa.Text),
        create_required_column("created_at", Time),
        sa.Column("position", sa.Integer),
        sa.Column("model", sa.Text),
        sa.Column("features", sa.LargeBinary),
        create_required_column("image", sa.LargeBinary),
    )
    op.execute(
        "INSERT INTO samples (owner, id, status, created_at, position, model, features, image) "
        "SELECT owner, id, 'active', created_at, position, model, features, picture FROM old_samples"
    )
    op.drop_table("old_samples")
    for table, status in (("doubtful_samples", "'pending'"), ("set_aside_samples", "reason")):
        op.execute(
            "INSERT INTO samples (owner, id, status, created_at, image) "
            f"SELECT owner, id, {status}, created_at, picture FROM {table}"
        )
        op.drop_table(table)


def allow_notes_without_owner() -> None:
    op.drop_index("ix_notes_owner", "notes")
    op.rename_table("notes", "old_notes")
    op.create_table(
        "notes",
        sa.Column("id", Name, sa.ForeignKey("audit.id", ondelete="CASCADE"), primary_key=True),
        create_owner_column(nullable=True, index=True),
        create_required_column("note", sa.LargeBinary),
    )
    op.execute("INSERT INTO notes (id, owner, note) SELECT id, owner, note FROM old_notes")
    op.drop_table("old_notes")


def create_columns(column_type: Any, names: str, nullable: bool = True) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type, nullable=nullable) for name in names.split()]


def create_record_tables() -> None:
    is_open = sa.text("state IN ('waiting', 'escalated', 'needs_second_key')")
    has_page = sa.text("page IS NOT NULL")
    op.create_table(
        "verifications",
        sa.Column("id", Name, primary_key=True),
        create_required_column("created_at", Time),
        *create_columns(sa.Text, "actor decision", nullable=False),
        create_required_column("status", Name),
        create_required_column("overruled", sa.Boolean),
        create_required_column("confirmed_signers", sa.JSON),
        sa.Column("repeat_key", Name, unique=True),
        *create_columns(Name, "document_digest account_id reference_digest superseded_by verdict"),
        *create_columns(sa.Text, "revisions queue amount mandate error final_decision decided_by"),
        sa.Column("decided_at", Time),
        sa.Column("reference", sa.LargeBinary),
        *(
            create_sparse_index("verifications", column)
            for column in ("document_digest", "account_id", "reference_digest", "verdict")
        ),
        sa.Index("ix_verifications_status", "status", "id"),
    )
    op.create_table(
        "verification_items",
        sa.Column("id", Name, primary_key=True),
        sa.Column(
            "verification", Name, sa.ForeignKey("verifications.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        create_required_column("position", sa.Integer),
        create_required_column("created_at", Time),
        *create_columns(sa.Text, "kind decision", nullable=False),
        create_required_column("state", Name),
        create_required_column("reasons", sa.JSON),
        *create_columns(Name, "subject user_id original added_sample"),
        *create_columns(sa.Double, "score threshold"),
        *create_columns(sa.Text, "operating_point model channel verdict decided_by"),
        *create_columns(sa.Text, "claimed_by claimed_at_desk escalated_by called_forged_by"),
        *create_columns(Time, "claimed_until decided_at first_decided_at"),
        create_required_column("details", sa.LargeBinary),
        create_sparse_index("verification_items", "subject"),
        create_sparse_index("verification_items", "original"),
        sa.Index("ix_verification_items_user_id", "user_id"),
        sa.Index("ix_verification_items_open", "id", "state", sqlite_where=is_open, postgresql_where=is_open),
    )
    op.create_table(
        "review_images",
        sa.Column("id", Name, sa.ForeignKey("verification_items.id", ondelete="CASCADE"), primary_key=True),
        create_owner_column(nullable=True, index=True),
        *create_columns(sa.LargeBinary, "probe page"),
        sa.Index("ix_review_images_with_page", "id", sqlite_where=has_page, postgresql_where=has_page),
    )


class RecordBuilder:
    """Derives each outcome as release 0.2 derived it on every read, and stores it."""

    def __init__(self, connection: sa.Connection, keyring: Keyring) -> None:
        self.connection, self.keyring = connection, keyring
        self.tables = reflect_schema(connection).tables

    def build_records(self) -> None:
        wrapped_key = self.connection.scalar(sa.select(self.tables["installation"].c.wrapped_key))
        if wrapped_key is None:
            return
        try:
            self.cipher = self.keyring.create_cipher(wrapped_key, "the installation")
        except DecryptionError:
            # The secret is lost, and a restore is about to replace this database.
            self.connection.execute(self.tables["reviews"].delete())
            return
        audit, reviews = self.tables["audit"], self.tables["reviews"]
        for events in self.iter_unconverted(audit, audit.select().where(audit.c.action == "verify_account")):
            signature_ids = [item_id for event in events for item_id in event["details"]["verifications"]]
            signatures = self.build_items(self.select_rows(audit.select().where(audit.c.id.in_(signature_ids))))
            self.insert_records([build_account_record(event, signatures) for event in events])
        for events in self.iter_unconverted(audit, audit.select().where(audit.c.action == "verify")):
            self.insert_signature_records(events)
        # AUDIT_DAYS may have deleted the event of a review that is still stored.
        for rows in self.iter_unconverted(reviews, sa.select(reviews.c.id)):
            orphans = self.read_reviews([row["id"] for row in rows])
            self.insert_signature_records([self.rebuild_event(review) for review in orphans.values()])

    def iter_unconverted(self, table: sa.Table, query: sa.Select[*tuple[Any, ...]]) -> Iterator[list[Row]]:
        items = self.tables["verification_items"]
        query = query.where(~sa.select(items.c.id).where(items.c.id == table.c.id).exists())
        after = ""
        while rows := self.select_rows(query.where(table.c.id > after).order_by(table.c.id).limit(BATCH_SIZE)):
            yield rows
            after = rows[-1]["id"]

    def select_rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[Row]:
        return [dict(row) for row in self.connection.execute(query).mappings()]

    def read_reviews(self, item_ids: Sequence[str]) -> dict[str, Row]:
        reviews, users = self.tables["reviews"], self.tables["users"]
        query = sa.select(
            *reviews.c["id", "owner", "decided_at", "record", *REVIEW_COLUMNS], *users.c["user_id", "wrapped_key"]
        )
        rows = self.select_rows(query.join_from(reviews, users).where(reviews.c.id.in_(item_ids)))
        for row in rows:
            ciphertext, row["record"] = row["record"], {}
            with suppress(DecryptionError):
                cipher = self.keyring.create_cipher(row["wrapped_key"], row["owner"])
                row["record"] = json.loads(cipher.decrypt(ciphertext, "record", row["id"]))
        return {row["id"]: row for row in rows}

    def rebuild_event(self, review: Row) -> Row:
        record, reference = review["record"], review["record"].get("reference")
        return {
            "id": review["id"],
            "created_at": datetime.fromtimestamp(int(review["id"][:16], 16) / 1e6, UTC),
            "actor": "(unknown)",
            "subject": review["owner"],
            "user_id": review["user_id"],
            "decision": record.get("decision", "reject"),
            **{name: record.get(name) for name in ("score", "threshold", "model")},
            "reference": self.cipher.encrypt(reference.encode(), "reference", review["id"]) if reference else None,
            "reference_digest": self.cipher.compute_digest(normalize_id(reference)) if reference else None,
            "details": {"review": True} | {name: record.get(name) for name in ("operating_point", "account_id")},
        }

    def build_items(self, events: Sequence[Row]) -> dict[str, Row]:
        """Return the signature item of each `verify` event, by id."""
        audit = self.tables["audit"]
        reviewed_ids = [event["id"] for event in events if event["details"].get("review")]
        reviews, steps = self.read_reviews(reviewed_ids), defaultdict(list)
        for step in self.select_rows(audit.select().where(audit.c.verification.in_(reviewed_ids)).order_by(audit.c.id)):
            if step["action"] in ("escalate", "propose_verdict", "review", "correct_verdict"):
                steps[step["verification"]].append(step)
        items = {}
        for event in events:
            item, review = build_item(event, "signature"), reviews.get(event["id"])
            if review:
                item["details"] |= {name: review["record"][name] for name in DETAIL_FIELDS if name in review["record"]}
                item["amount"] = review["record"].get("amount")
            if event["details"].get("review"):
                item |= derive_review_state(review, steps[event["id"]])
            items[event["id"]] = item
        return items

    def insert_signature_records(self, events: Sequence[Row]) -> None:
        items = self.build_items(events)
        self.insert_records([build_signature_record(event, items[event["id"]]) for event in events])

    def insert_records(self, records: Sequence[Row]) -> None:
        item_rows = [
            item
            | {
                "verification": record["id"],
                "position": position,
                "reasons": [reason["code"] for reason in item["details"]["reasons"]],
                "details": self.cipher.encrypt(json.dumps(item["details"]).encode(), "details", item["id"]),
            }
            for record in records
            for position, item in enumerate(record["items"])
        ]
        for name, rows in (("verifications", records), ("verification_items", item_rows)):
            table = self.tables[name]
            self.connection.execute(table.insert(), [{key: row.get(key) for key in table.c.keys()} for row in rows])  # noqa: SIM118


def build_item(event: Row, kind: str) -> Row:
    codes = event["details"].get("reasons", [])
    reasons = [{"code": code, "message": code.replace("_", " ").capitalize() + "."} for code in codes]
    names = ("id", "created_at", "subject", "user_id", "score", "threshold", "decision", "model")
    return {name: event[name] for name in names} | {
        "kind": kind,
        "state": "automatic",
        "operating_point": event["details"].get("operating_point"),
        "details": {"reasons": reasons},
    }


def derive_review_state(review: Row | None, steps: Sequence[Row]) -> Row:
    added_samples = [step["details"]["added_sample"] for step in steps if "added_sample" in step["details"]]
    fields: Row = {"added_sample": added_samples[-1] if added_samples else None}
    if review:
        fields |= {name: review[name] for name in REVIEW_COLUMNS}
    verdicts = [step for step in steps if step["action"] in ("review", "correct_verdict")]
    if verdicts and verdicts[-1] is steps[-1]:
        return fields | {
            "state": "decided",
            "verdict": verdicts[-1]["details"]["verdict"],
            "decided_by": verdicts[-1]["actor"],
            "decided_at": verdicts[-1]["created_at"],
            "first_decided_at": (review and review["decided_at"]) or verdicts[0]["created_at"],
        }
    if review is None or review["decided_at"]:
        return fields | {"state": "unreviewed"}
    if review["escalated_by"]:
        return fields | {"state": "escalated"}
    return fields | {"state": "needs_second_key" if review["called_forged_by"] else "waiting"}


def get_final_decision(item: Row) -> str | None:
    if item["state"] == "decided":
        return "accept" if item["verdict"] == "genuine" else "reject"
    return item["decision"] if item["state"] == "automatic" else None


def build_record(event: Row, items: list[Row]) -> Row:
    """The reference's ciphertext is bound to the id, which the event and the record share."""
    names = ("id", "created_at", "actor", "decision", "reference", "reference_digest")
    account_id = event["details"].get("account_id")
    fields = {"account_id": account_id, "overruled": False, "confirmed_signers": [], "items": items}
    return {name: event[name] for name in names} | fields


def build_signature_record(event: Row, item: Row) -> Row:
    """For a signature whose account event was deleted, the rule is unknown, so no later verdict accepts the record."""
    outcome = {name: item.get(name) for name in ("amount", "verdict", "decided_by", "decided_at")}
    status = "waiting" if item["state"] in OPEN_STATES else item["state"]
    return build_record(event, [item]) | outcome | {"status": status, "final_decision": get_final_decision(item)}


def build_account_record(event: Row, all_signatures: dict[str, Row]) -> Row:
    details = event["details"]
    signatures = [all_signatures[item_id] for item_id in details["verifications"] if item_id in all_signatures]
    signers = [{"user_id": item["user_id"], "owner": item["subject"]} for item in signatures]
    indices, required = {item["id"]: index for index, item in enumerate(signatures)}, []
    for item_id in details["required"]:
        required.append(indices.get(item_id, len(signers)))
        if item_id not in indices:  # the event does not name a required signer who did not sign
            signers.append({"user_id": "(unknown)", "owner": None})
    rule = {"up_to": None, "signatures": details["needed"], "required": required, "operating_point": None}
    mandate = {"signers": signers, "rule": rule | {"review": False} if details["needed"] else None}
    primary_item = build_item(event, "document")
    record = build_record(event, [primary_item, *signatures])
    record |= {"amount": details["amount"], "mandate": json.dumps(mandate)}

    states = {item["state"] for item in signatures}
    is_forged = any(item.get("verdict") == "forged" for item in signatures)
    if not details.get("review"):
        return record | {"status": "automatic", "final_decision": event["decision"]}
    if len(signatures) < len(details["verifications"]):
        primary_item["state"] = "unreviewed"  # a signature whose event was deleted may have needed a verdict
    if states & OPEN_STATES:
        return record | {"status": "waiting"}
    if "decided" not in states or ("unreviewed" in states and not is_forged):
        return record | {"status": "unreviewed"}
    accepted_ids = {item["id"] for item in signatures if get_final_decision(item) == "accept"}
    is_rule_met = 0 < details["needed"] <= len(accepted_ids) and accepted_ids >= set(details["required"])
    last_item = max((item for item in signatures if item["state"] == "decided"), key=lambda item: item["decided_at"])
    return record | {
        "status": "decided",
        "final_decision": "accept" if is_rule_met and not is_forged else "reject",
        "verdict": "forged" if is_forged else "genuine",
        "decided_by": last_item["decided_by"],
        "decided_at": last_item["decided_at"],
    }
