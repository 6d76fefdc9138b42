"""Comparison results with chosen scores, for the logic that needs no model."""

import math

from hypothesis import strategies as st

from inkproof.imaging.quality import QualityIssue
from inkproof.inference.decision import Policy
from inkproof.inference.engine import ComparisonResult

POLICY = Policy("balanced", threshold=1.0, review_margin=0.5)
MIRRORED = QualityIssue("mirrored", "The image is mirrored.")


def create_comparison(score, is_attempt=True, is_copy=False, defects=(), is_partial=False):
    return ComparisonResult(score, None, is_copy, is_attempt, list(defects), is_partial)


def create_impostor_comparison():
    return create_comparison(-20, is_attempt=False)


def compute_penalty(attempts):
    return math.log(max(attempts, 1))


def get_codes(reasons):
    return [reason.code for reason in reasons]


scores = st.floats(-4, 6) | st.just(POLICY.threshold)
rare_booleans = st.sampled_from([False, False, False, True])
any_comparison = st.builds(
    create_comparison, scores, st.booleans(), rare_booleans, st.lists(st.just(MIRRORED), max_size=1), rare_booleans
)
