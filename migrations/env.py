"""Runs inside the transaction, and under the lock, of `inkproof.db.migrate.migrate_database`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
