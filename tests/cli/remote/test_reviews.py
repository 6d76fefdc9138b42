import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image

from inkproof import Client
from tests.batch.tables import read_table


def parse_stdout(completed):
    return list(csv.DictReader(io.StringIO(completed.stdout.removeprefix("\ufeff"))))


def test_review_lifecycle(inkproof, review_id, tmp_path):
    assert [row["id"] for row in parse_stdout(inkproof("reviews", "list", "--reference", tmp_path.name))] == [review_id]
    assert inkproof("outcome", review_id).exit_code == 3
    assert "claimed by" in inkproof("reviews", "claim", review_id, "--desk", "one").stdout
    assert inkproof("reviews", "decide", review_id, "forged", "--desk", "two").exit_code == 2
    assert inkproof("reviews", "release", review_id, "--desk", "one").exit_code == 0
    assert inkproof("reviews", "escalate", review_id, "--note", "odd\x1b[2J loop").exit_code == 0
    assert "odd [2J loop" in inkproof("reviews", "show", review_id, "--evidence", tmp_path).stdout
    assert Image.open(tmp_path / "signature.jpg").format == "JPEG"
    assert "Recorded" in inkproof("reviews", "decide", review_id, "forged").stdout
    assert inkproof("outcome", "--reference", tmp_path.name).exit_code == 1
    assert inkproof("reviews", "correct", review_id, "genuine").exit_code == 0
    assert inkproof("outcome", review_id).exit_code == 0


def test_claim_returns_next_unclaimed_review(inkproof, server, review_id):
    with Client(server.url, server.key) as client:
        assert client.reviews.counts().waiting > 0
        assert client.reviews.claim_next(after=review_id) is None
    assert json.loads(inkproof("reviews", "claim", "--json").stdout)["claimed_by"]
    assert inkproof("reviews", "claim", "--state", "needs_second_key").exit_code == 1


@pytest.mark.parametrize("delimiter", ",;")
def test_refresh_writes_verdicts(inkproof, workspace, create_probe, tmp_path, delimiter):
    rows = [
        "user_id,image,Payee",
        f"000451,{create_probe()},=Ann",
        f"000451,{create_probe()},Bob",
        "000451,missing.png,Cy",
    ]
    (workspace / "queued.csv").write_text("\n".join(rows))
    output_path = tmp_path / "out.csv"
    inkproof("verify-batch", workspace / "queued.csv", "--out", output_path, "--queue", "all")
    before = read_table(output_path)
    with output_path.open("w", encoding="utf-8-sig", newline="") as file:  # as a spreadsheet saves it again
        csv.writer(file, delimiter=delimiter).writerows([before[0], *(row.values() for row in before)])
    inkproof("reviews", "decide", before[0]["id"], "genuine")
    assert inkproof("refresh", output_path).exit_code == 3
    first, *others = read_table(output_path, delimiter)
    assert first == before[0] | {"status": "accepted", "verdict": "genuine", "decided_by": first["decided_by"]}
    assert first["decided_by"] and others == before[1:]
    inkproof("reviews", "decide", before[1]["id"], "forged")
    assert inkproof("refresh", output_path, key="wrong").exit_code == 2
    assert inkproof("refresh", output_path).exit_code == 0
    assert [row["status"] for row in read_table(output_path, delimiter)] == ["accepted", "rejected", "error"]
    assert list(tmp_path.iterdir()) == [output_path]


def test_audit_exports_without_overwriting(inkproof, review_id, tmp_path):
    command, output_path = ("audit", "--reference", tmp_path.name, "--action", "verify"), tmp_path / "trail.csv"
    assert inkproof(*command, "--since", "March", "--out", output_path).exit_code == 2 and not any(tmp_path.iterdir())
    assert inkproof(*command, "--since", "2020-01-01", "--out", output_path).exit_code == 0
    assert inkproof("audit", "--out", output_path).exit_code == 2
    assert (
        [row["id"] for row in read_table(output_path)]
        == [row["id"] for row in parse_stdout(inkproof(*command))]
        == [review_id]
    )
    assert json.loads(inkproof(*command, "--json").stdout)["id"] == review_id


def test_client_filters_audit_log(inkproof, server, workspace):
    assert inkproof("unlock", "000451").exit_code == 0
    with Client(server.url, server.key) as client:
        assert next(client.audit.list(action="unlock")).user_id == "000451"
        assert not list(client.audit.list(since=datetime.now(UTC) + timedelta(hours=1)))
        with pytest.raises(TypeError, match="no filter user"):
            client.audit.list(user="000451")
