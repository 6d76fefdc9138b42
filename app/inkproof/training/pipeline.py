"""Trains a complete bundle from datasets of signatures and labeled pages, in resumable stages."""

import copy
import hashlib
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from safetensors.numpy import save_file
from torch import Tensor

from inkproof.evaluation.calibration import calibrate_bundle, select_calibration_writers
from inkproof.evaluation.datasets import DatasetWriter, LabeledPage, group_by_dataset, split_calibration_writers
from inkproof.inference.bundle import COHORT_FILE, TrainingRecord, validate_bundle
from inkproof.inference.calibration import Calibration
from inkproof.inference.extraction import SignatureExtractor
from inkproof.synthetic.specimens import render_sample_ink
from inkproof.training.detector import train_detector
from inkproof.training.distillation import distill_network, remove_pen_directions
from inkproof.training.export import Networks
from inkproof.training.materials import load_materials
from inkproof.training.network import FusedNetwork
from inkproof.training.ranking import EpisodeSampler, compute_forgery_loss, create_synthetic_writers
from inkproof.training.segmenter import train_segmenter
from inkproof.training.trainer import Schedule, get_device, train_network

_LEARNING_RATES = {"distillation": 4e-3, "forgeries": 1e-3, "signatures": 2e-4, "segmenter": 3e-3, "detector": 1e-3}
# The weight of the descriptors' drift from the stage's start. A customer's few writers must not undo earlier training.
_DRIFT_LOSS_WEIGHTS = {"forgeries": 1.0, "signatures": 8.0}
_FINE_TUNING_RATE_FACTOR = 0.15
_BATCH_SIZES = {"cuda": 32, "cpu": 6}  # of the segmenter and the detector
_MAX_SYNTHETIC_MATERIALS = 1500
_COHORT_WRITERS = range(100_000, 100_200)

type Pages = dict[str, list[LabeledPage]]  # by document type


@dataclass(frozen=True)
class StepCounts:
    distillation: int = 0
    forgeries: int = 0  # on synthetic writers
    signatures: int = 0  # on the dataset's writers
    segmenter: int = 0
    detector: int = 0

    @staticmethod
    def get_defaults(is_fine_tuning: bool, has_pages: bool) -> StepCounts:
        if is_fine_tuning:
            return StepCounts(signatures=600, segmenter=2000 * has_pages, detector=1000 * has_pages)
        return StepCounts(distillation=18_000, forgeries=8000, segmenter=27_000, detector=15_000)


@dataclass(frozen=True)
class TrainingConfig:
    steps: StepCounts
    seed: int = 0
    base_bundle: Path | None = None  # to fine-tune
    displacement: bool = True
    fonts: tuple[Path, ...] = ()

    def create_schedule(self, stage: str) -> Schedule:
        factor = _FINE_TUNING_RATE_FACTOR if self.base_bundle and stage != "signatures" else 1
        return Schedule(getattr(self.steps, stage), factor * _LEARNING_RATES[stage], self.seed)

    @property
    def material_count(self) -> int:
        return min(8 + max(self.steps.segmenter, self.steps.detector), _MAX_SYNTHETIC_MATERIALS)


def train_bundle(
    writers: list[DatasetWriter],
    pages: Pages,
    config: TrainingConfig,
    output_directory: Path,
    work_directory: Path,
    job_count: int = 0,
) -> list[str]:
    """Return the calibration's notes. With the same data and `config`, a second call resumes from `work_directory`."""
    base_record, base_calibration = TrainingRecord(), None
    if config.base_bundle:
        validate_bundle(config.base_bundle)
        base_record, base_calibration = TrainingRecord.read(config.base_bundle), Calibration.read(config.base_bundle)
    training_writers, held_out = split_calibration_writers(writers) if config.steps.signatures else ([], writers)
    # Selected first, so that too small a dataset fails before the training.
    held_out = select_calibration_writers(held_out, base_record, needs_forgeries=base_calibration is None)

    networks = _train_networks(writers, training_writers, pages, config, work_directory, job_count)
    networks.export_bundle(output_directory)
    TrainingRecord(
        sets=base_record.sets | {name: len(group) for name, group in group_by_dataset(writers).items()},
        pages=base_record.pages | {name: len(group) for name, group in pages.items()},
        steps={stage: base_record.steps.get(stage, 0) + steps for stage, steps in asdict(config.steps).items()},
        writers=sorted({*base_record.writers, *(writer.compute_fingerprint() for writer in training_writers)}),
    ).write(output_directory)
    write_cohort(output_directory)
    return calibrate_bundle(output_directory, held_out, base_calibration, job_count)


