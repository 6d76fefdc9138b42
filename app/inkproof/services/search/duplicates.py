"""Finds the users whom the index suggests for a signature, and those who may be one person under two ids."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from statistics import mean

from cachetools import LRUCache, cached

from inkproof.answers import DuplicatePair, Page, PictureWarning
from inkproof.db.errors import DecryptionError
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, users
from inkproof.db.repositories.users import UserRow
from inkproof.exceptions import InvalidInputError
from inkproof.inference.engine import Engine
from inkproof.inference.features import Features
from inkproof.inference.scoring import FittedTemplate
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, UnknownUserError, UnreadableSampleError, retry_on_conflict
from inkproof.services.installation import Storage
from inkproof.services.search.index import quantize_vector

MAX_INLINE_REFITS = 20  # a search refits up to this many outdated users itself
DUPLICATE_CANDIDATE_COUNT = 2  # each adds to the time of every enrollment
_MAX_SCORED_SAMPLES = 3
_THRESHOLD_MARGIN = 1.6  # added to the threshold: among thousands of users, the nearest is close by chance
_EARLY_EXIT_MARGIN = 4  # further samples do not make up for a mean score this far below the threshold


def find_candidate_ids(service: ServiceContainer, samples: Sequence[Features], count: int) -> list[str]:
    """Return the internal ids of the `count` nearest users, nearest first."""
    return service.index.find_nearest(quantize_vector(service.engine.compute_search_vector(samples)), count)


def iter_candidates(service: ServiceContainer, internal_ids: Sequence[str]) -> Iterator[EnrolledUser]:
    """Load users one at a time and past the cache, which serves verifications. Skip erased and unusable ones."""
    if not internal_ids:
        return
    with service.database.connect() as connection:
        rows = users.get_users_by_internal_id(connection, internal_ids)
    for internal_id in internal_ids:
        if internal_id in rows and (enrolled := _try_load_user(service, rows[internal_id].user_id)):
            yield enrolled


def complete_index(service: ServiceContainer) -> int:
    """Refit the users of another model if they are few. Return the number that remain unindexed."""
    unindexed_ids = service.index.list_unindexed()
    if 0 < len(unindexed_ids) <= MAX_INLINE_REFITS:
        for _ in iter_candidates(service, unindexed_ids):
            pass  # loading refits the user
        unindexed_ids = service.index.list_unindexed()
    return len(unindexed_ids)


def find_duplicate_users(
    service: ServiceContainer, samples: Sequence[Features], owner: UserRow | None
) -> dict[str, float]:
    """Return the mean score of `samples` for each user other than `owner` as whom they would be accepted."""
    excluded_ids = set()
    if owner:
        with service.database.connect() as connection:
            excluded_ids = {owner.id, *users.get_dismissed_duplicates(connection, owner.id)}
    nearest_ids = find_candidate_ids(service, samples, DUPLICATE_CANDIDATE_COUNT + len(excluded_ids))
    other_ids = [internal_id for internal_id in nearest_ids if internal_id not in excluded_ids]
    scores = {
        other.user.user_id: service.run_in_pool(score_duplicate, service.engine, samples, other.template)
        for other in iter_candidates(service, other_ids[:DUPLICATE_CANDIDATE_COUNT])
    }
    return {user_id: score for user_id, score in scores.items() if score is not None}


def find_duplicate_pairs(service: ServiceContainer, signers: Sequence[EnrolledUser]) -> list[tuple[UserRow, UserRow]]:
    """Return the pairs among `signers` who may be one person, except dismissed ones. Run this in the pool."""
    pairs = []
    for first, second in itertools.combinations(signers, 2):
        if _is_duplicate_pair(service.engine, first, second):
            with service.database.connect() as connection:
                if second.user.id not in users.get_dismissed_duplicates(connection, first.user.id):
                    pairs.append((first.user, second.user))
    return pairs


def score_duplicate(engine: Engine, samples: Sequence[Features], template: FittedTemplate) -> float | None:
    """Return the mean score of the first samples, or None if it is below the `balanced` threshold plus the margin."""
    threshold = engine.calibration.operating_points["balanced"].threshold + _THRESHOLD_MARGIN
    scores = []
    for sample in samples[:_MAX_SCORED_SAMPLES]:
        scores.append(engine.score_features(template, sample))
        if mean(scores) < threshold - _EARLY_EXIT_MARGIN:
            return None
    return mean(scores) if mean(scores) >= threshold else None


def build_duplicate_warnings(user_ids: Sequence[str], include_ids: bool) -> list[PictureWarning]:
    def build_warning(subject: str, user_id: str | None = None) -> PictureWarning:
        message = f"{subject} signs like this. The same person may be enrolled twice."
        return PictureWarning(code="possible_duplicate", message=message, user_id=user_id)

    if include_ids:
        return [build_warning(f"User {user_id!r}", user_id) for user_id in user_ids]
    return [build_warning("Another user")] if user_ids else []


def list_duplicate_pairs(service: ServiceContainer, actor: str, page: PageRequest) -> Page[DuplicatePair]:
    """Examine one page of users. Over all pages, each pair is listed once."""
    # A list that omits most users would be mistaken for a clean result, but a few unusable users must not block it.
    if (unindexed_count := complete_index(service)) > MAX_INLINE_REFITS:
        detail = f"Another model enrolled {unindexed_count} users. Run `inkproof reindex` first."
        raise ConflictError("index_incomplete", detail)
    with service.database.connect() as connection:
        rows, after, _ = users.search_users(connection, PageRequest(page.after, page.limit, page.reverse))
    candidates = iter_candidates(service, [user.id for user in rows])
    pairs = [pair for enrolled in candidates for pair in _list_user_pairs(service, enrolled)]
    with service.database.begin_write(flush=False) as connection:
        details = {"examined": len(rows), "pairs": len(pairs)}
        audit.record_event(connection, service.keyring, actor, "list_duplicates", details=details)
    return Page(items=pairs, next=after)


@retry_on_conflict
def set_dismissal(storage: Storage, actor: str, user_id: str, other_user_id: str, is_dismissed: bool) -> None:
    """State that two users are different people, or withdraw that statement."""
    with storage.database.begin_write() as connection:
        (user, _), (other, _) = (storage.require_user(connection, name) for name in (user_id, other_user_id))
        if user.id == other.id:
            raise InvalidInputError("invalid_field", "other_user_id: Expected another user than `user_id`.")
        for row in sorted([user, other], key=lambda row: row.id):
            users.lock_user(connection, row)
        users.set_duplicate_dismissal(connection, user, other, is_dismissed)
        action = "dismiss_duplicate" if is_dismissed else "restore_duplicate"
        audit.record_event(connection, storage.keyring, actor, action, user, details={"other_user_id": other.user_id})


# Revisions are random and change with the samples or the model, so an entry never becomes stale.
@cached(
    LRUCache(10_000), key=lambda _, first, second: (first.user.revision, second.user.revision), lock=threading.Lock()
)
def _is_duplicate_pair(engine: Engine, first: EnrolledUser, second: EnrolledUser) -> bool:
    return any(
        score_duplicate(engine, probe.template.samples, reference.template) is not None
        for probe, reference in ((first, second), (second, first))
    )


def _list_user_pairs(service: ServiceContainer, enrolled: EnrolledUser) -> list[DuplicatePair]:
    """A pair that both of its users find is listed for the smaller id."""
    user_id, pairs = enrolled.user.user_id, []
    for other_id, score in find_duplicate_users(service, enrolled.template.samples, enrolled.user).items():
        other = _try_load_user(service, other_id) if other_id < user_id else None
        if not (other and user_id in find_duplicate_users(service, other.template.samples, other.user)):
            pairs.append(DuplicatePair(user_id=user_id, other_user_id=other_id, score=score))
    return pairs


def _try_load_user(service: ServiceContainer, user_id: str) -> EnrolledUser | None:
    try:
        return templates.load_enrolled_user(service, user_id)
    except UnknownUserError, UnreadableSampleError, DecryptionError:
        return None
