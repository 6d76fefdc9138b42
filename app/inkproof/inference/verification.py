"""From a document and a template to a decision: the path that the service, the library and evaluation share."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypedDict

from inkproof.answers import Channels, Comparison, Decision, Edges, PictureWarning, Reason, Reliability
from inkproof.inference.decision import BestMatch, DecisionResult, Policy, make_decision, select_best_match
from inkproof.inference.documents import (
    Document,
    collect_warnings,
    compare_signatures,
    extract_signatures,
    number_documents,
    to_edges,
)
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.enrollment import select_document_samples
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.scoring import FittedTemplate


class ResultFields(TypedDict):
    """The fields of `answers.ScoredSignature` that the engine determines."""

    score: float
    threshold: float
    operating_point: str
    decision: Decision
    review: bool
    reasons: list[Reason]
    warnings: list[PictureWarning]
    page: int
    region: Edges
    rotation: int
    channels: Channels | None
    reliability: Reliability
    model: str


def match_document(
    engine: Engine,
    document: Document,
    signatures: Sequence[ExtractedSignature],
    template: FittedTemplate,
    policy: Policy,
) -> BestMatch:
    """Compare the `signatures` that were extracted from `document` with `template`, and select the one to decide."""
    comparisons = compare_signatures(engine, document, signatures, [template])
    return select_best_match([row[0] for row in comparisons.values()], policy, engine.compute_attempt_penalty)


def compare_stored_probe(engine: Engine, template: FittedTemplate, jpeg: bytes) -> ComparisonResult:
    """Compare the stored image of an earlier probe with `template`."""
    comparisons = [engine.compare_signature(template, signature) for signature in engine.extract_from_jpeg(jpeg)]
    return max(comparisons, key=lambda comparison: comparison.score)


def build_result_fields(
    result: DecisionResult,
    policy: Policy,
    document: Document,
    comparison: ComparisonResult,
    reliability: Reliability,
    model_id: str,
) -> ResultFields:
    probe = comparison.probe
    return ResultFields(
        score=result.score,
        threshold=policy.threshold,
        operating_point=policy.operating_point,
        decision=result.decision,
        review=result.review,
        reasons=result.reasons,
        warnings=collect_warnings(document, probe),
        page=probe.location.page,
        region=to_edges(probe.location.region),
        rotation=comparison.orientation.clockwise_degrees,
        channels=comparison.channels,
        reliability=reliability,
        model=model_id,
    )


def compare_documents(
    engine: Engine,
    references: Sequence[Document],
    probe: Document,
    policy: Policy,
    explain: bool = False,
    external_reference: str | None = None,
    create_id: Callable[[datetime], str] = lambda _: uuid.uuid4().hex,
) -> Comparison:
    """Verify `probe` against a temporary template of `references`. `create_id` makes the id from the result's time."""
    *references, probe = number_documents([*references, probe])
    name = f"{probe.name} (the image)" if probe.has_duplicate_name else probe.name
    probe = replace(probe, name=name, position=None, has_duplicate_name=False)
    signatures = extract_signatures(engine, probe, include_low_confidence=True)
    selection = select_document_samples(engine, references)
    template = engine.fit_template(selection.accepted_features, selection.matcher)

    match = match_document(engine, probe, signatures, template, policy)
    result = make_decision(match.comparison, policy, match.context)
    reliability = engine.assess_stability(template).reliability
    fields = build_result_fields(result, policy, probe, match.comparison, reliability, engine.model_id)
    fields["warnings"] += selection.warnings
    sample_ids = [str(index) for index in range(len(selection.accepted))]
    created_at = datetime.now(UTC)
    return Comparison(
        **fields,
        id=create_id(created_at),
        created_at=created_at,
        reference=external_reference,
        references=[candidate.to_uploaded_signature() for candidate in selection.accepted],
        evidence=engine.explain_comparison(template, match.comparison, sample_ids) if explain else None,
    )
