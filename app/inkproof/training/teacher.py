"""Distillation targets: synthetic signatures in two pens, described by the first half of DINOv2-small."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from numpy.random import Generator
from rich.console import Console
from rich.progress import track
from safetensors.numpy import load_file, save_file
from sklearn.decomposition import PCA
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import VisionTransformer

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.filesystem import write_atomically
from inkproof.imaging.canvas import estimate_pose, render_canvas
from inkproof.imaging.geometry import resize_image
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL, estimate_ink_level
from inkproof.inference.keypoints import locate_keypoints, sample_bilinear
from inkproof.synthetic.motor import Trajectory
from inkproof.synthetic.pens import Pen, choose_pen, render_trajectory
from inkproof.synthetic.writers import Writer
from inkproof.training.network import DESCRIPTOR_SIZE
from inkproof.training.trainer import get_device, has_bfloat16

TEACHER_MODEL = "vit_small_patch14_dinov2.lvd142m"  # Oquab et al., 2023
_PATCH_SIZE = 14
_CANVAS_PIXELS_PER_TOKEN = 11
_BLOCK_INDICES = [2, 5]

_FIRST_WRITER = 1_000_000
_SHARD_SIZE = 500  # samples per cache file
_PROJECTION_SAMPLE_COUNT = 200
_FORGERY_PROBABILITY, _ROTATION_PROBABILITY, _BITONAL_PROBABILITY = 0.35, 0.08, 0.15
_MAX_INK_AREA = 72_000  # pixels
_NOISE_FLOOR = 0.1  # as a fraction of NOMINAL_INK_LEVEL; preprocessing removes lighter pixels


@dataclass(frozen=True)
class DistillationSample:
    canvases: Pixels  # (2, H, W): the teacher's input, and the same trajectory in another pen
    is_uniform: Mask  # (2,): whether each pen ignores pressure
    coordinates: Floats  # (N, 2): keypoints, in pixels
    targets: Floats  # (N, DESCRIPTOR_SIZE), L2-normalized


class Teacher:
    def __init__(self) -> None:
        self._dtype = torch.bfloat16 if has_bfloat16(get_device()) else torch.float32
        model = timm.create_model(TEACHER_MODEL, pretrained=True, dynamic_img_size=True)
        assert isinstance(model, VisionTransformer)
        self._model = model.to(get_device(), self._dtype).eval()

    @torch.inference_mode()
    def extract_tokens(self, canvas: Pixels, coordinates: Floats) -> Floats:
        """Return (N, 768): the tokens after blocks 3 and 6, interpolated at (N, 2) pixel `coordinates` of `canvas`."""
        row_count, column_count = (round(side / _CANVAS_PIXELS_PER_TOKEN) for side in canvas.shape)
        input_size = (column_count * _PATCH_SIZE, row_count * _PATCH_SIZE)
        gray = 1 - cv2.resize(canvas, input_size, interpolation=cv2.INTER_CUBIC) / 255
        rgb = (gray[..., None] - np.array(IMAGENET_DEFAULT_MEAN)) / np.array(IMAGENET_DEFAULT_STD)
        batch = torch.from_numpy(rgb).permute(2, 0, 1)[None].to(get_device(), self._dtype)
        feature_maps = self._model.forward_intermediates(
            batch, _BLOCK_INDICES, stop_early=True, intermediates_only=True
        )
        assert isinstance(feature_maps, list)
        grid = torch.cat(feature_maps, 1)[0].permute(1, 2, 0).float().contiguous().cpu().numpy()
        tokens_per_pixel = np.array([column_count / canvas.shape[1], row_count / canvas.shape[0]], np.float32)
        return sample_bilinear(grid, (coordinates + 0.5) * tokens_per_pixel - 0.5)


def load_distillation_samples(sample_count: int, cache_directory: Path) -> list[DistillationSample]:
    """Load the first `sample_count` samples, generating the shards that `cache_directory` lacks."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    teacher = Teacher()
    mean, projection = _fit_projection(teacher, min(sample_count, _PROJECTION_SAMPLE_COUNT))
    samples = []
    for start in track(range(0, sample_count, _SHARD_SIZE), "Running the teacher", console=Console(stderr=True)):
        indices = range(start, min(start + _SHARD_SIZE, sample_count))
        shard_path = cache_directory / f"samples-{indices.start}-{indices.stop}.safetensors"
        if not shard_path.exists():
            arrays: dict[str, Floats] = {}
            for index in indices:
                sample = _generate_sample(teacher, index)
                targets = (sample.targets - mean) @ projection
                targets /= np.linalg.norm(targets, axis=1, keepdims=True)
                sample = replace(sample, targets=targets.astype(np.float16))
                arrays |= {f"{index} {name}": np.ascontiguousarray(value) for name, value in asdict(sample).items()}
            with write_atomically(shard_path) as temp_path:
                save_file(arrays, temp_path)
        arrays = load_file(shard_path)
        names = [field.name for field in fields(DistillationSample)]
        samples += [DistillationSample(*(arrays[f"{index} {name}"] for name in names)) for index in indices]
    return samples


