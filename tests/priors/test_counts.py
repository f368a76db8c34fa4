import numpy as np
import pytest
from scipy import integrate, special, stats

from jaxrj import priors

K_MAX = 12
K = np.arange(K_MAX + 1)
MASS = {
    priors.Binomial: lambda k, p: stats.binom.pmf(k, K_MAX, p),
    priors.Geometric: lambda k, p: stats.geom.pmf(k + 1, p),
    priors.Poisson: stats.poisson.pmf,
}
LEARNT = pytest.mark.parametrize(
    ("kind", "prior", "law"),
    [
        (priors.Binomial, priors.Beta(1, 1), stats.uniform()),
        (priors.Binomial, priors.Beta(2, 5), stats.beta(2, 5)),
        (priors.Binomial, priors.Uniform(0.1, 0.6), stats.uniform(0.1, 0.5)),
        (priors.Geometric, priors.Beta(3, 2), stats.beta(3, 2)),
        (priors.Geometric, priors.LogUniform(0.01, 0.9), stats.loguniform(0.01, 0.9)),
        (priors.Poisson, priors.Gamma(2, 0.5), stats.gamma(2, scale=2)),
        (priors.Poisson, priors.LogUniform(0.1, 30), stats.loguniform(0.1, 30)),
        (priors.Poisson, priors.Beta(2, 2), stats.beta(2, 2)),
    ],
)


def grid(law):
    return np.linspace(*law.ppf([1e-14, 1 - 1e-14]), 40_001)


@pytest.mark.parametrize(
    ("kind", "value"), [(priors.Binomial, 0.3), (priors.Geometric, 0.2), (priors.Poisson, 4)]
)
def test_fixed_parameters(kind, value):
    wanted = MASS[kind](K, value)
    np.testing.assert_allclose(special.softmax(kind(value).log_weight(K, K_MAX)), wanted / wanted.sum())
    assert kind(value).draw_parameters(np.random.default_rng(0), K, K_MAX) == {}


def test_the_uniform_count_starts_at_low():
    np.testing.assert_allclose(special.softmax(priors.UniformCount(3).log_weight(K, K_MAX)), (K >= 3) / 10)


@LEARNT
def test_a_learnt_parameter_is_integrated_out(kind, prior, law):
    values = grid(law)
    wanted = integrate.simpson(MASS[kind](K[:, None], values) * law.pdf(values), values)
    np.testing.assert_allclose(special.softmax(kind(prior).log_weight(K, K_MAX)), wanted / wanted.sum(), 1e-5)


@LEARNT
def test_a_learnt_parameter_is_drawn_given_each_k(kind, prior, law):
    values, counts = grid(law), np.tile([2, 7], (2000, 1))
    ((name, drawn),) = kind(prior).draw_parameters(np.random.default_rng(0), counts, K_MAX).items()
    assert name == ("count_mean" if kind is priors.Poisson else "count_p")
    for k, column in zip(counts[0], drawn.T, strict=True):
        area = integrate.cumulative_trapezoid(MASS[kind](k, values) * law.pdf(values), values, initial=0)
        assert stats.kstest(np.interp(column, values, area / area[-1]), "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (priors.Binomial, 1.5, "p must be"),
        (priors.Geometric, priors.Gamma(1, 1), "p lies between 0 and 1"),
        (priors.Poisson, 0, "mean must be"),
        (priors.Poisson, None, "needs mean"),
        (priors.UniformCount, -1, "low must be"),
    ],
)
def test_bad_parameters_are_named(kind, value, message):
    with pytest.raises(ValueError, match=message):
        kind(value)
