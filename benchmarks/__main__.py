"""Runs the benchmarks against a real server on each database. Linux only."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import create_engine
from threadpoolctl import threadpool_limits

from benchmarks import latency, load, scale
from benchmarks.harness import measure_seconds, print_value
from benchmarks.stages import measure_stages
from inkproof.api.capacity import get_default_worker_count
from tests.support.postgres import Postgres
from tests.support.servers import INKPROOF, Server


def measure_service(directory: Path, database_url: str, memory_request_count: int, is_smoke_test: bool) -> None:
    writer_count, request_count, user_count = (2, 12, 600) if is_smoke_test else (12, 600, 100_000)
    start, settings = time.perf_counter(), {"MAX_REJECTS_PER_HOUR": 0, "DATABASE_URL": database_url}
    with Server(directory / "data", **settings, WORKERS=get_default_worker_count()) as server:
        print_value("start to ready", time.perf_counter() - start, "s")
        latency.compare_with_signet(server, writer_count)
        latency.measure_large_inputs(server, writer_count // 2)
        latency.measure_interfaces(server, directory, writer_count)
        generator = load.LoadGenerator(writer_count, request_count)
        with Server(directory / "data", **settings, THREADS=1) as single_thread_server:
            single_core_rate = generator.measure_single_core_rate(single_thread_server)
        generator.measure_throughput(server, directory, single_core_rate)
        generator.measure_cheques(server, directory)
    with Server(directory / "data", **settings) as server:
        scale.measure_large_database(server, create_engine(database_url), user_count, writer_count)
        if memory_request_count:
            generator.measure_memory(server, memory_request_count)


def main(
    calls: Annotated[int, typer.Option(help="Verifications over which memory is measured; 0 for none.")] = 5000,
    postgresql: Annotated[bool, typer.Option(help="Needs PostgreSQL's programs installed.")] = True,
    smoke: Annotated[bool, typer.Option(help="Check that the benchmarks run, with too few calls to measure.")] = False,
) -> None:
    print("In process")
    help_seconds = min(measure_seconds(subprocess.run, [INKPROOF, "--help"], capture_output=True) for _ in range(3))
    print_value("inkproof --help", help_seconds, "s")
    with threadpool_limits(1):
        measure_stages(writer_count=2 if smoke else 20)
    with tempfile.TemporaryDirectory() as directory:
        print("SQLite")
        database_url = f"sqlite:///{directory}/data/inkproof.db"
        measure_service(Path(directory), database_url, min(calls, 10) if smoke else calls, smoke)
    if postgresql:
        with tempfile.TemporaryDirectory() as directory, Postgres() as cluster:
            print("PostgreSQL")
            measure_service(Path(directory), cluster.new_database(), 0, smoke)


typer.run(main)
