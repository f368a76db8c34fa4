import numpy as np
import pytest
from scipy import signal, stats

from jaxrj.run.diagnostics import _drift, diagnose, effective_sample_size, nested_rhat
from jaxrj.run.record import Record

SUPERCHAIN = np.arange(128) // 8


def judge(scalars, events=None):
    draws = next(iter(scalars.values())).shape[1]
    return diagnose(Record(SUPERCHAIN, {}, draws, events=events, scalar_parts=[scalars]), 0, "locations")


def test_effective_sample_size_of_an_autoregression():
    chains, draws, rho = 2000, 400, 0.6
    values = signal.lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(chains, draws + 50)))[
        :, 50:
    ]
    expected = chains * draws * (1 - rho) / (1 + rho)
    assert effective_sample_size(values) == pytest.approx(expected, rel=4 * np.sqrt(2 / chains))


def test_nested_rhat_sees_superchains_that_remember_their_starts():
    values = np.random.default_rng(0).normal(size=(128, 50))
    assert nested_rhat(values, SUPERCHAIN) < 1.01
    assert nested_rhat(values + 0.5 * (SUPERCHAIN % 2)[:, None], SUPERCHAIN) > 1.02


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
