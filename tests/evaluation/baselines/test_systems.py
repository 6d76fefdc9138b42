import pytest

from inkproof.evaluation.baselines.geometric import GeometricHmm
from inkproof.evaluation.baselines.svm import LbpSvm, TextureLsSvm
from inkproof.synthetic.specimens import DEMO_WRITERS, render_genuine_png


@pytest.fixture(scope="module")
def background():
    return [render_genuine_png(writer, 0) for writer in range(10)]


@pytest.mark.parametrize("system_class", [GeometricHmm, LbpSvm, TextureLsSvm])
def test_baseline_scores_genuine_above_random_forgery(system_class, background):
    system = system_class(background)
    *references, genuine = (system.extract_features(render_genuine_png(DEMO_WRITERS[0], index)) for index in range(4))
    writer = system.enroll(references)
    assert writer.score(genuine) > writer.score(system.extract_features(render_genuine_png(DEMO_WRITERS[1], 0)))
