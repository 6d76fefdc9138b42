"""Writes datasets of synthetic writers, or of recorded pen trajectories rendered with the pen models."""

import csv
import gzip
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import make_interp_spline

from inkproof.arrays import Floats, Pixels
from inkproof.parallel import map_with_progress
from inkproof.synthetic.motor import Trajectory
from inkproof.synthetic.pens import render_with_random_pen
from inkproof.synthetic.specimens import render_sample

_Recording = tuple[tuple[int, int, bool], list[list[tuple[float, float]]]]


def write_synthetic_dataset(directory: Path, writers: range, genuine: int, forged: int, jobs: int = 0) -> None:
    map_with_progress(partial(_write_writer_images, directory, genuine, forged), writers, "Writing", jobs)


def write_recorded_dataset(directory: Path, table: Path, jobs: int = 0) -> None:
    """Render `table`, a gzipped CSV of writer, sample, genuine, x, y (upwards) and pen_down (0 starts a stroke)."""
    recordings: dict[tuple[int, int, bool], list[list[tuple[float, float]]]] = defaultdict(list)
    with gzip.open(table, "rt", encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            strokes = recordings[int(row["writer"]), int(row["sample"]), row["genuine"] == "0"]
            if row["pen_down"] == "0" or not strokes:
                strokes.append([])
            strokes[-1].append((float(row["x"]), float(row["y"])))
    map_with_progress(partial(_write_recording, directory), list(recordings.items()), "Drawing", jobs)


def _write_writer_images(directory: Path, genuine: int, forged: int, writer: int) -> None:
    for is_forged, count in ((False, genuine), (True, forged)):
        for index in range(count):
            _save_image(directory, writer, index, is_forged, render_sample(writer, index, is_forged))


def _write_recording(directory: Path, recording: _Recording) -> None:
    key, strokes = recording
    trajectory: Trajectory = [_interpolate_stroke(np.array(stroke)) for stroke in strokes if len(stroke) > 1]
    _save_image(directory, *key, render_with_random_pen(trajectory, np.random.default_rng(key)))


def _interpolate_stroke(points: Floats) -> Floats:
    """Upsample `points` by 3 with a spline, since a tablet undersamples fast curves."""
    spline = make_interp_spline(np.arange(len(points)), points, k=min(3, len(points) - 1))
    path = spline(np.linspace(0, len(points) - 1, 3 * len(points)))
    return np.column_stack([path, np.full(len(path), 0.85)])


def _save_image(directory: Path, writer: int, index: int, forged: bool, image: Pixels) -> None:
    path = directory / f"{writer:05}" / ("forged" if forged else "genuine") / f"{index:02}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes())
