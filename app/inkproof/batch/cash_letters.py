"""Streaming reader of image cash letters (X9.37, X9.100-187), in ASCII or EBCDIC.

Field positions count from 1 and include both ends, as in the standard.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from inkproof.batch.jobs import InvalidJobError, InvalidRowError, compute_fingerprint
from inkproof.batch.manifest import Row
from inkproof.batch.verification import Document
from inkproof.client import Picture

_EXTENSIONS = (".x937", ".x9", ".x37", ".937", ".icl")
_FIXED_RECORD_BYTES = 80
_MAX_RECORD_BYTES = 117 + 9_999 + 99_999 + 9_999_999  # type 52 with each variable field at its limit
_TRAILING_PADDING = b"\x00\x1a\r\n\x20\x40"
_UNPRINTABLE = re.compile(r"[^ -~]")

_CHEQUE, _RETURN, _VIEW_DETAIL, _VIEW_DATA = "25", "31", "50", "52"
_CREDIT_AMOUNT_FIELDS = {"61": (48, 57), "62": (48, 61)}
_ITEM_PART_TYPES = ("26", "27", "28", "32", "33", "34", "35", _VIEW_DETAIL, _VIEW_DATA, "54", "55", "56")
_IGNORED_TYPES = ("40", "41", "64", "68", "75", "85")  # account totals, certificates, user records and summaries
_MICR_READ_ERRORS = ("3", "4")  # values of the MICR valid indicator


class _Level(NamedTuple):
    """A nesting level, with the fields of its control record."""

    name: str
    header_type: str
    control_type: str
    child_count_field: tuple[int, int] | None
    item_count_field: tuple[int, int]
    amount_field: tuple[int, int]


_LEVELS = (
    _Level("file", "01", "99", (3, 8), (17, 24), (25, 40)),
    _Level("cash letter", "10", "90", (3, 8), (9, 16), (17, 30)),
    _Level("bundle", "20", "70", None, (3, 6), (7, 18)),
)
_HEADER_DEPTHS = {level.header_type: depth for depth, level in enumerate(_LEVELS)}
_CONTROL_DEPTHS = {level.control_type: depth + 1 for depth, level in enumerate(_LEVELS)}
_FILE_RECORD_COUNT_FIELD = (9, 16)


class CashLetterError(Exception):
    """The file is truncated or malformed, or a control total is wrong. The message names the record."""


@dataclass
class Item:
    """A cheque. `account` and `serial_number` are as in the MICR line, with `*` for an unreadable character."""

    record_number: int
    sequence_number: str
    routing_number: str
    account: str
    serial_number: str
    amount: Decimal | None  # None if it is unreadable
    is_micr_readable: bool
    is_return: bool
    front_image: bytes = b""


class _Record(NamedTuple):
    number: int
    offset: int
    content: bytes
    encoding: str

    @property
    def type(self) -> str:
        return self.get_text(1, 2)

    def get_text(self, first: int, last: int) -> str:
        """Return a field without its padding, and with `*` for each character that is not printable ASCII."""
        return _UNPRINTABLE.sub("*", self.content[first - 1 : last].decode(self.encoding).strip(" \0"))

    def get_integer(self, first: int, last: int) -> int | None:
        text = self.get_text(first, last)
        return int(text) if text.isdecimal() else None

    def build_error(self, cause: str) -> CashLetterError:
        return CashLetterError(f"record {self.number} (type {self.type!r}, at byte {self.offset}) {cause}")


@dataclass
class _Totals:
    child_count: int = 0
    item_count: int = 0
    item_record_count: int = 0  # with addenda and image records
    cents: int = 0
    credit_count: int = 0
    credit_cents: int = 0


def is_cash_letter(path: Path) -> bool:
    """Return whether `path` has a cash letter's extension or starts with a file header record."""
    if path.suffix.lower() in _EXTENSIONS:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _detect_format(file.read(6)) is not None


def read_items(file: BinaryIO) -> Iterator[Item]:
    """Yield the cheques in order, holding one in memory. A control total is checked after the items that it covers."""
    parser = _Parser()
    for record in _read_records(file):
        if parser.item and record.type not in (*_ITEM_PART_TYPES, *_IGNORED_TYPES):
            yield parser.item
        parser.parse_record(record)


def _detect_format(prefix: bytes) -> tuple[Literal["big", "little"], str] | None:
    """Return the byte order of the record lengths and the text encoding."""
    for byte_order in ("big", "little"):
        for encoding in ("latin-1", "cp037"):
            if prefix == _FIXED_RECORD_BYTES.to_bytes(4, byte_order) + "01".encode(encoding):
                return byte_order, encoding
    return None


