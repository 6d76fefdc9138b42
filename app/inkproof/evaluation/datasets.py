"""Reads datasets: signatures by writer, in Inkproof's layout or a public dataset's, and pages with labeled boxes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Protocol

from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError

from inkproof.arrays import Pixels
from inkproof.exceptions import InkproofError
from inkproof.imaging.errors import InvalidImageError
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.io.formats import IMAGE_EXTENSIONS
from inkproof.imaging.region import Region
from inkproof.inference.extraction import ExtractedSignature, SignatureExtractor

# File names of the public datasets. The group `forged` matches only in a forgery's name.
_FILE_NAME_PATTERNS = {
    "gpds": re.compile(r"c(?P<forged>f)?-(?P<writer>\d+)-\d+", re.IGNORECASE),
    "cedar": re.compile(r"(original|(?P<forged>forgeries))_(?P<writer>\d+)_\d+"),
    "bhsig260": re.compile(r"(?P<writer>[BH]-S-\d+)-(G|(?P<forged>F))-\d+"),
}
_CROSSMEDIA_PATTERN = re.compile(r"(?P<text>name\d+)-medium\d+")
_CROSSMEDIA_FORGER_COUNT = 3
_MIN_CALIBRATION_SIGNATURES = 3  # genuine: two references and a probe
_LABEL_TOLERANCE = 0.05  # by which a labeled box may exceed the page

_Bbox = tuple[float, float, float, float]


class InvalidDatasetError(InkproofError):
    """The dataset is malformed, or too small for the task."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_corpus", detail)


class ImageFile(Protocol):
    """A `Path`, or an image in memory."""

    def read_bytes(self) -> bytes: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class StoredImage:
    """An image from the installation's database. It stays in memory, as a file would be unencrypted."""

    content: bytes = field(repr=False)

    def read_bytes(self) -> bytes:
        return self.content


@dataclass(frozen=True)
class DatasetWriter:
    dataset_name: str
    name: str
    genuine: tuple[ImageFile, ...]
    forged: tuple[ImageFile, ...]

    def compute_fingerprint(self) -> str:
        """Return a digest that identifies the writer by content, whatever the directory, and reveals nothing."""
        return min(hashlib.sha256(file.read_bytes()).hexdigest()[:10] for file in self.genuine)


@dataclass(frozen=True)
class LabeledPage:
    path: Path
    boxes: list[_Bbox]  # fractions of the page
    are_boxes_exact: bool  # if False, there is one box, and one signature somewhere in it

    def read_image(self) -> Pixels:
        try:
            return decode_image(self.path.read_bytes())
        except InvalidImageError as error:
            raise InvalidDatasetError(f"{self.path}: {error}") from None


def read_dataset(*directories: Path) -> list[DatasetWriter]:
    writers: list[DatasetWriter] = []
    for directory in directories:
        directory_writers = _find_writers(directory.resolve())
        if not directory_writers:
            raise InvalidDatasetError(
                f"{directory} holds no writers. Lay it out as WRITER/genuine/* and WRITER/forged/*, "
                "or keep the file names of GPDS, CEDAR or BHSig260."
            )
        writers += directory_writers
    return writers


def read_labeled_pages(*directories: Path) -> dict[str, list[LabeledPage]]:
    """Return pages by kind, which is the name of the directory that holds their `labels.json`."""
    pages_by_kind: dict[str, list[LabeledPage]] = {}
    for directory in directories:
        label_paths = sorted(directory.resolve().rglob("labels.json"))
        if not label_paths:
            raise InvalidDatasetError(
                f'{directory} holds no labels.json, such as {{"1.jpg": {{"boxes": [[0.6, 0.8, 0.9, 0.9]]}}}}.'
            )
        for path in label_paths:
            pages_by_kind.setdefault(path.parent.name, []).extend(_read_labels(path))
    return {kind: pages for kind, pages in pages_by_kind.items() if pages}


