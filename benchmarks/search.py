"""A search among 100,000 users against a verification, in CPU time. Linux only.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.search
"""

import resource
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
from sqlalchemy import select

from inkproof.db import tables
from inkproof.db.encryption import RecordCipher, generate_key
from inkproof.db.repositories import installation, search_vectors
from inkproof.services import maintenance
from inkproof.services.container import ServiceContainer
from inkproof.services.search.index import quantize_vector
from inkproof.services.search.service import SHORTLIST
from inkproof.synthetic.specimens import FIRST_EASY_WRITER, render_genuine_png
from tests.support.servers import connect_in_process

_FILLER_COUNT, _BATCH_SIZE = 100_000, 1_000
_ENROLLED_WRITERS = range(FIRST_EASY_WRITER, FIRST_EASY_WRITER + SHORTLIST)


def main() -> None:
    maintenance.SWEEP_SECONDS = 10**6  # so that maintenance does not load the index before it is timed
    with (
        tempfile.TemporaryDirectory() as directory,
        connect_in_process(data_dir=Path(directory), model_threads=1) as api,
    ):
        for writer in _ENROLLED_WRITERS:
            api.enroll(str(writer), [render_genuine_png(writer, index) for index in range(5)]).raise_for_status()
        index = api.service.index
        with api.service.database.connect() as connection:
            vectors = dict(search_vectors.read_vectors(connection, api.service.keyring, api.service.engine.model_id))
        _insert_filler_users(api.service, len(next(iter(vectors.values()))))
        before = _read_resident_megabytes()
        load_seconds = _measure_cpu_seconds(index.catch_up)
        print(f"loading the index: {load_seconds:.1f} s, {_read_resident_megabytes() - before:.0f} MB")

        # Fillers have no samples, so after each full scan the enrolled users replace the candidates.
        scan = index.nearest
        index.nearest = lambda vector, count: scan(vector, count) and list(islice(vectors, count))
        probes = {str(writer): render_genuine_png(writer, 5) for writer in _ENROLLED_WRITERS}
        queries = [render_genuine_png(writer, 7) for writer in _ENROLLED_WRITERS]
        impostors = [render_genuine_png(writer + len(_ENROLLED_WRITERS), 0) for writer in _ENROLLED_WRITERS]
        for user_id in probes:
            api.verify(render_genuine_png(int(user_id), 6), user_id)  # fills the cache
        verification_seconds = median(
            _measure_cpu_seconds(api.verify, probe, user_id) for user_id, probe in probes.items()
        )
        for title, images in [("an enrolled user", queries), ("an impostor", impostors)]:
            search_seconds = median(
                _measure_cpu_seconds(api.post, "/search", files={"image": image}) for image in images
            )
            print(f"search for {title}: {search_seconds / verification_seconds:.1f} verifications")
        print(f"the scan alone: {_measure_cpu_seconds(scan, next(iter(vectors.values())), 1) * 1000:.0f} ms")


def _insert_filler_users(service: ServiceContainer, length: int) -> None:
    """Insert users that have only a key and a random vector."""
    rng, model = np.random.default_rng(0), service.engine.model_id
    with service.database.begin_write() as connection:
        original = dict(connection.execute(select(tables.users)).mappings().first())
        secret_id = installation.lock_secret_id(connection)
        for start in range(0, _FILLER_COUNT, _BATCH_SIZE):
            users, vectors = [], []
            for owner in (f"{number:032x}" for number in range(start, start + _BATCH_SIZE)):
                key, names = generate_key(), dict.fromkeys(["id", "user_id", "normal_id", "folded_id"], owner)
                users.append(original | names | {"wrapped_key": service.keyring.wrap_key(key, owner, secret_id)})
                ciphertext = RecordCipher(key, owner).encrypt(quantize_vector(rng.normal(size=length)), "vector", model)
                vectors.append({"owner": owner, "model": model, "vector": ciphertext})
            connection.execute(tables.users.insert(), users)
            connection.execute(tables.search_vectors.insert(), vectors)
        connection.execute(tables.search_changes.delete())  # as after a restore: the whole index is reloaded
        search_vectors.log_change(connection, owner)


def _measure_cpu_seconds(function: Callable[..., object], *args: object, **kwargs: object) -> float:
    start = time.process_time()
    function(*args, **kwargs)
    return time.process_time() - start


def _read_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


if __name__ == "__main__":
    main()
