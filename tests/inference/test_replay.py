import cv2
import numpy as np
import pytest

from tests.support.model import extract_signature, get_engine, get_features, get_references, render_image


def reencode_image(image, rng):
    scale = rng.uniform(0.55, 2.5)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1], 0)


def warp_image(image, rng):
    y, x = np.indices(image.shape, np.float32)
    x, y = x + 3 * np.sin(y / 45 + 6 * rng.random()), y + 3 * np.sin(x / 45 + 6 * rng.random())
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def apply_perspective(image, rng):
    size = image.shape[::-1]
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])
    homography = cv2.getPerspectiveTransform(
        *np.float32([corners, corners + rng.uniform(-0.05, 0.05, (4, 2))] * np.array(size))
    )
    return cv2.warpPerspective(image, homography, size, borderMode=cv2.BORDER_REPLICATE)


def crop_image(image, rng):
    return image[:, : -int(60 + 0.08 * image.shape[1])]


@pytest.mark.parametrize("transform", [reencode_image, warp_image, apply_perspective, crop_image])
@pytest.mark.parametrize("writer", range(3))
def test_altered_sample_matches_sample_and_fingerprint(transform, writer):
    rng = np.random.default_rng(writer)
    index = int(rng.integers(5))
    image = np.pad(render_image(index, writer), 40, mode="edge")
    probe, fingerprints = (
        extract_signature(transform(image, rng)).features,
        list(map(get_engine().create_fingerprint, get_references(writer))),
    )
    assert get_engine().find_copy(probe, get_references(writer)) == index
    assert get_engine().find_fingerprint(probe, fingerprints) == index


@pytest.mark.parametrize("writer", range(3))
def test_new_signature_is_not_a_copy(writer):
    fingerprints = list(map(get_engine().create_fingerprint, get_references(writer)))
    assert max(map(len, fingerprints)) < 6000
    for index in range(5, 12):
        assert get_engine().find_copy(get_features(index, writer), get_references(writer)) is None
        assert get_engine().find_fingerprint(get_features(index, writer), fingerprints) is None
