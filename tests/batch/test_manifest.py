import csv
import re
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.batch.jobs import InvalidJobError, InvalidRowError
from inkproof.batch.manifest import (
    VERIFICATION_COLUMNS,
    Manifest,
    Row,
    parse_amount,
    parse_row_amount,
    resolve_image,
    validate_row,
)

NAMES = ["Müller", "Zoë", "Ø", "François", "Núñez", "O\u2019Brien", "Groß", "Šimek", "€5", "José Ångström", "ÉÈ"]
CELL = st.text("0a Ж,;\t\"'=\n", min_size=1).map(str.strip).filter(bool)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return tmp_path_factory.mktemp("manifest") / "cheques.csv"


def read_manifest(path, **options):
    return Manifest(path, VERIFICATION_COLUMNS, ["status", "id"], **options)


def parse_rows(manifest, text, **options):
    manifest.write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(read_manifest(manifest, **options))


@pytest.mark.parametrize(
    "text",
    [
        "user_id,image\n0042,a.png",
        '\ufeff"User_ID";"Image"\r\n"0042";"a.png"\r\n;\r\n',
        "sep=;\nIMAGE;Amount;User ID\na.png;12,50;0042\n",
        "Cheques of March, by branch\n\n,user-id,image,\n,,,\n,0042,a.png,\n\n",
        '"March" cheques\nuser_id,image\n0042,a.png\n',
        "user_id\timage\r0042\ta.png\r",
        'image,user_id\n"a.png" ,"0042" \n',
        'image\tnote\tuser_id\n"a.png" \t\t"0042"\n',
        'user_id, image, note\n 0042 , "a.png", "two\nlines"\n',
    ],
)
def test_manifest_reads_spreadsheet_exports(manifest, text):
    assert [(row.user_id, row.image) for row in parse_rows(manifest, text)] == [("0042", "a.png")]


def test_manifest_numbers_rows_like_spreadsheet(manifest):
    assert parse_rows(manifest, 'user_id,image,region,page\n\na,b,"0,0,1,1",2\nc\nd,e,0,0,1,1\n') == [
        Row(3, "a", "b", "0,0,1,1", "2"),
        Row(4, "c"),
        Row(5, "d", "e", "0", "0", has_extra_cells=True),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("0042,a.png\n", "no header"),
        ("user_id,image,Image\n", "image occurs twice"),
        ('user_id,image\n1,a.png\n2,"b.png\n3,c.png\n', "row 3 .* quotation mark"),
        ('user_id,image\n1,"a.png\n2,"b.png"\n', "row 2 .* quotation mark"),
        (b"user_id,image\n\x81\x8d\x8f,a.png", "CSV UTF-8"),
    ],
)
def test_manifest_rejects_malformed_table(manifest, text, message):
    with pytest.raises(InvalidJobError, match=message):
        parse_rows(manifest, text)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;\t"))
def test_manifest_round_trips_cells(manifest, pairs, delimiter):
    with manifest.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("user_id", "image"), *pairs])
    assert [(row.user_id, row.image) for row in read_manifest(manifest)] == pairs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=3), ascii_row_count=st.sampled_from([0, 1, 300]))
def test_manifest_detects_encoding(manifest, encoding, names, ascii_row_count):
    user_ids = [f"{number:04}" for number in range(ascii_row_count)] + names
    text = "user_id;image\r\n" + "".join(f"{user_id};a.png\r\n" for user_id in user_ids)
    assert [row.user_id for row in parse_rows(manifest, text.encode(encoding))] == user_ids


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text(st.characters(categories=["L", "N", "S"]), min_size=1))
def test_manifest_never_misdetects_utf_8(manifest, user_id):
    quoted = f'user_id,image\n"{user_id}",a.png\n'
    assert [row.user_id for row in parse_rows(manifest, quoted)] == [user_id]


def test_manifest_uses_explicit_encoding(manifest):
    assert parse_rows(manifest, "user_id,image\nЮлия,a.png".encode("cp1251"), encoding="cp1251")[0].user_id == "Юлия"
    with pytest.raises(InvalidJobError, match="--encoding"):
        parse_rows(manifest, "user_id,image", encoding="klingon")


def test_custom_columns_do_not_collide_with_result_columns(manifest):
    [row] = parse_rows(manifest, "Account ID,image,Operating Point,Payee,Status,payee,\n7,a.png,strict,Ann,new,Bob,\n")
    assert (row.account, row.operating_point) == ("7", "strict")
    assert row.custom_cells == {"Payee": "Ann", "manifest_Status": "new", "manifest_payee": "Bob"}


def build_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for cells in sheets:
        sheet = workbook.create_sheet()
        for row in cells:
            sheet.append(row)
    return workbook


def test_workbook_cells_are_read_as_displayed(tmp_path):
    header = ["user_id", "image", "page", "amount", "due"]
    cells = [["March"], [], header, [42, "a.png", 2.0, 0.1 + 0.2, datetime(2027, 3, 1)], [], ["007", "b.png"], [10**17]]
    workbook = build_workbook([["Notes"]], cells)
    workbook.worksheets[-1]["A4"].number_format = "0000"
    workbook.save(tmp_path / "cheques.xlsx")
    assert list(read_manifest(tmp_path / "cheques.xlsx")) == [
        Row(4, "0042", "a.png", page="2", amount="0.3", custom_cells={"due": "2027-03-01"}),
        Row(6, "007", "b.png", custom_cells={"due": ""}),
        Row(7, "1.00000E+17", custom_cells={"due": ""}),
    ]


