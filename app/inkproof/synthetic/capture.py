"""Simulates the device that digitizes a composed page: scanner, cheque reader, fax, phone camera or screen."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.geometry import resize_image, to_grayscale

type Device = Literal["color", "gray", "photo", "screen", "fax", "sauvola", "local_mean", "dither"]

_DEVICE_PROBABILITIES: dict[Device, float] = {
    "color": 0.2,
    "gray": 0.25,
    "photo": 0.11,
    "screen": 0.02,
    "fax": 0.1,
    "sauvola": 0.24,
    "local_mean": 0.07,
    "dither": 0.01,
}
_BITONAL_DEVICES = ("fax", "sauvola", "local_mean", "dither")


@dataclass(frozen=True)
class Capture:
    """One device with fixed settings and noise, so that two versions of a page stay aligned pixel by pixel."""

    device: Device
    scale: float  # output pixels per input pixel
    seed: int

    @staticmethod
    def sample_random(rng: Generator, min_scale: float = 0.33) -> Capture:
        devices = list(_DEVICE_PROBABILITIES)
        device = devices[rng.choice(len(devices), p=list(_DEVICE_PROBABILITIES.values()))]
        if device in _BITONAL_DEVICES:
            scale = rng.uniform(max(min_scale, 0.55), 1.2)
        else:
            scale = rng.uniform(min_scale, 1) if rng.random() < 0.45 else 1
        return Capture(device, scale, int(rng.integers(2**32)))

    @property
    def is_bitonal(self) -> bool:
        return self.device in _BITONAL_DEVICES

    @property
    def is_color(self) -> bool:
        return self.device in ("color", "photo")

    def digitize_page(self, page: Pixels, ink_level: float = 0.8) -> Pixels:
        """`ink_level` is the fraction of light that the pen absorbs. A fax's threshold is set below it."""
        rng = np.random.default_rng(self.seed)
        image = page if self.is_color else to_grayscale(page)
        image = resize_image(image, *(max(round(side * self.scale), 1) for side in image.shape[:2]))
        if self.is_bitonal:
            return self._binarize_image(image, ink_level, rng)
        if self.device == "photo":
            image = _photograph_page(image, rng)
        elif self.device == "screen":
            image = _photograph_screen(image, rng)
        if rng.random() < 0.55:
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))])
            return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))
        return image

    def _binarize_image(self, image: Pixels, ink_level: float, rng: Generator) -> Pixels:
        if self.device == "dither":
            return np.asarray(Image.fromarray(cv2.convertScaleAbs(image, alpha=1.1)).convert("1").convert("L"))
        levels: Floats = cv2.GaussianBlur(image.astype(np.float32), (5, 5), rng.uniform(0.2, 0.8))
        levels += rng.uniform(0, 25) * rng.random() * (rng.random(image.shape, np.float32) - 0.5)
        window = (int(rng.uniform(12, 65)) | 1,) * 2
        threshold: Floats | np.float64
        if self.device == "fax":
            threshold = np.quantile(image[::4, ::4], 0.6) * (1 - ink_level * rng.uniform(0.22, 0.55))
        elif self.device == "local_mean":
            threshold = cv2.blur(levels, window) - rng.uniform(10, 35)
        else:
            mean = cv2.blur(levels, window)
            std = np.sqrt((cv2.blur(levels * levels, window) - mean * mean).clip(0))
            threshold = mean * (1 + rng.uniform(0.08, 0.33) * (std / 128 - 1))
        bitonal: Pixels = (levels > threshold) * np.uint8(255)
        return bitonal


def place_on_desk(page: Pixels, signature: Pixels, rng: Generator) -> Pixels:
    """Return `page` as a slip on a darker surface. The surface never covers the coverage layer `signature`."""
    height, width = signature.shape
    size = (width * rng.uniform(0.8, 1.1), height * rng.uniform(0.75, 1.1))
    slip = cv2.boxPoints(((width / 2, height / 2), size, rng.normal(0, 4)))
    desk_mask: Pixels = cv2.fillConvexPoly(np.ones((height, width), np.uint8), slip.astype(np.int32), (0,))
    desk_mask &= cv2.dilate(signature, np.ones((15, 15), np.uint8)) < 100
    grain = rng.normal(1, rng.uniform(0, 0.25), (*rng.integers(6, 150, 2), 1))
    surface: Pixels = (grain * rng.uniform(30, 190) * rng.uniform(0.7, 1, 3)).clip(0, 255).astype(np.uint8)
    surface = cv2.resize(surface if page.ndim == 3 else to_grayscale(surface), (width, height))
    return cv2.copyTo(surface, desk_mask, page.copy())


def _photograph_page(image: Pixels, rng: Generator) -> Pixels:
    """Apply uneven light, a shadow, glare, defocus and sensor noise."""
    height, width = image.shape[:2]
    rows, columns = np.mgrid[: height // 4 + 1, : width // 4 + 1]
    light = cv2.resize(rng.uniform(0.65, 1, (2, 3)), rows.shape[::-1])
    shadow_distance = columns - rng.uniform(0, width / 4) + (rows - height / 8) * rng.normal()
    light *= 1 - rng.uniform(0, 0.4) * (shadow_distance / rng.uniform(1, 20)).clip(0, 1)
    tint = rng.uniform(0.82, 1, 3 if image.ndim == 3 else 1)
    illumination = cv2.resize((255 * light[..., None] * tint).astype(np.uint8), (width, height))
    sigma = rng.uniform(0.4, 1.2) if rng.random() < 0.75 else rng.uniform(1.2, 2.6)
    image = cv2.multiply(cv2.GaussianBlur(image, (0, 0), sigma), illumination, scale=1 / 255)
    if rng.random() < 0.25:
        distance = np.hypot(columns - rng.uniform(0, width / 4), rows - rng.uniform(0, height / 4))
        glare = 255 - 255 * rng.uniform(0.3, 0.75) * np.exp(-((distance / (width * rng.uniform(0.03, 0.12))) ** 2))
        veil = cv2.merge([cv2.resize(glare.astype(np.uint8), (width, height))] * len(tint))
        image = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(image), veil, scale=1 / 255))
    noise = rng.integers(0, rng.integers(2, 14), (height, width), np.uint8)
    return cv2.subtract(image, cv2.merge([noise] * len(tint)))


def _photograph_screen(image: Pixels, rng: Generator) -> Pixels:
    """Apply the reduced contrast and the moire bands of a photographed display."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in image.shape)
    levels = rng.uniform(10, 50) + rng.uniform(0.55, 0.75) * image.astype(np.float32)
    for _ in range(2):
        angle, period = rng.uniform(0, np.pi), rng.uniform(0.6, 4)
        phase = (columns * float(np.cos(angle)) + rows[:, None] * float(np.sin(angle))) / period
        levels *= 1 + rng.uniform(0.02, 0.13) * np.sin(phase)
    noisy: Pixels = cv2.convertScaleAbs(levels + rng.uniform(0, 4) * rng.standard_normal(image.shape, np.float32))
    return noisy
