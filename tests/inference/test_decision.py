from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.inference.decision import DecisionContext, make_decision, select_best_match
from tests.support.comparisons import (
    MIRRORED,
    POLICY,
    any_comparison,
    compute_penalty,
    create_comparison,
    create_impostor_comparison,
    get_codes,
)

seeded = settings(derandomize=True, deadline=None, max_examples=60)
any_context = st.builds(
    DecisionContext, st.floats(0, 2), st.booleans(), st.booleans(), st.sampled_from([None, "earlier"])
)


def decide_document(*comparisons):
    match = select_best_match(comparisons, POLICY, compute_penalty)
    return match, make_decision(match.comparison, POLICY, match.context)


@pytest.mark.parametrize(
    "comparison, context, decision, review, reasons",
    [
        (create_comparison(5), {}, "accept", False, []),
        (create_comparison(1), {}, "accept", True, ["near_threshold"]),
        (create_comparison(0.9), {}, "reject", True, ["below_threshold", "near_threshold"]),
        (create_comparison(-3), {}, "reject", False, ["below_threshold"]),
        (replace(create_comparison(-1), rejection_margin=3), {}, "reject", True, ["below_threshold", "weak_evidence"]),
        (replace(create_comparison(-2), rejection_margin=3), {}, "reject", False, ["below_threshold"]),
        (replace(create_comparison(2), rejection_margin=3), {}, "accept", False, []),
        (create_comparison(float("nan")), {}, "reject", False, ["below_threshold"]),
        (create_comparison(5, is_copy=True), {}, "reject", True, ["copy_of_reference"]),
        (create_comparison(5), {"is_former_sample": True}, "reject", True, ["copy_of_reference"]),
        (create_comparison(5), {"replayed_verification_id": "earlier"}, "reject", True, ["seen_before"]),
        (create_comparison(5, is_partial=True), {}, "reject", True, ["partial_signature"]),
        (create_comparison(5, defects=[MIRRORED]), {}, "accept", True, ["mirrored"]),
        (create_comparison(-3, defects=[MIRRORED]), {}, "reject", True, ["below_threshold", "mirrored"]),
    ],
)
def test_make_decision_outcomes(comparison, context, decision, review, reasons):
    result = make_decision(comparison, POLICY, DecisionContext(**context))
    assert (result.decision, result.review, get_codes(result.reasons)) == (decision, review, reasons)


@seeded
@given(any_comparison, any_context)
def test_queue_changes_review_but_not_decision(comparison, context):
    default, rejections, everything = (
        make_decision(comparison, POLICY.widen_queue(queue), context) for queue in (None, "rejections", "all")
    )
    assert default.decision == rejections.decision == everything.decision
    assert rejections.review == (default.review or default.decision == "reject")
    assert everything.review and set(get_codes(everything.reasons)) - {"below_threshold"}


def test_request_cannot_narrow_queue():
    assert replace(POLICY, queue="all").widen_queue("doubtful").queue == "all"


def test_impostor_signatures_add_no_penalty():
    match, result = decide_document(create_impostor_comparison(), create_comparison(4), create_impostor_comparison())
    assert (result.score, result.decision, result.review, match.failed) == (4, "accept", False, [])


def test_best_of_fifty_attempts_is_rejected_or_reviewed():
    for best_score, decision in [(4, "reject"), (9, "accept")]:
        match, result = decide_document(*[create_comparison(-2)] * 49, create_comparison(best_score))
        assert (result.decision, len(match.failed)) == (decision, 49)
    assert result.review and get_codes(result.reasons) == ["several_attempts"]


@seeded
@given(st.lists(any_comparison, min_size=1, max_size=5))
def test_document_is_accepted_only_if_best_signature_is(comparisons):
    match, result = decide_document(*comparisons)
    _, alone = decide_document(match.comparison)
    assert result.score <= alone.score == max(comparison.score for comparison in comparisons)
    if result.decision == "accept":
        assert alone.decision == "accept"
        assert result.review or not match.failed
