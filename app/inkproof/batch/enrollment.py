"""The job of `inkproof enroll-batch`, with samples from a directory per user or from a manifest."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

from inkproof.answers import Enrollment, Mode
from inkproof.batch.jobs import InvalidJobError, InvalidRowError, Result, Run, Task, compute_fingerprint, is_fatal_error
from inkproof.batch.manifest import ENROLLMENT_COLUMNS, Manifest, Row, get_upload_size, resolve_image, validate_row
from inkproof.client import Client, Picture, ServiceError
from inkproof.exceptions import InkproofError
from inkproof.imaging.io.formats import IMAGE_EXTENSIONS, detect_raster_format
from inkproof.imaging.region import Region

_SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}

type SizedImages = list[tuple[Picture, int]]


class DirectorySamples:
    columns: tuple[str, ...] = ()

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with os.scandir(directory) as entries:
            names = (entry.name for entry in entries if entry.is_dir())
            self.user_ids = sorted(
                name for name in names if not name.startswith(".") and name not in _SYSTEM_DIRECTORIES
            )
        if not self.user_ids:
            raise InvalidJobError(f"{directory} has no subdirectories. Create one per user, named with the user id.")
        self.fingerprint = compute_fingerprint(self.user_ids)

    def get_result_cells(self, user_id: str) -> Result:
        """Return the result cells that do not depend on the enrollment's outcome."""
        try:
            return {
                "skipped": " | ".join(path.name for path in self._list_entries(user_id) if not _is_image_file(path))
            }
        except OSError:
            return {}

    def list_images(self, user_id: str) -> SizedImages:
        paths = list(filter(_is_image_file, self._list_entries(user_id)))
        if not paths:
            raise InvalidRowError("no_pictures", "The directory contains no images. Subdirectories are not searched.")
        return [(Picture(path), get_upload_size(path)) for path in paths]

    def _list_entries(self, user_id: str) -> list[Path]:
        return sorted((self._directory / user_id).iterdir())


class ManifestSamples:
    """The samples that a manifest lists. A user's rows need not be adjacent."""

    def __init__(self, path: Path, result_columns: Sequence[str], encoding: str | None = None) -> None:
        manifest = Manifest(path, ENROLLMENT_COLUMNS, [*result_columns, "rows"], encoding)
        self._directory = manifest.directory
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in manifest:
            self._rows[row.user_id].append(row)
        self.user_ids = list(self._rows)
        self.columns: tuple[str, ...] = ("rows", *manifest.custom_columns)
        self.fingerprint = compute_fingerprint(chain.from_iterable(self._rows.values()))

    def get_result_cells(self, user_id: str) -> Result:
        rows = self._rows[user_id]
        custom_cells = {
            name: " | ".join(dict.fromkeys(row.custom_cells[name] for row in rows if row.custom_cells[name]))
            for name in rows[0].custom_cells
        }
        return {"rows": " ".join(str(row.number) for row in rows), **custom_cells}

    def list_images(self, user_id: str) -> SizedImages:
        return [self._resolve_image(row) for row in self._rows[user_id]]

    def _resolve_image(self, row: Row) -> tuple[Picture, int]:
        try:
            validate_row(row)
            return resolve_image(row, self._directory)
        except InvalidRowError as error:
            raise InvalidRowError(error.code, f"Row {row.number}: {error.detail}") from None


def _is_image_file(path: Path) -> bool:
    """Classify `path` by its extension, so that a damaged image is reported and not skipped, or else by its content."""
    if path.name.startswith(".") or path.is_dir():
        return False
    if path.suffix.lower() in IMAGE_EXTENSIONS:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        magic_bytes = file.read(64)
    return detect_raster_format(magic_bytes) is not None or magic_bytes.startswith((b"%PDF-", b"data:image/"))


_COLUMNS = (
    *("user_id", "status", "samples", "reliability", "predicted_eer", "warnings", "advice", "skipped"),
    *("error", "detail", "doubtful_samples", "signatures"),
)
# The service's request limit, checked before the files are read into memory.
_MAX_REQUEST_BYTES = 100 * 1024 * 1024


class EnrollmentJob:
    def __init__(self, client: Client, source: Path, mode: Mode = "create", encoding: str | None = None) -> None:
        """`source` is a directory with a subdirectory per user, or a manifest."""
        self._client = client
        self._mode = mode
        self._samples = DirectorySamples(source) if source.is_dir() else ManifestSamples(source, _COLUMNS, encoding)
        self.columns: tuple[str, ...] = _COLUMNS + self._samples.columns
        self.row_count = len(self._samples.user_ids)
        self.fingerprint = compute_fingerprint([mode, self._samples.fingerprint])

    def iter_tasks(self, run: Run, skip_count: int) -> Iterator[Task]:
        for number, user_id in islice(enumerate(self._samples.user_ids), skip_count, None):
            yield partial(self._process_user, user_id, f"{run.id}-{number}")

    def _process_user(self, user_id: str, idempotency_key: str) -> list[Result]:
        try:
            cells = _format_enrollment(self._enroll_user(user_id, idempotency_key))
        except InkproofError as error:
            if is_fatal_error(error):
                raise
            cells = _format_error(error)
        return [{"user_id": user_id, **self._samples.get_result_cells(user_id), **cells}]

    def _enroll_user(self, user_id: str, idempotency_key: str) -> Enrollment:
        try:
            images, sizes = zip(*self._samples.list_images(user_id), strict=True)
            if sum(sizes) > _MAX_REQUEST_BYTES:
                raise InvalidRowError("request_too_large", "The images total more than 100 MB. Remove or crop some.")
            return self._client.enroll(user_id, images, self._mode, idempotency_key=idempotency_key)
        except (OSError, UnicodeError) as error:
            raise InvalidRowError("file_unreadable", f"The user's files cannot be read: {error}.") from None


def _format_enrollment(enrollment: Enrollment) -> Result:
    locations = [(sample.file, sample.page, sample.region) for sample in enrollment.samples]
    return {
        "status": "enrolled",
        "samples": len(enrollment.samples),
        "doubtful_samples": len(enrollment.doubtful_samples),
        "reliability": enrollment.stability.reliability,
        "predicted_eer": enrollment.stability.predicted_eer,
        "warnings": " ".join(warning.message for warning in enrollment.warnings),
        "advice": " ".join(advice.message for advice in enrollment.stability.advice),
        "signatures": " | ".join(_format_location(file, page, Region(*bbox)) for file, page, bbox in locations if bbox),
    }


def _format_error(error: InkproofError) -> Result:
    if error.code == "user_exists":
        return {"status": "exists"}
    detected_signatures = error.signatures if isinstance(error, ServiceError) else ()
    signatures = " | ".join(
        _format_location(item.file, item.page, Region(*item.region)) for item in detected_signatures
    )
    return {"status": "error", "error": error.code, "detail": error.detail, "signatures": signatures}


def _format_location(file: str | None, page: int | None, region: Region) -> str:
    return f"{file} page {page} region {region}"
