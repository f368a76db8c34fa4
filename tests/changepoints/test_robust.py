"""Robust: its noise is the law that it draws from, its tables are that law, and it finds true changes."""

import itertools

import jax
import numpy as np
import pytest
from scipy import integrate, signal, special, stats

import jaxrj
from jaxrj import priors
from jaxrj.changepoints.families import Robust, robust_cells
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.robust_noise import Noise
from jaxrj.jump.stream import Stream
from tests.changepoints import oracle

NOISE = Noise(0.7, 1.2, 0.5, correlation=0.5, outliers=0.1, outlier_scale=9.0, persistence=0.4)
NAMED = Robust(**NOISE._asdict(), rough=0.2, levels=np.linspace(-4, 8, 13))
SHORT = np.array([0.1, -0.4, 30.0, 0.6, 4.2, 5.5, 3.9, 4.4, -1.0])


def series_of(y):
    return Series(y, np.arange(len(y)), {}, np.arange(len(y)))


def settled(family, y):
    family = family.with_defaults(series_of(y))
    return family, family.tables(series_of(y), len(y))


def changes(y, family=None):
    fit = jaxrj.sample(jaxrj.Changepoints(family or Robust()), y)
    assert fit.converged
    return fit, np.array([change.index for change in fit.changes])


def assert_near(found, true, margin):
    assert len(found) == len(true)
    assert np.abs(found - true).max(initial=0) <= margin


def log_joint(family, y, start, end):
    """Of each cell and y[start:end], point by point."""
    cells = robust_cells.listed(family.levels, family.rough)
    total = np.log(cells.probability)
    for t in range(start, end):
        before = y[t - 1] - cells.heights if t else 0.0
        total = total + np.log(NOISE.density(y[t] - cells.heights, before, cells.roughness))
    return total


def ar1(innovations):
    return signal.lfilter([1], [1, -0.7], innovations)


def spiked(rng, y, size):
    return y + size * np.isin(np.arange(len(y)), rng.choice(len(y), 4)) * rng.choice([-1, 1], len(y))


@pytest.mark.parametrize(("before", "roughness"), [(0, 1), (5, 1), (-40, 1), (0, 4), (-40, 4)])
def test_the_density_integrates_to_one(before, roughness):
    angle = np.linspace(-np.pi / 2, np.pi / 2, 200_001)[1:-1]
    density = NOISE.density(10 * np.tan(angle), before, roughness) * 10 / np.cos(angle) ** 2
    assert integrate.trapezoid(density, angle) == pytest.approx(1, abs=1e-4)


