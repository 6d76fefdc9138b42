import cv2
import numpy as np
import pytest

from inkproof.imaging.geometry import ORIENTATIONS
from inkproof.inference.features import compute_sketch, transform_sketch
from tests.support.model import (
    compare_image,
    extract_signature,
    get_engine,
    get_features,
    get_references,
    get_signature,
    get_threshold,
    render_image,
)


def pad_image(image):
    return np.pad(image, 50, mode="edge")


def add_double_exposure(image):
    return np.minimum(image, np.roll(image, (12, 18), (0, 1)))


def break_strokes(image):
    gaps = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(image.shape), (0, 0), 2.5) > 0
    return np.where(gaps, np.median(image), image).astype(np.uint8)


DEGRADATIONS = {
    "cut_off": lambda image: image[:, : int(0.55 * image.shape[1])],
    "stretched": lambda image: cv2.resize(image, None, fx=1, fy=2.2),
    "extra_strokes": add_double_exposure,
    "broken_up": break_strokes,
    "thick_pen": lambda image: cv2.erode(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13))),
}


@pytest.mark.parametrize("code", DEGRADATIONS)
@pytest.mark.parametrize("writer", range(3))
def test_low_score_reports_defect(code, writer, monkeypatch):
    monkeypatch.setattr(get_engine(), "_score_pair", lambda *_: get_threshold() - 5)
    comparison = compare_image(DEGRADATIONS[code](pad_image(render_image(5, writer))), writer)
    assert [defect.code for defect in comparison.defects] == [code]
    assert comparison.is_partial == (code == "cut_off")


@pytest.mark.parametrize("flip_axis", [0, 1])
def test_mirrored_signature_is_accepted_and_reported(flip_axis):
    comparison = compare_image(cv2.flip(render_image(5), flip_axis))
    assert comparison.score >= get_threshold() and [defect.code for defect in comparison.defects] == ["mirrored"]


@pytest.mark.parametrize("writer", range(3))
def test_clean_signature_has_no_defect_and_impostor_is_no_attempt(writer):
    assert compare_image(render_image(5, writer), writer).defects == []
    assert not compare_image(render_image(5, writer - 1), writer).is_attempt


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_transform_sketch_matches_transformed_canvas(orientation):
    canvas = get_features().canvas
    assert (
        np.vdot(
            transform_sketch(compute_sketch(canvas))[ORIENTATIONS.index(orientation)],
            compute_sketch(orientation.transform_image(canvas)),
        )
        > 0.99
    )


def test_orient_samples_follows_majority():
    signatures = [
        extract_signature(np.rot90(render_image(index), quarter_turns))
        for index, quarter_turns in enumerate([1, 0, 2, 0, 3, 0])
    ]
    for index, oriented in enumerate(get_engine().orient_samples(signatures)):
        assert np.argmax([oriented.features.vector @ sample.vector for sample in get_references(count=6)]) == index
        (stored,) = get_engine().extract_from_jpeg(oriented.to_jpeg())
        assert stored.features.sketch.ravel() @ get_signature(index).features.sketch.ravel() > 0.95
