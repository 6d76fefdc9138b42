"""Latency of single requests: against the baseline, by input size, and by interface."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from statistics import median

from PIL import Image

from benchmarks.harness import (
    center_on_page,
    encode_image,
    measure_enrollment,
    measure_seconds,
    print_ratio,
    render_references,
    render_scan,
    run_command,
)
from benchmarks.signet import Signet
from inkproof import Client, SignatureVerifier
from inkproof.synthetic.sample_documents import render_cheque, render_letter, render_signature_card, to_pdf
from tests.support.servers import INKPROOF, Server

_PROBE_COUNT = 8


def _render_a4_page(signature: bytes) -> Image.Image:
    return render_letter([signature]).image.resize((2480, 3508))


_DOCUMENT_RENDERERS: dict[str, Callable[[bytes], bytes]] = {
    "small scan": lambda signature: signature,
    "12-megapixel photo": lambda signature: encode_image(
        center_on_page(Image.open(BytesIO(signature)), (4000, 3000), 0.5), "JPEG"
    ),
    "cheque, JPEG": lambda signature: encode_image(render_cheque([signature]).image, "JPEG", quality=85),
    "page at 300 dpi, JPEG": lambda signature: encode_image(_render_a4_page(signature), "JPEG", quality=85),
    "page at 300 dpi, one-bit TIFF": lambda signature: encode_image(
        _render_a4_page(signature).convert("L").point(lambda level: 255 * (level > 190), "1"),
        "TIFF",
        compression="group4",
    ),
    "page at 300 dpi, PDF": lambda signature: encode_image(_render_a4_page(signature), "PDF", resolution=300),
}


def compare_with_signet(server: Server, writer_count: int) -> None:
    """Time both pipelines on the same probes. Afterwards the users "0" to `writer_count - 1` are enrolled."""
    signet, durations = Signet(), defaultdict(list)
    for writer in range(writer_count):
        references, probes = render_references(writer), [render_scan(writer) for _ in range(_PROBE_COUNT)]
        start = time.perf_counter()
        svm = signet.enroll_writer(references)
        durations["enroll 5", "baseline"].append(time.perf_counter() - start)
        durations["verify", "baseline"] += [measure_seconds(signet.score_probe, svm, probe) for probe in probes]
        time.sleep(0.3)  # until torch's threads stop spinning
        durations["enroll 5", "service"].append(
            measure_enrollment(server, str(writer), partial(render_references, writer))
        )
        durations["verify", "service"] += [measure_seconds(server.verify, probe, str(writer)) for probe in probes]
    for name in ("verify", "enroll 5"):
        baseline_seconds, service_seconds = median(durations[name, "baseline"]), median(durations[name, "service"])
        print_ratio(f"{name}: SigNet pipeline / service", baseline_seconds, service_seconds)


def measure_large_inputs(server: Server, writer_count: int) -> None:
    durations = defaultdict(list)
    for writer in range(writer_count):
        user_id = str(writer)
        for _ in range(3):
            for name, render_document in _DOCUMENT_RENDERERS.items():
                durations[name].append(measure_seconds(server.verify, render_document(render_scan(writer)), user_id))
        files = [*(("references", scan) for scan in render_references(writer)), ("image", render_scan(writer))]
        durations["compare with five references"].append(measure_seconds(server.post, "/compare", files=files))
        durations["search"].append(measure_seconds(server.post, "/search", files={"image": render_scan(writer)}))
        contract = to_pdf([*[render_letter([])] * 19, render_letter([render_scan(writer)])])
        durations["contract of 20 pages, PDF"].append(measure_seconds(server.verify, contract, user_id))
    small_scan_seconds = median(durations.pop("small scan"))
    for name, values in durations.items():
        print_ratio(f"{name} / small scan", median(values), small_scan_seconds)

    def measure_writers(first_writer: int, render_files: Callable[[int], list[bytes]]) -> float:
        writers = range(first_writer, first_writer + writer_count)
        return median(measure_enrollment(server, f"new-{writer}", partial(render_files, writer)) for writer in writers)

    crop_seconds = measure_writers(50, render_references)
    print_ratio("enroll 30 / enroll 5", measure_writers(60, lambda writer: render_references(writer, 30)), crop_seconds)
    card_seconds = measure_writers(70, lambda writer: [render_signature_card(render_references(writer)).to_png()])
    print_ratio("enroll a card of 5 / enroll 5", card_seconds, crop_seconds)


def measure_interfaces(server: Server, directory: Path, writer_count: int) -> None:
    """Time one verification through the library, the Python client and the command, against a bare HTTP request."""
    verifier, durations = SignatureVerifier(), defaultdict(list)
    with Client(server.url, server.key) as client:
        for writer in range(writer_count):
            user_id, template = str(writer), verifier.enroll(render_references(writer))
            for _ in range(3):
                durations["HTTP"].append(measure_seconds(server.verify, render_scan(writer), user_id))
                durations["library"].append(measure_seconds(verifier.verify, template, render_scan(writer)))
                durations["Python client"].append(measure_seconds(client.verify, user_id, render_scan(writer)))
            probe_path = directory / "probe.jpg"
            probe_path.write_bytes(render_scan(writer))
            command = [INKPROOF, "verify", user_id, probe_path, "--url", server.url, "--key", server.key]
            durations["inkproof verify"].append(measure_seconds(run_command, command, (0, 1, 3)))
    http_seconds = median(durations.pop("HTTP"))
    for name, values in durations.items():
        print_ratio(f"{name} / HTTP request", median(values), http_seconds)
