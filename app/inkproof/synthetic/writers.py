"""Synthetic writers: their genuine signatures, with intra-writer variation, and skilled forgeries of them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats
from inkproof.synthetic.motor import (
    SAMPLES_PER_ARC,
    MotorParameters,
    Trajectory,
    generate_smooth_noise,
    synthesize_stroke,
)
from inkproof.synthetic.plans import Plan, generate_plan


@dataclass(frozen=True)
class Writer:
    plan: Plan
    motor: MotorParameters
    timing: list[Floats]
    affine: Floats  # (2, 2): width, slant and rise
    variation: float  # scales the intra-writer noise; about 1 for a stable writer

    @staticmethod
    def generate(rng: Generator, plan: Plan | None = None) -> Writer:
        plan = plan or generate_plan(rng)
        affine = np.array([[rng.lognormal(0, 0.2), rng.normal(0.04, 0.08)], [rng.normal(0.2, 0.25), 1]])
        return Writer(
            plan, MotorParameters.generate(rng), _generate_timing(plan, rng), affine, rng.lognormal(0.25, 0.3)
        )

    def generate_genuine(self, rng: Generator) -> Trajectory:
        noise_scale = self.variation * rng.lognormal(0, 0.2)
        motor = replace(self.motor, overlap=self.motor.overlap * rng.lognormal(0, 0.06 * noise_scale))
        strokes = []
        for targets, timing in zip(_perturb_plan(self.plan, rng, noise_scale), self.timing, strict=True):
            strokes.append(synthesize_stroke(targets, motor, timing + rng.normal(0, 0.05 * noise_scale, len(timing))))
            if len(targets) == 2 and len(strokes) > 2 and rng.random() < 0.04:
                strokes.pop()  # an omitted dot or bar
        return _apply_affine(
            _add_pen_lifts(strokes, rng, 0.004 * noise_scale), self.affine + rng.normal(0, 0.035 * noise_scale, (2, 2))
        )

    def generate_forgery(self, rng: Generator) -> Trajectory:
        """Return a skilled forgery: an imitation with probability 0.6, or else a tracing."""
        if rng.random() < 0.6:
            return self.generate_imitation(rng, error_scale=rng.uniform(0.7, 2))
        return _generate_tracing(self.generate_genuine(rng), rng, error_scale=rng.uniform(0.5, 2))

    def generate_imitation(self, rng: Generator, error_scale: float) -> Trajectory:
        """Return a fluent forgery, with another writer's motor parameters and a perturbed plan."""
        plan = [
            stroke + rng.normal(0, 0.08 * error_scale, stroke.shape)
            for stroke in _perturb_plan(self.plan, rng, error_scale)
        ]
        plan = [
            stroke[(rng.random(len(stroke)) > 0.03 * error_scale) | (np.arange(len(stroke)) < 2)] for stroke in plan
        ]
        affine = self.affine + rng.normal(0, [[0.08, 0.03], [0.1, 0.08]]) * error_scale
        forger = Writer(plan, MotorParameters.generate(rng), _generate_timing(plan, rng), affine, self.variation)
        return _add_pen_lifts(forger.generate_genuine(rng), rng, 0.012)


def _generate_tracing(original: Trajectory, rng: Generator, error_scale: float) -> Trajectory:
    """Redraw `original` in many short arcs, with tremor, blunt ends and pen lifts."""
    motor, tremor = MotorParameters(rng.uniform(0.8, 1.5), rng.uniform(0.2, 0.6), 0), rng.uniform(0.003, 0.025)
    targets = [
        stroke[np.linspace(0, len(stroke) - 1, 2 + len(stroke) * 2 // SAMPLES_PER_ARC).astype(int), :2]
        for stroke in original
    ]
    strokes = [
        synthesize_stroke(stroke, motor, rng.normal(0, 0.1, len(stroke)))
        for stroke in _perturb_plan(targets, rng, error_scale, point_density=2)
    ]
    for stroke in strokes:
        stroke[:, :2] += tremor * generate_smooth_noise(rng, len(stroke), rng.uniform(6, 14))
        stroke[:, 2] = 0.9
    return _apply_affine(_add_pen_lifts(strokes, rng, 0.015), np.eye(2) + rng.normal(0, 0.06 * error_scale, (2, 2)))


def _generate_timing(plan: Plan, rng: Generator) -> list[Floats]:
    return [rng.normal(0, 0.13, len(stroke)) for stroke in plan]


def _perturb_plan(plan: Plan, rng: Generator, noise_scale: float, point_density: float = 1) -> Plan:
    """Add noise to each target point, to each stroke's position and to the spacing."""
    perturbed, spacing_offset = [], 0.0
    for stroke in plan:
        steps = np.diff(stroke, axis=0, prepend=stroke[:1])
        step_scale = (0.3 + np.hypot(*steps.T)[:, None]) ** 0.7
        target_noise = 0.055 / point_density * step_scale * rng.normal(
            size=stroke.shape
        ) + 0.07 * generate_smooth_noise(rng, len(stroke), 12 * point_density)
        spacing = np.cumsum(rng.normal(0, 0.035 * noise_scale / point_density, len(stroke))) + spacing_offset
        perturbed.append(stroke + noise_scale * (target_noise + rng.normal(0, 0.07, 2)) + np.outer(spacing, (1, 0)))
        spacing_offset = 0.7 * spacing[-1]
    return perturbed


def _add_pen_lifts(strokes: Trajectory, rng: Generator, probability: float) -> Trajectory:
    """Insert a short pen lift with `probability` in each fifth of an arc."""
    result = []
    for stroke in strokes:
        first, *others = np.split(
            stroke, 8 + 2 * np.flatnonzero(rng.random(max(len(stroke) - 16, 0) // 2) < probability)
        )
        result += [first, *(part[2:] for part in others if len(part) > 4)]
    return result


def _apply_affine(strokes: Trajectory, affine: Floats) -> Trajectory:
    return [np.column_stack([stroke[:, :2] @ affine, stroke[:, 2]]) for stroke in strokes]
