import base64
import io
from typing import get_args

import pytest
from PIL import Image, ImageOps

from inkproof.db import tables
from inkproof.inference.stability import Segmentation
from inkproof.services.verification.checks import MAX_PAGE_BYTES
from inkproof.synthetic.sample_documents import render_cheque, render_letter
from tests.imaging.files import encode_image
from tests.support.rows import count_rows
from tests.support.servers import build_user_path, parse_problem, render_forged, render_genuine, render_samples
from tests.support.workflows import (
    get_codes,
    list_ids,
    save_account,
    submit_verdict,
    summarize_result,
    verify_cheque,
    verify_file,
)


def open_image(content):
    if isinstance(content, str):
        content = base64.b64decode(content.removeprefix("data:image/png;base64,"))
    return Image.open(io.BytesIO(content))


def rescan_image(content):
    image = open_image(content).convert("L")
    return encode_image(image.resize((image.width * 9 // 10, image.height * 9 // 10)), "JPEG", quality=80)


def post_comparison(api, references, probe, **fields):
    files = [("references", (f"{number}.png", content)) for number, content in enumerate(references, 1)]
    return api.post("/compare", data=fields, files=[*files, ("image", ("probe.png", probe))])


def test_verify_separates_writer_from_forger_after_restart(open_api, database_url):
    api = open_api(database_url=database_url)
    enrolled = api.enroll().json()
    accepted, rejected = verify_file(api, render_genuine(5), explain="true"), verify_file(api, render_forged(0))
    assert (accepted["decision"], rejected["decision"]) == ("accept", "reject")
    assert rejected["score"] < rejected["threshold"] == accepted["threshold"] <= accepted["score"]
    assert accepted["reliability"] == enrolled["stability"]["reliability"] and rejected["evidence"] is None
    assert accepted["evidence"].pop("nearest_sample_id") in [sample["id"] for sample in enrolled["samples"]]
    assert [open_image(url).format for url in set(accepted["evidence"].values())] == ["PNG"] * 5
    replay = verify_file(open_api(database_url=database_url), render_genuine(5), reference="other")
    assert (replay["score"], replay["decision"]) == (accepted["score"], "reject")


def test_reencoded_samples_and_probes_are_rejected_as_copies(api):
    first_id = api.enroll().json()["samples"][0]["id"]
    api.delete(f"/users/ann/samples/{first_id}").raise_for_status()
    sample = open_image(render_genuine(2)).convert("L")
    smaller = sample.resize((sample.width * 3 // 4, sample.height * 3 // 4))
    padded = ImageOps.expand(sample, 60, fill=sample.getpixel((0, 0)))
    for copy in (
        render_genuine(2),
        encode_image(sample, "JPEG", quality=70),
        encode_image(smaller),
        encode_image(padded),
        rescan_image(render_genuine(0)),
    ):
        decision, review, codes = summarize_result(verify_file(api, copy))
        assert (decision, review, codes[0]) == ("reject", True, "copy_of_reference")
    assert (
        verify_file(api, render_genuine(5))["decision"] == verify_file(api, render_genuine(6))["decision"] == "accept"
    )
    assert "seen_before" in get_codes(verify_file(api, rescan_image(render_genuine(5)))["reasons"])


def test_endorsement_on_two_page_tiff_is_not_accepted(api):
    api.enroll()
    save_account(api, {"signatures": 1}, signers=["ann"])
    front, back = (render_cheque(signatures).image.convert("L") for signatures in ([], [render_genuine(5)]))
    document = encode_image(front, "TIFF", save_all=True, append_images=[back])
    result = verify_cheque(api, document, "9000")
    assert (result["decision"], get_codes(result["signatures"][-1]["reasons"])) == ("reject", ["back_of_cheque"])
    assert summarize_result(verify_file(api, document)) == ("reject", True, ["possible_endorsement"])


def test_review_shows_page_and_verdict_adds_sample(api):
    api.enroll(images=render_samples(range(3)))
    letter = render_letter([render_genuine(5)])
    review_id = verify_file(api, letter.to_png(), queue="all")["id"]
    review, page = api.get_json(f"/reviews/{review_id}"), api.get(f"/reviews/{review_id}/page").content
    assert letter.regions[0].left - 0.05 < review["region"][0] < review["region"][2] < letter.regions[0].right + 0.05
    width, height = open_image(page).size
    assert width / height == pytest.approx(letter.image.width / letter.image.height, abs=0.01)
    assert len(page) <= MAX_PAGE_BYTES and review["evidence"]
    submit_verdict(api, review_id, "genuine", add_sample=True)
    assert "copy_of_reference" in get_codes(verify_file(api, render_genuine(5))["reasons"])


def test_compare_equals_verify_and_stores_only_audit_event(api):
    probes = (render_genuine(5), render_forged(0), render_genuine(2))
    comparisons = [post_comparison(api, render_samples(range(5)), probe, reference="7").json() for probe in probes]
    assert list_ids(api, "/audit", reference="7", action="compare", reverse=True) == [
        result["id"] for result in comparisons
    ]
    assert {name for name, table in tables.metadata.tables.items() if count_rows(api.service, table)} == {
        "audit",
        "installation",
    }
    api.enroll()
    for probe, comparison in zip(probes, comparisons, strict=True):
        verification = verify_file(api, probe, reference="7")
        differing_fields = {name for name, value in comparison.items() if value != verification.get(name)}
        assert differing_fields == {"id", "created_at", "user_id", "references"}


def test_compare_names_unusable_file_and_takes_data_url(api):
    assert post_comparison(api, [b"text"], render_genuine(5)).json()["detail"].startswith("1.png: ")
    assert post_comparison(api, [render_genuine(0)], b"text").json()["detail"].startswith("probe.png: ")
    assert parse_problem(post_comparison(api, [], render_genuine(5))) == (422, "invalid_field")
    assert parse_problem(post_comparison(api, [render_genuine(0)], render_genuine(5), reference_page="2")) == (
        422,
        "no_such_page",
    )
    data = {"image": "data:image/png;base64," + base64.b64encode(render_genuine(0)).decode(), "explain": "true"}
    result = api.post("/compare", data=data, files={"references": render_genuine(0)}).json()
    assert "copy_of_reference" in get_codes(result["reasons"]) and result["evidence"]["nearest_sample_id"] == "0"


def test_search_finds_inverted_signature_and_duplicate_user(api, monkeypatch):
    for writer in range(3):
        assert "possible_duplicate" not in get_codes(
            api.enroll(str(writer), render_samples(range(3), writer)).json()["warnings"]
        )
    monkeypatch.setattr("inkproof.services.search.service.CANDIDATE_COUNT", 1)
    for writer in range(3):
        inverted = encode_image(open_image(render_genuine(5, writer)).rotate(180))
        (match,) = api.post("/search", data={"limit": 1}, files={"image": inverted}).json()["matches"]
        assert (match["user_id"], match["decision"]) == (str(writer), "accept")
    assert "possible_duplicate" in get_codes(api.enroll("again", render_samples([5, 6, 7])).json()["warnings"])


def test_stability_varies_by_segmentation_and_renders_maps(api):
    sample_id = api.enroll().json()["samples"][0]["id"]
    results = {name: api.get_json("/users/ann/stability", segmentation=name) for name in get_args(Segmentation)}
    assert all(result["segmentation"] == name for name, result in results.items())
    assert len({result["entropy"] for result in results.values()}) > 1
    low, high = results["otsu"]["predicted_eer_interval"]
    assert 0 <= low <= results["otsu"]["predicted_eer"] <= high <= 1
    maps = {api.get("/users/ann/stability/map", params=query).content for query in ({}, {"sample": sample_id})}
    assert [content[1:4] for content in maps] == [b"PNG", b"PNG"]
    assert parse_problem(api.get("/users/ann/stability?segmentation=t15")) == (422, "invalid_field")
    assert parse_problem(api.get("/users/ann/stability/map?sample=1")) == (404, "unknown_sample")
    stability = api.enroll("bob", render_samples(range(2), writer=1)).json()["stability"]
    assert stability["entropy"] is stability["energy"] is None and stability["advice"]


def test_inspect_and_preview_store_nothing(api):
    inspection = api.post("/inspect", files={"image": render_genuine(0)}).json()
    assert inspection["quality"]["pen_width"] > 0 and open_image(inspection["ink"]).format == "PNG"
    pages = [Image.new("L", (400, 300), 255), Image.new("L", (200, 400), 255)]
    document = {"image": ("form.tif", encode_image(pages[0], "TIFF", save_all=True, append_images=pages[1:]))}
    preview = open_image(api.post("/preview", files=document, data={"page": "2"}).content)
    assert (preview.format, preview.size) == ("JPEG", (200, 400))
    response = api.post("/inspect", files=document, data={"page": "2"})
    assert parse_problem(response)[0] == 422 and response.json()["detail"].startswith("form.tif: ")
    assert api.list_items("/users") == api.list_items("/audit") == []


def test_demo_accepts_genuine_and_rejects_forged_cheque(api):
    demo_users = api.post("/demo").json()
    assert api.post("/demo").json() == demo_users and len(api.list_items("/users")) == 3
    for user in demo_users:
        probes = [api.get(user[kind][0]).content for kind in ("genuine", "forged")]
        assert [verify_file(api, probe, user["user_id"])["decision"] for probe in probes] == ["accept", "reject"]
    assert parse_problem(api.get("/demo/0/genuine/5")) == (404, "not_found")


def test_any_text_is_addressable_user_id(server):
    user_ids = ["007", "7", "a/b", "a/b/stability", "a%2Fb", "../x", "/", " é+?#&", "李 雷", "' OR 1=1 --", "😀" * 256]
    for user_id in user_ids:
        assert server.enroll(user_id, render_samples([0])).status_code == 201
    for user_id in user_ids:
        path = build_user_path(user_id)
        assert server.get_json(path)["user_id"] == server.get_json(f"{path}/stability")["user_id"] == user_id
        assert server.delete(path).status_code == 204
