"""The baseline: a pipeline with the shape of SigNet and an RBF SVM (Hafemann et al., 2017), with random weights."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from skimage import filters, transform
from sklearn.svm import SVC
from torch import nn

from inkproof.arrays import Floats

# Filters, kernel, stride, padding, and whether pooling follows.
_CONVOLUTIONS = (
    (96, 11, 4, 0, True),
    (256, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)
_CANVAS_SHAPE, _RESIZED_SHAPE, _CENTER_CROP = (952, 1360), (170, 242), np.s_[10:160, 11:231]
_FEATURE_COUNT, _NEGATIVE_COUNT, _RANK = 2048, 531 * 14, 32


class Signet:
    def __init__(self) -> None:
        layers: list[nn.Module] = []
        channels = 1
        for filter_count, kernel, stride, padding, has_pooling in _CONVOLUTIONS:
            layers += [
                nn.Conv2d(channels, filter_count, kernel, stride, padding),
                nn.BatchNorm2d(filter_count),
                nn.ReLU(),
            ]
            layers += [nn.MaxPool2d(3, 2)] if has_pooling else []
            channels = filter_count
        layers.append(nn.Flatten())
        for input_count in (channels * 3 * 5, _FEATURE_COUNT):
            layers += [nn.Linear(input_count, _FEATURE_COUNT), nn.ReLU()]
        self._network = nn.Sequential(*layers).eval().requires_grad_(False)
        # Learned features span few dimensions; full-rank noise would make the SVM unfairly slow.
        rng = np.random.default_rng(0)
        self._negatives = np.maximum(
            rng.normal(0, _RANK**-0.5, (_NEGATIVE_COUNT, _RANK)) @ rng.normal(size=(_RANK, _FEATURE_COUNT)), 0
        )

    def enroll_writer(self, images: Sequence[bytes]) -> Any:
        vectors = np.concatenate([np.stack([self._extract_features(image) for image in images]), self._negatives])
        svm = SVC(gamma=1 / _FEATURE_COUNT, class_weight={1: _NEGATIVE_COUNT / len(images)})
        return svm.fit(vectors, [1] * len(images) + [0] * _NEGATIVE_COUNT)

    def score_probe(self, svm: Any, image: bytes) -> float:
        return float(svm.decision_function(self._extract_features(image)[None])[0])

    def _extract_features(self, image: bytes) -> Floats:
        gray = np.array(Image.open(io.BytesIO(image)).convert("L"))
        is_background = filters.gaussian(gray, sigma=2, preserve_range=True) > filters.threshold_otsu(gray)
        canvas = np.pad(
            np.where(is_background, 0, 255 - gray),
            [(0, side - image_side) for side, image_side in zip(_CANVAS_SHAPE, gray.shape, strict=True)],
        )
        resized = transform.resize(canvas, _RESIZED_SHAPE, anti_aliasing=True)[_CENTER_CROP].astype(np.float32)
        features: Floats = self._network(torch.from_numpy(resized)[None, None])[0].numpy()
        return features
