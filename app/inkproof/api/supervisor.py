"""Starts worker processes on a shared listening socket, replaces those that fail, and stops them on a signal.

uvicorn's own supervisor keeps listening during shutdown, restarts on SIGHUP and respawns a crashing worker for ever.
"""

import logging
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from uvicorn.config import STARTUP_FAILURE

log = logging.getLogger(__name__)

MAX_RESTARTS = 5  # of one worker within RESTART_WINDOW_SECONDS
RESTART_WINDOW_SECONDS = 300
HEARTBEAT_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.25
_NO_HEARTBEAT_YET = -1
_spawn_context = multiprocessing.get_context("spawn")


class WorkerError(RuntimeError):
    """A worker cannot be kept running."""


@dataclass(frozen=True)
class WorkerChannel:
    """A worker's connection to the supervisor."""

    listener: socket.socket
    shutdown_pipe: Connection
    missed_poll_count: c_int  # counts polls and not time, so that a suspended process group is not taken for hung

    def send_heartbeat(self) -> None:
        self.missed_poll_count.value = 0

    def wait_for_shutdown(self) -> None:
        """Block until the supervisor requests a shutdown or dies. Either closes the pipe."""
        with suppress(EOFError, OSError):
            self.shutdown_pipe.recv_bytes()


class _Worker:
    """One worker slot. Its process is replaced on failure."""

    def __init__(self, target: Callable[[WorkerChannel], None], listener: socket.socket) -> None:
        self._target, self._listener = target, listener
        self._restart_times: list[float] = []
        self._start_process()

    def check_health(self) -> None:
        """Replace the process if it has exited or hung. Raise WorkerError if a restart cannot help."""
        if self._missed_poll_count.value != _NO_HEARTBEAT_YET:
            self._missed_poll_count.value += 1
        if self._missed_poll_count.value * _POLL_SECONDS > HEARTBEAT_TIMEOUT_SECONDS:
            log.error("Worker %s sent no heartbeat for %s seconds", self.process.pid, HEARTBEAT_TIMEOUT_SECONDS)
            self.join_process(timeout=0)
        exit_code = self.process.exitcode
        if exit_code is None:
            return
        if exit_code == STARTUP_FAILURE:
            raise WorkerError("A worker could not start. The log above has the cause.")
        now = time.monotonic()
        self._restart_times = [start for start in self._restart_times if now - start < RESTART_WINDOW_SECONDS] + [now]
        if len(self._restart_times) > MAX_RESTARTS:
            raise WorkerError(
                f"A worker exited {len(self._restart_times)} times within {RESTART_WINDOW_SECONDS} seconds, "
                f"last with exit code {exit_code}. Check the log and the memory limit."
            )
        log.error("Worker %s exited with code %s and is restarted", self.process.pid, exit_code)
        self.request_shutdown()
        self._start_process()

    def request_shutdown(self) -> None:
        self._shutdown_pipe.close()

    def join_process(self, timeout: float) -> None:
        """Wait `timeout` seconds for the process to exit, then kill it."""
        self.process.join(timeout)
        self.process.kill()
        self.process.join()

    def _start_process(self) -> None:
        read_end, self._shutdown_pipe = _spawn_context.Pipe(duplex=False)
        self._missed_poll_count = _spawn_context.RawValue(c_int, _NO_HEARTBEAT_YET)
        channel = WorkerChannel(self._listener, read_end, self._missed_poll_count)
        self.process = _spawn_context.Process(target=self._target, args=(channel,))
        with read_end:
            self.process.start()


class Supervisor:
    """Runs `target`, which must be picklable, in `worker_count` processes."""

    def __init__(self, target: Callable[[WorkerChannel], None], worker_count: int, shutdown_timeout: float) -> None:
        self._target, self._worker_count, self._shutdown_timeout = target, worker_count, shutdown_timeout
        self._should_exit = False

    def request_shutdown(self, *_: object) -> None:
        """Make `run` return. Safe as a signal handler."""
        self._should_exit = True

    def run(self, listener: socket.socket) -> None:
        """Supervise until `request_shutdown` or a WorkerError. Close `listener` before the workers drain."""
        workers: list[_Worker] = []
        try:
            workers.extend(_Worker(self._target, listener) for _ in range(self._worker_count))
            while not self._should_exit:
                for worker in workers:
                    worker.check_health()
                wait([worker.process.sentinel for worker in workers], _POLL_SECONDS)
        finally:
            listener.close()
            for worker in workers:
                worker.request_shutdown()
            deadline = time.monotonic() + self._shutdown_timeout
            for worker in workers:
                worker.join_process(max(deadline - time.monotonic(), 0))


def install_shutdown_handler(handler: Callable[..., None]) -> None:
    """Call `handler` on SIGINT, SIGTERM, SIGBREAK and SIGHUP, except for a SIGHUP that `nohup` has disabled."""
    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, handler)
