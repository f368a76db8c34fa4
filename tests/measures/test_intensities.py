"""The Volterra solver against closed forms, and against the equation itself."""

import json
import math

import jax
import numpy as np
import pytest
from scipy import integrate, special

import jaxrj
from jaxrj import kernels, marginals
from jaxrj.priors.settings import decode, encode

JUMPS = np.array([1e-4, 0.01, 0.1, 1.0, 3.0, 8.0])
DECAY, MASS, DISCOUNT = 0.7, 2.5, 0.4
DIRICHLET, NGG = marginals.Dirichlet(MASS), marginals.NGG(MASS, DISCOUNT)
EXPONENTIAL = MASS * np.exp(-JUMPS)
NGG_LEVY = EXPONENTIAL * JUMPS ** (-1 - DISCOUNT) / special.gamma(1 - DISCOUNT)


def half_derivative(jump):
    top = math.sqrt(math.log1p(50 / jump))
    return integrate.quad(lambda s: math.exp(s * s - jump * math.exp(s * s)), 0, top)[0]


OU = kernels.OrnsteinUhlenbeck(DECAY), kernels.Custom(lambda r: np.exp(-r), DECAY, one_sided=True)
LAPLACE = kernels.Laplace(DECAY), kernels.Custom(lambda r: np.exp(-r), DECAY)
GAUSSIAN = kernels.Gaussian(DECAY), kernels.Custom(lambda r: np.exp(-r * r), DECAY**0.5)
BOX = kernels.Box(2.0), kernels.Custom(lambda r: r <= 1, 0.5)
CLOSED_FORMS = [
    (OU, DIRICHLET, 1, DECAY * EXPONENTIAL),
    (OU, NGG, 1, DECAY * NGG_LEVY * (DISCOUNT + JUMPS)),
    (LAPLACE, DIRICHLET, 1, DECAY / 2 * EXPONENTIAL),
    (LAPLACE, NGG, 2, DECAY**2 / (2 * math.pi) * NGG_LEVY * ((DISCOUNT + JUMPS) ** 2 - JUMPS)),
    (GAUSSIAN, DIRICHLET, 2, DECAY / math.pi * EXPONENTIAL),
    (GAUSSIAN, DIRICHLET, 1, 2 * MASS * DECAY**0.5 / math.pi * np.vectorize(half_derivative)(JUMPS)),
    (BOX, DIRICHLET, 1, EXPONENTIAL / JUMPS / 4),
    (BOX, NGG, 2, NGG_LEVY / (4 * math.pi)),
    (BOX, DIRICHLET, 3, EXPONENTIAL / JUMPS / (32 / 3 * math.pi)),
]


@pytest.mark.parametrize(("twins", "marginal", "dimensions", "expected"), CLOSED_FORMS)
def test_closed_forms_by_name_and_by_the_general_solver(twins, marginal, dimensions, expected):
    for kernel in twins:
        np.testing.assert_allclose(jaxrj.intensity(kernel, marginal, JUMPS, dimensions), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "dimensions", "volume"),
    [
        (kernels.Gaussian(1.0), 3, lambda u: 4 / 3 * math.pi * np.log(1 / u) ** 1.5),
        (kernels.Custom(lambda r: np.maximum(1 - r, 0), 1.0), 1, lambda u: 2 * (1 - u)),
    ],
)
def test_solutions_satisfy_the_equation(kernel, dimensions, volume):
    for least in (0.01, 0.5, 2.0):
        jumps = np.geomspace(least, 60, 4001)
        found = jaxrj.intensity(kernel, NGG, jumps, dimensions) * volume(least / jumps)
        tail = integrate.quad(lambda j: j ** (-1 - DISCOUNT) * math.exp(-j), least, np.inf)[0]
        assert np.trapezoid(found, jumps) == pytest.approx(
            MASS * tail / special.gamma(1 - DISCOUNT), rel=2e-3
        )


@pytest.mark.parametrize("unit", [1.0, 1e-3, 500.0])
def test_a_custom_marginal_on_any_scale(unit):
    custom = marginals.Custom(lambda j: np.exp(-j / unit) / j, mass=MASS)
    for kernel in (OU[0], GAUSSIAN[0]):
        expected = jaxrj.intensity(kernel, DIRICHLET, JUMPS) / unit
        np.testing.assert_allclose(jaxrj.intensity(kernel, custom, JUMPS * unit), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "marginal", "dimensions"),
    [
        (LAPLACE[0], DIRICHLET, 2),
        (LAPLACE[1], DIRICHLET, 2),
        (GAUSSIAN[0], DIRICHLET, 3),
        (LAPLACE[0], marginals.NGG(1.0, 0.24), 2),
        (OU[0], marginals.Custom(lambda j: (1 + 5 * j) * np.exp(-j) / j), 1),
        (kernels.Custom(lambda r: 1 / (1 + r * r), 1.0), DIRICHLET, 1),
    ],
)
def test_pairs_with_no_solution_are_refused_whatever_jump_is_asked(kernel, marginal, dimensions):
    with pytest.raises(ValueError, match=r"No non-negative intensity.*negative for jumps near"):
        jaxrj.intensity(kernel, marginal, 20.0, dimensions)


def test_the_edge_of_validity_is_accepted():
    assert jaxrj.intensity(LAPLACE[0], marginals.NGG(1.0, 0.25), 0.25, 2) == pytest.approx(0, abs=1e-4)


def test_custom_parts_survive_saving_and_tracing():
    kernel, marginal = decode(json.loads(json.dumps(encode(twins := (GAUSSIAN[1], marginals.Custom(levy))))))
    assert (kernel, marginal) == twins
    squared = np.array([0.0, 1e-3, 1.0, 50.0, 1e4])
    with jax.enable_x64(True):
        traced = jax.jit(lambda k, s: (k.log_profile(s), k.reach(s)))(kernel, squared)
    np.testing.assert_allclose(traced[0], [*-squared[:-1], -np.inf], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(traced[1][1:-1], np.sqrt(squared[1:-1]), rtol=1e-5)


def levy(jump):
    return np.exp(-jump) / jump


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kernels.Custom(), "function of distance"),
        (lambda: kernels.Custom(lambda r: math.exp(-r)), "NumPy array"),
        (lambda: kernels.Custom(lambda r: 2 * np.exp(-r)), "start from 1"),
        (lambda: kernels.Custom(lambda r: 1 - r), "Return 0 beyond"),
        (lambda: kernels.Custom(lambda r: np.exp(-r) * np.cos(r) ** 2), "never rise"),
        (lambda: kernels.Custom(lambda r: 1.0), "fall to 0"),
        (lambda: marginals.Custom(lambda j: np.exp(-j)), "finitely many"),
        (lambda: marginals.Custom(lambda j: np.exp(-j) / j**2), "infinite sum"),
        (lambda: marginals.Custom(lambda j: (j < 1) / j), "abruptly"),
        (lambda: marginals.Custom(lambda j: -1 / j), "not negative"),
        (lambda: jaxrj.intensity(kernels.Gaussian(), DIRICHLET, 1.0), "decay must be a number"),
        (lambda: jaxrj.intensity(OU[0], DIRICHLET, [1.0, 0.0]), r"jump\[1\]"),
        (lambda: jaxrj.intensity(BOX[0], DIRICHLET, 1.0, 4), "at most 3"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
