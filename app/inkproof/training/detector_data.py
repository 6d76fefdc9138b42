"""The detector's training batches: crops of real and composed pages, and close-ups at the coarse resolution."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.imaging.geometry import resize_to_area, to_grayscale
from inkproof.imaging.preprocessing import crop_to_ink, remove_background
from inkproof.inference.detection import (
    COARSE_INPUT_PIXELS,
    DETECTOR_STRIDE,
    PAGE_INPUT_PIXELS,
    build_detector_input,
    compute_areas,
)
from inkproof.synthetic.capture import Capture
from inkproof.synthetic.materials import AnnotatedImage, Materials, choose_item
from inkproof.synthetic.pages import compose_page, compose_strip
from inkproof.synthetic.scenes import compose_scene

SIGNATURE_WEIGHT = 4  # the loss weight of one signature, in cells, whatever its size
_FALSE_POSITIVE_WEIGHT = 1.5
# Distances from a box's center, as fractions of its sides, within which a cell must and may detect the box.
_CENTER_RADIUS, _IGNORE_RADIUS = 0.2, 0.33
_MIN_VISIBLE_FRACTION = 0.7  # a signature with less of its box in the frame is ignored
_PAGE_FRAMES = [(448, 448), (352, 576), (576, 352)]
_REAL_PAGE_PROBABILITY = 0.4
_SIZE_MULTIPLE = 2 * DETECTOR_STRIDE


@dataclass(frozen=True)
class DetectorExample:
    image: Floats
    boxes: Floats
    ignored_boxes: Floats
    is_cluttered: bool | None = None  # None if unknown


def generate_detector_batch(materials: Materials, batch_size: int, rng: Generator) -> tuple[Floats, ...]:
    """Return page crops, their targets, close-ups and their targets. Each has about `batch_size` examples."""
    pages = [_sample_page(materials, rng) for _ in range(batch_size // 3 + 1)]
    aspect_ratio = rng.lognormal(0.95, 0.5)
    close_ups = [_sample_close_up(materials, pages, aspect_ratio, rng) for _ in range(batch_size)]

    frame = choose_item(_PAGE_FRAMES, rng)
    page_crops = [_crop_page(page, PAGE_INPUT_PIXELS * rng.lognormal(-0.08, 0.3), frame, rng) for page in pages * 2]
    page_crops += [
        _crop_page(_invert_sometimes(image, rng), rng.uniform(30_000, 200_000), frame, rng)
        for image, _ in close_ups[: batch_size // 6]
    ]
    quarter_turns = int(rng.choice(4, p=[0.78, 0.07, 0.08, 0.07]))
    coarse_images = [_rotate_quarters(_to_coarse_input(image, rng), quarter_turns) for image, _ in close_ups]
    largest_shape: Floats = np.max([coarse.image.shape for coarse in coarse_images], axis=0)
    height, width = (largest_shape + -largest_shape % _SIZE_MULTIPLE).tolist()
    coarse_examples = [
        _create_example(coarse, (height, width), np.zeros(2), 0, rng, is_cluttered)
        for coarse, (_, is_cluttered) in zip(coarse_images, close_ups, strict=True)
    ]
    return *_collate_examples(page_crops), *_collate_examples(coarse_examples)


def build_targets(example: DetectorExample) -> Floats:
    """Return (8, rows, columns): the center flag, two loss weights, the clutter flag or -1, and four distances."""
    grid = tuple(side // DETECTOR_STRIDE for side in example.image.shape)
    is_center, box_weight = np.zeros((2, *grid))
    center_weight, distances = np.full(grid, _FALSE_POSITIVE_WEIGHT), np.zeros((4, *grid))
    y, x = np.indices(grid) + 0.5

    def select_cells(box: Floats, fraction: float, min_radius: float) -> Mask:
        center, radius = (box[:2] + box[2:]) / 2, np.maximum(fraction * (box[2:] - box[:2]), min_radius)
        is_selected: Mask = (np.abs(x - center[0]) <= radius[0]) & (np.abs(y - center[1]) <= radius[1])
        return is_selected

    for box in example.ignored_boxes / DETECTOR_STRIDE:
        center_weight[select_cells(box, 0.5, 0)] = 0
    for box in example.boxes / DETECTOR_STRIDE:
        center_cells = select_cells(box, _CENTER_RADIUS, 0.55)
        center_weight[select_cells(box, _IGNORE_RADIUS, 1) & (is_center == 0)] = 0
        # Every cell of a signature regresses the whole box, so that no word of a name gets a box of its own.
        box_cells = center_cells | select_cells(box, 0.5, 0.55) & (is_center == 0)
        is_center[center_cells] = 1
        center_weight[center_cells] = SIGNATURE_WEIGHT / max(center_cells.sum(), 1)
        box_weight[box_cells] = SIGNATURE_WEIGHT / 2 / max(box_cells.sum(), 1)
        box_weight[center_cells] += center_weight[center_cells] / 2
        distances[:, box_cells] = np.stack([x - box[0], y - box[1], box[2] - x, box[3] - y])[:, box_cells]
    clutter = np.full(grid, -1 if example.is_cluttered is None else example.is_cluttered)
    return np.stack([is_center, center_weight, box_weight, clutter, *distances], dtype=np.float32)


def _collate_examples(examples: list[DetectorExample]) -> tuple[Floats, Floats]:
    images = np.stack([example.image for example in examples], dtype=np.float16)[:, None]
    return images, np.stack([build_targets(example) for example in examples])


def _sample_page(materials: Materials, rng: Generator) -> AnnotatedImage:
    if materials.pages and rng.random() < _REAL_PAGE_PROBABILITY:
        page = materials.sample_page(rng)
        if page.are_boxes_exact:
            return _capture_image(page, rng, probability=0.2)
    return _capture_image(compose_page(materials, rng), rng, probability=0.55)


def _capture_image(annotated: AnnotatedImage, rng: Generator, probability: float) -> AnnotatedImage:
    image = to_grayscale(annotated.image)
    if rng.random() > probability:
        return AnnotatedImage(image, annotated.boxes)
    capture = Capture.sample_random(rng, min_scale=0.85 if rng.random() < 0.8 else 0.55)
    return AnnotatedImage(capture.digitize_page(image, ink_level=0.6), annotated.boxes * capture.scale)


def _sample_close_up(
    materials: Materials, pages: list[AnnotatedImage], aspect_ratio: float, rng: Generator
) -> tuple[AnnotatedImage, bool | None]:
    """Return an image as the coarse pass receives it, and whether it has marks other than one signature."""
    source = rng.random()
    if source < 0.12:
        return choose_item(pages, rng), True
    if source < 0.24:
        return _crop_region(choose_item(pages, rng), rng), None
    if source < 0.38:
        return _capture_image(compose_strip(materials, rng), rng, probability=0.4), True
    capture, is_blank_paper, is_unsigned = Capture.sample_random(rng), rng.random() < 0.52, rng.random() < 0.17
    scene = compose_scene(
        materials, materials.sample_signature(rng, aspect_ratio), capture, rng, is_blank_paper, is_unsigned
    )
    boxes = np.zeros((0, 4)) if is_unsigned else scene.box[None] * capture.scale
    return AnnotatedImage(to_grayscale(capture.digitize_page(scene.page, scene.ink_level)), boxes), scene.is_cluttered


def _to_coarse_input(annotated: AnnotatedImage, rng: Generator) -> AnnotatedImage:
    """Remove the background, crop to the ink and resize, as `detect_coarse_boxes` does."""
    annotated = _resize_annotated(annotated, min(annotated.image.size, 200_000))
    foreground = remove_background(annotated.image)
    ink, corner = crop_to_ink(foreground) if foreground.mask.any() else (foreground.ink_intensity, np.zeros(2))
    cropped = AnnotatedImage(255 - ink, annotated.boxes - np.tile(corner, 2))
    aspect_ratio = max(ink.shape) / min(ink.shape)  # a bare line would otherwise widen the whole batch
    return _resize_annotated(cropped, min(COARSE_INPUT_PIXELS * rng.uniform(0.85, 1.15), 544**2 / aspect_ratio))


def _crop_region(page: AnnotatedImage, rng: Generator) -> AnnotatedImage:
    """Return what a caller's `region` selects: a signature with its surroundings, or another part of the page."""
    size = np.array(page.image.shape[::-1])
    corner, extent = size * rng.uniform(0, 0.8, 2), rng.uniform((120, 50), (420, 160))
    if len(page.boxes) and rng.random() < 0.6:
        box = choose_item(list(page.boxes), rng)
        margins = rng.uniform(0, 0.5, 4) * compute_areas(box) ** 0.5
        corner, extent = (box[:2] - margins[:2]).clip(0, size - 24), box[2:] - box[:2] + margins[:2] + margins[2:]
    (left, top), (right, bottom) = corner.astype(int), (corner + extent.clip(24)).astype(int)
    return AnnotatedImage(page.image[top:bottom, left:right], page.boxes - (left, top) * 2)


