"""The schema. Every table in `metadata` is backed up and restored.

Every `LargeBinary` except `secret_id` is encrypted. Deleting a user deletes every row whose `owner` is that user.
A `subject` is a user's internal id without a foreign key, in rows that outlive the user. Ids sort by creation time.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

metadata = MetaData()

# Compared bytewise, so that both databases paginate in the same order in any server locale.
Name = Text().with_variant(Text(collation="C"), "postgresql")


class Time(TypeDecorator[datetime]):
    """A time that is written and read in UTC. SQLite drops the zone, and PostgreSQL returns the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


def create_required_column(name: str, column_type: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False)


def create_owner_column(nullable: bool = False, **options: Any) -> Column[Any]:
    """Return the column for the internal id of the user with whom the row is erased."""
    return Column("owner", Name, ForeignKey("users.id", ondelete="CASCADE"), nullable=nullable, **options)


def create_sparse_index(table: str, column: str) -> Index:
    """Return a partial index on (`column`, `id`) that omits the rows in which `column` is null."""
    condition = text(f"{column} IS NOT NULL")
    return Index(f"ix_{table}_{column}", column, "id", sqlite_where=condition, postgresql_where=condition)


installation = Table(  # one row
    "installation",
    metadata,
    Column("secret_id", LargeBinary, primary_key=True),  # identifies the secret that wraps all keys
    create_required_column("wrapped_key", LargeBinary),  # encrypts the data that belongs to no single user
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Name, primary_key=True),
    Column("digest", Name, nullable=False, unique=True),
    create_required_column("rights", JSON),
    create_required_column("created_at", Time),
    Column("revoked_at", Time),  # the row stays, so that a name in the audit log means one key
    Column("expires_at", Time),
)

