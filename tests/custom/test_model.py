"""`Model` against exact answers. Each model here costs a compilation, so each serves several tests."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special, stats

import jaxrj
from jaxrj import priors

K_MAX = 6


def assert_mean(draws, expected):
    """Within 4.5 standard errors of independent chains, plus ten draws for events too rare to have one."""
    means = draws.mean(axis=1)
    error = means.std(axis=0, ddof=1) / len(means) ** 0.5
    np.testing.assert_array_less(
        np.abs(means.mean(axis=0) - expected), 4.5 * error + 10 / (len(draws) * draws.shape[1])
    )


def assert_counts(fit, log_weights):
    assert_mean(fit.draws["k"][..., None] == np.arange(len(log_weights)), special.softmax(log_weights))


def total(items, active, shared):
    return shared["offset"] + jnp.sum(jnp.where(active, items["height"], 0.0))


def sum_loglikelihood(items, active, shared, y, x):
    return -0.5 * jnp.sum((y - total(items, active, shared)) ** 2) / shared["noise"] ** 2


SUM = jaxrj.Model(
    sum_loglikelihood,
    item={"height": priors.Normal(1, 1), "tag": priors.Uniform(2, 5)},
    shared={"offset": priors.Normal(0, 0.5), "noise": 0.6},
    count=priors.Poisson(priors.Gamma(4, 2)),
    k_max=K_MAX,
)
Y = np.array([0.9, 1.8, 1.1, 1.4])


def exact(y):
    """log p(k, y), and the mean and standard deviation of the total given each k."""
    k, noise = np.arange(K_MAX + 1), 0.6**2 / len(y)
    prior = k + 0.25
    log_weights = stats.nbinom.logpmf(k, 4, 2 / 3) + stats.norm.logpdf(y.mean(), k, np.sqrt(prior + noise))
    variance = 1 / (1 / prior + 1 / noise)
    return log_weights, variance * (k / prior + y.mean() / noise), np.sqrt(variance)


@pytest.fixture(scope="module")
def fit():
    return jaxrj.sample(SUM, Y)


def test_defaults_converge_to_the_closed_form(fit):
    assert fit.converged
    assert_counts(fit, exact(Y)[0])
    assert fit.k_probability[0] > 0.02
    assert fit.diagnostics.acceptance.keys() == {"hmc", "birth/death", "split/merge", "item", "shared"}


@pytest.mark.parametrize("shift", [-1.3, 6.0])
def test_a_long_run_matches_at_either_end_of_k(shift):
    fit = jaxrj.sample(SUM, Y + shift, draws=600)
    log_weights, means, _ = exact(Y + shift)
    assert_counts(fit, log_weights)
    assert_mean(fit.evaluate(total, most=None).reshape(32, -1), special.softmax(log_weights) @ means)
    assert ("shapes the answer" in str(fit)) == (shift > 0)
    assert [caveat.code for caveat in fit.caveats] == ["k_max"] * (shift > 0)
    assert ("shapes the answer" in fit.plot().get_suptitle()) == (shift > 0)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_large_sums_of_broadcast_terms_are_right(fit, axis):
    """XLA's CPU library got some of these wrong before JAX 0.12."""
    x = np.linspace(-3, 3, 5000)

    def bumps(xp, heights, active):
        return (xp.where(active[:, None], xp.exp(-((x - heights[:, None]) ** 2)), 0.0) * x).sum(axis)

    found, *given = fit.evaluate(
        lambda items, active, _: (bumps(jnp, items["height"], active), items["height"], active), 64
    )
    np.testing.assert_allclose(found, [bumps(np, *each) for each in zip(*given, strict=True)], atol=1e-9)


def test_draws_are_named_and_padded(fit):
    assert fit.draws.keys() == {"k", "offset", "count_mean", "height", "tag"}
    k = fit.draws["k"][:, fit.kept]
    np.testing.assert_array_equal(np.isnan(fit.draws["height"]), np.arange(K_MAX) >= k[..., None])
    assert fit.pooled("tag").shape == (k.sum(),)
    assert_mean(np.nansum(fit.draws["tag"] - 3.5, axis=-1), 0.0)
    assert (np.diff(fit.sorted_items(3, by="height")["height"]) > 0).all()
    with pytest.raises(ValueError, match="no field 'width'"):
        fit.pooled("width")


def test_band_has_its_exact_coverage(fit):
    log_weights, means, sds = exact(Y)
    below = stats.norm.cdf(fit.interval(total, 0.8)[:, None], means, sds) @ special.softmax(log_weights)
    np.testing.assert_allclose(
        below, [0.1, 0.9], atol=4.5 * (0.09 / min(fit.diagnostics.ess.values())) ** 0.5
    )


