"""Gives users an internal id and binds their data to it. Encrypts review notes, reviews and stored responses."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from inkproof.db.encryption import Keyring, RecordCipher, generate_key
from inkproof.db.errors import DecryptionError
from inkproof.db.ids import fold_text, get_id_prefix, normalize_id
from inkproof.db.migrate import reflect_schema
from inkproof.db.tables import Name, Time, create_owner_column, create_required_column, create_sparse_index

revision = "0002"
down_revision = "0001"

BLOB = sa.LargeBinary
REBUILT = ("users", "templates", "samples", "rejections", "reviews", "receipts", "installation")
INSTALLATION = "the installation"
BATCH = 200
Row = dict[str, Any]


def upgrade() -> None:
    for name in REBUILT:
        op.rename_table(name, f"old_{name}")
    create_identities()
    create_activity()
    extend_audit()
    Conversion(op.get_bind(), context.config.attributes["keyring"]).convert_rows()
    for name in reversed(REBUILT):
        op.drop_table(f"old_{name}")


def create_identities() -> None:
    create_table("installation", ["secret_id"], secret_id=BLOB, wrapped_key=BLOB)
    create_table(
        "users",
        ["id"],
        sa.UniqueConstraint("user_id"),
        sa.UniqueConstraint("normal_id", "twin_number"),
        **dict.fromkeys(["id", "user_id", "normal_id", "folded_id", "revision"], Name),
        twin_number=sa.Integer,
        wrapped_key=BLOB,
        sample_count=sa.Integer,
        reliability=sa.Text,
        predicted_eer=sa.Double,
        model=sa.Text,
        created_at=Time,
        updated_at=Time,
    )
    create_table("templates", ["owner"], create_owner_column(), stability=BLOB, template=BLOB)
    sample = {"id": Name, "created_at": Time}
    create_table(
        "samples",
        ["owner", "position"],
        create_owner_column(),
        position=sa.Integer,
        **sample,
        model=sa.Text,
        features=BLOB,
        picture=BLOB,
    )
    create_table("set_aside_samples", ["owner", "id"], create_owner_column(), **sample, reason=sa.Text, picture=BLOB)
    create_table("erasures", ["id"], id=Name)


def create_activity() -> None:
    has_page = sa.text("page_picture IS NOT NULL")
    create_table(
        "rejections",
        ["owner", "id"],
        create_owner_column(),
        sa.Column("offset_by", Name),
        sa.Index("ix_rejections_probe_digest", "owner", "probe_digest"),
        sa.Index("ix_rejections_offset_by", "owner", "offset_by", "id"),
        id=Name,
        created_at=Time,
        actor=sa.Text,
        probe_digest=Name,
    )
    create_table(
        "reviews",
        ["id"],
        create_required_column("id", Name),
        create_owner_column(index=True),
        sa.Column("reference_digest", Name),
        *(sa.Column(name, sa.Text) for name in ("claimed_by", "claimed_at_desk", "escalated_by", "called_forged_by")),
        sa.Column("claimed_until", Time),
        sa.Column("decided_at", Time),
        create_required_column("record", BLOB),
        create_required_column("picture", BLOB),
        sa.Column("page_picture", BLOB),
        create_sparse_index("reviews", "reference_digest"),
        sa.Index("ix_reviews_decided_at", "decided_at", "id"),
        sa.Index("ix_reviews_with_page", "decided_at", sqlite_where=has_page, postgresql_where=has_page),
    )
    create_table(
        "idempotent_calls",
        ["id"],
        create_owner_column(nullable=True, index=True),
        sa.UniqueConstraint("key_digest"),
        id=Name,
        key_digest=Name,
        request_digest=sa.Text,
        answer=BLOB,
    )
    event_constraint = sa.ForeignKeyConstraint(["id"], ["audit.id"], ondelete="CASCADE")
    create_table("notes", ["id"], create_owner_column(index=True), event_constraint, id=Name, note=BLOB)


def extend_audit() -> None:
    for name in ("subject", "verification", "reference_digest"):
        op.add_column("audit", sa.Column(name, Name))
        present = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"ix_audit_{name}", "audit", [name, "id"], sqlite_where=present, postgresql_where=present)
    op.add_column("audit", sa.Column("reference", BLOB))


def create_table(table: str, key: list[str], /, *others: sa.schema.SchemaItem, **columns: Any) -> None:
    op.create_table(
        table, *others, *(create_required_column(*column) for column in columns.items()), sa.PrimaryKeyConstraint(*key)
    )


class Conversion:
    """Moves the rows, one user at a time. Damaged values move as they are, and stop nobody else's."""

    def __init__(self, connection: sa.Connection, keyring: Keyring) -> None:
        self.connection, self.keyring = connection, keyring
        self.tables = reflect_schema(connection).tables

    def convert_rows(self) -> None:
        for installation in self.select_rows("old_installation"):
            self.secret_id, key = installation["secret_id"], generate_key()
            self.installation_cipher = RecordCipher(key, INSTALLATION)
            self.insert_row(
                "installation", installation, wrapped_key=self.keyring.wrap_key(key, INSTALLATION, self.secret_id)
            )
        for user in self.iter_rows("old_users", "user_id"):
            self.move_user(user)
        # An id may have had earlier holders, since erased. Their events are not this user's.
        op.execute(
            "UPDATE audit SET subject = users.id FROM users "
            "WHERE users.user_id = audit.user_id AND users.created_at <= audit.created_at"
        )
        for event in self.iter_rows("audit", "id", action="review"):
            self.encrypt_note(event)
        for event in self.iter_rows("audit", "id", action="delete_sample"):
            if not self.select_rows("erasures", id=event["details"]["sample"]):
                self.insert_row("erasures", {"id": event["details"]["sample"]})

    def move_user(self, user: Row) -> None:
        user_id, wrapped_key = user["user_id"], user["wrapped_key"]
        # Derived, not random: a backup must give this user the same id, or a restore could not tell they were erased.
        internal_id = get_id_prefix(user["created_at"]) + hashlib.sha256(user_id.encode()).hexdigest()[:16]
        key = generate_key()
        with suppress(DecryptionError):
            key = self.keyring.unwrap_key(wrapped_key, user_id)
        old, new = RecordCipher(key, user_id), RecordCipher(key, internal_id)

        def move_row(table: str, row: Row, row_id: str, contexts: dict[str, str], **overrides: Any) -> None:
            for column, context_name in contexts.items():
                with suppress(DecryptionError):
                    row[column] = new.encrypt(old.decrypt(row[column], context_name, row_id), context_name, row_id)
            self.insert_row(table, row, owner=internal_id, **overrides)

        normal_id = normalize_id(user_id)
        self.insert_row(
            "users",
            user,
            id=internal_id,
            normal_id=normal_id,
            twin_number=len(self.select_rows("users", normal_id=normal_id)),
            folded_id=fold_text(user_id),
            wrapped_key=self.keyring.wrap_key(key, internal_id, self.secret_id),
        )
        for row in self.take_rows("old_templates", user_id=user_id):
            move_row("templates", row, user["revision"], {"template": "template", "stability": "stability"})
        for row in self.take_rows("old_samples", user_id=user_id):
            move_row("samples", row, row["id"], {"features": "features", "picture": "picture"})
        for row in self.select_rows("old_rejections", user_id=user_id):
            self.insert_row("rejections", row, owner=internal_id, actor="", probe_digest=row["id"])
        for row in self.iter_rows("old_reviews", "id", user_id=user_id):
            record = new.encrypt(build_review_record(json.loads(row["outcome"])), "record", row["id"])
            move_row("reviews", row, row["id"], {"picture": "probe"}, record=record)
        for row in self.select_rows("old_receipts", user_id=user_id):
            answer = self.installation_cipher.encrypt(row["answer"].encode(), "answer", row["id"])
            self.insert_row("idempotent_calls", row, owner=internal_id, answer=answer)

    def encrypt_note(self, event: Row) -> None:
        """The notes about users who have been erased go, as they now would have."""
        details, audit = event["details"], self.tables["audit"]
        note, verification = details.pop("note"), details.pop("verification")
        self.connection.execute(
            audit.update().filter_by(id=event["id"]), {"details": details, "verification": verification}
        )
        for user in self.select_rows("users", id=event["subject"]) if note else []:
            ciphertext = self.keyring.create_cipher(user["wrapped_key"], user["id"]).encrypt(
                note.encode(), "note", event["id"]
            )
            self.insert_row("notes", event, owner=user["id"], note=ciphertext)

    def select_rows(self, table: str, **equal: object) -> list[Row]:
        return [dict(row) for row in self.connection.execute(self.tables[table].select().filter_by(**equal)).mappings()]

    def take_rows(self, table: str, **equal: object) -> list[Row]:
        """Deletes them too, so that SQLite reuses their pages and its file does not double."""
        select_rows = self.select_rows(table, **equal)
        self.connection.execute(self.tables[table].delete().filter_by(**equal))
        return select_rows

    def iter_rows(self, table: str, key: str, **equal: object) -> Iterator[Row]:
        column = self.tables[table].c[key]
        query, after = self.tables[table].select().filter_by(**equal).order_by(column).limit(BATCH), ""
        while select_rows := self.connection.execute(query.where(column > after)).mappings().all():
            yield from map(dict, select_rows)
            after = select_rows[-1][key]

    def insert_row(self, table: str, old: Row, /, **new: object) -> None:
        """What the table has no column for is left behind."""
        columns = self.tables[table].c
        self.connection.execute(self.tables[table].insert(), {n: v for n, v in (old | new).items() if n in columns})


def build_review_record(outcome: Row) -> bytes:
    fields = {name: value for name, value in outcome.items() if name not in ("id", "user_id", "review")}
    return json.dumps({"version": 1, **fields}).encode()
