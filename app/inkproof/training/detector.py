"""The detector: ResNet-18 with one block per stage and a dilated context branch, and its training."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from inkproof.synthetic.materials import Materials
from inkproof.training.detector_data import SIGNATURE_WEIGHT, generate_detector_batch
from inkproof.training.layers import create_conv_block, create_residual_block
from inkproof.training.trainer import BatchStream, Schedule, run_network, train_network

_PRETRAINED_MODEL = "resnet18.a1_in1k"
_FOCAL_GAMMA = 1.5
_REUSE_COUNT = 8
# After this fraction of the steps, pages and close-ups share frozen normalization statistics, as they do in serving.
_BATCH_NORM_FRACTION = 0.12


class DetectorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.conv1.requires_grad_(False)  # saves a third of each step
        self.layer1 = nn.Sequential(create_residual_block(64, 64))
        self.layer2 = nn.Sequential(create_residual_block(64, 128, 2))
        self.layer3 = nn.Sequential(create_residual_block(128, 256, 2))
        self.narrow = create_conv_block(256, 128, 1)
        context_blocks = (create_residual_block(128, 128, dilation=dilation) for dilation in (1, 2))
        self.context = nn.Sequential(create_conv_block(128, 128, 3, 2), *context_blocks)
        output = nn.Conv2d(128, 6, 1)
        nn.init.normal_(output.weight, std=0.01)
        output.bias = nn.Parameter(torch.tensor([-4.0, 3, 1.5, 3, 1.5, 0]))
        self.head = nn.Sequential(create_conv_block(128, 128), output)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        maps = functional.relu(self.bn1(functional.max_pool2d(self.conv1(image), 2)), inplace=True)
        maps = self.narrow(self.layer3(self.layer2(self.layer1(maps))))
        return (self.head(maps + functional.interpolate(self.context(maps), scale_factor=2)),)

    def load_pretrained(self) -> None:
        """Load the weights of the layers that ResNet-18 has too."""
        weights = timm.create_model(_PRETRAINED_MODEL, pretrained=True, in_chans=1).state_dict()
        weights["conv1.weight"] = -weights["conv1.weight"]  # ink is high here, and dark in photographs
        self.load_state_dict(weights, strict=False)


def train_detector(
    network: DetectorNetwork,
    load_materials: Callable[[], Materials],
    schedule: Schedule,
    checkpoint: Path,
    batch_size: int,
    worker_count: int,
    is_fine_tuning: bool = False,
) -> None:
    stream = BatchStream(
        lambda: partial(generate_detector_batch, load_materials(), batch_size), schedule, _REUSE_COUNT, worker_count
    )

    def compute_loss(step: int) -> Tensor:
        network.train(not is_fine_tuning and schedule.get_progress(step) < _BATCH_NORM_FRACTION)
        pages, page_targets, close_ups, close_up_targets = stream.get_batch(step)
        page_loss = compute_detection_loss(run_network(network, pages.float()), page_targets)
        return page_loss + 0.7 * compute_detection_loss(run_network(network, close_ups.float()), close_up_targets)

    train_network(network, compute_loss, schedule, checkpoint)


def compute_detection_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Sum a focal loss on the centers, a relative L1 loss on the boxes and a cross entropy on the clutter flag."""
    is_center, center_weight, box_weight, clutter = targets[:, :4].unbind(1)
    errors = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_center, reduction="none")
    center_loss = (center_weight * errors * (1 - torch.exp(-errors) + 1e-6) ** _FOCAL_GAMMA).sum()
    distances = targets[:, 4:]
    sides = (distances[:, :2] + distances[:, 2:]).repeat(1, 2, 1, 1).clamp(min=1)
    box_loss = (box_weight * ((outputs[:, 1:5] - distances).abs() / sides).sum(1)).sum()
    clutter_loss = functional.binary_cross_entropy_with_logits(
        outputs[:, 5], clutter.clamp(min=0), box_weight * (clutter >= 0), reduction="sum"
    )
    return (2 * center_loss + 2 * box_loss + clutter_loss) / (SIGNATURE_WEIGHT * len(outputs))
