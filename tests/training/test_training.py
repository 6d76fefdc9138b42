import json
from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.special import expit
from typer.testing import CliRunner

torch = pytest.importorskip("torch", reason="torch is not installed")

from inkproof.cli.main import app
from inkproof.evaluation.datasets import read_dataset
from inkproof.evaluation.protocols import TrialPlan, run_trials
from inkproof.evaluation.systems import SystemConfig
from inkproof.imaging.canvas import to_network_input
from inkproof.imaging.geometry import resize_image
from inkproof.imaging.preprocessing import remove_background
from inkproof.imaging.region import FULL_REGION
from inkproof.inference.bundle import TrainingRecord
from inkproof.inference.detection import build_detector_input
from inkproof.inference.engine import Engine
from inkproof.inference.features import normalize_vectors
from inkproof.inference.keypoints import locate_keypoints, sample_bilinear, to_grid_coordinates
from inkproof.inference.segmentation import build_segmenter_input, to_segmenter_batch
from inkproof.inference.session import create_session
from inkproof.resources import get_resource_directory
from inkproof.synthetic.datasets import write_synthetic_dataset
from inkproof.synthetic.sample_documents import render_cheque
from inkproof.synthetic.specimens import render_genuine_png
from inkproof.training import trainer
from inkproof.training.detector import DetectorNetwork
from inkproof.training.export import Networks, export_onnx
from inkproof.training.layers import create_residual_block
from inkproof.training.network import FusedNetwork, pool_with_displacement
from inkproof.training.paper import train_paper_networks
from inkproof.training.pipeline import StepCounts, TrainingConfig, get_checkpoint_paths
from tests.support.model import create_dataset, encode_image, get_engine, get_features, render_image

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def test_displacements_of_known_map():
    maps = torch.tensor([[9.0, 1, 2, 7, 0, 0], [3, 4, 5, 6, 0, 0], [1, 2, 0, 1, 5, 5], [8, 3, 2, 4, 1, 1]])
    pooled, horizontal, vertical = (part[0, 0].tolist() for part in pool_with_displacement(maps[None, None]))
    assert pooled == [[9, 7, 0], [8, 4, 5]]
    assert horizontal == [[-1, 1, 0], [-1, 1, 0]]
    assert vertical == [[-1, -1, 0], [1, 1, -1]]


@pytest.mark.parametrize("writer", range(3))
def test_shipped_networks_match_torch(writer):
    networks = Networks().eval()
    networks.load_weights(get_resource_directory("models"))

    def run_both(name, batch):
        with torch.no_grad():
            expected = [output.numpy() for output in getattr(networks, name)(torch.from_numpy(batch))]
        return expected, create_session(get_resource_directory("models") / f"{name}.onnx").run(None, {"input": batch})

    # The inner layers are served in 8 bits, so the outputs agree in what is read from them, not to the last digit.
    canvas = get_features(0, writer).canvas
    (grid, displacements), (served_grid, served_displacements) = run_both("network", to_network_input(canvas[None]))
    np.testing.assert_allclose(served_displacements, displacements, atol=1e-2)
    coordinates = to_grid_coordinates(locate_keypoints(canvas)[0])
    cosines = (
        normalize_vectors(sample_bilinear(grid[0], coordinates))
        * normalize_vectors(sample_bilinear(served_grid[0], coordinates))
    ).sum(1)
    assert cosines.mean() > 0.99 and cosines.min() > 0.97

    batch = to_segmenter_batch(
        build_segmenter_input(remove_background(render_image(0, writer)), FULL_REGION, (208, 528))[None]
    )
    (logits,), (served_logits,) = run_both("segmenter", batch)
    assert np.mean(((logits > 0) == (served_logits > 0))[batch[:, :1] > 0.5]) > 0.99

    (boxes,), (served_boxes,) = run_both(
        "detector", build_detector_input(resize_image(render_image(0, writer), 96, 224))[None, None]
    )
    assert np.abs(expit(boxes[:, 0]) - expit(served_boxes[:, 0])).max() < 0.1


@pytest.mark.parametrize(("kind", "channels", "outputs"), [(FusedNetwork, 1, ["a", "b"]), (DetectorNetwork, 1, ["a"])])
def test_export_matches_torch_at_any_size(kind, channels, outputs, tmp_path):
    torch.manual_seed(0)
    network, batch = kind().eval(), torch.rand(1, channels, 96, 224)
    export_onnx(network, torch.zeros(1, channels, 160, 352), outputs, tmp_path / "network.onnx")
    served = create_session(tmp_path / "network.onnx").run(None, {"input": batch.numpy()})
    for expected, actual in zip(served, network(batch), strict=True):
        np.testing.assert_allclose(expected, actual.detach(), atol=1e-4)


