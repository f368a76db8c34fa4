import numpy as np
import pytest

import jaxrj
from jaxrj import families, priors

Y = [1.0, 2.0, 1.5, 3.0]
PAPER = families.Exponential(origin=0.0)


@pytest.mark.parametrize("solve", [jaxrj.sample, jaxrj.exact])
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"y": []}, "y is empty"),
        ({}, {"y": [1.0]}, "y has only 1 observed"),
        ({}, {"y": [np.nan, 1.0, np.nan]}, "y has only 1 observed"),
        ({}, {"y": [np.nan] * 3}, "all 3 are missing"),
        ({}, {"y": [1.0, 2.0, np.inf, -np.inf]}, r"y\[2\] is infinite"),
        ({}, {"y": [1.0, "two", 3.0]}, r"y\[1\] is 'two'"),
        ({}, {"y": [1.0, 2j]}, r"y\[1\].*not a real number"),
        ({}, {"y": 3.0}, "y must be a sequence"),
        ({}, {"y": [[1.0, 2.0], [3.0]]}, "different lengths"),
        ({}, {"y": [1.0, np.nan, -0.5, -2.0]}, r"y\[2\] = -0.5 is not above origin.*Lower origin"),
        ({}, {"y": [1.0, 0.0]}, r"y\[1\] = 0 is not above origin"),
        ({}, {"y": Y, "x": [0, 1, 2]}, "x has 3 entries but y has 4"),
        ({}, {"y": Y, "x": [0, 2, 1, 3]}, r"x\[2\].*Sort"),
        ({}, {"y": Y, "x": [0, np.nan, 2, 3]}, r"x\[1\] is missing"),
        ({}, {"y": Y, "data": {"exposure": Y}}, "'exposure', which this model doesn't use"),
        ({}, {"y": Y, "seed": -1}, "seed"),
        ({}, {"y": Y, "draws": 2.5}, "draws"),
        ({"min_length": 5}, {"y": Y}, "min_length is 5"),
        ({"count": priors.UniformCount(4)}, {"y": Y}, "at least 4 changes.*at most 3"),
    ],
)
def test_bad_data_are_refused_by_name(solve, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(jaxrj.Changepoints(PAPER, **settings), **arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": families.Exponential}, "family must be"),
        ({"count": 3}, "count must be"),
        ({"count": priors.Binomial(0.5)}, "needs k_max"),
        ({"k_max": -1}, "k_max"),
        ({"k_max": 2.5}, "k_max"),
        ({"min_length": 0}, "min_length"),
        ({"spacing": "even"}, "spacing must be 'spread' or 'uniform'"),
        ({"moves": "gibbs"}, "moves must be"),
    ],
)
def test_bad_models_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.Changepoints(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise_rate": 0}, "noise_rate"),
        ({"height_rate": priors.Normal(0, 1)}, "height_rate.*support"),
        ({"origin": np.inf}, "origin"),
        ({"noise_rate": priors.LogUniform(0.1, 10), "shared_noise": False}, "must be a Gamma"),
    ],
)
def test_bad_families_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        families.Exponential(**settings)
