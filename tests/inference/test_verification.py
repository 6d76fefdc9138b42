"""The path from documents to a decision, with injected scores."""

import math

import pytest

from inkproof.exceptions import InvalidInputError
from inkproof.imaging.errors import NoSignatureError
from inkproof.imaging.region import Region
from inkproof.inference.decision import select_policy
from inkproof.inference.documents import Document, detect_document
from inkproof.inference.enrollment import select_document_samples
from inkproof.inference.verification import compare_documents
from tests.support.fake_engine import (
    FakeEngine,
    FakeSignature,
    copy_file,
    create_file,
    create_forged_file,
    create_genuine_file,
    create_sample_files,
)

ENGINE = FakeEngine()
SAMPLES = create_sample_files()


def compare_files(probe, references=SAMPLES, **selection):
    documents = [Document(f"{number}.png", content) for number, content in enumerate(references, 1)]
    policy = select_policy(ENGINE.calibration, "balanced")
    return compare_documents(ENGINE, documents, Document("probe.png", probe, **selection), policy)


def get_codes(issues):
    return [issue.code for issue in issues]


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        (create_genuine_file(), ("accept", False, [])),
        (create_forged_file(), ("reject", False, ["below_threshold"])),
        (create_genuine_file("bob"), ("reject", False, ["below_threshold"])),
        (copy_file(SAMPLES[2]), ("reject", True, ["copy_of_reference"])),
        (create_genuine_file(defects=["cut_off"]), ("reject", True, ["partial_signature", "cut_off"])),
        (create_genuine_file(is_confident=False), ("accept", False, [])),
        (create_file(FakeSignature("bob"), FakeSignature("ann")), ("accept", False, [])),
        (create_file(FakeSignature(score=-5), FakeSignature()), ("accept", True, ["several_attempts"])),
    ],
    ids=["genuine", "forged", "impostor", "copy", "partial", "low confidence", "co-signer", "two attempts"],
)
def test_compare_documents_decision(probe, expected):
    result = compare_files(probe)
    assert (result.decision, result.review, get_codes(result.reasons)) == expected


def test_compare_documents_penalizes_attempts_and_locates_best():
    probe = create_file(FakeSignature(score=3), FakeSignature(score=4), FakeSignature(score=5, page=2))
    result = compare_files(probe)
    assert (result.score, result.page) == (pytest.approx(5 - math.log(3)), 2)
    assert compare_files(probe, page=1, region=Region(0, 0, 0.5, 1)).score == 3


@pytest.mark.parametrize(
    "probe", [create_file(), create_genuine_file("bob", is_confident=False)], ids=["blank", "note"]
)
def test_compare_documents_raises_for_unsigned_probe(probe):
    with pytest.raises(NoSignatureError, match=r"probe\.png: No signature"):
        compare_files(probe)


def test_select_samples_drops_copies_notes_and_uncertain_samples():
    with_note = create_file(FakeSignature(), FakeSignature("clerk", is_confident=False))
    references = [*SAMPLES[:2], copy_file(SAMPLES[0]), with_note, create_genuine_file(is_uncertain=True)]
    result = compare_files(create_genuine_file(), references)
    assert [reference.position for reference in result.references] == [1, 2, 4]
    assert get_codes(result.warnings) == ["duplicate_sample", "doubtful_sample"]


def test_select_samples_raises_for_different_writer():
    with pytest.raises(InvalidInputError, match=r"^6\.png: ") as error:
        compare_files(create_genuine_file(), [*SAMPLES, create_genuine_file("bob")])
    assert [signature.different_writer for signature in error.value.signatures] == [False] * 5 + [True]


def test_detect_document_omits_low_confidence_detections():
    content = create_file(FakeSignature(page=2), FakeSignature(is_confident=False), page_count=3)
    detection = detect_document(ENGINE, Document("contract.tif", content))
    assert (detection.pages, [signature.page for signature in detection.signatures]) == (3, [2])


def test_service_runs_on_injected_engine(open_api):
    api = open_api(engine=ENGINE)
    api.enroll("ann", SAMPLES).raise_for_status()
    result = api.verify(create_genuine_file(score=0.5), explain=True).json()
    assert (result["score"], result["review"], result["model"]) == (0.5, True, ENGINE.model_id)
    assert api.get_json(f"/reviews/{result['id']}")["evidence"] == result["evidence"]
    matches = api.post("/search", files={"image": create_genuine_file()}).json()["matches"]
    assert [match["user_id"] for match in matches] == ["ann"]
    assert api.get_json("/model")["operating_points"]["strict"]["threshold"] == 2


def test_select_samples_skips_one_unusable_file_in_five():
    documents = [Document(f"{index}.png", content) for index, content in enumerate(create_sample_files(count=4))]
    unsigned = Document("unsigned.png", create_file())
    selection = select_document_samples(FakeEngine(), [unsigned, *documents])
    assert len(selection.accepted) == 4
    assert [(warning.code, warning.file) for warning in selection.warnings] == [("unusable_file", "unsigned.png")]
    with pytest.raises(NoSignatureError, match=r"unsigned\.png"):
        select_document_samples(FakeEngine(), [unsigned, *documents[:3]])
