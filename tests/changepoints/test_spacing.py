import collections

import numpy as np
import pytest
from scipy import stats

from jaxrj.changepoints import spacing
from tests.changepoints import oracle

pytestmark = [
    pytest.mark.parametrize("kind", ["spread", "uniform"]),
    pytest.mark.parametrize("min_length", [1, 2, 3, 4]),
]


@pytest.mark.parametrize("n", [4, 7, 12])
def test_the_normaliser_is_the_sum_over_configurations(kind, min_length, n):
    k = np.arange(n // min_length)
    totals = [sum(oracle.configurations(n, changes, kind, min_length).values()) for changes in k]
    np.testing.assert_allclose(spacing.log_normaliser(kind, n, k, min_length), np.log(totals), atol=1e-11)


def test_segments_weights_multiply_to_a_configurations(kind, min_length):
    weights = spacing.log_lengths(kind, 13, min_length)
    allowed = oracle.configurations(13, 2, kind, min_length)
    for changes in oracle.configurations(13, 2, kind, 1):
        assert np.exp(weights[np.diff([0, *changes, 13])].sum()) == pytest.approx(allowed.get(changes, 0.0))


def test_draws_follow_the_prior(kind, min_length):
    rng, n = np.random.default_rng(0), 3 * min_length + 4
    weights = oracle.configurations(n, 2, kind, min_length)
    seen = collections.Counter(
        tuple(spacing.draw_locations(rng, kind, n, 2, min_length)) for _ in range(1500)
    )
    assert seen.keys() <= weights.keys()
    expected = 1500 * np.array(list(weights.values())) / sum(weights.values())
    assert stats.chisquare([seen[changes] for changes in weights], expected).pvalue > 1e-4
