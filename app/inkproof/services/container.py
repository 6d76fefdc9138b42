"""The composition root: the storage, engine, template cache, search index and thread pool of one worker."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachetools import Cache, LRUCache
from joblib import cpu_count

from inkproof.db.encryption import RecordCipher
from inkproof.db.repositories.users import UserRow
from inkproof.inference.bundle import InvalidBundleError
from inkproof.inference.engine import Engine
from inkproof.inference.scoring import FittedTemplate
from inkproof.services.errors import SetupError
from inkproof.services.installation import Storage
from inkproof.services.search.index import SearchIndex


@dataclass(frozen=True)
class EnrolledUser:
    """One revision of a user, with the decrypted template."""

    user: UserRow
    cipher: RecordCipher
    sample_ids: list[str]
    template: FittedTemplate
    stability: bytes


class TemplateCache:
    """An LRU cache by exact `user_id`. An entry may be stale, so lock its user in the transaction that uses it."""

    def __init__(self, max_samples: int) -> None:
        self._entries: LRUCache[str, EnrolledUser] = LRUCache(max_samples, lambda entry: entry.user.sample_count)
        self._lock = threading.Lock()

    def get_user(self, user_id: str) -> EnrolledUser | None:
        with self._lock:
            return self._entries.get(user_id)

    def put_user(self, enrolled: EnrolledUser) -> None:
        with self._lock, suppress(ValueError):  # the entry is larger than the cache
            self._entries[enrolled.user.user_id] = enrolled

    def invalidate_user(self, user_id: str) -> None:
        with self._lock:
            self._entries.pop(user_id, None)

    def list_users(self) -> list[UserRow]:
        with self._lock:
            # The base class reads an entry without changing the eviction order.
            return [Cache.__getitem__(self._entries, user_id).user for user_id in self._entries]


@dataclass(frozen=True)
class ServiceContainer(Storage):
    engine: Engine
    cache: TemplateCache
    index: SearchIndex
    threads: int
    pool: ThreadPoolExecutor

    def run_in_pool[**P, Result](self, function: Callable[P, Result], *args: P.args, **kwargs: P.kwargs) -> Result:
        """Run image processing in the pool, which bounds its memory. `function` must not itself wait for the pool."""
        return self.pool.submit(function, *args, **kwargs).result()


@contextmanager
def open_container(storage: Storage, workers: int = 1, engine: Engine | None = None) -> Iterator[ServiceContainer]:
    """`workers` is the number of processes that share the cores. `engine` replaces that of the settings."""
    settings = storage.settings
    # Unlike the standard library's, joblib's count respects a container's CPU quota.
    cores_per_worker = max(1, cpu_count() // workers)
    # All keep-alive connections can end up on one worker, which must then be able to use a second core.
    threads = settings.threads or max(cores_per_worker, min(cpu_count(), 2))
    model_threads = settings.model_threads or min(threads, 2)
    try:
        engine = engine or Engine(settings.model, model_threads, settings.providers.replace(",", " ").split())
    except InvalidBundleError as error:
        raise SetupError(f"The model cannot be loaded: {error}") from error
    points = engine.calibration.operating_points
    if settings.operating_point not in points:
        raise SetupError(f"INKPROOF_OPERATING_POINT must be one of {', '.join(points)}.")
    with ThreadPoolExecutor(threads, "compute") as pool:
        yield ServiceContainer(
            settings=settings,
            database=storage.database,
            keyring=storage.keyring,
            is_secret_new=storage.is_secret_new,
            engine=engine,
            cache=TemplateCache(settings.cached_samples),
            index=SearchIndex(storage, engine.model_id),
            threads=threads,
            pool=pool,
        )
