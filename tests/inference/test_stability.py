from dataclasses import replace

import numpy as np
import pytest

from inkproof.inference.stability import (
    SEGMENTATIONS,
    compute_global_map,
    compute_local_maps,
    compute_optical_flows,
    compute_stability_metrics,
    select_stable_area,
)
from inkproof.synthetic.pens import render_with_random_pen
from inkproof.synthetic.writers import Writer
from tests.support.model import extract_signature, get_engine, get_features, get_references


def assess_samples(samples):
    return get_engine().assess_stability(get_engine().fit_template(samples))


def render_blob(x, y):
    rows, columns = np.indices((36, 88), np.float32)
    return np.exp(-((columns - 44 - x) ** 2 + (rows - 18 - y) ** 2) / 32)


@pytest.mark.parametrize("shift", [(1, 0), (0, -1), (-1.5, 0.5), (0, 0)])
def test_optical_flow_recovers_shift_and_is_antisymmetric(shift):
    images = np.stack([render_blob(0, 0), render_blob(*shift)])
    flow, reverse_flow = compute_optical_flows(images, images[::-1]).swapaxes(0, 1)
    assert flow[:, render_blob(0, 0) > 0.5].mean(1) == pytest.approx(shift, abs=0.2)
    assert np.array_equal(reverse_flow, -flow)


def test_stability_metrics_known_values():
    # 0.5 * 1 + 2 * 0.25 * 2, and (0.25 + 2 * 0.0625) / 1 ** 2.
    assert compute_stability_metrics(np.array([[0.5, 0.25], [0.25, 0]])).model_dump() == {
        "entropy": 1.5,
        "energy": 0.375,
    }
    assert compute_stability_metrics(np.ones((2, 4))).model_dump() == {"entropy": 0, "energy": 1 / 8}
    assert compute_stability_metrics(np.zeros((2, 4))).model_dump() == {"entropy": 0, "energy": 0}


def test_select_stable_area_keeps_top_fraction():
    ramp = np.append(np.zeros(500), np.linspace(0.01, 1, 100))
    assert [np.count_nonzero(select_stable_area(ramp, name)) for name in SEGMENTATIONS[1:]] == [5, 10, 20, 30, 40, 50]
    assert list(select_stable_area(np.array([0, 0.2, 0.21, 0.8, 0.9]), "otsu")) == [0, 0, 0, 0.8, 0.9]


def test_global_map_is_independent_of_sample_count():
    local = np.linspace(0, 1, 40).reshape(4, 10)
    for count in (3, 30):
        assert compute_global_map(np.stack([local] * count), "t50") == pytest.approx(select_stable_area(local, "t50"))


def test_identical_samples_have_stability_one():
    assert set(np.unique(compute_local_maps([get_features()] * 3))) == {0, 1}


def test_variable_writer_has_higher_predicted_eer():
    def assess_writer(variation):
        rng = np.random.default_rng(2)
        writer = replace(Writer.generate(rng), variation=variation)
        return assess_samples(
            [extract_signature(render_with_random_pen(writer.generate_genuine(rng), rng)).features for _ in range(5)]
        )

    stable, variable = assess_writer(0.6), assess_writer(3)
    assert (stable.reliability, variable.reliability) == ("high", "low")
    assert stable.predicted_eer_interval[0] <= stable.predicted_eer < variable.predicted_eer
    assert "more_samples" in [advice.code for advice in variable.advice]


def test_outlier_sample_gets_advice():
    advice = assess_samples(
        [*get_references(count=2), get_features(0, forged=True), get_features(2), get_features(3)]
    ).advice
    assert [item.sample for item in advice if item.code == "odd_sample"] == [2]
    assert "odd_sample" not in [item.code for item in assess_samples(get_references()).advice]


def test_single_stroke_is_simple_with_higher_predicted_eer():
    rng = np.random.default_rng(0)
    writer = replace(Writer.generate(rng, [np.array([[0, 0], [2, 3], [3, 0], [9, 2.0]])]), variation=0.9)
    simple = assess_samples([extract_signature(render_with_random_pen(writer.generate_genuine(rng), rng)).features])
    assert "simple_signature" in [advice.code for advice in simple.advice] and simple.reliability == "unknown"
    assert simple.predicted_eer > assess_samples(get_references(count=1)).predicted_eer


def test_two_samples_have_no_metrics_and_get_advice():
    stability = assess_samples(get_references(count=2))
    assert {(item.entropy, item.energy) for item in stability.scalars.values()} == {(None, None)}
    assert stability.advice[0].code == "too_few_samples" and 0 < stability.predicted_eer < 1
