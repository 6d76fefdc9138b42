"""Refits every user with the model in use, ahead of their next request."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from inkproof.db.errors import DecryptionError
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import users
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, UnknownUserError


def count_outdated_users(service: ServiceContainer) -> int:
    with service.database.connect() as connection:
        return users.count_outdated_users(connection, service.engine.model_id)


def reindex_users(service: ServiceContainer) -> Iterator[str | None]:
    """Yield None or an error message for each outdated user. Each is committed alone, so a new run resumes."""

    def refit_user(user_id: str) -> str | None:
        try:
            with suppress(UnknownUserError):
                templates.load_enrolled_user(service, user_id)
        except (ConflictError, DecryptionError) as error:
            return error.detail
        return None

    after: str | None = ""
    with ThreadPoolExecutor(service.threads) as executor:
        while after is not None:
            with service.database.connect() as connection:
                outdated, after, _ = users.search_users(
                    connection, PageRequest(after), excluded_model=service.engine.model_id
                )
            yield from executor.map(refit_user, [user.user_id for user in outdated])


def describe_unreadable_samples(service: ServiceContainer) -> list[str]:
    """Return a message for each user who can be verified but has samples that the model cannot use."""
    with service.database.connect() as connection:
        return [
            f"User {user_id!r} has {usable_count} usable samples, and {unusable_count} "
            "that this model cannot use. Enroll new ones."
            for user_id, usable_count, unusable_count in users.list_users_with_unreadable_samples(
                connection, service.engine.model_id
            )
        ]