def write_cohort(bundle: Path) -> None:
    """Write the SVM's negatives. They are synthetic writers, so that a bundle holds no real person's features."""
    extractor = SignatureExtractor.load(bundle).feature_extractor
    vectors = [extractor.extract_features(render_sample_ink(writer).pixels).vector for writer in _COHORT_WRITERS]
    save_file({"vectors": np.stack(vectors).astype(np.float16)}, bundle / COHORT_FILE)


def get_checkpoint_paths(
    writers: list[DatasetWriter], pages: Pages, config: TrainingConfig, work_directory: Path
) -> dict[str, Path]:
    """Return a path by stage. Its name is a digest of the stage's inputs, so a changed option retrains only it."""
    fingerprints = [writer.compute_fingerprint() for writer in writers]
    labels = [(page.path.name, page.boxes) for group in pages.values() for page in group]
    materials = (config.material_count, fingerprints, labels, [font.name for font in config.fonts])
    inputs_by_stage = {
        "distillation": (config.displacement,),
        "forgeries": (config.displacement, config.steps.distillation),
        "signatures": (config.displacement, config.steps.distillation, config.steps.forgeries, fingerprints),
        "segmenter": materials,
        "detector": materials,
    }
    paths = {}
    for stage, inputs in inputs_by_stage.items():
        digest = hashlib.sha256(repr((config.base_bundle, config.create_schedule(stage), inputs)).encode())
        paths[stage] = work_directory / f"{stage}-{digest.hexdigest()[:12]}.pt"
    return paths


def _train_networks(
    writers: list[DatasetWriter],
    training_writers: list[DatasetWriter],
    pages: Pages,
    config: TrainingConfig,
    work_directory: Path,
    job_count: int,
) -> Networks:
    torch.manual_seed(config.seed)
    networks, checkpoints = Networks(config.displacement), get_checkpoint_paths(writers, pages, config, work_directory)
    if config.base_bundle:
        networks.load_weights(config.base_bundle)
    else:
        networks.detector.load_pretrained()
    if config.steps.distillation:
        schedule = config.create_schedule("distillation")
        distill_network(networks.network, schedule, work_directory / "distillation", checkpoints["distillation"])
    if config.steps.forgeries:
        synthetic_writers = create_synthetic_writers(config.steps.forgeries)
        _train_on_forgeries(networks.network, synthetic_writers, "forgeries", config, checkpoints["forgeries"])
    if config.steps.distillation or config.steps.forgeries:
        remove_pen_directions(networks.network)
    if training_writers:
        _train_on_forgeries(networks.network, training_writers, "signatures", config, checkpoints["signatures"])

    get_materials = cache(partial(load_materials, writers, list(pages.values()), config.fonts, config.material_count))
    device_type = get_device().type
    # On a CPU the network takes far longer than its batches, so they need no worker processes.
    batch_options = _BATCH_SIZES[device_type], (job_count or cpu_count()) if device_type == "cuda" else 0
    schedule = config.create_schedule("segmenter")
    train_segmenter(networks.segmenter, get_materials, schedule, checkpoints["segmenter"], *batch_options)
    schedule, is_fine_tuning = config.create_schedule("detector"), config.base_bundle is not None
    train_detector(networks.detector, get_materials, schedule, checkpoints["detector"], *batch_options, is_fine_tuning)
    return networks


def _train_on_forgeries(
    network: FusedNetwork, writers: list[DatasetWriter], stage: str, config: TrainingConfig, checkpoint: Path
) -> None:
    get_sampler, schedule = cache(partial(EpisodeSampler, writers)), config.create_schedule(stage)
    initial_network = copy.deepcopy(network).eval()

    def compute_loss(step: int) -> Tensor:
        batch = get_sampler().sample_batch(schedule.create_rng(step))
        # A batch holds two writers, whose statistics must not replace the normalization's.
        return compute_forgery_loss(network.eval(), initial_network, batch, _DRIFT_LOSS_WEIGHTS[stage])

    train_network(network, compute_loss, schedule, checkpoint)
