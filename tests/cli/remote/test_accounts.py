import json
from decimal import Decimal

import pytest

from inkproof import Client
from tests.batch.tables import read_table
from tests.support.servers import render_genuine

ACCOUNT_JSON = '{"signers": ["000451", "partner"], "rules": [{"up_to": 1000.10, "signatures": 1}, {"signatures": 2}]}'


@pytest.fixture(scope="module")
def account(inkproof, server, workspace):
    server.enroll("partner", [render_genuine(index, writer=1) for index in range(1, 4)]).raise_for_status()
    (workspace / "mandate.json").write_text(ACCOUNT_JSON, encoding="utf-16")
    assert "up to 1000.10, 1 to sign" in inkproof("accounts", "save", "00/17", workspace / "mandate.json").stdout
    return "00/17"


def test_account_lifecycle(inkproof, workspace, account):
    assert inkproof("accounts", "save", "brief", workspace / "mandate.json").exit_code == 0
    assert "brief,000451 | partner" in inkproof("accounts", "list", "--user", "partner").stdout
    assert inkproof("accounts", "delete", "brief").exit_code == 0
    assert inkproof("accounts", "show", "brief").exit_code == 2


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not JSON"), (ACCOUNT_JSON.replace("up_to", "upto"), "rules.0.upto")]
)
def test_save_rejects_invalid_definition(inkproof, tmp_path, text, message):
    (tmp_path / "mandate.json").write_text(text)
    failed = inkproof("accounts", "save", "mistyped", tmp_path / "mandate.json")
    assert failed.exit_code == 2 and message in failed.stderr


def test_verify_rejects_one_signature_above_limit(inkproof, workspace, account):
    completed = inkproof("accounts", "verify", account, workspace / "genuine.png", "--amount", "1.000,11", "--json")
    response = json.loads(completed.stdout)
    assert (response["amount"], response["decision"], response["rule"]["signatures"]) == ("1000.11", "reject", 2)
    assert completed.exit_code == (3 if response["review"] else 1)
    assert (
        "Rule: any amount" in inkproof("accounts", "verify", account, workspace / "forged.png", "--amount", 2000).stdout
    )


def test_client_rejects_float_amount(server, account):
    with Client(server.url, server.key) as client:
        assert client.accounts.verify(account, render_genuine(7), Decimal("1E+3")).rule.signatures == 1
        with pytest.raises(TypeError, match="Decimal"):
            client.accounts.verify(account, render_genuine(7), 1000.1)


def test_verify_batch_never_checks_account_row_without_rule(inkproof, workspace, account, tmp_path):
    rows = [
        "user_id;account;amount;image",
        f";{account};5.000,00;genuine.png",
        f"000451;{account};5.000,01;genuine.png",
        f";{account};5000;genuine.png",
        "000451;no rules;5.000,00;genuine.png",
        ";no rules;6.000,00;genuine.png",
        f";{account};5.000;genuine.png",
        f"000451;{account};;genuine.png",
        "000451;#N/A;5;genuine.png",
        "000451;0/17;5;genuine.png",
    ]
    (workspace / "mixed.csv").write_text("\n".join(rows))
    inkproof("verify-batch", workspace / "mixed.csv", "--out", tmp_path / "out.csv")
    alone, with_user, duplicate, *failed = read_table(tmp_path / "out.csv")
    assert all("too_few_signatures" in row["reasons"] and row["decision"] == "reject" for row in (alone, with_user))
    assert (duplicate["status"], duplicate["id"]) == ("duplicate", "") and "row 2" in duplicate["detail"]
    assert {row["status"] for row in failed} == {"error"}
    assert [row["error"] for row in failed] == [*["unknown_account"] * 2, *["bad_row"] * 3, "unknown_account"]


def test_save_and_delete_detect_concurrent_change(inkproof, workspace, account, tmp_path):
    assert inkproof("accounts", "save", "shared", workspace / "mandate.json", "--create").exit_code == 0
    assert inkproof("accounts", "save", "shared", workspace / "mandate.json", "--create").exit_code == 2
    exported = json.loads(inkproof("accounts", "show", "shared", "--json").stdout)
    (tmp_path / "first.json").write_text(json.dumps(exported | {"signers": ["partner"], "rules": [{"signatures": 1}]}))
    (tmp_path / "second.json").write_text(json.dumps(exported))
    assert inkproof("accounts", "save", "shared", tmp_path / "first.json").exit_code == 0
    assert inkproof("accounts", "save", "shared", tmp_path / "second.json").exit_code == 2
    assert inkproof("accounts", "delete", "shared", "--if-match", exported["etag"].strip('"')).exit_code == 2
    assert "Signers: partner." in inkproof("accounts", "show", "shared").stdout
    assert inkproof("accounts", "save", "copy", tmp_path / "second.json").exit_code == 0


def test_erasure_impact_lists_accounts(server, account):
    with Client(server.url, server.key) as client:
        assert account in {item.account_id for item in client.get_erasure_impact("partner").accounts}
