import io
import tracemalloc
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof import ServiceError
from inkproof.batch.cash_letters import CashLetterError, CashLetterSource, is_cash_letter, read_items
from inkproof.batch.jobs import InvalidJobError, run_job
from inkproof.batch.verification import VerificationJob
from inkproof.synthetic.cash_letters import Cheque, write_cash_letter
from tests.batch.mock_client import MockClient
from tests.batch.tables import read_table

DIGITS = st.text("0123456789", min_size=1, max_size=9)
IMAGES = st.none() | st.binary(max_size=40).map(lambda content: b"II*" + content)
# Records: 1 to 3 headers, 4 to 8 and 9 to 13 the cheques, 14 to 16 controls.
CHEQUES = [Cheque("0042/17", 12_550, b"front 1", b"rear 1"), Cheque("0043/18", 100, b"front 2", b"rear 2")]


def encode_cheques(cheques, encoding="ascii", **options):
    file = io.BytesIO()
    write_cash_letter(file, cheques, encoding, **options)
    return file.getvalue()


def parse_items(content):
    return list(read_items(io.BytesIO(content)))


def split_records(content):
    file = io.BytesIO(content)
    return [file.read(int.from_bytes(prefix)) for prefix in iter(lambda: file.read(4), b"")]


def join_records(records, byte_order="big"):
    return b"".join(len(record).to_bytes(4, byte_order) + record for record in records)


def set_field(records, number, position, text):
    record = records[number - 1]
    records[number - 1] = record[: position - 1] + text.encode() + record[position - 1 + len(text) :]


def run_cash_letter(client, directory, restart=False):
    job = VerificationJob(client, CashLetterSource(directory / "day.x937"))
    return run_job(job, directory / "results.csv", 1, restart, lambda row_count: None)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(DIGITS, DIGITS, st.integers(0, 10**10 - 1), IMAGES, IMAGES), max_size=8),
    st.sampled_from(["ascii", "cp037"]),
    st.integers(1, 4),
)
def test_read_items_round_trips_cheques(fields, encoding, bundle_size):
    cheques = [Cheque(f"{account}/{serial}", *rest) for account, serial, *rest in fields]
    items = parse_items(encode_cheques(cheques, encoding, bundle_size=bundle_size))
    assert [(item.account, item.serial_number, item.amount * 100, item.front_image) for item in items] == [
        (account, serial, cents, front or b"") for account, serial, cents, front, _ in fields
    ]
    assert all(item.is_micr_readable for item in items)


@pytest.mark.parametrize("encoding", ["ascii", "cp037"])
def test_read_items_rejects_every_truncation(encoding):
    content = encode_cheques(CHEQUES, encoding)
    for length in range(len(content)):
        with pytest.raises(CashLetterError, match=r"^record \d+ "):
            parse_items(content[:length])


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.data(), st.sampled_from(["ascii", "cp037"]))
def test_fuzzed_file_is_rejected_or_keeps_its_amounts(data, encoding):
    content = bytearray(encode_cheques(CHEQUES, encoding))
    start = data.draw(st.integers(0, len(content)))
    replacement = data.draw(st.binary(max_size=6) | DIGITS.map(lambda digits: digits.encode(encoding)))
    content[start : start + data.draw(st.sampled_from([0, len(replacement), len(replacement), 84]))] = replacement
    with suppress(CashLetterError):
        assert [item.amount for item in parse_items(content)] == [Decimal("125.50"), 1]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(1, 15), st.integers(1, 16), st.booleans()), min_size=1, max_size=3))
def test_fuzzed_record_order_is_rejected_or_keeps_its_items(moves):
    records = split_records(encode_cheques(CHEQUES))
    for source_index, target_index, is_copy in moves:
        records.insert(target_index, records[source_index] if is_copy else records.pop(source_index))
    with suppress(CashLetterError):
        assert sorted(item.account for item in parse_items(join_records(records))) == ["0042", "0043"]


@pytest.mark.parametrize(
    ("number", "position", "text", "message"),
    [
        (4, 48, "0000012551", "record 14 .* bundle .* amount in cents is 12650, expected 12651"),
        (14, 3, "0003", "record 14 .* item count is 3, expected 2"),
        (15, 3, "000002", "record 15 .* bundle count"),
        (15, 9, "00000001", "record 15 .* item count"),
        (15, 17, "9", "record 15 .* amount"),
        (16, 3, "000000", "record 16 .* cash letter count"),
        (16, 9, "00000015", "record 16 .* record count"),
        (16, 17, "        ", "record 16 .* item count is unreadable"),
        (16, 25, "1", "record 16 .* amount"),
        (9, 1, "24", "record 9 .* unknown type"),
        (3, 1, "68", "record 4 .* outside a bundle"),
        (14, 1, "68", "record 15 .* precedes the bundle control"),
        (5, 1, "54", "record 6 .* no image view detail"),
        (6, 111, "0000099", "record 6 .* invalid field length"),
    ],
)
def test_invalid_file_stops_job_before_any_request(tmp_path, number, position, text, message):
    records, client = split_records(encode_cheques(CHEQUES)), MockClient()
    set_field(records, number, position, text)
    (tmp_path / "day.x937").write_bytes(join_records(records))
    with pytest.raises(InvalidJobError, match=message):
        run_cash_letter(client, tmp_path)
    assert client.request_count == 0 and not (tmp_path / "results.csv").exists()


