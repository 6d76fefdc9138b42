"""Request ids, JSON logs, Prometheus metrics and the headers of every response."""

import json
import logging
import os
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inkproof.answers import AccountVerification, Verification
from inkproof.api.errors import HttpError, build_error_response
from inkproof.db.errors import StoreError
from inkproof.db.repositories.monitoring import UNKNOWN_CHANNEL
from inkproof.services.installation import Storage
from inkproof.services.monitoring.report import SCORE_BIN_EDGES, get_queue_status

log = logging.getLogger("inkproof.calls")
current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

METRICS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # processes that share it report their metrics together

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
_HEALTH_CHECKS = {"/healthz", "/readyz"}
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class _QueueCollector(Collector):
    """Reads the review queue from the database at each scrape."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            queue = get_queue_status(self._storage)
        except StoreError:  # the other metrics matter most during an outage
            return
        yield GaugeMetricFamily("inkproof_review_queue_depth", "Open review items", queue.depth)
        yield GaugeMetricFamily(
            "inkproof_review_oldest_age_seconds", "Age of the oldest open review item", queue.oldest_age_seconds or 0
        )


class Metrics:
    def __init__(self, storage: Storage) -> None:
        is_multiprocess = METRICS_DIRECTORY_VARIABLE in os.environ
        if is_multiprocess:
            # Containers have the same process ids, and would write to each other's files.
            process_name = f"{socket.gethostname()}-{os.getpid()}"
            values.ValueClass = values.MultiProcessValue(lambda: process_name)  # type: ignore[no-untyped-call]
        registry = CollectorRegistry()
        self._request_count = Counter("inkproof_requests", "Requests", ["method", "route", "status"], registry=registry)
        self._request_seconds = Histogram("inkproof_request_seconds", "Response time", ["route"], registry=registry)
        self._decision_count = Counter("inkproof_verifications", "Decisions", ["decision", "review"], registry=registry)
        self._scores = Histogram("inkproof_score", "Scores", ["channel"], buckets=SCORE_BIN_EDGES, registry=registry)
        ProcessCollector(registry=registry)
        if is_multiprocess:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        registry.register(_QueueCollector(storage))
        self._registry = registry

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._request_count.labels(method, route, status).inc()
        self._request_seconds.labels(route).observe(seconds)

    def observe_verification(self, result: Verification | AccountVerification) -> None:
        if result.repeat:
            return
        self._decision_count.labels(result.decision, str(result.review).lower()).inc()
        for signature in result.signatures if isinstance(result, AccountVerification) else [result]:
            if signature.score is not None:
                channel = signature.channels.probe if signature.channels else UNKNOWN_CHANNEL
                self._scores.labels(channel).observe(signature.score)

    def render_exposition(self) -> bytes:
        return generate_latest(self._registry)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": current_request_id.get(),
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time, status = time.perf_counter(), 0
        client_id = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = client_id.decode() if re.fullmatch(rb"[\w.:-]{1,128}", client_id) else secrets.token_hex(8)
        current_request_id.set(request_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("Unhandled exception")
            if not status:
                detail = f"The service failed. Its log has the cause under the request id {request_id}."
                await build_error_response(HttpError(500, "internal_error", detail))(scope, receive, send_with_headers)
        self._record_request(scope, status, time.perf_counter() - start_time)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template, not the path: user ids are personal data, and would make the label unbounded.
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.observe_request(method, route, status, seconds)
        state = scope.get("state", {})
        fields = {
            "status": status,
            "code": state.get("code"),
            "key": getattr(state.get("key"), "name", None),
            "milliseconds": round(seconds * 1000, 1),
        }
        level = logging.DEBUG if route in _HEALTH_CHECKS and status == 200 else logging.INFO
        log.log(level, "%s %s", method, route, extra={"fields": fields})
