"""Manifests: tables of users or accounts and their images, and the parsing of their cells."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from decimal import Decimal
from pathlib import Path
from stat import S_ISREG

from inkproof.batch.jobs import InvalidJobError, InvalidRowError
from inkproof.batch.tables import Cells, NumericCell, Table, UncomputedCell
from inkproof.client import Picture
from inkproof.exceptions import InkproofError
from inkproof.imaging.io.limits import check_file_size
from inkproof.imaging.region import Region

ENROLLMENT_COLUMNS = ("user_id", "image", "region", "page")
VERIFICATION_COLUMNS = (*ENROLLMENT_COLUMNS, "reference", "operating_point", "account", "amount")

# An empty cell in one of these cannot make a verification less strict, so an empty formula result is valid there.
_OPTIONAL_COLUMNS = ("region", "page", "reference")
_ERROR_VALUE = re.compile(r"#(N/A|NV|NAME\?|DIV/0!|[A-Z_¡]{3,12}!)|Err:\d{3}")
_ACCOUNT_TITLE = re.compile(r"(account|acct)\.?(id|no|nr|num|number|#)?\.?(\(.*\))?")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
_SCIENTIFIC_NUMBER = re.compile(r"\d([.,]\d+)?E[+-]?\d\d?", re.IGNORECASE)
_CURRENCY_CODE = re.compile(r"^[A-Z]{3}(?=\s*\d)|(?<=\d)\s*[A-Z]{3}$")
# An integer part (ungrouped, or in Western or Indian groups), then an optional fraction after a different separator.
_AMOUNT = re.compile(
    r"(?P<integer>\d+|[1-9]\d{0,2}(?P<group>[ .,'\u2019])(?:\d\d(?P=group))*\d{3}(?:(?P=group)\d{3})*)"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+))?"
)
_AMBIGUOUS_AMOUNT = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Row:
    """A manifest row. Cells are text, so ids keep their leading zeros. `number` is as a spreadsheet shows it."""

    number: int
    user_id: str = ""
    image: str = ""
    region: str = ""
    page: str = ""
    reference: str = ""
    operating_point: str = ""
    account: str = ""
    amount: str = ""
    custom_cells: Mapping[str, str] = field(default_factory=dict)  # the other cells, by their column in the results
    has_extra_cells: bool = False


class Manifest:
    def __init__(
        self, path: Path, columns: Sequence[str], result_columns: Sequence[str] = (), encoding: str | None = None
    ) -> None:
        """Read `columns` into the fields of `Row`. Other columns get names that are not in `result_columns`."""
        self.directory = path.parent
        names_by_title = {_normalize_title(name): name for name in columns}
        if "account" in columns:
            names_by_title["accountid"] = "account"
        id_columns = [name for name in ("user_id", "account") if name in columns]

        def is_header(cells: Cells) -> bool:
            names = {names_by_title.get(_normalize_title(cell)) for cell in cells}
            return "image" in names and not names.isdisjoint(id_columns)

        self._table = Table(path, is_header, f"the columns image and {' or '.join(id_columns)}", encoding)
        self._field_indices: dict[str, int] = {}
        self._custom_indices: dict[str, int] = {}
        for index, title in enumerate(self._table.header):
            name = names_by_title.get(_normalize_title(title))
            if name in self._field_indices:
                raise InvalidJobError(f"{path}: the column {name} occurs twice. Remove or rename one.")
            if name:
                self._field_indices[name] = index
            elif title:
                self._custom_indices[_make_unique_title(title, [*result_columns, *self._custom_indices])] = index
        self.custom_columns = tuple(self._custom_indices)

    def __iter__(self) -> Iterator[Row]:
        column_count = len(self._table.header)
        for number, cells in self._table.iter_rows():
            cells += [""] * (column_count - len(cells))
            fields = {name: cells[index] for name, index in self._field_indices.items()}
            custom_cells = {name: cells[index] for name, index in self._custom_indices.items()}
            yield Row(number, **fields, custom_cells=custom_cells, has_extra_cells=any(cells[column_count:]))


def _normalize_title(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.casefold())


def _make_unique_title(title: str, used_titles: Sequence[str]) -> str:
    while title.casefold() in map(str.casefold, used_titles):
        title = f"manifest_{title}"
    return title


def validate_row(row: Row) -> None:
    if row.has_extra_cells:
        raise InvalidRowError(
            "bad_row", "The row has more cells than the header. Quote cells that contain the delimiter."
        )
    for name in VERIFICATION_COLUMNS:
        cell = getattr(row, name)
        if isinstance(cell, UncomputedCell) and (cell or name not in _OPTIONAL_COLUMNS):
            raise InvalidRowError(
                "bad_row",
                f"{name} is a formula whose stored value is {cell or 'empty'}, so it may not have been calculated. "
                "Recalculate and save the workbook, or replace the formula with its value.",
            )
        if _ERROR_VALUE.fullmatch(cell):
            raise InvalidRowError("bad_row", f"{name} is the spreadsheet error {cell}. Correct its formula.")
    if not (row.user_id or row.account):
        raise InvalidRowError("bad_row", "The row has no user_id.")
    if not row.image:
        raise InvalidRowError("bad_row", "The row has no image.")
    for identifier in (row.user_id, row.account):
        if _ROUNDED_NUMBER.fullmatch(identifier):
            raise InvalidRowError(
                "bad_row", f"A spreadsheet rounded the id to {identifier}. Import that column as text."
            )


def parse_row_amount(row: Row) -> Decimal | None:
    """Return the amount of a row with an account, or None for a row that names only a user.

    Raise InvalidRowError if the account or the amount is missing but appears to be in a column with another title.
    """
    titles = [title for title, cell in row.custom_cells.items() if cell or isinstance(cell, UncomputedCell)]
    amount_titles = [title for title in titles if "amount" in title.casefold()]
    account_titles = [title for title in titles if _ACCOUNT_TITLE.fullmatch(_normalize_title(title))]
    if not row.account:
        if account_titles and (row.amount or amount_titles):
            raise InvalidRowError(
                "bad_row", f"The row has an amount and no account. Rename the column “{account_titles[0]}” to account."
            )
        return None
    if not row.amount:
        hint = f"Rename the column “{amount_titles[0]}” to amount." if amount_titles else "Its rule depends on it."
        raise InvalidRowError("bad_row", f"The row has an account and no amount. {hint}")
    return parse_amount(row.amount)


def parse_amount(text: str) -> Decimal:
    """Parse 1250.5, 1,250.50, 1.250,50, €1 250,50 or 1.25050E+03. Raise InvalidRowError if `text` is ambiguous."""
    if isinstance(text, NumericCell) and Decimal(text) >= 0:
        return Decimal(text)
    characters = unicodedata.normalize("NFKC", text)
    number = "".join(character for character in characters if unicodedata.category(character) != "Sc")  # currency signs
    number = " ".join(_CURRENCY_CODE.sub("", number.strip()).split())
    if _SCIENTIFIC_NUMBER.fullmatch(number):
        amount = Decimal(number.replace(",", "."))
        if int(amount.as_tuple().exponent) > -2:
            raise InvalidRowError(
                "bad_row", f"The amount {text} omits the cents, so it may be rounded. Format that column as a number."
            )
        return amount
    if _AMBIGUOUS_AMOUNT.fullmatch(number):
        head, tail = number[:-4], number[-3:]
        raise InvalidRowError("bad_row", f"The amount {text} is ambiguous. Write {head}{tail} or {head}.{tail}0.")
    match = _AMOUNT.fullmatch(number)
    if not match:
        raise InvalidRowError("bad_row", f"The amount must be a number such as 1250.50, got {text or 'nothing'}.")
    integer = re.sub(r"\D", "", match["integer"])
    return Decimal(f"{integer}.{match['fraction']}" if match["fraction"] else integer)


def resolve_image(row: Row, directory: Path) -> tuple[Picture, int]:
    """Return the row's image, with its path resolved against `directory`, and its size in bytes."""
    page = re.fullmatch(r"(\d{1,6})([.,]0+)?(E\+?0+)?", row.page)  # a column with gaps is often exported as 2.0
    if row.page and not page:
        raise InvalidRowError("bad_row", f"page must be an integer, counted from 1, got {row.page}.")
    try:
        region = astuple(Region.parse(row.region)) if row.region else None
    except ValueError as error:
        raise InvalidRowError("bad_row", f"{error}.") from None
    name = row.image.strip('"').replace("\\", "/")  # Windows copies a path with quotation marks
    # macOS stores file names in NFD, and other file systems distinguish NFD from NFC.
    names = dict.fromkeys(
        [
            name,
            name.replace("\N{NO-BREAK SPACE}", " "),
            unicodedata.normalize("NFC", name),
            unicodedata.normalize("NFD", name),
        ]
    )
    path = next(filter(os.path.exists, (directory / variant for variant in names)), directory / name)
    return Picture(path, region, int(page[1]) if page else None), get_upload_size(path)


def get_upload_size(path: Path) -> int:
    """Return the file's size in bytes. Raise InvalidRowError if it is missing, unreadable or too large."""
    try:
        if not S_ISREG(path.stat().st_mode):
            raise FileNotFoundError
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
        check_file_size(size)
    except FileNotFoundError, NotADirectoryError, ValueError:  # ValueError: a NUL character in the path
        raise InvalidRowError("file_not_found", f"There is no file {path}.") from None
    except OSError as error:
        raise InvalidRowError("file_unreadable", f"{path} cannot be read: {error.strerror}.") from None
    except InkproofError as error:
        raise InvalidRowError(error.code, f"{path.name}: {error.detail}") from None
    return size
