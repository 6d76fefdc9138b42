import json

from PIL import Image

from inkproof import Client
from inkproof.synthetic.cash_letters import Cheque, write_cash_letter
from tests.batch.tables import read_table
from tests.client.gateway import drop_response, start_gateway


def test_case_is_listed_as_mismatch_until_cured(inkproof, review_id, tmp_path):
    shown = inkproof("cases", "show", review_id, "--evidence", tmp_path)
    assert "Waiting for a person" in shown.stdout and Image.open(tmp_path / "1-signature.jpg").format == "JPEG"
    assert inkproof("reviews", "decide", review_id, "mismatch").exit_code == 0
    assert review_id in inkproof("cases", "list", "--verdict", "mismatch").stdout
    assert inkproof("outcome", review_id).exit_code == 1
    assert "Accepted" in inkproof("cases", "overrule", review_id, "cured", "--note", "Called").stdout
    assert review_id not in inkproof("cases", "list", "--verdict", "mismatch", "--json").stdout
    assert "overrule. Called" in inkproof("cases", "show", review_id).stdout


def test_set_reference_makes_outcome_findable(inkproof, review_id):
    assert inkproof("cases", "set-reference", review_id, "corrected 17").exit_code == 0
    assert json.loads(inkproof("outcome", "--reference", "corrected 17", "--json").stdout)["id"] == review_id
    assert "removed" in inkproof("cases", "set-reference", review_id, "").stdout


def test_verify_prints_repeat(inkproof, create_probe):
    command = ("verify", "000451", create_probe())
    assert ["repeats the verification" in inkproof(*command).stdout for _ in range(2)] == [False, True]


def test_accepting_replay_needs_accept_copy(inkproof, create_probe):
    command = ("verify", "000451", create_probe(), "--queue", "all", "--json", "--reference")
    first, second = (json.loads(inkproof(*command, reference).stdout)["id"] for reference in ("copy 1", "copy 2"))
    assert inkproof("reviews", "decide", first, "genuine").exit_code == 0
    assert inkproof("reviews", "decide", second, "genuine").exit_code == 2
    assert inkproof("reviews", "decide", second, "genuine", "--accept-copy").exit_code == 0


def test_verdict_is_recorded_once_after_lost_response(server, review_id):
    with start_gateway(server.url, drop_response) as url, Client(url, server.key) as client:
        client.key()
        event = client.reviews.decide(review_id, "mismatch")
        assert [step.id for step in client.audit.list(verification=review_id, action="review")] == [event.id]


def test_document_of_earlier_job_is_duplicate_unless_its_results_are_replaced(inkproof, workspace, tmp_path):
    (workspace / "twice.csv").write_text("user_id,image,reference\n000451,forged.png,twice\n")

    def run_job(name, *options):
        completed = inkproof(
            "verify-batch", workspace / "twice.csv", "--out", tmp_path / name, "--queue", "all", *options
        )
        return completed.exit_code, read_table(tmp_path / name)[0]

    _, first = run_job("first.csv")
    assert inkproof("reviews", "decide", first["id"], "mismatch").exit_code == 0
    for options in ((), ("--restart",)):
        exit_code, second = run_job("second.csv", *options)
        assert (exit_code, second["status"], second["id"]) == (1, "duplicate", "") and first["id"] in second["detail"]
    _, replaced = run_job("first.csv", "--restart")
    assert [replaced[name] for name in ("id", "status", "verdict")] == [first["id"], "rejected", "mismatch"]
    assert "repeat" in replaced["warnings"]


def test_cash_letter_exceptions_are_queued_and_refreshed(inkproof, workspace, tmp_path):
    rules = {"signers": ["000451"], "rules": [{"signatures": 1}]}
    (tmp_path / "account.json").write_text(json.dumps(rules))
    assert inkproof("accounts", "save", "0088", tmp_path / "account.json").exit_code == 0
    endorsement = (workspace / "genuine.png").read_bytes()
    cheques = [Cheque("0088/1", 100, None, endorsement), Cheque("0088/2", 100, b"damaged"), Cheque("", 100, b"damaged")]
    with (tmp_path / "day.x937").open("wb") as file:
        write_cash_letter(file, cheques)
    results_path = tmp_path / "results.csv"
    for options in ((), ("--restart",)):
        assert inkproof("verify-batch", tmp_path / "day.x937", "--out", results_path, *options).exit_code == 1
        rows = read_table(results_path)
        assert [row["error"] for row in rows] == ["no_image", "not_a_picture", "unreadable_micr"]
        assert all(inkproof("reviews", "show", row["id"]).exit_code == 0 for row in rows)
    assert inkproof("reviews", "decide", rows[0]["id"], "cured", "--signer", "000451").exit_code == 0
    assert inkproof("reviews", "decide", rows[1]["id"], "mismatch").exit_code == 0
    assert inkproof("refresh", results_path).exit_code == 3
    assert [row["status"] for row in read_table(results_path)] == ["accepted", "rejected", "error"]
