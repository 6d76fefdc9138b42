import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.services.search.index import VectorIndex, quantize_vector

VECTORS = np.random.default_rng(0).normal(size=(600, 48))
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.sampled_from([0, 3, 256, 300]),
    st.lists(st.tuples(st.sampled_from([0, 1, 2, 255, 256, 299, 400]), st.none() | st.integers(300, 599))),
)
def test_index_matches_brute_force_after_random_changes(size, changes):
    index, expected_vectors = VectorIndex(), {}
    for key, row in [*enumerate(range(size)), *changes]:
        if row is None:
            index.remove_vector(str(key))
            expected_vectors.pop(str(key), None)
        else:
            index.put_vector(str(key), quantize_vector(VECTORS[row]))
            expected_vectors[str(key)] = VECTORS[row]
    nearest_keys = index.find_nearest(quantize_vector(VECTORS[1]), 1000)
    assert sorted(nearest_keys) == sorted(expected_vectors)
    assert np.all(np.diff([expected_vectors[key] @ VECTORS[1] for key in nearest_keys]) < 0.02)
    assert index.find_nearest(quantize_vector(VECTORS[1]), 1) == nearest_keys[:1]
