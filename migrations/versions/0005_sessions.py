"""Adds the expiry of API keys, and the people and sessions of OpenID Connect."""

import sqlalchemy as sa
from alembic import op

from inkproof.db.tables import Name, Time

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("expires_at", Time))
    op.create_table(
        "people",
        sa.Column("name", Name, primary_key=True),
        sa.Column("issuer", Name, nullable=False),
        sa.Column("subject", Name, nullable=False),
        sa.UniqueConstraint("issuer", "subject"),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", Name, primary_key=True),
        sa.Column("person", Name, sa.ForeignKey("people.name"), nullable=False),
        sa.Column("groups", sa.JSON, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("last_used_at", Time, nullable=False),
    )