def _read_records(file: BinaryIO) -> Iterator[_Record]:
    file_format = _detect_format(file.read(6))
    if file_format is None:
        raise CashLetterError("record 1 is not a file header (type '01') after its 4-byte length")
    byte_order, encoding = file_format
    offset = file.seek(0)
    for number in count(1):
        prefix = file.read(4)
        length = int.from_bytes(prefix, byte_order)
        location = f"record {number} (at byte {offset})"
        if len(prefix) < 4:
            raise CashLetterError(f"{location} is missing: the file is truncated before its file control record")
        if not 2 <= length <= _MAX_RECORD_BYTES:
            raise CashLetterError(f"{location} has the invalid length {length}")
        record = _Record(number, offset, file.read(length), encoding)
        if len(record.content) < length:
            raise record.build_error(f"is truncated: it has {len(record.content)} of {length} bytes")
        yield record
        offset += 4 + length
        if record.type == _LEVELS[0].control_type:
            break
    while chunk := file.read(2**16):
        if chunk.strip(_TRAILING_PADDING):
            raise record.build_error("is the file control record, but more data follows it")


@dataclass
class _Parser:
    """Checks the order of the records and the control totals, and assembles the current item."""

    open_levels: list[_Totals] = field(default_factory=list)  # the file, its current cash letter and bundle
    item: Item | None = None
    is_in_credit: bool = False
    view_detail: _Record | None = None

    def parse_record(self, record: _Record) -> None:
        record_type = record.type
        if record_type in _IGNORED_TYPES:
            return
        if record_type in _ITEM_PART_TYPES:
            self._parse_item_part(record)
            return
        self.item, self.is_in_credit, self.view_detail = None, record_type in _CREDIT_AMOUNT_FIELDS, None
        if self.is_in_credit:
            for totals in self.open_levels:
                totals.credit_count += 1
                totals.credit_cents += record.get_integer(*_CREDIT_AMOUNT_FIELDS[record_type]) or 0
        elif record_type in _HEADER_DEPTHS:
            self._require_depth(record, _HEADER_DEPTHS[record_type])
            if self.open_levels:
                self.open_levels[-1].child_count += 1
            self.open_levels.append(_Totals())
        elif record_type in _CONTROL_DEPTHS:
            self._require_depth(record, _CONTROL_DEPTHS[record_type])
            _check_totals(record, _LEVELS[len(self.open_levels) - 1], self.open_levels.pop())
        elif record_type in (_CHEQUE, _RETURN):
            self._require_depth(record, len(_LEVELS))
            self.item = _parse_item(record)
            for totals in self.open_levels:
                totals.item_count += 1
                totals.item_record_count += 1
                totals.cents += int((self.item.amount or 0) * 100)
        else:
            raise record.build_error("has an unknown type")

    def _require_depth(self, record: _Record, depth: int) -> None:
        if len(record.content) < _FIXED_RECORD_BYTES:
            raise record.build_error(f"has {len(record.content)} bytes, expected {_FIXED_RECORD_BYTES}")
        if len(self.open_levels) < depth:
            raise record.build_error(f"is outside a {_LEVELS[depth - 1].name}")
        if len(self.open_levels) > depth:
            level = _LEVELS[len(self.open_levels) - 1]
            raise record.build_error(f"precedes the {level.name} control record (type '{level.control_type}')")

    def _parse_item_part(self, record: _Record) -> None:
        if self.is_in_credit:
            return  # the image of a deposit slip
        if self.item is None:
            raise record.build_error("belongs to no item")
        for totals in self.open_levels:
            totals.item_record_count += 1
        if record.type == _VIEW_DETAIL:
            self.view_detail = record
        elif record.type == _VIEW_DATA:
            if self.view_detail is None:
                raise record.build_error("has no image view detail record (type '50') before it")
            image = _parse_image(record)
            is_full_front = self.view_detail.get_text(32, 32) == "0" and not self.view_detail.get_integer(33, 34)
            if is_full_front and not self.item.front_image:
                self.item.front_image = image if image.strip(_TRAILING_PADDING) else b""
            self.view_detail = None


def _check_totals(record: _Record, level: _Level, totals: _Totals) -> None:
    # Banks differ on whether credits are included, and some writers count each record of an item as an item.
    item_counts = [totals.item_count, totals.item_count + totals.credit_count, totals.item_record_count]
    checks = [
        ("item count", level.item_count_field, item_counts),
        ("total amount in cents", level.amount_field, [totals.cents, totals.cents + totals.credit_cents]),
    ]
    if level.child_count_field:
        child_name = _LEVELS[_LEVELS.index(level) + 1].name
        checks.append((f"{child_name} count", level.child_count_field, [totals.child_count]))
    if level is _LEVELS[0]:
        checks.append(("record count", _FILE_RECORD_COUNT_FIELD, [record.number, record.number - totals.credit_count]))
    for name, positions, valid_values in checks:
        if record.get_integer(*positions) not in valid_values:
            stated_value = record.get_integer(*positions)
            raise record.build_error(
                f"is a {level.name} control record whose {name} is "
                f"{'unreadable' if stated_value is None else stated_value}, expected {valid_values[0]}"
            )