def test_manifest_rejects_ambiguous_or_damaged_workbook(tmp_path):
    build_workbook([["user_id", "image"]], [["user_id", "image"]]).save(tmp_path / "two.xlsx")
    for name in ("damaged.xlsx", "old.xls"):
        (tmp_path / name).write_text("user_id,image")
    for name, message in {"two.xlsx": "2 sheets", "damaged.xlsx": "damaged", "old.xls": "Save it as .xlsx"}.items():
        with pytest.raises(InvalidJobError, match=message):
            read_manifest(tmp_path / name)


@settings(derandomize=True, deadline=None)
@given(
    st.decimals(0, 10**12, places=2),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'.", " ."]),
    st.booleans(),
    st.sampled_from(["{}", "€{}", "{} €", "£ {}", "USD {}", "{} CHF"]),
)
def test_parse_amount_accepts_locale_formats(amount, separators, grouped, template):
    text = f"{amount:{',' * grouped}f}".translate(str.maketrans(",.", separators))
    assert parse_amount(template.format(text)) == amount


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("12,34,567.5", "1234567.5"),
        ("1.250.000", "1250000"),
        ("0,125", "0.125"),
        ("1 250", "1250"),
        ("8.050E+01", "80.5"),
    ],
)
def test_parse_amount_accepts_other_formats(text, amount):
    assert parse_amount(text) == Decimal(amount)


@pytest.mark.parametrize(
    "text", ["1,250", "€1.250", "", "-5", "(5.00)", "1,2,3", "1e3", "1.25E+03", "12 50", "NaN", "5k", "1.2.50"]
)
def test_parse_amount_rejects_ambiguous_or_invalid_text(text):
    with pytest.raises(InvalidRowError, match="amount"):
        parse_amount(text)


@pytest.mark.parametrize("user_id", ["4.41235E+15", "4,41235E+11"])
def test_validate_row_rejects_rounded_id(user_id):
    with pytest.raises(InvalidRowError, match="rounded"):
        validate_row(Row(2, user_id, "a.png"))


def test_resolve_image_ignores_unicode_normalization(tmp_path):
    (tmp_path / "Zoe\u0308.png").write_bytes(b"picture")
    assert resolve_image(Row(2, "7", '"Zo\u00eb.png"'), tmp_path)[1] == 7


def write_edited_workbook(path, rows, pattern, replacement):
    """Save `rows` as a workbook, applying a regular expression to the XML of each part."""
    build_workbook(rows).save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(re.search(pattern, xml) for xml in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, re.sub(pattern, replacement, xml))
    return path


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"<fill><patternFill ?/></fill>", "<fill/>"),
        (r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/", r"purl.oclc.org/ooxml/\1/"),
    ],
    ids=["empty fill", "strict"],
)
def test_manifest_reads_workbooks_of_other_writers(tmp_path, pattern, replacement):
    rows = [["account", "image", "amount"], ["0042", "a.png", 104.125]]
    [row] = read_manifest(write_edited_workbook(tmp_path / "cheques.xlsx", rows, pattern, replacement))
    assert (row.account, row.image, parse_row_amount(row)) == ("0042", "a.png", Decimal("104.125"))


@pytest.mark.parametrize("cached_value", ["", "0"])
def test_validate_row_rejects_uncomputed_formulas_and_error_cells(tmp_path, cached_value):
    rows = [
        ["user_id", "image", "account", "amount"],
        ["7", "a.png", "=Z1", 5],
        ["7", "a.png", "55", "=Z1"],
        ["=Z1", "=Z1"],
        ["7", "a.png", "#N/A", 5],
    ]
    path = write_edited_workbook(tmp_path / "cheques.xlsx", rows, r"<v ?/>|<v></v>", f"<v>{cached_value}</v>")
    messages = [
        "account is a formula",
        "amount is a formula",
        "user_id is a formula",
        "account is the spreadsheet error",
    ]
    for row, message in zip(read_manifest(path), messages, strict=True):
        with pytest.raises(InvalidRowError, match=message):
            validate_row(row)


def test_validate_row_accepts_computed_formula(tmp_path):
    rows = [["account", "image", "amount"], ["55", "a.png", "=Z1"]]
    [row] = read_manifest(write_edited_workbook(tmp_path / "cheques.xlsx", rows, r"<v ?/>|<v></v>", "<v>9000</v>"))
    validate_row(row)
    assert parse_row_amount(row) == 9000


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("account,amount", "55,", "no amount"),
        ("account,Amount (EUR)", "55,9000", r"Amount \(EUR\)” to amount"),
        ("Account No.,amount", "55,9000", "Account No.” to account"),
    ],
)
def test_parse_row_amount_rejects_account_without_usable_amount(manifest, columns, cells, message):
    [row] = parse_rows(manifest, f"user_id,image,{columns}\n7,a.png,{cells}\n")
    with pytest.raises(InvalidRowError, match=message):
        parse_row_amount(row)