def test_draws_follow_the_density():
    """Each point's conditional distribution function is uniform, after outliers as after other points."""
    n = 6000
    heights, roughness = np.repeat([0.0, 20.0] * 150, 20), np.repeat([1.0, 4.0], n // 2)
    y = NOISE.draw(np.random.default_rng(0), heights, roughness)
    residual, before = (y - heights)[1:], y[:-1] - heights[1:]
    share = (np.arange(600)[:, None] + 0.5) / 600
    reach = np.arctan(residual / 15) + np.pi / 2
    angle = share * reach - np.pi / 2
    density = NOISE.density(15 * np.tan(angle), before, roughness[1:]) * 15 / np.cos(angle) ** 2
    below = density.mean(axis=0) * reach
    for chosen in (np.abs(before) < 6, (np.abs(before) >= 6) & (np.abs(before) < 60)):
        assert stats.kstest(below[chosen], "uniform").pvalue > 1e-3


def test_the_limits_are_exponential_and_normal():
    z, plain = np.linspace(-3, 6, 20), NOISE._replace(correlation=0, outliers=0, persistence=0, tail_below=0)
    floor, bell = plain._replace(scale=1e-6), plain._replace(tail_above=0)
    np.testing.assert_allclose(floor.density(z, 0.0), stats.expon.pdf(z, scale=1.2), atol=1e-5)
    np.testing.assert_allclose(bell.density(z, 0.0), stats.norm.pdf(z, scale=0.7), atol=1e-12)


def test_evidence_is_the_sum_over_cells_on_the_host_and_the_device():
    family, tables = settled(NAMED, SHORT)

    def evidence(tables, start, end):
        return family.log_evidence(family.summarise(tables, start, end))

    for edges in ([0, 9], [0, 4, 9], [0, 2, 3, 4, 8, 9]):
        start, end = np.array(edges[:-1]), np.array(edges[1:])
        direct = sum(special.logsumexp(log_joint(family, SHORT, *pair)) for pair in itertools.pairwise(edges))
        assert evidence(tables, start, end).sum() + family.log_common(tables) == pytest.approx(
            direct, abs=1e-4
        )
    with jax.enable_x64(True):
        on_device = jax.jit(evidence)(tables, start, end)
    np.testing.assert_allclose(on_device, evidence(tables, start, end), atol=1e-5)


def test_segments_are_drawn_from_their_posterior():
    family, tables = settled(NAMED, SHORT)
    count, cells = 20_000, robust_cells.listed(family.levels, family.rough)
    stream = Stream(np.random.default_rng(0).bit_generator.random_raw(count))
    drawn = family.draw_segment(stream, family.summarise(tables, np.full(count, 4), np.full(count, 6)))
    hits = (drawn["heights"][:, None] == cells.heights) & (drawn["roughness"][:, None] == cells.roughness)
    p = special.softmax(log_joint(family, SHORT, 4, 6))
    assert hits.sum() == count
    assert (np.abs(hits.mean(axis=0) - p) < 4 * np.sqrt(p / count) + 1 / count).all()


def test_the_sampler_and_the_recursions_agree_with_enumeration():
    model = jaxrj.Changepoints(NAMED, count=priors.UniformCount(), k_max=4)
    listed = oracle.Enumeration(
        np.arange(9), lambda at: special.logsumexp(log_joint(NAMED, SHORT, at[0], at[-1] + 1)), np.ones(5)
    )
    exact, sampled = jaxrj.exact(model, SHORT), jaxrj.sample(model, SHORT)
    np.testing.assert_allclose(exact.change_probability, listed.change_probability, atol=1e-4)
    # A converged run has Monte Carlo errors under 0.01.
    np.testing.assert_allclose(sampled.change_probability, listed.change_probability, atol=0.04)


def test_simulated_parameters_are_calibrated():
    """Given the true changes, the posterior mass below the true height is uniform."""
    model = jaxrj.Changepoints(Robust())
    truth = jaxrj.simulate(model, 12, replicates=400, given={"locations": [5]})
    family, rng, ranks = Robust().with_defaults(None), np.random.default_rng(0), []
    for y, height in zip(truth.y, truth.parameters["heights"][:, 1], strict=True):
        summary = family.summarise(family.tables(series_of(y), 12), np.array(5), np.array(12))
        p = special.softmax(summary.ticks * summary.tick)
        ranks.append(p[summary.heights < height].sum() + rng.random() * p[summary.heights == height].sum())
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


KINDS = {
    "huge spikes": lambda rng, m: spiked(rng, m + rng.normal(size=len(m)), 1e6),
    "fill values": lambda rng, m: spiked(rng, m + rng.normal(size=len(m)), 1e36),
    "heavy tails": lambda rng, m: m + rng.standard_t(2, len(m)),
    "skew": lambda rng, m: m + rng.lognormal(size=len(m)),
    "a ceiling": lambda rng, m: m - rng.exponential(size=len(m)),
    "rounding": lambda rng, m: np.round((m + rng.normal(size=len(m))) / 3),
    "correlation": lambda rng, m: spiked(rng, m + 0.4 * ar1(rng.standard_t(4, len(m))), 50),
    "no noise": lambda rng, m: m,
}


@pytest.mark.parametrize("kind", KINDS)
def test_changes_are_found(kind):
    assert_near(changes(KINDS[kind](np.random.default_rng(0), np.repeat([0.0, 5, 1], 150)))[1], [150, 300], 3)


@pytest.mark.parametrize("kind", KINDS)
def test_flat_series_seldom_favour_a_change(kind):
    """At a rate of 2%, more than 2 of 15 series would have probability 0.003."""
    rng, n, alarms = np.random.default_rng(0), 200, 0
    cuts = np.arange(1, n)
    for _ in range(15):
        family, tables = settled(Robust(), KINDS[kind](rng, np.zeros(n)))
        left, right, whole = (
            family.log_evidence(family.summarise(tables, *np.broadcast_arrays(*pair)))
            for pair in ((0, cuts), (cuts, n), (0, [n]))
        )
        prior = cuts * (n - cuts) / np.sum(cuts * (n - cuts)) / 3  # P(k = 1) / P(k = 0) is a third
        alarms += special.logsumexp(left + right - whole, b=prior) > 0
    assert alarms <= 2


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1.0), (0.0, 1e-9), (-3e200, 1e200)])
def test_units_change_nothing(shift, factor):
    y = KINDS["skew"](np.random.default_rng(0), np.repeat([0.0, 2], 100))
    (_, plain), (_, moved) = settled(Robust(), y), settled(Robust(), shift + factor * y)
    used = plain.roughness > 0
    np.testing.assert_allclose((moved.heights[used] - shift) / factor, plain.heights[used], atol=1e-3)
    np.testing.assert_allclose(moved.sums * moved.tick, plain.sums * plain.tick, rtol=1e-4)