def generate_canvas_pair(rng: Generator) -> tuple[Pixels, Mask]:
    """Return (2, H, W) canvases of one trajectory in two pens, and whether each pen's line is uniform."""
    writer = Writer.generate(rng)
    trajectory = writer.generate_forgery(rng) if rng.random() < _FORGERY_PROBABILITY else writer.generate_genuine(rng)
    area = rng.uniform(45_000, 170_000)
    pens = [choose_pen(rng), choose_pen(rng)]
    inks = [_render_ink(trajectory, pen, area, rng) for pen in pens]
    if rng.random() < _ROTATION_PROBABILITY:
        quarter_turns = int(rng.integers(1, 4))
        inks = [np.ascontiguousarray(np.rot90(ink, quarter_turns)) for ink in inks]
    pose = estimate_pose(inks[0], rng.normal(0, 0.08))
    return np.stack([render_canvas(ink, pose) for ink in inks]), np.array([pen.response == 0 for pen in pens])


def _fit_projection(teacher: Teacher, sample_count: int) -> tuple[Floats, Floats]:
    """Return the mean and the matrix that standardize tokens, apply PCA and scale by variance ** -0.25."""
    tokens = np.concatenate([_generate_sample(teacher, index).targets for index in range(sample_count)])
    mean, std = tokens.mean(0), tokens.std(0)
    pca = PCA(DESCRIPTOR_SIZE, svd_solver="covariance_eigh").fit((tokens - mean) / std)
    return mean, pca.components_.T / std[:, None] / pca.explained_variance_**0.25


def _generate_sample(teacher: Teacher, index: int) -> DistillationSample:
    """Return sample `index` with the teacher's unprojected tokens as its targets."""
    canvases, is_uniform = generate_canvas_pair(np.random.default_rng(_FIRST_WRITER + index))
    coordinates, _ = locate_keypoints(canvases[0])
    return DistillationSample(canvases, is_uniform, coordinates, teacher.extract_tokens(canvases[0], coordinates))


def _render_ink(trajectory: Trajectory, pen: Pen, area: float, rng: Generator) -> Pixels:
    intensity = (255 * render_trajectory(trajectory, pen, rng, area)).astype(np.uint8)
    if rng.random() < _BITONAL_PROBABILITY:
        intensity = (intensity > rng.uniform(0.2, 0.5) * estimate_ink_level(intensity)) * np.uint8(255)
    scale = min((_MAX_INK_AREA / area) ** 0.5, 1)
    intensity = resize_image(intensity, round(intensity.shape[0] * scale), round(intensity.shape[1] * scale))
    ink = cv2.convertScaleAbs(intensity, alpha=NOMINAL_INK_LEVEL / estimate_ink_level(intensity))
    return np.where(cv2.blur(ink, (3, 3)) > _NOISE_FLOOR * NOMINAL_INK_LEVEL, ink, np.uint8(0))
