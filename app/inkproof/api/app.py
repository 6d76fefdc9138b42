"""Assembles the web application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import anyio.to_thread
from fastapi import FastAPI

from inkproof.api import errors
from inkproof.api.observability import Metrics, ObservabilityMiddleware
from inkproof.api.oidc import OidcClient
from inkproof.api.openapi import install_docs
from inkproof.api.routes import ROUTERS, public
from inkproof.api.uploads import AdmissionController
from inkproof.services import api_keys
from inkproof.services.container import ServiceContainer
from inkproof.services.maintenance import run_maintenance

_SPARE_THREADS = 8  # for authentication and health checks while the queue is full


def create_app(service: ServiceContainer) -> FastAPI:
    settings = service.settings

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = settings.queue_size + _SPARE_THREADS
        with run_maintenance(service):
            yield

    app = FastAPI(
        title="Inkproof",
        summary="Checks handwritten signatures against enrolled samples.",
        version=version("inkproof"),
        lifespan=lifespan,
        redoc_url=None,
        docs_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
    )
    app.state.service = service
    app.state.main_key_digest = api_keys.hash_token(settings.read_api_key() or "")
    app.state.admission = AdmissionController(settings.queue_size)
    app.state.oidc_client = OidcClient(settings) if settings.oidc_issuer else None
    app.state.metrics = Metrics(service)
    for router in ROUTERS:
        app.router.routes += router.routes  # `include_router` would build each route a second time
    app.mount("/static", public.console)
    app.add_middleware(ObservabilityMiddleware, metrics=app.state.metrics)
    errors.install_error_handlers(app)
    install_docs(app)
    return app