def test_resumed_run_matches_uninterrupted_run(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_SECONDS", 0)

    def run_training(checkpoint, stop_after=None):
        torch.manual_seed(0)
        network, losses = create_residual_block(32, 32), []

        def compute_loss(step):
            rng = np.random.default_rng(step)
            if len(losses) == stop_after:
                raise KeyboardInterrupt
            losses.append(network(torch.from_numpy(rng.standard_normal((2, 32, 4, 4), np.float32))).mean())
            return losses[-1]

        trainer.train_network(network, compute_loss, trainer.Schedule(110, 1e-2), tmp_path / checkpoint)
        return network.conv1.weight, losses

    uninterrupted, losses = run_training("uninterrupted.pt")
    with pytest.raises(KeyboardInterrupt):
        run_training("broken.pt", stop_after=105)
    resumed, resumed_losses = run_training("broken.pt")
    assert len(resumed_losses) == 5 and torch.equal(resumed, uninterrupted)
    assert losses[-1] < losses[0] / 2


def test_changed_config_keeps_unaffected_checkpoints(tmp_path):
    writers, defaults = (
        read_dataset(create_dataset(tmp_path, writers=2, genuine=1, forged=0)),
        StepCounts.get_defaults(False, False),
    )
    before = get_checkpoint_paths(writers, {}, TrainingConfig(defaults), tmp_path)

    def find_retrained_stages(writers, config):
        return {
            stage
            for stage, path in get_checkpoint_paths(writers, {}, config, tmp_path).items()
            if path != before[stage]
        }

    assert find_retrained_stages(writers, TrainingConfig(replace(defaults, forgeries=1))) == {"forgeries", "signatures"}
    assert find_retrained_stages(writers, TrainingConfig(replace(defaults, distillation=1))) == {
        "distillation",
        "forgeries",
        "signatures",
    }
    assert find_retrained_stages(writers[:1], TrainingConfig(defaults)) == {"signatures", "segmenter", "detector"}
    assert find_retrained_stages(writers, TrainingConfig(defaults, seed=1)) == set(before)


def test_fine_tuning_writes_working_bundle(tmp_path):
    dataset, page = (
        create_dataset(tmp_path / "own", writers=20, genuine=4, forged=1),
        render_cheque([render_genuine_png(1, 0)]),
    )
    (tmp_path / "cheques").mkdir()
    (tmp_path / "cheques" / "1.png").write_bytes(page.to_png())
    (tmp_path / "cheques" / "labels.json").write_text(json.dumps({"1.png": {"boxes": [astuple(page.regions[0])]}}))
    arguments = [
        "train",
        dataset,
        "--pages",
        tmp_path / "cheques",
        "--from",
        get_resource_directory("models"),
        "--jobs",
        1,
    ]
    arguments += ["--forgery-steps", 2, "--steps", 2, "--cleaner-steps", 2, "--detector-steps", 2]
    arguments += ["--out", tmp_path / "bundle"]
    result = CliRunner().invoke(app, [*map(str, arguments), "--work", str(tmp_path / "work")])
    assert result.exit_code == 0, result.output
    engine, record = Engine(tmp_path / "bundle"), TrainingRecord.read(tmp_path / "bundle")
    assert engine.model_id != get_engine().model_id
    assert (len(record.writers), engine.calibration.writers, engine.calibration.references) == (15, 5, 3)
    *samples, genuine = (engine.extract_signatures(encode_image(render_image(index)))[0] for index in range(6))
    template = engine.fit_template([sample.features for sample in samples])
    (forged,) = engine.extract_signatures(encode_image(render_image(0, forged=True)))
    assert engine.compare_signature(template, genuine).score > engine.compare_signature(template, forged).score
    assert len(engine.detect_signatures(page.to_png())[0]) == 1


def test_paper_networks_separate_writers(tmp_path):
    writers = read_dataset(create_dataset(tmp_path / "set", writers=3))
    write_synthetic_dataset(tmp_path / "others", range(400, 410), genuine=2, forged=0, jobs=1)
    train_paper_networks(writers, tmp_path, dense_widths=(32, 32), epochs=1, jobs=1)
    for name in ("paper-cnn", "paper-displacement"):
        choice = SystemConfig(name, paper_models=tmp_path, background=tmp_path / "others")
        trials = run_trials(choice, writers, TrialPlan(trial_count=1), jobs=1)
        assert np.mean([trial.scores["genuine"].mean() - trial.scores["random"].mean() for trial in trials]) > 0
