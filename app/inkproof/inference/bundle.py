"""A model bundle on disk: its files, and the manifest with their checksums."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from inkproof.exceptions import InkproofError

DETECTOR_FILE = "detector.onnx"
SEGMENTER_FILE = "segmenter.onnx"
NETWORK_FILE = "network.onnx"
WEIGHTS_FILE = "weights.safetensors"
COHORT_FILE = "cohort.safetensors"
TRAINING_FILE = "training.json"
CALIBRATION_FILE = "calibration.json"
MANIFEST_FILE = "manifest.json"
TRAINED_FILES = (DETECTOR_FILE, SEGMENTER_FILE, NETWORK_FILE, WEIGHTS_FILE, COHORT_FILE, TRAINING_FILE)
_CHECKSUMMED_FILES = (*TRAINED_FILES, CALIBRATION_FILE)
# Also versions the code from image to features: stored features stay valid while the bundle's id is unchanged.
BUNDLE_FORMAT = 4
CONVERTIBLE_FORMATS = (2, 3)


class InvalidBundleError(InkproofError):
    """The directory is not a usable bundle."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_bundle", detail)


class Manifest(BaseModel):
    format: int
    id: str
    sha256: dict[str, str]  # by file name


class TrainingRecord(BaseModel):
    sets: dict[str, int] = {}  # writer count by dataset
    pages: dict[str, int] = {}  # page count by kind
    steps: dict[str, int] = {}  # step count by stage
    writers: list[str] = []  # fingerprints of the descriptor network's training writers, which calibration excludes

    @staticmethod
    def read(directory: Path) -> TrainingRecord:
        return TrainingRecord.model_validate_json((directory / TRAINING_FILE).read_bytes())

    def write(self, directory: Path) -> None:
        (directory / TRAINING_FILE).write_text(self.model_dump_json() + "\n", encoding="utf-8")


def write_manifest(directory: Path) -> Manifest:
    """Write the manifest. The id is derived from the checksums, so any change to a file gives a new id."""
    for name in _CHECKSUMMED_FILES:
        (directory / name).chmod(0o644)  # safetensors writes mode 0600, and the service may run as another user
    checksums = {name: _compute_checksum(directory / name) for name in _CHECKSUMMED_FILES}
    digest = hashlib.sha256("".join(checksums.values()).encode()).hexdigest()[:12]
    manifest = Manifest(format=BUNDLE_FORMAT, id=f"inkproof-{digest}", sha256=checksums)
    (directory / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1) + "\n")
    return manifest


def validate_bundle(directory: Path, formats: Collection[int] = (BUNDLE_FORMAT,)) -> Manifest:
    """Return the manifest. Raise `InvalidBundleError` for another format, a missing file or a wrong checksum."""
    try:
        manifest = Manifest.model_validate_json((directory / MANIFEST_FILE).read_bytes())
        if manifest.format not in formats:
            is_convertible = manifest.format in CONVERTIBLE_FORMATS
            hint = f" Convert it: inkproof convert-model {directory} --out NEW" if is_convertible else ""
            expected = " or ".join(map(str, formats))
            raise InvalidBundleError(f"{directory} is a bundle of format {manifest.format}, not {expected}.{hint}")
        # Conversion reads only the calibration of an older bundle.
        names = _CHECKSUMMED_FILES if manifest.format == BUNDLE_FORMAT else (CALIBRATION_FILE,)
        corrupt_names = [name for name in names if _compute_checksum(directory / name) != manifest.sha256.get(name)]
    except OSError as error:
        raise InvalidBundleError(f"{directory} is not a model bundle: {error.filename} cannot be read.") from error
    except ValidationError as error:
        raise InvalidBundleError(f"{directory / MANIFEST_FILE} is not a bundle's manifest.") from error
    if corrupt_names:
        raise InvalidBundleError(f"{directory / corrupt_names[0]} does not match its checksum. Copy the bundle again.")
    return manifest


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
