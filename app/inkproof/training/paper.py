"""The two networks of the displacement paper, as published, trained to classify signatures as genuine or forged."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from inkproof.arrays import Pixels
from inkproof.evaluation.baselines.inputs import PAPER_INPUT, extract_gray_ink
from inkproof.evaluation.datasets import DatasetWriter, ImageFile
from inkproof.parallel import map_with_progress
from inkproof.training.export import export_onnx
from inkproof.training.network import pool_with_displacement
from inkproof.training.trainer import Schedule, run_network, train_network

_BATCH_SIZE, _LEARNING_RATE, _DECAY_PER_EPOCH = 32, 1e-4, 0.95


def _create_branch(width: int) -> nn.Module:
    """Return the layers after the first pooling, up to the first dense layer."""
    return nn.Sequential(
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 128, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(128 * PAPER_INPUT[0] * PAPER_INPUT[1] // 64, width), nn.ReLU()),
    )


class PaperNetwork(nn.Module):
    def __init__(self, dense_widths: tuple[int, int], displacement: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU())
        self.branches = nn.ModuleList(_create_branch(dense_widths[0]) for _ in range(3 if displacement else 1))
        self.fuse = nn.Sequential(nn.Linear(len(self.branches) * dense_widths[0], dense_widths[1]), nn.ReLU())
        self.decide = nn.Linear(dense_widths[1], 2)

    def forward(self, ink: Tensor) -> tuple[Tensor, Tensor]:
        maps = pool_with_displacement(self.first(ink))
        features = self.fuse(torch.cat([branch(part) for branch, part in zip(self.branches, maps, strict=False)], 1))
        return self.decide(features), features


def train_paper_networks(
    writers: list[DatasetWriter], output_directory: Path, dense_widths: tuple[int, int], epochs: int, jobs: int
) -> None:
    paths = [path for writer in writers for path in writer.genuine + writer.forged]
    labels = torch.tensor(
        [is_forged for writer in writers for is_forged in [0] * len(writer.genuine) + [1] * len(writer.forged)]
    )
    images = np.stack(map_with_progress(_load_input, paths, "Reading", jobs))[:, None]
    steps_per_epoch = max(len(paths) // _BATCH_SIZE, 1)
    schedule = Schedule(epochs * steps_per_epoch, _LEARNING_RATE, decay=(_DECAY_PER_EPOCH, steps_per_epoch))
    torch.manual_seed(0)
    baseline, fused = PaperNetwork(dense_widths, displacement=False), PaperNetwork(dense_widths, displacement=True)
    for name, network in (("paper-cnn", baseline), ("paper-displacement", fused)):
        if network is fused:  # the paper adds the displacement branches to the trained plain network
            fused.first.load_state_dict(baseline.first.state_dict())
            fused.branches[0].load_state_dict(baseline.branches[0].state_dict())

        def compute_batch_loss(step: int, network: nn.Module = network) -> Tensor:
            rng = schedule.create_rng(step)
            batch = rng.integers(len(paths), size=_BATCH_SIZE)
            return functional.cross_entropy(
                run_network(network, images[batch] / np.float32(255)).cpu(), labels[torch.from_numpy(batch)]
            )

        train_network(network, compute_batch_loss, schedule, output_directory / f"{name}.pt", use_muon=False)
        export_onnx(
            network,
            torch.zeros(1, 1, *PAPER_INPUT),
            ["logits", "features"],
            output_directory / f"{name}.onnx",
            has_dynamic_size=False,
        )


def _load_input(path: ImageFile) -> Pixels:
    return (255 * extract_gray_ink(path.read_bytes(), PAPER_INPUT)).astype(np.uint8)
