import io
import pickle
import socket
import subprocess
import sys
import time
import uuid
from email.utils import formatdate

import httpx2
import numpy as np
import pytest
from PIL import Image

from inkproof import Client, Pair, Picture, ServiceError
from inkproof.synthetic.specimens import DEMO_WRITERS, render_forged_png, render_genuine_png
from tests.client.gateway import drop_response, forward_request, respond_busy, start_gateway
from tests.imaging.files import build_pdf_signed_on_page_two

WRITER = DEMO_WRITERS[0]
SAMPLES = [render_genuine_png(WRITER, index) for index in range(5)]
GENUINE, FORGED = render_genuine_png(WRITER, 5), render_forged_png(WRITER, 0)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, server.key) as client:
        yield client


@pytest.fixture(scope="module")
def user_id(client):
    return client.enroll(f"client-{uuid.uuid4()}", SAMPLES).user_id


def test_user_lifecycle(client):
    user_id = "00/42 ?#%2F Юлия"
    samples = client.enroll(user_id, SAMPLES).samples
    assert client.verify(user_id, GENUINE, explain=True).evidence.nearest_sample_id in {sample.id for sample in samples}
    assert client.verify(user_id, FORGED, operating_point="strict").operating_point == "strict"
    assert client.stability(user_id, "t10").segmentation == "t10"
    client.delete_sample(user_id, samples[0].id)
    with pytest.raises(ServiceError):
        client.delete_sample(user_id, "..")
    assert client.user(user_id).sample_count == 4
    assert [user.user_id for user in client.users("юлия")] == [user_id]
    client.erase(user_id)
    with pytest.raises(ServiceError) as error_info:
        client.user(user_id)
    assert (error_info.value.status, error_info.value.code) == (404, "unknown_user")


def test_users_iterates_all_pages(client):
    user_ids = [f"paged-{number:02}" for number in range(51)]
    for user_id in user_ids:
        client.enroll(user_id, SAMPLES[:1])
    assert [user.user_id for user in client.users("paged-")] == user_ids


def test_verify_batch_sends_fields_per_pair(client, user_id):
    document, region = build_pdf_signed_on_page_two(GENUINE)
    signed = Pair(user_id, Picture(document, region, 2), "cheque 7", "strict")
    default_item, explicit_item, invalid_item = client.verify_batch(
        [(user_id, FORGED), signed, (user_id, Picture(document, page=3))]
    )
    assert (default_item.result.reference, default_item.result.operating_point, default_item.result.page) == (
        None,
        "balanced",
        1,
    )
    assert (explicit_item.result.reference, explicit_item.result.operating_point, explicit_item.result.page) == (
        "cheque 7",
        "strict",
        2,
    )
    assert invalid_item.error.code == "no_such_page"
    assert client.inspect(signed.picture).ink.startswith("data:image/png")


def test_verify_retry_after_lost_response_verifies_once(server, user_id):
    verification_ids = []

    def record_and_drop(forward):
        verification_ids.append(forward().json()["id"])

    with start_gateway(server.url, respond_busy, record_and_drop) as url, Client(url, server.key) as client:
        assert [client.verify(user_id, FORGED).id] == verification_ids


def test_enroll_retry_enrolls_once(server):
    with start_gateway(server.url, respond_busy, drop_response) as url, Client(url, server.key) as client:
        assert len(client.enroll("retried", SAMPLES[:2]).samples) == 2


def test_verify_batch_retries_only_busy_pairs(server, user_id):
    verification_ids, resent_items = [], []

    def fail_second_pair(forward):
        batch = forward().json()
        verification_ids.extend(item["result"]["id"] for item in batch["results"])
        batch["results"][1].update(result=None, error=respond_busy(None).json())
        return httpx2.Response(200, json=batch)

    def record_items(forward):
        resent_items.extend((response := forward()).json()["results"])
        return response

    with start_gateway(server.url, fail_second_pair, record_items) as url, Client(url, server.key) as client:
        first, second = (item.result for item in client.verify_batch([(user_id, GENUINE), (user_id, FORGED)]))
    assert first.id == verification_ids[0]
    assert second.id == verification_ids[1] and len(resent_items) == 1


