"""A seeded training loop that resumes from its checkpoint, with its optimizers and its stream of batches."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from inkproof.arrays import Floats
from inkproof.filesystem import write_atomically

_CHECKPOINT_INTERVAL_SECONDS = 30
_WARMUP_STEPS = 40
_COOLDOWN_FRACTION = 0.6  # of the steps, over which the learning rate falls to zero
_WEIGHT_DECAY = 0.05
_MIN_MUON_CHANNELS = 32  # narrower kernels gain nothing from orthogonalization
_REPLAY_BUFFER_SIZE = 300  # batches

type Batch = tuple[Tensor, ...]


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    seed: int = 0
    decay: tuple[float, int] | None = None  # a factor and its interval in steps; replaces warmup and cooldown

    def get_progress(self, step: int) -> float:
        return step / self.steps if self.steps else 1

    def get_learning_rate(self, step: int) -> float:
        if self.decay:
            return self.learning_rate * math.pow(self.decay[0], step // self.decay[1])
        cooldown = (1 - self.get_progress(step)) / _COOLDOWN_FRACTION
        return self.learning_rate * max(min((step + 1) / _WARMUP_STEPS, 1, cooldown), 0)

    def create_rng(self, step: int) -> Generator:
        return np.random.default_rng([self.seed, step])


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()


def run_network(network: nn.Module, batch: Floats | Tensor) -> Tensor:
    """Return the network's first output for a (B, C, H, W) batch. It runs in bfloat16 where the hardware has it."""
    device = next(network.parameters()).device
    inputs = torch.as_tensor(batch, device=device).contiguous(memory_format=torch.channels_last)
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
        output: Tensor = network(inputs)[0]
    return output.float()


def train_network(
    network: nn.Module,
    compute_loss: Callable[[int], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    use_muon: bool = True,
) -> None:
    """Minimize `compute_loss(step)`. Its batch must depend only on the seed and the step, so that a run can resume."""
    network.to(get_device(), memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer, step = _HybridOptimizer(network, use_muon), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, get_device(), weights_only=True)
        network.load_state_dict(state["network"])
        for part, part_state in zip(optimizer.parts, state["optimizers"], strict=True):
            part.load_state_dict(part_state)
        step = state["step"]
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Training", total=schedule.steps, completed=step)
        losses, checkpoint_time, is_finished = [], time.monotonic(), schedule.get_progress(step) >= 1
        while not is_finished:
            loss = compute_loss(step)
            network.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimizer.update_weights(schedule.get_learning_rate(step))
            losses.append(loss.detach())
            progress.advance(task)
            step += 1
            is_finished = schedule.get_progress(step) >= 1
            if is_finished or time.monotonic() > checkpoint_time + _CHECKPOINT_INTERVAL_SECONDS:
                states = [part.state_dict() for part in optimizer.parts]
                with write_atomically(checkpoint) as file:
                    torch.save({"network": network.state_dict(), "optimizers": states, "step": step}, file)
                progress.console.log(f"step {step}, loss {torch.stack(losses).mean():.4f}")
                losses, checkpoint_time = [], time.monotonic()
    network.cpu().eval()


class BatchStream:
    """Generates batches in worker processes, and replays each about `reuse_count` times.

    Composing an image takes longer than training on it. Step s draws one of the last _REPLAY_BUFFER_SIZE batches
    up to batch s / `reuse_count`. Nothing is generated before the first step, so resuming a finished run is free.
    """

    def __init__(
        self,
        load_generator: Callable[[], Callable[[Generator], tuple[Floats, ...]]],
        schedule: Schedule,
        reuse_count: int,
        worker_count: int,
    ) -> None:
        self._load_generator, self._schedule = load_generator, schedule
        self._reuse_count, self._worker_count = reuse_count, worker_count
        self._buffer: dict[int, Batch] = {}
        self._batches: Iterator[tuple[int, Batch]] | None = None

    def get_batch(self, step: int) -> Batch:
        """`step` must not decrease from call to call."""
        newest_index = step // self._reuse_count
        oldest_index = max(newest_index - _REPLAY_BUFFER_SIZE + 1, 0)
        self._batches = self._batches or self._iterate_batches(oldest_index)
        while newest_index not in self._buffer:
            index, batch = next(self._batches)
            self._buffer[index] = tuple(tensor.to(get_device(), copy=True) for tensor in batch)
            self._buffer.pop(index - _REPLAY_BUFFER_SIZE, None)
        return self._buffer[int(self._schedule.create_rng(step).integers(oldest_index, newest_index + 1))]

    def _iterate_batches(self, first_index: int) -> Iterator[tuple[int, Batch]]:
        indices = range(first_index, self._schedule.steps // self._reuse_count + 1)
        dataset = _GeneratedBatches(self._load_generator(), self._schedule.seed)
        return zip(indices, DataLoader(dataset, None, sampler=indices, num_workers=self._worker_count), strict=True)


@dataclass(frozen=True)
class _GeneratedBatches(Dataset[tuple[Floats, ...]]):
    generate_batch: Callable[[Generator], tuple[Floats, ...]]
    seed: int

    def __getitem__(self, index: int) -> tuple[Floats, ...]:
        return self.generate_batch(np.random.default_rng([self.seed, index, 1]))


class _HybridOptimizer:
    """Muon for the wide convolution kernels, and Adam for all other parameters."""

    def __init__(self, network: nn.Module, use_muon: bool) -> None:
        self._kernels = [
            parameter
            for parameter in network.parameters()
            if use_muon and parameter.ndim == 4 and min(parameter.shape[:2]) >= _MIN_MUON_CHANNELS
        ]
        self._matrices = [_view_as_matrix(kernel.detach()) for kernel in self._kernels]
        kernel_ids = set(map(id, self._kernels))
        others = [parameter for parameter in network.parameters() if id(parameter) not in kernel_ids]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.Adam(others, fused=True)]
        if self._matrices:
            muon = torch.optim.Muon(self._matrices, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
            self.parts.append(muon)

    def update_weights(self, learning_rate: float) -> None:
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """Muon takes matrices. This view shares the memory of the channels-last `kernel`."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
