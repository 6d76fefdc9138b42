"""Deterministic signature images of synthetic writers, each identified by its seed."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.preprocessing import NormalizedInk, normalize_ink, remove_background
from inkproof.synthetic.pens import PENS, render_trajectory, render_with_random_pen, simulate_scan
from inkproof.synthetic.plans import generate_cursive_name
from inkproof.synthetic.writers import Writer

# From this number up, writers are easy by construction: low variation, a full name, and inaccurate forgeries.
FIRST_EASY_WRITER = 900_000
DEMO_WRITERS = range(FIRST_EASY_WRITER, FIRST_EASY_WRITER + 3)
_EASY_VARIATION, _EASY_FORGERY_ERROR = 0.9, 3.0
_OFFICE_PENS = ("ballpoint", "gel")


def generate_writer(number: int) -> Writer:
    rng = np.random.default_rng(number)
    if number < FIRST_EASY_WRITER:
        return Writer.generate(rng)
    return replace(Writer.generate(rng, generate_cursive_name(rng, word_count=2)), variation=_EASY_VARIATION)


def render_sample(writer: int, index: int, forged: bool) -> Pixels:
    model, rng = generate_writer(writer), np.random.default_rng([writer, index, 1 + forged])
    if writer < FIRST_EASY_WRITER:
        return render_with_random_pen(model.generate_forgery(rng) if forged else model.generate_genuine(rng), rng)
    trajectory = model.generate_imitation(rng, _EASY_FORGERY_ERROR) if forged else model.generate_genuine(rng)
    return simulate_scan(render_trajectory(trajectory, PENS[rng.choice(_OFFICE_PENS)], rng), rng)


def render_sample_ink(writer: int, index: int = 0, forged: bool = False) -> NormalizedInk:
    ink = normalize_ink(remove_background(render_sample(writer, index, forged)).ink_intensity)
    assert ink is not None
    return ink


@dataclass(frozen=True)
class SyntheticSample:
    """Renders a PNG on demand, with the `read_bytes` method of a `Path`."""

    writer: int
    index: int
    is_forged: bool

    def read_bytes(self) -> bytes:
        return cv2.imencode(".png", render_sample(self.writer, self.index, self.is_forged))[1].tobytes()


def render_genuine_png(writer: int, index: int) -> bytes:
    return SyntheticSample(writer, index, is_forged=False).read_bytes()


def render_forged_png(writer: int, index: int) -> bytes:
    return SyntheticSample(writer, index, is_forged=True).read_bytes()
