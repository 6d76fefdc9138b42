import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="torch is not installed")

from inkproof.evaluation.datasets import read_dataset
from inkproof.inference.detection import DETECTOR_STRIDE, predict_boxes
from inkproof.inference.features import compute_sketch, normalize_vectors
from inkproof.inference.keypoints import sample_bilinear, to_grid_coordinates
from inkproof.training.detector import compute_detection_loss
from inkproof.training.detector_data import DetectorExample, build_targets
from inkproof.training.distillation import sample_descriptors
from inkproof.training.ranking import FORGED_COUNT, GENUINE_COUNT, EpisodeSampler, compute_ranking_loss
from tests.support.model import create_dataset


def test_ranking_loss_attracts_genuine_and_repels_forged():
    distances = torch.zeros(1, GENUINE_COUNT, GENUINE_COUNT - 1 + FORGED_COUNT, requires_grad=True)
    compute_ranking_loss(distances).backward()
    assert (distances.grad[..., : GENUINE_COUNT - 1] > 0).all() and (distances.grad[..., GENUINE_COUNT - 1 :] < 0).all()
    assert compute_ranking_loss(-distances.grad.sign()) < 1e-6


def test_episode_starts_with_genuine_signatures_of_one_writer(tmp_path):
    episodes = EpisodeSampler(read_dataset(create_dataset(tmp_path, writers=6, genuine=4, forged=0)))
    genuine_similarities, impostor_similarities = [], []
    for seed in range(5):
        batch = episodes.sample_batch(np.random.default_rng(seed))
        assert {canvas.shape for canvas in batch.canvases} == {batch.frame}
        first, *rest = (compute_sketch(canvas).ravel() for canvas in batch.canvases[: GENUINE_COUNT + FORGED_COUNT])
        genuine_similarities += [first @ other for other in rest[: GENUINE_COUNT - 1]]
        impostor_similarities += [first @ other for other in rest[GENUINE_COUNT - 1 :]]
    assert np.median(genuine_similarities) > max(impostor_similarities)


def test_sample_descriptors_matches_serving():
    rng = np.random.default_rng(0)
    grid, pixels = rng.standard_normal((10, 20, 8), np.float32), rng.uniform(0, (160, 80), (50, 2)).astype(np.float32)
    served, (descriptors, uniformity) = (
        sample_bilinear(grid, to_grid_coordinates(pixels)),
        sample_descriptors(torch.from_numpy(grid), pixels),
    )
    np.testing.assert_allclose(descriptors, normalize_vectors(served[:, :-1]), atol=5e-3)
    assert uniformity.item() == pytest.approx(served[:, -1].mean(), abs=5e-3)


def test_detection_loss_optimum_decodes_to_target_boxes():
    boxes = np.array([[20.0, 30, 180, 90], [200, 120, 300, 150]])
    example = DetectorExample(np.zeros((192, 320), np.float32), boxes, np.zeros((0, 4)), is_cluttered=True)
    outputs = torch.zeros(1, 6, 192 // DETECTOR_STRIDE, 320 // DETECTOR_STRIDE)
    outputs[:, 0] = -4
    optimizer = torch.optim.Adam([outputs.requires_grad_()], 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        compute_detection_loss(outputs, torch.from_numpy(build_targets(example))[None]).backward()
        optimizer.step()
    predicted_boxes = predict_boxes(np.zeros((192, 320), np.uint8), lambda _: outputs.detach().numpy(), 192 * 320)
    bboxes = sorted((box.bbox * (320, 192, 320, 192)).tolist() for box in predicted_boxes)
    np.testing.assert_allclose(bboxes, boxes, atol=2)
    assert min(box.clutter for box in predicted_boxes) > 0.9
