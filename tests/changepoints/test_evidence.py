"""The exponential family's integrals over a height, against SciPy's quadrature."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

import jaxrj
from jaxrj import families, priors
from tests.changepoints import oracle

compiled = jax.jit(lambda target, start, end: target.family.log_evidence(target.summarise(start, end)))


def evidences(family, y):
    """Of the whole of `y` as one segment, on the host and on the device."""
    with jax.enable_x64(True):
        target = jaxrj.Changepoints(family).bind(y).target
        segment = np.array([0], np.int32), np.array([len(y)], np.int32)
        both = [target.family.log_evidence(target.summarise(*segment)), compiled(target, *segment)]
        return np.ravel(both) + target.family.log_common(target.tables)


@pytest.mark.parametrize("height_rate", [0.1, 3.9, 4.0, 4.0 + 1e-9, 4.01, 60.0])
def test_shared_noise_whatever_the_sign_of_the_exponent(height_rate):
    y = np.array([1.4, 0.9, 2.0, 1.1])

    def joint(h):
        return stats.expon.pdf(h, scale=1 / height_rate) * stats.expon.pdf(y - h).prod()

    wanted = np.log(integrate.quad(joint, 0, y.min(), epsabs=0)[0])
    np.testing.assert_allclose(evidences(families.Exponential(1.0, height_rate, 0.0), y), wanted, atol=1e-9)
    assert oracle.shared_noise(y, 1.0, height_rate) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("n", [2, 30, 3000])
@pytest.mark.parametrize("level", [0.01, 3.0, 1000.0])
@pytest.mark.parametrize(("shape", "rate"), [(0.1, 0.01), (2.0, 2.0), (200.0, 50.0)])
def test_a_noise_rate_per_segment(n, level, shape, rate):
    y = oracle.steps([level], n)
    for height_rate in np.array([0.01, 1.0, 30.0, 1000.0]) / level:
        family = families.Exponential(priors.Gamma(shape, rate), height_rate, 0.0, shared_noise=False)
        wanted = oracle.own_noise(y, shape, rate, height_rate)
        np.testing.assert_allclose(evidences(family, y), wanted, rtol=0, atol=1e-4, err_msg=str(height_rate))


@pytest.mark.parametrize(
    ("family", "log_density"),
    [
        (families.Exponential(1.0, 0.5, 0.0), lambda h: 2.5 * h),
        (families.Exponential(1.0, 3.0, 0.0), lambda h: 0.0 * h),
        (families.Exponential(1.0, 7.0, 0.0), lambda h: -4.0 * h),
        (
            families.Exponential(priors.Gamma(2, 1), 3.0, 0.0, shared_noise=False),
            lambda h: -3.0 * h - 5 * np.log(1 + 5.4 - 3 * h),
        ),
    ],
)
def test_heights_are_drawn_from_their_conditional(family, log_density):
    fit = jaxrj.exact(jaxrj.Changepoints(family, k_max=0), [1.5, 2.2, 1.7], draws=5000)
    heights, grid = fit.draws["heights"].ravel(), np.linspace(0, 1.5, 2001)
    area = integrate.cumulative_trapezoid(np.exp(log_density(grid)), grid, initial=0)
    assert stats.kstest(heights, lambda h: np.interp(h, grid, area / area[-1])).pvalue > 1e-4
    if not family.shared_noise:
        standardised = fit.draws["noise_rate"].ravel() * (1 + 5.4 - 3 * heights)
        assert stats.kstest(standardised, stats.gamma(5).cdf).pvalue > 1e-4
