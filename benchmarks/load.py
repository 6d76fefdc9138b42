"""Throughput and memory under concurrent requests."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    center_on_page,
    encode_image,
    measure_seconds,
    print_ratio,
    print_value,
    read_memory_megabytes,
    render_scan,
    render_signature,
    run_command,
)
from inkproof.synthetic.cash_letters import create_cheque, write_cash_letter
from inkproof.synthetic.sample_documents import render_cheque
from tests.support.servers import INKPROOF, Server

_CONCURRENCY = 16


@dataclass(frozen=True)
class LoadGenerator:
    """Sends verifications for the enrolled users "0" to `writer_count - 1`, each with a new signature."""

    writer_count: int
    request_count: int  # per measurement

    def measure_single_core_rate(self, server: Server) -> float:
        """Return the requests per second of one client. `server` must have been started with one thread."""
        for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})
        self._verify_scans(server, self.request_count // 6, concurrency=1)
        return self._verify_scans(server, self.request_count // 3, concurrency=1)[0]

    def measure_throughput(self, server: Server, directory: Path, single_core_rate: float) -> None:
        self._verify_scans(server, self.request_count // 3, _CONCURRENCY)  # fills each worker's template cache
        rate, durations = self._verify_scans(server, self.request_count, _CONCURRENCY)
        detail = f"{rate:.0f} / {single_core_rate:.0f} per second"
        print_value("throughput: 16 clients / one client on one core", rate / single_core_rate, "x", detail)
        print_ratio(
            "16 clients: 99th percentile / median", float(np.quantile(durations, 0.99)), float(np.median(durations))
        )

        rows = ["user_id,image"]
        for index, writer in enumerate(self._list_writers(self.request_count)):
            (directory / f"{index}.jpg").write_bytes(render_scan(writer))
            rows.append(f"{writer},{index}.jpg")
        (directory / "manifest.csv").write_text("\n".join(rows))
        batch_rate = self.request_count / _measure_batch(server, directory / "manifest.csv")
        print_value("verify-batch / 16 clients", batch_rate / rate, "x", f"{batch_rate:.0f} per second")

    def measure_cheques(self, server: Server, directory: Path) -> None:
        """Verify cheques with one signature against accounts with two signers."""
        for writer in range(self.writer_count):
            account = {"signers": [str(writer), str((writer + 1) % self.writer_count)], "rules": [{"signatures": 1}]}
            server.put(f"/accounts/{writer}", json=account).raise_for_status()

        def create_requests(request_count: int) -> list[Callable[[], object]]:
            requests: list[Callable[[], object]] = []
            for index, writer in enumerate(self._list_writers(request_count)):
                files = {"image": encode_image(render_cheque([render_scan(writer)], index).image, "JPEG", quality=85)}
                requests.append(partial(server.post, f"/accounts/{writer}/verify", data={"amount": "1"}, files=files))
            return requests

        _, durations = _send_requests(create_requests(self.request_count // 12), concurrency=1)
        print_value("cheque on an account, JPEG", 1000 * float(np.median(durations)), "ms")
        rate, _ = _send_requests(create_requests(self.request_count // 3), _CONCURRENCY)
        print_value("cheques on accounts, 16 clients", rate, "/s")

        writers = self._list_writers(self.request_count // 2)
        with (directory / "day.x937").open("wb") as file:
            cheques = (
                create_cheque(str(writer), [render_scan(writer)], 100, seed) for seed, writer in enumerate(writers)
            )
            write_cash_letter(file, cheques)
        print_value("cash letter, verify-batch", len(writers) / _measure_batch(server, directory / "day.x937"), "/s")

    def measure_memory(self, server: Server, request_count: int) -> None:
        for part_count in (request_count // 10, request_count - request_count // 10):
            self._verify_scans(server, part_count, concurrency=4)
            print_value(f"memory after {part_count} more requests", read_memory_megabytes(server.process.pid), "MB")
        formats = [("PNG", {"compress_level": 1}), ("JPEG", {"quality": 95}), ("WEBP", {"method": 0})]
        uploads = [
            encode_image(center_on_page(render_signature(0), (9400, 6350), 0.5), image_format, **options)
            for image_format, options in islice(cycle(formats), self.writer_count)
        ]
        _send_requests([partial(server.verify, upload, "0") for upload in uploads], _CONCURRENCY)
        peak_megabytes = read_memory_megabytes(server.process.pid, "VmHWM")
        print_value(f"peak memory, {len(uploads)} 60-megapixel uploads at once", peak_megabytes, "MB")

    def _list_writers(self, request_count: int) -> list[int]:
        return [index % self.writer_count for index in range(request_count)]

    def _verify_scans(self, server: Server, request_count: int, concurrency: int) -> tuple[float, list[float]]:
        writers = self._list_writers(request_count)
        return _send_requests(
            [partial(server.verify, render_scan(writer), str(writer)) for writer in writers], concurrency
        )


def _send_requests(requests: Sequence[Callable[[], object]], concurrency: int) -> tuple[float, list[float]]:
    """Return the requests per second, and the duration of each in seconds."""
    start = time.perf_counter()
    with ThreadPoolExecutor(concurrency) as pool:
        durations = list(pool.map(measure_seconds, requests))
    return len(requests) / (time.perf_counter() - start), durations


def _measure_batch(server: Server, input_path: Path) -> float:
    """Return the seconds that `inkproof verify-batch` takes, start-up included. Raise if a row is an error."""
    options = ["--out", f"{input_path}.results.csv", "--url", server.url, "--key", server.key]
    return measure_seconds(run_command, [INKPROOF, "verify-batch", input_path, *options])
