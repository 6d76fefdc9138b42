"""Reports the stability of a user's samples."""

from collections.abc import Sequence

from inkproof.answers import Advice, Stability
from inkproof.inference import reliability
from inkproof.inference.stability import DEFAULT_SEGMENTATION, MIN_STABILITY_SAMPLES, Segmentation
from inkproof.services.audit import record_image_view
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, UnknownSampleError


def get_stability(service: ServiceContainer, user_id: str, segmentation: Segmentation) -> Stability:
    enrolled = templates.load_enrolled_user(service, user_id)
    return describe_stability(
        enrolled.user.user_id, enrolled.user.model, enrolled.stability, enrolled.sample_ids, segmentation
    )


def describe_stability(
    user_id: str,
    model: str,
    stored_assessment: bytes,
    sample_ids: Sequence[str],
    segmentation: Segmentation = DEFAULT_SEGMENTATION,
) -> Stability:
    result = reliability.StabilityAssessment.model_validate_json(stored_assessment)
    return Stability(
        user_id=user_id,
        segmentation=segmentation,
        entropy=result.scalars[segmentation].entropy,
        energy=result.scalars[segmentation].energy,
        predicted_eer=result.predicted_eer,
        predicted_eer_interval=result.predicted_eer_interval,
        reliability=result.reliability,
        advice=[
            Advice(
                code=advice.code,
                message=advice.message,
                sample_id=None if advice.sample is None else sample_ids[advice.sample],
            )
            for advice in result.advice
        ],
        model=model,
    )


def draw_stability_map(
    service: ServiceContainer, actor: str, user_id: str, segmentation: Segmentation, sample_id: str | None
) -> bytes:
    """Return the global stability map, or the local map of `sample_id`, as a PNG."""
    enrolled = templates.load_enrolled_user(service, user_id)
    if sample_id is not None and sample_id not in enrolled.sample_ids:
        raise UnknownSampleError(user_id, sample_id)
    if len(enrolled.sample_ids) < MIN_STABILITY_SAMPLES:
        raise ConflictError("too_few_samples", f"A stability map needs three samples of user {user_id!r}. Add more.")
    index = None if sample_id is None else enrolled.sample_ids.index(sample_id)
    record_image_view(service, actor, user_id, "stability_map")
    return service.run_in_pool(service.engine.render_stability_map, enrolled.template.samples, segmentation, index)
