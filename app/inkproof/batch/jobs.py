"""Execution of a batch job: concurrent tasks, and a results file that is written in order and can be resumed."""

import csv
import hashlib
import sqlite3
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO

from filelock import FileLock, Timeout

from inkproof.client import ServiceError
from inkproof.exceptions import InkproofError
from inkproof.filesystem import write_atomically
from inkproof.spreadsheets import escape_csv_formula

type Result = Mapping[str, str | float | None]
type Task = Callable[[], Sequence[Result]]


class InvalidJobError(InkproofError):
    """The job cannot start."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_job", detail)
        self.args = (detail,)


class InvalidRowError(InkproofError):
    """One row cannot be processed."""


class DiskIndex:
    """A thread-safe map from text to integers in a temporary SQLite file, so that memory does not grow with it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID")

    def __contains__(self, key: str) -> bool:
        with self._lock:
            return self._database.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchone() is not None

    def setdefault(self, key: str, value: int) -> int:
        statement = "INSERT INTO entries VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value RETURNING value"
        with self._lock:
            return int(self._database.execute(statement, (key, value)).fetchone()[0])

    def close(self) -> None:
        self._database.close()


class Run(NamedTuple):
    """One execution of a job. It stays the same when the job is resumed."""

    id: str  # the prefix of its idempotency keys
    replaced_results: DiskIndex  # the result keys of the rows that `--restart` discarded

    def is_replacement(self, verification_id: str, image: str) -> bool:
        """Return whether the discarded results reported this verification for this image."""
        return _compute_result_key(verification_id, escape_csv_formula(image)) in self.replaced_results


class Job(Protocol):
    columns: tuple[str, ...]
    fingerprint: str
    row_count: int

    def iter_tasks(self, run: Run, skip_count: int) -> Iterator[Task]:
        """Yield tasks that together return one result per row after the first `skip_count`, in order."""


def is_fatal_error(error: InkproofError) -> bool:
    """Return whether the key, the service or a gateway caused `error`, so that it says nothing about the row."""
    if not isinstance(error, ServiceError):
        return False
    if error.code == "unexpected_answer":
        return error.status not in (400, 413, 414)  # with these, a gateway refuses one particular request
    return error.status in (401, 403) or error.code == "not_found" or error.is_temporary


def compute_fingerprint(parts: Iterable[object]) -> str:
    """Return a digest of `parts`. That of a job's input and options ensures that only the same job is resumed."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(ascii(part).encode())
    return digest.hexdigest()


def run_job(
    job: Job, output_path: Path, concurrency: int, restart: bool, report_progress: Callable[[int], None]
) -> Counter[str]:
    """Return the row counts by status. `report_progress` gets the finished row count, first when the job starts."""
    with (
        open_results(output_path, job.columns, job.fingerprint, restart) as results,
        ThreadPoolExecutor(concurrency) as pool,
    ):
        futures: deque[Future[Sequence[Result]]] = deque()

        def write_oldest() -> None:
            task_results = futures[0].result()
            futures.popleft()
            for result in task_results:
                results.write_row(result)
            report_progress(results.status_counts.total())

        report_progress(results.status_counts.total())
        try:
            for task in job.iter_tasks(results.run, results.status_counts.total()):
                futures.append(pool.submit(task))
                if len(futures) >= 2 * concurrency:
                    write_oldest()
            while futures:
                write_oldest()
        finally:
            for future in futures:
                future.cancel()
    return results.status_counts


class ResultsWriter:
    """Appends rows to a results file. `status_counts` includes the rows written before an interruption."""

    def __init__(self, file: TextIO, columns: Sequence[str], status_counts: Counter[str], run: Run) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, columns)
        self.status_counts, self.run = status_counts, run
        if not file.tell():
            self._writer.writerow({name: escape_csv_formula(name) for name in columns})

    def write_row(self, result: Result) -> None:
        self._writer.writerow(
            {name: escape_csv_formula(cell) if isinstance(cell, str) else cell for name, cell in result.items()}
        )
        self._file.flush()
        self.status_counts[str(result["status"])] += 1


@contextmanager
def open_results(path: Path, columns: Sequence[str], fingerprint: str, restart: bool) -> Iterator[ResultsWriter]:
    """Create or resume the results file. A marker file with the job's `fingerprint` exists until the block succeeds."""
    marker_path = get_marker_path(path)
    with lock_results(path), closing(DiskIndex()) as replaced_results:
        has_content = path.exists() and path.stat().st_size > 0
        marked_fingerprint, _, run_id = next(_read_marker(marker_path), "").partition(" ")
        is_resumed = marked_fingerprint == fingerprint and not restart
        if has_content and not restart and not is_resumed:
            if not marker_path.exists():
                raise InvalidJobError(f"{path} exists already. Choose another --out, or add --restart to replace it.")
            raise InvalidJobError(
                f"{path} contains the unfinished results of a job with other input or options. "
                "Choose another --out, or add --restart to discard them."
            )
        if not is_resumed:
            run_id = uuid.uuid4().hex
            with write_atomically(marker_path) as temp_path, temp_path.open("w") as marker:
                lines = chain([f"{fingerprint} {run_id}"], _read_result_keys(path) if has_content else ())
                marker.writelines(f"{line}\n" for line in chain(lines, islice(_read_marker(marker_path), 1, None)))
                path.write_bytes(b"")  # before the marker is replaced, so that no old row is ever resumed
        for key in islice(_read_marker(marker_path), 1, None):
            replaced_results.setdefault(key, 0)
        status_counts = _count_finished_rows(path, columns) if is_resumed and has_content else Counter()
        with path.open("a", encoding="utf-8-sig", errors="replace", newline="") as file:
            yield ResultsWriter(file, columns, status_counts, Run(run_id, replaced_results))
        marker_path.unlink()


def _read_marker(path: Path) -> Iterator[str]:
    """Yield the marker's lines: the job's fingerprint and run id, then the keys of the replaced results."""
    with suppress(FileNotFoundError), path.open(errors="replace") as file:
        yield from map(str.strip, file)


def _read_result_keys(path: Path) -> Iterator[str]:
    with suppress(csv.Error), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in csv.DictReader(file):
            if row.get("id"):
                yield _compute_result_key(row["id"], row.get("image"))


def _compute_result_key(verification_id: str, image: str | None) -> str:
    return compute_fingerprint([verification_id, image])


def get_marker_path(results_path: Path) -> Path:
    return results_path.with_name(f"{results_path.name}.unfinished")


@contextmanager
def lock_results(path: Path) -> Iterator[None]:
    """Lock the results file against a second writer, such as the same job started again by a scheduler."""
    if not path.parent.is_dir():
        raise InvalidJobError(f"Cannot write {path.name}: the directory {path.parent} does not exist.")
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_path, blocking=False).acquire()
    except Timeout:
        raise InvalidJobError(f"Another command is writing {path}. Wait for it, or choose another --out.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, filelock deletes the file on release
                lock_path.unlink()


def _count_finished_rows(path: Path, columns: Sequence[str]) -> Counter[str]:
    with path.open("r+b") as file:
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))  # SIGKILL can leave a partial row
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames not in (None, list(map(escape_csv_formula, columns))):
            raise InvalidJobError(f"{path} was changed after the job was interrupted. Add --restart to start over.")
        return Counter(row["status"] for row in reader)
