"""The segmenter: a U-Net that separates the ink of the signature in a box from everything else, and its training."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.crop import CROP_MARGIN
from inkproof.imaging.geometry import resize_image
from inkproof.imaging.preprocessing import remove_background
from inkproof.imaging.region import Region
from inkproof.inference.segmentation import INPUT_CHANNEL_COUNT, INPUT_SCALE, build_segmenter_input
from inkproof.synthetic.capture import Capture
from inkproof.synthetic.materials import Materials
from inkproof.synthetic.scenes import compose_scene
from inkproof.training.layers import create_conv_block
from inkproof.training.trainer import BatchStream, Schedule, run_network, train_network

_CHANNELS = (16, 32, 64, 96)  # at strides 2 to 16
_INPUT_SHAPES = ((160, 672), (192, 576), (224, 480), (256, 416), (288, 384), (352, 320))
_INPUT_SHAPE_PROBABILITIES = (0.1, 0.22, 0.27, 0.2, 0.14, 0.07)
_REUSE_COUNT = 8
_ERASURE_COST = 1.5  # of erased signature ink, relative to the same amount of residue
_TRUNCATED_BOX_PROBABILITY, _MAX_TRUNCATION = 0.15, 0.2  # the second is a fraction of the box's side


class SegmenterNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        c2, c4, c8, c16 = _CHANNELS
        context = (create_conv_block(c16, c16), create_conv_block(c16, c16, dilation=2))
        self.down = nn.ModuleList([
            create_conv_block(INPUT_CHANNEL_COUNT, c2, 4, 2),
            nn.Sequential(create_conv_block(c2, c4, 3, 2), create_conv_block(c4, c4)),
            nn.Sequential(create_conv_block(c4, c8, 3, 2), create_conv_block(c8, c8)),
            nn.Sequential(create_conv_block(c8, c16, 3, 2), *context),
        ])  # fmt: skip
        self.project = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(_CHANNELS))
        self.up = nn.ModuleList(create_conv_block(channels, channels) for channels in _CHANNELS[:-1])
        self.head = nn.Sequential(nn.Conv2d(c2, 4, 1), nn.PixelShuffle(2))

    def forward(self, maps: Tensor) -> tuple[Tensor]:
        skips = []
        for layer in self.down:
            maps = layer(maps)
            skips.append(maps)
        for level in reversed(range(len(self.up))):
            maps = self.up[level](skips[level] + functional.interpolate(self.project[level](maps), scale_factor=2))
        return (self.head(maps),)


def train_segmenter(
    network: SegmenterNetwork,
    load_materials: Callable[[], Materials],
    schedule: Schedule,
    checkpoint: Path,
    batch_size: int,
    worker_count: int,
) -> None:
    stream = BatchStream(
        lambda: partial(generate_segmenter_batch, load_materials(), batch_size), schedule, _REUSE_COUNT, worker_count
    )

    def compute_loss(step: int) -> Tensor:
        (batch,), rng = stream.get_batch(step), np.random.default_rng([schedule.seed, step, 2])
        batch = batch.flip([axis for axis in (1, 2) if rng.random() < 0.15])
        batch = batch.transpose(1, 2) if rng.random() < 0.08 else batch
        logits = run_network(network, batch[..., :INPUT_CHANNEL_COUNT].permute(0, 3, 1, 2) / INPUT_SCALE)[:, 0]
        fraction, weight = batch[..., -2] / 255, batch[..., -1] / 255
        weight = weight * (1 + (_ERASURE_COST - 1) * fraction)
        return 10 * functional.binary_cross_entropy_with_logits(logits, fraction, weight)

    train_network(network, compute_loss, schedule, checkpoint)


def generate_segmenter_batch(materials: Materials, batch_size: int, rng: Generator) -> tuple[Pixels]:
    """Return (B, H, W, C): the network's input, the signature's fraction of each pixel's ink, and a loss weight."""
    shape = _INPUT_SHAPES[rng.choice(len(_INPUT_SHAPES), p=_INPUT_SHAPE_PROBABILITIES)]
    return (np.stack([_generate_example(materials, shape, rng) for _ in range(batch_size)]),)


def _generate_example(materials: Materials, shape: tuple[int, int], rng: Generator) -> Pixels:
    """The target is the same capture of the signature alone, so stroke crossings get their own ink intensity."""
    capture, is_blank_paper = Capture.sample_random(rng), rng.random() < 0.06
    ink = materials.sample_signature(rng, aspect_ratio=(shape[1] / shape[0]) ** 1.25)
    scene = compose_scene(
        materials, ink, capture, rng, is_blank_paper, has_neighbors=not is_blank_paper and rng.random() < 0.15
    )
    box = _jitter_box(scene.box, rng) * capture.scale
    images = [capture.digitize_page(page, scene.ink_level) for page in (scene.page, scene.render_signature_only())]
    image_size = images[0].shape[1::-1] * 2
    box = box.clip(0, image_size)
    margins = CROP_MARGIN * rng.uniform(0.6, 1.4, 4) * np.sqrt((box[2:] - box[:2]).prod())
    left, top, right, bottom = (box + margins * (-1, -1, 1, 1)).clip(0, image_size).astype(int)
    foreground, target = (remove_background(image[top:bottom, left:right]) for image in images)
    local_box = ((box - (left, top) * 2) / ((right - left, bottom - top) * 2)).clip(0, 1)
    network_input = build_segmenter_input(foreground, Region(*local_box.tolist()), shape)

    total, signature = (resize_image(source.ink_intensity, *shape) for source in (foreground, target))
    coverage = cv2.resize(scene.signature[0], images[0].shape[1::-1])[top:bottom, left:right]
    is_near_stroke = cv2.dilate(resize_image(coverage, *shape), np.ones((5, 5), np.uint8)) > 8
    fraction = cv2.divide(signature * is_near_stroke, cv2.max(total, np.ones_like(total)), scale=255 * 1.1)
    weight = cv2.convertScaleAbs(total, alpha=255 / max(target.ink_level, 30))
    return np.dstack([network_input, fraction, weight])


def _jitter_box(box: Floats, rng: Generator) -> Floats:
    """Return `box` with a detector's errors: noise on each side, and sometimes an end inside the signature."""
    size = np.tile(box[2:] - box[:2], 2)
    jittered: Floats = box + rng.normal(0, rng.choice([0.02, 0.06]), 4).clip(-0.12, 0.12) * size
    if rng.random() < _TRUNCATED_BOX_PROBABILITY:
        side = rng.integers(4)
        jittered[side] += (1 if side < 2 else -1) * rng.uniform(0, _MAX_TRUNCATION) * size[side]
    return jittered
