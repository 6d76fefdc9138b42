import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from bs4 import BeautifulSoup
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import binomtest

from inkproof.db.errors import DatabaseUnavailableError
from inkproof.db.tables import verification_items
from inkproof.services.monitoring import report as report_module
from inkproof.services.monitoring.report import estimate_proportion
from tests.support.fake_engine import (
    FakeEngine,
    FakeSignature,
    create_file,
    create_forged_file,
    create_genuine_file,
    create_sample_files,
)
from tests.support.servers import parse_problem

ROOT = Path(__file__).parents[2]


def open_enrolled_api(open_api, **settings):
    api = open_api(engine=FakeEngine(), **settings)
    for user_id in ("ann", "bob"):
        api.enroll(user_id, create_sample_files(user_id, 5)).raise_for_status()
    return api


def submit_verdict(api, review_id, verdict):
    api.post(f"/reviews/{review_id}/verdict", json={"verdict": verdict}).raise_for_status()


def update_item(api, item_id, **values):
    with api.service.database.begin_write() as connection:
        connection.execute(verification_items.update().filter_by(id=item_id).values(**values))


def get_counts(proportion):
    return proportion["count"], proportion["total"]


def read_metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def test_report_counts_documents_scores_and_overturned_decisions(open_api, database_url):
    api = open_enrolled_api(open_api, database_url=database_url)
    repeated_file = create_genuine_file("ann", score=11)
    for content in (repeated_file, repeated_file, create_genuine_file("ann", score=4), create_file()):
        api.verify(content)
    for verdict in ("genuine", "cured", "forged"):
        review_id = api.verify(create_forged_file("ann", score=-3), queue="all").json()["id"]
        update_item(api, review_id, channel="bitonal", created_at=datetime.now(UTC) - timedelta(hours=2))
        submit_verdict(api, review_id, verdict)
    submit_verdict(api, api.verify(create_genuine_file("ann", score=3), queue="all").json()["id"], "mismatch")
    waiting_id = api.verify(create_genuine_file("ann", score=3), queue="all").json()["id"]
    update_item(api, waiting_id, created_at=datetime.now(UTC) - timedelta(hours=1))

    report = api.get_json("/monitoring")
    total = report["total"]
    assert (total["document_count"], total["exception_count"], total["signature_count"]) == (8, 1, 7)
    assert total["score_histogram"] == [0, 0, 0, 0, 3, 0, 0, 2, 1, 0, 0, 1]
    assert total["mean_score"] == pytest.approx(12 / 7)
    assert get_counts(total["auto_accepted"]) == (2, 8)
    assert (get_counts(total["overturned_accepts"]), get_counts(total["overturned_rejects"])) == ((1, 1), (2, 3))
    assert total["sampled_false_accepts"] == {"count": 0, "total": 0, "rate": None, "interval": None}
    assert total["waiting_count"] == report["queue"]["depth"] == 1
    assert [total["oldest_waiting_seconds"], report["queue"]["oldest_age_seconds"]] == pytest.approx([3600] * 2, abs=60)
    channels = {group["channel"]: group for group in report["by_channel"]}
    assert (channels["bitonal"]["document_count"], channels["bitonal"]["mean_score"]) == (3, -3)
    assert channels["bitonal"]["mean_review_seconds"] == pytest.approx(7200, abs=60)
    assert channels["unknown"]["exception_count"] == 1


