"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    create_table("installation", ["secret_id"], secret_id=sa.LargeBinary)
    create_table(
        "users",
        ["user_id"],
        user_id=NAME,
        folded_id=NAME,
        wrapped_key=sa.LargeBinary,
        revision=NAME,
        sample_count=sa.Integer,
        reliability=sa.Text,
        predicted_eer=sa.Double,
        model=sa.Text,
        created_at=TIME,
        updated_at=TIME,
    )
    create_table(
        "templates",
        ["user_id"],
        create_user_constraint(),
        user_id=NAME,
        stability=sa.LargeBinary,
        template=sa.LargeBinary,
    )
    create_table(
        "samples",
        ["user_id", "position"],
        create_user_constraint(),
        user_id=NAME,
        position=sa.Integer,
        id=NAME,
        created_at=TIME,
        model=sa.Text,
        features=sa.LargeBinary,
        picture=sa.LargeBinary,
    )
    create_table("rejections", ["user_id", "id"], create_user_constraint(), user_id=NAME, id=NAME, created_at=TIME)
    create_table(
        "reviews", ["id"], create_user_constraint(), id=NAME, user_id=NAME, outcome=sa.Text, picture=sa.LargeBinary
    )
    create_table(
        "receipts",
        ["id"],
        create_user_constraint(),
        sa.UniqueConstraint("key_digest"),
        id=NAME,
        user_id=NAME,
        key_digest=NAME,
        request_digest=sa.Text,
        answer=sa.Text,
    )
    create_table(
        "audit",
        ["id"],
        sa.Column("user_id", NAME),
        sa.Column("score", sa.Double),
        sa.Column("threshold", sa.Double),
        sa.Column("decision", sa.Text),
        sa.Column("model", sa.Text),
        id=NAME,
        created_at=TIME,
        actor=sa.Text,
        action=NAME,
        details=sa.JSON,
    )
    create_table(
        "api_keys",
        ["name"],
        sa.Column("revoked_at", TIME),
        sa.UniqueConstraint("digest"),
        name=NAME,
        digest=NAME,
        rights=sa.JSON,
        created_at=TIME,
    )
    op.create_index("ix_reviews_user_id", "reviews", ["user_id"])
    op.create_index("ix_receipts_user_id", "receipts", ["user_id"])
    op.create_index("ix_audit_user_id", "audit", ["user_id", "id"])
    op.create_index("ix_audit_action", "audit", ["action", "id"])


def create_table(table: str, key: list[str], /, *constraints: sa.schema.SchemaItem, **required: Any) -> None:
    columns = [sa.Column(name, column_type, nullable=False) for name, column_type in required.items()]
    op.create_table(table, *columns, *constraints, sa.PrimaryKeyConstraint(*key))


def create_user_constraint() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["user_id"], ["users.user_id"], ondelete="CASCADE")