def test_the_same_seed_gives_the_same_fit(fit):
    again = jaxrj.sample(jaxrj.Model(**vars(SUM)), list(Y))
    np.testing.assert_array_equal(again.draws["height"], fit.draws["height"])


def test_a_saved_fit_opens_without_the_functions(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    code = "import jaxrj, sys; print(jaxrj.load(sys.argv[1]))"
    shown = subprocess.run([sys.executable, "-c", code, tmp_path / "fit.nc"], capture_output=True, text=True)
    assert shown.stdout.strip() == str(fit), shown.stderr
    np.testing.assert_array_equal(jaxrj.load(tmp_path / "fit.nc").interval(total), fit.interval(total))


def test_the_figure_has_the_curve_and_every_field(fit):
    figure = fit.plot(lambda *state: jnp.full(4, total(*state)))
    labels = [axes.get_xlabel() for axes in figure.axes]
    assert labels == ["x", "number of items", "height", "tag", "offset", "count_mean"]
    plt.close(figure)


class Triangle:
    """Density 2x on (0, 1)."""

    support = (0.0, 1.0)

    def log_prob(self, value):
        return jnp.log(2 * value)

    def sample(self, key):
        return jnp.sqrt(jax.random.uniform(key))


@pytest.mark.thorough
def test_hierarchies_vectors_and_own_priors_are_recovered(tmp_path):
    def nothing(items, active, shared, y, x):
        # Zero, by way of a logarithm whose gradient is NaN in the empty slots.
        return 0 * jnp.sum(jnp.where(active, jnp.log(items["size"] * active), 0.0)) * y["a"].sum()

    model = jaxrj.Model(
        nothing,
        item={
            "size": lambda shared: priors.Gamma(2, shared["rate"]),
            "place": lambda shared: [priors.Uniform(0, shared["ends"][1]), priors.Normal(3, 2)],
            "own": Triangle(),
        },
        shared={"rate": priors.Gamma(5, 2), "ends": [priors.Uniform(1, 2)] * 2},
        count=priors.Geometric(0.3),
        k_max=4,
    )
    fit = jaxrj.sample(model, {"a": [1, 2], "b": np.eye(2)}, draws=400)
    assert_counts(fit, np.arange(5) * np.log(0.7))
    assert_mean(fit.draws["rate"], 2.5)
    assert_mean(fit.draws["ends"], 1.5)
    for name, mean in {"size": 1.0, "place": np.array([0.75, 3.0]), "own": 2 / 3}.items():
        assert_mean(np.nansum(fit.draws[name] - mean, axis=2), 0.0)
    assert fit.diagnostics.acceptance["hmc"] > 0.3
    fit.save(tmp_path / "fit.nc")
    assert jaxrj.load(tmp_path / "fit.nc").model.item["own"] == "Triangle"


def polynomial(items, active, shared, y, x):
    """Slot j holds the coefficient of x^j. The loop has no gradient. It is NaN near `x["hole"]`."""

    def add(j, signal):
        return signal + items["coefficient"][j] * x["at"] ** j

    signal = jax.lax.fori_loop(0, active.sum(), add, jnp.zeros_like(y))
    in_hole = jnp.any(active & (jnp.abs(items["coefficient"] - x["hole"]) < 1e-4))
    return jnp.where(in_hole, jnp.nan, -0.5 * jnp.sum((y - signal) ** 2))


POLYNOMIAL = jaxrj.Model(polynomial, item={"coefficient": priors.Normal(0, 1)}, k_max=3)
AT = np.linspace(-1.5, 1.5, 6)


def test_a_likelihood_with_no_gradient_that_reads_the_order():
    y = 0.5 + 0.8 * AT
    fit = jaxrj.sample(POLYNOMIAL, y, {"at": AT, "hole": 99.0}, draws=600)
    bases = [np.vander(AT, k, increasing=True) for k in range(4)]
    assert_counts(fit, [stats.multivariate_normal.logpdf(y, cov=b @ b.T + np.eye(6)) for b in bases])
    assert "hmc" not in fit.diagnostics.acceptance


def test_a_nan_that_only_sampling_finds_stops_the_run():
    with pytest.raises(ValueError, match=r"NaN.*during sampling"):
        jaxrj.sample(POLYNOMIAL, 0.5 + 0.8 * AT, {"at": AT, "hole": 0.5}, draws=600)
