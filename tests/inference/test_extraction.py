from dataclasses import astuple

import cv2
import numpy as np
import pytest

from inkproof.imaging.errors import ImageTooLargeError, NoSignatureError
from inkproof.imaging.geometry import ROTATIONS
from inkproof.imaging.region import Region
from inkproof.inference import detection, extraction
from inkproof.inference.detection import compute_areas, compute_intersection_areas
from inkproof.inference.documents import Document, compare_signatures, extract_signatures
from inkproof.synthetic import sample_documents as documents
from inkproof.synthetic.specimens import DEMO_WRITERS, render_forged_png, render_genuine_png
from tests.support.model import encode_image, get_engine, get_template, get_threshold, render_image

RENDERERS = {
    "cheque": documents.render_cheque,
    "letter": documents.render_letter,
    "envelope": lambda signatures, seed: documents.render_ballot_envelope(signatures[0], seed),
}


def compute_iou(location, region):
    detected, expected = np.array(astuple(location.region)), np.array(astuple(region))
    return compute_intersection_areas(detected, expected) / (
        compute_areas(detected) + compute_areas(expected) - compute_intersection_areas(detected, expected)
    )


@pytest.mark.parametrize("orientation", ROTATIONS, ids=lambda orientation: orientation.quarter_turns)
@pytest.mark.parametrize("kind", RENDERERS)
def test_signature_is_located_and_decided_in_any_rotation(kind, orientation):
    writer = orientation.quarter_turns % 3
    for render_png, is_genuine in ((render_genuine_png, True), (render_forged_png, False)):
        document = RENDERERS[kind]([render_png(DEMO_WRITERS[writer], 5)], orientation.quarter_turns)
        (probe,) = get_engine().extract_signatures(
            encode_image(orientation.transform_image(np.asarray(document.image)))
        )
        assert compute_iou(probe.location, orientation.transform_region(document.regions[0])) > 0.5
        assert (get_engine().compare_signature(get_template(writer), probe).score >= get_threshold()) == is_genuine


def test_card_gives_samples_in_reading_order_that_survive_storage():
    card = documents.render_signature_card([render_genuine_png(DEMO_WRITERS[1], index) for index in range(6)])
    extracted = get_engine().extract_signatures(card.to_png())
    assert len(extracted) == 6
    assert min(map(compute_iou, [signature.location for signature in extracted], card.regions, strict=True)) > 0.5
    samples = [signature.features for signature in extracted]
    for index, signature in enumerate(extracted):
        (stored,) = get_engine().extract_from_jpeg(signature.to_jpeg())
        assert get_engine().find_copy(stored.features, samples) == index


def test_detect_signatures_searches_all_pages_within_region():
    signed = documents.render_letter([render_genuine_png(DEMO_WRITERS[0], 5)])
    contract = documents.to_pdf([documents.render_letter([]), signed, documents.render_letter([], 1)])
    locations, page_count = get_engine().detect_signatures(contract)
    assert (page_count, [location.page for location in locations]) == (3, [2])
    assert get_engine().detect_signatures(contract, Region(0, 0, 1, 0.3))[0] == []
    (location,) = get_engine().detect_signatures(contract, Region(0, 0.4, 1, 1), page=2)[0]
    assert compute_iou(location, signed.regions[0]) > 0.5


@pytest.mark.parametrize("kind", ["cheque", "letter"])
def test_unsigned_document_raises_no_signature(kind):
    with pytest.raises(NoSignatureError) as error:
        get_engine().extract_signatures(RENDERERS[kind]([], 0).to_png())
    assert error.value.code == "no_signature"


def test_too_many_signatures_raises_before_extraction(monkeypatch):
    pdf = documents.to_pdf([documents.render_cheque([])] * 3)
    one_box = detection.DetectionResult([detection.DetectedBox(np.array([0.5, 0.6, 0.9, 0.9]), 0.9, 0)])
    monkeypatch.setattr(detection.SignatureDetector, "detect_boxes", lambda *_: one_box)
    monkeypatch.setattr(extraction.SignatureExtractor, "_segment_box", lambda *_: pytest.fail("A box was extracted."))
    with pytest.raises(ImageTooLargeError, match="more than 2 signatures"):
        extract_signatures(get_engine(), Document("letters.pdf", pdf), max_count=2)


def test_low_confidence_detection_is_kept_only_for_matching_writer(monkeypatch):
    monkeypatch.setattr(detection, "_MIN_CONFIDENCE", 1.1)
    document = Document("cheque.png", documents.render_cheque([render_genuine_png(DEMO_WRITERS[0], 5)]).to_png())
    assert get_engine().detect_signatures(document.content)[0] == []
    extracted = extract_signatures(get_engine(), document, include_low_confidence=True)
    assert len(compare_signatures(get_engine(), document, extracted, [get_template(0)])) == 1
    with pytest.raises(NoSignatureError, match=r"cheque\.png: No signature"):
        compare_signatures(get_engine(), document, extracted, [get_template(1)])


@pytest.mark.parametrize("gap", [80, 250])
def test_two_signatures_side_by_side_stay_separate(gap):
    left, right = (
        cv2.resize(cv2.normalize(render_image(5, writer), None, 40, 255, cv2.NORM_MINMAX), (420, 150))
        for writer in (0, 1)
    )
    strip = np.pad(np.hstack([left, np.full((150, gap), 255, np.uint8), right]), 30, constant_values=255)
    first, second = get_engine().extract_signatures(encode_image(strip))
    assert first.location.region.right < 0.5 < second.location.region.left