def _parse_item(record: _Record) -> Item:
    is_return = record.type == _RETURN
    if is_return:
        auxiliary_on_us, routing_number, on_us = "", record.get_text(3, 11), record.get_text(12, 31)
        cents, sequence_number = record.get_integer(32, 41), record.get_text(54, 68)
    else:
        auxiliary_on_us, routing_number, on_us = (
            record.get_text(3, 17),
            record.get_text(19, 27),
            record.get_text(28, 47),
        )
        cents, sequence_number = record.get_integer(48, 57), record.get_text(58, 72)
    # On-Us is [SERIAL/]ACCOUNT/[SERIAL]. Where the auxiliary field has the serial number, the last part is a code.
    *leading_parts, account, last_part = (on_us if "/" in on_us else f"{on_us}/").replace(" ", "").split("/")
    auxiliary_on_us = auxiliary_on_us.replace(" ", "").strip("/")
    is_micr_readable = bool(
        cents is not None
        and re.fullmatch(r"[0-9][0-9-]*", routing_number)
        and re.fullmatch(r"[0-9/ -]*", on_us + auxiliary_on_us)
        and account.strip("-")
        and (is_return or record.get_text(75, 75) not in _MICR_READ_ERRORS)
    )
    return Item(
        record_number=record.number,
        sequence_number=sequence_number,
        routing_number=routing_number,
        account=account,
        serial_number=auxiliary_on_us or "".join(leading_parts) or last_part,
        amount=None if cents is None else Decimal(cents).scaleb(-2),
        is_micr_readable=is_micr_readable,
        is_return=is_return,
    )


def _parse_image(record: _Record) -> bytes:
    """Return the last of the three length-prefixed fields: image reference key, digital signature and image."""
    start = end = 101
    for digit_count in (4, 5, 7):
        start = end + digit_count
        length = record.get_integer(end + 1, start) if record.get_text(end + 1, start) else 0
        if length is None or start + length > len(record.content):
            raise record.build_error(f"has an invalid field length at position {end + 1}")
        end = start + length
    return record.content[start:end]


class CashLetterSource:
    """The cheques of a cash letter as the documents of a `VerificationJob`."""

    custom_columns: tuple[str, ...] = ()
    may_lack_leading_zeros = False
    queues_errors = True

    def __init__(self, path: Path) -> None:
        """Read the whole file, so that a truncated or unbalanced one is refused before anything is sent."""
        if not path.is_file():
            raise InvalidJobError(f"{path} is read more than once, so it must be a file and not a pipe.")
        self._path = path
        self.row_count = sum(1 for _ in self._iter_items())
        with path.open("rb") as file:
            self.fingerprint = hashlib.file_digest(file, "sha256").hexdigest()

    def iter_documents(self) -> Iterator[Document]:
        return map(_build_document, count(1), self._iter_items(), strict=False)

    def _iter_items(self) -> Iterator[Item]:
        with self._path.open("rb") as file:
            try:
                yield from read_items(file)
            except CashLetterError as error:
                raise InvalidJobError(f"{self._path}: {error}. Ask the sender for a corrected file.") from None


def _build_document(number: int, item: Item) -> Document:
    row = Row(
        number,
        image=item.sequence_number,
        reference=item.serial_number,
        account=item.account,
        amount="" if item.amount is None else f"{item.amount:f}",
    )
    error, identity = _find_exception(item), None
    if item.is_micr_readable and not item.is_return:
        # Without a serial number, only the image distinguishes two cheques for one amount.
        serial = item.serial_number.lstrip("0") or hashlib.sha256(item.front_image or b"%d" % number).digest()
        identity = compute_fingerprint([item.routing_number, item.account, serial, item.amount])
    # Only page 1: further pages of a front view's TIFF could show the endorsement.
    image = Picture(item.front_image, page=1) if item.front_image else None
    location = f"Record {item.record_number}, item sequence number {item.sequence_number or 'missing'}."
    return Document(row, image, len(item.front_image), item.amount, identity=identity, error=error, location=location)


def _find_exception(item: Item) -> InvalidRowError | None:
    if item.is_return:
        return InvalidRowError("returned_item", "The item is a return, not a cheque presented for payment.")
    if not item.is_micr_readable:
        return InvalidRowError("unreadable_micr", "The MICR line has no account number, or was not read completely.")
    if not item.front_image:
        return InvalidRowError("no_image", "The item has no image of its front.")
    return None