def extract_largest_signature(extractor: SignatureExtractor, content: bytes) -> ExtractedSignature:
    """Return the signature of a dataset's image: the largest, if the detector finds several."""
    return max(extractor.extract_from_jpeg(content), key=lambda signature: signature.quality.size)


def group_by_dataset(writers: Iterable[DatasetWriter]) -> dict[str, list[DatasetWriter]]:
    groups = defaultdict(list)
    for writer in writers:
        groups[writer.dataset_name].append(writer)
    return dict(groups)


def split_calibration_writers(writers: list[DatasetWriter]) -> tuple[list[DatasetWriter], list[DatasetWriter]]:
    """Return the training writers, and for calibration every fourth of those with enough genuine signatures."""
    held_out = []
    for dataset_writers in group_by_dataset(writers).values():
        eligible = [writer for writer in dataset_writers if len(writer.genuine) >= _MIN_CALIBRATION_SIGNATURES]
        for has_forgeries in (True, False):
            held_out += [writer for writer in eligible if bool(writer.forged) == has_forgeries][1::4]
    return [writer for writer in writers if writer not in held_out], held_out


def _find_writers(directory: Path) -> list[DatasetWriter]:
    paths = [path for path in directory.rglob("*") if path.suffix.lower() in IMAGE_EXTENSIONS and path.name[0] != "."]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), str(path)))
    paths_by_writer: dict[tuple[str, str], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in paths:
        for dataset_name, writer_name, is_forged in _parse_path(path):
            paths_by_writer[dataset_name, writer_name][is_forged].append(path)
    return [
        DatasetWriter(*key, tuple(genuine), tuple(forged))
        for key, (genuine, forged) in paths_by_writer.items()
        if genuine
    ]


def _parse_path(path: Path) -> Iterator[tuple[str, str, bool]]:
    """Yield each dataset and writer that the file belongs to, and whether it is a forgery of that writer."""
    if path.parent.name.lower() in ("genuine", "forged"):
        yield path.parents[2].name, path.parents[1].name, path.parent.name.lower() == "forged"
    elif (match := _CROSSMEDIA_PATTERN.fullmatch(path.stem)) and path.parent.name.isdecimal():
        # All writers of this dataset write the same names, so each serves as a forger of the next few.
        for offset in range(1 + _CROSSMEDIA_FORGER_COUNT):
            yield "crossmedia", f"{int(path.parent.name) + offset}-{match['text']}", offset > 0
    else:
        for dataset_name, pattern in _FILE_NAME_PATTERNS.items():
            if match := pattern.fullmatch(path.stem):
                yield dataset_name, match["writer"], bool(match["forged"])


def _validate_bbox(bbox: _Bbox) -> _Bbox:
    Region(*(min(max(edge, 0), 1) if -_LABEL_TOLERANCE < edge < 1 + _LABEL_TOLERANCE else edge for edge in bbox))
    return bbox


class _PageLabel(BaseModel):
    boxes: list[Annotated[_Bbox, AfterValidator(_validate_bbox)]] | None = None
    area: Annotated[_Bbox, AfterValidator(_validate_bbox)] | None = None


def _read_labels(path: Path) -> list[LabeledPage]:
    try:
        labels = TypeAdapter(dict[str, _PageLabel]).validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        detail = error.errors()[0]
        raise InvalidDatasetError(f"{path}, at {'/'.join(map(str, detail['loc']))}: {detail['msg']}") from None
    pages = []
    for name, label in labels.items():
        if not (path.parent / name).is_file():
            raise InvalidDatasetError(f"{path} names {name}, which is not in the same directory.")
        if label.boxes is not None:
            pages.append(LabeledPage(path.parent / name, label.boxes, True))
        elif label.area:
            pages.append(LabeledPage(path.parent / name, [label.area], False))
        else:
            raise InvalidDatasetError(f'{path}: {name} needs "boxes", which is [] for an unsigned page, or "area".')
    return pages
