import numpy as np
import pytest

from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL
from inkproof.inference.defects import UNIFORM_LINE, DefectAnalyzer
from inkproof.inference.features import sample_darkness
from inkproof.inference.matching import match_features
from inkproof.inference.scoring import CONDITIONS, compute_pressure_mismatch
from inkproof.synthetic.pens import PENS, render_trajectory, simulate_scan
from inkproof.synthetic.specimens import DEMO_WRITERS, generate_writer
from tests.support.model import extract_signature, get_engine, get_threshold, prepare_pair

WRITERS = range(len(DEMO_WRITERS))


def render_signature(writer, index, pen, pressure=lambda original: original):
    rng = np.random.default_rng([writer, index])
    strokes = generate_writer(DEMO_WRITERS[writer]).generate_genuine(rng)
    strokes = [np.column_stack([stroke[:, :2], pressure(stroke[:, 2])]) for stroke in strokes]
    return extract_signature(simulate_scan(render_trajectory(strokes, PENS[pen], rng), rng))


def render_features(*arguments):
    return render_signature(*arguments).features


def fit_template(writer, pen):
    return get_engine().fit_template([render_features(writer, index, pen) for index in range(5)])


@pytest.mark.parametrize("width", [2, 6])
def test_sample_darkness_is_independent_of_stroke_width(width):
    canvas = np.zeros((40, 120), np.uint8)
    canvas[20 : 20 + width, :60], canvas[20 : 20 + width, 60:] = NOMINAL_INK_LEVEL, NOMINAL_INK_LEVEL // 2
    assert sample_darkness(canvas, np.array([[25, 21], [95, 21]], np.float32)) == pytest.approx([1, 0.5], abs=0.04)


def test_pressure_mismatch_known_values():
    pressures = np.array([1.0, -1, 1, -1])
    low_costs, high_costs = np.zeros(4), np.full(4, 5.0)
    assert compute_pressure_mismatch(pressures, pressures[None], low_costs[None]) == pytest.approx((0.02, 0))
    assert compute_pressure_mismatch(pressures, -pressures[None], low_costs[None]) == pytest.approx((2.02, 2))
    assert compute_pressure_mismatch(
        pressures, np.array([pressures, -pressures]), np.array([low_costs, high_costs])
    ) == pytest.approx((0.02, 0))


@pytest.mark.parametrize("writer", WRITERS)
def test_inverted_pressure_lowers_score(writer):
    template = fit_template(writer, "ballpoint")
    for index in (5, 6):
        original, reversed_pressure = (
            render_features(writer, index, "ballpoint", transform) for transform in (lambda p: p, lambda p: 1.5 - p)
        )
        assert (
            get_engine().score_features(template, original)
            > get_engine().score_features(template, reversed_pressure) + 1
        )


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("samples", "probe"), [("ballpoint", "pad"), ("pad", "ballpoint"), ("pad", "pad")])
def test_pad_signature_sets_conditions_and_is_accepted(writer, samples, probe):
    template, features = fit_template(writer, samples), render_features(writer, 5, probe)
    conditions = dict(zip(CONDITIONS, prepare_pair(template, features).conditions, strict=True))
    assert conditions["uniform_line"] > 0.5
    assert conditions["converted"] == (samples != probe)
    assert get_engine().score_features(template, features) > get_threshold()


@pytest.mark.parametrize("writer", WRITERS)
def test_ballpoint_has_low_uniformity(writer):
    assert render_features(writer, 0, "ballpoint").uniformity < 0.2


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("samples", "is_reported"), [("ballpoint", True), ("pad", False)])
def test_uniform_line_is_reported_only_against_ink_samples(writer, samples, is_reported):
    probe = render_signature(writer, 5, "pad")
    pair = prepare_pair(fit_template(writer, samples), probe.features)
    distance, max_attempt_distance = (
        match_features(pair.probe, pair.references[0]).distance,
        get_engine().calibration.resembling_distance,
    )
    defects = DefectAnalyzer(
        probe, pair, pair.references[0], distance, max_attempt_distance, get_engine().extractor.feature_extractor
    ).find_defects()
    assert (UNIFORM_LINE in defects) == is_reported
