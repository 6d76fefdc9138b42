import cv2
import numpy as np
import pytest

from inkproof.inference.features import Features
from inkproof.inference.keypoints import COST_FLOOR, FRAME, Keypoints
from inkproof.inference.matching import match_features, match_keypoints
from inkproof.inference.scoring import COMPARISON_FEATURES, compute_comparison_features
from inkproof.inference.visualization import compute_heat_map
from tests.support.model import extract_signature, get_features, get_template, render_image


def test_self_match_has_minimum_distance():
    match = match_features(get_features(), get_features())
    assert match.distance == pytest.approx(COST_FLOOR**0.5, abs=1e-3)
    assert list(match.probe.match_indices) == list(range(len(match.probe.match_indices)))


def test_smooth_deformation_costs_less_than_random_one():
    keypoints = get_features().keypoints
    bend = 0.06 * np.sin(2 * keypoints.coordinates[:, ::-1])

    def match_displaced(displacements):
        return match_keypoints(
            keypoints, Keypoints(keypoints.coordinates + displacements, keypoints.descriptors, keypoints.weights)
        )

    assert np.abs(match_displaced(bend).displacements - bend).mean() < 0.005
    smooth, shuffled = (
        match_displaced(displacements).distance - COST_FLOOR**0.5
        for displacements in (bend, np.random.default_rng(0).permutation(bend))
    )
    assert smooth < 0.1 * shuffled


def test_unmatched_fraction_separates_self_genuine_and_impostor():
    def compute_unmatched(reference):
        values = compute_comparison_features(get_features(), [reference], [match_features(get_features(), reference)])
        return np.exp(values[COMPARISON_FEATURES.index("unmatched")]) - 0.05

    assert compute_unmatched(get_features()) == pytest.approx(0, abs=1e-3)
    assert compute_unmatched(get_features(0, writer=1)) > 0.5 > compute_unmatched(get_features(1)) > 0


def test_partial_signature_has_higher_forward_cost():
    complete = get_features()
    is_kept = complete.keypoints.coordinates[:, 0] < FRAME[0] / 2
    partial = Features(
        {name: array[is_kept] if len(array) == len(is_kept) else array for name, array in complete.arrays.items()}
    )

    def compute_forward_cost(probe):
        return compute_comparison_features(probe, [complete], [match_features(probe, complete)])[
            COMPARISON_FEATURES.index("forward")
        ]

    assert compute_forward_cost(partial) > compute_forward_cost(complete) + 1


@pytest.mark.parametrize("third", range(3))
def test_heat_map_peaks_at_altered_third(third):
    pixels = render_image(5).copy()
    width = pixels.shape[1]
    window = np.s_[:, int((0.1 + 0.28 * third) * width) : int((0.34 + 0.28 * third) * width)]
    pixels[window] = cv2.flip(pixels[window], 1)
    probe, template = extract_signature(pixels).features, get_template()
    heat = (
        compute_heat_map(template, probe, [match_features(probe, sample) for sample in template.samples]) * probe.canvas
    )
    assert np.argmax([section.sum() for section in np.array_split(heat, 3, axis=1)]) == third
