from dataclasses import replace

import pytest

from inkproof.inference.matching import match_features
from inkproof.inference.screening import ScreeningResult, screen_samples
from tests.support.model import extract_signature, get_engine, get_features, get_references, render_image


def find_excluded_indices(samples, trusted_count=0):
    screening = get_engine().screen_samples(samples, trusted_count)
    return sorted(screening.impostor_indices + screening.pending_indices)


def test_other_writer_is_excluded_at_any_index():
    genuine, impostor = get_references(0), get_references(1)
    assert find_excluded_indices(genuine) == []
    assert find_excluded_indices([impostor[0], *genuine]) == [0]
    assert find_excluded_indices([genuine[0], impostor[0]], trusted_count=1) == [1]


def test_two_consistent_clusters_give_impostors():
    genuine, impostor = get_references(0), get_references(1)
    assert get_engine().screen_samples(
        [genuine[0], impostor[0], genuine[1], impostor[1], genuine[2]]
    ) == ScreeningResult([1, 3], [])


def test_trusted_sample_outweighs_majority():
    assert find_excluded_indices([get_features(0, 0), *get_references(1, 3)], trusted_count=1) == [1, 2, 3]


def test_sample_within_scatter_is_pending():
    genuine = get_references()
    distances = [
        [match_features(probe, other).distance for other in genuine if other is not probe] for probe in genuine
    ]
    max_distance = 0.99 * max(map(min, distances))  # leaves the most distant sample unlinked
    screening = screen_samples([*genuine, get_features(0, 1)], 0, max_distance, max_distance, match_features)
    assert screening.impostor_indices == [5] and screening.pending_indices


@pytest.mark.parametrize("writer", range(3))
def test_short_form_is_not_an_impostor(writer):
    short = [render_image(index, writer) for index in (5, 6)]
    short = [extract_signature(pixels[:, : int(0.62 * pixels.shape[1])]).features for pixels in short]
    assert get_engine().screen_samples([*get_references(writer, 3), *short]).impostor_indices == []


def test_medoid_is_kept_without_any_cluster():
    samples = get_references(count=3)
    positions = {samples[0]: 0, samples[1]: 1, samples[2]: 2}

    def match_on_line(probe, reference):
        return replace(match_features(probe, reference), distance=abs(positions[probe] - positions[reference]))

    assert screen_samples(
        samples, 0, same_writer_distance=0.1, impostor_distance=1.5, matcher=match_on_line
    ) == ScreeningResult([], [0, 2])
