"""Patterns that cover a sheet: security print, tints, dither, emblems, diagrams and photographic textures.

Each generator returns coverage from 0 to 255, unless its docstring says otherwise.
"""

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels

type Shape = tuple[int, ...]


def generate_security_print(shape: Shape, rng: Generator) -> Pixels:
    generators = (_generate_guilloche, _generate_rosettes, _generate_tiles, _generate_dither, _generate_curve_family)
    return generators[rng.integers(len(generators))](shape, rng)


def generate_tint(shape: Shape, rng: Generator) -> Pixels:
    """Generate flat shapes with sharp edges, which adaptive binarization turns into broken curves."""
    layer = np.zeros(shape[:2], np.uint8)
    kind = rng.integers(4)
    if kind == 0:  # contour levels, as in marbled paper or a landscape
        coarse = rng.random(rng.integers(2, 14, 2).tolist(), np.float32)
        field = cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)
        level_count = int(rng.integers(2, 7))
        return cv2.LUT(cv2.convertScaleAbs(field, alpha=level_count), rng.integers(256, size=256, dtype=np.uint8))
    for _ in range(rng.integers(1, 9)):
        level, center = (int(rng.integers(60, 256)),), _sample_point(shape, rng)
        thickness = -1 if rng.random() < 0.65 else int(rng.integers(3, 30))
        if kind == 1:
            axes = rng.lognormal(-0.3, 0.9, 2).clip(max=6) * min(shape[:2])
            cv2.ellipse(layer, (center.tolist(), axes.tolist(), rng.uniform(0, 180)), level, thickness)
            continue
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 9))) if kind == 2 else np.linspace(0, 6.283, 160)
        lobes = 1 + rng.uniform(0, 0.6) * np.sin(rng.integers(2, 9) * angles + rng.uniform(0, 6))
        radii = lobes * rng.lognormal(-1, 0.8) * min(shape[:2])
        outline = [(center + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(np.int32)]
        if thickness < 0:
            cv2.fillPoly(layer, outline, level)
        else:
            cv2.polylines(layer, outline, True, level, thickness)
    return layer


def generate_emblem(rng: Generator) -> Pixels:
    """Generate a logo, seal or ornament, 120 pixels high."""
    shape = (120, int(120 * rng.choice([1, rng.uniform(0.7, 3)])))
    layer: Pixels = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(1, 6)):
        corner_count = rng.choice([3, 4, 4, 5, 12, 40])
        angles = np.linspace(0, 2 * np.pi, corner_count, endpoint=False) + rng.choice([0, np.pi / 4, rng.random()])
        radii = rng.uniform(15, 58) * (1 - rng.choice([0, 0.15, 0.5]) * (np.arange(corner_count) % 2))
        center = (shape[1] // 2, 60) if rng.random() < 0.5 else _sample_point(shape, rng)
        outline = [(center + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(np.int32)]
        if rng.random() < 0.4:
            fill = np.full(shape, rng.choice([0, 0, 120, 255]), np.uint8)
        else:
            fill = (generate_security_print, generate_texture)[rng.integers(2)](shape, rng)
        layer = cv2.copyTo(fill, cv2.fillPoly(np.zeros_like(layer), outline, (1,)), layer)
        cv2.polylines(layer, outline, True, (255,), int(rng.integers(1, 6)))
    if rng.random() < 0.4:  # scrollwork, which differs from handwriting by its symmetry
        layer = np.maximum(layer * (rng.random() < 0.5), cv2.resize(_generate_rosettes((50, 50), rng), shape[::-1]))
    return np.maximum(layer, layer[:, ::-1]) if rng.random() < 0.4 else layer


def generate_diagram(rng: Generator) -> Pixels:
    """Generate straight segments with labels, as in a chemical formula or a graph, 120 pixels high."""
    layer = np.zeros((120, int(rng.uniform(80, 300))), np.uint8)
    segment_length, angle_step = rng.uniform(10, 35), rng.choice([np.pi / 3, np.pi / 2, rng.uniform(0.3, 1.2)])
    points, thickness = [np.array(layer.shape[::-1]) / 2], int(rng.integers(1, 3))
    for _ in range(rng.integers(5, 28)):
        start = points[-1] if rng.random() < 0.7 else points[rng.integers(len(points))]
        angle = angle_step * rng.integers(12)
        points.append(start + segment_length * rng.choice([1, 1, 2]) * np.array([np.cos(angle), np.sin(angle)]))
        cv2.polylines(layer, [np.stack([start, points[-1]]).astype(np.int32)], False, (255,), thickness, cv2.LINE_AA)
        if rng.random() < 0.3:
            label = "".join(rng.choice(list("CHON0123"), rng.integers(1, 4)))
            cv2.putText(layer, label, points[-1].astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255,))
    return layer


def generate_texture(shape: Shape, rng: Generator) -> Pixels:
    """Generate a grayscale image with the statistics of a photograph: multiscale noise, shapes and thin strands."""
    image = generate_smooth_noise(shape, rng)
    for _ in range(min(int(rng.lognormal(2, 1)), 40)):
        axes = rng.lognormal(-2, 0.7, 2) * min(shape[:2])
        cv2.ellipse(
            image, (_sample_point(shape, rng).tolist(), axes.tolist(), rng.uniform(0, 180)), (rng.random(),), -1
        )
    strand_count = min(int(rng.lognormal(4, 1.5)), 600)
    angles = rng.uniform(0, np.pi) + np.cumsum(rng.normal(0, 0.3, (strand_count, 5)), 1)
    offsets = rng.lognormal(1.3, 0.8) * np.cumsum(np.stack([np.cos(angles), np.sin(angles)], 2), 1)
    strands = (rng.random((strand_count, 1, 2)) * shape[1::-1] + offsets).astype(np.int32)
    for group in np.array_split(strands, 4):
        cv2.polylines(image, list(group), False, (rng.random(),), int(rng.integers(1, 3)))
    blend: Floats = 0.6 * cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.6)) + 0.4 * generate_smooth_noise(
        shape, rng
    )
    texture: Pixels = cv2.convertScaleAbs(blend, alpha=255)
    return texture


