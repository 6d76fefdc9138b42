"""Whole documents, with the shipped model."""

import io

import pytest
from PIL import Image

from inkproof.synthetic.sample_documents import (
    render_ballot_envelope,
    render_cheque,
    render_letter,
    render_signature_card,
    to_pdf,
)
from tests.imaging.files import encode_image
from tests.support.servers import parse_problem, render_genuine, render_samples
from tests.support.workflows import get_codes, post_cheque, save_account, verify_file


def is_centered_in(signature, region):
    left, top, right, bottom = signature["region"]
    return region.left < (left + right) / 2 < region.right and region.top < (top + bottom) / 2 < region.bottom


def detect_signatures(api, content, **fields):
    return api.post("/detect", data=fields, files={"image": content}).raise_for_status().json()


def test_detect_locates_signatures_in_contract(server):
    signed = render_letter([render_genuine(5), render_genuine(5, writer=1)], seed=1)
    contract = to_pdf([render_letter([]), signed])
    result = detect_signatures(server, contract)
    assert result["pages"] == 2 and [signature["page"] for signature in result["signatures"]] == [2, 2]
    assert all(map(is_centered_in, result["signatures"], signed.regions, strict=True))
    assert detect_signatures(server, contract, page=1)["signatures"] == []
    (narrowed,) = detect_signatures(server, contract, region="0.6,0,1,1")["signatures"]
    assert is_centered_in(narrowed, signed.regions[1])
    inspection = server.post("/inspect", files={"image": contract}).json()
    assert all(is_centered_in(*pair) for pair in zip(inspection["signatures"], signed.regions, strict=True))
    assert server.post("/preview", files={"image": contract}).headers["x-pages"] == "2"


def test_enrolled_card_verifies_cheque_envelope_and_contract(api):
    card = render_signature_card(render_samples(range(5)))
    enrolled = api.enroll(images=[card.to_png()]).json()["samples"]
    assert all(is_centered_in(*pair) for pair in zip(enrolled, card.regions, strict=True))
    for document in (render_cheque([render_genuine(5)]), render_ballot_envelope(render_genuine(6))):
        result = api.verify(document.to_png()).json()
        assert result["decision"] == "accept" and is_centered_in(result, document.regions[0])
    signed = render_letter([render_genuine(5, writer=1), render_genuine(7)])
    result = api.verify(to_pdf([render_letter([]), signed])).json()
    assert (result["decision"], result["page"]) == ("accept", 2) and is_centered_in(result, signed.regions[1])
    assert api.verify(render_signature_card(render_samples(range(4), writer=1)).to_png()).json()["decision"] == "reject"


def test_enroll_orients_rotated_samples(api):
    rotated = [
        encode_image(Image.open(io.BytesIO(render_genuine(index))).rotate(90 * index, expand=True))
        for index in range(5)
    ]
    assert len(api.enroll(images=rotated).json()["samples"]) == 5
    assert api.verify(render_genuine(5)).json()["decision"] == "accept"


def test_enroll_several_writers_returns_their_regions(api):
    card = render_signature_card([*render_samples(range(3)), render_genuine(0, writer=1)]).to_png()
    response = api.enroll(images=[card])
    assert parse_problem(response) == (422, "different_writer")
    signatures = response.json()["signatures"]
    assert [signature["different_writer"] for signature in signatures] == [False, False, False, True]
    regions = [",".join(map(str, signature["region"])) for signature in signatures[:3]]
    assert len(api.enroll(images=[card] * 3, region=regions).json()["samples"]) == 3


def test_unsigned_document_does_not_count_toward_lockout(open_api):
    api = open_api(max_rejects_per_hour=1)
    api.enroll()
    for document in (render_cheque([]), render_letter([]), render_ballot_envelope(None)):
        assert parse_problem(api.verify(document.to_png())) == (422, "no_signature")
    assert api.verify(render_genuine(5)).status_code == 200


def test_signature_pasted_on_other_document_is_replay(api):
    api.enroll()
    assert api.verify(render_letter([render_genuine(5)]).to_png()).json()["decision"] == "accept"
    assert "seen_before" in get_codes(verify_file(api, render_cheque([render_genuine(5)], seed=1).to_png())["reasons"])


@pytest.mark.parametrize(
    "writers, signers, decision",
    [([1, 0], ["bob", "ann"], "accept"), ([0, 0], ["ann"], "reject"), ([0, 2], ["ann"], "reject")],
)
def test_two_signature_rule_needs_two_signers(api, writers, signers, decision):
    api.enroll("ann")
    api.enroll("bob", render_samples(range(5), writer=1))
    save_account(api, {"signatures": 2})
    document = render_cheque([render_genuine(index, writer) for index, writer in enumerate(writers, 5)])
    result = post_cheque(api, document.to_png()).json()
    assert [signature["user_id"] for signature in result["signatures"] if signature["user_id"]] == signers
    assert result["decision"] == decision and ("too_few_signatures" in get_codes(result["reasons"])) == (
        len(signers) < 2
    )
