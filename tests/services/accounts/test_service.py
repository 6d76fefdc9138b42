from functools import partial

from tests.support.servers import parse_problem
from tests.support.workflows import (
    ACCOUNT_PATH,
    create_cheque,
    enroll_writers,
    list_actions,
    post_cheque,
    queue_review,
    run_concurrently,
    save_account,
)

ONE, TWO = {"signatures": 1}, {"signatures": 2}


def test_account_is_created_changed_listed_and_deleted(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob")
    created = save_account(api, ONE | {"up_to": "1000.00"}, TWO | {"required": ["bob "]})
    assert created.status_code == 201 and created.json() == api.get_json(ACCOUNT_PATH)
    first, second = created.json()["rules"]
    assert (first["up_to"], second["up_to"], second["required"]) == ("1000.00", None, ["bob"])
    api.put("/accounts/other", json={"signers": ["ann"], "rules": [ONE]})
    assert save_account(api, first, signers=["ann"]).status_code == 200
    for filters, expected in [({"search": "JOINT"}, ["joint/1"]), ({"sort": "updated_at"}, ["other", "joint/1"])]:
        assert [
            account["account_id"] for account in api.list_items("/accounts", user_id="ann", limit=1, **filters)
        ] == expected
    assert api.list_items("/accounts", user_id="bob") == []
    assert api.delete(ACCOUNT_PATH).status_code == 204
    assert (
        parse_problem(api.get(ACCOUNT_PATH))
        == parse_problem(post_cheque(api, create_cheque("ann")))
        == (404, "unknown_account")
    )
    assert list_actions(api, account_id="joint/1") == [
        "save_account",
        "save_account",
        "delete_account",
        "record_exception",
    ]


def test_invalid_rules_and_amounts_change_nothing(fake_api):
    api = enroll_writers(fake_api, "ann", "bob")
    expected = save_account(api, ONE).json()
    for rule in ({"up_to": 10.5}, {"up_to": "1,000"}, {"up_to": "-1"}, {"signatures": 0}, {"upto": "5"}):
        assert parse_problem(save_account(api, ONE | rule)) == (422, "invalid_field")
    for rule in ({"signatures": 3}, {"required": ["cy"]}, {"operating_point": "harsh"}):
        assert parse_problem(save_account(api, ONE | rule)) == (422, "invalid_rules")
    assert parse_problem(save_account(api, TWO, signers=["ann", "ann "])) == (422, "invalid_rules")
    assert parse_problem(save_account(api, ONE, signers=["ann", "cy"])) == (422, "unknown_signer")
    assert api.get_json(ACCOUNT_PATH) == expected
    for amount in ("", "1,000", "1 000", "-5", "1e3", "NaN", "1_0", "9" * 21, "1." + "0" * 9):
        assert parse_problem(post_cheque(api, create_cheque("ann"), amount)) == (422, "invalid_field")


def test_stale_etag_restores_no_signer_or_account(any_fake_api):
    api, conflict = enroll_writers(any_fake_api, "ann", "bob"), (412, "account_changed")
    stale = {"If-Match": save_account(api, ONE, headers={"If-None-Match": "*"}).headers["etag"]}
    assert parse_problem(save_account(api, ONE, headers={"If-None-Match": "*"})) == conflict
    responses = run_concurrently(*[partial(save_account, api, ONE, signers=["ann"], headers=stale)] * 3)
    assert sorted(response.status_code for response in responses) == [200, 412, 412]
    assert (
        parse_problem(save_account(api, ONE, headers=stale))
        == parse_problem(api.delete(ACCOUNT_PATH, headers=stale))
        == conflict
    )
    stale = {"If-Match": api.get_json(ACCOUNT_PATH)["etag"]}
    api.patch("/users/ann", json={"user_id": "anna"})
    assert parse_problem(save_account(api, ONE, signers=["bob"], headers=stale)) == conflict
    current = {"If-Match": "W/" + api.get(ACCOUNT_PATH).headers["etag"]}
    assert api.delete(ACCOUNT_PATH, headers=current).status_code == 204
    assert parse_problem(save_account(api, ONE, signers=["bob"], headers=current)) == conflict


def test_erasure_impact_lists_unmeetable_rules_and_reviews(fake_api):
    api = enroll_writers(fake_api, "ann", "bob")
    rules = save_account(api, ONE | {"up_to": "5"}, ONE | {"up_to": "9", "required": ["ann"]}, TWO).json()["rules"]
    queue_review(api)
    expected = {"accounts": [{"account_id": "joint/1", "unmeetable_rules": rules[1:]}], "waiting_reviews": 1}
    assert api.get_json("/users/ann/erasure-impact") == expected
