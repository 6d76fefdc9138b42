"""Runs the application under uvicorn, in this process or in supervised workers."""

import logging.config
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from inkproof.api.app import create_app
from inkproof.api.capacity import configure_allocator
from inkproof.api.observability import METRICS_DIRECTORY_VARIABLE, JsonFormatter
from inkproof.api.supervisor import Supervisor, WorkerChannel, WorkerError, install_shutdown_handler
from inkproof.config import Settings
from inkproof.db.errors import StoreError
from inkproof.services.container import ServiceContainer, open_container
from inkproof.services.errors import SetupError
from inkproof.services.installation import Storage, open_storage

log = logging.getLogger(__name__)

DRAIN_TIMEOUT_SECONDS = 25
_WORKER_EXIT_TIMEOUT_SECONDS = 28  # within the 30 that Kubernetes allows by default
_KEEP_ALIVE_SECONDS = 75  # longer than proxies and clients keep a connection, so that they close it first


def run_server(storage: Storage, host: str, port: int, worker_count: int, on_listen: Callable[[int], None]) -> None:
    """Serve until a shutdown signal. `on_listen` receives the bound port once connections to it are queued."""
    configure_allocator()
    _configure_logging(storage.settings)
    if worker_count > 1:
        _run_workers(storage, host, port, worker_count, on_listen)
        return
    with open_container(storage) as service, create_listener(host, port) as listener:
        server = _create_server(service)
        on_listen(listener.getsockname()[1])
        server.run([listener])


def create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error
    # Connections inherit this. Without uvloop nothing else sets it, and each response would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _run_workers(storage: Storage, host: str, port: int, worker_count: int, on_listen: Callable[[int], None]) -> None:
    with open_container(storage):  # reports an invalid model or setting once, and before anything listens
        storage.database.close()
    with ExitStack() as stack:
        if METRICS_DIRECTORY_VARIABLE not in os.environ:
            os.environ[METRICS_DIRECTORY_VARIABLE] = stack.enter_context(tempfile.TemporaryDirectory())
        # Workers that close SQLite at the same moment, or are killed, leave their commits in the write-ahead log.
        stack.callback(storage.database.purge_deleted_pages)
        listener = stack.enter_context(create_listener(host, port))
        supervisor = Supervisor(partial(_run_worker, worker_count), worker_count, _WORKER_EXIT_TIMEOUT_SECONDS)
        install_shutdown_handler(supervisor.request_shutdown)
        on_listen(listener.getsockname()[1])
        try:
            supervisor.run(listener)
        except WorkerError as error:
            raise SetupError(str(error)) from None


def _run_worker(worker_count: int, channel: WorkerChannel) -> None:
    configure_allocator()
    settings = Settings()
    _configure_logging(settings)
    with ExitStack() as stack:
        try:
            storage = stack.enter_context(open_storage(settings, workers=worker_count))
            server = _create_server(stack.enter_context(open_container(storage, worker_count)))
        except (SetupError, StoreError) as error:
            log.error("%s", error)
            sys.exit(STARTUP_FAILURE)

        async def send_heartbeat() -> None:
            channel.send_heartbeat()

        def wait_for_shutdown() -> None:
            channel.wait_for_shutdown()
            server.should_exit = True

        server.config.callback_notify = send_heartbeat
        threading.Thread(target=wait_for_shutdown, name="supervisor", daemon=True).start()
        server.run([channel.listener])


def _create_server(service: ServiceContainer) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(service),
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_TIMEOUT_SECONDS,
        timeout_notify=1,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again after it has stopped. The default handler would skip closing the database.
    install_shutdown_handler(server.handle_exit)
    return server


def _configure_logging(settings: Settings) -> None:
    logging.config.dictConfig(
        {
            "version": 1,
            "disable_existing_loggers": False,
            "formatters": {"json": {"()": JsonFormatter}},
            "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
            "root": {"handlers": ["stderr"], "level": "WARNING"},
            # Other libraries stay at WARNING: at DEBUG, some log their arguments.
            "loggers": {"inkproof": {"level": settings.log_level.upper()}},
        }
    )