def _crop_page(page: AnnotatedImage, area: float, frame: tuple[int, int], rng: Generator) -> DetectorExample:
    page = _rotate_quarters(_resize_annotated(page, area), int(rng.choice(4, p=[0.82, 0.06, 0.06, 0.06])))
    size, frame_size = np.array(page.image.shape[::-1]), np.array(frame[::-1])
    center = size * rng.random(2)
    if len(page.boxes) and rng.random() < 0.5:
        center = choose_item(list(page.boxes), rng).reshape(2, 2).mean(0) + rng.uniform(-0.35, 0.35, 2) * frame_size
    corner = (center - frame_size / 2).clip(0, (size - frame_size).clip(0))
    degrees = rng.normal(0, 1.5) if rng.random() < 0.85 else rng.uniform(-30, 30)
    return _create_example(page, frame, corner, degrees, rng)


def _invert_sometimes(annotated: AnnotatedImage, rng: Generator) -> AnnotatedImage:
    """In 10% of the cases, return the image as a dark signature pad on a white page."""
    if rng.random() > 0.1:
        return annotated
    margin = int(rng.uniform(0, 200))
    return AnnotatedImage(np.pad(255 - annotated.image, margin, constant_values=255), annotated.boxes + margin)


def _resize_annotated(annotated: AnnotatedImage, area: float) -> AnnotatedImage:
    image = resize_to_area(annotated.image, area)
    return AnnotatedImage(image, annotated.boxes * np.tile(np.divide(image.shape, annotated.image.shape)[::-1], 2))