def generate_smooth_noise(shape: Shape, rng: Generator) -> Floats:
    """Generate value noise of 7 octaves, from 0 to 1."""
    noise: Floats = rng.random((3, 3), np.float32)
    persistence = rng.uniform(0.5, 0.85)
    for octave in range(1, 7):
        side = 3 * 2**octave
        noise = cv2.resize(noise, (side, side)) + persistence**octave * (rng.random((side, side), np.float32) - 0.5)
    return cv2.resize(noise.clip(0, 1), shape[1::-1])


def _sample_point(shape: Shape, rng: Generator) -> Floats:
    point: Floats = rng.random(2) * shape[1::-1]
    return point


def _draw_curves(curves: list[Floats], shape: Shape, rng: Generator) -> Pixels:
    layer, subpixel_curves = np.zeros(shape[:2], np.uint8), [(curve * 16).astype(np.int32) for curve in curves]
    return cv2.polylines(layer, subpixel_curves, False, (255,), int(rng.choice([1, 1, 1, 2, 2, 3])), cv2.LINE_8, 4)


def _generate_guilloche(shape: Shape, rng: Generator) -> Pixels:
    if rng.random() < 0.2:
        return np.ascontiguousarray(_generate_guilloche(shape[1::-1], rng).T)
    x, amplitude, period = np.arange(-8, shape[1] + 8, 6.0), rng.uniform(0, 45), rng.uniform(6, 70)
    pitch, phase_step, slope = rng.uniform(6, 28), rng.uniform(0, 1), rng.normal(0, 0.3) * (rng.random() < 0.3)
    margin = amplitude + abs(slope) * shape[1]
    curves = [
        np.stack([x, y + slope * x + sign * amplitude * np.sin(x / period + phase_step * y / pitch)], 1)
        for y in np.arange(-margin, shape[0] + margin, pitch)
        for sign in (1, -1)[: 1 + (pitch > 14)]
    ]
    return _draw_curves(curves, shape, rng)


def _generate_rosettes(shape: Shape, rng: Generator) -> Pixels:
    angles, curves = np.linspace(0, 2 * np.pi * rng.integers(4, 14), 2000), []
    for _ in range(rng.integers(1, 4)):
        size, amplitude, petal_count = rng.uniform(0.15, 0.9) * min(shape[:2]), rng.uniform(0.1, 0.6), rng.uniform(3, 9)
        radii = size * (1 + amplitude * np.sin(angles * petal_count))
        curves.append(_sample_point(shape, rng) + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1))
    return _draw_curves(curves, shape, rng)


def _generate_curve_family(shape: Shape, rng: Generator) -> Pixels:
    """Generate long sweeping curves that are interpolated between two cubic Bezier curves."""
    t = np.linspace(0, 1, 50)[:, None]
    basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    curves = []
    for _ in range(rng.integers(1, 4)):
        first = rng.uniform(-1, 2, (4, 2)) * max(shape[:2])
        first[0, 0], first[3, 0], first[:, 1] = -50, shape[1] + 50, first[:, 1] * shape[0] / max(shape[:2])
        offset = rng.normal(0, rng.uniform(20, 250), (4, 2))
        curves += [basis @ (first + weight * offset) for weight in np.linspace(0, 1, int(rng.lognormal(1.8, 1)) + 1)]
    return _draw_curves(curves, shape, rng)


def _generate_tiles(shape: Shape, rng: Generator) -> Pixels:
    """Generate a small repeated motif, like a bank's name or mark."""
    size = rng.integers(7, rng.choice([30, 50, 110]), 2)
    motif = _draw_curves([rng.random((rng.integers(2, 7), 2)) * size[::-1]], tuple(size), rng)
    if rng.random() < 0.4:
        motif = np.maximum(motif, motif[::-1, ::-1])
    return np.tile(motif, (shape[0] // size[0] + 1, shape[1] // size[1] + 1))[: shape[0], : shape[1]].copy()


def _generate_dither(shape: Shape, rng: Generator) -> Pixels:
    """Generate a tint as a fax or a halftone screen renders it."""
    dot_size, pitch = rng.uniform(1, 2.5), int(rng.integers(3, 7))
    coarse_shape = (int(shape[0] / dot_size), int(shape[1] / dot_size))
    density = rng.uniform(0.02, 0.2) * (0.5 + generate_smooth_noise(coarse_shape, rng))
    dots = rng.random(coarse_shape, np.float32) < density
    if rng.random() < 0.4:
        dots &= rng.random() < 0.3
        dots[::pitch, ::pitch] = dots[pitch // 2 :: pitch, pitch // 2 :: pitch] = True
    return cv2.resize(dots * np.uint8(255), shape[1::-1], interpolation=cv2.INTER_NEAREST)
