"""A worker's in-memory index of all users' search vectors, synchronized with the database before each use."""

import threading

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from inkproof.arrays import Floats
from inkproof.db.repositories import search_vectors
from inkproof.db.repositories.search_vectors import VectorChange
from inkproof.services.installation import Storage

_BLOCK_ROWS = 256  # as floats a block fits the CPU's cache, and growing never copies the others


def quantize_vector(vector: Floats) -> bytes:
    """Return the direction of `vector` as int8 bytes."""
    return bytes((vector * (127 / np.abs(vector).max())).round().astype(np.int8))


class VectorIndex:
    """Quantized vectors of one length, searched by a full scan."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._rows: dict[str, int] = {}
        self._blocks: list[NDArray[np.int8]] = []
        self._norms: list[Floats] = []

    def __len__(self) -> int:
        return len(self._keys)

    def put_vector(self, key: str, vector: bytes) -> None:
        if key not in self._rows:
            if len(self) == len(self._blocks) * _BLOCK_ROWS:
                self._blocks.append(np.zeros((_BLOCK_ROWS, len(vector)), np.int8))
                self._norms.append(np.ones(_BLOCK_ROWS, np.float32))
            self._rows[key] = len(self)
            self._keys.append(key)
        self._write_row(self._rows[key], vector)

    def remove_vector(self, key: str) -> None:
        """Move the last vector into the freed row, and zero the last row."""
        if key not in self._rows:
            return
        last_key = self._keys[-1]
        last_vector = self.get_vector(last_key)
        row = self._rows[last_key] = self._rows[key]
        self._keys[row] = last_key
        self._write_row(row, last_vector)
        del self._rows[key], self._keys[-1]
        self._write_row(len(self), bytes(len(last_vector)))

    def get_vector(self, key: str) -> bytes:
        block, offset = divmod(self._rows[key], _BLOCK_ROWS)
        return bytes(self._blocks[block][offset])

    def find_nearest(self, vector: bytes, count: int) -> list[str]:
        """Return the `count` keys with the greatest cosine similarity, nearest first."""
        count = min(count, len(self))
        if not count:
            return []
        query = np.frombuffer(vector, np.int8).astype(np.float32)
        products = np.concatenate([block.astype(np.float32) @ query for block in self._blocks])
        distances = -(products / np.concatenate(self._norms))[: len(self)]
        rows = np.argpartition(distances, count - 1)[:count]
        return [self._keys[row] for row in rows[np.argsort(distances[rows])]]

    def _write_row(self, row: int, vector: bytes) -> None:
        block, offset = divmod(row, _BLOCK_ROWS)
        components = np.frombuffer(vector, np.int8)
        self._blocks[block][offset] = components
        self._norms[block][offset] = np.linalg.norm(components.astype(np.float32)) or 1


class SearchIndex:
    """Thread-safe. Users are identified by their internal ids."""

    def __init__(self, storage: Storage, model: str) -> None:
        self._storage = storage
        self._model = model
        self._lock = threading.Lock()
        self._last_change: VectorChange | None = None
        self._is_loaded = False
        self._vectors = VectorIndex()
        self._unindexed: set[str] = set()

    def find_nearest(self, vector: bytes, count: int) -> list[str]:
        with self._lock:
            self._sync_changes()
            return self._vectors.find_nearest(vector, count)

    def list_unindexed(self) -> list[str]:
        """Return the users who have no vector from this model, and so cannot be found."""
        with self._lock:
            self._sync_changes()
            return list(self._unindexed)

    def sync_changes(self) -> None:
        with self._lock:
            self._sync_changes()

    def _sync_changes(self) -> None:
        # Vectors are read after the log, so a change in between is at worst read twice.
        with self._storage.database.connect() as connection:
            changes = search_vectors.get_changes_after(connection, self._last_change) if self._last_change else None
            if changes is None:
                self._load_all(connection)
            elif changes:
                self._read_vectors(connection, {change.subject for change in changes})
                self._last_change = changes[-1]

    def _load_all(self, connection: Connection) -> None:
        latest_change = search_vectors.get_latest_change(connection)
        if self._is_loaded and latest_change == self._last_change:
            return
        self._last_change, self._is_loaded = None, False
        self._vectors, self._unindexed = VectorIndex(), set()
        self._read_vectors(connection, None)
        self._last_change, self._is_loaded = latest_change, True

    def _read_vectors(self, connection: Connection, internal_ids: set[str] | None) -> None:
        for owner in internal_ids or ():
            self._vectors.remove_vector(owner)
            self._unindexed.discard(owner)
        for owner, vector in search_vectors.read_vectors(connection, self._storage.keyring, self._model, internal_ids):
            if vector:
                self._vectors.put_vector(owner, vector)
            else:
                self._unindexed.add(owner)
