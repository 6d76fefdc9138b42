"""Adds fingerprints, doubtful samples, search vectors and accounts. A user gets a vector when next fitted."""

import sqlalchemy as sa
from alembic import op

from inkproof.db.tables import Name, Time, create_owner_column, create_required_column

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "fingerprints",
        create_owner_column(primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("verification", Name),
        sa.Column("reference_digest", Name),
        create_required_column("fingerprint", sa.LargeBinary),
    )
    op.create_table(
        "doubtful_samples",
        create_owner_column(primary_key=True),
        sa.Column("id", Name, primary_key=True),
        create_required_column("created_at", Time),
        create_required_column("picture", sa.LargeBinary),
    )
    op.create_table(
        "search_vectors",
        create_owner_column(primary_key=True),
        create_required_column("model", sa.Text),
        create_required_column("vector", sa.LargeBinary),
    )
    op.create_table(
        "search_changes",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        create_required_column("token", Name),
        create_required_column("subject", Name),
    )
    op.create_table(
        "accounts",
        sa.Column("account_id", Name, primary_key=True),
        create_required_column("folded_id", Name),
        create_required_column("revision", Name),
        create_required_column("rules", sa.Text),
        create_required_column("created_at", Time),
        create_required_column("updated_at", Time),
    )
    op.create_table(
        "account_signers",
        sa.Column("account_id", Name, sa.ForeignKey("accounts.account_id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("signer", Name, sa.ForeignKey("users.id", ondelete="SET NULL"), index=True),
        create_required_column("named_as", Name),
    )