def test_heights_have_honest_intervals():
    fit, _ = changes(np.repeat([0.0, 5], 400) + np.random.default_rng(0).normal(size=800))
    heights = fit.draws["heights"][..., 0]
    assert heights.mean() == pytest.approx(0, abs=4 * 0.05)
    assert heights.std() == pytest.approx(0.05, rel=0.3)


def test_a_change_in_the_noise_alone_is_one_change():
    y = np.repeat([1.0, 2.0, 1.0], 700) * np.random.default_rng(0).normal(size=2100)
    assert_near(changes(y)[1], [700, 1400], 40)


def test_a_wandering_level_is_not_a_change_but_a_small_step_in_steady_noise_is():
    rng = np.random.default_rng(0)
    noise, steps = rng.standard_t(3, 3000), np.repeat([0.0, 40, 10], 1000)
    wander = 1.5 * np.sin(np.arange(3000) / 40)
    assert_near(changes(steps + wander + noise)[1], [1000, 2000], 2)
    assert_near(changes(steps + 2 * (np.arange(3000) >= 500) + noise)[1], [500, 1000, 2000], 10)


def test_frequent_steps_are_not_taken_for_correlation():
    y = np.repeat(np.arange(200) % 2 * 8.0, 10) + np.random.default_rng(0).standard_t(3, 2000)
    assert Robust().with_defaults(series_of(y)).correlation < 0.2


def test_too_many_levels_for_the_table_widen_the_noise(monkeypatch):
    monkeypatch.setattr(robust_cells, "_ENTRIES", 1)
    y = np.repeat(np.arange(200) * 10.0, 30) + np.random.default_rng(0).normal(size=6000)
    family, tables = settled(Robust(), y)
    assert tables.sums.shape[1] == 64
    assert family.drift > 10


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scale", 0),
        ("scale", priors.Gamma(1, 1)),
        ("tail_above", -1),
        ("outliers", 1),
        ("correlation", np.nan),
        ("levels", []),
        ("levels", [0, np.inf]),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        Robust(**{name: value})


def test_a_hard_floor_gives_the_exponential_model_s_changes():
    y = oracle.steps([4.0, 5.0, 4.4], 100)
    floor = Robust(1e-6, 1.0, 0.0, correlation=0, outliers=0, persistence=0, rough=0, drift=0)
    assert_near(changes(y, floor)[1], changes(y, jaxrj.families.Exponential())[1], 2)
