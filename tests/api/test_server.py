import asyncio
import socket
from types import SimpleNamespace

import pytest

from inkproof.api import capacity, server

GIB = 2**30


@pytest.mark.parametrize(
    "cores, memory, workers",
    [(1, 64 * GIB, 1), (2, 2 * GIB, 2), (8, 2 * GIB, 2), (8, GIB // 2, 1), (96, 512 * GIB, 16)],
)
def test_worker_count_is_bounded_by_cores_and_memory(cores, memory, workers):
    assert capacity.compute_worker_count(cores, memory) == workers


def test_read_memory_limits_supports_cgroups_v1_and_v2(tmp_path):
    files = {
        "membership": "0::/system.slice/inkproof.service\n4:memory:/docker/abc\n",
        "system.slice/inkproof.service/memory.max": "max\n",
        "system.slice/memory.max": "1000\n",
        "other.slice/memory.max": "1\n",
        "memory/memory.limit_in_bytes": "2000\n",  # a container sees its own group as the root
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert capacity.read_memory_limits(tmp_path, tmp_path / "membership") == [1000, 2000]
    assert capacity.read_memory_limits(tmp_path, tmp_path / "none") == []


def test_listener_sets_tcp_nodelay_under_asyncio():
    async def get_accepted_option():
        def handle_connection(_, writer):
            option.set_result(writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
            writer.close()

        option, listener = asyncio.Future(), server.create_listener("127.0.0.1", 0)
        async with await asyncio.start_server(handle_connection, sock=listener):
            with socket.create_connection(listener.getsockname()):
                return await option

    assert asyncio.run(get_accepted_option())


def test_default_worker_count_is_one_on_windows(monkeypatch):
    monkeypatch.setattr(capacity, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(capacity, "cpu_count", lambda: 8)
    assert capacity.get_default_worker_count() == 1