@pytest.mark.parametrize(
    ("step", "code"),
    [(respond_busy, "busy"), (lambda forward: httpx2.Response(200, html="Welcome"), "unexpected_answer")],
)
def test_retry_timeout_raises_last_error(server, step, code):
    with (
        start_gateway(server.url, step, step, forward_request) as url,
        Client(url, server.key, patience=0.01) as client,
    ):
        with pytest.raises(ServiceError) as error_info:
            client.inspect(GENUINE)
        assert error_info.value.code == code


def test_slow_attempt_counts_toward_retry_timeout(server):
    def respond_busy_slowly(forward):
        time.sleep(0.6)
        return respond_busy(forward)

    with (
        start_gateway(server.url, respond_busy_slowly, forward_request) as url,
        Client(url, server.key, patience=0.6) as client,
    ):
        with pytest.raises(ServiceError) as error_info:
            client.inspect(GENUINE)
        assert error_info.value.code == "busy"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_url_bypasses_proxy(server, monkeypatch, variable, host):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with start_gateway(server.url, respond_busy) as proxy:
        monkeypatch.setenv(variable, proxy)
        with Client(server.url.replace("127.0.0.1", host), server.key, patience=0) as client:
            assert client.inspect(GENUINE).ink


def test_url_that_never_responded_is_not_retried():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match="Is Inkproof running"):
            Client(f"http://127.0.0.1:{unused_socket.getsockname()[1]}", "key", patience=3600).model()


def test_client_import_is_lazy_and_excludes_server_dependencies():
    script = """
import sys, inkproof.cli.remote
assert "httpx2" not in sys.modules
from inkproof import Client
assert not {"numpy", "fastapi", "sqlalchemy"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("format_delay", [str, lambda seconds: formatdate(time.time() + seconds + 1, usegmt=True)])
def test_gateway_429_is_retried_after_retry_after(server, user_id, format_delay):
    request_times = []

    def limit_rate(forward):
        request_times.append(time.monotonic())
        if len(request_times) == 1:
            return httpx2.Response(429, headers={"Retry-After": format_delay(1)}, text="Slow down")
        return httpx2.Response(204)

    with start_gateway(server.url, limit_rate, limit_rate) as url, Client(url, server.key) as client:
        client.unlock(user_id)
    assert request_times[1] - request_times[0] >= 1


@pytest.mark.parametrize("response", [None, httpx2.Response(504, text="Timeout")])
def test_request_without_idempotency_key_is_not_repeated_after_lost_response(server, response):
    steps = (lambda forward: response, lambda forward: httpx2.Response(204))
    with start_gateway(server.url, *steps) as url, Client(url, server.key) as client:
        client.key()
        with pytest.raises(ServiceError, match="may have taken effect"):
            client.accounts.delete("55")


def test_idempotency_key_may_be_any_text(client, user_id):
    first, second = (client.verify(user_id, FORGED, reference="key", idempotency_key=" чек №7\n") for _ in range(2))
    assert first.id == second.id


def test_client_accepts_files_pil_images_and_arrays(client):
    image = Image.open(io.BytesIO(GENUINE))
    expected = client.detect(GENUINE)
    assert expected.signatures
    for source in (io.BytesIO(GENUINE), image, Picture(np.asarray(image))):
        assert client.detect(source) == expected
    assert len(client.enroll("single source", image).samples) == 1


def test_client_results_and_errors_pickle(client, user_id):
    with pickle.loads(pickle.dumps(client)) as copy:
        results = [copy.verify(user_id, FORGED), *copy.verify_batch([("nobody", FORGED)]), next(copy.audit.list())]
        with pytest.raises(ServiceError) as error_info:
            copy.user("nobody")
    assert pickle.loads(pickle.dumps(results)) == results
    error = pickle.loads(pickle.dumps(error_info.value))
    assert (error.status, error.code, str(error)) == (404, "unknown_user", str(error_info.value))
