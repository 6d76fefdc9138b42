"""The time of each inference stage, in this process."""

from collections import defaultdict
from statistics import median

from benchmarks.harness import measure_seconds, print_value, render_references, render_scan
from inkproof.imaging.io.document import decode_image
from inkproof.inference.engine import Engine


def measure_stages(writer_count: int) -> None:
    engine, milliseconds = Engine(), defaultdict(list)
    extractor = engine.extractor
    for writer in range(writer_count):
        template = engine.fit_template(
            [extractor.extract_signatures(image)[0].features for image in render_references(writer)]
        )
        content = render_scan(writer)
        image, probe = decode_image(content), extractor.extract_signatures(content)[0]
        durations = {
            "decoding": measure_seconds(decode_image, content),
            "background removal and detection": measure_seconds(extractor.detector.detect_boxes, image),
            "canvas and network": measure_seconds(extractor.feature_extractor.extract_features, probe.ink),
        }
        durations["segmentation and quality"] = measure_seconds(extractor.extract_signatures, content) - sum(
            durations.values()
        )
        durations["orientation, matching, SVM and copy check"] = measure_seconds(
            engine.compare_signature, template, probe
        )
        for stage, seconds in durations.items():
            milliseconds[stage].append(1000 * seconds)
    total = sum(map(median, milliseconds.values()))
    for stage, values in milliseconds.items():
        print_value(stage, median(values), "ms", f"{median(values) / total:.0%}")