def _rotate_quarters(annotated: AnnotatedImage, quarter_turns: int) -> AnnotatedImage:
    for _ in range(quarter_turns):
        (left, top, right, bottom), height = annotated.boxes.T, annotated.image.shape[0]
        boxes = np.stack([height - bottom, left, height - top, right], 1)
        annotated = AnnotatedImage(cv2.rotate(annotated.image, cv2.ROTATE_90_CLOCKWISE), boxes)
    return annotated


def _create_example(
    annotated: AnnotatedImage,
    frame: tuple[int, int],
    corner: Floats,
    degrees: float,
    rng: Generator,
    is_cluttered: bool | None = None,
) -> DetectorExample:
    matrix = cv2.getRotationMatrix2D(tuple(corner + np.array(frame[::-1]) / 2), degrees, 1)
    matrix[:, 2] -= corner.round()
    image = cv2.warpAffine(build_detector_input(_augment_lighting(annotated.image, rng)), matrix, frame[::-1])
    starts, ends = annotated.boxes[:, :2], annotated.boxes[:, 2:]
    centers = (starts + ends) / 2 @ matrix[:, :2].T + matrix[:, 2]
    # The box of the rotated inscribed ellipse: a signature does not fill the corners of its box.
    radii = np.sqrt(((ends - starts) / 2) ** 2 @ matrix[:, :2].T ** 2)
    boxes = np.concatenate([centers - radii, centers + radii], 1)
    visible = boxes.clip(0, (frame if degrees else np.minimum(frame, annotated.image.shape).tolist())[::-1] * 2)
    is_visible = (compute_areas(visible) > _MIN_VISIBLE_FRACTION * compute_areas(boxes)) & (
        compute_areas(visible) > 200
    )
    return DetectorExample(image * rng.lognormal(0, 0.15), visible[is_visible], visible[~is_visible], is_cluttered)


def _augment_lighting(image: Pixels, rng: Generator) -> Pixels:
    levels = 255 * (np.arange(256) / 255) ** rng.lognormal(0, 0.3)
    image = cv2.LUT(image, (255 - levels if rng.random() < 0.03 else levels).astype(np.uint8))
    if rng.random() < 0.15:
        light = rng.uniform(140, 255, rng.integers(2, 5, 2).tolist()).astype(np.uint8)
        image = cv2.multiply(image, cv2.resize(light, image.shape[::-1]), scale=1 / 255)
    return cv2.GaussianBlur(image, (3, 3), rng.uniform(0.4, 0.9)) if rng.random() < 0.2 else image
