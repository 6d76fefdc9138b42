"""Predicts a user's equal error rate at enrollment, and advises how to reduce it."""

import numpy as np
from pydantic import BaseModel

from inkproof.answers import Reliability
from inkproof.arrays import Floats
from inkproof.inference.calibration import EerPredictor
from inkproof.inference.scoring import COMPARISON_FEATURES, MAX_REFERENCES, FittedTemplate
from inkproof.inference.stability import (
    DEFAULT_SEGMENTATION,
    MIN_STABILITY_SAMPLES,
    Segmentation,
    StabilityMetrics,
    compute_metrics_by_segmentation,
)

RECOMMENDED_SAMPLE_COUNT = 5
_OUTLIER_MARGIN = 0.17  # in log distance, above the median sample
_DISTANCE_INDEX = COMPARISON_FEATURES.index("distance")
_PREDICTIVE_INDICES = [COMPARISON_FEATURES.index(name) for name in ("distance", "bending", "systematic_residual")]


class EnrollmentAdvice(BaseModel):
    code: str
    message: str
    sample: int | None = None  # an index into the template's samples


class StabilityAssessment(BaseModel):
    """Stored as JSON with each template, so the field names are persisted."""

    scalars: dict[Segmentation, StabilityMetrics]
    predicted_eer: float
    predicted_eer_interval: tuple[float, float]
    reliability: Reliability
    advice: list[EnrollmentAdvice]


def compute_predictor_inputs(template: FittedTemplate, metrics: StabilityMetrics) -> Floats:
    """Return the inputs of `EerPredictor`. Each group has a presence flag, so one model covers all sample counts."""
    count, log_length = len(template.samples), _get_min_log_length(template)
    # The only sample of a style has no intra-user features.
    rows = template.intra_user_features[template.intra_user_features[:, _DISTANCE_INDEX] != 0]
    has_rows = len(rows) > 0
    consistency = [*rows[:, _PREDICTIVE_INDICES].mean(0), rows[:, _DISTANCE_INDEX].std()] if has_rows else [0, 0, 0, 0]
    stability = [np.log1p(metrics.entropy or 0), np.log(metrics.energy or 1), count >= MIN_STABILITY_SAMPLES]
    return np.array([*consistency, has_rows, *stability, log_length, 1 / min(count, MAX_REFERENCES)])


def assess_stability(template: FittedTemplate, predictor: EerPredictor) -> StabilityAssessment:
    metrics = compute_metrics_by_segmentation(template.samples)
    root_eer = float(predictor.root_eer(compute_predictor_inputs(template, metrics[DEFAULT_SEGMENTATION])))
    residuals = predictor.single_sample_residuals if len(template.samples) == 1 else predictor.residuals
    low, high = (_to_error_rate(root_eer + residual) for residual in residuals)
    has_enough_samples = len(template.samples) >= MIN_STABILITY_SAMPLES
    reliability: Reliability = "medium"
    if len(template.samples) == 1:  # the prediction is too weak for a grade
        reliability = "unknown"
    elif root_eer > predictor.low_above:
        reliability = "low"
    elif root_eer < predictor.high_below and has_enough_samples and not _is_simple(template, predictor):
        reliability = "high"
    return StabilityAssessment(
        scalars=metrics,
        predicted_eer=_to_error_rate(root_eer),
        predicted_eer_interval=(low, high),
        reliability=reliability,
        advice=_build_advice(template, reliability, predictor),
    )


def _to_error_rate(root_eer: float) -> float:
    # Softplus instead of clipping at 0 preserves the ranking of the most stable writers.
    return float(min((np.logaddexp(0, 30 * root_eer) / 30) ** 2, 0.5))


def _get_min_log_length(template: FittedTemplate) -> float:
    """Return the log stroke length of the simplest style, which a forger would choose."""
    return float(min(style.proportions[0] for style in template.styles.values()))


def _is_simple(template: FittedTemplate, predictor: EerPredictor) -> bool:
    return _get_min_log_length(template) < predictor.simple_below


def _build_advice(
    template: FittedTemplate, reliability: Reliability, predictor: EerPredictor
) -> list[EnrollmentAdvice]:
    count, advice = len(template.samples), []
    if count < MIN_STABILITY_SAMPLES:
        message = (
            f"Stability needs {MIN_STABILITY_SAMPLES} samples, so entropy and energy are empty. "
            f"Enroll {RECOMMENDED_SAMPLE_COUNT}."
        )
        advice.append(EnrollmentAdvice(code="too_few_samples", message=message))
    elif count < RECOMMENDED_SAMPLE_COUNT:
        message = (
            f"Fewer than {RECOMMENDED_SAMPLE_COUNT} samples give more errors. Add {RECOMMENDED_SAMPLE_COUNT - count}."
        )
        advice.append(EnrollmentAdvice(code="too_few_samples", message=message))
    elif count < MAX_REFERENCES and reliability != "high":
        message = f"More samples would help, up to {MAX_REFERENCES}. Collect more, preferably on another day."
        advice.append(EnrollmentAdvice(code="more_samples", message=message))
    distances = template.intra_user_features[:, _DISTANCE_INDEX]
    is_compared = distances != 0
    excess = distances - np.median(distances[is_compared]) if is_compared.any() else distances
    if excess.max() > _OUTLIER_MARGIN:
        message = "This sample is unlike the others. If it is a faulty signature or a poor scan, replace it."
        advice.append(EnrollmentAdvice(code="odd_sample", message=message, sample=int(excess.argmax())))
    if _is_simple(template, predictor):
        message = "The signature is simple, and so easy to imitate. Ask for the full name, or check identity twice."
        advice.append(EnrollmentAdvice(code="simple_signature", message=message))
    return advice
