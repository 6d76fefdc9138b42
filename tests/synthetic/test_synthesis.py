import gzip

import cv2
import numpy as np
import pytest

from inkproof.evaluation.datasets import read_dataset
from inkproof.imaging.channels import compute_skeleton
from inkproof.synthetic.capture import Capture
from inkproof.synthetic.datasets import write_recorded_dataset
from inkproof.synthetic.materials import Materials
from inkproof.synthetic.motor import MotorParameters, synthesize_stroke
from inkproof.synthetic.pages import compose_page
from inkproof.synthetic.scenes import compose_scene
from inkproof.synthetic.specimens import render_forged_png, render_genuine_png


def test_samples_are_deterministic_and_distinct():
    assert render_genuine_png(7, 0) == render_genuine_png(7, 0)
    assert (
        len({render_genuine_png(7, 0), render_genuine_png(7, 1), render_genuine_png(8, 0), render_forged_png(7, 0)})
        == 4
    )


def test_stroke_joins_targets_and_overlap_rounds_corner():
    targets = np.array([[0, 0], [1, 0], [1, 1.0]])
    slow, fast = (
        synthesize_stroke(targets, MotorParameters(overlap, 0, 0), np.zeros(3))[:, :2] for overlap in (0.6, 2)
    )
    assert slow[[0, -1]] == pytest.approx(targets[[0, -1]], abs=0.05)
    assert np.hypot(*(slow - (1, 0)).T).min() < 0.06 < np.hypot(*(fast - (1, 0)).T).min()


@pytest.fixture(scope="module")
def materials():
    return Materials.generate_synthetic(12, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(30))
def test_scene_is_dark_under_signature_mask(seed, materials):
    rng = np.random.default_rng(seed)
    capture = Capture.sample_random(rng)
    scene = compose_scene(materials, materials.sample_signature(rng), capture, rng, has_neighbors=seed % 2 == 1)
    (left, top, right, bottom), (coverage, _) = scene.box.astype(int), scene.signature
    assert coverage[top:bottom, left:right].sum() == coverage.sum() > 0
    assert np.all(scene.page <= scene.render_signature_only())
    assert scene.page[coverage > coverage.max() // 2].mean() < scene.page[coverage == 0].mean()
    image = capture.digitize_page(scene.page)
    assert np.array_equal(image, capture.digitize_page(scene.page))
    assert set(np.unique(image)) <= {0, 255} or not capture.is_bitonal


@pytest.mark.parametrize("seed", range(30))
def test_page_has_ink_in_each_box(seed, materials):
    page = compose_page(materials, np.random.default_rng(seed))
    assert page.image.ndim == 2 and page.boxes.shape[1] == 4
    for left, top, right, bottom in page.boxes.astype(int):
        assert page.image[top:bottom, left:right].min() < 0.8 * np.median(page.image)


@pytest.mark.parametrize("pen", [3, 6, 11])
def test_skeleton_is_connected_centerline(pen):
    line = compute_skeleton(cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 70, 1, pen) > 0)
    assert np.hypot(*(np.argwhere(line) - 100).T) == pytest.approx(70, abs=1.5)
    assert cv2.connectedComponents(line)[0] == 2 and line.sum() < 2 * np.pi * 70


def test_recorded_trajectories_are_rendered_upright(tmp_path):
    corner = [(0, y) for y in range(100, 0, -5)] + [(x, 0) for x in range(0, 100, 5)]
    rows = [f"3,{sample},{2 - sample},{x},{y},{int(i > 0)}" for sample in (1, 2) for i, (x, y) in enumerate(corner)]
    (tmp_path / "pens.csv.gz").write_bytes(
        gzip.compress("\n".join(["writer,sample,genuine,x,y,pen_down", *rows]).encode())
    )
    write_recorded_dataset(tmp_path / "set", tmp_path / "pens.csv.gz", jobs=1)
    (writer,) = read_dataset(tmp_path / "set")
    assert (len(writer.genuine), len(writer.forged)) == (1, 1)
    letter = cv2.imread(str(writer.genuine[0]), cv2.IMREAD_GRAYSCALE)
    assert letter[:100, 100:].min() > 210 > letter[-100:, 100:].min()
