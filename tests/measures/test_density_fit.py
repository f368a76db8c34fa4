"""What a default fit answers. Every fit here shares one compiled sampler."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jaxrj
from jaxrj.jump.stream import key_of
from jaxrj.measures.sampler.smoother import Smoother

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 120)
Y = np.where(X < 5, RNG.normal(X, 0.2), RNG.normal(-3, 1.0, 120))
Y[7] = np.nan
AT = np.array([2.0, 7.5, 11.0, 500.0])


def short(y, x=None, warmup=150, draws=100):
    return jaxrj.sample(jaxrj.DensityRegression(), y, x, chains=16, warmup=warmup, draws=draws)


@pytest.fixture(scope="module")
def fit():
    return short(Y, X)


def test_it_finds_the_level_and_the_spread_on_each_side(fit):
    truth, noise = np.array([2.0, -3.0]), np.array([0.2, 1.0])
    assert np.all(np.abs(fit.quantile(0.5, AT[:2]) - truth) < 4 * noise * np.sqrt(2 / 60))
    np.testing.assert_allclose(np.ptp(fit.quantile([[0.16], [0.84]], AT[:2]), axis=0) / 2, noise, rtol=0.4)
    low, high = fit.mean_interval(AT)
    assert np.all((low < fit.mean(AT)) & (fit.mean(AT) < high))
    assert (high - low)[2:].min() > (high - low)[:2].max()


def test_density_cdf_quantile_and_mean_agree_inside_and_past_the_data(fit):
    few, t = fit.thinned(64), np.linspace(-9, 9, 1500)
    y = np.sinh(t)[:, None]
    density = few.density_grid(y, AT) * np.cosh(t)[:, None]
    below = integrate.cumulative_trapezoid(density, t, axis=0, initial=0)
    np.testing.assert_allclose(few.cdf(y, AT), below, atol=2e-3)
    np.testing.assert_allclose(np.trapezoid(density * y, t, axis=0), few.mean(AT), atol=0.02)
    q = np.array([[1e-4], [0.5], [0.99]])
    np.testing.assert_allclose(fit.cdf(fit.quantile(q, AT), AT), q + 0 * AT, rtol=1e-5)
    assert np.isfinite(fit.log_density(1e30, 2.0))


def test_predict_draws_from_the_predictive(fit):
    few, x = fit.thinned(64), np.tile(AT, 1000)
    drawn = few.predict(x, seed=3)
    assert stats.kstest(few.cdf(drawn, x), "uniform").pvalue > 1e-3
    np.testing.assert_array_equal(drawn, few.predict(x, seed=3))


def test_shapes_and_gaps(fit):
    each = fit.density([1.0, 2.0, np.nan], 2.0, average=False)
    assert each.shape == (16, len(fit.kept), 3)
    np.testing.assert_allclose(each.mean(axis=(0, 1)), fit.density([1.0, 2.0, np.nan], [2.0] * 3))
    np.testing.assert_allclose(fit.mean(AT, average=False).mean(axis=(0, 1)), fit.mean(AT))
    assert fit.sd(2.0).shape == ()
    assert fit.mean([]).shape == (0,)
    together = fit.coclustering()
    assert together.shape == (120, 120)
    assert together[np.ix_(X < 4, X > 6)].mean() < 0.05 < 0.5 < together[np.ix_(X < 4, X < 4)].mean()
    tree = fit.to_datatree(log_likelihood=True)
    assert tree.log_likelihood.y.shape == (16, len(fit.kept), 119)
    np.testing.assert_array_equal(tree.observed_data.y, fit.observed["y"][tree.log_likelihood.y_dim_0])
    assert "119 observations (1 missing)" in str(fit)


def test_bad_questions_are_refused(fit):
    for call, message in [
        (lambda: fit.quantile(95, 1.0), "between 0 and 1"),
        (lambda: fit.density([1, 2], [1, 2, 3]), "doesn't pair"),
        (lambda: fit.mean([1.0, np.inf]), r"x\[1\] is infinite"),
        (lambda: fit.mean(np.datetime64("2020-01-01")), "holds times"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = jaxrj.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.density(0.0, AT), fit.density(0.0, AT))
    assert loaded.fixed_model() == fit.fixed_model()
    assert not fit.fixed_model().with_defaults(1, Y[:5], X[:5, None]).learnt()


def test_units_and_dates_change_nothing_else():
    days = np.round(X * 100)
    plain = short(Y, days, 8, 8)
    dated = short(
        pd.Series(1e6 + 50 * Y, pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")), None, 8, 8
    )
    np.testing.assert_array_equal(plain.draws["k"], dated.draws["k"])
    np.testing.assert_allclose(
        dated.mean(["2020-01-31", "2024-01-01"]) - 1e6, 50 * plain.mean([30, 1461]), rtol=1e-4
    )


@pytest.mark.parametrize(("y", "x"), [(np.full(20, 3.0), None), (Y[:40], np.zeros(40)), ([1.0, 2.0], None)])
def test_degenerate_data_give_finite_answers(y, x):
    found = short(y, x, 40, 20)
    assert np.nanmin(y) - 0.1 < found.quantile(0.5, 0.0) < np.nanmax(y) + 0.1
    assert np.isfinite(found.sd([0.0, 50.0])).all()


def test_a_grown_state_lowers_for_cuda():
    with jax.enable_x64(True):
        problem = jaxrj.DensityRegression().bind(Y, X)
        start = problem.start(np.random.default_rng(0), 2)
        grown = problem.grow(start)
        np.testing.assert_array_equal(
            grown.states.atoms[:, : start.states.atoms.shape[1]], start.states.atoms
        )

        def step(seed, state):
            return Smoother(in_turn=False).step(key_of(seed, 0), state, start.data, start.tuning, 1.0)

        exported = jax.export.export(jax.jit(jax.vmap(step)), platforms=["cuda"])
        assert exported(np.arange(2, dtype=np.uint64), grown.states).platforms == ("cuda",)


def test_a_fixed_prior_that_rules_out_the_data_is_refused():
    model = jaxrj.DensityRegression(component=jaxrj.components.Normal(0.0, 1.0, variance=1.0))
    with pytest.raises(ValueError, match="y holds 55"):
        jaxrj.sample(model, [45.0, 45.5, 55.0], [0.0, 1.0, 2.0])
