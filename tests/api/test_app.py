import re

from sqlalchemy import event

from tests.support.servers import parse_problem, render_genuine, render_samples


def test_console_and_docs_need_no_key_or_external_resource(server):
    no_key_headers = {"Authorization": ""}
    for page in ("/", "/docs"):
        html = server.get(page, headers=no_key_headers).raise_for_status().text
        links = re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', html)
        assert links and not any("//" in link for link in links)
        assert all(server.get(link, headers=no_key_headers).status_code == 200 for link in links)
    for page in ("/", "/static/index.html"):
        assert server.get(page).headers["content-security-policy"].startswith("default-src 'self';")


def test_framework_errors_are_problem_responses(server):
    assert parse_problem(server.get("/nowhere")) == parse_problem(server.get("/static/none.js")) == (404, "not_found")
    assert parse_problem(server.get("/verify")) == (405, "method_not_allowed")
    invalid_json = server.post("/reviews/1/verdict", content=b"{", headers={"Content-Type": "application/json"})
    assert parse_problem(invalid_json) == (422, "invalid_field")


def test_internal_error_names_request_id_of_log(api, monkeypatch, caplog):
    monkeypatch.setattr("inkproof.services.users.search_users", lambda *_: 1 / 0)
    response = api.get("/users")
    assert parse_problem(response) == (500, "internal_error") and response.headers["x-request-id"] in response.text
    assert "ZeroDivisionError" in caplog.text and "ZeroDivisionError" not in response.text


def test_metrics_count_requests_and_decisions(api):
    api.enroll(images=render_samples([0]))
    api.verify(render_genuine(0))
    api.get("/users/ann")
    metrics = api.get("/metrics").text
    assert 'inkproof_requests_total{method="GET",route="/users/{user_id}",status="200"} 1.0' in metrics
    assert 'inkproof_verifications_total{decision="reject",review="true"} 1.0' in metrics


def test_unavailable_database_gets_503_and_recovers(open_api, postgres):
    api = open_api(database_url=postgres.create_database())
    api.enroll()
    api.verify(render_genuine(5))
    postgres.stop()
    try:
        responses = [api.get("/readyz"), api.verify(render_genuine(5)), api.enroll("bob"), api.delete("/users/ann")]
        assert {parse_problem(response) for response in responses} == {(503, "database_unavailable")}
        assert all(response.headers["retry-after"] for response in responses) and api.get("/healthz").status_code == 200
    finally:
        postgres.start()
    assert api.get("/readyz").status_code == 200 and api.verify(render_genuine(6)).json()["decision"] == "accept"


def test_full_database_gets_503_and_loses_nothing(api):
    def forbid_growth(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite takes the present size, and then fails as on ENOSPC

    api.enroll(images=render_samples(range(2)))
    engine = api.service.database.engine
    event.listen(engine, "checkout", forbid_growth)
    assert parse_problem(api.enroll("bob")) == parse_problem(api.enroll(mode="replace")) == (503, "disk_full")
    assert [user["sample_count"] for user in api.list_items("/users")] == [2]
    event.remove(engine, "checkout", forbid_growth)
    engine.dispose()
    assert api.enroll("bob").status_code == 201