people = Table(  # those who have signed in through OpenID Connect
    "people",
    metadata,
    Column("name", Name, primary_key=True),  # their actor in the audit log; never changed or reused
    Column("issuer", Name, nullable=False),
    Column("subject", Name, nullable=False),
    UniqueConstraint("issuer", "subject"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Name, primary_key=True),  # of the cookie's token
    Column("person", Name, ForeignKey("people.name"), nullable=False),
    Column("groups", JSON, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("last_used_at", Time, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("id", Name, primary_key=True),  # internal: never shown, changed or reused
    Column("user_id", Name, nullable=False, unique=True),  # chosen by the client
    create_required_column("normal_id", Name),
    create_required_column("twin_number", Integer),  # 0, unless release 0.1 stored several ids of one normal form
    create_required_column("folded_id", Name),  # SQLite folds the case of ASCII only
    create_required_column("wrapped_key", LargeBinary),
    create_required_column("revision", Name),  # random, so that it also differs after a restore
    create_required_column("sample_count", Integer),
    create_required_column("reliability", Text),
    create_required_column("predicted_eer", Double),
    create_required_column("model", Text),
    create_required_column("created_at", Time),
    create_required_column("updated_at", Time),
    UniqueConstraint("normal_id", "twin_number"),
)

templates = Table(
    "templates",
    metadata,
    create_owner_column(primary_key=True),
    create_required_column("stability", LargeBinary),
    create_required_column("template", LargeBinary),
)

samples = Table(
    "samples",
    metadata,
    create_owner_column(primary_key=True),
    Column("id", Name, primary_key=True),
    create_required_column("status", Text),  # active, pending, split or unreadable
    create_required_column("created_at", Time),
    Column("position", Integer),  # in the template; this and the next two are null unless the sample is active
    Column("model", Text),
    Column("features", LargeBinary),
    create_required_column("image", LargeBinary),  # last, so that SQLite reads the features without it
)

erasures = Table(  # tombstones: what a restore must not bring back
    "erasures",
    metadata,
    Column("id", Name, primary_key=True),  # of a sample, or the internal id of a user
)

fingerprints = Table(
    "fingerprints",
    metadata,
    create_owner_column(primary_key=True),
    Column("number", Integer, primary_key=True),  # increases for each owner
    Column("verification", Name),  # the item in which the probe first appeared; null for a former or pending sample
    create_required_column("fingerprint", LargeBinary),
    Column("accepted_in", Name),  # the first item of an accepted document that bore the probe
)

rejections = Table(
    "rejections",
    metadata,
    create_owner_column(primary_key=True),
    Column("id", Name, primary_key=True),
    create_required_column("created_at", Time),
    create_required_column("actor", Text),
    create_required_column("probe_digest", Name),
    Column("offset_by", Name),  # the acceptance or verdict because of which it no longer counts
    Index("ix_rejections_probe_digest", "owner", "probe_digest"),
    Index("ix_rejections_offset_by", "owner", "offset_by", "id"),
)

search_vectors = Table(
    "search_vectors",
    metadata,
    create_owner_column(primary_key=True),
    create_required_column("model", Text),
    create_required_column("vector", LargeBinary),
)

search_changes = Table(  # the change log from which each worker updates its index
    "search_changes",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    create_required_column("token", Name),  # random, so that a restored log is not mistaken for this one
    create_required_column("subject", Name),
)

dismissed_duplicates = Table(  # pairs of users who are confirmed to be two people; owner < other
    "dismissed_duplicates",
    metadata,
    create_owner_column(primary_key=True),
    Column("other", Name, ForeignKey("users.id", ondelete="CASCADE"), primary_key=True, index=True),
)

accounts = Table(
    "accounts",
    metadata,
    Column("account_id", Name, primary_key=True),  # normalized
    create_required_column("folded_id", Name),
    create_required_column("revision", Name),
    create_required_column("rules", Text),
    create_required_column("created_at", Time),
    create_required_column("updated_at", Time),
)

account_signers = Table(
    "account_signers",
    metadata,
    Column("account_id", Name, ForeignKey("accounts.account_id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    # An erased signer keeps their position, so that a rule which requires them stays unmet.
    Column("signer", Name, ForeignKey("users.id", ondelete="SET NULL"), index=True),
    create_required_column("named_as", Name),
)

verifications = Table(  # one row per document
    "verifications",
    metadata,
    Column("id", Name, primary_key=True),
    create_required_column("created_at", Time),
    create_required_column("actor", Text),
    Column("document_digest", Name),
    Column("repeat_key", Name, unique=True),  # rejects the second of two concurrent requests for one document
    Column("revisions", Text),  # a digest of the templates and rules that were applied
    Column("queue", Text),
    Column("account_id", Name),
    Column("amount", Text),
    Column("mandate", Text),  # the account's signers and the applicable rule at that time
    Column("reference_digest", Name),
    Column("reference", LargeBinary),
    Column("error", Text),  # the code of an exception
    create_required_column("decision", Text),
    create_required_column("overruled", Boolean),
    create_required_column("confirmed_signers", JSON),
    Column("superseded_by", Name),
    # The outcome, which `services.verification.state` derives from the items.
    create_required_column("status", Name),
    Column("final_decision", Text),
    Column("verdict", Name),
    Column("decided_by", Text),
    Column("decided_at", Time),
    create_sparse_index("verifications", "document_digest"),
    create_sparse_index("verifications", "account_id"),
    create_sparse_index("verifications", "reference_digest"),
    create_sparse_index("verifications", "verdict"),
    Index("ix_verifications_status", "status", "id"),
)

# Literal conditions: SQLite uses a partial index only for a query that repeats its condition without parameters.
IS_OPEN_ITEM = text("state IN ('waiting', 'escalated', 'needs_second_key')")
HAS_PAGE_IMAGE = text("page IS NOT NULL")

verification_items = Table(  # the signatures of a document, and the item that has the verification's own id
    "verification_items",
    metadata,
    Column("id", Name, primary_key=True),
    Column("verification", Name, ForeignKey("verifications.id", ondelete="CASCADE"), nullable=False, index=True),
    create_required_column("position", Integer),
    create_required_column("kind", Text),
    create_required_column("created_at", Time),
    Column("subject", Name),
    Column("user_id", Name),  # at that time
    Column("score", Double),
    Column("threshold", Double),
    Column("operating_point", Text),
    create_required_column("decision", Text),
    Column("model", Text),
    Column("channel", Text),  # the capture channel
    create_required_column("reasons", JSON),  # codes
    Column("original", Name),  # the item in which the same act of signing first appeared
    create_required_column("state", Name),
    Column("claimed_by", Text),
    Column("claimed_at_desk", Text),
    Column("claimed_until", Time),
    Column("escalated_by", Text),
    Column("called_forged_by", Text),  # while that verdict waits for a second key
    Column("verdict", Text),
    Column("decided_by", Text),
    Column("decided_at", Time),
    Column("first_decided_at", Time),  # starts the correction period
    Column("added_sample", Name),
    create_required_column("details", LargeBinary),
    create_sparse_index("verification_items", "subject"),
    create_sparse_index("verification_items", "original"),
    Index("ix_verification_items_user_id", "user_id"),
    Index("ix_verification_items_open", "id", "state", sqlite_where=IS_OPEN_ITEM, postgresql_where=IS_OPEN_ITEM),
)

review_images = Table(
    "review_images",
    metadata,
    Column("id", Name, ForeignKey("verification_items.id", ondelete="CASCADE"), primary_key=True),
    create_owner_column(nullable=True, index=True),  # null: encrypted with the installation's key
    Column("probe", LargeBinary),
    Column("page", LargeBinary),
    Index("ix_review_images_with_page", "id", sqlite_where=HAS_PAGE_IMAGE, postgresql_where=HAS_PAGE_IMAGE),
)

idempotent_calls = Table(
    "idempotent_calls",
    metadata,
    Column("id", Name, primary_key=True),
    create_owner_column(nullable=True, index=True),
    Column("key_digest", Name, nullable=False, unique=True),
    create_required_column("request_digest", Text),
    create_required_column("answer", LargeBinary),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Name, primary_key=True),
    create_required_column("created_at", Time),
    create_required_column("actor", Text),
    create_required_column("action", Name),
    Column("user_id", Name),  # at that time
    Column("score", Double),
    Column("threshold", Double),
    Column("decision", Text),
    Column("model", Text),
    create_required_column("details", JSON),
    Column("subject", Name),
    Column("verification", Name),  # the item that a review step is about
    Column("reference_digest", Name),
    Column("reference", LargeBinary),
    Index("ix_audit_user_id", "user_id", "id"),
    Index("ix_audit_action", "action", "id"),
    create_sparse_index("audit", "subject"),
    create_sparse_index("audit", "verification"),
    create_sparse_index("audit", "reference_digest"),
)

notes = Table(  # separate from their events, because they are erased with the user
    "notes",
    metadata,
    Column("id", Name, ForeignKey("audit.id", ondelete="CASCADE"), primary_key=True),
    create_owner_column(nullable=True, index=True),  # null: encrypted with the installation's key
    create_required_column("note", LargeBinary),
)
