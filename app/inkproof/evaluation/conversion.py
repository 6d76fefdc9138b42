"""Converts a bundle of an earlier format to the current one."""

import shutil
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from inkproof.answers import OperatingPoint
from inkproof.inference.bundle import (
    CALIBRATION_FILE,
    CONVERTIBLE_FORMATS,
    TRAINED_FILES,
    validate_bundle,
    write_manifest,
)
from inkproof.inference.calibration import Calibration
from inkproof.resources import get_resource_directory

_SHIPPED_THRESHOLDS = {  # by format
    2: {"lenient": -1.48, "balanced": 0.05, "strict": 1.02, "very_strict": 2.7},
    3: {"lenient": -1.55, "balanced": 0.0, "strict": 1.29, "very_strict": 3.24},
}


class _EarlierCalibration(BaseModel):
    operating_points: dict[str, OperatingPoint]


def copy_networks(source: Path, output_directory: Path) -> None:
    validate_bundle(source)
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in TRAINED_FILES:
        shutil.copyfile(source / name, output_directory / name)


def convert_bundle(source: Path, output_directory: Path) -> list[str]:
    """Write the shipped bundle with the operating points of `source`, and return notes for the operator.

    The networks and scorers of `source` take inputs that are no longer computed. Every format scores in
    log-likelihood ratios, so a threshold that was raised over the shipped one is raised by as much again. One that
    was lowered compensated for the earlier model and would now raise the FAR, so it is reset.
    """
    earlier_thresholds = _SHIPPED_THRESHOLDS[validate_bundle(source, CONVERTIBLE_FORMATS).format]
    source_points = _EarlierCalibration.model_validate_json((source / CALIBRATION_FILE).read_bytes()).operating_points
    copy_networks(get_resource_directory("models"), output_directory)
    calibration = Calibration.read(get_resource_directory("models"))
    shipped_points, notes = dict(calibration.operating_points), []
    for name, source_point in source_points.items():
        base_name = name if name in shipped_points else "balanced"
        increase, point = round(source_point.threshold - earlier_thresholds[base_name], 1), shipped_points[base_name]
        calibration.operating_points[name] = _raise_threshold(point, increase, calibration) if increase > 0 else point
        notes.append(f"{name}: {source_point.threshold:.2f} is now {calibration.operating_points[name].threshold:.2f}.")
    calibration.write(output_directory)
    write_manifest(output_directory)
    return [
        *notes,
        "The new bundle has the shipped networks, and your thresholds where they were stricter than the shipped ones. "
        "To fit it to your signatures again, run `inkproof calibrate` on your dataset or with --store, or "
        "`inkproof train --from` if you had trained.",
    ]


def _raise_threshold(point: OperatingPoint, increase: float, calibration: Calibration) -> OperatingPoint:
    threshold = point.threshold + increase
    thresholds, frrs, fars = np.array([(entry.threshold, entry.frr, entry.far) for entry in calibration.det]).T
    frr, far = (float(np.interp(threshold, thresholds, rates)) for rates in (frrs, fars))
    return OperatingPoint(threshold=threshold, frr=frr, far_skilled=far, far_random=point.far_random)
