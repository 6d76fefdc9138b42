"""Reading of CSV files and workbooks as rows of text."""

import csv
import io
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bs4.dammit import UnicodeDammit

from inkproof.batch.jobs import InvalidJobError

if TYPE_CHECKING:
    from openpyxl import Workbook

type Cells = list[str]
type _RowReader = Callable[[], Iterator[Cells | csv.Error]]  # a malformed row is an error only below the header

_logger = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_MAX_HEADER_ROW = 20
_MAX_EXACT_NUMBER = 10**15  # spreadsheets store 15 significant digits
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/")
_EMPTY_FILL = re.compile(rb"<(\w+:)?fill\s*(?:/>|>\s*</(?:\w+:)?fill>)")


class NumericCell(str):
    """The text of a workbook's number, in which a point is always the decimal separator."""


class UncomputedCell(str):
    """The text of a formula whose cached value is missing, or is the 0 that some writers store as a placeholder."""


class Table:
    """A table under a header row. Each pass reads the file again, one row at a time."""

    def __init__(
        self, path: Path, is_header: Callable[[Cells], bool], header_description: str, encoding: str | None
    ) -> None:
        if not path.is_file():
            raise InvalidJobError(f"{path} is read more than once, so it must be a file and not a pipe.")
        if not path.stat().st_size:
            raise InvalidJobError(f"{path} is empty: it has no header and no rows.")
        if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
            raise InvalidJobError(f"{path} has an unsupported format. Save it as .xlsx or as “CSV UTF-8”.")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        self.encoding = "" if is_workbook else encoding or _detect_encoding(path)
        readers = _create_sheet_readers(path) if is_workbook else _create_csv_readers(path, self.encoding)
        headers = [(header, name) for name, reader in readers.items() if (header := _find_header(reader, is_header))]
        if not headers:
            raise InvalidJobError(f"{path}: no header row has {header_description}. Add one above the rows.")
        if is_workbook and len(headers) > 1:
            raise InvalidJobError(f"{path} has {len(headers)} sheets with such a table. Save each as a separate file.")
        (self.header_number, self.header), name = headers[0]
        self.delimiter = "," if is_workbook else name
        self._path, self._reader = path, readers[name]

    def iter_rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield the non-blank rows below the header, with their row numbers as a spreadsheet shows them."""
        for number, cells in islice(enumerate(self._reader(), 1), self.header_number, None):
            if isinstance(cells, csv.Error):
                raise InvalidJobError(
                    f"{self._path}: row {number} cannot be parsed ({cells}). Look for a stray quotation mark."
                )
            if any(cell or isinstance(cell, UncomputedCell) for cell in cells):
                yield number, cells


def _find_header(reader: _RowReader, is_header: Callable[[Cells], bool]) -> tuple[int, Cells] | None:
    for number, cells in enumerate(islice(reader(), _MAX_HEADER_ROW), 1):
        if isinstance(cells, list) and is_header(cells):
            return number, cells
    return None


def _detect_encoding(path: Path) -> str:
    """Return the encoding that the byte-order mark names, or else UTF-8 if it decodes, or else Windows-1252."""
    encoding = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    if encoding == "cp1252":
        _logger.warning("%s is read as Windows-1252. If names are garbled, pass its encoding as --encoding.", path)
    elif not encoding.startswith("utf"):
        raise _build_encoding_error(path, "UTF-8, UTF-16 or Windows-1252")
    return encoding


def _build_encoding_error(path: Path, encoding: str) -> InvalidJobError:
    return InvalidJobError(f"{path} is not {encoding} text. Save it as “CSV UTF-8”, or pass --encoding.")


def _create_csv_readers(path: Path, encoding: str) -> dict[str, _RowReader]:
    return {delimiter: partial(_read_csv_rows, path, encoding, delimiter) for delimiter in _DELIMITERS}


def _read_csv_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Cells | csv.Error]:
    # csv's strict mode refuses spaces after a closing quote, and its lenient mode lets a stray quote merge rows.
    # So each record is parsed leniently, and its text is then checked against this grammar.
    field = rf' *+(?:"(?:[^"]|"")*+"[^\S{delimiter}]*+|(?!")[^{delimiter}]*+)'
    record_pattern = re.compile(rf"{field}(?:[{delimiter}]{field})*+")
    record_lines: list[str] = []

    def read_lines() -> Iterator[str]:
        with path.open(encoding=encoding, newline="") as file:
            for line in file:
                record_lines.append(line.removeprefix("\ufeff"))
                yield record_lines[-1]

    try:
        for cells in csv.reader(read_lines(), delimiter=delimiter, skipinitialspace=True):
            is_valid = record_pattern.fullmatch("".join(record_lines).rstrip("\0"))
            record_lines.clear()
            yield [cell.rstrip("\0").strip() for cell in cells] if is_valid else csv.Error("unbalanced quotes")
    except csv.Error as error:
        yield error
    except UnicodeError, LookupError:
        raise _build_encoding_error(path, encoding) from None


def _create_sheet_readers(path: Path) -> dict[str, _RowReader]:
    with _translate_workbook_errors(path):
        content = _normalize_workbook(path)
        with closing(_open_workbook(content, data_only=True)) as workbook:
            titles = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return {title: partial(_read_sheet_rows, path, content, title) for title in titles}


@contextmanager
def _translate_workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError:
        raise InvalidJobError(f"{path} is damaged, needs a password or is not a workbook. Save it as .xlsx.") from None


def _normalize_workbook(path: Path) -> bytes:
    """Return a copy that openpyxl can read: with Transitional namespaces for Strict ones, and no empty fill."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            if name.endswith((".xml", ".rels")):
                with source.open(name) as part, target.open(name, "w", force_zip64=True) as copy:
                    if name.endswith("styles.xml"):
                        copy.write(
                            _convert_namespaces(_EMPTY_FILL.sub(rb"<\1fill><\1patternFill/></\1fill>", part.read()))
                        )
                    remainder = b""
                    while chunk := part.read(2**20):  # split between tags, so never inside a namespace
                        head, separator, remainder = (remainder + chunk).rpartition(b">")
                        copy.write(_convert_namespaces(head + separator))
                    copy.write(remainder)
    return buffer.getvalue()


def _convert_namespaces(xml: bytes) -> bytes:
    return _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", xml)


def _open_workbook(content: bytes, data_only: bool) -> Workbook:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # they concern styles and features that only matter for writing
        return load_workbook(io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False)


def _read_sheet_rows(path: Path, content: bytes, title: str) -> Iterator[Cells]:
    # openpyxl returns either a cell's formula or its cached value, so the sheet is read twice in parallel.
    with (
        _translate_workbook_errors(path),
        closing(_open_workbook(content, data_only=True)) as values,
        closing(_open_workbook(content, data_only=False)) as formulas,
    ):
        for workbook in (values, formulas):
            workbook[title].reset_dimensions()  # some writers declare a size that is too small
        for value_cells, formula_cells in zip(values[title].rows, formulas[title].rows, strict=True):
            yield list(map(_format_cell, value_cells, formula_cells, strict=True))


def _format_cell(value_cell: Any, formula_cell: Any) -> str:
    text = _format_value(value_cell.value, value_cell.number_format or "")
    is_uncomputed = formula_cell.data_type == "f" and value_cell.value in (None, "", 0, "0")
    return UncomputedCell(text) if is_uncomputed else text


def _format_value(value: object, number_format: str) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) >= _MAX_EXACT_NUMBER:
            return f"{value:.5E}"
        if value == int(value):
            return str(int(value)).zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
        return NumericCell(f"{value:.15g}")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value).strip()
