import cv2
import numpy as np
import pytest

from inkproof.imaging.channels import ChannelProfile, convert_to_pad, is_bitonal
from inkproof.imaging.crop import SignatureCrop
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL
from inkproof.imaging.region import FULL_REGION
from inkproof.synthetic.capture import Capture
from inkproof.synthetic.materials import rotate_layer
from inkproof.synthetic.media import render_on_medium
from tests.support.model import encode_image, get_engine, get_features, get_template, get_threshold, render_image

WRITERS = range(3)


def compare_image(pixels, writer):
    (signature,) = get_engine().extract_signatures(encode_image(pixels))
    return get_engine().compare_signature(get_template(writer), signature)


def render_pad(pixels):
    (scan,) = get_engine().extract_signatures(encode_image(pixels))
    return render_on_medium(scan.ink, "pad", np.random.default_rng(0)).image


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("channel", "capture"),
    [
        ("gray", np.asarray),
        ("low_resolution", Capture("gray", 0.28, seed=0).digitize_page),
        ("pad", render_pad),
    ],
)
def test_comparison_names_channels_and_ranks_forgery_lower(channel, capture, writer):
    genuine, forged = (
        compare_image(capture(render_image(5, writer, is_forged)), writer) for is_forged in (False, True)
    )
    assert (genuine.channels.reference, genuine.channels.probe) == ("gray", channel)
    assert genuine.score > max(forged.score, get_threshold())


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (ChannelProfile(0.7), "gray"),
        (ChannelProfile(0.5), "low_resolution"),
        (ChannelProfile(0.5, is_bitonal=True), "bitonal"),
        (ChannelProfile(0.5, is_bitonal=True, line_width=3), "pad"),
    ],
)
def test_profile_names_its_poorest_trait(profile, expected):
    assert profile.channel == expected


@pytest.mark.parametrize("writer", WRITERS)
def test_bitonal_probe_is_accepted(writer):
    comparison = compare_image(Capture("sauvola", 1, seed=0).digitize_page(render_image(5, writer)), writer)
    assert comparison.probe.features.source.is_bitonal and comparison.score > get_threshold()


def test_bitonal_estimate_survives_stored_jpeg():
    bitonal = Capture("sauvola", 1, seed=0).digitize_page(render_image())
    for image, expected in ((bitonal, True), (255 - bitonal, True), (render_image(), False)):
        assert is_bitonal(SignatureCrop.from_jpeg(SignatureCrop(image, FULL_REGION).to_jpeg()).image) == expected


@pytest.mark.parametrize("line_width", [3, 5, 7])
def test_pad_conversion_draws_requested_width(line_width):
    canvas = np.zeros((100, 300), np.uint8)
    canvas[45:54, 20:280] = np.linspace(120, 255, 260)
    columns = convert_to_pad(canvas, ChannelProfile(line_width=line_width))[:, 50:250]
    assert columns.sum(0) / NOMINAL_INK_LEVEL == pytest.approx(line_width, abs=0.1)


def test_single_reference_has_wider_rejection_margin():
    (probe,) = get_engine().extract_signatures(encode_image(render_image(5)))
    single, five = (
        get_engine().compare_signature(template, probe).rejection_margin
        for template in (get_engine().fit_template([get_features()]), get_template())
    )
    assert single > max(five, get_engine().calibration.review_margin)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("degrees", [3, -8, 15, -30])
def test_rotated_probe_is_accepted_and_rotated_copy_is_detected(degrees, writer):
    def rotate_image(index):
        return 255 - rotate_layer(
            255 - cv2.normalize(render_image(index, writer), None, 0, 265, cv2.NORM_MINMAX), degrees
        )

    genuine = compare_image(rotate_image(5), writer)
    assert genuine.score > get_threshold() and not genuine.is_copy
    assert compare_image(rotate_image(0), writer).is_copy
    fingerprints = [get_engine().create_fingerprint(get_features(index, writer)) for index in (6, 5, 7)]
    assert get_engine().find_fingerprint(genuine.probe.features, fingerprints) == 1
