"""ONNX Runtime sessions whose threads do not spin between calls."""

import threading
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import onnxruntime

from inkproof.arrays import Floats

CPU_ONLY = ("CPUExecutionProvider",)
_CONTENTION_COOLDOWN_SECONDS = 1.0


class NetworkSession:
    """Runs a single call on `threads` threads, and concurrent calls on one thread each."""

    def __init__(self, path: Path, threads: int, providers: Sequence[str]) -> None:
        self._serial_session = create_session(path, 1, providers)
        self._parallel_session = create_session(path, threads, providers) if threads > 1 else self._serial_session
        self._active_thread_ids: set[int] = set()
        self._contended_until = 0.0

    def run(self, output_name: str, batch: Floats) -> Floats:
        self._active_thread_ids.add(threading.get_ident())
        try:
            if len(self._active_thread_ids) > 1:
                self._contended_until = time.monotonic() + _CONTENTION_COOLDOWN_SECONDS
            session = self._serial_session if time.monotonic() < self._contended_until else self._parallel_session
            output: Floats = session.run([output_name], {"input": batch})[0]
            return output
        finally:
            self._active_thread_ids.discard(threading.get_ident())


def create_session(path: Path, threads: int = 1, providers: Sequence[str] = CPU_ONLY) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Input shapes vary with the image, and a memory pattern cached for each shape would grow without bound.
    options.enable_mem_pattern = False
    _register_shared_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    return onnxruntime.InferenceSession(path, options, providers=list(providers))


@cache
def _register_shared_arena() -> None:
    """Share one arena among all sessions: separate arenas would each retain their peak allocation."""
    memory_info = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory_info, onnxruntime.OrtArenaCfg({}))
