from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.answers import SigningRule
from inkproof.db.repositories.accounts import RuleRecord, SignerRow
from inkproof.db.repositories.verifications import Mandate
from inkproof.exceptions import InvalidInputError
from inkproof.inference.decision import make_decision, select_best_match
from inkproof.services.accounts.rules import attribute_signatures, build_mandate, get_rule_violations, validate_rules
from tests.support.comparisons import (
    POLICY,
    any_comparison,
    compute_penalty,
    create_comparison,
    create_impostor_comparison,
)

SIGNERS = ["a", "b", "c"]
SIGNER_ROWS = [SignerRow(f"user {signer}", signer) for signer in SIGNERS]
seeded = settings(derandomize=True, deadline=None, max_examples=60)
documents = st.lists(st.fixed_dictionaries(dict.fromkeys(SIGNERS, any_comparison)), min_size=1, max_size=4)


def create_rule(signatures=1, required=(), up_to=None):
    return RuleRecord(up_to=up_to, signatures=signatures, required=required, operating_point=None, review=False)


def create_mandate(*arguments):
    return Mandate(signers=SIGNER_ROWS, rule=create_rule(*arguments))


def create_row(**scores):
    return {
        signer: create_comparison(scores[signer]) if signer in scores else create_impostor_comparison()
        for signer in SIGNERS
    }


def decide_signers(document, signature_count, pages=None):
    mandate, pages = create_mandate(signature_count), pages or [1] * len(document)
    attributions = attribute_signatures(document, pages, mandate, POLICY, compute_penalty)
    matches = [
        (attribution.signer, attribution.match) for attribution in attributions if attribution.role == "attributed"
    ]
    assert len(dict(matches)) == len(matches)
    return {signer: make_decision(match.comparison, POLICY, match.context) for signer, match in matches}


def list_violations(mandate, signers):
    return [reason.code for reason in get_rule_violations(mandate, signers)]


@pytest.mark.parametrize(
    "amount, index", [("0", 0), ("1000", 0), ("1000.00000001", 1), ("9007199254740992", 1), ("9007199254740993", None)]
)
def test_first_rule_that_covers_exact_amount_applies(amount, index):
    rules = [create_rule(up_to="1000.00"), create_rule(2, up_to="9007199254740992")]
    mandate = build_mandate(SimpleNamespace(signers=SIGNER_ROWS, rules=rules), Decimal(amount))
    assert mandate.rule == (None if index is None else rules[index])


@pytest.mark.parametrize(
    "rules",
    [
        [{"signatures": 4}],
        [{"required": ["z"]}],
        [{"required": ["a", "b"]}],
        [{"required": ["a", "a"], "signatures": 2}],
        [{}, {"signatures": 2}],
        [{"up_to": "10"}, {"up_to": "10.0", "signatures": 2}],
    ],
)
def test_unmeetable_or_unreachable_rule_is_refused(rules):
    with pytest.raises(InvalidInputError, match=f"Rule {len(rules)} "):
        validate_rules(SIGNERS, [SigningRule(**{"signatures": 1} | fields) for fields in rules])


def test_rule_needs_count_and_required_signers_of_account():
    mandate = create_mandate(2, [0])
    assert list_violations(mandate, {"a", "c"}) == []
    assert list_violations(mandate, {"b", "c"}) == ["required_signer_missing"]
    assert list_violations(mandate, {"a"}) == list_violations(mandate, {"a", "z"}) == ["too_few_signatures"]
    assert list_violations(Mandate(signers=SIGNER_ROWS, rule=None), SIGNERS) == ["no_rule"]


def test_two_genuine_signers_get_no_penalty_and_impostor_no_signer():
    results = decide_signers([create_row(b=4), create_row(), create_row(a=5)], 2)
    assert {signer: (result.score, result.review) for signer, result in results.items()} == {
        "a": (5, False),
        "b": (4, False),
    }


def test_one_writer_signing_twice_counts_once():
    assert list(decide_signers([create_row(a=9, b=6), create_row(a=8, b=7)], 2)) == ["a"]


@pytest.mark.parametrize("pages", [[1, 1, 1], [1, 2, 3]])
def test_failed_attempts_on_any_page_add_penalty_and_review(pages):
    result = decide_signers([create_row(a=5), create_row(b=-2), create_row(c=-1)], 1, pages)["a"]
    assert (result.score, [reason.code for reason in result.reasons]) == (5 - compute_penalty(3), ["several_attempts"])


@seeded
@given(documents, st.integers(1, 3))
def test_account_score_never_exceeds_single_user_score(document, signature_count):
    for signer, result in decide_signers(document, signature_count).items():
        assert result.score <= max(row[signer].score for row in document)
        if len(document) == 1 or signature_count == 1:
            match = select_best_match([row[signer] for row in document], POLICY, compute_penalty)
            assert result.score <= make_decision(match.comparison, POLICY, match.context).score


@seeded
@given(st.sets(st.sampled_from(SIGNERS)), st.integers(1, 3), st.sampled_from(SIGNERS))
def test_removing_signer_never_removes_violation(signers, signature_count, removed_signer):
    mandate = create_mandate(signature_count, [0])
    assert set(list_violations(mandate, signers - {removed_signer})) >= set(list_violations(mandate, signers))
