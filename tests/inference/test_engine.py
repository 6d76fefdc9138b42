import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from inkproof.evaluation.metrics import compute_eer
from inkproof.imaging.crop import MAX_CROP_BYTES
from inkproof.inference.bundle import NETWORK_FILE, InvalidBundleError
from inkproof.inference.engine import Engine
from inkproof.inference.features import Features
from inkproof.inference.scoring import FittedTemplate
from inkproof.resources import get_resource_directory
from inkproof.synthetic.specimens import DEMO_WRITERS, render_sample_ink
from tests.support.model import (
    encode_image,
    extract_signature,
    get_engine,
    get_features,
    get_references,
    get_signature,
    get_template,
    get_threshold,
    is_accepted,
    render_image,
)

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("writer", range(len(DEMO_WRITERS)))
def test_demo_writers_are_decided_correctly(writer):
    assert all(is_accepted(render_image(index, writer), writer) for index in (5, 6, 7))
    assert not any(is_accepted(render_image(index, writer, forged=True), writer) for index in (0, 1, 2))
    assert not is_accepted(render_image(0, writer - 1), writer)


def test_example_files_are_decided_correctly():
    def extract_example(name):
        return get_engine().extract_signatures((EXAMPLES / name).read_bytes())

    def score_example(name):
        (probe,) = extract_example(name)
        return get_engine().compare_signature(template, probe).score

    samples = extract_example("card.png")
    template = get_engine().fit_template([sample.features for sample in samples])
    assert len(samples) == 6
    assert (
        min(score_example("cheque.jpg"), score_example("genuine.png"))
        > get_threshold()
        > score_example("forged-cheque.jpg")
    )


@cache
def get_unselected_features(writer, index, forged=False):
    """Return features of consecutive seeds, which cover every script, pen, variation and kind of forgery."""
    return get_engine().extractor.feature_extractor.extract_features(
        render_sample_ink(2000 + writer, index, forged).pixels
    )


@pytest.mark.parametrize(("count", "max_eer"), [(1, 0.22), (2, 0.16), (5, 0.12)])
def test_error_rates_on_unselected_synthetic_writers(count, max_eer):
    genuine, forged, random = [], [], []
    for writer in range(30):
        template = get_engine().fit_template([get_unselected_features(writer, index) for index in range(count)])
        genuine += [
            get_engine().score_features(template, get_unselected_features(writer, index)) for index in (5, 6, 7)
        ]
        forged += [
            get_engine().score_features(template, get_unselected_features(writer, index, True)) for index in (0, 1, 2)
        ]
        random += [
            get_engine().score_features(template, get_unselected_features((writer + step) % 30, 0))
            for step in (1, 2, 3)
        ]
    stated_frr = get_engine().calibration.frr_by_references[count]["balanced"]
    standard_error = np.sqrt(stated_frr * (1 - stated_frr) / len(genuine))
    assert np.mean(np.array(genuine) < get_threshold()) <= stated_frr + 2 * standard_error
    assert compute_eer(genuine, forged)[0] < max_eer
    assert np.mean(np.array(random) >= get_threshold()) < 0.03


def test_two_styles_accept_both_and_reject_forgeries():
    template = get_engine().fit_template([*get_references(0, 3), *get_references(1, 3)])
    assert [len(style.samples) for style in template.styles.values()] == [3, 3]
    for writer in (0, 1):
        assert get_engine().compare_signature(template, get_signature(5, writer)).score > get_threshold()
        assert get_engine().compare_signature(template, get_signature(0, writer, forged=True)).score < get_threshold()
    assert get_engine().compare_signature(template, get_signature(0, 2)).score < get_threshold()


def test_search_vector_is_nearest_to_same_writer():
    users = np.array([get_engine().compute_search_vector(get_references(writer)) for writer in range(3)])
    assert [
        np.argmax(users @ get_engine().compute_search_vector([get_features(5, writer)])) for writer in range(3)
    ] == [
        0,
        1,
        2,
    ]


def test_serialized_template_gives_same_score():
    template = get_template()
    samples = [Features.from_bytes(sample.to_bytes()) for sample in template.samples]
    restored = FittedTemplate.from_bytes(template.to_bytes(), samples)
    assert (
        get_engine().compare_signature(restored, get_signature(5)).score
        == get_engine().compare_signature(template, get_signature(5)).score
    )


def test_stored_image_of_noisy_photo_is_small_and_matches():
    photo = cv2.resize(render_image(5), None, fx=2.5, fy=2.5)[..., None] * (0.9, 0.85, 0.8)
    noisy = extract_signature((photo + np.random.default_rng(0).normal(0, 4, photo.shape)).clip(0).astype("uint8"))
    (stored,) = get_engine().extract_from_jpeg(noisy.to_jpeg())
    assert len(noisy.to_jpeg()) <= MAX_CROP_BYTES
    assert get_engine().find_copy(stored.features, [get_features(6), noisy.features]) == 1


def test_svm_separates_user_from_cohort():
    svm = get_template().svm
    assert min(svm.compute_margin(sample.vector) for sample in get_references()) > 0.9
    assert max(svm.compute_margin(vector) for vector in get_engine().cohort.vectors) < 0


def test_stricter_operating_points_have_lower_far():
    points = [
        get_engine().calibration.operating_points[name] for name in ("lenient", "balanced", "strict", "very_strict")
    ]
    assert np.all(np.diff([point.threshold for point in points]) > 0)
    assert np.all(np.diff([point.far_skilled for point in points]) < 0)


def test_bundle_is_small_and_corrupt_file_raises(tmp_path):
    bundle = shutil.copytree(get_resource_directory("models"), tmp_path / "bundle")
    assert sum(file.stat().st_size for file in bundle.iterdir()) < 20e6
    (bundle / NETWORK_FILE).write_bytes(b"damaged")
    with pytest.raises(InvalidBundleError, match=f"{NETWORK_FILE} does not match its checksum"):
        Engine(bundle)
    with pytest.raises(InvalidBundleError, match="not a model bundle"):
        Engine(tmp_path)


def test_features_are_independent_of_thread_count():
    threaded, content = Engine(threads=2), encode_image(render_image())
    with ThreadPoolExecutor(3) as pool:
        results = [
            threaded.extract_signatures(content),
            *pool.map(threaded.extract_signatures, [content] * 6),
        ]
    assert {signature.features.to_bytes() for (signature,) in results} == {get_features().to_bytes()}
