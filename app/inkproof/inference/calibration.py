"""The schema of `calibration.json`: parameters fitted on writers outside the networks' training data.

Field names are the keys of that file.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from inkproof.answers import ChannelRates, DetPoint, OperatingPoint
from inkproof.arrays import Floats
from inkproof.inference.bundle import CALIBRATION_FILE


class LinearModel(BaseModel):
    weights: list[float]
    bias: float

    def __call__(self, inputs: Floats) -> Floats:
        """Evaluate the model on `inputs` of shape (D,) or (N, D)."""
        values: Floats = inputs @ self.weights + self.bias
        return values


class Scorer(BaseModel):
    """A linear model whose weights depend linearly on its last inputs, the conditions."""

    plain: LinearModel
    conditional: list[LinearModel]  # for each condition, the term that is added when it is 1

    def __call__(self, inputs: Floats) -> Floats:
        """Score `inputs` of shape (D,) or (N, D)."""
        features, conditions = np.split(inputs, [-len(self.conditional)], axis=-1)
        scores = self.plain(features)
        for index, term in enumerate(self.conditional):
            scores = scores + conditions[..., index] * term(features)
        return scores


class EerPredictor(BaseModel):
    """Predicts the square root of a user's equal error rate."""

    root_eer: LinearModel
    residuals: tuple[float, float]  # the 10th and 90th percentiles
    single_sample_residuals: tuple[float, float]
    high_below: float  # the prediction below which reliability is high
    low_above: float  # the prediction above which reliability is low
    simple_below: float  # the log stroke length below which a signature is simple


class Calibration(BaseModel):
    writers: int
    sets: int
    references: int  # the reference count at which the operating points' rates were measured
    scorers: dict[int, Scorer]  # by reference count
    operating_points: dict[str, OperatingPoint]
    frr_by_references: dict[int, dict[str, float]]  # by reference count, then by operating point
    review_margin: float
    # By reference count: from the scorer's conditions to the distance below the balanced threshold within which
    # all but 3% of genuine scores lie.
    rejection_margins: dict[int, LinearModel]
    channels: list[ChannelRates]
    attempt_cost: float  # the score penalty is attempt_cost * ln(attempt count)
    det: list[DetPoint]
    forecast: EerPredictor
    resembling_distance: float  # few random forgeries have a smaller distance to the nearest reference
    same_hand_distance: float  # almost no random forgery has a smaller relative distance
    stranger_distance: float  # almost no genuine signature has a larger relative distance

    @staticmethod
    def read(directory: Path) -> Calibration:
        return Calibration.model_validate_json((directory / CALIBRATION_FILE).read_bytes())

    def write(self, directory: Path) -> None:
        (directory / CALIBRATION_FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8", newline="\n")

    def compute_score(self, inputs: Floats, reference_count: int) -> float:
        """Return the natural log of the likelihood ratio of genuine to skilled forgery."""
        return _interpolate_models(self.scorers, inputs, reference_count)

    def compute_rejection_margin(self, conditions: Sequence[float], reference_count: int) -> float:
        return _interpolate_models(self.rejection_margins, np.array(conditions), reference_count)


def _interpolate_models(models: Mapping[int, Callable[[Floats], Floats]], inputs: Floats, count: int) -> float:
    if count in models:
        return float(models[count](inputs))
    counts = sorted(models)
    return float(np.interp(count, counts, [models[fitted_count](inputs) for fitted_count in counts]))
