"""A worker's background thread: it evicts erased users from memory and deletes expired rows."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from importlib import import_module

from sqlalchemy import Connection

from inkproof.db import tables
from inkproof.db.errors import StoreError
from inkproof.db.repositories import idempotent_requests, rejections, retention, users
from inkproof.services.container import ServiceContainer
from inkproof.services.installation import Storage
from inkproof.services.reviews import queue

log = logging.getLogger(__name__)

SWEEP_SECONDS = 2
SWEEPS_PER_EXPIRY = 30


@contextmanager
def run_maintenance(service: ServiceContainer) -> Iterator[None]:
    stop_event = threading.Event()

    def run_sweeps() -> None:
        import_module("sklearn.svm")  # takes a second, which should delay neither startup nor the first enrollment
        for sweep in itertools.count():
            if stop_event.wait(SWEEP_SECONDS):
                return
            try:
                evict_changed_users(service)
                service.index.sync_changes()
                if sweep % SWEEPS_PER_EXPIRY == 0:
                    delete_expired_data(service, stop_event)
            except StoreError:
                pass  # already logged, and the next sweep retries
            except Exception:
                log.exception("Maintenance failed")

    thread = threading.Thread(target=run_sweeps, name="maintenance", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def evict_changed_users(service: ServiceContainer) -> None:
    """Remove erased and changed users from this worker's cache. No response depends on this."""
    for batch in itertools.batched(service.cache.list_users(), retention.BATCH_SIZE, strict=False):
        with service.database.connect() as connection:
            current_users = users.get_users_by_internal_id(connection, [user.id for user in batch])
        for user in batch:
            if current_users.get(user.id) != user:
                service.cache.invalidate_user(user.user_id)


def delete_expired_data(storage: Storage, stop_event: threading.Event) -> None:
    delete_rows = retention.delete_expired_rows
    steps: list[Callable[[Connection], int]] = [
        partial(queue.expire_reviews, storage),
        partial(queue.delete_closed_images, storage),
        partial(delete_rows, table=tables.rejections, max_age=rejections.COUNTING_PERIOD),
        partial(delete_rows, table=tables.idempotent_calls, max_age=idempotent_requests.RETENTION_PERIOD),
    ]
    if max_age := timedelta(days=storage.settings.audit_days):
        steps.append(partial(retention.delete_closed_verifications, max_age=max_age))
        steps.append(partial(retention.delete_expired_events, max_age=max_age))
    for delete_batch in steps:
        has_more = True
        while has_more and not stop_event.wait(0.01):  # the pause lets other writers run
            with storage.database.begin_write(flush=False) as connection:
                has_more = delete_batch(connection) == retention.BATCH_SIZE
    # Also completes the erasures that a crash or a long read interrupted.
    storage.database.purge_deleted_pages(wait=False)
