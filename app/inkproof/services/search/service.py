"""One-to-many search: the index selects candidates, raw scores rank them, and the best get a full comparison."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from inkproof.answers import PictureWarning, Search, SearchMatch
from inkproof.db.repositories import audit
from inkproof.imaging.geometry import ROTATIONS
from inkproof.inference.decision import Policy, make_decision, select_best_match
from inkproof.inference.documents import (
    MAX_MULTI_USER_SIGNATURES,
    Document,
    collect_warnings,
    extract_signatures,
    to_edges,
)
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.extraction import ExtractedSignature
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.search.duplicates import complete_index, find_candidate_ids, iter_candidates

CANDIDATE_COUNT = 12  # per signature, unless the request's `limit` is greater
_ROTATED_CANDIDATE_COUNT = 2  # per signature and other rotation
_MIN_FULL_COMPARISONS = 2  # defect analysis of a poor match is slow, so only the best get it


@dataclass
class _Candidate:
    match: SearchMatch
    enrolled: EnrolledUser | None  # retained only while it may get a full comparison, to bound the memory


def search_by_signature(
    service: ServiceContainer, actor: str, document: Document, policy: Policy, reference: str | None, limit: int
) -> Search:
    engine = service.engine
    signatures = service.run_in_pool(extract_signatures, engine, document, False, MAX_MULTI_USER_SIGNATURES)
    warnings = [warning for signature in signatures for warning in collect_warnings(document, signature)]
    if unindexed_count := complete_index(service):
        message = f"Users not searched, because another model enrolled them: {unindexed_count}. Run `inkproof reindex`."
        warnings.append(PictureWarning(code="index_incomplete", message=message))

    ranking = _rank_candidates(service, [], signatures, policy, max(CANDIDATE_COUNT, limit), limit)
    if not any(candidate.match.score >= policy.threshold for candidate in ranking):
        rotated = service.run_in_pool(_rotate_signatures, engine, signatures)
        ranking = _rank_candidates(service, ranking, rotated, policy, _ROTATED_CANDIDATE_COUNT, limit)
    matches = [
        service.run_in_pool(_compare_in_full, engine, candidate.enrolled, signatures, policy)
        if candidate.enrolled
        else candidate.match
        for candidate in ranking
    ]
    matches = sorted(matches, key=lambda match: -match.score)[:limit]

    fields = {"threshold": policy.threshold, "model": engine.model_id, "reference": reference}
    best_fields = matches[0].model_dump(include={"score", "decision"}) if matches else {}
    details = {"matches": [match.user_id for match in matches]}
    with service.database.begin_write(flush=service.settings.flush_verifications) as connection:
        event = audit.record_event(
            connection, service.keyring, actor, "search", None, details=details, **fields, **best_fields
        )
    return Search.model_validate(fields | {"id": event.id, "matches": matches, "warnings": warnings})


def _rotate_signatures(engine: Engine, signatures: Sequence[ExtractedSignature]) -> list[ExtractedSignature]:
    """The index and the raw score do not correct the orientation."""
    return [engine.apply_orientation(signature, rotation) for signature in signatures for rotation in ROTATIONS[1:]]


def _rank_candidates(
    service: ServiceContainer,
    ranking: list[_Candidate],
    signatures: Sequence[ExtractedSignature],
    policy: Policy,
    candidate_count: int,
    limit: int,
) -> list[_Candidate]:
    """Merge the nearest users of each signature into `ranking`, which has each user once, by descending raw score."""
    signatures_by_user: defaultdict[str, list[ExtractedSignature]] = defaultdict(list)
    for signature in signatures:
        for internal_id in find_candidate_ids(service, [signature.features], candidate_count):
            signatures_by_user[internal_id].append(signature)
    for enrolled in iter_candidates(service, list(signatures_by_user)):
        match = service.run_in_pool(_score_raw, service.engine, enrolled, signatures_by_user[enrolled.user.id], policy)
        best_by_user: dict[str, _Candidate] = {}
        for candidate in sorted([*ranking, _Candidate(match, enrolled)], key=lambda candidate: -candidate.match.score):
            best_by_user.setdefault(candidate.match.user_id, candidate)
        ranking = list(best_by_user.values())[: max(_MIN_FULL_COMPARISONS, limit)]
        for candidate in ranking[_MIN_FULL_COMPARISONS:]:
            if candidate.match.score <= policy.threshold - policy.review_margin:
                candidate.enrolled = None
    return ranking


def _score_raw(
    engine: Engine, enrolled: EnrolledUser, signatures: Sequence[ExtractedSignature], policy: Policy
) -> SearchMatch:
    scores = {signature: engine.score_features(enrolled.template, signature.features) for signature in signatures}
    best = max(scores, key=scores.__getitem__)
    comparison = ComparisonResult(scores[best], best, is_copy=False, is_attempt=False, defects=[], is_partial=False)
    return _build_match(engine, enrolled, [comparison], policy)


def _compare_in_full(
    engine: Engine, enrolled: EnrolledUser, signatures: Sequence[ExtractedSignature], policy: Policy
) -> SearchMatch:
    """Score the document as a verification of that user would."""
    comparisons = [engine.compare_signature(enrolled.template, signature) for signature in signatures]
    return _build_match(engine, enrolled, comparisons, policy)


def _build_match(
    engine: Engine, enrolled: EnrolledUser, comparisons: Sequence[ComparisonResult], policy: Policy
) -> SearchMatch:
    match = select_best_match(comparisons, policy, engine.compute_attempt_penalty)
    result, location = make_decision(match.comparison, policy, match.context), match.comparison.probe.location
    return SearchMatch(
        user_id=enrolled.user.user_id,
        score=result.score,
        decision=result.decision,
        reasons=result.reasons,
        page=location.page,
        region=to_edges(location.region),
    )