def test_read_items_accepts_little_endian_lengths_and_padding_but_no_second_file(tmp_path):
    content = join_records(split_records(encode_cheques(CHEQUES)), "little")
    (tmp_path / "day.dat").write_bytes(content)
    assert is_cash_letter(tmp_path / "day.dat") and len(parse_items(content + b"\r\n\0")) == 2
    with pytest.raises(CashLetterError, match="more data follows"):
        parse_items(content * 2)


@pytest.mark.parametrize(
    ("on_us", "auxiliary_on_us", "expected"),
    [
        ("1211-1234-56789/", "", ("1211-1234-56789", "", True)),
        ("00 4200 17/ 0101", "", ("00420017", "0101", True)),
        ("0042/35", "000917", ("0042", "000917", True)),
        ("0917/0042/", "", ("0042", "0917", True)),
        ("/0042/0917", "", ("0042", "0917", True)),
        ("0042", "", ("0042", "", True)),
        ("00*2/17", "", ("00*2", "17", False)),
        ("0042/", "1*", ("0042", "1*", False)),
        ("/17", "", ("", "17", False)),
        ("", "", ("", "", False)),
    ],
)
def test_read_items_parses_micr_line(on_us, auxiliary_on_us, expected):
    [item] = parse_items(encode_cheques([Cheque(on_us, 1, b"front", auxiliary_on_us=auxiliary_on_us)]))
    assert (item.account, item.serial_number, item.is_micr_readable) == expected


def test_read_items_finds_front_after_rear_and_skips_reference_key_and_digital_signature():
    records = split_records(encode_cheques(CHEQUES))
    records[5] = records[5][:101] + b"3   key00002\x00\xff0000005front"
    records[4:8] = records[6:8] + records[4:6]
    assert parse_items(join_records(records))[0].front_image == b"front"


@pytest.mark.parametrize("is_in_totals", [False, True])
def test_read_items_skips_credit_and_its_image(is_in_totals):
    records = split_records(encode_cheques([Cheque("0042/17", 500, None), Cheque("9/", 500 * is_in_totals, b"slip")]))
    set_field(records, 5, 1, "61")
    set_field(records, 5, 48, "0000000500")
    if not is_in_totals:
        for number, position in ((8, 6), (9, 16), (10, 24)):
            set_field(records, number, position, "1")
    assert [(item.account, item.front_image) for item in parse_items(join_records(records))] == [("0042", b"")]


def test_job_queues_returns_and_read_errors_as_exceptions(tmp_path):
    records = split_records(encode_cheques(CHEQUES))
    records[3] = f"31000000000{'0042/17':>20}{12_550:010}A".ljust(80).encode()
    set_field(records, 9, 75, "3")
    (tmp_path / "day.x937").write_bytes(join_records(records))
    run_cash_letter(MockClient(), tmp_path)
    assert [
        (row["account"], row["amount"], row["error"], row["review"]) for row in read_table(tmp_path / "results.csv")
    ] == [
        ("0042", "125.50", "returned_item", "true"),
        ("0043", "1.00", "unreadable_micr", "true"),
    ]


def test_resumed_job_sends_remaining_items_and_finds_duplicates(tmp_path):
    cheques = [Cheque(f"0042/{serial}", 100, b"front") for serial in range(1, 26)]
    cheques += [Cheque("0042/003", 100, b"scanned again"), Cheque("0042/", 100, b"a"), Cheque("0042/", 100, b"b")]
    (tmp_path / "day.x937").write_bytes(encode_cheques(cheques))
    with pytest.raises(ServiceError):
        run_cash_letter(MockClient(max_request_count=15), tmp_path)
    client = MockClient()
    assert run_cash_letter(client, tmp_path) == {"accepted": 27, "duplicate": 1}
    rows = read_table(tmp_path / "results.csv")
    assert client.request_count == 18 and [int(row["row"]) for row in rows] == list(range(1, 29))
    assert "duplicate of row 3." in rows[25]["detail"] and rows[25]["review"] == "true"


def test_job_memory_is_independent_of_item_count(tmp_path):
    peak_bytes = []
    for item_count in (200, 2000):
        cheques = (Cheque(f"0042/{serial}", 100, b"front" * 2000) for serial in range(1, item_count + 1))
        (tmp_path / "day.x937").write_bytes(encode_cheques(cheques))
        (tmp_path / "results.csv").unlink(missing_ok=True)
        tracemalloc.start()
        try:
            assert run_cash_letter(MockClient(), tmp_path) == {"accepted": item_count}
            peak_bytes.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peak_bytes[1] < peak_bytes[0] + 100_000
