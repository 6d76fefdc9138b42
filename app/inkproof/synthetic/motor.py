"""The sigma-lognormal model of handwriting: a movement is a sum of overlapping arcs with lognormal speed."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from inkproof.arrays import Floats

Trajectory = list[Floats]  # one (N, 3) array of x, y and pressure for each stroke; y points up

SAMPLES_PER_ARC = 10
_LOG_RESPONSE_TIME = 0.3


@dataclass(frozen=True)
class MotorParameters:
    """A writer's motor traits, which are independent of the text."""

    overlap: float  # an arc's duration over the interval between arcs; a high value rounds corners
    roundness: float  # the fraction of the adjacent turn angles by which an arc curves
    taper: float  # the pressure drop at a stroke's ends; 0 for blunt ends

    @staticmethod
    def generate(rng: Generator) -> MotorParameters:
        return MotorParameters(rng.uniform(0.9, 1.7), rng.uniform(0.2, 0.75), rng.uniform(0.4, 1))


def synthesize_stroke(targets: Floats, motor: MotorParameters, timing: Floats) -> Floats:
    """Return (M, 3) x, y and pressure of a stroke through `targets` (N, 2). `timing` (N,) offsets each arc's start."""
    steps = np.diff(targets[:, 0] + 1j * targets[:, 1]) + 1e-9
    turn_angles = np.angle(steps[1:] / steps[:-1])
    # The pen stops and reverses at a cusp, so only gentler turns round the arcs beside them.
    turn_angles = np.pad(turn_angles * np.cos(turn_angles / 2).clip(0) ** 0.5, 1)
    bend = motor.roundness * (turn_angles[:-1] + turn_angles[1:]) + 1e-4
    starts = np.arange(len(steps)) + timing[:-1]
    time = np.arange(0.4 * motor.overlap, len(steps) - 1 + 1.9 * motor.overlap, 1 / SAMPLES_PER_ARC)
    progress = ndtr(np.log((time[:, None] - starts).clip(1e-6) / motor.overlap) / _LOG_RESPONSE_TIME)
    path = ((np.exp(1j * bend * progress) - 1) / (np.exp(1j * bend) - 1)) @ steps + targets[0, 0] + 1j * targets[0, 1]
    velocity = np.gradient(path)
    pressure = 0.8 - 0.2 * velocity.imag / (np.abs(velocity) + 1e-3)
    arc_length = np.cumsum(np.abs(velocity))
    contact = (np.minimum(arc_length * 4, (arc_length[-1] - arc_length) * 2) + 1.5 / (1 + 4 * arc_length[-1])).clip(
        0, 1
    )
    return np.stack([path.real, path.imag, pressure * (1 - 0.7 * motor.taper * (1 - contact))], 1)


def generate_smooth_noise(rng: Generator, length: int, period: float) -> Floats:
    """Return (length, 2) noise of unit variance, with a period of about `period` samples."""
    phase = np.arange(length)[:, None, None] * rng.uniform(0.5, 1.5, (2, 3)) * 2 * np.pi / period
    waves: Floats = np.sin(phase + rng.uniform(0, 2 * np.pi, (2, 3))).sum(2) / 1.5**0.5
    return waves
