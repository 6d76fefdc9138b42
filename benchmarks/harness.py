"""Inputs, timers and output that the benchmarks share."""

import io
import subprocess
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import httpx2
from PIL import Image

from inkproof.synthetic.specimens import render_sample
from tests.support.servers import Server

FIRST_WRITER = 500  # not used by training, the demo or the tests
REFERENCE_COUNT = 5
_MAX_ENROLLMENT_ATTEMPTS = 10

_sample_indices = count()


def measure_seconds(function: Callable[..., object], *args: object, **kwargs: object) -> float:
    """Time one call. Raise if it returns an HTTP error, or a repeat, which the service answers without scoring."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    elapsed = time.perf_counter() - start
    if isinstance(result, httpx2.Response) and result.raise_for_status().json().get("repeat"):
        raise RuntimeError(f"{result.request.url.path} got a file that was sent before.")
    return elapsed


def measure_enrollment(server: Server, user_id: str, render_files: Callable[[], list[bytes]]) -> float:
    """Enroll `user_id` and return the seconds taken. Files that the service refuses are replaced by new ones."""
    for _ in range(_MAX_ENROLLMENT_ATTEMPTS):
        files, start = render_files(), time.perf_counter()
        response = server.enroll(user_id, files)
        if response.is_success:
            return time.perf_counter() - start
        print(f"  (the enrollment of {user_id} was refused: {response.json()['code']})")
    raise RuntimeError(f"Cannot enroll {user_id}: {response.text}")


def print_value(name: str, value: float, unit: str, detail: str = "") -> None:
    print(f"  {name:54}{value:8.2f} {unit:3}  {detail}", flush=True)


def print_ratio(name: str, numerator_seconds: float, denominator_seconds: float) -> None:
    detail = f"{1000 * numerator_seconds:.1f} ms / {1000 * denominator_seconds:.1f} ms"
    print_value(name, numerator_seconds / denominator_seconds, "x", detail)


def encode_image(image: Image.Image, image_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def render_signature(writer: int) -> Image.Image:
    """Return a signature that no earlier call returned, so that it is neither a repeat nor a replay."""
    return Image.fromarray(render_sample(FIRST_WRITER + writer, next(_sample_indices), forged=False))


def render_scan(writer: int) -> bytes:
    return encode_image(render_signature(writer), "JPEG", quality=90)


def render_references(writer: int, reference_count: int = REFERENCE_COUNT) -> list[bytes]:
    return [render_scan(writer) for _ in range(reference_count)]


def center_on_page(image: Image.Image, page_size: tuple[int, int], width_fraction: float) -> Image.Image:
    width = round(width_fraction * page_size[0])
    image = image.resize((width, round(image.height * width / image.width)), Image.Resampling.BICUBIC)
    page = Image.new("L", page_size, image.getpixel((0, 0)))
    page.paste(image, ((page_size[0] - image.width) // 2, (page_size[1] - image.height) // 2))
    return page.convert("RGB")


def read_memory_megabytes(pid: int, field: str = "VmRSS") -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def run_command(command: Sequence[str | Path], expected_statuses: Sequence[int] = (0,)) -> None:
    completed = subprocess.run(command, capture_output=True, text=True)
    if completed.returncode not in expected_statuses:
        raise RuntimeError(f"{command[1]} exited with {completed.returncode}: {completed.stdout}{completed.stderr}")