def test_random_sample_estimates_false_accepts_per_document(open_api, database_url):
    api = open_enrolled_api(open_api, database_url=database_url, review_sample_rate=1)
    for verdict in ("genuine", "genuine", "forged"):
        submit_verdict(api, api.verify(create_genuine_file("ann")).json()["id"], verdict)
    api.verify(create_genuine_file("ann"))  # undecided
    submit_verdict(api, api.verify(create_genuine_file("ann", score=0.1)).json()["id"], "forged")  # borderline
    api.put("/accounts/1", json={"signers": ["ann", "bob"], "rules": [{"signatures": 2}]}).raise_for_status()
    for second_score, verdict in [(8, "genuine"), (0.1, "forged")]:  # the second would have been reviewed anyway
        cheque = create_file(
            FakeSignature("ann"), FakeSignature("bob", score=second_score, region=(0.6, 0.6, 0.9, 0.9))
        )
        result = api.post("/accounts/1/verify", data={"amount": "1"}, files={"image": cheque}).json()
        for signature in result["signatures"]:
            if signature["review"]:
                submit_verdict(api, signature["verification_id"], verdict)
    total = api.get_json("/monitoring")["total"]
    assert (total["document_count"], total["signature_count"]) == (7, 9)
    assert get_counts(total["sampled_false_accepts"]) == (1, 4)


def test_weeks_start_on_monday_and_queue_includes_older_items(open_api, monkeypatch):
    api = open_enrolled_api(open_api)
    result = api.verify(create_genuine_file("ann"), queue="all").json()
    received_at = datetime.fromisoformat(result["created_at"])
    monday = received_at.date() - timedelta(days=received_at.weekday())
    next_monday = datetime.combine(monday + timedelta(weeks=1), datetime.min.time(), UTC)
    monkeypatch.setattr(report_module, "get_current_time", lambda: next_monday)
    weeks = api.get_json("/monitoring", weeks=3)["by_week"]
    assert [group["document_count"] for group in weeks] == [0, 1, 0] and weeks[1]["week"] == str(monday)
    report = api.get_json("/monitoring", weeks=1)
    assert (report["total"]["document_count"], report["queue"]["depth"]) == (0, 1)
    assert parse_problem(api.get("/monitoring?weeks=0")) == (422, "invalid_field")


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (13, 24), (0, 381), (7, 100_000)])
def test_estimate_proportion_matches_scipy(count, total):
    assert estimate_proportion(count, total).interval == pytest.approx(
        binomtest(count, total).proportion_ci(method="wilson")
    )


def test_page_has_plots_and_no_personal_data(open_api):
    api = open_enrolled_api(open_api)
    assert "No data" in api.get("/monitoring/report").text
    item_id = api.verify(create_genuine_file("ann"), reference="cheque-771").json()["id"]
    update_item(api, item_id, channel="<script>")
    response = api.get("/monitoring/report")
    page = BeautifulSoup(response.text, "html.parser")
    assert len(page.select("figure svg")) == 12 and page.select("svg circle") and not page.select("script")
    assert "100.0% of 1\n[20.7%, 100.0%]" in page.text
    assert not re.search(r"\bann\b|cheque-771", response.text)
    assert response.headers["content-security-policy"].startswith("default-src 'none'")


def test_metrics_have_scores_queue_and_all_that_alerts_use(open_api, monkeypatch):
    api = open_enrolled_api(open_api)
    content = create_genuine_file("ann", score=5)
    for _ in range(2):
        api.verify(content, queue="all")
    samples = read_metrics(api)
    buckets = {sample.labels["le"]: sample.value for sample in samples if sample.name == "inkproof_score_bucket"}
    assert (buckets["4.0"], buckets["6.0"], buckets["+Inf"]) == (0, 1, 1)
    values = {sample.name: sample.value for sample in samples}
    assert values["inkproof_review_queue_depth"] == 1 and 0 < values["inkproof_review_oldest_age_seconds"] < 60
    (group,) = yaml.safe_load((ROOT / "docker/alerts.yml").read_text())["groups"]
    assert set(re.findall(r"inkproof_\w+", "".join(rule["expr"] for rule in group["rules"]))) <= values.keys()

    def raise_outage(connection):
        raise DatabaseUnavailableError("The database is down.")

    monkeypatch.setattr(report_module, "count_open_items", raise_outage)
    names = {sample.name for sample in read_metrics(api)}
    assert "inkproof_requests_total" in names and "inkproof_review_queue_depth" not in names
