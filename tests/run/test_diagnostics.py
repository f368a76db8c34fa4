import arviz
import numpy as np
import pytest
from scipy import signal, stats

from jaxrj.results.diagnostics import (
    _drift,
    batch_means_ess,
    diagnose,
    effective_sample_size,
    nested_rhat,
    superchains,
)
from jaxrj.results.record import Record, Tally

SUPERCHAIN = np.arange(128) // 8


def judge(scalars, events=None):
    draws = next(iter(scalars.values())).shape[1]
    return diagnose(
        [
            (
                Record(
                    SUPERCHAIN,
                    {},
                    draws,
                    events=None if events is None else Tally.of(events),
                    scalar_parts=[scalars],
                ),
                0,
                "locations",
            )
        ]
    )[0]


def test_effective_sample_size_of_an_autoregression():
    chains, draws, rho = 2000, 400, 0.6
    values = signal.lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(chains, draws + 50)))[
        :, 50:
    ]
    expected = chains * draws * (1 - rho) / (1 + rho)
    assert batch_means_ess(values) == pytest.approx(expected, rel=4 * np.sqrt(2 / chains))


def test_nested_rhat_sees_superchains_that_remember_their_starts():
    values = np.random.default_rng(0).normal(size=(128, 50))
    assert nested_rhat(values, SUPERCHAIN) < 1.01
    assert nested_rhat(values + 0.5 * (SUPERCHAIN % 2)[:, None], SUPERCHAIN) > 1.02


@pytest.mark.parametrize(("chains", "offset"), [(64, 0.12), (4096, 0.12), (64, 0.0), (4, 0.3)])
def test_effective_draws_match_the_real_error_of_the_mean(chains, offset):
    """Over many runs, the squared error that the effective draws claim is at least the real one, and taking
    the lesser of two estimates adds under a half to it."""
    rng, groups, runs = np.random.default_rng(0), superchains(chains), 16 if chains > 64 else 200
    values = rng.normal(size=(chains, 48, runs)) + offset * rng.normal(size=(16, 1, runs))[groups]
    real = (offset**2 / (groups[-1] + 1) + 1 / (chains * 48)) / (1 + offset**2)
    error = 4 * np.sqrt(2 / groups[-1] / runs)
    assert 1 - error < np.mean(1 / effective_sample_size(values, groups)) / real < 1.5 + error


def test_nested_rhat_sees_superchains_of_different_scale():
    values = np.random.default_rng(0).normal(size=(128, 50)) * np.where(SUPERCHAIN % 2, 5, 1)[:, None]
    assert "nested R-hat of rate" in judge({"k": np.ones((128, 50)), "rate": values}).problems[0]


@pytest.mark.parametrize("draw", ["standard_cauchy", "poisson"])
@pytest.mark.parametrize("shape", [(128, 51), (16, 40), (4, 100)])
def test_nested_rhat_is_that_of_arviz(draw, shape):
    groups = superchains(shape[0])
    values = getattr(np.random.default_rng(0), draw)(size=shape) * (1 + groups[:, None] % 2)
    assert nested_rhat(values, groups) == pytest.approx(arviz.rhat_nested(values, superchain_ids=groups))


def test_a_constant_k_passes():
    assert judge({"k": np.full((128, 50), 3)}, np.full((16, 3), 8 * 50)).converged


def test_chains_stuck_in_different_places_with_one_k_fail():
    found = judge({"k": np.ones((128, 50), int)}, np.eye(2, dtype=int)[np.arange(16) % 2] * 8 * 50)
    assert not found.converged
    assert "nested R-hat of locations" in found.problems[0]


def test_chains_that_drift_together_fail():
    values = np.random.default_rng(0).normal(size=(128, 50)) + np.linspace(1, 0, 50)
    assert judge({"k": values}).problems == ["k is still drifting"]


@pytest.mark.parametrize("chains", [8, 16])
def test_drift_is_as_rare_by_chance_with_few_chains(chains):
    noise = np.random.default_rng(0).normal(size=(chains, 2, 200_000))
    alarms = np.mean(_drift(noise) > 4)
    assert alarms == pytest.approx(2 * stats.t(15).sf(4), rel=4 / np.sqrt(alarms * 200_000))
    assert (_drift(noise[..., :100] + np.array([0, 10])[:, None]) > 4).all()


def test_nan_fails():
    assert not judge({"k": np.ones((128, 50)), "rate": np.full((128, 50), np.nan)}).converged
