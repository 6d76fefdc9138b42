"""Turns comparison results into a decision. Pure, and shared by verification, comparison, search and accounts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from inkproof.answers import Decision, Queue, Reason
from inkproof.exceptions import InvalidInputError
from inkproof.inference.calibration import Calibration
from inkproof.inference.engine import ComparisonResult

BELOW_THRESHOLD = Reason(code="below_threshold", message="The signature is not enough like the reference samples.")
NEAR_THRESHOLD = Reason(code="near_threshold", message="The score is close to the threshold, so it needs review.")
WEAK_EVIDENCE = Reason(
    code="weak_evidence",
    message="With this image quality and number of samples, genuine signatures score this low too, so it needs review.",
)
COPY_OF_REFERENCE = Reason(
    code="copy_of_reference",
    message="This image is a copy of a current or former sample. No two genuine signatures are identical, so it "
    "proves only access to that image. Send a new signature.",
)
PARTIAL_SIGNATURE = Reason(
    code="partial_signature",
    message="Part of the signature is missing, and a partial signature is never accepted. Send an image of all of it.",
)
SEVERAL_ATTEMPTS = Reason(
    code="several_attempts",
    message="The document also holds a signature that resembles a signer's and is rejected, so it needs review.",
)
REVIEW_REQUESTED = Reason(code="review_requested", message="The request or the installation requires a review.")

type AttemptPenalty = Callable[[int], float]  # from the attempt count to the amount subtracted from the best score


@dataclass(frozen=True)
class Policy:
    """The threshold, and which decisions go to review."""

    operating_point: str
    threshold: float
    review_margin: float
    queue: Queue = "doubtful"

    def widen_queue(self, queue: Queue | None) -> Policy:
        """Return the policy with the wider of its queue and `queue`: a request cannot reduce reviews."""
        return replace(self, queue=max(self.queue, queue or self.queue, key=get_args(Queue).index))


@dataclass(frozen=True)
class DecisionContext:
    """The inputs of a decision other than the comparison."""

    penalty: float = 0  # subtracted from the score
    has_failed_attempts: bool = False  # another attempt on the same document is rejected
    is_former_sample: bool = False  # the probe is a replay of a deleted or pending sample
    replayed_verification_id: str | None = None  # the verification that accepted the same act of signing


@dataclass(frozen=True)
class DecisionResult:
    score: float  # after the penalty
    decision: Decision
    review: bool
    reasons: list[Reason]


@dataclass(frozen=True)
class BestMatch:
    """A document's best-scoring signature against one template, and the other attempts at that signature."""

    comparison: ComparisonResult
    context: DecisionContext
    passed: Sequence[ComparisonResult] = ()
    failed: Sequence[ComparisonResult] = ()


def select_policy(calibration: Calibration, default_point: str, requested_point: str | None = None) -> Policy:
    """Return the policy of `requested_point`, which must be at least as strict as `default_point`."""
    points = calibration.operating_points
    min_threshold = points[default_point].threshold if default_point in points else float("-inf")
    allowed_names = [name for name, point in points.items() if point.threshold >= min_threshold]
    name = requested_point or default_point
    if name not in allowed_names:
        raise InvalidInputError(
            "invalid_field",
            f"operating_point: Choose one of {', '.join(allowed_names)}. It may not be more lenient than the default.",
        )
    return Policy(name, points[name].threshold, calibration.review_margin)


def make_decision(comparison: ComparisonResult, policy: Policy, context: DecisionContext) -> DecisionResult:
    """Accept a score at or above the threshold, unless the probe is a replay or partial.

    Any reason other than `below_threshold` sends the result to review.
    """
    score = comparison.score - context.penalty
    is_copy = comparison.is_copy or context.is_former_sample
    meets_threshold = score >= policy.threshold
    is_accepted = meets_threshold and not (is_copy or comparison.is_partial or context.replayed_verification_id)

    conditions = [
        (COPY_OF_REFERENCE, is_copy),
        (BELOW_THRESHOLD, not meets_threshold),
        (NEAR_THRESHOLD, abs(score - policy.threshold) < policy.review_margin),
        (WEAK_EVIDENCE, policy.review_margin <= policy.threshold - score < comparison.rejection_margin),
        (PARTIAL_SIGNATURE, comparison.is_partial),
        (SEVERAL_ATTEMPTS, is_accepted and context.has_failed_attempts),
    ]
    reasons = [reason for reason, applies in conditions if applies]
    reasons += [Reason(code=defect.code, message=defect.message) for defect in comparison.defects]
    if context.replayed_verification_id:
        reasons.append(_create_replay_reason(context.replayed_verification_id))

    needs_review = any(reason is not BELOW_THRESHOLD for reason in reasons)
    is_review_requested = policy.queue == "all" or (policy.queue == "rejections" and not is_accepted)
    if is_review_requested and not needs_review:
        reasons.append(REVIEW_REQUESTED)
    return DecisionResult(score, "accept" if is_accepted else "reject", needs_review or is_review_requested, reasons)


def select_best_match(comparisons: Sequence[ComparisonResult], policy: Policy, penalty: AttemptPenalty) -> BestMatch:
    """Select the best of one document's `comparisons` with one template. Other writers' signatures add no penalty."""
    best = max(comparisons, key=lambda comparison: comparison.score)
    attempts = [other for other in comparisons if other is not best and is_signing_attempt(other, policy)]
    passed = [attempt for attempt in attempts if is_accepted_alone(attempt, policy)]
    failed = [attempt for attempt in attempts if not is_accepted_alone(attempt, policy)]
    return BestMatch(
        best, DecisionContext(penalty(1 + len(attempts)), has_failed_attempts=bool(failed)), passed, failed
    )


def is_signing_attempt(comparison: ComparisonResult, policy: Policy) -> bool:
    """Whether the probe resembles the references, or scores above the threshold less the review margin."""
    return comparison.is_attempt or comparison.score > policy.threshold - policy.review_margin


def is_accepted_alone(comparison: ComparisonResult, policy: Policy) -> bool:
    """Whether the probe would be accepted as the only signature of its document."""
    return make_decision(comparison, policy, DecisionContext()).decision == "accept"


def _create_replay_reason(verification_id: str) -> Reason:
    message = (
        f"The same signature was accepted before, in verification {verification_id}. Unless that was the same "
        "document, it has been copied from there."
    )
    return Reason(code="seen_before", message=message, verification_id=verification_id)
